//! From the `jmespath` crate's syntax tree to ours.

use jmespath::ErrorReason;
use jmespath::ast::{Ast, Comparator};

use super::node::{Callee, Node, Operator, Projection, Spread};
use super::{Expression, SyntaxError, functions, prepare};
use crate::Document;

pub(super) fn compile(source: &str) -> Result<Expression, SyntaxError> {
    let ast = jmespath::parse(&prepare::prepare(source)?).map_err(|error| {
        let message = match error.reason {
            ErrorReason::Parse(message) => reword(&message),
            ErrorReason::Runtime(cause) => cause.to_string(),
        };
        SyntaxError {
            message,
            offset: error.offset,
        }
    })?;
    let mut lowering = Lowering {
        source,
        repeats: 1,
        has_calls: false,
    };
    let root = lowering.node(ast)?;
    Ok(Expression {
        root,
        repeats: lowering.repeats,
        has_calls: lowering.has_calls,
    })
}

/// The parser's message without the names of its internals.
fn reword(message: &str) -> String {
    let (problem, found) = message.split_once(" -- found ").unwrap_or((message, ""));
    match problem {
        "Unexpected nud token" if found == "Eof" => "the expression ends too early".to_owned(),
        "Unexpected nud token" => "expected a name, a literal or a bracket".to_owned(),
        _ if found.starts_with("Number(-") || problem.starts_with("'-'") => {
            "unexpected `-`; put a name that has one in double quotes".to_owned()
        }
        "Unexpected led token" | "Did not parse the complete expression" => {
            "expected an operator".to_owned()
        }
        _ => problem
            .char_indices()
            .map(|(at, c)| if at == 0 { c.to_ascii_lowercase() } else { c })
            .collect(),
    }
}

/// The state of translating one expression's tree.
struct Lowering<'s> {
    source: &'s str,
    /// The product of the widths of all multiselects. A single item counts as two, since it still
    /// adds a level.
    repeats: usize,
    has_calls: bool,
}

