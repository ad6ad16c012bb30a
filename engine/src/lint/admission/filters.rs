//! What Kyverno refuses in a classic `match` or `exclude`.

use super::classic::PolicyFacts;
use super::{Refusals, is_filled};
use crate::Value;
use crate::lint::rule::filters;
use crate::policy::Node;
use crate::select::parse_kind;

impl Refusals<'_> {
    /// Checks the `match` and the `exclude` of a rule.
    pub(super) fn check_selections(self, rule: &Node<'_>, policy: PolicyFacts<'_>) {
        let included = filters(&rule.field("match"));
        let excluded = filters(&rule.field("exclude"));
        for filter in included.iter().chain(&excluded) {
            self.check_filter(filter);
            self.check_filter_in_policy(filter, policy);
            self.check_any_kind(&filter.field("resources").field("kinds"), rule, policy);
        }
        let one_exclusion_is_enough = !is_filled(&rule.field("exclude").field("all"));
        for filter in &included {
            let kinds = filter.field("resources").field("kinds");
            if !is_filled(&kinds) {
                self.refuse(
                    filter,
                    "a filter of `match` without `kinds`",
                    "name them in every filter",
                );
            }
            for kind in kinds.list() {
                self.check_kind(&kind, rule, policy);
            }
            if one_exclusion_is_enough && excluded.iter().any(|it| it.value() == filter.value()) {
                self.refuse(
                    filter,
                    "a filter that `exclude` repeats",
                    "narrow the exclusion",
                );
            }
        }
    }

    /// Checks what holds for a filter anywhere.
    pub(super) fn check_filter(self, filter: &Node<'_>) {
        let resources = filter.field("resources");
        if resources.optional("name").is_some() && is_filled(&resources.field("names")) {
            self.refuse(
                &resources.field("name"),
                "`name` beside `names`",
                "move it into the list",
            );
        }
        if let Some(selector) = resources.optional("selector") {
            if !is_filled(&selector.field("matchLabels"))
                && !is_filled(&selector.field("matchExpressions"))
            {
                self.refuse(&selector, "an empty `selector`", "remove it");
            }
            self.check_selector(&selector);
        }
        for subject in filter.field("subjects").list() {
            if subject.field("kind").text() == "ServiceAccount"
                && subject.field("namespace").text().is_empty()
            {
                self.refuse(
                    &subject,
                    "a ServiceAccount without its `namespace`",
                    "add it",
                );
            }
        }
        for role in filter.field("roles").list() {
            if role.text().split(':').count() != 2 {
                self.refuse(
                    &role,
                    "a Role without its namespace",
                    "write `namespace:name`",
                );
            }
        }
    }

    fn check_filter_in_policy(self, filter: &Node<'_>, policy: PolicyFacts<'_>) {
        for field in filter.descendants() {
            if field.text().contains("{{") && field.text().contains("}}") {
                self.refuse(
                    &field,
                    "a variable in `match` or `exclude`",
                    "use a precondition",
                );
            }
        }
        for key in ["subjects", "roles", "clusterRoles"] {
            if policy.scans_in_background && is_filled(&filter.field(key)) {
                let what = format_args!("`{key}` in a policy that scans in the background");
                self.refuse(&filter.field(key), what, "set `spec.background: false`");
            }
        }
        let namespaces = filter.field("resources").field("namespaces");
        if policy.namespace.is_some() && is_filled(&namespaces) {
            self.refuse(
                &namespaces,
                "`namespaces` in a namespaced Policy",
                "remove them, or use a ClusterPolicy",
            );
        }
    }

    fn check_kind(self, kind: &Node<'_>, rule: &Node<'_>, policy: PolicyFacts<'_>) {
        let Some(target) = parse_kind(kind.text()) else {
            return;
        };
        if policy.namespace.is_some() && self.linter.is_cluster_scoped(&target) {
            self.refuse(
                kind,
                "a cluster-scoped kind in a namespaced Policy",
                "use a ClusterPolicy",
            );
        }
        if policy.scans_in_background
            && !target.subresource.is_empty()
            && is_filled(&rule.field("validate"))
        {
            let what = "a validation of a subresource in a policy that scans in the background";
            self.refuse(kind, what, "set `spec.background: false`");
        }
    }

    /// Checks the limits on a rule that has `*` among its `kinds`.
    fn check_any_kind(self, kinds: &Node<'_>, rule: &Node<'_>, policy: PolicyFacts<'_>) {
        let listed = kinds.list();
        let Some(any) = listed.iter().find(|kind| kind.text() == "*") else {
            return;
        };
        let validate = rule.field("validate");
        let mut sketches = validate.field("anyPattern").list();
        sketches.extend([
            validate.field("pattern"),
            rule.field("mutate").field("patchStrategicMerge"),
        ]);
        let is_beyond_metadata = |(key, _): &(&str, Value<'_>)| *key != "metadata";
        let unfit = [
            validate.field("foreach"),
            rule.field("generate"),
            rule.field("verifyImages"),
        ];
        if policy.scans_in_background {
            let what = "the kind `*` in a policy that scans in the background";
            self.refuse(any, what, "set `spec.background: false`, or name the kinds");
        }
        if listed.len() > 1 {
            self.refuse(any, "the kind `*` beside other kinds", "remove the others");
        }
        if unfit.iter().any(is_filled) {
            let what = "the kind `*` in a rule that loops, generates or verifies images";
            self.refuse(any, what, "name the kinds");
        }
        if sketches
            .iter()
            .any(|it| it.value().entries().iter().any(is_beyond_metadata))
        {
            self.refuse(
                any,
                "the kind `*` with a pattern for more than `metadata`",
                "name the kinds",
            );
        }
    }
}
