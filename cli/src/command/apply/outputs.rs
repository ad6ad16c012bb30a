//! Which renderers a plan needs, and where each writes.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use kyverno_engine::{RuleInfo, Stage};

use super::args::View;
use super::plan::{ManifestOutput, Plan, Stdout};
use crate::base::destination::Destination;
use crate::base::error::Result;
use crate::model::coverage::Coverage;
use crate::output::render::{
    Banner, BaselineFile, BaselineLine, Changes, CoverageText, ExceptionWriter, FlagsGiven,
    ManifestFolder, Manifests, Mutations, ObjectExceptions, Overview, Performance, Table, Text,
    Totals, WorkloadExceptions, WorkloadView, Workloads,
};
use crate::output::style::Paint;
use crate::output::{Folded, Format, Output, Renderer, Report, ReportOptions};
use crate::scan::ScanConfig;

/// A renderer and where it writes: an output that is not open yet.
struct Route {
    renderer: Arc<dyn Renderer>,
    destination: Destination,
}

impl Route {
    fn new(renderer: impl Renderer + 'static, destination: Destination) -> Self {
        Route {
            renderer: Arc::new(renderer),
            destination,
        }
    }

    /// Makes the route show results by top owner, if `--by-owner` asks for that. It is not for
    /// manifests and diffs, which are about single objects.
    fn by_owner(self, config: &ScanConfig) -> Self {
        let Some(fold) = config.triage.fold.clone() else {
            return self;
        };
        let renderer = self.renderer;
        Route::new(Folded { renderer, fold }, self.destination)
    }
}

/// Opens every output of the plan, in the order in which they finish. Files come first, so that
/// they are written even if the reader of standard output has gone.
///
/// `exceptions` is how many were loaded, and `loading` is how long the policies took to load.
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
        routes.push(Route::new(Performance { loading }, Destination::Log));
    }
    routes
        .into_iter()
        .map(|route| Output::open(route.renderer, route.destination, coverage))
        .collect()
}

/// Returns the routes that end in files: reports, the baseline and manifests.
fn files(plan: &Plan<'_>, config: &ScanConfig, coverage: &Coverage) -> Vec<Route> {
    let mut routes = Vec::new();
    for Report {
        format,
        destination,
    } in &plan.args.output.report
    {
        if *destination != Destination::Stdout {
            routes.push(report(*format, destination.clone(), plan, config, coverage));
        }
    }
    if let Some(baseline) = &config.triage.baseline
        && let Some(path) = &plan.args.triage.write_baseline
    {
        let file = BaselineFile {
            baseline: Arc::clone(baseline),
            path: path.clone(),
            manifests: plan.spec.manifests.clone(),
            coverage: coverage.clone(),
        };
        routes.push(Route::new(file, Destination::SharedFile(path.clone())));
    }
    match &plan.manifest_output {
        None => {}
        Some(_) if !makes_manifests(config.policies.rules()) => {
            coverage.notice("--output is not written: no policy mutates or generates")
        }
        Some(ManifestOutput::File(path)) => {
            let destination = Destination::PrivateFile(path.clone());
            routes.push(Route::new(Manifests::Whole, destination));
        }
        Some(ManifestOutput::Folder(folder)) => {
            let renderer = ManifestFolder {
                folder: folder.clone(),
                has_mutations: config
                    .policies
                    .rules()
                    .iter()
                    .any(|rule| rule.stage == Stage::Mutate),
                coverage: coverage.clone(),
            };
            routes.push(Route::new(renderer, Destination::Log));
        }
    }
    routes
}

fn report(
    format: Format,
    destination: Destination,
    plan: &Plan<'_>,
    config: &ScanConfig,
    coverage: &Coverage,
) -> Route {
    let options = ReportOptions {
        rules: config.policies.rules(),
        shard: plan.spec.scope.filter.shard,
        listed: plan.args.output.listed(),
        coverage,
    };
    let route = Route {
        renderer: format.renderer(&options),
        destination,
    };
    route.by_owner(config)
}

/// Where text for people goes, and whether it is coloured.
struct Screen {
    destination: Destination,
    paint: Paint,
}

