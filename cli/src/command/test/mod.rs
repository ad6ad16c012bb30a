//! `kyverno test`: compares what policies say with what a manifest expects.
//!
//! A manifest is read into a [`Suite`], and a [`Session`] loads its files and runs its policies.
//! Each [`expectation`] and each of its [`checks`] then gives [`Row`]s, which [`render`] shows.

mod assertion;
mod canned;
mod checks;
mod compare;
mod expectation;
mod name;
pub mod quiet;
mod render;
mod row;
mod selector;
mod session;
mod suite;
mod suite_run;

use std::io::{self, Write};
use std::path::Path;

use kyverno_engine::wildcard_matches;

use super::status::Status;
use crate::base::error::{Error, Result};
use crate::base::{log, printable};
use crate::load::{Files, GitAccess};
use crate::lookup::live::LiveLookup;
use crate::model::coverage::Coverage;
use crate::output::style::Paint;
use crate::setup::compat::CompatArgs;
use render::{Format, Report};
use row::{Row, TestStatus};
use selector::{Selection, Selector};
use session::Session;
use suite::Suite;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Folders to search for tests, test files, or git URLs
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<String>,

    /// The name of the test files in a folder; it may hold wildcards
    #[arg(short, long, default_value = "kyverno-test.yaml", value_name = "NAME")]
    file_name: String,

    /// The branch of a git URL
    #[arg(short = 'b', long, value_name = "BRANCH")]
    git_branch: Option<String>,

    /// Run only the expected results that match
    #[arg(
        short,
        long,
        default_value = "policy=*,rule=*,resource=*",
        value_name = "FILTER"
    )]
    test_case_selector: Selector,

    /// Fail a test that checks nothing, or that passes only by Kyverno's lenient rules
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    compat: CompatArgs,

    /// Fail if there is no test to run
    #[arg(long)]
    require_tests: bool,

    /// Show only the tests that fail
    #[arg(long)]
    fail_only: bool,

    /// Show each result's message
    #[arg(long)]
    detailed_results: bool,

    /// Print one document in this format, and the summary on standard error
    #[arg(short, long, value_name = "FORMAT")]
    output_format: Option<Format>,

    /// Do not use colour
    #[arg(long)]
    remove_color: bool,

    /// Let policies call any URL, with `apiCall.service` or CEL's `http`
    #[arg(long)]
    allow_http: bool,

    /// Let policies read images and their signatures from registries
    #[arg(long)]
    registry: bool,

    /// Accepted for compatibility: tests never ask a cluster
    #[arg(long = "kubeconfig", hide = true)]
    _kubeconfig: Option<String>,
}

/// Runs every test below the given paths, and prints the rows and a summary.
pub fn run(args: &Args) -> Result<Status> {
    let coverage = Coverage::default();
    let git = GitAccess {
        branch: args.git_branch.clone(),
        ..GitAccess::default()
    };
    let runner = Runner {
        args,
        files: Files::new(&coverage)
            .with_git(git)
            .with_compat(args.compat.chosen().unwrap_or_default()),
        report: Report {
            detailed: args.detailed_results,
            paint: Paint::for_stdout(args.remove_color),
        },
    };
    let entries = runner
        .files
        .find_even_if_hidden(&args.paths, &|path| is_test_file(path, &args.file_name));
    let mut rows = Vec::new();
    for entry in &entries {
        for suite in Suite::read_all(&runner.files, entry) {
            rows.extend(runner.run_suite(suite)?);
            coverage.print_new();
        }
    }

    let total = rows.len();
    let failed = row::count(&rows, TestStatus::Failed);
    let lenient = row::count(&rows, TestStatus::Lenient);
    let summary = if entries.is_empty() {
        "No test yamls available".to_owned()
    } else if args.fail_only {
        format!("Test Summary: {failed} out of {total} tests failed")
    } else {
        let passed = total - failed;
        format!("Test Summary: {passed} tests passed and {failed} tests failed")
    };
    if args.fail_only {
        rows.retain(|row| row.status == TestStatus::Failed);
    }
    runner.print_ending(&rows, &summary)?;

    if lenient > 0 {
        coverage.notice(format!(
            "{lenient} test(s) pass only by Kyverno's lenient rules; --strict shows which"
        ));
    }
    if total == 0 && !entries.is_empty() {
        coverage.notice("no test was run");
    }
    coverage.print_new();
    let status = if failed > 0 {
        log::error(&format!("{failed} tests failed"));
        Status::Failed
    } else if total == 0 && args.require_tests {
        log::error("no tests found");
        Status::Failed
    } else {
        Status::Clean
    };
    Ok(if coverage.is_complete() {
        status
    } else {
        Status::Incomplete
    })
}

