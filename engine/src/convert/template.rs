//! Strings and values with `{{ }}` variables in them.
//!
//! Kyverno substitutes text and then parses the result, be it JMESPath, YAML or a pattern. To do
//! that ahead of time, each variable is replaced by a placeholder word, which survives parsing.

use super::expr::{Expr, add, and, text};
use super::scope::Scope;
use super::term::Term;
use super::types::{Class, Type};
use super::{Unsupported, query, time_span};
use crate::Value;
use crate::classic::template::variable_spans;
use crate::policy::{Node, Parsed};

const OPEN: &str = "zzVariable";
const CLOSE: &str = "zz";

/// A text whose variables have been replaced by placeholders.
#[derive(Default)]
pub(super) struct Spliced {
    pub(super) text: String,
    /// The value of each placeholder.
    pub(super) values: Vec<Term>,
}

/// The placeholder for the value at `index`.
pub(super) fn placeholder(index: usize) -> String {
    format!("{OPEN}{index}{CLOSE}")
}

pub(super) fn has_placeholder(text: &str) -> bool {
    text.contains(OPEN)
}

impl Scope<'_> {
    /// Converts the variables of `source`, the innermost first.
    pub(super) fn splice(&self, source: &str) -> Result<Spliced, Unsupported> {
        if has_placeholder(source) {
            return Err(Unsupported::new(
                format!("the converter reserves the word `{OPEN}`"),
                "use another",
            ));
        }
        let mut spliced = Spliced {
            text: source.replace("\\$(", "$("),
            values: Vec::new(),
        };
        while let Some(span) = { variable_spans(&spliced.text).next() } {
            let inner = spliced.text[span.start + 2..span.end - 2].trim();
            let inner = inner.strip_prefix('-').map_or(inner, str::trim_start);
            if inner == "@" {
                return Err(Unsupported::new(
                    "`{{ @ }}` is not converted",
                    "name the field, as in `request.object.spec.x`",
                ));
            }
            let mut value = query::search(inner, &spliced, None, self)?;
            if self.is_for_message {
                value = for_message(value);
            }
            spliced
                .text
                .replace_range(span, &placeholder(spliced.values.len()));
            spliced.values.push(value);
        }
        spliced.text = spliced.text.replace("\\{{", "{{");
        Ok(spliced)
    }

    /// Converts a string. One that is a single variable has that variable's type.
    pub(super) fn text(&self, source: &str) -> Result<Term, Unsupported> {
        let spliced = self.splice(source)?;
        spliced.resolve(&spliced.text)
    }

    /// Converts a string whose result must be text.
    pub(super) fn string(&self, node: &Node<'_>) -> Parsed<Term> {
        self.text(node.str()?)
            .and_then(|term| term.spliced())
            .map_err(|error| error.at(node))
    }

    /// Converts any value of a policy.
    pub(super) fn template(&self, node: &Node<'_>) -> Parsed<Term> {
        self.value(node.value()).map_err(|error| error.at(node))
    }

    pub(super) fn value(&self, value: Value<'_>) -> Result<Term, Unsupported> {
        structured(value, &|source| self.text(source))
    }
}

/// A value as a message shows it: blank if it is absent, and a list without escapes.
fn for_message(mut value: Term) -> Term {
    for case in &mut value.cases {
        *case = time_span::unwrapped(case);
        if case.of.class == Class::List && case.of.item().class == Class::Text {
            case.of = Type::list_of(Type::name());
        }
    }
    value.or(Term::new(text(""), Type::name()))
}

/// Converts lists and maps, and gives their strings to `string`.
pub(super) fn structured(
    value: Value<'_>,
    string: &dyn Fn(&str) -> Result<Term, Unsupported>,
) -> Result<Term, Unsupported> {
    match value {
        Value::Str(source) => string(source),
        Value::List(items) => {
            let items = items.iter().map(|item| structured(*item, string));
            Ok(Term::list(items.collect::<Result<_, _>>()?))
        }
        Value::Map(map) => {
            let mut entries = Vec::new();
            let mut conditions = Vec::new();
            for (key, child) in map.entries() {
                let key = string(key)?.spliced()?;
                let child = structured(*child, string)?;
                entries.push((key.single().value, child.or_else(Expr::Null)));
                conditions.extend([key.is_ok, child.is_ok]);
            }
            Ok(Term::new(Expr::Map(entries), Class::Map).requiring(and(conditions)))
        }
        scalar => Ok(Term::literal(scalar)),
    }
}

impl Spliced {
    /// The value that `piece` is the placeholder of, if it is one and nothing else.
    pub(super) fn whole(&self, piece: &str) -> Option<&Term> {
        let index = piece.strip_prefix(OPEN)?.strip_suffix(CLOSE)?;
        self.values.get(index.parse::<usize>().ok()?)
    }

    /// The value of a piece of the text. A lone placeholder keeps its value's type.
    pub(super) fn resolve(&self, piece: &str) -> Result<Term, Unsupported> {
        match self.whole(piece) {
            Some(value) => Ok(value.clone()),
            None => self.resolve_as_text(piece),
        }
    }

    /// The string that a piece of the text becomes.
    pub(super) fn resolve_as_text(&self, piece: &str) -> Result<Term, Unsupported> {
        let mut parts = piece.split(OPEN);
        let mut result = Term::literal(Value::Str(parts.next().unwrap_or_default()));
        for part in parts {
            let (index, rest) = part.split_once(CLOSE).unwrap_or(("", part));
            let value = index
                .parse()
                .ok()
                .and_then(|index: usize| self.values.get(index));
            let value = value.ok_or_else(|| {
                Unsupported::new("a variable is cut in two here", "simplify the text")
            })?;
            result = joined(
                joined(result, value.spliced()?),
                Term::literal(Value::Str(rest)),
            );
        }
        Ok(result)
    }
}

fn joined(left: Term, right: Term) -> Term {
    let first = left.single();
    let second = right.single();
    Term::new(add(first.value, second.value), first.of.either(&second.of))
        .requiring(and([left.is_ok, right.is_ok]))
}