impl Lowering<'_> {
    /// The byte of the source at `offset`. It tells apart what the crate gives one kind of node:
    /// `a.b`, `a[0]` and `a|b`, or `@` and an implied subject.
    fn token_at(&self, offset: usize) -> u8 {
        self.source
            .as_bytes()
            .get(offset)
            .copied()
            .unwrap_or_default()
    }

    fn node(&mut self, ast: Ast) -> Result<Node, SyntaxError> {
        Ok(match ast {
            Ast::Identity { .. } => Node::Current,
            Ast::Field { name, .. } => Node::Field(name.into()),
            Ast::Index { idx, .. } => Node::Index(idx),
            Ast::Literal { value, offset } => self.literal(&value, offset)?,
            Ast::Subexpr { lhs, rhs, offset } => self.sequence(*lhs, *rhs, offset)?,
            Ast::Or { lhs, rhs, .. } => self.binary(Operator::Or, *lhs, *rhs)?,
            Ast::And { lhs, rhs, .. } => self.binary(Operator::And, *lhs, *rhs)?,
            Ast::Comparison {
                comparator,
                lhs,
                rhs,
                ..
            } => self.binary(operator(&comparator), *lhs, *rhs)?,
            Ast::Not { node, .. } => Node::Not(self.node(*node)?.into()),
            Ast::Expref { ast, .. } => Node::Reference(self.node(*ast)?.into()),
            Ast::Projection { lhs, rhs, offset } => self.projection(lhs, rhs, offset)?,
            Ast::MultiList { elements, offset } if elements.is_empty() => {
                return Err(misplaced(offset));
            }
            Ast::MultiList { elements, .. } => Node::List(self.selection(elements)?),
            Ast::MultiHash { elements, .. } => {
                let (keys, values): (Vec<_>, _) = elements
                    .into_iter()
                    .map(|pair| (pair.key.into(), pair.value))
                    .unzip();
                Node::Map(keys.into_iter().zip(self.selection(values)?).collect())
            }
            Ast::Function { name, args, .. } => {
                self.has_calls = true;
                Node::Call(
                    functions::find(&name).map_or(Callee::Unknown(name.into()), Callee::Known),
                    self.all(args)?,
                )
            }
            // The parser makes these only as parts of a projection.
            Ast::Condition { offset, .. }
            | Ast::Flatten { offset, .. }
            | Ast::ObjectValues { offset, .. }
            | Ast::Slice { offset, .. } => return Err(misplaced(offset)),
        })
    }

    fn all(&mut self, asts: Vec<Ast>) -> Result<Box<[Node]>, SyntaxError> {
        asts.into_iter().map(|ast| self.node(ast)).collect()
    }

    fn selection(&mut self, asts: Vec<Ast>) -> Result<Box<[Node]>, SyntaxError> {
        self.repeats = self.repeats.saturating_mul(asts.len().max(2));
        self.all(asts)
    }

    fn binary(&mut self, operator: Operator, left: Ast, right: Ast) -> Result<Node, SyntaxError> {
        Ok(Node::Binary(
            operator,
            Box::new([self.node(left)?, self.node(right)?]),
        ))
    }

    fn literal(&self, value: &jmespath::Variable, offset: usize) -> Result<Node, SyntaxError> {
        match value.as_string() {
            Some(blanks) if self.token_at(offset) == b'\'' => {
                let text = self
                    .source
                    .get(offset + 1..offset + 1 + blanks.len())
                    .unwrap_or_default();
                Ok(Node::Text(text.replace("\\'", "'").into()))
            }
            Some(text) => Ok(Node::Text(text.as_str().into())),
            None => Document::from_json(&value.to_string())
                .map(Node::Literal)
                .map_err(|error| SyntaxError {
                    message: error.to_string(),
                    offset,
                }),
        }
    }

    /// Translates a dot, an index or a pipe between `left` and `right`.
    fn sequence(&mut self, left: Ast, right: Ast, offset: usize) -> Result<Node, SyntaxError> {
        if self.token_at(offset) == b'|' {
            return self.binary(Operator::Pipe, left, right);
        }
        let left = self.node(left)?;
        let right = self.node(right)?;
        Ok(match right {
            Node::Project(slice) if self.token_at(offset) == b'[' => {
                Node::Project(Box::new(Projection {
                    source: left,
                    ..*slice
                }))
            }
            _ if matches!(left, Node::Current) => right,
            _ => Node::Chain(steps(left).into_iter().chain(steps(right)).collect()),
        })
    }

    fn projection(
        &mut self,
        lhs: Box<Ast>,
        mut rhs: Box<Ast>,
        offset: usize,
    ) -> Result<Node, SyntaxError> {
        // In Kyverno `a.*` projects only up to the next dot or filter: `a.*.b.c` is `(a.*.b).c`.
        if matches!(&*lhs, Ast::ObjectValues { node, .. } if !self.is_implied(node))
            && let Some(first) = self.before_first_dot_or_filter(&mut rhs)
        {
            let projected = std::mem::replace(first, Ast::Identity { offset });
            *first = Ast::Projection {
                offset,
                lhs,
                rhs: Box::new(projected),
            };
            return self.node(*rhs);
        }
        let (source, spread, each) = match (*lhs, *rhs) {
            (
                source,
                Ast::Condition {
                    predicate, then, ..
                },
            ) => (source, Spread::Filter(self.node(*predicate)?), *then),
            (Ast::Flatten { node, .. }, each) => (*node, Spread::Flatten, each),
            (Ast::ObjectValues { node, .. }, each) => (*node, Spread::Values, each),
            (
                Ast::Slice {
                    start, stop, step, ..
                },
                each,
            ) => (
                Ast::Identity { offset },
                Spread::Slice { start, stop, step },
                each,
            ),
            (source, each) => (source, Spread::Items, each),
        };
        Ok(Node::Project(Box::new(Projection {
            source: self.node(source)?,
            spread,
            each: self.node(each)?,
        })))
    }

    /// Whether `ast` is the current value without an `@` in the source.
    fn is_implied(&self, ast: &Ast) -> bool {
        matches!(ast, Ast::Identity { offset } if self.token_at(*offset) != b'@')
    }

    /// The part of a run of postfix operators that comes before its first dot or filter, if it has
    /// one.
    fn before_first_dot_or_filter<'t>(&self, run: &'t mut Ast) -> Option<&'t mut Ast> {
        let mut depth = 0;
        let mut first = None;
        let mut inner = &mut *run;
        while let Some((subject, is_dot_or_filter)) = self.postfix_subject(inner) {
            (inner, depth) = (subject, depth + 1);
            first = if is_dot_or_filter { Some(depth) } else { first };
        }
        (0..first?).try_fold(run, |inner, _| Some(self.postfix_subject(inner)?.0))
    }

    /// What a postfix operator applies to, and whether the operator is a dot or a filter.
    fn postfix_subject<'t>(&self, ast: &'t mut Ast) -> Option<(&'t mut Ast, bool)> {
        let (subject, is_dot_or_filter) = match ast {
            Ast::Subexpr { lhs, offset, .. } => (&mut **lhs, self.token_at(*offset) == b'.'),
            Ast::Projection { lhs, rhs, .. } => match &mut **lhs {
                Ast::ObjectValues { node, .. } => (&mut **node, true),
                subject => (subject, matches!(**rhs, Ast::Condition { .. })),
            },
            _ => return None,
        };
        (!self.is_implied(subject)).then_some((subject, is_dot_or_filter))
    }
}

fn steps(node: Node) -> Vec<Node> {
    match node {
        Node::Chain(steps) => steps.into_vec(),
        step => vec![step],
    }
}

fn operator(comparator: &Comparator) -> Operator {
    match comparator {
        Comparator::Equal => Operator::Equal,
        Comparator::NotEqual => Operator::NotEqual,
        Comparator::LessThan => Operator::Less,
        Comparator::LessThanEqual => Operator::LessOrEqual,
        Comparator::GreaterThan => Operator::Greater,
        Comparator::GreaterThanEqual => Operator::GreaterOrEqual,
    }
}

fn misplaced(offset: usize) -> SyntaxError {
    SyntaxError {
        message: "expected an expression".to_owned(),
        offset,
    }
}
