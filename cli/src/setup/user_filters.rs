//! Tells the user of rules that choose by who makes the request, when nobody makes one.

use std::collections::BTreeSet;

use kyverno_engine::{Family, RuleInfo, Value};

use crate::base::phrases::first_and_count;
use crate::model::coverage::Coverage;
use crate::model::finding::rule_name;

/// How many rules the notice names before it counts the rest.
const RULES_NAMED: usize = 5;

/// Gives a notice that names the rules whose `match` or `exclude` asks about the user.
pub fn notice_of_ignored(rules: &[RuleInfo], coverage: &Coverage) {
    let names: BTreeSet<_> = rules
        .iter()
        .filter(|rule| rule.policy.family == Family::Classic && filters_by_user(rule))
        .map(rule_name)
        .collect();
    if !names.is_empty() {
        coverage.notice(format!(
            "there is no user, so the subjects and roles of these rules are ignored: {}; give one with --userinfo",
            first_and_count(names, RULES_NAMED)
        ));
    }
}

/// Whether the rule is written with a filter on the user. One that autogen derived is not written.
fn filters_by_user(rule: &RuleInfo) -> bool {
    let written_rules = rule.policy.document().at(&["spec", "rules"]).items();
    written_rules
        .iter()
        .filter(|written| written.str_at(&["name"]) == rule.name)
        .any(|written| names_user(written.at(&["match"])) || names_user(written.at(&["exclude"])))
}

/// Whether a filter, or one under its `any` or `all`, lists subjects or roles.
fn names_user(filter: Value<'_>) -> bool {
    let has_own = ["subjects", "roles", "clusterRoles"]
        .iter()
        .any(|field| !filter.at(&[field]).items().is_empty());
    let any = filter.at(&["any"]).items();
    let all = filter.at(&["all"]).items();
    has_own || any.iter().chain(all).any(|inner| names_user(*inner))
}
