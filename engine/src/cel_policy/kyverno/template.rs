//! `generate[].template`: objects written as YAML, in which `(( … ))` may hold CEL.

use rustc_hash::FxHashMap;

use super::placeholders::{self, Piece};
use crate::cel::{Error, Scope};
use crate::cel_policy::compiler::{Code, Compiler};
use crate::policy::{Node, Parsed};
use crate::{Arena, Document, PolicyError, Value, go, yaml};

/// A compiled template.
pub(super) struct ObjectTemplate {
    /// The YAML documents as they were written.
    documents: Vec<Document>,
    /// Each string of the documents that has placeholders or escapes, cut into its pieces.
    computed: FxHashMap<String, Vec<Piece<Code>>>,
}

impl ObjectTemplate {
    pub(super) fn read(node: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        node.expect_fields("value interpolate")?;
        let interpolates = node
            .field("interpolate")
            .one_of(&[("cel", true), ("none", false)])?;
        let field = node.field("value");
        let text = field.required_str()?;
        let mut template = ObjectTemplate {
            documents: Vec::new(),
            computed: FxHashMap::default(),
        };
        for range in yaml::documents(text) {
            let start = range.start;
            let document =
                Document::build(|arena| yaml::read_template(arena, arena.str(&text[range])))
                    .map_err(|error| field.error(error.message).at_offset(start + error.offset))?;
            let root = document.value();
            if root.is_null() {
                continue;
            }
            if interpolates == Some(true) {
                template.compile_strings(root, &field, compiler)?;
            }
            if root.as_map().is_none() && !template.is_one_placeholder(root) {
                let message = "each document must be a map that describes an object";
                return Err(field.error(message).at_offset(start));
            }
            template.documents.push(document);
        }
        if template.documents.is_empty() {
            return Err(field.error("the template holds no YAML document"));
        }
        Ok(template)
    }

    /// Compiles the placeholders of every string under `value`. `field` holds the template's text.
    fn compile_strings(
        &mut self,
        value: Value<'_>,
        field: &Node<'_>,
        compiler: &mut Compiler,
    ) -> Parsed<()> {
        for item in value.items() {
            self.compile_strings(*item, field, compiler)?;
        }
        for (key, child) in value.entries() {
            if placeholders::has_placeholder(key) {
                let message = "a key cannot hold `(( ))`; compute the whole map in one placeholder";
                return Err(pointing_at(key, field, field.error(message)));
            }
            self.compile_strings(*child, field, compiler)?;
        }
        if let Value::Str(text) = value
            && text.contains(placeholders::OPEN)
            && !self.computed.contains_key(text)
        {
            let pieces = compile_string(text, field, compiler)?;
            self.computed.insert(text.to_owned(), pieces);
        }
        Ok(())
    }

    fn is_one_placeholder(&self, value: Value<'_>) -> bool {
        matches!(self.pieces_of(value), Some([Piece::Placeholder(_)]))
    }

    fn pieces_of(&self, value: Value<'_>) -> Option<&[Piece<Code>]> {
        self.computed.get(value.as_str()?).map(Vec::as_slice)
    }

    /// Makes the objects, one for each document.
    pub(super) fn render<'a>(
        &'a self,
        arena: &'a Arena,
        scope: &Scope<'_, 'a>,
    ) -> Result<&'a [Value<'a>], Error<'a>> {
        let mut objects = arena.vec();
        for document in &self.documents {
            let object = self.fill(document.value(), arena, scope)?;
            if object.as_map().is_none() {
                return Err(Error::Failed(arena.format(format_args!(
                    "expected a map that describes an object, found {}",
                    object.type_name()
                ))));
            }
            objects.push(object);
        }
        Ok(objects.into_bump_slice())
    }

    /// Copies a part of a document, with each placeholder replaced by its value.
    fn fill<'a>(
        &'a self,
        value: Value<'a>,
        arena: &'a Arena,
        scope: &Scope<'_, 'a>,
    ) -> Result<Value<'a>, Error<'a>> {
        match value {
            Value::List(items) => {
                let mut filled = arena.vec();
                for item in items {
                    filled.push(self.fill(*item, arena, scope)?);
                }
                Ok(Value::List(filled.into_bump_slice()))
            }
            Value::Map(map) => {
                let mut filled = arena.vec();
                for (key, child) in map.entries() {
                    filled.push((*key, self.fill(*child, arena, scope)?));
                }
                Ok(arena.map(&filled))
            }
            _ => match self.pieces_of(value) {
                None => Ok(value),
                Some([Piece::Placeholder(code)]) => code.json(arena, scope),
                Some(pieces) => join(pieces, arena, scope).map(Value::Str),
            },
        }
    }
}

/// Cuts one string into pieces, and compiles its placeholders.
fn compile_string(
    text: &str,
    field: &Node<'_>,
    compiler: &mut Compiler,
) -> Parsed<Vec<Piece<Code>>> {
    let pieces = placeholders::split(text)
        .map_err(|error| pointing_at(text, field, field.error(error.to_string())))?;
    let mut compiled = Vec::new();
    for piece in pieces {
        compiled.push(match piece {
            Piece::Text(text) => Piece::Text(text),
            Piece::Placeholder(source) => {
                let code = compiler.compile_text(field, source.to_owned(), &[]);
                Piece::Placeholder(code.map_err(|error| pointing_at(source, field, error))?)
            }
        });
    }
    Ok(compiled)
}

/// Moves an error in `part` to where that stands in the template's text. YAML's escapes and line
/// folding may have changed it, and then the error points at the field.
fn pointing_at(part: &str, field: &Node<'_>, error: PolicyError) -> PolicyError {
    let start = field.value().as_str().and_then(|text| text.find(part));
    PolicyError {
        offset: start.map(|start| start + error.offset.unwrap_or(0)),
        ..error
    }
}

/// Joins text and placeholders into one string. Each placeholder must give a scalar.
fn join<'a>(
    pieces: &'a [Piece<Code>],
    arena: &'a Arena,
    scope: &Scope<'_, 'a>,
) -> Result<&'a str, Error<'a>> {
    let mut joined = String::new();
    for piece in pieces {
        match piece {
            Piece::Text(text) => joined.push_str(text),
            Piece::Placeholder(code) => match code.json(arena, scope)? {
                found @ (Value::Null | Value::List(_) | Value::Map(_)) => {
                    return Err(Error::Failed(arena.format(format_args!(
                        "`(( {} ))` is part of a string, so it must give a string, a number or a \
                         boolean, not {}",
                        code.source,
                        found.type_name()
                    ))));
                }
                scalar => joined.push_str(&go::fmt::value(scalar)),
            },
        }
    }
    Ok(arena.str(&joined))
}
