//! `validate.cel` and `celPreconditions`, which their author already wrote in CEL.
//!
//! The text is kept, unless it needs a guard against an absent field.

mod guard;
mod read;

use self::guard::{Guards, Known};
use super::Unsupported;
use super::expr::{Expr, TRUE, name, text};
use super::kinds::Kind;
use super::scope::{Scope, Variable};
use super::types::Type;
use super::validate::Validation;
use crate::policy::{Node, Parsed};

/// The width of a rewritten expression, which leaves room for its place in a manifest.
const WIDTH: usize = 90;

/// The CEL of one rule.
pub(super) struct Authored<'s> {
    scope: &'s Scope<'s>,
    guards: Guards,
}

impl<'s> Authored<'s> {
    /// Reads the rule's variables, and adds them to the policy's.
    pub(super) fn new(rule: &Node<'_>, scope: &'s Scope<'s>) -> Parsed<Self> {
        let cel = rule.field("validate").field("cel");
        if let Some(parameters) = cel.optional("paramKind") {
            return Err(Unsupported::new(
                "a ValidatingPolicy has no parameters",
                "define `params` as a variable that calls `resource.Get`",
            )
            .at(&parameters));
        }
        let mut authored = Authored {
            scope,
            guards: Guards::default(),
        };
        authored.declare(name("object"), scope.object().of, TRUE);
        if scope.subject().has_autogen {
            authored.declare(authored.pod("object"), Type::pod_template(), TRUE);
        }
        for variable in cel.field("variables").items()? {
            let own_name = variable.field("name").str()?;
            let source = authored.source(&variable.field("expression"))?;
            let tree = read::read(&source);
            let of = tree
                .as_ref()
                .map(|tree| authored.guards.type_of(tree))
                .unwrap_or_default();
            let is_defined = tree.map_or(TRUE, |tree| authored.guards.is_defined(&tree));
            authored.declare(name("variables").field(own_name), of, is_defined);
            let mut variables = scope.state.variables.borrow_mut();
            let value = laid_out(source);
            match variables.iter().find(|known| known.name == own_name) {
                Some(known) if known.value == value => {}
                Some(_) => {
                    return Err(Unsupported::new(
                        "the converter needs this name for a variable of its own",
                        "rename it",
                    )
                    .at(&variable));
                }
                None => variables.push(Variable {
                    name: own_name.to_owned(),
                    value,
                }),
            }
        }
        Ok(authored)
    }

    fn declare(&mut self, read: Expr, of: Type, is_defined: Expr) {
        self.guards.known.push(Known {
            read,
            of,
            is_defined,
        });
    }

    /// The variable for the Pod in `object` or in `oldObject`.
    fn pod(&self, root: &str) -> Expr {
        self.scope
            .pod_of(name(root), if root == "object" { "pod" } else { "oldPod" })
            .value
    }

    /// An expression's text, pointed at the Pod template as autogen points it.
    fn source(&self, node: &Node<'_>) -> Parsed<String> {
        let mut source = node.str()?.trim().to_owned();
        for (root, part) in [
            ("object", "spec"),
            ("object", "metadata"),
            ("oldObject", "spec"),
            ("oldObject", "metadata"),
        ] {
            let written = format!("{root}.{part}");
            if self.scope.subject().has_autogen && source.contains(&written) {
                source = source.replace(&written, &format!("{}.{part}", self.pod(root)));
            }
        }
        // Among files, a ValidatingPolicy has no stand-in for a Namespace that is not given.
        if self
            .scope
            .subject()
            .kinds
            .iter()
            .all(Kind::is_surely_namespaced)
        {
            source = source.replace("namespaceObject.metadata.name", "request.namespace");
        }
        // On a CREATE, a ValidatingPolicy's `oldObject` is empty and not null.
        for operator in ["==", "!="] {
            source = source.replace(
                &format!("oldObject {operator} null"),
                &format!("request.operation {operator} 'CREATE'"),
            );
        }
        Ok(source)
    }

    /// The test in `node`, which gives `on_error` where the original is an error.
    fn test(&self, node: &Node<'_>, on_error: bool) -> Parsed<Expr> {
        let source = self.source(node)?;
        let guarded = read::read(&source).and_then(|tree| {
            Some(self.guards.total(&tree, on_error)).filter(|guarded| *guarded != tree)
        });
        let Some(guarded) = guarded else {
            return Ok(laid_out(source));
        };
        Unsupported::if_too_large(&guarded).map_err(|error| error.at(node))?;
        Ok(Expr::Verbatim(guarded.wrapped(WIDTH)))
    }

    /// The rule's `celPreconditions`. One that is an error holds, so that the rule goes on to fail.
    pub(super) fn preconditions(&self, rule: &Node<'_>) -> Parsed<Vec<Expr>> {
        rule.field("celPreconditions")
            .each(|condition| self.test(&condition.field("expression"), true))
    }
}

/// An author's text, in lines if YAML has folded it into one long one.
fn laid_out(source: String) -> Expr {
    let is_one_long_line = source.len() > WIDTH && !source.contains('\n') && !source.contains("//");
    match read::read(&source).filter(|_| is_one_long_line) {
        Some(tree) => Expr::Verbatim(tree.wrapped(WIDTH)),
        None => Expr::Verbatim(source),
    }
}

pub(super) fn validations(rule: &Node<'_>, scope: &Scope<'_>) -> Parsed<Vec<Validation>> {
    let authored = Authored::new(rule, scope)?;
    let validate = rule.field("validate");
    let mut validations = Vec::new();
    for condition in rule.field("celPreconditions").items()? {
        let expression = condition.field("expression");
        let holds = authored.test(&expression, false)?;
        if holds != authored.test(&expression, true)? {
            let message = format!(
                "the precondition {} reads a field that is absent",
                condition.field("name").str()?
            );
            validations.push(Validation::new(holds, text(message)));
        }
    }
    for written in validate.field("cel").field("expressions").items()? {
        let own = written.field("message").str()?;
        let message = if own.is_empty() {
            validate.field("message").str()?
        } else {
            own
        }
        .trim();
        let mut validation = Validation::new(
            authored.test(&written.field("expression"), false)?,
            text(message),
        );
        let computed = authored.source(&written.field("messageExpression"))?;
        if !computed.is_empty() {
            validation.message = Expr::Verbatim(computed);
            validation
                .other_fields
                .extend((!message.is_empty()).then(|| ("message", message.to_owned())));
        }
        let reason = written.field("reason").str()?;
        validation
            .other_fields
            .extend((!reason.is_empty()).then(|| ("reason", reason.to_owned())));
        validations.push(validation);
    }
    if validate.field("cel").optional("auditAnnotations").is_some() {
        scope.notice("`auditAnnotations` are left out; copy them to `spec.auditAnnotations` if you need them");
    }
    Ok(validations)
}
