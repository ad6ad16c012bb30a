//! The classic PolicyException, as a test on a request.

use super::expr::{Expr, FALSE, TRUE, and};
use super::kinds::Kind;
use super::resource_rules::{Match, joint_test};
use super::scope::{RuleState, Subject};
use super::selection::{Block, Candidate};
use super::{Converter, Unsupported, condition, policy};
use crate::go::wildcard;
use crate::policy::{Node, Parsed};

/// A rule of a classic policy, by the name that exceptions and tests know it under.
#[derive(Clone)]
pub(super) struct RuleName {
    pub(super) name: String,
    pub(super) kinds: Vec<Kind>,
}

/// Whether `exception` excuses a request from one of `rules`, which belong to the policy `key`.
pub(super) fn test(
    exception: &Node<'_>,
    key: &str,
    rules: &[RuleName],
    subject: &Subject,
    converter: &Converter,
) -> Parsed<Expr> {
    let spec = exception.field("spec");
    let mut patterns = Vec::new();
    for entry in spec.field("exceptions").items()? {
        if entry.field("policyName").str()? == key {
            patterns.extend(entry.field("ruleNames").strings()?);
        }
    }
    let named: Vec<_> = rules
        .iter()
        .filter(|rule| {
            patterns
                .iter()
                .any(|pattern| wildcard::matches(pattern, &rule.name))
        })
        .collect();
    if named.is_empty() {
        return Ok(FALSE);
    }
    if !spec.field("podSecurity").items()?.is_empty() {
        return Err(Unsupported::new(
            "a CEL exception cannot excuse single Pod Security controls",
            "move them to the `exclude` of a rule for those objects",
        )
        .at(&spec.field("podSecurity")));
    }
    // Autogen does not rewrite an exception.
    let state = RuleState::new(
        converter,
        Subject {
            has_autogen: false,
            ..subject.clone()
        },
    );
    let block = Block::read(&spec.field("match"))?;
    let mut matches = Vec::new();
    for kind in &subject.kinds {
        let is_named = named
            .iter()
            .any(|rule| rule.kinds.iter().any(|own| own.name == kind.name));
        let candidate = Candidate {
            subject: &state.subject,
            kind,
            operation: None,
            is_named: false,
        };
        let included = and([Expr::Bool(is_named), block.covers(candidate)?]);
        matches.push(Match {
            kind: kind.clone(),
            operation: "CREATE",
            included,
            not_excluded: TRUE,
        });
    }
    let mut conditions = spec.field("conditions");
    if conditions.value().as_map().is_some() && conditions.field("any").items()?.is_empty() {
        conditions = conditions.field("all");
    }
    // An exception whose conditions are an error excuses nothing.
    let conditions = condition::block(&conditions, &state.scope())?;
    let test = and([
        joint_test(&matches, |each| &each.included, subject.role),
        conditions.is_ok,
        conditions.holds,
    ]);
    Ok(policy::with_variables_inline(test, &state.variables.borrow()).simplified())
}
