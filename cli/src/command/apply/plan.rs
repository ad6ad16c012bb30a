//! What the flags of `apply` mean together.

use std::path::{Path, PathBuf};

use crate::args::{ApplyArgs, OutputArgs};
use crate::coverage::Coverage;
use crate::error::{Error, Result};
use crate::output::{Destination, Format};
use crate::source::cluster::FilterArgs;

pub struct Plan<'a> {
    pub args: &'a ApplyArgs,
    /// The values of `--resource` that are files.
    pub manifests: Vec<String>,
    /// The values of `--resource` that choose objects in the cluster.
    pub names: Vec<String>,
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
        let objects = &args.objects;
        if !objects.has_cluster() && objects.resource.is_empty() && objects.json.is_empty() {
            return usage("nothing to check: give --cluster, --resource or --json");
        } else if !objects.has_cluster() && args.policies.is_empty() {
            return usage(
                "no policy: name a file, a folder or builtin:baseline, or give --cluster to use the cluster's",
            );
        }
        let (manifests, names): (Vec<_>, Vec<_>) = objects
            .resource
            .iter()
            .cloned()
            .partition(|value| !objects.has_cluster() || is_manifest(value));
        if !manifests.is_empty()
            && let Some(name) = names.first()
        {
            return usage(&format!(
                "--resource has both manifests and the name {name}: if that is a file or a folder, write ./{name}"
            ));
        }
        check_report_paths(args)?;
        let mut plan = Plan {
            args,
            manifests,
            names,
            stdout: stdout(&args.output)?,
            manifest_output: None,
        };
        if plan.is_live() && plan.stdout == Stdout::Manifests {
            return usage(
                "--stdin does not print a cluster's objects: --show-diff shows what would change",
            );
        } else if plan.is_live() && args.output.output.is_some() {
            coverage.notice(
                "--output does not write a cluster's objects: --show-diff shows what would change",
            );
        } else {
            plan.manifest_output = args.output.output.as_deref().map(ManifestOutput::of);
        }
        if args.publishing.publish.is_some() && !plan.is_live() {
            return usage(
                "--publish is for a scan of a cluster's own objects: give --cluster, and no manifests",
            );
        }
        if !plan.is_live() && has_filters(&args.cluster.filter) {
            coverage.notice("namespace, kind and label filters choose a cluster's objects: every manifest is checked");
        }
        Ok(plan)
    }

    /// The HTML report groups its findings by top owner.
    pub fn needs_owners(&self) -> bool {
        let ApplyArgs { triage, output, .. } = self.args;
        let mut formats = output
            .report
            .iter()
            .map(|report| report.format)
            .chain([output.output_format]);
        triage.by_owner || triage.has_baseline() || formats.any(|format| format == Format::Html)
    }

    /// Whether the objects to judge are the cluster's own.
    pub fn is_live(&self) -> bool {
        self.args.objects.has_cluster() && self.manifests.is_empty()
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

fn has_filters(filter: &FilterArgs) -> bool {
    [
        filter.namespace.len(),
        filter.exclude_namespace.len(),
        filter.kind.len(),
        filter.selector.len(),
    ] != [0; 4]
        || filter.shard.is_some()
}

/// With `--cluster`, whether a value of `--resource` is a manifest rather than a name.
fn is_manifest(value: &str) -> bool {
    let path = Path::new(value);
    matches!(value, "-" | "." | "..")
        || ["./", "../", "/", "https://", "http://"]
            .iter()
            .any(|start| value.starts_with(start))
        || (has_extension(path, &["yaml", "yml", "json"]) && path.is_file())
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
