//! Which fields of the judged object a CEL policy reads. See [`crate::reads`].
//!
//! The walk is over the policy as it is written, so that lint can also walk one that does not
//! compile. Any field named `expression`, or ending in `Expression`, counts.

use crate::cel::ReadsWalker;
use crate::policy::Node;
use crate::reads::{Origins, Recorder};
use crate::select::{record_label_selector, record_metadata_field};
use crate::{FieldPath, Value};

/// Records what a policy, an exception or a binding reads, before autogen.
pub(crate) fn record_document(document: &Node<'_>, recorder: &mut Recorder) {
    let spec = document.field("spec");
    record_constraints(spec.field("matchConstraints").value(), recorder);
    record_constraints(spec.field("matchResources").value(), recorder);
    // A mutation's effect holds the object, and images and templates have languages of their own.
    let has_template = |generator: &Value<'_>| generator.get("template").is_some();
    if spec.optional("mutations").is_some()
        || document.value().str_at(&["kind"]).contains("Image")
        || spec
            .field("generate")
            .value()
            .items()
            .iter()
            .any(has_template)
    {
        recorder.read_field(&[]);
    }
    // With targets, `object` is the trigger in some expressions and a target in others.
    let has_targets = !spec
        .field("targetMatchConstraints")
        .value()
        .entries()
        .is_empty();
    let object = if has_targets {
        Origins::object().or(Origins::other())
    } else {
        Origins::object()
    };
    walk_spec(&spec, &mut walker_for(object, recorder));
}

/// Records what a classic rule with `validate.cel` reads.
pub(crate) fn record_classic_rule(rule: &Node<'_>, recorder: &mut Recorder) {
    let cel = rule.field("validate").field("cel");
    let mut walker = walker_for(Origins::object(), recorder);
    define_variables(&cel, &mut walker);
    walker.conditions(&expressions(&rule.field("celPreconditions")));
    walk_validations(&cel.field("expressions"), &mut walker);
    walk_any(&cel.field("auditAnnotations"), &mut walker);
}

/// Records what the `webhookConfiguration.matchConditions` of a classic policy read.
pub(crate) fn record_webhook_conditions(spec: &Node<'_>, recorder: &mut Recorder) {
    let list = spec.field("webhookConfiguration").field("matchConditions");
    walker_for(Origins::object(), recorder).conditions(&expressions(&list));
}

/// Whether an expression of the policy reads `params.items`.
pub(super) fn reads_items_of_params(spec: &Node<'_>) -> bool {
    let mut recorder = Recorder::default();
    let mut walker = ReadsWalker::new(&mut recorder);
    walker.bind("params", Origins::object());
    walk_spec(spec, &mut walker);
    let mut accesses = recorder.accesses.iter();
    accesses.any(|access| access.key == "items" && access.owners.iter().any(Vec::is_empty))
}

fn walker_for(object: Origins, recorder: &mut Recorder) -> ReadsWalker<'_> {
    let mut walker = ReadsWalker::new(recorder);
    walker.bind("object", object.clone());
    walker.bind("oldObject", object);
    walker.bind("request", Origins::request());
    walker
}

fn walk_spec(spec: &Node<'_>, walker: &mut ReadsWalker<'_>) {
    define_variables(spec, walker);
    walker.conditions(&expressions(&spec.field("matchConditions")));
    for (key, field) in spec.fields() {
        match key {
            "variables" | "matchConditions" => {}
            "conditions" => walker.conditions(&expressions(&field)),
            "validations" => walk_validations(&field, walker),
            _ => walk_any(&field, walker),
        }
    }
}

fn define_variables(parent: &Node<'_>, walker: &mut ReadsWalker<'_>) {
    for variable in parent.field("variables").list() {
        let (field, source) = expression_of(&variable);
        walker.recorder.enter_text(field);
        walker.define(variable.value().str_at(&["name"]), source);
    }
}

/// The first validation that is false decides, so each is a condition of the later ones.
fn walk_validations(list: &Node<'_>, walker: &mut ReadsWalker<'_>) {
    for validation in list.list() {
        walker.conditions(&[expression_of(&validation)]);
        walk_text(
            "messageExpression",
            &validation.field("messageExpression"),
            walker,
        );
    }
}

/// Walks every expression under `parent`.
fn walk_any(parent: &Node<'_>, walker: &mut ReadsWalker<'_>) {
    for item in parent.list() {
        walk_any(&item, walker);
    }
    for (key, field) in parent.fields() {
        walk_text(key, &field, walker);
        walk_any(&field, walker);
    }
}

/// Walks a field, if it is a string and its `key` says that it is an expression.
fn walk_text(key: &str, field: &Node<'_>, walker: &mut ReadsWalker<'_>) {
    let Some(source) = field.value().as_str().filter(|source| !source.is_empty()) else {
        return;
    };
    walker.recorder.enter_text(field.path());
    if key == "expression" {
        walker.value(source);
    } else if key.ends_with("Expression") {
        walker.message(source);
    }
}

fn expressions<'a>(list: &Node<'a>) -> Vec<(FieldPath, &'a str)> {
    list.list().iter().map(expression_of).collect()
}

fn expression_of<'a>(item: &Node<'a>) -> (FieldPath, &'a str) {
    let field = item.field("expression");
    (field.path(), field.value().as_str().unwrap_or_default())
}

/// Records what `matchConstraints` or `matchResources` read.
fn record_constraints(constraints: Value<'_>, recorder: &mut Recorder) {
    record_label_selector(constraints.at(&["objectSelector"]), recorder);
    let namespace_selector = constraints.at(&["namespaceSelector"]);
    if !namespace_selector.entries().is_empty() {
        recorder.read_field(&["metadata", "namespace"]);
        // A Namespace is selected by its own labels.
        record_label_selector(namespace_selector, recorder);
    }
    for list in ["resourceRules", "excludeResourceRules"] {
        let rules = constraints.at(&[list]).items().iter();
        for names in rules.filter_map(|rule| rule.get("resourceNames")) {
            record_metadata_field("name", names, recorder);
        }
    }
}
