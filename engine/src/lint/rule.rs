//! The unit that most checks look at: something that matches objects and reads their fields.

use super::Linter;
use crate::policy::Node;
use crate::reads::Recorder;
use crate::select::parse_kind;
use crate::{Family, RuleInfo, Target, cel_policy, classic};

/// A classic rule, or the whole of any other policy or of an exception.
pub(super) struct Rule<'a> {
    pub(super) family: Family,
    pub(super) is_exception: bool,
    /// The rule, or the document's `spec`.
    pub(super) node: Node<'a>,
    /// Each kind or resource that it names.
    pub(super) entries: Vec<KindEntry<'a>>,
    /// The types that it can match, before autogen.
    pub(super) targets: Vec<Target>,
    pub(super) recorder: Recorder,
}

/// One item of `kinds` or `resources`.
pub(super) struct KindEntry<'a> {
    pub(super) node: Node<'a>,
    /// What it means. An item of `resources` means itself in each group and version of its rule.
    pub(super) targets: Vec<Target>,
}

impl<'a> Rule<'a> {
    /// Returns the rules of a document, whether or not it compiles. A binding has none.
    pub(super) fn all_of(document: &Node<'a>, linter: &Linter) -> Vec<Self> {
        let kind = document.field("kind").text();
        let spec = document.field("spec");
        let is_exception = kind == "PolicyException";
        let Some(family) = Family::of(document.value()).filter(|_| !kind.ends_with("Binding"))
        else {
            return Vec::new();
        };
        let nodes = match family {
            Family::Classic if !is_exception => spec.field("rules").list(),
            _ => vec![spec],
        };
        let mut rules = Vec::new();
        for node in nodes {
            let entries = match family {
                Family::Classic | Family::Cleanup => classic_entries(&node.field("match")),
                _ => resource_entries(&node.field("matchConstraints")),
            };
            let mut targets: Vec<_> = entries.iter().flat_map(|it| it.targets.clone()).collect();
            if is_exception && family == Family::Cel {
                targets = linter.targets_of_policies_named_by(document.value());
            }
            let mut recorder = Recorder::default();
            match family {
                Family::Classic if !is_exception => {
                    classic::reads::record_rule(&node, &targets, &mut recorder);
                }
                // An exception has a `match` and `conditions`, as a cleanup policy does.
                Family::Classic | Family::Cleanup => {
                    classic::reads::record_cleanup(&node, &targets, &mut recorder);
                }
                _ => cel_policy::reads::record_document(document, &mut recorder),
            }
            rules.push(Rule {
                family,
                is_exception,
                node,
                entries,
                targets,
                recorder,
            });
        }
        rules
    }

    /// Whether it judges objects, and does not change, make or delete them.
    pub(super) fn validates(&self) -> bool {
        let value = self.node.value();
        !value.at(&["validate"]).entries().is_empty() || value.get("validations").is_some()
    }

    /// Whether its expressions are CEL.
    pub(super) fn is_cel(&self) -> bool {
        matches!(self.family, Family::Cel | Family::Kubernetes)
            || !self.node.value().at(&["validate", "cel"]).is_null()
    }

    /// Whether autogen made it cover controllers, going by the `compiled` rules of its policy.
    pub(super) fn is_extended_by_autogen(&self, compiled: &[RuleInfo]) -> bool {
        let name = self.node.field("name").text();
        compiled.iter().any(|rule| match self.family {
            Family::Classic => rule.derived_from.as_deref() == Some(name),
            _ => rule.stands_for_controllers(),
        })
    }
}

/// Returns each filter of a classic `match` or `exclude`. A filter holds `resources` and users.
pub(super) fn filters<'a>(selection: &Node<'a>) -> Vec<Node<'a>> {
    let mut filters = selection.field("any").list();
    filters.extend(selection.field("all").list());
    if filters.is_empty() && !selection.value().entries().is_empty() {
        filters.push(selection.clone());
    }
    filters
}

/// The kinds that a classic `match` names.
fn classic_entries<'a>(selection: &Node<'a>) -> Vec<KindEntry<'a>> {
    let mut entries = Vec::new();
    for filter in filters(selection) {
        for node in filter.field("resources").field("kinds").list() {
            let targets = Vec::from_iter(parse_kind(node.text()));
            entries.push(KindEntry { node, targets });
        }
    }
    entries
}

/// The resources that `matchConstraints` name.
fn resource_entries<'a>(constraints: &Node<'a>) -> Vec<KindEntry<'a>> {
    let mut entries = Vec::new();
    for rule in constraints.field("resourceRules").list() {
        for node in rule.field("resources").list() {
            let (plural, subresource) = node.text().split_once('/').unwrap_or((node.text(), ""));
            let mut targets = Vec::new();
            for group in rule.field("apiGroups").list() {
                for version in rule.field("apiVersions").list() {
                    targets.push(Target {
                        group: group.text().to_owned(),
                        version: version.text().to_owned(),
                        kind: "*".to_owned(),
                        plural: plural.to_owned(),
                        subresource: subresource.to_owned(),
                    });
                }
            }
            entries.push(KindEntry { node, targets });
        }
    }
    entries
}
