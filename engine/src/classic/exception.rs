//! The classic PolicyException.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::condition::Conditions;
use super::problem::{Attempt, Problem, catch};
use super::template::Scope;
use crate::go::wildcard;
use crate::pod_security::Exclusions;
use crate::policy::{Node, Parsed};
use crate::select::{Candidate, Selection};
use crate::{Arena, Outcome, RuleInfo, Verdict};

pub(super) struct Exception {
    name: String,
    /// `namespace/name`, or the name alone.
    key: String,
    /// Policies, each with patterns for the names of its rules.
    excused: Vec<(String, Vec<String>)>,
    selection: Selection,
    conditions: Conditions,
    /// With these, a `podSecurity` rule still runs, less the controls that they name.
    pub(super) pod_security: Exclusions,
}

impl Exception {
    pub(super) fn read(document: &Node<'_>) -> Parsed<Self> {
        let (metadata, spec) = (document.field("metadata"), document.field("spec"));
        spec.expect_fields("background match conditions exceptions podSecurity")?;
        let name = metadata.field("name").required_str()?;
        let excused = spec.field("exceptions").each(|item| {
            item.expect_fields("policyName ruleNames")?;
            Ok((
                item.field("policyName").required_str()?.to_owned(),
                item.field("ruleNames").strings()?,
            ))
        })?;
        if excused.is_empty() || spec.optional("match").is_none() {
            return Err(
                spec.error("an exception needs `match`, and `exceptions` that name a policy")
            );
        }
        Ok(Exception {
            name: name.to_owned(),
            key: qualified(metadata.field("namespace").str()?, name),
            excused,
            // Kyverno pays no heed to an exception's `operations`.
            selection: Selection::read(&spec.field("match"))?.for_any_operation(),
            conditions: Conditions::read(&spec.field("conditions"))?.without_empty_any(),
            pod_security: Exclusions::read(&spec.field("podSecurity"))?,
        })
    }

    pub(super) fn names(&self, rule: &RuleInfo) -> bool {
        let names_policy = |key: &str| match rule.policy.namespace.as_str() {
            "" => key == rule.policy.name,
            namespace => key.split_once('/') == Some((namespace, &rule.policy.name)),
        };
        let names_rule = |patterns: &[String]| {
            patterns
                .iter()
                .any(|pattern| wildcard::matches(pattern, &rule.name))
        };
        self.excused
            .iter()
            .any(|(policy, rules)| names_policy(policy) && names_rule(rules))
    }

    pub(super) fn reads_namespace(&self) -> bool {
        self.selection.reads_namespace()
    }

    /// An exception whose conditions cannot be evaluated excuses nothing.
    fn covers<'a>(&'a self, candidate: Candidate<'_, 'a>, scope: Scope<'a>) -> Attempt<'a, bool> {
        Ok(self
            .selection
            .covers(candidate)
            .map_err(Problem::Unchecked)?
            && catch(self.conditions.evaluate(scope))?.is_ok_and(|decision| decision.holds))
    }
}

/// The exceptions to one rule. Generated ones name an object each, so there can be as many as there are objects.
#[derive(Default)]
pub(super) struct Exceptions {
    all: Vec<Arc<Exception>>,
    /// Places in `all`, of those that cover only certain names and of the others.
    by_name: FxHashMap<String, Vec<usize>>,
    for_any_name: Vec<usize>,
}

impl Exceptions {
    pub(super) fn add(&mut self, exception: &Arc<Exception>) {
        let place = self.all.len();
        match exception.selection.exact_names() {
            Some(names) => names
                .iter()
                .for_each(|name| self.by_name.entry((*name).into()).or_default().push(place)),
            None => self.for_any_name.push(place),
        }
        self.all.push(Arc::clone(exception));
    }

    /// Those that cover the object, in the order that they were added.
    pub(super) fn covering<'a>(
        &'a self,
        candidate: Candidate<'_, 'a>,
        scope: Scope<'a>,
    ) -> Attempt<'a, Vec<&'a Exception>> {
        let mut places = scope.arena().vec();
        places.extend(
            self.by_name
                .get(candidate.name())
                .into_iter()
                .flatten()
                .chain(&self.for_any_name)
                .copied(),
        );
        places.sort_unstable();
        places.dedup();
        let mut covering = Vec::new();
        for exception in places.into_iter().map(|place| self.all[place].as_ref()) {
            if exception.covers(candidate, scope)? {
                covering.push(exception);
            }
        }
        Ok(covering)
    }
}

fn qualified(namespace: &str, name: &str) -> String {
    if namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{namespace}/{name}")
    }
}

/// The skip that `exceptions` give. `lead` is what Kyverno puts before their names, which varies.
pub(super) fn excuse<'a>(
    arena: &'a Arena,
    rule: &'a RuleInfo,
    exceptions: &[&Exception],
    lead: &str,
) -> Verdict<'a> {
    let join = |part: fn(&Exception) -> &str, separator| {
        exceptions
            .iter()
            .map(|e| part(e))
            .collect::<Vec<_>>()
            .join(separator)
    };
    let message = arena.format(format_args!(
        "rule is skipped due to policy {lead}{}",
        join(|e| &e.key, ", ")
    ));
    let properties = arena.slice(&[("exceptions", arena.str(&join(|e| &e.name, ",")))]);
    Verdict {
        properties,
        ..Verdict::new(rule, Outcome::Skip, message)
    }
}
