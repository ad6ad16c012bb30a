//! The flags of `kyverno apply`.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use jiff::SignedDuration;

use crate::command::status::StatusArgs;
use crate::output::{Format, Listed, Report};
use crate::publish::PublishArgs;
use crate::setup::args::ScanArgs;
use crate::setup::policy_filter::PolicyFilter;
use crate::triage::TriageArgs;

const EXAMPLES: &str = "\
Examples:
  Scan a cluster with its own policies, or else with the baseline Pod Security Standard
    kyverno apply --cluster

  Scan the Deployments of one namespace with a folder of policies
    kyverno apply policies/ --cluster -n prod --kind deployments

  Check manifests before they are deployed
    helm template chart/ | kyverno apply policies/ builtin:restricted --resource -

  Show the failures, and keep a report of every result
    kyverno apply policies/ --cluster --report json=report.json

  See what to fix for one policy, a workload at a time
    kyverno apply policies/ --cluster --policy 'require-*' --view workloads

  Accept today's failures, and from then on fail on new ones only
    kyverno apply policies/ --cluster --write-baseline baseline.yaml
    kyverno apply policies/ --cluster --baseline baseline.yaml

  Mutate manifests on their way to a cluster
    kyverno apply defaults.yaml --resource app.yaml --stdin | kubectl apply -f -

Exit statuses:
  0  Everything was checked, and nothing failed
  1  Everything was checked, and a result is fail or error
  2  A usage error, or something could not be checked";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("snapshot", |snapshot| snapshot.conflicts_with("publish")))]
pub struct ApplyArgs {
    /// Files, folders, git or https URLs, - for standard input, builtin:baseline or builtin:restricted
    #[arg(value_name = "POLICY")]
    pub policies: Vec<String>,

    #[command(flatten)]
    pub scan: ScanArgs,

    #[command(flatten, next_help_heading = "Triage")]
    pub policy_filter: PolicyFilter,

    #[command(flatten)]
    pub triage: TriageArgs,

    #[command(flatten)]
    pub output: OutputArgs,

    #[command(flatten)]
    pub publishing: PublishArgs,

    #[command(flatten)]
    pub status: StatusArgs,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// How to show the results [default: the worst workloads on a terminal, and full in a pipe]
    #[arg(long, value_name = "VIEW", value_enum, ignore_case = true)]
    pub view: Option<View>,

    /// Print a table of every result
    #[arg(short, long)]
    pub table: bool,

    /// Add the messages to the table
    #[arg(long)]
    pub detailed_results: bool,

    /// Leave passes and skips out of the table, and of JUnit and CSV reports
    #[arg(long)]
    pub fail_only: bool,

    /// Print a policy report of every result
    #[arg(short, long)]
    pub policy_report: bool,

    /// The format of --policy-report and --generate-exceptions
    #[arg(long, value_name = "FORMAT", value_enum, ignore_case = true, default_value_t = Format::Yaml)]
    pub output_format: Format,

    /// Write a report to PATH, or print it. Takes the names of --output-format, and may be repeated
    #[arg(long, value_name = "FORMAT[=PATH]")]
    pub report: Vec<Report>,

    /// Print a policy exception for each failure, or with --by-owner for each workload
    #[arg(long)]
    pub generate_exceptions: bool,

    /// How long generated exceptions last in a cluster; 0 for ever
    #[arg(long, value_name = "DURATION", default_value = "720h", value_parser = time_to_live)]
    pub generated_exception_ttl: SignedDuration,

    /// The namespace to put generated exceptions in
    #[arg(long, value_name = "NAMESPACE", value_parser = NonEmptyStringValueParser::new())]
    pub generated_exception_namespace: Option<String>,

    /// Print only the mutated and generated manifests, for kubectl apply -f -
    #[arg(short = 'i', long)]
    pub stdin: bool,

    /// Write the mutated and generated manifests to this .yaml or .yml file, or into this folder
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,

    /// Show what each policy would change, generate or delete, as a diff
    #[arg(long)]
    pub show_diff: bool,

    /// List what was scanned, what could not be, and the rules that matched nothing
    #[arg(long)]
    pub show_coverage: bool,

    /// Say on standard error where the time went
    #[arg(long)]
    pub show_performance: bool,

    /// Use no colour, as with NO_COLOR
    #[arg(long)]
    pub remove_color: bool,
}

// A doc comment on a variant would triple the length of `--help`.
/// The text that people get of a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum View {
    // What to fix in each workload.
    Workloads,
    // Only the totals and the overview.
    Summary,
    // Each failure of each object, as the Kyverno CLI prints it.
    Full,
}

impl OutputArgs {
    pub fn listed(&self) -> Listed {
        if self.fail_only {
            Listed::Problems
        } else {
            Listed::All
        }
    }
}

/// Parses the value of `--generated-exception-ttl`.
fn time_to_live(text: &str) -> Result<SignedDuration, &'static str> {
    let duration = if text == "0" {
        Some(SignedDuration::ZERO)
    } else {
        text.parse().ok()
    };
    duration
        .filter(|duration| !duration.is_negative())
        .ok_or("expected a duration such as 90m or 720h, or 0")
}
