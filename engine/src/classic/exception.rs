//! The classic PolicyException.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::condition::Conditions;
use super::error::{Attempt, RuleError, catch};
use super::template::Scope;
use crate::explain::ReasonLog;
use crate::go::wildcard;
use crate::pod_security::Exclusions;
use crate::policy::{Node, Parsed};
use crate::select::{Candidate, Selection};
use crate::{Arena, Outcome, RuleInfo, Verdict};

/// A compiled PolicyException: which rules it excuses, and for which objects.
pub(super) struct Exception {
    name: String,
    /// `namespace/name`, or the name alone.
    key: String,
    /// The names of policies, each with wildcard patterns for the names of its rules.
    excused: Vec<(String, Vec<String>)>,
    selection: Selection,
    conditions: Conditions,
    /// The Pod Security controls that it excuses. If there are any, the rule's other controls still
    /// run.
    pub(super) pod_security: Exclusions,
}

impl Exception {
    pub(super) fn read(document: &Node<'_>) -> Parsed<Self> {
        let metadata = document.field("metadata");
        let spec = document.field("spec");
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

    /// Whether the exception lists this rule.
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

    /// Whether the exception applies to the object. It does not if its conditions cannot be
    /// evaluated.
    fn covers<'a>(&'a self, candidate: Candidate<'_, 'a>, scope: Scope<'a>) -> Attempt<'a, bool> {
        Ok(self
            .selection
            .covers(candidate)
            .map_err(RuleError::Unchecked)?
            && catch(self.conditions.evaluate(scope))?.is_ok_and(|decision| decision.holds))
    }
}

/// The exceptions to one rule, indexed by the names of the objects that they cover. Generated
/// exceptions name one object each, so there can be as many as there are objects.
#[derive(Default)]
pub(super) struct Exceptions {
    all: Vec<Arc<Exception>>,
    /// Positions in `all`, of those that cover only certain names and of the others.
    by_name: FxHashMap<String, Vec<usize>>,
    for_any_name: Vec<usize>,
}

impl Exceptions {
    pub(super) fn add(&mut self, exception: &Arc<Exception>) {
        let position = self.all.len();
        match exception.selection.exact_names() {
            Some(names) => {
                for name in names {
                    self.by_name.entry(name.into()).or_default().push(position);
                }
            }
            None => self.for_any_name.push(position),
        }
        self.all.push(Arc::clone(exception));
    }

    /// Returns the exceptions that cover the object, in the order that they were added.
    pub(super) fn covering<'a>(
        &'a self,
        candidate: Candidate<'_, 'a>,
        scope: Scope<'a>,
    ) -> Attempt<'a, Vec<&'a Exception>> {
        let mut positions = scope.arena().vec();
        positions.extend(
            self.by_name
                .get(candidate.name())
                .into_iter()
                .flatten()
                .chain(&self.for_any_name)
                .copied(),
        );
        let log = scope.request().reasons;
        if log.is_some() {
            // Those for other names have to be tried, to say so.
            positions.extend(0..self.all.len());
        }
        positions.sort_unstable();
        positions.dedup();
        let mut covering = Vec::new();
        for exception in positions
            .into_iter()
            .map(|position| self.all[position].as_ref())
        {
            if ReasonLog::within(log, &exception.key, || exception.covers(candidate, scope))? {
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

/// Builds the skip verdict that names `exceptions`. `lead` is the word before their names, which
/// varies in Kyverno's messages.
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
        exceptions: arena.collect(exceptions.iter().map(|e| arena.str(&e.key))),
        ..Verdict::new(rule, Outcome::Skip, message)
    }
}
