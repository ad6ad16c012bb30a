//! Whether what exceptions and bindings name exists, and whether exceptions have expired.

use jiff::{SignedDuration, Timestamp};

use super::report::{Report, did_you_mean};
use super::rule::{Rule, filters};
use super::{Linter, code, compile};
use crate::go::{duration, wildcard};
use crate::policy::Node;
use crate::reads::path_of;
use crate::{Arena, Compat, Family, Target, Value, set};

/// The label by which Kyverno deletes an object after a duration, or at a date.
const TIME_TO_LIVE: &str = "cleanup.kyverno.io/ttl";

/// A policy that other documents may name.
pub(super) struct KnownPolicy {
    kind: String,
    name: String,
    /// What a classic exception calls it: its name, after its namespace if it has one.
    /// `None` unless it is a classic policy.
    classic_key: Option<String>,
    /// The names of its rules, written and derived.
    rules: Vec<String>,
    targets: Vec<Target>,
}

impl KnownPolicy {
    pub(super) fn new(document: Value<'_>, compat: Compat) -> Self {
        let compiled = compile::compile(&Arena::new(), document, compat).rules;
        // A rule that does not compile still has its name.
        let written = document.at(&["spec", "rules"]).items().iter();
        let mut rules: Vec<_> = written.map(|it| it.str_at(&["name"]).to_owned()).collect();
        rules.extend(
            compiled
                .iter()
                .filter(|it| it.autogen)
                .map(|it| it.name.clone()),
        );
        let kind = document.str_at(&["kind"]);
        let name = document.str_at(&["metadata", "name"]);
        let classic_key = match (kind, document.str_at(&["metadata", "namespace"])) {
            ("ClusterPolicy", _) | ("Policy", "") => Some(name.to_owned()),
            ("Policy", namespace) => Some(format!("{namespace}/{name}")),
            _ => None,
        };
        KnownPolicy {
            kind: kind.to_owned(),
            name: name.to_owned(),
            classic_key,
            rules,
            targets: compiled.into_iter().flat_map(|it| it.targets).collect(),
        }
    }
}

impl Linter {
    /// The types that the policies which an exception names can match.
    pub(super) fn targets_of_policies_named_by(&self, exception: Value<'_>) -> Vec<Target> {
        let is_named =
            |it: &&KnownPolicy| set::named_policies(exception).any(|name| name == it.name);
        let named = self.policies.iter().filter(is_named);
        named.flat_map(|policy| policy.targets.clone()).collect()
    }
}

pub(super) fn check(
    document: &Node<'_>,
    family: Family,
    rules: &[Rule<'_>],
    linter: &Linter,
    report: &Report<'_>,
) {
    let spec = document.field("spec");
    let kind = document.field("kind").text();
    if family == Family::Kubernetes {
        return check_binding_or_policy(document, linter, report);
    }
    if kind != "PolicyException" {
        return;
    }
    if linter.policies.is_empty() && !linter.knows_all_types {
        let message = "the policies and rules that the exception names were not checked";
        report.add(
            code::NO_POLICIES,
            &spec,
            message,
            "lint it with its policies, or use --cluster",
        );
    } else {
        for entry in spec.field("exceptions").list() {
            check_classic_entry(&entry, linter, report);
        }
        for reference in spec.field("policyRefs").list() {
            check_reference(
                reference.field("kind").text(),
                &reference.field("name"),
                linter,
                report,
            );
        }
    }
    if let Some(existing) = &linter.namespaces {
        for rule in rules {
            check_namespaces(document, rule, existing, report);
        }
    }
    check_expiry(document, report);
}

fn check_binding_or_policy(document: &Node<'_>, linter: &Linter, report: &Report<'_>) {
    let kind = document.field("kind").text();
    if let Some(policy_kind) = kind.strip_suffix("Binding") {
        let name = document.field("spec").field("policyName");
        return check_reference(policy_kind, &name, linter, report);
    }
    let name = document.field("metadata").field("name");
    let is_bound = linter.bindings.iter().any(|binding| {
        binding.value().str_at(&["kind"]).strip_suffix("Binding") == Some(kind)
            && binding.value().str_at(&["spec", "policyName"]) == name.text()
    });
    if !is_bound && kind.ends_with("AdmissionPolicy") {
        let message = "no binding names this policy: a scan applies it, but a cluster does not";
        report.add(
            code::UNBOUND_POLICY,
            &name,
            message,
            format!("add a {kind}Binding"),
        );
    }
}

/// Checks that there is a policy of this kind and name.
fn check_reference(kind: &str, name: &Node<'_>, linter: &Linter, report: &Report<'_>) {
    let mut namesakes = linter.policies.iter().filter(|it| it.name == name.text());
    if namesakes.clone().any(|it| it.kind == kind) {
        return;
    }
    let remedy = match namesakes.next() {
        Some(namesake) => format!("the policy of that name is a {}", namesake.kind),
        None => nearest_or_remove(
            name.text(),
            linter.policies.iter().map(|it| it.name.as_str()),
        ),
    };
    report.add(
        code::UNKNOWN_POLICY,
        name,
        format!("there is no {kind} `{}`", name.text()),
        remedy,
    );
}

/// Checks one item of a classic exception's `exceptions`.
fn check_classic_entry(entry: &Node<'_>, linter: &Linter, report: &Report<'_>) {
    let name = entry.field("policyName");
    let policies = linter.policies.iter();
    let named: Vec<_> = policies
        .clone()
        .filter(|it| it.classic_key.as_deref() == Some(name.text()))
        .collect();
    if named.is_empty() {
        let remedy = match policies.clone().find(|it| it.name == name.text()) {
            Some(KnownPolicy {
                classic_key: Some(key),
                ..
            }) => format!("write `{key}`"),
            Some(other) => format!(
                "a {} needs a PolicyException of policies.kyverno.io",
                other.kind
            ),
            None => nearest_or_remove(
                name.text(),
                policies.filter_map(|it| it.classic_key.as_deref()),
            ),
        };
        let message = format!("there is no classic policy `{}`", name.text());
        return report.add(code::UNKNOWN_POLICY, &name, message, remedy);
    }
    let rules = named.iter().flat_map(|it| &it.rules).map(String::as_str);
    for pattern in entry.field("ruleNames").list() {
        if !rules
            .clone()
            .any(|rule| wildcard::matches(pattern.text(), rule))
        {
            let message = format!("`{}` has no rule `{}`", name.text(), pattern.text());
            report.add(
                code::UNKNOWN_RULE,
                &pattern,
                message,
                nearest_or_remove(pattern.text(), rules.clone()),
            );
        }
    }
}

fn nearest_or_remove<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    did_you_mean(name, candidates).unwrap_or_else(|| "correct the name, or remove it".to_owned())
}

