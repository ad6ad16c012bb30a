//! What Kyverno and the API server refuse in CEL policies and in bindings.

use super::{Refusals, is_filled};
use crate::lint::code;
use crate::lint::report::find_word;
use crate::policy::Node;

impl Refusals<'_> {
    /// Checks a document of `policies.kyverno.io`.
    pub(super) fn check_cel_policy(self, document: &Node<'_>) {
        let spec = document.field("spec");
        let kind = document.field("kind").text();
        self.check_are_named(&spec.field("matchConditions"));
        let mode = spec.field("evaluation").field("mode").text();
        if kind == "PolicyException" || !matches!(mode, "" | "Kubernetes") {
            return;
        }
        // A DeletingPolicy may be for JSON without saying so, and no operation brings it its objects.
        if kind.ends_with("DeletingPolicy") {
            return;
        }
        let constraints = spec.field("matchConstraints");
        self.check_has_resource_rules(&constraints);
        for rule in constraints.field("resourceRules").list() {
            if !is_filled(&rule.field("operations")) {
                let message = "a resource rule without `operations` matches nothing";
                self.report.add(
                    code::NEVER_MATCHES,
                    &rule,
                    message,
                    "add `operations: [CREATE, UPDATE]`",
                );
            }
        }
    }

    /// Checks one of Kubernetes' admission policies, or a binding.
    pub(super) fn check_kubernetes_document(self, document: &Node<'_>) {
        let spec = document.field("spec");
        match document.field("kind").text() {
            "ValidatingAdmissionPolicy" => {
                self.check_kubernetes_policy(&spec);
                self.check_validations(&spec);
            }
            "MutatingAdmissionPolicy" => {
                self.check_kubernetes_policy(&spec);
                self.require(&spec, "mutations");
                self.require(&spec, "reinvocationPolicy");
            }
            "ValidatingAdmissionPolicyBinding" => {
                self.check_binding(&spec);
                self.check_actions(&spec);
            }
            _ => self.check_binding(&spec),
        }
    }

    fn check_kubernetes_policy(self, spec: &Node<'_>) {
        self.check_has_resource_rules(&spec.field("matchConstraints"));
        self.check_match_resources(&spec.field("matchConstraints"));
        let conditions = spec.field("matchConditions");
        self.check_are_named(&conditions);
        self.check_names_differ(&conditions);
        for expression in conditions.list().iter().map(|it| it.field("expression")) {
            let text = expression.text();
            if find_word(text, "variables")
                .is_some_and(|start| text[start..].starts_with("variables."))
            {
                self.refuse(
                    &expression,
                    "`variables` in a match condition",
                    "write the expression out",
                );
            }
        }
    }

    fn check_validations(self, spec: &Node<'_>) {
        if !is_filled(&spec.field("auditAnnotations")) {
            self.require(spec, "validations");
        }
        for message in spec
            .field("validations")
            .list()
            .iter()
            .map(|it| it.field("message"))
        {
            if message.text().trim().contains('\n') {
                self.refuse(&message, "a message of several lines", "fold it with `>-`");
            }
        }
    }

    fn check_binding(self, spec: &Node<'_>) {
        self.check_match_resources(&spec.field("matchResources"));
        if let Some(reference) = spec.optional("paramRef") {
            self.require(&reference, "parameterNotFoundAction");
            if reference.optional("name").is_some() && reference.optional("selector").is_some() {
                self.refuse(
                    &reference,
                    "a `paramRef` with both `name` and `selector`",
                    "remove one",
                );
            }
        }
    }

    fn check_actions(self, spec: &Node<'_>) {
        self.require(spec, "validationActions");
        let actions = spec.field("validationActions");
        let has = |name| actions.list().iter().any(|action| action.text() == name);
        if has("Deny") && has("Warn") {
            self.refuse(&actions, "`Deny` together with `Warn`", "remove one");
        }
    }

    fn check_has_resource_rules(self, constraints: &Node<'_>) {
        if !is_filled(&constraints.field("resourceRules")) {
            self.refuse(
                constraints,
                "a policy without `matchConstraints.resourceRules`",
                "add them",
            );
        }
    }

    fn check_match_resources(self, constraints: &Node<'_>) {
        self.check_selector(&constraints.field("namespaceSelector"));
        self.check_selector(&constraints.field("objectSelector"));
        let lists = [
            constraints.field("resourceRules"),
            constraints.field("excludeResourceRules"),
        ];
        for rule in lists.iter().flat_map(Node::list) {
            for key in ["apiGroups", "apiVersions", "operations", "resources"] {
                self.require(&rule, key);
            }
            for key in ["apiGroups", "apiVersions", "operations"] {
                let items = rule.field(key).list();
                if items.len() > 1 && items.iter().any(|item| item.text() == "*") {
                    self.refuse(
                        &rule.field(key),
                        "`*` beside other items",
                        "remove the others",
                    );
                }
            }
        }
    }

    fn check_are_named(self, conditions: &Node<'_>) {
        for condition in conditions.list() {
            self.require(&condition, "name");
        }
    }

    fn check_names_differ(self, conditions: &Node<'_>) {
        let names: Vec<_> = conditions
            .list()
            .iter()
            .map(|it| it.field("name"))
            .collect();
        for (index, name) in names.iter().enumerate() {
            if !name.text().is_empty() && names[..index].iter().any(|it| it.text() == name.text()) {
                self.refuse(name, "two conditions of one name", "rename this one");
            }
        }
    }

    /// Checks that `parent` has a string, a list or a map under `key` that is not empty.
    fn require(self, parent: &Node<'_>, key: &'static str) {
        let field = parent.field(key);
        if field.text().is_empty() && !is_filled(&field) {
            self.refuse(&field, format_args!("this without `{key}`"), "add it");
        }
    }
}