fn is_test_file(path: &Path, pattern: &str) -> bool {
    let name = path.file_name().unwrap_or_default();
    wildcard_matches(pattern, &name.to_string_lossy())
}

/// Runs suites one after another, and prints what they give.
struct Runner<'a> {
    args: &'a Args,
    files: Files,
    report: Report,
}

impl Runner<'_> {
    /// Runs the selected tests of one suite, and shows its progress. A suite that cannot be loaded
    /// is a gap, and gives no rows.
    fn run_suite(&self, mut suite: Suite) -> Result<Vec<Row>> {
        if suite.results.is_empty() && suite.checks.is_empty() {
            return self.report_empty_suite(&suite);
        }
        let selection = self.args.test_case_selector.narrow(&mut suite);
        if selection == Selection::Nothing {
            return Ok(Vec::new());
        }
        self.print_heading(&suite)?;
        let live = LiveLookup::new(None, self.args.allow_http).with_registries(self.args.registry);
        let session = match Session::load(&self.files, &suite, live) {
            Ok(session) => session,
            Err(fault) => {
                self.files.report(fault);
                return Ok(Vec::new());
            }
        };
        let mut rows = suite_run::rows(&self.files, &suite, &session, self.args.strict);
        if selection == Selection::Everything && rows.iter().all(Row::is_excluded) {
            let reason = if rows.is_empty() {
                "no resource has a result to compare"
            } else {
                "no tested rule matches a tested resource"
            };
            self.report_nothing_checked(&suite, reason, &mut rows);
        }
        self.print_progress(&session.steps())?;
        self.print_table(&rows)?;
        Ok(rows)
    }

    /// Reports a suite without results or checks. It is shown only if that fails it.
    fn report_empty_suite(&self, suite: &Suite) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.report_nothing_checked(suite, "it has no results", &mut rows);
        if !rows.is_empty() {
            self.print_heading(suite)?;
            self.print_table(&rows)?;
        }
        Ok(rows)
    }

    /// Gives a notice that a suite checks nothing. With `--strict`, sees to it that a row fails.
    fn report_nothing_checked(&self, suite: &Suite, reason: &str, rows: &mut Vec<Row>) {
        let file = &suite.file;
        self.files
            .coverage
            .notice(format!("{file} checks nothing: {reason}"));
        if self.args.strict && row::count(rows, TestStatus::Failed) == 0 {
            let row = Row {
                resource: file.clone(),
                message: reason.to_owned(),
                ..Row::default()
            };
            rows.push(row.with(TestStatus::Failed, "Nothing checked"));
        }
    }

    fn print_heading(&self, suite: &Suite) -> Result<()> {
        let file = printable::line(&suite.file);
        self.print_progress(&format!("Loading test  ( {file} ) ...\n"))
    }

    /// Prints one suite's table, unless the rows are kept for the end.
    fn print_table(&self, rows: &[Row]) -> Result<()> {
        if self.args.fail_only || self.args.output_format.is_some() {
            return Ok(());
        }
        let table = self.report.table(rows).map_err(Error::stdout)?;
        print(&format!("\n{table}\n"))
    }

    /// Prints `text`, unless standard output is kept for one document.
    fn print_progress(&self, text: &str) -> Result<()> {
        match self.args.output_format {
            Some(_) => Ok(()),
            None => print(text),
        }
    }

    /// Prints the summary, and the rows that were kept for the end.
    fn print_ending(&self, rows: &[Row], summary: &str) -> Result<()> {
        if let Some(format) = self.args.output_format {
            log::notice(summary);
            return print(&self.report.document(format, rows).map_err(Error::stdout)?);
        }
        print(&format!("\n{summary}\n\n"))?;
        if self.args.fail_only && !rows.is_empty() {
            let table = self.report.table(rows).map_err(Error::stdout)?;
            print(&format!("Aggregated Failed Test Cases : \n{table}"))?;
        }
        Ok(())
    }
}

fn print(text: &str) -> Result<()> {
    io::stdout()
        .write_all(text.as_bytes())
        .map_err(Error::stdout)
}
