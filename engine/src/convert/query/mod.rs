//! JMESPath expressions.

mod functions;
mod images;
mod operators;
mod projection;
mod scalars;

pub(super) use images::full_reference;
pub(super) use projection::elements;

use super::Unsupported;
use super::expr::{Expr, Operator as Op, TRUE, and, binary, not, or};
use super::scope::Scope;
use super::template::{Spliced, has_placeholder, placeholder, structured};
use super::term::{Case, Term};
use super::types::Class;
use crate::jmespath::Expression;
use crate::jmespath::node::Node;

/// Marks a placeholder that stood between backticks, and so is a value and not a field's name.
const AS_VALUE: &str = "value_";
/// Marks a placeholder that stood between square brackets.
const AS_INDEX: &str = "index_";

/// Converts `source`, whose placeholders are those of `spliced`. Without a `focus`, its fields are
/// the variables of `scope`.
pub(super) fn search(
    source: &str,
    spliced: &Spliced,
    focus: Option<&Term>,
    scope: &Scope<'_>,
) -> Result<Term, Unsupported> {
    let mut source = scope.as_autogen_reads(source);
    for word in (0..spliced.values.len()).map(placeholder) {
        source = source.replace(&format!("`{word}`"), &format!("{AS_VALUE}{word}"));
        source = source.replace(&format!("[{word}]"), &format!(".{AS_INDEX}{word}"));
        if stands_bare(&source, &word) {
            return Err(Unsupported::new(
                "a variable becomes part of an expression, which is then known only at run time",
                "put the variable in quotes or backticks, or use `lookup()`",
            ));
        }
    }
    let expression = Expression::compile(&source).map_err(|error| {
        Unsupported::new(
            format!("the expression cannot be read before its variables have values: {error}"),
            "write it in CEL",
        )
    })?;
    let query = Query { scope, spliced };
    let steps = match &expression.root {
        Node::Chain(steps) => &steps[..],
        field @ Node::Field(_) => std::slice::from_ref(field),
        other => return query.node(other, focus),
    };
    let (mut term, is_found) = query.chain(steps, focus)?;
    if scope.is_for_message {
        return Ok(term);
    }
    // Along a plain chain a missing key is an error, as it is in CEL.
    for case in &mut term.cases {
        case.when = without_implied_tests(&case.when, &is_found);
    }
    Ok(term.requiring(is_found))
}

/// Drops each test of a conjunction that follows from `fact` and the tests before it.
fn without_implied_tests(tests: &Expr, fact: &Expr) -> Expr {
    let mut kept = TRUE;
    for test in tests.given(fact).conjuncts() {
        if test.given(&fact.given(&kept)) != TRUE {
            kept = and([kept, test]);
        }
    }
    kept
}

/// Whether `word` stands in `source` outside quotes, and without one of the marks above.
fn stands_bare(source: &str, word: &str) -> bool {
    let Some((before, _)) = source.split_once(word) else {
        return false;
    };
    let mut open_quote = None;
    for c in before.chars().filter(|c| "'\"`".contains(*c)) {
        match open_quote {
            None => open_quote = Some(c),
            Some(quote) if quote == c => open_quote = None,
            Some(_) => {}
        }
    }
    open_quote.is_none() && !before.ends_with(AS_VALUE) && !before.ends_with(AS_INDEX)
}

/// The conversion of one expression.
struct Query<'q> {
    scope: &'q Scope<'q>,
    spliced: &'q Spliced,
}

