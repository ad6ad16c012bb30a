//! A suite's `checks`: assertions on the results of rules.

use kyverno_engine::{Arena, Document, Outcome, PolicyInfo, Stage, Value, Verdict};
use serde::Deserialize;

use super::assertion::{AssertionError, assert_tree};
use super::row::{Row, TestStatus, outcome_name};
use super::session::Subject;
use super::suite_run::SuiteRun;

/// One entry of `checks`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Check {
    #[serde(rename = "match")]
    filter: Filter,
    /// A tree that must hold for each selected result.
    assert: Option<Document>,
    /// A tree that must hold for none of them.
    error: Option<Document>,
}

/// Trees that select the results to check, by their resource, their policy and themselves.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Filter {
    resource: Option<Document>,
    policy: Option<Document>,
    rule: Option<Document>,
}

impl Check {
    /// Returns a row for `assert` and one for `error`, for each result that the check selects.
    pub fn rows(&self, run: &SuiteRun<'_>) -> Vec<Row> {
        let mut rows = Vec::new();
        for subject in run.subjects {
            for verdict in subject.verdicts {
                rows.extend(self.verdict_rows(run, subject, verdict));
            }
        }
        if rows.is_empty() {
            run.files.coverage.notice("a check matches no result");
        }
        rows
    }

    fn verdict_rows(
        &self,
        run: &SuiteRun<'_>,
        subject: &Subject<'_>,
        verdict: &Verdict<'_>,
    ) -> Vec<Row> {
        let object = subject.object();
        let row = Row {
            policy: verdict.rule.policy.name.clone(),
            rule: verdict.rule.name.clone(),
            resource: resource_name(object),
            message: subject.secrets.mask(run.arena, verdict.message).into(),
            ..Row::default()
        };
        let policy = policy_as_written(run, &verdict.rule.policy);
        let result = result_value(run.arena, verdict);
        let mut rows = Vec::new();
        match self.filter.assert(object, policy, result) {
            Err(AssertionError::Differs(_)) => {}
            Err(AssertionError::Invalid(cause)) => rows.push(row.with(TestStatus::Failed, cause)),
            Ok(()) if verdict.outcome == Outcome::Unchecked => return vec![run.unchecked(row)],
            Ok(()) => {
                if let Some(tree) = &self.assert {
                    rows.push(must_hold(row.clone(), tree.value(), result));
                }
                if let Some(tree) = &self.error {
                    rows.push(must_not_hold(row, tree.value(), result));
                }
            }
        }
        for row in &mut rows {
            row.reason = subject.secrets.mask(run.arena, &row.reason).to_owned();
        }
        rows
    }
}

impl Filter {
    /// Asserts each of the filter's trees on its own value.
    fn assert(
        &self,
        object: Value<'_>,
        policy: Value<'_>,
        result: Value<'_>,
    ) -> Result<(), AssertionError> {
        if let Some(tree) = &self.resource {
            assert_tree(tree.value(), object)?;
        }
        if let Some(tree) = &self.policy {
            assert_tree(tree.value(), policy)?;
        }
        if let Some(tree) = &self.rule {
            assert_tree(tree.value(), result)?;
        }
        Ok(())
    }
}

fn must_hold(row: Row, tree: Value<'_>, result: Value<'_>) -> Row {
    match assert_tree(tree, result) {
        Ok(()) => row.with(TestStatus::Passed, "Ok"),
        Err(error) => row.with(TestStatus::Failed, error.to_string()),
    }
}

fn must_not_hold(row: Row, tree: Value<'_>, result: Value<'_>) -> Row {
    match assert_tree(tree, result) {
        Ok(()) => row.with(
            TestStatus::Failed,
            "The assertion succeeded but was expected to fail",
        ),
        Err(AssertionError::Differs(how)) => row.with(TestStatus::Passed, how),
        Err(AssertionError::Invalid(cause)) => row.with(TestStatus::Failed, cause),
    }
}

/// Names an object as the rows of checks do: `namespace/Kind/name`.
fn resource_name(object: Value<'_>) -> String {
    let namespace = object.str_at(&["metadata", "namespace"]);
    let kind = object.str_at(&["kind"]);
    let name = object.str_at(&["metadata", "name"]);
    format!("{namespace}/{kind}/{name}")
}

fn policy_as_written<'a>(run: &SuiteRun<'a>, policy: &PolicyInfo) -> Value<'a> {
    let mut sources = run.session.sources.iter().map(Document::value);
    let found = sources.find(|source| {
        source.str_at(&["kind"]) == policy.kind
            && source.str_at(&["metadata", "name"]) == policy.name
    });
    found.unwrap_or_default()
}

/// Returns a verdict as the value that trees assert on.
fn result_value<'a>(arena: &'a Arena, verdict: &Verdict<'a>) -> Value<'a> {
    let rule_type = match verdict.rule.stage {
        Stage::Mutate => "Mutation",
        Stage::Generate => "Generation",
        Stage::Delete => "Deletion",
        _ => "Validation",
    };
    arena.map(&[
        ("name", Value::Str(&verdict.rule.name)),
        ("ruleType", Value::Str(rule_type)),
        ("status", Value::Str(outcome_name(verdict.outcome))),
        ("message", Value::Str(verdict.message)),
    ])
}
