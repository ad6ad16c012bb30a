//! The kinds and operations that a rule applies to, as `resourceRules` and as a test.

use super::expr::{Expr, TRUE, and, is_in, name, or, text, texts};
use super::kinds::Kind;
use super::manifest::Yaml;
use super::scope::{Role, request_operation};
use super::strings::fits;
use super::term::Case;
use super::types::Type;
use crate::go::wildcard;

/// One kind of request that a rule applies to, and what else must hold for it.
pub(super) struct Match {
    pub(super) kind: Kind,
    pub(super) operation: &'static str,
    pub(super) included: Expr,
    pub(super) not_excluded: Expr,
}

/// One test for all of `matches`. It asks for the kind or the operation only where they differ.
pub(super) fn joint_test(matches: &[Match], test_of: fn(&Match) -> &Expr, role: Role) -> Expr {
    let mut groups: Vec<Vec<&Match>> = Vec::new();
    for each in matches {
        match groups
            .iter_mut()
            .find(|group| test_of(group[0]).is_like(test_of(each)))
        {
            Some(group) => group.push(each),
            None => groups.push(vec![each]),
        }
    }
    if let [only] = &groups[..] {
        return test_of(only[0]).clone();
    }
    let mut alternatives = Vec::new();
    for group in &groups {
        let mut kinds: Vec<_> = group.iter().map(|each| &each.kind).collect();
        kinds.dedup();
        let requests = kinds.into_iter().map(|kind| {
            let operations: Vec<_> = group
                .iter()
                .filter(|each| each.kind == *kind)
                .map(|each| each.operation)
                .collect();
            let has_all =
                operations.len() == matches.iter().filter(|each| each.kind == *kind).count();
            let is_operation = if has_all {
                TRUE
            } else {
                is_in(request_operation(), texts(operations))
            };
            and([
                is_request_for(kind, matches.iter().map(|each| &each.kind), role),
                is_operation,
            ])
        });
        alternatives.push(and([or(requests), test_of(group[0]).clone()]));
    }
    or(alternatives)
}

/// Tells a request for `kind` from those for the `others`.
pub(super) fn is_request_for<'k>(
    kind: &Kind,
    others: impl Iterator<Item = &'k Kind> + Clone,
    role: Role,
) -> Expr {
    let differs = |part: fn(&Kind) -> &String| {
        others.clone().any(|other| {
            part(other) != part(kind) && (other.plural == kind.plural || other.plural == "*")
        })
    };
    if role != Role::Admitted {
        return fits(name("object").field("kind"), &kind.name);
    }
    let resource = name("request").field("resource");
    let subresource = Case::new(name("request"), Type::default())
        .field("subResource")
        .or_else(text(""));
    let tests = [
        (
            others.clone().any(|other| other.plural != kind.plural),
            fits(resource.clone().field("resource"), &kind.plural),
        ),
        (
            differs(|kind| &kind.group),
            fits(resource.clone().field("group"), &kind.group),
        ),
        (
            differs(|kind| &kind.version),
            fits(resource.field("version"), &kind.version),
        ),
        (
            differs(|kind| &kind.subresource),
            fits(subresource, &kind.subresource),
        ),
    ];
    and(tests
        .into_iter()
        .filter(|(is_needed, _)| *is_needed)
        .map(|(_, test)| test))
}

/// The `resourceRules` for `matches`, with one for the kinds that differ only in their resource.
pub(super) fn resource_rules(matches: &[Match], has_operations: bool) -> Yaml {
    struct Rule<'m> {
        group: &'m str,
        version: &'m str,
        operations: Vec<&'static str>,
        resources: Vec<String>,
    }
    fn exact_or_any(part: &str) -> &str {
        if wildcard::contains(part) { "*" } else { part }
    }
    let mut rules: Vec<Rule<'_>> = Vec::new();
    for kind in matches.iter().map(|each| &each.kind) {
        let group = exact_or_any(&kind.group);
        let version = exact_or_any(&kind.version);
        let operations: Vec<_> = matches
            .iter()
            .filter(|each| each.kind == *kind)
            .map(|each| each.operation)
            .collect();
        // Kubernetes refuses `*` beside another resource.
        let is_alike = |rule: &&mut Rule<'_>| {
            rule.group == group
                && rule.version == version
                && rule.operations == operations
                && rule.resources[0].starts_with('*') == (kind.plural == "*")
        };
        match rules.iter_mut().find(is_alike) {
            Some(rule) if rule.resources.contains(&kind.resource()) => {}
            Some(rule) => rule.resources.push(kind.resource()),
            None => rules.push(Rule {
                group,
                version,
                operations,
                resources: vec![kind.resource()],
            }),
        }
    }
    let written = rules.into_iter().map(|rule| {
        let mut fields = Yaml::map();
        fields.set("apiGroups", Yaml::words([rule.group]));
        fields.set("apiVersions", Yaml::words([rule.version]));
        fields.set_some(
            "operations",
            has_operations.then(|| Yaml::words(rule.operations)),
        );
        fields.set("resources", Yaml::words(rule.resources));
        fields
    });
    Yaml::List(written.collect())
}
