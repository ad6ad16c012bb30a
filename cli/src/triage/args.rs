//! The flags that narrow down what a scan shows.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};

use crate::severity::Severity;

#[derive(Debug, Args)]
pub struct ChoiceArgs {
    /// Run only these of the policies, by name or glob
    #[arg(
        long = "policy",
        id = "chosen_policies",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub policies: Vec<String>,

    /// Run only the policies of these severities, as in high,critical
    #[arg(long, value_name = "SEVERITY", value_delimiter = ',', ignore_case = true, value_parser = severity_or_none())]
    pub severity: Vec<Severity>,
}

impl ChoiceArgs {
    pub fn is_everything(&self) -> bool {
        self.policies.is_empty() && self.severity.is_empty()
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Triage")]
pub struct TriageArgs {
    #[command(flatten)]
    pub choice: ChoiceArgs,

    /// Give one result for each rule and top owner, such as a Deployment for its ReplicaSets and Pods
    #[arg(long)]
    pub by_owner: bool,

    /// List every offending field of a rule, with the value found and what was expected
    #[arg(long)]
    pub all_violations: bool,

    /// Show and fail on only the failures that this file does not record
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,

    /// Record today's failures for --baseline. They still fail this run; entries that it does not check stay
    #[arg(long, value_name = "FILE")]
    pub write_baseline: Option<PathBuf>,
}

impl TriageArgs {
    pub fn has_baseline(&self) -> bool {
        self.baseline.is_some() || self.write_baseline.is_some()
    }
}

fn severity_or_none() -> impl TypedValueParser<Value = Severity> {
    let names = Severity::value_variants()
        .iter()
        .map(|severity| severity.name())
        .chain(["none"]);
    PossibleValuesParser::new(names)
        .map(|name| Severity::from_str(&name, true).unwrap_or(Severity::Unset))
}
