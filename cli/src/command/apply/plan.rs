//! What the flags of `apply` mean together.

use std::path::{Path, PathBuf};

use super::args::{ApplyArgs, OutputArgs};
use crate::base::destination::Destination;
use crate::base::error::{Error, Result};
use crate::model::coverage::Coverage;
use crate::output::Format;
use crate::setup::scan::OwnerNeed;
use crate::setup::spec::ScanSpec;

pub struct Plan<'a> {
    pub args: &'a ApplyArgs,
    pub spec: ScanSpec,
    pub stdout: Stdout,
    pub manifest_output: Option<ManifestOutput>,
}

/// What standard output is given to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stdout {
    Text,
    Table,
    Report(Format),
    Exceptions,
    Manifests,
}

/// What `--output` names.
pub enum ManifestOutput {
    File(PathBuf),
    Folder(PathBuf),
}

impl<'a> Plan<'a> {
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

    /// Says whether top owners must be found. A baseline is keyed by them, and `--by-owner` and
    /// the HTML report group by them.
    pub fn owner_need(&self) -> OwnerNeed {
        let ApplyArgs { triage, output, .. } = self.args;
        let has_html = output.output_format == Format::Html
            || output
                .report
                .iter()
                .any(|report| report.format == Format::Html);
        if triage.has_baseline() {
            OwnerNeed::Essential
        } else if triage.by_owner || has_html {
            OwnerNeed::Helpful
        } else {
            OwnerNeed::Unneeded
        }
    }
}

impl Stdout {
    pub fn is_for_people(self) -> bool {
        matches!(self, Stdout::Text | Stdout::Table)
    }
}

impl ManifestOutput {
    fn of(path: &Path) -> Self {
        let looks_like_file =
            has_extension(path, &["yaml", "yml"]) && !path.to_string_lossy().ends_with('/');
        if path
            .metadata()
            .map_or(looks_like_file, |found| !found.is_dir())
        {
            ManifestOutput::File(path.into())
        } else {
            ManifestOutput::Folder(path.into())
        }
    }
}

/// Among the Kyverno CLI's own flags the precedence is its own. A `--report` for standard output must be alone.
fn stdout(output: &OutputArgs) -> Result<Stdout> {
    let is_policy_report = matches!(output.output_format, Format::Yaml | Format::Json);
    let claims = [
        (
            output.policy_report || !is_policy_report,
            Stdout::Report(output.output_format),
        ),
        (output.generate_exceptions, Stdout::Exceptions),
        (output.table, Stdout::Table),
        (output.stdin, Stdout::Manifests),
    ];
    let classic = claims
        .into_iter()
        .find_map(|(claimed, what)| claimed.then_some(what));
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
        [] => Ok(Stdout::Text),
        [only] => Ok(only),
        _ => usage(
            "two outputs want standard output: give --report a path, as in --report json=report.json",
        ),
    }
}

fn check_report_paths(ApplyArgs { output, triage, .. }: &ApplyArgs) -> Result<()> {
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
