//! The exit status.

use std::process::ExitCode;

use crate::base::error::Error;
use crate::base::log;
use crate::model::coverage::Coverage;
use crate::model::finding::Grade;
use crate::model::severity::Severity;
use crate::model::summary::Summary;
use crate::triage::threshold;

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Everything was checked, and nothing failed or `--exit-zero` was given.
    Clean,
    /// Everything was checked, and something failed.
    Failed,
    /// A usage error, or something was not checked.
    Incomplete,
    /// What `--warn-exit-code` asked for.
    Warned(u8),
}

/// The flags that bear on the status of a scan.
#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Exit status")]
pub struct StatusArgs {
    /// Count the failures of rules that only audit as warnings
    #[arg(long)]
    pub audit_warn: bool,

    /// Let failures of a lower severity pass. Errors, and policies without a severity, always fail
    #[arg(long, value_name = "SEVERITY", value_enum, ignore_case = true)]
    pub fail_on_severity: Option<Severity>,

    /// Exit with this status when there are warnings, and no failures or errors
    #[arg(long, default_value_t = 0, value_name = "STATUS")]
    pub warn_exit_code: u8,

    /// Also exit with --warn-exit-code when nothing passed
    #[arg(long)]
    pub warn_no_pass: bool,

    /// Exit 0 whatever the results are. An incomplete scan still exits 2
    #[arg(long, conflicts_with_all = ["fail_on_severity", "warn_exit_code", "warn_no_pass"])]
    pub exit_zero: bool,

    /// Exit 0 or 1 even if part of the scan could not be done, provided that something was checked
    #[arg(long)]
    pub allow_incomplete: bool,
}

impl Status {
    /// Decides the status of a finished scan.
    pub fn of_scan(summary: &Summary<'_>, flags: StatusArgs) -> Self {
        let count = |grade| summary.counts.of(grade);
        let gaps_are_allowed =
            flags.allow_incomplete && summary.checked_something() && !summary.interrupted;
        let warned = count(Grade::Warn) > 0 || (flags.warn_no_pass && count(Grade::Pass) == 0);
        let tolerated = threshold::tolerated(summary, flags.fail_on_severity);
        if !summary.is_complete() && !gaps_are_allowed {
            Status::Incomplete
        } else if flags.exit_zero {
            Status::Clean
        } else if count(Grade::Fail) + count(Grade::Error) > tolerated {
            Status::Failed
        } else if warned {
            Status::Warned(flags.warn_exit_code)
        } else {
            Status::Clean
        }
    }

    /// Decides the status of a command for which only gaps count, and no result is a failure.
    pub fn of_coverage(coverage: &Coverage) -> Self {
        if coverage.is_complete() {
            Status::Clean
        } else {
            Status::Incomplete
        }
    }

    /// Prints the error that ended a command, unless nobody is listening any more.
    pub fn of_error(error: Error) -> Self {
        if !error.is_closed_pipe() {
            log::error(&error.to_string());
        }
        Status::Incomplete
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        ExitCode::from(match status {
            Status::Clean => 0,
            Status::Failed => 1,
            Status::Incomplete => 2,
            Status::Warned(code) => code,
        })
    }
}
