//! Runs a suite's policies as often as its results need, and collects the rows.

use std::collections::BTreeMap;

use kyverno_engine::{Arena, RuleInfo};

use super::canned::{Caller, CannedLookup};
use super::expectation;
use super::row::{Row, TestStatus};
use super::session::{Session, Subject};
use super::suite::{Expected, Operation, Suite};
use crate::load::Files;
use crate::model::coverage::Gap;
use crate::model::finding::is_classic;
use crate::secrets::RecordingLookup;

/// What one run of a suite's policies gave, for expectations and checks to compare.
pub struct SuiteRun<'a> {
    pub files: &'a Files,
    pub arena: &'a Arena,
    pub session: &'a Session,
    pub subjects: &'a [Subject<'a>],
    pub strict: bool,
}

impl SuiteRun<'_> {
    /// Fails the row of a rule that gave no verdict, whatever was expected, and records a gap.
    pub fn unchecked(&self, row: Row) -> Row {
        let cause = format!("{} was not checked: {}", row.policy, row.message);
        self.files.coverage.gap(Gap::new(cause, ""));
        row.with(TestStatus::Failed, "Not checked")
    }
}

/// What may differ between two runs of one suite's policies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Conditions<'a> {
    operation: Option<Operation>,
    /// The file of the objects to clone. Two results may each have their own of one name.
    clone_source: Option<&'a str>,
    caller: Caller,
}

/// Returns the rows of the suite's results, in their order, and then those of its checks.
pub fn rows(files: &Files, suite: &Suite, session: &Session, strict: bool) -> Vec<Row> {
    let mut results_by_conditions: BTreeMap<Conditions<'_>, Vec<usize>> = BTreeMap::new();
    for (index, expected) in suite.results.iter().enumerate() {
        let conditions = conditions_of(expected, suite, session);
        results_by_conditions
            .entry(conditions)
            .or_default()
            .push(index);
    }
    let for_checks = Conditions {
        operation: None,
        clone_source: None,
        caller: caller_of(session.policies.rules().iter(), suite),
    };
    if !suite.checks.is_empty() {
        results_by_conditions.entry(for_checks).or_default();
    }

    let mut result_rows = vec![Vec::new(); suite.results.len()];
    let mut check_rows = Vec::new();
    for (conditions, indexes) in results_by_conditions {
        let from_files = session.lookup(files, conditions.clone_source);
        let canned = CannedLookup {
            responses: &suite.api_call_responses,
            global_context: &session.global_context,
            caller: conditions.caller,
            fallback: &*from_files,
        };
        let lookup = RecordingLookup::new(&canned);
        let arena = Arena::new();
        let subjects = session.evaluate(&arena, &lookup, conditions.operation);
        let run = SuiteRun {
            files,
            arena: &arena,
            session,
            subjects: &subjects,
            strict,
        };
        for index in indexes {
            result_rows[index] = expectation::rows(&run, &suite.results[index]);
        }
        if conditions == for_checks {
            check_rows.extend(suite.checks.iter().flat_map(|check| check.rows(&run)));
        }
    }

    let mut rows = result_rows.concat();
    rows.extend(check_rows);
    for row in &mut rows {
        if strict && row.status == TestStatus::Lenient {
            row.status = TestStatus::Failed;
        }
    }
    rows
}

fn conditions_of<'a>(expected: &'a Expected, suite: &Suite, session: &Session) -> Conditions<'a> {
    let rules = session.policies.rules().iter();
    let own_rules = rules.filter(|rule| expected.is_about(&rule.policy.name));
    Conditions {
        operation: expected.operation,
        clone_source: expected.clone_source_resource.as_deref(),
        caller: caller_of(own_rules, suite),
    }
}

/// Chooses the form of canned responses that suits `rules`. A query does not say which language
/// sent it, so a suite that has responses for both is run once for each.
fn caller_of<'a>(mut rules: impl Iterator<Item = &'a RuleInfo>, suite: &Suite) -> Caller {
    if suite.api_call_responses.is_empty() || rules.any(|rule| is_classic(&rule.policy)) {
        Caller::Classic
    } else {
        Caller::Cel
    }
}