impl Screen {
    /// Chooses standard output, or standard error if that is taken by something for programs.
    fn of(plan: &Plan<'_>) -> Self {
        if plan.stdout.is_for_people() {
            Screen {
                destination: Destination::Stdout,
                paint: Paint::for_stdout(plan.args.output.remove_color),
            }
        } else {
            Screen {
                destination: Destination::Log,
                paint: Paint::default(),
            }
        }
    }

    fn route(&self, renderer: impl Renderer + 'static) -> Route {
        Route::new(renderer, self.destination.clone())
    }
}

/// Returns the routes that end on standard output or standard error, from top to bottom.
fn screen(
    plan: &Plan<'_>,
    config: &ScanConfig,
    exceptions: usize,
    coverage: &Coverage,
) -> Vec<Route> {
    let flags = &plan.args.output;
    let screen = Screen::of(plan);
    let paint = screen.paint;
    let is_for_people = plan.stdout.is_for_people();
    let rules = config.policies.rules();
    let view = plan.view(rules);
    let shows_mutations = (view == Some(View::Full) || plan.stdout == Stdout::Table)
        && !plan.spec.judges_cluster()
        && flags.output.is_none()
        && makes_manifests(rules);
    let workloads = Arc::new(Workloads::new(rules, view == Some(View::Workloads)));

    let mut routes = Vec::new();
    if is_for_people {
        routes.push(screen.route(Banner { exceptions }));
    }
    if flags.show_diff {
        routes.push(screen.route(Changes { paint }));
    } else if shows_mutations {
        let before_table = plan.stdout == Stdout::Table;
        routes.push(screen.route(Mutations { before_table }));
    }
    match view {
        Some(View::Workloads) => {
            let lists_all = flags.view.is_some();
            routes.push(screen.route(WorkloadView::new(Arc::clone(&workloads), paint, lists_all)));
            routes.push(screen.route(Totals { paint }).by_owner(config));
        }
        Some(View::Summary) => routes.push(screen.route(Totals { paint }).by_owner(config)),
        Some(View::Full) | None => routes.extend(results(plan, config, &screen, coverage)),
    }
    if plan.args.triage.baseline.is_some() {
        routes.push(screen.route(BaselineLine));
    }
    if flags.show_coverage {
        routes.push(screen.route(CoverageText));
    }
    if plan.has_overview() {
        routes.push(Route {
            renderer: workloads.clone(),
            destination: screen.destination.clone(),
        });
        let overview = Overview::new(paint, flags_given(plan, view), workloads);
        routes.push(screen.route(overview).by_owner(config));
    }
    routes
}

/// Returns the routes that print the results one by one.
fn results(
    plan: &Plan<'_>,
    config: &ScanConfig,
    screen: &Screen,
    coverage: &Coverage,
) -> Vec<Route> {
    let flags = &plan.args.output;
    let paint = screen.paint;
    let text = |failures| screen.route(Text { paint, failures }).by_owner(config);
    match plan.stdout {
        Stdout::Text(_) => vec![text(true)],
        Stdout::Table => {
            let table = Table {
                paint,
                detailed: flags.detailed_results,
                listed: flags.listed(),
            };
            vec![screen.route(table).by_owner(config)]
        }
        Stdout::Report(format) => vec![report(format, Destination::Stdout, plan, config, coverage)],
        Stdout::Exceptions => vec![exceptions(plan, coverage), text(false)],
        Stdout::Manifests if flags.output.is_some() => vec![text(true)],
        Stdout::Manifests => {
            let manifests = Manifests::WithoutSecrets(coverage.clone());
            vec![Route::new(manifests, Destination::Stdout), text(true)]
        }
    }
}

fn exceptions(plan: &Plan<'_>, coverage: &Coverage) -> Route {
    let flags = &plan.args.output;
    let writer = ExceptionWriter {
        json: flags.output_format == Format::Json,
        ttl: flags.generated_exception_ttl,
        namespace: flags.generated_exception_namespace.clone(),
        coverage: coverage.clone(),
    };
    if plan.args.triage.by_owner {
        Route::new(WorkloadExceptions::new(writer), Destination::Stdout)
    } else {
        Route::new(ObjectExceptions(writer), Destination::Stdout)
    }
}

fn flags_given(plan: &Plan<'_>, view: Option<View>) -> FlagsGiven {
    let triage = &plan.args.triage;
    FlagsGiven {
        policies: !plan.args.policies.is_empty(),
        workload_view: view == Some(View::Workloads),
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
