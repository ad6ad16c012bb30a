//! The gaps and notices that only the counts of a finished scan show.

use std::collections::BTreeMap;

use kyverno_engine::{RuleInfo, Stage};

use super::Tally;
use crate::base::interrupt;
use crate::base::phrases::first_and_count;
use crate::model::coverage::{Coverage, Gap};
use crate::model::finding::{policy_name, rule_name, written_rule};

/// How many rules a notice names before it counts the rest.
const RULES_NAMED: usize = 5;

impl Tally {
    /// Tells `coverage` how many objects were judged, which rules went unchecked, and whether the
    /// scan was interrupted. Call it once, when the scan has ended.
    pub fn report_to(&self, coverage: &Coverage, rules: &[RuleInfo]) {
        for (resource_type, objects) in &self.kinds {
            coverage.scanned(resource_type, *objects);
        }
        self.excused.report_to(coverage);
        report_unchecked(rules, self, coverage);
        report_missing_variables(rules, self, coverage);
        report_pending_changes(rules, self, coverage);
        if self.interrupted {
            coverage.gap(Gap::new(interrupt::MESSAGE, ""));
        } else {
            report_idle_rules(rules, self, coverage);
        }
    }
}

fn report_unchecked(rules: &[RuleInfo], tally: &Tally, coverage: &Coverage) {
    for (rule, counted) in rules.iter().zip(&tally.rules) {
        for cause in counted.causes.iter() {
            let gap = Gap::new(format!("{} was not checked: {cause}", rule_name(rule)), "");
            coverage.gap(gap.of_policy(&policy_name(&rule.policy)));
        }
    }
}

fn report_missing_variables(rules: &[RuleInfo], tally: &Tally, coverage: &Coverage) {
    for (rule, counted) in rules.iter().zip(&tally.rules) {
        for name in counted.missing_variables.iter() {
            let policy = policy_name(&rule.policy);
            coverage.notice(format!(
                "policy {policy} uses {name}, which has no value; {}",
                how_to_supply(name)
            ));
        }
    }
}

/// Says for each written mutate or generate rule how many of a cluster's objects it would act on,
/// since its results say only `pass`.
fn report_pending_changes(rules: &[RuleInfo], tally: &Tally, coverage: &Coverage) {
    let mut by_written_rule = BTreeMap::new();
    for (rule, counted) in rules.iter().zip(&tally.rules) {
        if counted.pending_changes > 0 {
            let written = written_rule(rules, rule);
            *by_written_rule.entry(written.index).or_insert(0) += counted.pending_changes;
        }
    }
    for (index, objects) in by_written_rule {
        let rule = &rules[index];
        let change = match rule.stage {
            Stage::Generate => "generate resources, which may exist already, for",
            _ => "still change",
        };
        coverage.notice(format!(
            "{} would {change} {objects} object(s); --show-diff shows how",
            rule_name(rule)
        ));
    }
}

/// Names the flags that can give `variable` a value.
fn how_to_supply(variable: &str) -> String {
    const USER: [&str; 4] = [
        "request.userInfo",
        "request.roles",
        "request.clusterRoles",
        "serviceAccountName",
    ];
    if USER.iter().any(|known| variable.starts_with(known)) {
        "say who makes the request with --userinfo".into()
    } else {
        format!(
            "give it one with --set {variable}=VALUE or --values-file, or with --cluster if it is looked up"
        )
    }
}

/// Gives a notice for rules that only apply during admission, and for a scan without any result.
fn report_idle_rules(rules: &[RuleInfo], tally: &Tally, coverage: &Coverage) {
    let idle: Vec<_> = tally
        .unmatched(rules)
        .into_iter()
        .filter(|rule| rule.admission_only)
        .map(rule_name)
        .collect();
    if !idle.is_empty() {
        coverage.notice(format!(
            "these rules cannot apply outside admission: {}",
            first_and_count(idle, RULES_NAMED)
        ));
    }
    if !tally.has_results() && coverage.is_complete() {
        coverage.notice(match tally.objects {
            0 => "nothing matched: there is no object to check".into(),
            objects => {
                format!("nothing matched: no rule applies to any of the {objects} object(s)")
            }
        });
    }
}
