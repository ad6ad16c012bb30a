//! Rules, kinds and filters that can match nothing.

use super::report::{Report, did_you_mean};
use super::rule::{KindEntry, Rule, filters};
use super::{Linter, code};
use crate::go::wildcard;
use crate::policy::Node;
use crate::select::parse_kind;
use crate::{Family, ResourceType, Target, Value};

/// Whether a target's kind or plural is a pattern, which stands for kinds that nobody has listed.
pub(super) fn is_wildcard(target: &Target) -> bool {
    wildcard::contains(&target.kind) && wildcard::contains(&target.plural)
}

impl Linter {
    /// The known types that a target means, or whose subresources it means.
    pub(super) fn types_of(&self, target: &Target) -> Vec<&ResourceType> {
        let whole = Target {
            subresource: String::new(),
            ..target.clone()
        };
        self.types.iter().filter(|it| whole.matches(it)).collect()
    }

    /// Whether a target means some known types, and none of them is namespaced.
    pub(super) fn is_cluster_scoped(&self, target: &Target) -> bool {
        let types = self.types_of(target);
        !is_wildcard(target) && !types.is_empty() && types.iter().all(|it| !it.namespaced)
    }

    /// Whether an entry names a type that surely does not exist.
    pub(super) fn is_mistaken(&self, entry: &KindEntry<'_>) -> bool {
        let is_unknown = |target| !is_wildcard(target) && self.types_of(target).is_empty();
        !entry.targets.is_empty()
            && entry.targets.iter().all(is_unknown)
            && (self.knows_all_types || entry.targets.iter().all(|it| self.suggest(it).is_some()))
    }

    /// Offers the type that a target which matches nothing was probably meant to be.
    fn suggest(&self, target: &Target) -> Option<String> {
        // Without a cluster, a group with a dot in it may be any custom resource's.
        let is_known_group = self.types.iter().any(|it| it.group == target.group);
        if !self.knows_all_types && target.group.contains('.') && !is_known_group {
            return None;
        }
        let is_by_kind = target.plural == "*";
        let name = if is_by_kind {
            &target.kind
        } else {
            &target.plural
        };
        let name_of = |known: &'_ ResourceType| -> String {
            if is_by_kind {
                known.kind.clone()
            } else {
                known.plural.clone()
            }
        };
        let namesake = self.types.iter().find(|known| {
            name.eq_ignore_ascii_case(&known.kind) || name.eq_ignore_ascii_case(&known.plural)
        });
        match namesake {
            Some(known) if name_of(known) != *name => {
                Some(format!("did you mean `{}`?", name_of(known)))
            }
            // A cluster may serve other versions than the table has.
            Some(known)
                if !self.knows_all_types && wildcard::matches(&target.group, &known.group) =>
            {
                None
            }
            Some(known) => Some(format!("it is served as `{}`", known.api_version())),
            None => {
                let names: Vec<String> = self.types.iter().map(name_of).collect();
                did_you_mean(name, names.iter().map(String::as_str))
            }
        }
    }
}

pub(super) fn check(rule: &Rule<'_>, linter: &Linter, report: &Report<'_>) {
    for entry in rule.entries.iter().filter(|it| linter.is_mistaken(it)) {
        report_mistaken_kind(rule, entry, linter, report);
    }
    match rule.family {
        Family::Classic | Family::Cleanup => check_classic(&rule.node, linter, report),
        Family::Cel => check_resource_rules(&rule.node.field("matchConstraints"), report),
        _ => {}
    }
    for condition in rule.node.field("matchConditions").list() {
        let expression = condition.field("expression");
        if expression.text().trim() == "false" {
            let message = "this condition never holds";
            report.add(
                code::NEVER_MATCHES,
                &expression,
                message,
                "remove it, or the policy",
            );
        }
    }
}

fn report_mistaken_kind(
    rule: &Rule<'_>,
    entry: &KindEntry<'_>,
    linter: &Linter,
    report: &Report<'_>,
) {
    let name = entry.node.text();
    let remedy = entry
        .targets
        .iter()
        .find_map(|target| linter.suggest(target));
    let remedy = remedy.unwrap_or_else(|| "install its CRD, or name it with --crd-paths".into());
    if !linter.knows_all_types {
        let message = format!("`{name}` matches none of Kubernetes' own types");
        report.add(code::NEVER_MATCHES, &entry.node, message, remedy);
    } else if rule.family == Family::Classic && !rule.is_exception {
        let message = format!("the cluster does not serve `{name}`, so Kyverno refuses the policy");
        report.add(code::UNKNOWN_KIND, &entry.node, message, remedy);
    } else {
        let message = format!("`{name}` matches no type that the cluster serves");
        report.add(code::NEVER_MATCHES, &entry.node, message, remedy);
    }
}

