//! Parsing. No other file knows the `cel` crate.

use cel::common::ast::{ComprehensionExpr, EntryExpr, Expr, IdedEntryExpr, IdedExpr, LiteralValue};
use cel::parser::pratt_parser::{Lexer, PrattParser, TokenKind};
use cel::parser::{ParseError, ParseErrors};

use super::node::{Constant, Item};
use super::{CompileError, Val};

/// The longest expression. Kubernetes allows as many characters.
const MAX_SOURCE_BYTES: usize = 100_000;
/// The most brackets that may be open at once.
const MAX_BRACKETS: usize = 64;
/// The deepest tree. Each operator of a chain such as `a + b + c` or `a.b.c` is a level.
const MAX_TREE_DEPTH: usize = 250;

/// An expression as it was written: macros are calls like any other.
#[derive(Debug)]
pub(crate) struct Syntax {
    /// Identifies the node to [`offset_of`], which finds it in the source.
    pub(super) id: u64,
    pub(crate) kind: Kind,
}

/// The forms that an expression can have.
#[derive(Debug)]
pub(crate) enum Kind {
    Literal(Constant),
    Name(String),
    Select(Box<Syntax>, String),
    Has(Box<Syntax>, String),
    /// A call of a function, method or macro. Operators are calls too, named like `_+_`.
    Call {
        target: Option<Box<Syntax>>,
        name: String,
        arguments: Vec<Syntax>,
    },
    List(Vec<Item<Syntax>>),
    Map(Vec<(Syntax, Item<Syntax>)>),
    /// `Name{field: value}`, whose keys are string literals.
    Struct(String, Vec<(Syntax, Item<Syntax>)>),
}

impl Syntax {
    /// The string, if the expression is nothing but a string literal.
    pub(super) fn as_text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Literal(Constant::Str(text)) => Some(text),
            _ => None,
        }
    }

    /// The dotted name, such as `math.abs`, if the expression is nothing but one.
    pub(super) fn qualified_name(&self) -> Option<String> {
        match &self.kind {
            Kind::Name(name) => Some(name.trim_start_matches('.').to_owned()),
            Kind::Select(operand, field) => Some(format!("{}.{field}", operand.qualified_name()?)),
            _ => None,
        }
    }
}

/// Parses an expression, unless it is too long or too deeply nested.
pub(crate) fn parse(source: &str) -> Result<Syntax, CompileError> {
    check_size(source)?;
    let tree = run_parser(source).map_err(|errors| syntax_error(source, errors.errors.first()))?;
    convert(&tree).ok_or_else(|| syntax_error(source, None))
}

/// Finds the byte offset in `source` of the node with this `id`.
pub(super) fn offset_of(source: &str, id: u64) -> usize {
    // The parser gives positions only with an error, so we make one, after the last node.
    let errors = run_parser(&format!("{source}\n)"))
        .err()
        .map(|errors| errors.errors)
        .unwrap_or_default();
    let span = errors
        .iter()
        .find_map(|error| error.source_info.as_ref()?.offset_for(id));
    span.map_or(0, |(start, _)| start as usize)
}

fn run_parser(source: &str) -> Result<IdedExpr, ParseErrors> {
    let parser = PrattParser::new()
        .enable_optional_syntax(true)
        .enable_ident_escape_syntax(true);
    parser.enable_variadic_operator_asts(true).parse(source)
}

/// Converts the parser's error, which has a line and a column, to one with a byte offset.
fn syntax_error(source: &str, error: Option<&ParseError>) -> CompileError {
    let Some(ParseError {
        msg,
        pos: (line, column),
        ..
    }) = error
    else {
        return CompileError {
            message: "Syntax error".into(),
            offset: 0,
        };
    };
    let before = |position: isize| usize::try_from(position - 1).unwrap_or(0);
    let line_start: usize = source
        .split_inclusive('\n')
        .take(before(*line))
        .map(str::len)
        .sum();
    CompileError {
        message: msg.clone(),
        offset: source.floor_char_boundary(line_start + before(*column)),
    }
}

