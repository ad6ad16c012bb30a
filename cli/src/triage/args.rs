//! The flags that narrow down what a scan shows.

use std::path::PathBuf;

use clap::Args;

#[derive(Debug, Args)]
#[command(next_help_heading = "Triage")]
pub struct TriageArgs {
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
    /// Whether a baseline is read or written.
    pub fn has_baseline(&self) -> bool {
        self.baseline.is_some() || self.write_baseline.is_some()
    }
}
