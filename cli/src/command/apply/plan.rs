//! What the flags of `apply` mean together.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use kyverno_engine::{RuleInfo, Stage};

use super::args::{ApplyArgs, OutputArgs, View};
use crate::base::destination::Destination;
use crate::base::error::{Error, Result};
use crate::model::coverage::Coverage;
use crate::output::Format;
use crate::setup::scan::OwnerNeed;
use crate::setup::spec::ScanSpec;

/// The flags of `apply`, checked against each other: what to scan, and where the results go.
pub struct Plan<'a> {
    pub args: &'a ApplyArgs,
    pub spec: ScanSpec,
    pub stdout: Stdout,
    pub manifest_output: Option<ManifestOutput>,
}

/// The one output that gets standard output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stdout {
    Text(View),
    Table,
    Report(Format),
    Exceptions,
    Manifests,
}

/// Where `--output` puts the mutated and generated manifests.
pub enum ManifestOutput {
    File(PathBuf),
    Folder(PathBuf),
}

impl<'a> Plan<'a> {
    /// Makes the plan. Fails if the flags contradict each other.
    pub fn resolve(args: &'a ApplyArgs, coverage: &Coverage) -> Result<Self> {
        let spec = ScanSpec::from_flags(
            &args.policies,
            args.policy_filter.clone(),
            &args.scan,
            coverage,
        )?;
        check_report_paths(args)?;
        let mut plan = Plan {
            args,
            spec,
            stdout: stdout(&args.output)?,
            manifest_output: None,
        };
        // No output of a cluster scan shows more of an object than a rule has read or changed.
        plan.spec.scope.needs_only_results = true;
        if plan.spec.judges_cluster() && plan.stdout == Stdout::Manifests {
            return usage(
                "--stdin does not print a cluster's objects: --show-diff shows what would change",
            );
        } else if plan.spec.judges_cluster() && args.output.output.is_some() {
            coverage.notice(
                "--output does not write a cluster's objects: --show-diff shows what would change",
            );
        } else {
            plan.manifest_output = args.output.output.as_deref().map(ManifestOutput::of);
        }
        if args.publishing.publish.is_some() && !plan.spec.judges_cluster() {
            return usage(
                "--publish is for a scan of a cluster's own objects: give --cluster, and no manifests",
            );
        }
        Ok(plan)
    }

    /// Whether the output ends with the overview, as it does in every view but a full one in a pipe.
    pub fn has_overview(&self) -> bool {
        match self.stdout {
            Stdout::Text(View::Workloads | View::Summary) => true,
            other => other.is_for_people() && io::stdout().is_terminal(),
        }
    }

    /// Returns the view of the text, if the text is printed. Policies that only mutate or generate
    /// leave nothing to fix, so their objects are shown in full unless a view was asked for.
    pub fn view(&self, rules: &[RuleInfo]) -> Option<View> {
        let validates = rules.iter().any(|rule| rule.stage == Stage::Validate);
        match self.stdout {
            Stdout::Text(_) if !validates && self.args.output.view.is_none() => Some(View::Full),
            Stdout::Text(view) => Some(view),
            _ => None,
        }
    }

    /// Says whether top owners must be found. A baseline is keyed by them, and `--by-owner`, the
    /// HTML report and the overview group by them.
    pub fn owner_need(&self) -> OwnerNeed {
        let ApplyArgs { triage, output, .. } = self.args;
        let has_html = output.output_format == Format::Html
            || output
                .report
                .iter()
                .any(|report| report.format == Format::Html);
        if triage.has_baseline() {
            OwnerNeed::Essential
        } else if triage.by_owner || has_html || self.has_overview() {
            OwnerNeed::Helpful
        } else {
            OwnerNeed::Unneeded
        }
    }
}

impl Stdout {
    /// Whether it is read by people, so that banners and summaries may be printed around it.
    pub fn is_for_people(self) -> bool {
        matches!(self, Stdout::Text(_) | Stdout::Table)
    }
}

impl ManifestOutput {
    /// Tells a file from a folder by what is at `path`, or by its extension if nothing is there
    /// yet.
    fn of(path: &Path) -> Self {
        let looks_like_file =
            has_extension(path, &["yaml", "yml"]) && !path.to_string_lossy().ends_with('/');
        let is_file = path
            .metadata()
            .map_or(looks_like_file, |found| !found.is_dir());
        if is_file {
            ManifestOutput::File(path.into())
        } else {
            ManifestOutput::Folder(path.into())
        }
    }
}

/// Returns what the flags that the Kyverno CLI also has ask to print, in its order of precedence.
fn stdout_of_classic_flags(output: &OutputArgs) -> Option<Stdout> {
    let is_policy_report = matches!(output.output_format, Format::Yaml | Format::Json);
    if output.policy_report || !is_policy_report {
        Some(Stdout::Report(output.output_format))
    } else if output.generate_exceptions {
        Some(Stdout::Exceptions)
    } else if output.table {
        Some(Stdout::Table)
    } else if output.stdin {
        Some(Stdout::Manifests)
    } else {
        None
    }
}

/// Chooses what gets standard output. Fails if a `--report` without a path is not alone in wanting it.
fn stdout(output: &OutputArgs) -> Result<Stdout> {
    let classic = stdout_of_classic_flags(output);
    let printed = output
        .report
        .iter()
        .filter(|report| report.destination == Destination::Stdout);
    let mut all: Vec<_> = classic
        .into_iter()
        .chain(printed.map(|report| Stdout::Report(report.format)))
        .collect();
    all.dedup();
    match all[..] {
        [] if io::stdout().is_terminal() => {
            Ok(Stdout::Text(output.view.unwrap_or(View::Workloads)))
        }
        [] => Ok(Stdout::Text(output.view.unwrap_or(View::Full))),
        _ if output.view.is_some() => usage(
            "--view is for the text, and another output has standard output: give --report a path, as in --report json=report.json",
        ),
        [only] => Ok(only),
        _ => usage(
            "two outputs want standard output: give --report a path, as in --report json=report.json",
        ),
    }
}

/// Points to `--report` if `-o` names a format, as it does with kubectl. Call it last, so that the
/// results do not push the notice off the screen.
pub fn explain_output_flag(output: &OutputArgs, coverage: &Coverage) {
    let Some(name) = output.output.as_deref().and_then(Path::to_str) else {
        return;
    };
    if Format::from_str(name, true).is_ok() {
        coverage.notice(format!(
            "-o {name} names a folder for mutated manifests; for the results as {name}, give --report {name}"
        ));
    } else if name == "wide" {
        coverage.notice("-o wide names a folder for mutated manifests; for a wide table, give --table --detailed-results");
    }
}

/// Fails if a report would overwrite another output or the baseline.
fn check_report_paths(args: &ApplyArgs) -> Result<()> {
    let ApplyArgs { output, triage, .. } = args;
    let paths = [&output.output, &triage.baseline, &triage.write_baseline];
    let mut taken: Vec<&Path> = paths.into_iter().filter_map(Option::as_deref).collect();
    for report in &output.report {
        let Destination::File(path) = &report.destination else {
            continue;
        };
        if taken.contains(&path.as_path()) {
            return usage(&format!(
                "two outputs would be written to {}",
                path.display()
            ));
        }
        taken.push(path);
    }
    Ok(())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| {
        extensions
            .iter()
            .any(|known| found.eq_ignore_ascii_case(known))
    })
}

fn usage<T>(message: &str) -> Result<T> {
    Err(Error::Usage(message.into()))
}