/// An upper bound on the depth of what has been read inside one pair of brackets.
#[derive(Default)]
struct Level {
    /// The deepest of the items before the last comma.
    items: usize,
    conditionals: usize,
    /// The deepest of this item's finished terms, which `&&`, `||`, `?` and `:` separate.
    terms: usize,
    operators: usize,
    /// The deepest of this term's finished operands.
    operands: usize,
    operand: usize,
}

impl Level {
    fn term_depth(&self) -> usize {
        self.terms
            .max(self.operators + self.operands.max(self.operand))
    }

    fn depth(&self) -> usize {
        self.items.max(self.conditionals + self.term_depth())
    }

    /// Updates the bound with one token that is not a bracket.
    fn read(&mut self, token: TokenKind) {
        use TokenKind::*;
        match token {
            TokComma => {
                *self = Level {
                    items: self.depth(),
                    ..Level::default()
                }
            }
            TokLogicalAnd | TokLogicalOr | TokColon => {
                let conditionals = self.conditionals + usize::from(token == TokColon);
                *self = Level {
                    items: self.items,
                    conditionals,
                    terms: self.term_depth(),
                    ..Level::default()
                };
            }
            TokDot | TokQuestion | TokExclamation => self.operand += 1,
            TokPlus | TokMinus | TokAsterisk | TokSlash | TokPercent | TokIn | TokEqualEqual
            | TokExclamationEqual | TokLess | TokLessEqual | TokGreater | TokGreaterEqual => {
                self.operands = self.operands.max(std::mem::take(&mut self.operand));
                self.operators += 1;
            }
            _ => {}
        }
    }
}

/// Refuses an expression that would overflow the stack of the parser or of a walk over its tree. It
/// looks only at tokens, so it is safe on any input.
fn check_size(source: &str) -> Result<(), CompileError> {
    let refuse = |offset, limit, unit| {
        Err(CompileError {
            message: format!("the expression is over the limit of {limit} {unit}"),
            offset,
        })
    };
    if source.len() > MAX_SOURCE_BYTES {
        return refuse(0, MAX_SOURCE_BYTES, "bytes");
    }
    let mut lexer = Lexer::new(source);
    let mut level = Level::default();
    let mut outer = Vec::new();
    // The depth of the levels that are still open, which the parser's own recursion follows.
    let mut open_depth = 0;
    loop {
        let token = lexer.lex();
        match token.kind {
            TokenKind::TokEnd => return Ok(()),
            TokenKind::TokLeftParen | TokenKind::TokLeftBracket | TokenKind::TokLeftBrace => {
                open_depth += level.conditionals + level.operand;
                outer.push(std::mem::take(&mut level));
            }
            TokenKind::TokRightParen | TokenKind::TokRightBracket | TokenKind::TokRightBrace => {
                if let Some(parent) = outer.pop() {
                    open_depth -= parent.conditionals + parent.operand;
                    level = Level {
                        operand: parent.operand.max(level.depth()) + 1,
                        ..parent
                    };
                }
            }
            other => level.read(other),
        }
        if outer.len() > MAX_BRACKETS {
            return refuse(token.start, MAX_BRACKETS, "nested brackets");
        }
        if open_depth + level.depth() > MAX_TREE_DEPTH {
            return refuse(token.start, MAX_TREE_DEPTH, "nested operations");
        }
    }
}

