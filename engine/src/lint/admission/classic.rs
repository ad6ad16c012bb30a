//! What Kyverno refuses in the `spec` of a classic policy.

use std::ops::RangeInclusive;

use super::{Refusals, is_filled, is_on};
use crate::go::wildcard;
use crate::lint::report::find_word;
use crate::lint::rule::filters;
use crate::policy::Node;

const WEBHOOK_TIMEOUT_SECONDS: RangeInclusive<f64> = 1.0..=30.0;
/// The variables that only an admission request has, and a background scan lacks.
const USER_VARIABLES: [&str; 5] = [
    "request.userInfo",
    "request.roles",
    "request.clusterRoles",
    "serviceAccountName",
    "serviceAccountNamespace",
];

/// What the checks of a rule need to know of its policy.
#[derive(Clone, Copy)]
pub(super) struct PolicyFacts<'a> {
    pub(super) scans_in_background: bool,
    /// Whether its `validationFailureAction` is Enforce.
    pub(super) enforces: bool,
    /// The namespace of a `Policy`, which is empty if its file names none. `None` for a ClusterPolicy.
    pub(super) namespace: Option<&'a str>,
}

impl Refusals<'_> {
    pub(super) fn check_classic_policy(self, document: &Node<'_>) {
        let spec = document.field("spec");
        let metadata = document.field("metadata");
        let is_namespaced = document.field("kind").text() == "Policy";
        let policy = PolicyFacts {
            scans_in_background: is_on(&spec.field("background")),
            enforces: spec
                .field("validationFailureAction")
                .text()
                .eq_ignore_ascii_case("Enforce"),
            namespace: is_namespaced.then(|| metadata.field("namespace").text()),
        };
        self.check_classic_name(&metadata.field("name"));
        self.check_switches(&spec);
        self.check_webhook(&spec);
        let overrides = spec.field("validationFailureActionOverrides");
        if is_namespaced && is_filled(&overrides) {
            self.refuse(
                &overrides,
                "overrides by namespace in a namespaced Policy",
                "remove them",
            );
        }
        self.check_overrides(&overrides);
        let rules = spec.field("rules").list();
        // A mutation of targets runs in the background, but with the user of its trigger.
        let has_targets = rules
            .iter()
            .any(|it| is_filled(&it.field("mutate").field("targets")));
        for rule in &rules {
            self.check_rule(rule, policy);
            if policy.scans_in_background && !has_targets {
                self.check_user_variables(rule);
            }
        }
    }

    /// Checks the filters of an exception or of a cleanup policy.
    pub(super) fn check_classic_selections(self, document: &Node<'_>) {
        let spec = document.field("spec");
        for selection in [spec.field("match"), spec.field("exclude")] {
            for filter in filters(&selection) {
                self.check_filter(&filter);
            }
        }
    }

    fn check_switches(self, spec: &Node<'_>) {
        let admission = spec.field("admission");
        let rules = spec.field("rules").list();
        let changes_requests = |rule: &Node<'_>| {
            let mutate = rule.field("mutate");
            (is_filled(&mutate) && !is_filled(&mutate.field("targets")))
                || is_filled(&rule.field("generate"))
                || is_filled(&rule.field("verifyImages"))
        };
        if !is_on(&admission) && !is_on(&spec.field("background")) {
            self.refuse(
                &admission,
                "a policy with both `admission` and `background` off",
                "turn one on",
            );
        } else if !is_on(&admission) && rules.iter().any(changes_requests) {
            let what = "`admission: false` in a policy that mutates, generates or verifies images";
            self.refuse(&admission, what, "remove it");
        }
        let on_update = spec.field("mutateExistingOnPolicyUpdate");
        let lacks_targets = |rule: &Node<'_>| {
            is_filled(&rule.field("mutate")) && !is_filled(&rule.field("mutate").field("targets"))
        };
        if on_update.value().as_bool() == Some(true) && rules.iter().any(lacks_targets) {
            let what = "`mutateExistingOnPolicyUpdate` beside a mutation without `targets`";
            self.refuse(&on_update, what, "remove it, or name the targets");
        }
    }

    fn check_webhook(self, spec: &Node<'_>) {
        let webhook = spec.field("webhookConfiguration");
        for timeout in [
            spec.field("webhookTimeoutSeconds"),
            webhook.field("timeoutSeconds"),
        ] {
            if timeout
                .value()
                .as_f64()
                .is_some_and(|it| !WEBHOOK_TIMEOUT_SECONDS.contains(&it))
            {
                self.refuse(&timeout, "this timeout", "use from 1 to 30 seconds");
            }
        }
        if let Some(older) = spec.optional("failurePolicy")
            && webhook.optional("failurePolicy").is_some()
        {
            let what = "a `failurePolicy` both here and under `webhookConfiguration`";
            self.refuse(&older, what, "remove this one");
        }
    }

    /// Checks that no namespace is both audited and enforced.
    pub(super) fn check_overrides(self, overrides: &Node<'_>) {
        let mut earlier: Vec<(String, &str)> = Vec::new();
        for entry in overrides.list() {
            let action = entry.field("action").text().to_lowercase();
            for namespace in entry.field("namespaces").list() {
                let name = namespace.text();
                let conflicts = |(other_action, other): &(String, &str)| {
                    *other_action != action
                        && (wildcard::matches(other, name) || wildcard::matches(name, other))
                };
                if earlier.iter().any(conflicts) {
                    self.refuse(
                        &namespace,
                        "a namespace under both Audit and Enforce",
                        "choose one",
                    );
                }
                earlier.push((action.clone(), name));
            }
        }
    }

    fn check_user_variables(self, rule: &Node<'_>) {
        for field in rule.descendants() {
            let expressions = field.text().split("{{").skip(1);
            for expression in expressions.filter_map(|rest| Some(rest.split_once("}}")?.0)) {
                let is_used = |name: &&str| {
                    find_word(expression, name)
                        .is_some_and(|start| !expression[..start].ends_with('.'))
                };
                if let Some(name) = USER_VARIABLES.into_iter().find(is_used) {
                    let what = format_args!("`{name}` in a policy that scans in the background");
                    self.refuse(&field, what, "set `spec.background: false`");
                }
            }
        }
    }
}
