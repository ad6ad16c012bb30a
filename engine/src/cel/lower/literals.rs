//! Lists, maps and objects that are written out.

use super::{Lowered, Lowering, Typed};
use crate::cel::node::{Constant, Item, Node};
use crate::cel::syntax::{Kind, Syntax};
use crate::cel::{Type, Val};
use crate::{Arena, Document, Value};

impl<'s> Lowering<'s> {
    pub(super) fn list(&mut self, items: &'s [Item<Syntax>]) -> Lowered {
        let mut common = None;
        Ok(list_of(
            items
                .iter()
                .map(|item| self.item(item, &mut common))
                .collect::<Lowered<_>>()?,
        ))
    }

    pub(super) fn map(&mut self, entries: &'s [(Syntax, Item<Syntax>)]) -> Lowered {
        let mut keys = None;
        let mut values = None;
        let mut lowered = Vec::new();
        for (key, value) in entries {
            lowered.push((self.alike(key, &mut keys)?, self.item(value, &mut values)?));
        }
        Ok((map_of(lowered), Type::Map))
    }

    /// Lowers `Object{…}`, `Object.spec{…}` or `JSONPatch{…}` to a map, whose values may differ in
    /// type.
    pub(super) fn object(
        &mut self,
        syntax: &Syntax,
        name: &str,
        fields: &'s [(Syntax, Item<Syntax>)],
    ) -> Lowered {
        let is_patch = name == "JSONPatch";
        if !is_patch && name != "Object" && !name.starts_with("Object.") {
            return Err(syntax.undeclared(name));
        }
        let mut lowered = Vec::new();
        for (key, value) in fields {
            let (field, _) = self.lower(key)?;
            let wanted = match field.as_text().unwrap_or_default() {
                "op" | "path" | "from" if is_patch => Type::String,
                other if is_patch && other != "value" => {
                    return Err(key.error(format!("undefined field '{other}'")));
                }
                _ => Type::Dyn,
            };
            let Item { value, optional } = value;
            let value = self.lower_as(value, if *optional { Type::Optional } else { wanted })?;
            lowered.push((
                field,
                Item {
                    value,
                    optional: *optional,
                },
            ));
        }
        Ok((map_of(lowered), Type::Dyn))
    }

    /// Lowers an item of a list, or a value of a map.
    fn item(&mut self, item: &'s Item<Syntax>, common: &mut Option<Type>) -> Lowered<Item<Node>> {
        let value = if item.optional {
            self.lower_as(&item.value, Type::Optional)?
        } else {
            self.alike(&item.value, common)?
        };
        Ok(Item {
            value,
            optional: item.optional,
        })
    }

    /// Lowers one member of a literal, and checks that it has the type of the earlier ones, as
    /// Kubernetes demands. `common` remembers that type.
    fn alike(&mut self, syntax: &'s Syntax, common: &mut Option<Type>) -> Lowered<Node> {
        let (node, found) = self.lower(syntax)?;
        let certain = if found == Type::Dyn {
            self.is_surely_dyn(syntax)
        } else {
            found != Type::Null
        };
        if certain && !self.mixed && *common.get_or_insert(found) != found {
            return Err(syntax.unexpected(common.unwrap_or(found), found));
        }
        Ok(node)
    }

    /// Whether cel-go also gives this expression the type `dyn`, which in a literal does not mix
    /// with other types. For other expressions cel-go may know more than we do, such as the type of
    /// a list's items.
    fn is_surely_dyn(&self, syntax: &Syntax) -> bool {
        match &syntax.kind {
            Kind::Call {
                target: None, name, ..
            } => name == "dyn",
            Kind::Select(operand, _) => self.is_surely_dyn(operand),
            _ => self.is_top_level(syntax, "object") || self.is_top_level(syntax, "oldObject"),
        }
    }
}

/// Makes a list node, which is a constant if every item is.
pub(super) fn list_of(items: Vec<Item<Node>>) -> Typed {
    let constant = Document::build(|arena| {
        let values: Option<Vec<_>> = items
            .iter()
            .map(|item| json_constant(arena, item))
            .collect();
        values.map(|values| arena.list(&values)).ok_or(())
    });
    let node = match constant {
        Ok(list) => Node::Constant(Constant::Json(list)),
        Err(()) => Node::List(items.into()),
    };
    (node, Type::List)
}

/// Makes a map node, which is a constant if every key and value is.
fn map_of(entries: Vec<(Node, Item<Node>)>) -> Node {
    let constant = Document::build(|arena| {
        let entry = |(key, item): &(Node, _)| {
            Some((arena.str(key.as_text()?), json_constant(arena, item)?))
        };
        entries
            .iter()
            .map(entry)
            .collect::<Option<Vec<_>>>()
            .map(|entries| arena.map(&entries))
            .ok_or(())
    });
    match constant {
        Ok(map) => Node::Constant(Constant::Json(map)),
        Err(()) => Node::Map(entries.into()),
    }
}

/// The item's value, if it is a constant that JSON holds without changing its type.
fn json_constant<'a>(arena: &'a Arena, item: &Item<Node>) -> Option<Value<'a>> {
    let Item {
        value: Node::Constant(constant),
        optional: false,
    } = item
    else {
        return None;
    };
    match constant {
        Constant::Json(document) => Some(arena.copy(document.value())),
        Constant::Str(text) => Some(Value::Str(arena.str(text))),
        Constant::Scalar(scalar @ (Val::Null | Val::Bool(_) | Val::Int(_) | Val::Double(_))) => {
            scalar.to_value(arena).ok()
        }
        _ => None,
    }
}