/// Reports the rules of `matchConstraints` that leave out a list, or that are excluded again.
fn check_resource_rules(constraints: &Node<'_>, report: &Report<'_>) {
    let excluded = constraints.field("excludeResourceRules").value().items();
    for rule in constraints.field("resourceRules").list() {
        for key in ["apiGroups", "apiVersions", "resources"] {
            if rule.field(key).list().is_empty() {
                let message = format!("a resource rule without `{key}` matches nothing");
                report.add(
                    code::NEVER_MATCHES,
                    &rule,
                    message,
                    "list them, or write `['*']`",
                );
            }
        }
        if excluded.iter().any(|it| covers(*it, rule.value())) {
            let message = "`excludeResourceRules` leaves out all that this rule matches";
            report.add(code::NEVER_MATCHES, &rule, message, "narrow the exclusion");
        }
    }
}

fn check_classic(rule: &Node<'_>, linter: &Linter, report: &Report<'_>) {
    let selection = rule.field("match");
    let exclusions = rule.field("exclude");
    for filter in filters(&selection) {
        check_namespace_filters(&filter.field("resources"), linter, report);
        let is_excluded = |exclusion: &Node<'_>| covers(exclusion.value(), filter.value());
        let excluding = filters(&exclusions);
        let is_left_out = if exclusions.field("all").list().is_empty() {
            excluding.iter().any(is_excluded)
        } else {
            excluding.iter().all(is_excluded)
        };
        if is_left_out {
            let message = "`exclude` leaves out all that this filter matches";
            report.add(
                code::NEVER_MATCHES,
                &filter,
                message,
                "narrow the exclusion",
            );
        }
    }
    if has_disjoint_kinds(&selection.field("all").list()) {
        let message = "no object is of the kinds of all these filters at once";
        report.add(
            code::NEVER_MATCHES,
            &selection.field("all"),
            message,
            "use `any`",
        );
    }
    let any = rule.field("preconditions").field("any");
    if matches!(any.value(), Value::List([])) {
        report.add(
            code::NEVER_MATCHES,
            &any,
            "an empty `any` never holds",
            "remove it",
        );
    }
}

/// Reports a filter by namespace on kinds that it cannot select.
fn check_namespace_filters(resources: &Node<'_>, linter: &Linter, report: &Report<'_>) {
    for entry in resources.field("kinds").list() {
        let Some(target) = parse_kind(entry.text()) else {
            continue;
        };
        let namespaces = resources.field("namespaces").list();
        let needs_namespace =
            !namespaces.is_empty() && namespaces.iter().all(|it| it.text() != "*");
        if target.kind == "Namespace" {
            if let Some(selector) = resources.optional("namespaceSelector") {
                let message = "a filter with a `namespaceSelector` matches no Namespace";
                report.add(code::NEVER_MATCHES, &selector, message, "use `selector`");
            }
        } else if needs_namespace && linter.is_cluster_scoped(&target) {
            let message = format!(
                "a {} is in no namespace, so `namespaces` leaves it out",
                target.kind
            );
            report.add(
                code::NEVER_MATCHES,
                &entry,
                message,
                "give it a filter of its own",
            );
        }
    }
}

/// Whether two of the filters name kinds, and have none in common.
fn has_disjoint_kinds(filters: &[Node<'_>]) -> bool {
    let kinds_of = |filter: &Node<'_>| -> Vec<String> {
        let written = filter.field("resources").field("kinds").list();
        written
            .iter()
            .filter_map(|it| Some(parse_kind(it.text())?.kind))
            .collect()
    };
    let mut lists: Vec<_> = filters.iter().map(kinds_of).collect();
    lists.retain(|kinds| !kinds.is_empty() && !kinds.iter().any(|kind| wildcard::contains(kind)));
    let share_none = |a: &Vec<String>, b: &Vec<String>| !a.iter().any(|kind| b.contains(kind));
    lists.iter().any(|a| lists.iter().any(|b| share_none(a, b)))
}

/// Whether the filter `wide` surely takes all that the filter `narrow` does.
fn covers(wide: Value<'_>, narrow: Value<'_>) -> bool {
    let says_something =
        |value: Value<'_>| !value.items().is_empty() || !value.entries().is_empty();
    let covers_entry = |&(key, wide): &(&str, Value<'_>)| {
        let narrow = narrow.at(&[key]);
        match wide {
            _ if key == "resources" && wide.as_map().is_some() => covers(wide, narrow),
            Value::List([]) => true,
            Value::List(patterns) => {
                let is_listed = |item: &Value<'_>| patterns.iter().any(|it| fits(*it, *item));
                says_something(narrow) && narrow.items().iter().all(is_listed)
            }
            _ => wide == narrow,
        }
    };
    let entries = wide.entries();
    entries.iter().any(|(_, value)| says_something(*value)) && entries.iter().all(covers_entry)
}

fn fits(pattern: Value<'_>, item: Value<'_>) -> bool {
    pattern == item || pattern.as_str() == Some("*")
}
