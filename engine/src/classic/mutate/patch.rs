//! `patchStrategicMerge` and `patchesJson6902`.

use super::anchors::{self, NotApplied};
use crate::classic::error::{Attempt, RuleError};
use crate::classic::pattern::resolve_references;
use crate::classic::template::{Scope, Template};
use crate::patch::json::{self, Dialect};
use crate::patch::{strategic, within_limits};
use crate::policy::{Node, Parsed};
use crate::{Arena, Document, Value, go, yaml};

/// A strategic merge patch or a JSON Patch.
pub(super) enum Patch {
    Strategic(Template),
    /// Operations without variables.
    Json(Document),
    /// A text that is parsed once its variables have their values.
    JsonText(Template),
}

impl Patch {
    /// Reads the patch in `node`, if it has one. `path` is where Kyverno considers `node` to be.
    pub(super) fn read(node: &Node<'_>, path: &str) -> Parsed<Option<Self>> {
        let arena = Arena::new();
        let template = |key| {
            Template::read_at(
                &resolve_references(&arena, &node.field(key))?,
                &format!("{path}/{key}"),
            )
        };
        let operations = node.field("patchesJson6902");
        if operations.value().as_str().is_none() && !operations.value().is_null() {
            return Err(
                operations.error("expected a string; write `patchesJson6902: |-` above the list")
            );
        }
        match (node.optional("patchStrategicMerge"), operations.str()?) {
            (None, "") => Ok(None),
            (Some(_), "") => Ok(Some(Patch::Strategic(template("patchStrategicMerge")?))),
            (None, _) => Patch::read_json(&operations, template("patchesJson6902")?).map(Some),
            _ => Err(node.error("give only one of patchStrategicMerge and patchesJson6902")),
        }
    }

    fn read_json(node: &Node<'_>, template: Template) -> Parsed<Self> {
        let Some(text) = template.constant().and_then(Value::as_str) else {
            return Ok(Patch::JsonText(template));
        };
        let operations = Document::from_yaml(text).map_err(|error| node.error(error.message))?;
        node.with_value(operations.value()).each(check_operation)?;
        // Kyverno accepts a policy whose text only looks like JSON, and fails on each object.
        let is_usable = parse_operations(&Arena::new(), text).is_ok();
        Ok(if is_usable {
            Patch::Json(operations)
        } else {
            Patch::JsonText(template)
        })
    }

    /// The object as the patch leaves it.
    pub(super) fn apply<'a>(
        &'a self,
        scope: Scope<'a>,
        object: Value<'a>,
    ) -> Attempt<'a, Value<'a>> {
        let arena = scope.arena();
        let patched = match self {
            Patch::Strategic(template) => merge(arena, object, substitute(template, scope)?),
            Patch::Json(operations) => operate(arena, object, operations.value()),
            Patch::JsonText(template) => {
                let text = substitute(template, scope)?;
                let text = text
                    .as_str()
                    .unwrap_or_else(|| arena.str(&go::json::to_string(text)));
                parse_operations(arena, text)
                    .and_then(|operations| operate(arena, object, operations))
            }
        };
        let patched = patched.map_err(|error| error.during(arena, "failed to patch resource"))?;
        if patched.str_at(&["kind"]).is_empty() {
            return Err(RuleError::Error(
                "failed to unmarshal patched resource: Object 'Kind' is missing",
            ));
        }
        within_limits(patched)
            .map_err(|error| RuleError::Unchecked(arena.format(format_args!("{error}"))))
    }
}

pub(super) fn substitute<'a>(template: &'a Template, scope: Scope<'a>) -> Attempt<'a, Value<'a>> {
    template
        .render(scope)
        .map_err(|error| error.during(scope.arena(), "variable substitution failed"))
}

/// Checks that one operation of a JSON Patch has the fields that it needs.
fn check_operation(node: &Node<'_>) -> Parsed<()> {
    let operands = [
        ("add", "value"),
        ("replace", "value"),
        ("test", "path"),
        ("remove", "path"),
        ("move", "from"),
        ("copy", "from"),
    ];
    node.field("op").required_str()?;
    let operand = node.field("op").one_of(&operands)?.unwrap_or_default();
    if node.value().get(operand).is_none() {
        return Err(node.error(format!("this operation needs `{operand}`")));
    }
    let path = node.field("path");
    if !path.required_str()?.starts_with('/') {
        return Err(path.error("a path must start with a slash"));
    }
    Ok(())
}

fn parse_operations<'a>(arena: &'a Arena, text: &'a str) -> Attempt<'a, Value<'a>> {
    let parsed = if text.starts_with('[') {
        Value::from_json(arena, text).ok()
    } else {
        let operations = yaml::read(arena, text).map_err(|error| {
            RuleError::error(arena, error.message)
                .during(arena, "failed to convert patchesJSON6902 to JSON")
        })?;
        Some(operations)
    };
    let operations = parsed.filter(|parsed| matches!(parsed, Value::List(_) | Value::Null));
    operations.ok_or(RuleError::Error(
        "failed to decode patches: invalid state detected",
    ))
}

/// Applies the operations of a JSON Patch.
fn operate<'a>(
    arena: &'a Arena,
    object: Value<'a>,
    operations: Value<'a>,
) -> Attempt<'a, Value<'a>> {
    json::apply(arena, object, operations.items(), Dialect::Classic)
        .map_err(|error| RuleError::error(arena, error))
}

/// Applies a strategic merge patch that may have anchors.
fn merge<'a>(arena: &'a Arena, object: Value<'a>, patch: Value<'a>) -> Attempt<'a, Value<'a>> {
    let failure = |context: &str, error| match error {
        strategic::Error::TooManyItems => {
            RuleError::Unchecked(arena.format(format_args!("{error}")))
        }
        error => RuleError::error(arena, format_args!("{context}{error}")),
    };
    let plain = match anchors::resolve(arena, patch, object) {
        Ok(plain) => plain,
        // Even the empty patch changes an object whose lists have duplicates.
        Err(NotApplied::Condition | NotApplied::Global) => arena.map(&[]),
        Err(NotApplied::Malformed(error)) => {
            return Err(failure("failed to preProcess rule: ", error));
        }
        Err(NotApplied::Crash) => {
            return Err(RuleError::Error(
                "Kyverno crashes on these anchors; give each anchored list item its own rule",
            ));
        }
    };
    strategic::apply(arena, object, plain).map_err(|error| failure("", error))
}