/// Checks the exception's own namespace, and those that it compares an object's with.
fn check_namespaces(
    document: &Node<'_>,
    rule: &Rule<'_>,
    existing: &[String],
    report: &Report<'_>,
) {
    let check = |field: &Node<'_>, name: &str| {
        if !name.is_empty() && !existing.iter().any(|it| wildcard::matches(name, it)) {
            let message = format!("the cluster has no namespace `{name}`");
            let remedy = nearest_or_remove(name, existing.iter().map(String::as_str));
            report.add_at_word(
                code::UNKNOWN_NAMESPACE,
                &field.path(),
                Some(name),
                message,
                remedy,
            );
        }
    };
    let own = document.field("metadata").field("namespace");
    check(&own, own.text());
    for filter in filters(&rule.node.field("match")) {
        for namespace in filter.field("resources").field("namespaces").list() {
            check(&namespace, namespace.text());
        }
    }
    let reads = rule.recorder.reads();
    let namespace = path_of(&["metadata", "namespace"]);
    let compared = reads.fields().iter().filter(|it| it.path == namespace);
    for literal in compared.flat_map(|it| &it.literals) {
        let name = literal.value().as_str().unwrap_or_default();
        for condition in rule.node.field("matchConditions").list() {
            // Only `==` and `in` take whole names. `startsWith` and the like do not.
            let expression = condition.field("expression");
            let text = expression.text().replace('"', "'");
            if text.contains(&format!("'{name}'")) && !text.contains(&format!("('{name}'")) {
                check(&expression, name);
            }
        }
    }
}

fn check_expiry(exception: &Node<'_>, report: &Report<'_>) {
    let metadata = exception.field("metadata");
    let created = metadata.field("creationTimestamp").text().parse().ok();
    let expires_at = exception.field("spec").field("expiresAt");
    for field in [expires_at, metadata.field("labels").field(TIME_TO_LIVE)] {
        if let Some(end) = end_of(field.text(), created).filter(|end| *end < Timestamp::now()) {
            let message = format!("the exception expired at {end}");
            report.add(
                code::EXPIRED_EXCEPTION,
                &field,
                message,
                "delete it, or extend it",
            );
        }
    }
}

/// Reads a time, a date, a time in the form that a label can hold, or a duration from `created`.
fn end_of(text: &str, created: Option<Timestamp>) -> Option<Timestamp> {
    if let Some(nanoseconds) = duration::parse(text) {
        return created?
            .checked_add(SignedDuration::from_nanos(nanoseconds))
            .ok();
    }
    if let Some(days) = text
        .strip_suffix('d')
        .and_then(|days| days.parse::<u16>().ok())
    {
        return created?
            .checked_add(SignedDuration::from_hours(24 * i64::from(days)))
            .ok();
    }
    let midnight = || format!("{text}T00:00:00Z").parse().ok();
    let in_label = || Timestamp::strptime("%Y-%m-%dT%H%M%S%z", text.replace('Z', "+0000")).ok();
    text.parse().ok().or_else(in_label).or_else(midnight)
}
