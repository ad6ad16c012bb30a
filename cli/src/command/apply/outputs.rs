//! Which renderers a plan needs, and where each writes.

use std::fs;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use kyverno_engine::{RuleInfo, Stage};

use super::plan::{ManifestOutput, Plan, Stdout};
use crate::base::destination::Destination;
use crate::base::error::Result;
use crate::model::coverage::Coverage;
use crate::output::render::{
    Banner, BaselineFile, BaselineLine, Changes, CoverageText, Exceptions, FlagsGiven,
    ManifestFolder, Manifests, Mutations, Overview, Performance, Table, Text,
};
use crate::output::style::Paint;
use crate::output::{Folded, Format, Output, Renderer};
use crate::scan::ScanConfig;

type Route = (Arc<dyn Renderer>, Destination);

/// Files come first, so that they are written even if the reader of standard output has gone.
pub fn open(
    plan: &Plan<'_>,
    config: &ScanConfig,
    exceptions: usize,
    loading: Duration,
    coverage: &Coverage,
) -> Result<Vec<Output>> {
    if let Some(ManifestOutput::File(path)) = &plan.manifest_output {
        // If this fails, so does opening the file, with a better message.
        let _ = path.parent().map(fs::create_dir_all);
    }
    let mut routes = files(plan, config, coverage);
    routes.extend(screen(plan, config, exceptions, coverage));
    if plan.args.output.show_performance {
        routes.push(route(Performance { loading }, Destination::Log));
    }
    routes
        .into_iter()
        .map(|(renderer, destination)| Output::open(renderer, destination, coverage))
        .collect()
}

fn files(plan: &Plan<'_>, config: &ScanConfig, coverage: &Coverage) -> Vec<Route> {
    let rules = config.policies.rules();
    let reports = plan
        .args
        .output
        .report
        .iter()
        .filter(|report| report.destination != Destination::Stdout);
    let mut routes: Vec<_> = reports
        .map(|report| {
            by_owner(
                config,
                (report.format.renderer(rules), report.destination.clone()),
            )
        })
        .collect();
    if let (Some(baseline), Some(path)) = (
        config.triage.baseline.clone(),
        &plan.args.triage.write_baseline,
    ) {
        let (manifests, coverage) = (plan.spec.manifests.clone(), coverage.clone());
        let file = BaselineFile {
            baseline,
            path: path.clone(),
            manifests,
            coverage,
        };
        routes.push(route(file, Destination::File(path.clone())));
    }
    match &plan.manifest_output {
        None => {}
        Some(_) if !makes_manifests(rules) => {
            coverage.notice("--output is not written: no policy mutates or generates")
        }
        Some(ManifestOutput::File(path)) => routes.push(route(
            Manifests::Whole,
            Destination::PrivateFile(path.clone()),
        )),
        Some(ManifestOutput::Folder(folder)) => {
            routes.push(route(
                ManifestFolder {
                    folder: folder.clone(),
                    coverage: coverage.clone(),
                },
                Destination::Log,
            ));
        }
    }
    routes
}

/// What is for people goes to standard output, unless that is taken by something for programs.
fn screen(
    plan: &Plan<'_>,
    config: &ScanConfig,
    exceptions: usize,
    coverage: &Coverage,
) -> Vec<Route> {
    let (flags, rules) = (&plan.args.output, config.policies.rules());
    let (people, paint) = match plan.stdout.is_for_people() {
        true => (Destination::Stdout, Paint::for_stdout(flags.remove_color)),
        false => (Destination::Log, Paint::default()),
    };
    let mut routes = Vec::new();
    if plan.stdout.is_for_people() {
        routes.push(route(Banner { exceptions }, Destination::Stdout));
    }
    if flags.show_diff {
        routes.push(route(Changes { paint }, people.clone()));
    } else if plan.stdout.is_for_people()
        && !plan.spec.judges_cluster()
        && flags.output.is_none()
        && makes_manifests(rules)
    {
        routes.push(route(
            Mutations {
                before_table: plan.stdout == Stdout::Table,
            },
            Destination::Stdout,
        ));
    }
    let text = |failures| by_owner(config, route(Text { paint, failures }, people.clone()));
    match plan.stdout {
        Stdout::Text => routes.push(text(true)),
        Stdout::Table => routes.push(by_owner(
            config,
            route(
                Table {
                    paint,
                    detailed: flags.detailed_results,
                },
                Destination::Stdout,
            ),
        )),
        Stdout::Report(format) => routes.push(by_owner(
            config,
            (format.renderer(rules), Destination::Stdout),
        )),
        Stdout::Exceptions => {
            let (json, ttl) = (
                flags.output_format == Format::Json,
                flags.generated_exception_ttl,
            );
            routes.extend([
                route(
                    Exceptions {
                        json,
                        ttl,
                        coverage: coverage.clone(),
                    },
                    Destination::Stdout,
                ),
                text(false),
            ]);
        }
        Stdout::Manifests if flags.output.is_some() => routes.push(text(true)),
        Stdout::Manifests => {
            routes.extend([
                route(
                    Manifests::WithoutSecrets(coverage.clone()),
                    Destination::Stdout,
                ),
                text(true),
            ]);
        }
    }
    if plan.args.triage.baseline.is_some() {
        routes.push(route(BaselineLine, people.clone()));
    }
    if flags.show_coverage {
        routes.push(route(CoverageText, people));
    }
    if plan.stdout.is_for_people() && io::stdout().is_terminal() {
        routes.push(by_owner(
            config,
            route(Overview::new(paint, flags_given(plan)), Destination::Stdout),
        ));
    }
    routes
}

/// Results fold with `--by-owner`. Manifests, diffs and exceptions are about single objects, and do not come here.
fn by_owner(config: &ScanConfig, (renderer, destination): Route) -> Route {
    match config.triage.fold.clone() {
        Some(fold) => route(Folded { renderer, fold }, destination),
        None => (renderer, destination),
    }
}

fn flags_given(plan: &Plan<'_>) -> FlagsGiven {
    let triage = &plan.args.triage;
    FlagsGiven {
        by_owner: triage.by_owner,
        all_violations: triage.all_violations,
        baseline: triage.baseline.is_some(),
        write_baseline: triage.write_baseline.is_some(),
        report: !plan.args.output.report.is_empty(),
    }
}

fn makes_manifests(rules: &[RuleInfo]) -> bool {
    rules
        .iter()
        .any(|rule| matches!(rule.stage, Stage::Mutate | Stage::Generate))
}

fn route(renderer: impl Renderer + 'static, destination: Destination) -> Route {
    (Arc::new(renderer), destination)
}
