//! `kyverno test`: holds what policies say against what a manifest expects.
//!
//! A [`Suite`] is read, its policies are run in a [`session`], and each [`expectation`] and each of
//! its [`checks`] gives [`Row`]s, which are then [`render`]ed.

mod checks;
mod compare;
mod expectation;
mod render;
mod row;
mod selector;
mod session;
mod suite;

use std::io::{self, Write};
use std::path::Path;

use kyverno_engine::{Arena, wildcard_matches};

use super::status::Status;
use crate::base::error::{Error, Result};
use crate::base::fault::Fault;
use crate::base::{log, printable};
use crate::load::{Files, GitAccess};
use crate::model::coverage::Coverage;
use crate::output::style::Paint;
use crate::secrets::RecordingLookup;
use crate::setup::compat::CompatArgs;
use render::{Format, Report};
use row::{Row, TestStatus};
use selector::Selector;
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

    /// Fail a test that passes only by Kyverno's lenient rules, such as one that expects `fail` and gets `pass`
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

    /// Accepted for compatibility: no image registry is ever asked
    #[arg(long = "registry")]
    _registry: bool,

    /// Accepted for compatibility: tests never ask a cluster
    #[arg(long = "kubeconfig", hide = true)]
    _kubeconfig: Option<String>,
}

pub fn run(args: &Args) -> Result<Status> {
    let coverage = Coverage::default();
    let files = Files::new(&coverage).with_git(GitAccess {
        branch: args.git_branch.clone(),
        ..GitAccess::default()
    });
    let is_test = |path: &Path| {
        wildcard_matches(
            &args.file_name,
            &path.file_name().unwrap_or_default().to_string_lossy(),
        )
    };
    let entries = files.find_even_if_hidden(&args.paths, &is_test);
    let report = Report {
        detailed: args.detailed_results,
        paint: Paint::for_stdout(args.remove_color),
    };
    let mut rows = Vec::new();
    for mut suite in entries
        .iter()
        .flat_map(|entry| Suite::read_all(&files, entry))
    {
        if args.test_case_selector.narrow(&mut suite) {
            rows.extend(run_suite(args, &files, &report, &suite)?);
        }
        coverage.print_new();
    }

    let count = |standing| rows.iter().filter(|row| row.standing == standing).count();
    let (failed, lenient) = (count(TestStatus::Failed), count(TestStatus::Lenient));
    let summary = match rows.len() {
        _ if entries.is_empty() => "No test yamls available".into(),
        all if args.fail_only => format!("Test Summary: {failed} out of {all} tests failed"),
        all => format!(
            "Test Summary: {} tests passed and {failed} tests failed",
            all - failed
        ),
    };
    let ran_nothing = rows.is_empty();
    rows.retain(|row| !args.fail_only || row.standing == TestStatus::Failed);
    print_ending(args, &report, &rows, &summary)?;
    if lenient > 0 {
        coverage.notice(format!(
            "{lenient} test(s) pass only by Kyverno's lenient rules; --strict shows which"
        ));
    }
    if ran_nothing && !entries.is_empty() {
        coverage.notice("no test was run");
    }
    coverage.print_new();
    let complaint = match failed {
        0 if ran_nothing && args.require_tests => Some("no tests found".into()),
        0 => None,
        _ => Some(format!("{failed} tests failed")),
    };
    complaint.iter().for_each(|complaint| log::error(complaint));
    Ok(match complaint {
        _ if !coverage.is_complete() => Status::Incomplete,
        Some(_) => Status::Failed,
        None => Status::Clean,
    })
}

/// Runs one suite and shows its progress. If it cannot be loaded, that is a gap and the others go on.
fn run_suite(args: &Args, files: &Files, report: &Report, suite: &Suite) -> Result<Vec<Row>> {
    let shows_progress = args.output_format.is_none();
    if shows_progress {
        print(&format!(
            "Loading test  ( {} ) ...\n",
            printable::line(&suite.file)
        ))?;
    }
    let (steps, rows) = match judge(args, files, suite) {
        Ok(judged) => judged,
        Err(fault) => {
            files.report(fault);
            return Ok(Vec::new());
        }
    };
    if shows_progress {
        print(&steps)?;
        if !args.fail_only {
            print(&format!(
                "\n{}\n",
                report.table(&rows).map_err(Error::stdout)?
            ))?;
        }
    }
    Ok(rows)
}

/// The lines that say what was loaded, and the rows.
fn judge(args: &Args, files: &Files, suite: &Suite) -> Result<(String, Vec<Row>), Fault> {
    let compat = args.compat.chosen().unwrap_or_default();
    let session = Session::load(files, suite, args.allow_http, compat)?;
    let arena = Arena::new();
    let lookup = RecordingLookup::new(&*session.stand_ins.lookup);
    let subjects = session.evaluate(&arena, &lookup);
    let judge = expectation::SuiteRun {
        files,
        arena: &arena,
        session: &session,
        subjects: &subjects,
        strict: args.strict,
    };
    let mut rows: Vec<_> = suite
        .results
        .iter()
        .flat_map(|expected| judge.rows(expected))
        .collect();
    rows.extend(suite.checks.iter().flat_map(|check| check.rows(&judge)));
    for row in rows
        .iter_mut()
        .filter(|row| args.strict && row.standing == TestStatus::Lenient)
    {
        row.standing = TestStatus::Failed;
    }
    Ok((session.steps(), rows))
}

fn print_ending(args: &Args, report: &Report, rows: &[Row], summary: &str) -> Result<()> {
    match args.output_format {
        Some(format) => {
            log::notice(summary);
            print(&report.document(format, rows).map_err(Error::stdout)?)
        }
        None if args.fail_only && !rows.is_empty() => print(&format!(
            "\n{summary}\n\nAggregated Failed Test Cases : \n{}",
            report.table(rows).map_err(Error::stdout)?
        )),
        None => print(&format!("\n{summary}\n\n")),
    }
}

fn print(text: &str) -> Result<()> {
    io::stdout()
        .write_all(text.as_bytes())
        .map_err(Error::stdout)
}
