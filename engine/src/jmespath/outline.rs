//! An expression's tree, with the node names and the layout of Kyverno's `jp parse`.

use std::fmt;

use super::node::{Callee, Node, Operator, Projection, Spread};
use crate::go;

/// One node of the printed tree.
pub(super) struct Outline {
    kind: &'static str,
    value: Option<String>,
    children: Vec<Outline>,
}

fn branch(kind: &'static str, children: impl IntoIterator<Item = Outline>) -> Outline {
    Outline {
        kind,
        value: None,
        children: children.into_iter().collect(),
    }
}

impl Outline {
    pub(super) fn of(node: &Node) -> Outline {
        match node {
            Node::Current => branch("CurrentNode", []),
            Node::Field(name) => branch("Field", []).with(go::fmt::quote(name)),
            Node::Index(index) => indexed(branch("Identity", []), *index),
            Node::Text(text) => branch("Literal", []).with(go::fmt::quote(text)),
            Node::Literal(document) => {
                branch("Literal", []).with(go::json::to_string(document.value()))
            }
            Node::Chain(steps) => chain(steps),
            Node::Binary(operator, sides) => binary(*operator, sides),
            Node::Not(operand) => branch("NotExpression", [Outline::of(operand)]),
            Node::Project(parts) => projection(parts),
            Node::List(items) => branch("MultiSelectList", items.iter().map(Outline::of)),
            Node::Map(entries) => branch(
                "MultiSelectHash",
                entries.iter().map(|(key, value)| {
                    branch("KeyValPair", [Outline::of(value)]).with(go::fmt::quote(key))
                }),
            ),
            Node::Call(callee, arguments) => {
                let name = match callee {
                    Callee::Known(function) => function.name(),
                    Callee::Unknown(name) => name,
                };
                branch("FunctionExpression", arguments.iter().map(Outline::of))
                    .with(go::fmt::quote(name))
            }
            Node::Reference(node) => branch("ExpRef", [Outline::of(node)]),
        }
    }

    fn with(self, value: impl ToString) -> Outline {
        Outline {
            value: Some(value.to_string()),
            ..self
        }
    }

    fn write(&self, out: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        writeln!(out, "{:indent$}AST{} {{", "", self.kind)?;
        if let Some(value) = &self.value {
            writeln!(out, "{:indent$}  value: {value}", "")?;
        }
        if !self.children.is_empty() {
            // Kyverno never closes this brace.
            writeln!(out, "{:indent$}  children: {{", "")?;
        }
        self.children
            .iter()
            .try_for_each(|child| child.write(out, indent + 4))?;
        writeln!(out, "{:indent$}}}", "")
    }
}

impl fmt::Display for Outline {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(out, 0)
    }
}

fn indexed(subject: Outline, index: i32) -> Outline {
    branch(
        "IndexExpression",
        [subject, branch("Index", []).with(index)],
    )
}

/// The tree of a chain of dots and indexes, in which an index binds tighter than a dot.
fn chain(steps: &[Node]) -> Outline {
    let mut parts = Vec::new();
    for step in steps {
        let part = match step {
            Node::Index(index) => parts.pop().map(|subject| indexed(subject, *index)),
            _ => None,
        };
        parts.push(part.unwrap_or_else(|| Outline::of(step)));
    }
    parts
        .into_iter()
        .reduce(|left, right| branch("Subexpression", [left, right]))
        .unwrap_or(branch("Identity", []))
}

fn binary(operator: Operator, sides: &[Node; 2]) -> Outline {
    let named = |kind| branch(kind, sides.iter().map(Outline::of));
    match operator {
        Operator::Pipe => named("Pipe"),
        Operator::Or => named("OrExpression"),
        Operator::And => named("AndExpression"),
        Operator::Equal => named("Comparator").with("tEQ"),
        Operator::NotEqual => named("Comparator").with("tNE"),
        Operator::Less => named("Comparator").with("tLT"),
        Operator::LessOrEqual => named("Comparator").with("tLTE"),
        Operator::Greater => named("Comparator").with("tGT"),
        Operator::GreaterOrEqual => named("Comparator").with("tGTE"),
    }
}

fn projection(
    Projection {
        source,
        spread,
        each,
    }: &Projection,
) -> Outline {
    let [source, each] = [source, each].map(|node| {
        if matches!(node, Node::Current) {
            branch("Identity", [])
        } else {
            Outline::of(node)
        }
    });
    match spread {
        Spread::Items => branch("Projection", [source, each]),
        Spread::Flatten => branch("Projection", [branch("Flatten", [source]), each]),
        Spread::Values => branch("ValueProjection", [source, each]),
        Spread::Filter(condition) => {
            branch("FilterProjection", [source, each, Outline::of(condition)])
        }
        Spread::Slice { start, stop, step } => {
            let [start, stop] =
                [start, stop].map(|bound| bound.map(|at| at.to_string()).unwrap_or_default());
            let slice = branch("Slice", []).with(format_args!("[{start}:{stop}:{step}]"));
            branch(
                "Projection",
                [branch("IndexExpression", [source, slice]), each],
            )
        }
    }
}
