//! What Kyverno refuses in the body of a classic rule.

use super::classic::PolicyFacts;
use super::{Refusals, is_filled};
use crate::classic::pattern::Anchor;
use crate::inputs::Operation;
use crate::policy::Node;
use crate::select::parse_kind;
use crate::{Arena, Value, yaml};

/// The variables that a context entry may not replace.
const RESERVED_NAMES: [&str; 6] = [
    "request",
    "images",
    "element",
    "elementIndex",
    "serviceAccountName",
    "serviceAccountNamespace",
];

impl Refusals<'_> {
    pub(super) fn check_rule(self, rule: &Node<'_>, policy: PolicyFacts<'_>) {
        let validate = rule.field("validate");
        let mutate = rule.field("mutate");
        self.check_classic_name(&rule.field("name"));
        self.check_selections(rule, policy);
        self.check_overrides(&validate.field("failureActionOverrides"));
        self.check_conditions(&rule.field("preconditions"));
        self.check_conditions(&validate.field("deny").field("conditions"));
        for entry in rule.field("context").list() {
            self.check_context_entry(&entry);
        }
        for body in [&validate, &mutate, &rule.field("generate")] {
            if body.field("foreach").value().as_map().is_some() {
                self.refuse(
                    &body.field("foreach"),
                    "a `foreach` that is no list",
                    "start it with `- `",
                );
            }
        }
        self.check_anchors(&validate.field("pattern"));
        self.check_anchors(&validate.field("anyPattern"));
        for item in rule.field("verifyImages").list() {
            self.check_image_verification(&item, policy);
        }
        self.check_mutation(&mutate, policy);
        self.check_generation(&rule.field("generate"), policy);
    }

    fn check_conditions(self, conditions: &Node<'_>) {
        let lists = [
            conditions.clone(),
            conditions.field("any"),
            conditions.field("all"),
        ];
        for condition in lists.iter().flat_map(Node::list) {
            for side in ["key", "value"] {
                if condition.optional(side).is_none() {
                    self.refuse(
                        &condition,
                        format_args!("a condition without a `{side}`"),
                        "add one",
                    );
                }
            }
            if condition.field("key").text().replace(' ', "") != "{{request.operation}}" {
                continue;
            }
            for value in condition.field("value").descendants() {
                if let Value::Str(name) = value.value()
                    && !name.starts_with("{{")
                    && Operation::parse(name).is_none()
                {
                    let what = format_args!("`{name}` as an operation");
                    self.refuse(&value, what, "use CREATE, UPDATE, DELETE or CONNECT");
                }
            }
        }
    }

    fn check_context_entry(self, entry: &Node<'_>) {
        let name = entry.field("name");
        let root = name.text().split('.').next().unwrap_or_default();
        if RESERVED_NAMES.contains(&root) {
            self.refuse(
                &name,
                format_args!("a context entry that replaces `{root}`"),
                "rename it",
            );
        }
        if let Some(variable) = entry.optional("variable")
            && variable.field("jmesPath").text().is_empty()
        {
            if variable.optional("value").is_none() {
                self.refuse(
                    &variable,
                    "a variable with neither `value` nor `jmesPath`",
                    "add one",
                );
            } else if let Some(default) = variable.optional("default") {
                self.refuse(&default, "a `default` without a `jmesPath`", "remove it");
            }
        }
        if let Some(config_map) = entry.optional("configMap")
            && config_map.field("namespace").text().is_empty()
        {
            self.refuse(
                &config_map,
                "a `configMap` entry without its `namespace`",
                "add it",
            );
        }
        let call = entry.field("apiCall");
        if call.optional("service").is_some() && !call.field("urlPath").text().is_empty() {
            self.refuse(
                &call,
                "an `apiCall` with both `urlPath` and `service`",
                "remove one",
            );
        }
    }

    /// Checks the anchors of a validation's patterns.
    fn check_anchors(self, pattern: &Node<'_>) {
        for field in pattern.descendants() {
            match Anchor::split(field.key()).0 {
                Some(Anchor::AddIfAbsent) => {
                    self.refuse(
                        &field,
                        "the anchor `+( )` outside a mutation",
                        "for an optional field, use `=( )`",
                    );
                }
                Some(Anchor::Existence) if field.value().items().is_empty() => {
                    self.refuse(
                        &field,
                        "the anchor `^( )` on anything but a list of patterns",
                        "remove it",
                    );
                }
                _ => {}
            }
        }
    }

    fn check_mutation(self, mutate: &Node<'_>, policy: PolicyFacts<'_>) {
        let patch = mutate.field("patchesJson6902");
        let arena = Arena::new();
        let operations = yaml::read(&arena, patch.text()).unwrap_or_default();
        if operations
            .items()
            .iter()
            .any(|it| it.str_at(&["path"]).contains("{{"))
        {
            self.refuse(
                &patch,
                "a variable in the `path` of a JSON patch",
                "put the patch in a `foreach`",
            );
        }
        for target in mutate.field("targets").list() {
            self.check_own_namespace(&target.field("namespace"), policy);
        }
    }

    fn check_generation(self, generate: &Node<'_>, policy: PolicyFacts<'_>) {
        let mut blueprints = generate.field("foreach").list();
        blueprints.push(generate.clone());
        for blueprint in blueprints.iter().filter(|it| it.optional("kind").is_some()) {
            let api_version = blueprint.field("apiVersion").text();
            let namespace = blueprint.field("namespace");
            self.check_own_namespace(&namespace, policy);
            if api_version.is_empty() && !is_filled(&blueprint.field("cloneList")) {
                self.refuse(
                    blueprint,
                    "a generated object without an `apiVersion`",
                    "add it",
                );
            }
            let kind = parse_kind(&format!("{api_version}/{}", blueprint.field("kind").text()));
            let types = kind.iter().flat_map(|kind| self.linter.types_of(kind));
            if namespace.text().is_empty() && types.take(1).any(|it| it.namespaced) {
                self.refuse(
                    blueprint,
                    "a generated object of this kind without a `namespace`",
                    "add it",
                );
            }
            for field in blueprint.field("data").descendants() {
                if Anchor::split(field.key()).0.is_some() {
                    self.refuse(&field, "an anchor in a generated object", "remove it");
                }
            }
        }
    }

    /// Checks that a namespaced Policy names no namespace but its own.
    fn check_own_namespace(self, named: &Node<'_>, policy: PolicyFacts<'_>) {
        if let Some(own) = policy.namespace
            && !own.is_empty()
            && !named.text().is_empty()
            && named.text() != own
        {
            let remedy = format!("write `{own}`, or use a ClusterPolicy");
            self.refuse(
                named,
                "a namespaced Policy that reaches into another namespace",
                remedy,
            );
        }
    }
}