/// Converts the parser's tree to ours. Returns `None` if it holds a node that we do not know.
fn convert(tree: &IdedExpr) -> Option<Syntax> {
    let boxed = |tree| convert(tree).map(Box::new);
    let kind = match &tree.expr {
        Expr::Unspecified => return None,
        Expr::Literal(value) => Kind::Literal(literal(value)),
        Expr::Ident(name) => Kind::Name(name.clone()),
        Expr::Select(select) if select.test => {
            Kind::Has(boxed(&select.operand)?, select.field.clone())
        }
        Expr::Select(select) => Kind::Select(boxed(&select.operand)?, select.field.clone()),
        Expr::Call(call) => Kind::Call {
            target: match &call.target {
                Some(target) => Some(boxed(target)?),
                None => None,
            },
            name: call.func_name.clone(),
            arguments: call.args.iter().map(convert).collect::<Option<_>>()?,
        },
        Expr::List(list) => {
            let optional = |at| list.optional_indices.binary_search(&at).is_ok();
            let item = |(at, value)| {
                Some(Item {
                    value: convert(value)?,
                    optional: optional(at),
                })
            };
            Kind::List(
                list.elements
                    .iter()
                    .enumerate()
                    .map(item)
                    .collect::<Option<_>>()?,
            )
        }
        Expr::Map(map) => Kind::Map(map.entries.iter().map(entry).collect::<Option<_>>()?),
        Expr::Struct(object) => Kind::Struct(
            object.type_name.clone(),
            object.entries.iter().map(entry).collect::<Option<_>>()?,
        ),
        Expr::Comprehension(comprehension) => macro_call(tree.id, comprehension)?,
    };
    Some(Syntax { id: tree.id, kind })
}

fn literal(value: &LiteralValue) -> Constant {
    match value {
        LiteralValue::Null => Constant::Scalar(Val::Null),
        LiteralValue::Boolean(flag) => Constant::Scalar(Val::Bool(*flag.inner())),
        LiteralValue::Int(number) => Constant::Scalar(Val::Int(*number.inner())),
        LiteralValue::UInt(number) => Constant::Scalar(Val::Uint(*number.inner())),
        LiteralValue::Double(number) => Constant::Scalar(Val::Double(*number.inner())),
        LiteralValue::String(text) => Constant::Str(text.inner().into()),
        LiteralValue::Bytes(bytes) => Constant::Bytes(bytes.inner().into()),
    }
}

/// Converts one entry of a map or field of a struct.
fn entry(entry: &IdedEntryExpr) -> Option<(Syntax, Item<Syntax>)> {
    let (key, value, optional) = match &entry.expr {
        EntryExpr::MapEntry(entry) => (convert(&entry.key)?, &entry.value, entry.optional),
        EntryExpr::StructField(field) => {
            let kind = Kind::Literal(Constant::Str(field.field.as_str().into()));
            (Syntax { id: entry.id, kind }, &field.value, field.optional)
        }
    };
    Some((
        key,
        Item {
            value: convert(value)?,
            optional,
        },
    ))
}

/// Recovers the macro call that the parser expanded into this comprehension. `filter(x, p)` comes
/// back as `map(x, p, x)`, which means the same.
fn macro_call(id: u64, fold: &ComprehensionExpr) -> Option<Kind> {
    fn operands(tree: &IdedExpr) -> &[IdedExpr] {
        match &tree.expr {
            Expr::Call(call) => &call.args,
            Expr::List(list) => &list.elements,
            _ => &[],
        }
    }
    let (name, parts) = match (&fold.accu_init.expr, operands(&fold.loop_step)) {
        (Expr::Literal(LiteralValue::Boolean(all)), [_, test]) => {
            (if **all { "all" } else { "exists" }, vec![test])
        }
        (Expr::Literal(_), [test, _, _]) => ("exists_one", vec![test]),
        (Expr::List(_), [_, appended]) => ("map", vec![operands(appended).first()?]),
        (Expr::List(_), [test, step, _]) => {
            ("map", vec![test, operands(operands(step).last()?).first()?])
        }
        _ => return None,
    };
    let variable = Some(Syntax {
        id,
        kind: Kind::Name(fold.iter_var.clone()),
    });
    let arguments = [variable]
        .into_iter()
        .chain(parts.into_iter().map(convert))
        .collect::<Option<_>>()?;
    Some(Kind::Call {
        target: Some(Box::new(convert(&fold.iter_range)?)),
        name: name.into(),
        arguments,
    })
}
