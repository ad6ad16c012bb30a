//! Where Kyverno does not do what a policy seems to say, in a way that can hide a violation.
//!
//! The compilers warn of the oddities that they meet anyway, and `fields` of those that need a schema.

use super::code;
use super::report::{Report, find_word};
use super::rule::{Rule, filters};
use crate::policy::Node;
use crate::reads::FieldAccess;
use crate::{Family, ReadStep};

/// The keys under which an object holds free text, and so can hold `{{ }}`.
const FREE_TEXT: [&str; 5] = ["annotations", "data", "args", "command", "env"];

/// Checks what concerns the whole document.
pub(super) fn check_document(document: &Node<'_>, family: Family, report: &Report<'_>) {
    let kind = document.field("kind");
    let successor = match (family, kind.text()) {
        (Family::Classic, "ClusterPolicy" | "Policy") => {
            "a type of policies.kyverno.io, with `kyverno convert`"
        }
        (Family::Classic, "PolicyException") => "the PolicyException of policies.kyverno.io",
        (Family::Cleanup, _) => "a DeletingPolicy",
        _ => return,
    };
    let message = format!(
        "Kyverno has deprecated the {} of kyverno.io, and will remove it",
        kind.text()
    );
    report.add(
        code::DEPRECATED_TYPE,
        &kind,
        message,
        format!("move to {successor}"),
    );
}

/// Checks one rule. If it `is_extended`, autogen also runs it on controllers.
pub(super) fn check_rule(
    document: &Node<'_>,
    rule: &Rule<'_>,
    is_extended: bool,
    report: &Report<'_>,
) {
    if is_extended {
        check_autogen_rewrite(rule, report);
    }
    if rule.is_cel() {
        check_cel_globals(document.field("kind").text(), rule, report);
    } else {
        check_resubstitution(rule, report);
    }
    if rule.is_exception {
        for filter in filters(&rule.node.field("match")) {
            if let Some(operations) = filter.field("resources").optional("operations") {
                let message =
                    "an exception's `operations` have no effect, so it excuses every operation";
                let remedy = "test `request.operation` under `conditions`";
                report.add(code::ODDITY, &operations, message, remedy);
            }
        }
    }
    let level = rule
        .node
        .field("validate")
        .field("podSecurity")
        .field("level");
    if level.text() == "privileged" {
        let message = "Kyverno judges the level `privileged` as `restricted`";
        report.add(code::ODDITY, &level, message, "remove the rule");
    }
}

/// Autogen replaces the texts `object.spec` and `object.metadata`, which is too little and too much.
fn check_autogen_rewrite(rule: &Rule<'_>, report: &Report<'_>) {
    let is_message = |access: &FieldAccess| {
        access.written_at.has_key("message") || access.written_at.has_key("messageExpression")
    };
    for access in rule
        .recorder
        .accesses
        .iter()
        .filter(|it| it.is_in_text && !is_message(it))
    {
        let text = report.text_at(&access.written_at);
        let key = access.key.as_str();
        let (message, remedy) = match (access.owners.first().map(Vec::as_slice), key) {
            (Some([]), "spec") if !text.contains("bject.spec") && !reads_a_template(rule) => (
                "autogen rewrites only the spelling `object.spec`, so on a controller this does not read the Pod's".to_owned(),
                "write `object.spec`",
            ),
            (Some([ReadStep::Key(owner)]), "name" | "namespace")
                if owner == "metadata" && is_moved_to_template(rule, text, key) =>
            {
                (
                    format!("on a controller, autogen makes this the {key} of the Pod template, which has none"),
                    if key == "name" { "use `request.name`" } else { "use `request.namespace`" },
                )
            }
            _ => continue,
        };
        report.add_at_word(
            code::AUTOGEN_REWRITE,
            &access.written_at,
            Some(key),
            message,
            remedy,
        );
    }
}

/// Whether the rule finds a controller's Pod template by itself.
fn reads_a_template(rule: &Rule<'_>) -> bool {
    rule.recorder.accesses.iter().any(|it| it.key == "template")
}

/// Whether autogen moves this `key` of `object.metadata`, which is written in `text`, to the template.
fn is_moved_to_template(rule: &Rule<'_>, text: &str, key: &str) -> bool {
    let is_kept = rule.family == Family::Cel
        && rule.node.compat.cel_autogen_keeps_own_namespace()
        && key == "namespace"
        && text.contains("bject.metadata.namespace");
    text.contains("bject.metadata") && !is_kept
}

/// Reports `oldObject` and `namespaceObject` where they are not what Kubernetes makes them.
fn check_cel_globals(kind: &str, rule: &Rule<'_>, report: &Report<'_>) {
    let has_empty_old_object =
        kind.ends_with("ValidatingPolicy") || kind.ends_with("GeneratingPolicy");
    let conditions_lack_namespace = rule.family == Family::Kubernetes
        || (kind.ends_with("MutatingPolicy")
            && !rule.node.compat.mutating_conditions_see_the_namespace());
    for field in rule
        .node
        .descendants()
        .iter()
        .filter(|it| it.key() == "expression")
    {
        let path = field.path();
        let compact: String = field.text().split_whitespace().collect();
        if has_empty_old_object
            && (compact.contains("oldObject==null") || compact.contains("oldObject!=null"))
        {
            let message = "on a CREATE, `oldObject` is an empty map here, and not null";
            let remedy = "test `request.operation`";
            report.add_at_word(code::ODDITY, &path, Some("oldObject"), message, remedy);
        }
        let lacks_namespace = path.has_key("celPreconditions")
            || (conditions_lack_namespace && path.has_key("matchConditions"));
        if lacks_namespace && find_word(field.text(), "namespaceObject").is_some() {
            let message = "`namespaceObject` is null in this condition";
            let remedy = "use a `namespaceSelector`";
            report.add_at_word(
                code::ODDITY,
                &path,
                Some("namespaceObject"),
                message,
                remedy,
            );
        }
    }
}

/// Reports a deny condition that takes in free text of the object. Kyverno substitutes again in the
/// result, unless that is one string from one variable.
fn check_resubstitution(rule: &Rule<'_>, report: &Report<'_>) {
    for access in &rule.recorder.accesses {
        let at = &access.written_at;
        if !at.has_key("deny") || at.has_key("message") || !FREE_TEXT.contains(&&*access.key) {
            continue;
        }
        let text = report.text_at(at).trim();
        let is_one_variable = text.starts_with("{{") && text.find("}}") == Some(text.len() - 2);
        if !is_one_variable && !text.contains("{{-") {
            let message = "Kyverno substitutes any `{{ }}` that the object has in this field";
            let remedy = "write `{{- … }}`, which is not substituted again";
            report.add_at_word(code::RESUBSTITUTION, at, Some(&access.key), message, remedy);
        }
    }
}
