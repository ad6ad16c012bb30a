//! `matchConstraints` and `matchResources`: which objects a policy or a binding is for.

mod explain;

use super::subject::namespace_or_stand_in;
use crate::cel::Error;
use crate::inputs::Operation;
use crate::policy::{Node, Parsed, Run};
use crate::select::LabelSelector;
use crate::{Compat, FieldPath, Need, ResourceType, Target, Value};

const ALL_OPERATIONS: &[Operation] = &[
    Operation::Create,
    Operation::Update,
    Operation::Delete,
    Operation::Connect,
];

/// The `scope` of a resource rule.
#[derive(Clone, Copy, PartialEq)]
enum ObjectScope {
    Any,
    Cluster,
    Namespaced,
}

/// One item of `resourceRules` or `excludeResourceRules`.
#[derive(Clone)]
struct ResourceRule {
    groups: Vec<String>,
    versions: Vec<String>,
    /// Each plural, with its subresource or the empty string.
    resources: Vec<(String, String)>,
    names: Vec<String>,
    scope: ObjectScope,
    operations: Vec<Operation>,
}

/// The types, names and selectors that choose objects. Without resource rules it matches every
/// type, as in Kubernetes.
#[derive(Clone, Default)]
pub(super) struct MatchResources {
    /// Where it is written.
    path: FieldPath,
    rules: Vec<ResourceRule>,
    excluded: Vec<ResourceRule>,
    namespace_selector: LabelSelector,
    object_selector: LabelSelector,
}

impl MatchResources {
    pub(super) const FIELDS: &str =
        "resourceRules excludeResourceRules namespaceSelector objectSelector matchPolicy";

    pub(super) fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields(Self::FIELDS)?;
        Self::read_known_fields(node)
    }

    /// Like [`MatchResources::read`], for a caller that has checked the field names itself.
    pub(super) fn read_known_fields(node: &Node<'_>) -> Parsed<Self> {
        node.field("matchPolicy")
            .one_of(&[("Exact", ()), ("Equivalent", ())])?;
        Ok(MatchResources {
            path: node.path(),
            rules: node.field("resourceRules").each(ResourceRule::read)?,
            excluded: node
                .field("excludeResourceRules")
                .each(ResourceRule::read)?,
            namespace_selector: LabelSelector::read(&node.field("namespaceSelector"))?,
            object_selector: LabelSelector::read(&node.field("objectSelector"))?,
        })
    }

    /// Makes every rule ignore `operations`. That suits stored objects, which no request brings to
    /// the policy.
    pub(super) fn for_any_operation(mut self) -> Self {
        for rule in self.rules.iter_mut().chain(&mut self.excluded) {
            rule.operations = ALL_OPERATIONS.to_vec();
        }
        self
    }

    /// Makes the rules that name no operation match all of them, instead of none.
    pub(super) fn assume_missing_operations(&mut self) {
        for rule in &mut self.rules {
            if rule.operations.is_empty() {
                rule.operations = ALL_OPERATIONS.to_vec();
            }
        }
    }

    /// Whether autogen applies: these are v1 Pods alone, and nothing chooses among them that could
    /// not choose among their controllers.
    pub(super) fn allows_autogen(&self, compat: Compat) -> bool {
        let [rule] = self.rules.as_slice() else {
            return false;
        };
        let unfiltered = self.excluded.is_empty()
            && (self.namespace_selector.is_empty()
                || compat.cel_autogen_keeps_namespace_selector())
            && self.object_selector.is_empty();
        unfiltered
            && rule.names.is_empty()
            && rule.groups == [""]
            && rule.versions == ["v1"]
            && matches!(rule.resources.as_slice(), [(plural, subresource)] if plural == "pods" && subresource.is_empty())
    }

    /// Makes constraints with the same operations and namespace selector for other v1 types, each
    /// given as its group and plural.
    pub(super) fn retargeted(&self, types: &[(&str, &str)]) -> Self {
        let rule = |(group, plural): &(&str, &str)| ResourceRule {
            groups: vec![(*group).into()],
            versions: vec!["v1".into()],
            resources: vec![((*plural).into(), String::new())],
            names: Vec::new(),
            scope: ObjectScope::Any,
            operations: self
                .rules
                .iter()
                .flat_map(|rule| rule.operations.clone())
                .collect(),
        };
        MatchResources {
            path: self.path.clone(),
            rules: types.iter().map(rule).collect(),
            namespace_selector: self.namespace_selector.clone(),
            ..Self::default()
        }
    }

    /// Whether no rule matches a CREATE, so that a scan has nothing to judge.
    pub(super) fn is_admission_only(&self) -> bool {
        !self.rules.is_empty() && !self.rules.iter().any(ResourceRule::takes_create)
    }

    /// The types that the rules can match.
    pub(super) fn targets(&self) -> Vec<Target> {
        if self.rules.is_empty() {
            return vec![target("*", "*", "*", "")];
        }
        // Listing a type that only an UPDATE or a DELETE matches would be wasted.
        let keep_all = self.is_admission_only();
        self.rules
            .iter()
            .filter(|rule| rule.takes_create() || keep_all)
            .flat_map(ResourceRule::targets)
            .collect()
    }

    /// The lookup that matching makes: the object's Namespace, if there is a selector for it.
    pub(super) fn needs(&self) -> Option<Need> {
        (!self.namespace_selector.is_empty()).then(Need::own_namespace)
    }

    /// Whether this operation on the run's object matches.
    pub(super) fn matches<'a>(
        &self,
        run: &Run<'a>,
        operation: Operation,
    ) -> Result<bool, Error<'a>> {
        let matched = self.matches_object(run, run.request.resource_type, run.object, operation)?;
        if let Some(log) = run.request.reasons {
            self.log(log, run, operation, matched);
        }
        Ok(matched)
    }

    /// Whether any given object matches. The cheapest tests come first, and the Namespace is
    /// fetched last.
    pub(super) fn matches_object<'a>(
        &self,
        run: &Run<'a>,
        resource_type: &ResourceType,
        object: Value<'a>,
        operation: Operation,
    ) -> Result<bool, Error<'a>> {
        let named = |rule: &ResourceRule| {
            rule.operations.contains(&operation) && rule.matches(resource_type, object)
        };
        let included = self.rules.is_empty() || self.rules.iter().any(named);
        if !included || self.excluded.iter().any(named) || !self.object_selector.matches(object) {
            return Ok(false);
        }
        if self.namespace_selector.is_empty() {
            return Ok(true);
        }
        if resource_type.group.is_empty() && resource_type.kind == "Namespace" {
            return Ok(self.namespace_selector.matches(object));
        }
        let namespace = object.str_at(&["metadata", "namespace"]);
        if namespace.is_empty() || !resource_type.namespaced {
            return Ok(true);
        }
        Ok(self
            .namespace_selector
            .matches(namespace_or_stand_in(run, namespace)?))
    }
}

