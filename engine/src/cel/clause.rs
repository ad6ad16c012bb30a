//! A boolean expression taken apart into clauses, each of which can be evaluated by itself.
//!
//! An ordinary evaluation never builds these. They serve to say why an expression is false.

use super::node::Node;
use super::syntax::{self, Kind, Syntax};
use super::{Env, lower};

/// How many clauses one expression is cut into. Variables can repeat each other without bound.
const MAX_CLAUSES: usize = 200;

/// A part of an expression that is true or false.
#[derive(Debug)]
pub(crate) struct Clause {
    pub(super) text: String,
    /// The text of its opposite.
    pub(super) negated_text: String,
    pub(super) node: Node,
    /// The fields and variables that it reads, outside any loop of its own.
    pub(super) operands: Vec<Operand>,
    pub(super) parts: Parts,
}

#[derive(Debug)]
pub(super) struct Operand {
    pub(super) text: String,
    pub(super) node: Node,
}

/// What a clause is made of.
#[derive(Debug)]
pub(super) enum Parts {
    /// Nothing that is worth showing by itself.
    None,
    /// `true` or `false`.
    Literal,
    /// `||` when `settled_by` is true, and `&&` when it is false.
    Logic {
        settled_by: bool,
        operands: Vec<Clause>,
    },
    Not(Box<Clause>),
    /// The test, and the two branches.
    Conditional(Box<[Clause; 3]>),
    Quantifier(Box<Quantifier>),
    /// The expression of a `variables.NAME`.
    Variable(Box<Clause>),
}

/// `exists` when `settled_by` is true, and `all` when it is false.
#[derive(Debug)]
pub(super) struct Quantifier {
    pub(super) settled_by: bool,
    pub(super) range: Node,
    /// The loop's variables: one, or two for the index or key and the value.
    pub(super) variables: Vec<String>,
    pub(super) body: Clause,
}

impl Clause {
    /// Takes apart an expression that `env` compiled.
    pub(crate) fn new(env: &Env, source: &str) -> Option<Self> {
        let mut splitter = Splitter {
            env,
            locals: Vec::new(),
            clauses: 0,
        };
        splitter.clause(&syntax::parse(source).ok()?)
    }

    /// Whether a loop is among its parts, at any depth.
    pub(super) fn has_quantifier(&self) -> bool {
        match &self.parts {
            Parts::None | Parts::Literal => false,
            Parts::Logic { operands, .. } => operands.iter().any(Clause::has_quantifier),
            Parts::Not(inner) | Parts::Variable(inner) => inner.has_quantifier(),
            Parts::Conditional(parts) => parts.iter().any(Clause::has_quantifier),
            Parts::Quantifier(_) => true,
        }
    }
}

struct Splitter<'e> {
    env: &'e Env,
    /// The variables of the enclosing loops, innermost last.
    locals: Vec<String>,
    /// How many clauses have been made so far.
    clauses: usize,
}

impl Splitter<'_> {
    fn clause(&mut self, syntax: &Syntax) -> Option<Clause> {
        self.clauses += 1;
        let parts = (self.clauses < MAX_CLAUSES).then(|| self.parts(syntax));
        let mut paths = Vec::new();
        gather_paths(syntax, &mut paths);
        Some(Clause {
            text: syntax.to_source(),
            negated_text: syntax.negated_source(),
            node: self.lower(syntax)?,
            operands: paths
                .into_iter()
                .filter_map(|it| self.operand(it))
                .collect(),
            parts: parts.flatten().unwrap_or(Parts::None),
        })
    }

    fn lower(&self, syntax: &Syntax) -> Option<Node> {
        lower::lower_within(self.env, syntax, &self.locals)
    }

    /// Compiles a path. The name of a library or of a type is none, and does not count.
    fn operand(&self, text: String) -> Option<Operand> {
        let node = self.lower(&syntax::parse(&text).ok()?)?;
        let is_data = matches!(node, Node::Path(_) | Node::Local(_) | Node::Variable(_));
        is_data.then_some(Operand { text, node })
    }

    fn parts(&mut self, syntax: &Syntax) -> Option<Parts> {
        let (target, name, arguments) = match &syntax.kind {
            Kind::Literal(_) => return Some(Parts::Literal),
            Kind::Select(..) => return self.variable(syntax),
            Kind::Call {
                target,
                name,
                arguments,
            } => (target, name.as_str(), arguments.as_slice()),
            _ => return None,
        };
        Some(match (target, name, arguments) {
            (None, "_&&_" | "_||_", _) => Parts::Logic {
                settled_by: name == "_||_",
                operands: arguments
                    .iter()
                    .map(|it| self.clause(it))
                    .collect::<Option<_>>()?,
            },
            (None, "!_", [operand]) => Parts::Not(Box::new(self.clause(operand)?)),
            (None, "_?_:_", [test, yes, no]) => Parts::Conditional(Box::new([
                self.clause(test)?,
                self.clause(yes)?,
                self.clause(no)?,
            ])),
            (Some(range), "all" | "exists", [variables @ .., body]) => Parts::Quantifier(Box::new(
                self.quantifier(name == "exists", range, variables, body)?,
            )),
            _ => return None,
        })
    }

    fn quantifier(
        &mut self,
        settled_by: bool,
        range: &Syntax,
        variables: &[Syntax],
        body: &Syntax,
    ) -> Option<Quantifier> {
        let range = self.lower(range)?;
        let variables: Vec<_> = variables
            .iter()
            .map(Syntax::qualified_name)
            .collect::<Option<_>>()?;
        let outer = self.locals.len();
        self.locals.extend_from_slice(&variables);
        let body = self.clause(body);
        self.locals.truncate(outer);
        Some(Quantifier {
            settled_by,
            range,
            variables,
            body: body?,
        })
    }

    /// Takes apart the expression of a variable, if `syntax` names one.
    fn variable(&mut self, syntax: &Syntax) -> Option<Parts> {
        let Node::Variable(index) = self.lower(syntax)? else {
            return None;
        };
        let definition = syntax::parse(self.env.variable_sources.get(index)?).ok()?;
        // The definition does not see the variables of the loops around its use.
        let locals = std::mem::take(&mut self.locals);
        let clause = self.clause(&definition);
        self.locals = locals;
        Some(Parts::Variable(Box::new(clause?)))
    }
}

/// Adds the text of each longest chain of fields in `syntax`, once. Those that start at the
/// variable of a loop inside `syntax` do not compile outside it, and drop out later.
fn gather_paths(syntax: &Syntax, paths: &mut Vec<String>) {
    let path = match &syntax.kind {
        Kind::Has(..) => {
            let text = syntax.to_source();
            text["has(".len()..text.len() - 1].to_owned()
        }
        _ if is_path(syntax) => syntax.to_source(),
        Kind::Select(owner, _) => return gather_paths(owner, paths),
        Kind::Call {
            target, arguments, ..
        } => {
            for operand in target.as_deref().into_iter().chain(arguments) {
                gather_paths(operand, paths);
            }
            return;
        }
        _ => return,
    };
    if !paths.contains(&path) {
        paths.push(path);
    }
}

fn is_path(syntax: &Syntax) -> bool {
    match &syntax.kind {
        Kind::Name(_) => true,
        Kind::Select(owner, _) => is_path(owner),
        Kind::Call {
            target: None,
            name,
            arguments,
        } => {
            matches!(name.as_str(), "_?._" | "_[_]" | "_[?_]")
                && arguments.first().is_some_and(is_path)
        }
        _ => false,
    }
}