impl Query<'_> {
    /// The node's value, where a missing key is null.
    fn node(&self, node: &Node, focus: Option<&Term>) -> Result<Term, Unsupported> {
        let current = || {
            focus.ok_or_else(|| {
                Unsupported::new(
                    "the expression reads all variables at once",
                    "name the one that you need",
                )
            })
        };
        let term = match node {
            Node::Current => current()?.clone(),
            Node::Field(key) => self.field(key, focus)?,
            Node::Index(index) => {
                current()?.then(|list| Ok(item_at(list, Expr::Int((*index).into()))))?
            }
            Node::Text(source) => self.spliced.resolve_as_text(source)?,
            Node::Literal(document) => structured(document.value(), &|source| {
                self.spliced.resolve_as_text(source)
            })?,
            Node::Chain(steps) => self.chain(steps, focus)?.0,
            Node::Binary(operator, sides) => self.binary(*operator, sides, focus)?,
            Node::Not(_) => {
                let test = self.test(node, focus)?;
                Term::new(test.holds, Class::Bool).requiring(test.is_ok)
            }
            Node::Project(projection) => self.project(projection, focus)?,
            Node::List(_) | Node::Map(_) => match focus {
                Some(focus) => {
                    focus.then(|case| self.selection(node, Some(&case.clone().into())))?
                }
                None => self.selection(node, None)?,
            },
            Node::Call(callee, arguments) => self.call(callee, arguments, focus)?,
            Node::Reference(_) => {
                return Err(Unsupported::new(
                    "`&` stands outside a function that takes it",
                    "remove it",
                ));
            }
        };
        for case in &term.cases {
            Unsupported::if_too_large(&case.when)?;
            Unsupported::if_too_large(&case.value)?;
        }
        Unsupported::if_too_large(&term.is_ok)?;
        Ok(term)
    }

    /// `[a, b]` or `{a: a, b: b}`.
    fn selection(&self, node: &Node, focus: Option<&Term>) -> Result<Term, Unsupported> {
        let Node::Map(entries) = node else {
            let items = if let Node::List(items) = node {
                &items[..]
            } else {
                &[]
            };
            return Ok(Term::list(
                items
                    .iter()
                    .map(|item| self.node(item, focus))
                    .collect::<Result<_, _>>()?,
            ));
        };
        let mut fields = Vec::new();
        let mut conditions = Vec::new();
        for (key, value) in entries {
            // `null` is a field's name to JMESPath, and authors rely on its being absent.
            let value = match value {
                Node::Field(word) if &**word == "null" => Term::NULL,
                other => self.node(other, focus)?,
            };
            fields.push((super::expr::text(&**key), value.or_else(Expr::Null)));
            conditions.push(value.is_ok);
        }
        Ok(Term::new(Expr::Map(fields), Class::Map).requiring(and(conditions)))
    }

    /// The value at the end of `steps`, and whether every key on the way is there.
    fn chain(&self, steps: &[Node], focus: Option<&Term>) -> Result<(Term, Expr), Unsupported> {
        let mut current = focus.cloned();
        let mut is_found = TRUE;
        for step in steps {
            let Some(parent) = current else {
                current = Some(self.node(step, None)?);
                continue;
            };
            let child = parent.then(|case| self.node(step, Some(&case.clone().into())))?;
            if matches!(step, Node::Field(key) if !key.starts_with(AS_INDEX)) {
                let is_map = parent.test(|case| {
                    Expr::Bool(matches!(
                        case.of.class,
                        Class::Map | Class::Any | Class::Image
                    ))
                });
                let has_key = or([not(is_map), child.is_present()]).given(&is_found);
                is_found = and([is_found, has_key]);
            }
            current = Some(child);
        }
        Ok((
            current.unwrap_or(Term::NULL),
            is_found.without_implied_presence(),
        ))
    }

    fn field(&self, key: &str, focus: Option<&Term>) -> Result<Term, Unsupported> {
        let marked = |mark| {
            key.strip_prefix(mark)
                .and_then(|word| self.spliced.whole(word))
        };
        if let Some(value) = marked(AS_VALUE) {
            return Ok(value.clone());
        }
        let Some(focus) = focus else {
            // Authors mean these as values, but they are the names of variables that nobody defines.
            let is_keyword = matches!(key, "null" | "true" | "false" | "");
            return if is_keyword {
                Ok(Term::NULL)
            } else {
                self.scope.variable(key)
            };
        };
        if let Some(index) = marked(AS_INDEX) {
            return Ok(focus
                .then(|list| Ok(item_at(list, index.single().value)))?
                .requiring(index.is_ok.clone()));
        }
        let computed = self.spliced.resolve_as_text(key)?;
        let found = focus.then(|parent| match parent.of.class {
            Class::Images | Class::ImageList | Class::Image => {
                images::field(parent, computed.single().value, self.scope)
            }
            Class::Map | Class::Any if has_placeholder(key) => {
                Ok(parent.entry(computed.single().value).into())
            }
            Class::Map | Class::Any => self.scope.field(parent, key),
            _ => Ok(Term::NULL),
        })?;
        Ok(found.requiring(computed.is_ok))
    }
}

/// The item at `index`, which counts from the end if it is a negative constant.
fn item_at(list: &Case, index: Expr) -> Term {
    match (list.of.class, &list.of.parts, &index) {
        (Class::List, Some(parts), Expr::Int(at @ 0..)) => {
            parts.get(*at as usize).cloned().unwrap_or(Term::NULL)
        }
        (Class::List | Class::Any, _, Expr::Int(back @ ..0)) => list
            .entry(binary(
                Op::Subtract,
                list.value.clone().size(),
                Expr::Int(-back),
            ))
            .into(),
        (Class::List | Class::Any, ..) => list.entry(index).into(),
        _ => Term::NULL,
    }
}
