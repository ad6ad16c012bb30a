//! What a policy for Pods leaves unchecked: init containers, and the Pods' controllers.

use super::code;
use super::report::{Report, find_word};
use super::rule::{Rule, filters};
use crate::policy::Node;
use crate::reads::FieldAccess;
use crate::schema::kinds::POD_CONTROLLERS;
use crate::{Family, ReadStep, ResourceType, Target};

/// The fields of a container whose checks need not extend to init containers, which mostly lack them.
const NOT_FOR_INIT_CONTAINERS: [&str; 5] = [
    "name",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "lifecycle",
];

/// Warns if the rules of a policy look into containers, and none of them into init containers.
pub(super) fn check_init_containers(rules: &[Rule<'_>], report: &Report<'_>) {
    let mentions = |word: &str| {
        let mut fields = rules.iter().flat_map(|rule| rule.node.descendants());
        fields.find(|it| {
            find_word(it.key(), word)
                .or(find_word(it.text(), word))
                .is_some()
        })
    };
    if mentions("initContainers").is_some() {
        return;
    }
    let message = "the policy checks containers, but not init containers";
    let remedy = "check `initContainers` too, or they are a way around it";
    for rule in rules.iter().filter(|rule| rule.validates()) {
        let accesses = &rule.recorder.accesses;
        let list = accesses.iter().find(|access| access.key == "containers");
        if let Some(list) = list.filter(|_| accesses.iter().any(is_of_any_container)) {
            let word = list.is_in_text.then_some("containers");
            return report.add_at_word(
                code::INIT_CONTAINERS,
                &list.written_at,
                word,
                message,
                remedy,
            );
        }
        let mut fields = rule.node.descendants().into_iter();
        if let Some(field) = fields.find(|it| it.text().contains("images.containers")) {
            let word = Some("containers");
            return report.add_at_word(code::INIT_CONTAINERS, &field.path(), word, message, remedy);
        }
    }
}

/// Whether an access names a field of a container that an init container has as well.
fn is_of_any_container(access: &FieldAccess) -> bool {
    let is_container = |path: &Vec<ReadStep>| {
        matches!(path.as_slice(), [.., ReadStep::Key(spec), ReadStep::Key(list), ReadStep::AnyItem]
            if spec == "spec" && list == "containers")
    };
    access.owners.iter().any(is_container) && !NOT_FOR_INIT_CONTAINERS.contains(&&*access.key)
}

/// Warns of a rule that autogen did not extend, if it is for Pods and the policy seems to rely on that.
pub(super) fn check_autogen(
    document: &Node<'_>,
    rule: &Rule<'_>,
    siblings: &[Rule<'_>],
    report: &Report<'_>,
) {
    let is_pod = |target: &Target| {
        (target.kind == "Pod" || target.plural == "pods") && target.subresource.is_empty()
    };
    let Some(pods) = rule.entries.iter().find(|it| it.targets.iter().any(is_pod)) else {
        return;
    };
    let annotations = document.field("metadata").field("annotations");
    let is_chosen = annotations
        .optional("pod-policies.kyverno.io/autogen-controllers")
        .is_some()
        || rule
            .node
            .field("autogen")
            .optional("podControllers")
            .is_some();
    let mut targets = siblings.iter().flat_map(|it| &it.targets);
    if !rule.validates() || is_chosen || targets.any(is_controller) {
        return;
    }
    let cause = match rule.family {
        Family::Classic => classic_obstacle(siblings),
        Family::Cel => "it needs one resource rule, for v1 `pods` alone, that nothing narrows",
        _ => return,
    };
    let message = format!("autogen does not extend this to Deployments and the like: {cause}");
    let remedy = match rule.family {
        Family::Classic => {
            "move that to a precondition or to another policy, or match the controllers too"
        }
        _ => "narrow it with `matchConditions`, or match the controllers too",
    };
    report.add(code::NO_AUTOGEN, &pods.node, message, remedy);
}

fn is_controller(target: &Target) -> bool {
    let mut kinds = POD_CONTROLLERS.into_iter().chain(["CronJob"]);
    kinds.any(|kind| target.kind == kind || target.plural == ResourceType::guess("v1", kind).plural)
}

/// Says what turns autogen off. One rule can do so for its whole policy.
fn classic_obstacle(rules: &[Rule<'_>]) -> &'static str {
    for rule in rules {
        let mut all_filters = filters(&rule.node.field("match"));
        all_filters.extend(filters(&rule.node.field("exclude")));
        for resources in all_filters.iter().map(|filter| filter.field("resources")) {
            let narrowing = ["name", "names", "selector", "annotations"];
            if narrowing
                .iter()
                .any(|key| resources.optional(key).is_some())
            {
                return "a filter of the policy chooses by name, label or annotation";
            }
            let kinds = resources.field("kinds").list();
            if kinds.len() > 1 && kinds.iter().any(|kind| kind.text().contains("Pod")) {
                return "a filter of the policy names another kind beside Pod";
            }
        }
        let fields = rule.node.descendants();
        if fields.iter().any(|it| it.key() == "patchesJson6902")
            || !rule.node.field("generate").fields().is_empty()
        {
            return "the policy has a JSON patch or a generate rule";
        }
    }
    "it needs a plain `Pod` in `match`, and no other kind in `exclude`"
}