impl ResourceRule {
    fn read(node: &Node<'_>) -> Parsed<Self> {
        use ObjectScope::{Any, Cluster, Namespaced};
        node.expect_fields("apiGroups apiVersions resources resourceNames operations scope")?;
        let split = |resource: &Node<'_>| {
            let name = resource.str()?;
            let (plural, subresource) = name.split_once('/').unwrap_or((name, ""));
            if plural.contains(char::is_uppercase) {
                resource.warn(format!(
                    "`{name}` matches nothing; name the lower-case plural, such as `pods`"
                ));
            }
            Ok((plural.to_owned(), subresource.to_owned()))
        };
        let scopes = [("*", Any), ("Cluster", Cluster), ("Namespaced", Namespaced)];
        Ok(ResourceRule {
            groups: node.field("apiGroups").strings()?,
            versions: node.field("apiVersions").strings()?,
            resources: node.field("resources").each(split)?,
            names: node.field("resourceNames").strings()?,
            scope: node.field("scope").one_of(&scopes)?.unwrap_or(Any),
            operations: read_operations(&node.field("operations"))?,
        })
    }

    fn takes_create(&self) -> bool {
        self.operations.contains(&Operation::Create)
    }

    /// Whether the rule names this type and this object, whatever the operation.
    fn matches(&self, resource_type: &ResourceType, object: Value<'_>) -> bool {
        let fits = |wanted: &str, found: &str| wanted == found || wanted == "*";
        let is_resource = |(plural, subresource): &(String, String)| {
            fits(plural, &resource_type.plural) && fits(subresource, &resource_type.subresource)
        };
        self.resources.iter().any(is_resource)
            && self
                .groups
                .iter()
                .any(|group| fits(group, &resource_type.group))
            && self
                .versions
                .iter()
                .any(|version| fits(version, &resource_type.version))
            && (self.scope == ObjectScope::Any
                || resource_type.namespaced == (self.scope == ObjectScope::Namespaced))
            && (self.names.is_empty()
                || self
                    .names
                    .iter()
                    .any(|name| name == object.str_at(&["metadata", "name"])))
    }

    fn targets(&self) -> Vec<Target> {
        let mut targets = Vec::new();
        for group in &self.groups {
            for version in &self.versions {
                let resources = self.resources.iter();
                targets.extend(
                    resources
                        .map(|(plural, subresource)| target(group, version, plural, subresource)),
                );
            }
        }
        targets
    }
}

fn read_operations(list: &Node<'_>) -> Parsed<Vec<Operation>> {
    let choices: [(&str, &[Operation]); 5] = [
        ("*", ALL_OPERATIONS),
        ("CREATE", &[Operation::Create]),
        ("UPDATE", &[Operation::Update]),
        ("DELETE", &[Operation::Delete]),
        ("CONNECT", &[Operation::Connect]),
    ];
    let mut operations = Vec::new();
    for item in list.items()? {
        operations.extend(item.one_of(&choices)?.unwrap_or_default());
    }
    Ok(operations)
}

fn target(group: &str, version: &str, plural: &str, subresource: &str) -> Target {
    Target {
        group: group.into(),
        version: version.into(),
        kind: "*".into(),
        plural: plural.into(),
        subresource: subresource.into(),
    }
}
