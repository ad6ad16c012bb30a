//! A suite's `checks`: assertion trees over the results of rules.

use kyverno_engine::jmespath::Expression;
use kyverno_engine::{Arena, Document, Outcome, Stage, Value, Verdict};
use serde::Deserialize;

use super::expectation::SuiteRun;
use super::row::{Row, TestStatus, outcome_name};
use super::session::Subject;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Check {
    #[serde(rename = "match")]
    filter: Filter,
    /// What each matching result must be like.
    assert: Option<Document>,
    /// What none may be like.
    error: Option<Document>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Filter {
    resource: Option<Document>,
    policy: Option<Document>,
    rule: Option<Document>,
}

/// The first way in which a value departs from a tree, if any. The error is a tree that cannot be evaluated.
type Departure = Result<Option<String>, String>;

impl Check {
    pub fn rows(&self, judge: &SuiteRun<'_>) -> Vec<Row> {
        let results = judge
            .subjects
            .iter()
            .flat_map(|subject| subject.verdicts.iter().map(move |it| (subject, it)));
        let rows: Vec<_> = results
            .flat_map(|(subject, verdict)| self.verdict_rows(judge, subject, verdict))
            .collect();
        if rows.is_empty() {
            judge.files.coverage.notice("a check matches no result");
        }
        rows
    }

    fn verdict_rows(
        &self,
        judge: &SuiteRun<'_>,
        subject: &Subject<'_>,
        verdict: &Verdict<'_>,
    ) -> Vec<Row> {
        let (arena, object, policy) = (judge.arena, subject.object, &verdict.rule.policy);
        let paths: [&[_]; 3] = [&["metadata", "namespace"], &["kind"], &["metadata", "name"]];
        let message = subject.secrets.mask(arena, verdict.message);
        let row = Row {
            policy: policy.name.clone(),
            rule: verdict.rule.name.clone(),
            resource: paths.map(|path| object.str_at(path)).join("/"),
            message: message.into(),
            ..Row::default()
        };
        let source = judge
            .session
            .sources
            .iter()
            .map(Document::value)
            .find(|source| {
                source.str_at(&["kind"]) == policy.kind
                    && source.str_at(&["metadata", "name"]) == policy.name
            });
        let result = result_value(arena, verdict);
        let Filter {
            resource,
            policy,
            rule,
        } = &self.filter;
        for (tree, actual) in [
            (resource, object),
            (policy, source.unwrap_or_default()),
            (rule, result),
        ] {
            match tree
                .as_ref()
                .map_or(Ok(None), |tree| departure(tree.value(), actual, ""))
            {
                Ok(None) => {}
                Ok(Some(_)) => return Vec::new(),
                Err(fault) => {
                    return vec![row.with(TestStatus::Failed, subject.secrets.mask(arena, &fault))];
                }
            }
        }
        if verdict.outcome == Outcome::Unchecked {
            return vec![judge.unchecked(row)];
        }
        let trees = [(&self.assert, true), (&self.error, false)];
        let rows = trees.into_iter().filter_map(|(tree, must_hold)| {
            let (passed, reason) = match departure(tree.as_ref()?.value(), result, "") {
                Ok(None) if must_hold => (true, "Ok".into()),
                Ok(None) => (
                    false,
                    "The assertion succeeded but was expected to fail".into(),
                ),
                Ok(Some(how)) => (!must_hold, how),
                Err(fault) => (false, fault),
            };
            let standing = if passed {
                TestStatus::Passed
            } else {
                TestStatus::Failed
            };
            Some(
                row.clone()
                    .with(standing, subject.secrets.mask(arena, &reason)),
            )
        });
        rows.collect()
    }
}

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

fn departure(tree: Value<'_>, actual: Value<'_>, path: &str) -> Departure {
    let differs = |expected: Value<'_>| {
        Ok((expected != actual)
            .then(|| format!("{path}: Invalid value: {actual}: Expected value: {expected}")))
    };
    match (tree, actual) {
        (Value::Map(tree), _) => first(tree.entries().iter().map(|(key, subtree)| {
            field_departure(
                key,
                *subtree,
                actual,
                &format!("{path}{}{key}", if path.is_empty() { "" } else { "." }),
            )
        })),
        (Value::List(trees), Value::List(items)) if trees.len() == items.len() => {
            let pairs = trees.iter().zip(items).enumerate();
            first(pairs.map(|(at, (tree, item))| departure(*tree, *item, &format!("{path}[{at}]"))))
        }
        _ => match tree.as_str().and_then(expression) {
            Some(source) => with_search(source, actual, differs),
            None => differs(tree),
        },
    }
}

/// A key is a field's name or an `(expression)`. With `~.` before it, the tree is for each of its items.
fn field_departure(key: &str, tree: Value<'_>, actual: Value<'_>, path: &str) -> Departure {
    if key.contains("->") {
        return Err(format!("{path}: bindings in checks are not supported"));
    }
    let for_each = key
        .strip_prefix('~')
        .and_then(|rest| rest.split_once('.'))
        .map(|(_, key)| key);
    let check = |found: Value<'_>| match for_each {
        None => departure(tree, found, path),
        Some(_) if !matches!(found, Value::List(_) | Value::Map(_)) => {
            Ok(Some(format!("{path}: expected a list or a map")))
        }
        Some(_) => {
            let items = found
                .items()
                .iter()
                .chain(found.entries().iter().map(|(_, value)| value));
            first(items.map(|item| departure(tree, *item, path)))
        }
    };
    let key = for_each.unwrap_or(key);
    match expression(key) {
        Some(source) => with_search(source, actual, check),
        None => check(actual.at(&[key])),
    }
}

fn expression(text: &str) -> Option<&str> {
    text.strip_prefix('(')?.strip_suffix(')')
}

fn with_search(
    source: &str,
    root: Value<'_>,
    then: impl FnOnce(Value<'_>) -> Departure,
) -> Departure {
    // A missing key is null in a tree, as it is to the left of a pipe.
    let expression = Expression::compile(&format!("({source}) | @"))
        .map_err(|error| format!("({source}): {error}"))?;
    then(
        expression
            .search(&Arena::new(), root)
            .map_err(|error| format!("({source}): {error}"))?,
    )
}

fn first(mut departures: impl Iterator<Item = Departure>) -> Departure {
    departures
        .find(|departure| *departure != Ok(None))
        .unwrap_or(Ok(None))
}
