//! The calls that bind a variable or leave an argument unevaluated.

use super::{Lowered, Lowering};
use crate::cel::node::{Fold, Loop, Node};
use crate::cel::syntax::{Kind, Syntax};
use crate::cel::{Dialect, Type};

/// The macros that are written like methods.
pub(super) const MACROS: [&str; 14] = [
    "all",
    "exists",
    "exists_one",
    "existsOne",
    "filter",
    "map",
    "optFlatMap",
    "optMap",
    "or",
    "orValue",
    "sortBy",
    "transformList",
    "transformMap",
    "transformMapEntry",
];

impl<'s> Lowering<'s> {
    /// Lowers `target.name(arguments)`, which is a macro or else an ordinary call.
    pub(super) fn macro_or_call(
        &mut self,
        syntax: &Syntax,
        target: &'s Syntax,
        name: &str,
        arguments: &'s [Syntax],
    ) -> Lowered {
        let (fold, variables) = match (name, arguments) {
            ("or" | "orValue", [other]) => return self.fallback(name == "orValue", target, other),
            ("optMap" | "optFlatMap", [local, body]) => {
                return self.map_optional(name == "optMap", target, local, body);
            }
            ("bind", [local, value, body])
                if self.env.dialect == Dialect::Kyverno && self.is_top_level(target, "cel") =>
            {
                return self.bind(local, value, body);
            }
            ("all", [_, _] | [_, _, _]) => (Fold::All, arguments.len() - 1),
            ("exists", [_, _] | [_, _, _]) => (Fold::Exists, arguments.len() - 1),
            ("exists_one" | "existsOne", [_, _] | [_, _, _]) => {
                (Fold::ExistsOne, arguments.len() - 1)
            }
            ("map", [_, _] | [_, _, _]) => (Fold::List, 1),
            ("sortBy", [_, _]) => (Fold::SortBy, 1),
            ("transformList", [_, _, _] | [_, _, _, _]) => (Fold::List, 2),
            ("transformMap", [_, _, _] | [_, _, _, _]) => (Fold::Map, 2),
            ("transformMapEntry", [_, _, _] | [_, _, _, _]) => (Fold::MapEntries, 2),
            _ => return self.call(syntax, Some(target), name, arguments),
        };
        let (variables, parts) = arguments.split_at(variables);
        self.comprehension(fold, target, variables, parts)
    }

    /// Lowers `orValue` if `unwrap` is set, and otherwise `or`.
    fn fallback(&mut self, unwrap: bool, target: &'s Syntax, other: &'s Syntax) -> Lowered {
        let result = if unwrap { Type::Dyn } else { Type::Optional };
        let operands = Box::new([
            self.lower_as(target, Type::Optional)?,
            self.lower_as(other, result)?,
        ]);
        Ok((Node::Fallback { unwrap, operands }, result))
    }

    /// Lowers `optMap` if `wrap` is set, and otherwise `optFlatMap`.
    fn map_optional(
        &mut self,
        wrap: bool,
        target: &'s Syntax,
        local: &'s Syntax,
        body: &'s Syntax,
    ) -> Lowered {
        let target = self.lower_as(target, Type::Optional)?;
        self.declare(local, Type::Dyn)?;
        let body = self.lower_as(body, if wrap { Type::Dyn } else { Type::Optional })?;
        self.locals.pop();
        Ok((
            Node::MapOptional {
                wrap,
                operands: Box::new([target, body]),
            },
            Type::Optional,
        ))
    }

    /// Lowers `cel.bind(local, value, body)`.
    fn bind(&mut self, local: &'s Syntax, value: &'s Syntax, body: &'s Syntax) -> Lowered {
        let (value, known) = self.lower(value)?;
        self.declare(local, known)?;
        let (body, result) = self.lower(body)?;
        self.locals.pop();
        Ok((Node::Bind(Box::new([value, body])), result))
    }

    /// Lowers a macro that visits a list or a map. `parts` is the body, or a filter and the body.
    fn comprehension(
        &mut self,
        fold: Fold,
        target: &'s Syntax,
        variables: &'s [Syntax],
        parts: &'s [Syntax],
    ) -> Lowered {
        let (range, known) = self.lower(target)?;
        if !matches!(known, Type::Dyn | Type::List | Type::Map) {
            return Err(target.error(format!(
                "expression of type '{known}' cannot be range of a comprehension"
            )));
        }
        if let [first, second] = variables
            && first.qualified_name() == second.qualified_name()
        {
            return Err(second.error("duplicate variable name"));
        }
        let (body_type, result) = match fold {
            Fold::All | Fold::Exists | Fold::ExistsOne => (Type::Bool, Type::Bool),
            Fold::List | Fold::SortBy => (Type::Dyn, Type::List),
            Fold::Map => (Type::Dyn, Type::Map),
            Fold::MapEntries => (Type::Map, Type::Map),
        };
        let outer_locals = self.locals.len();
        let outer_size = self.size;
        for variable in variables {
            self.declare(variable, Type::Dyn)?;
        }
        let (filter, body) = match parts {
            [filter, body] => (
                Some(self.lower_as(filter, Type::Bool)?),
                self.lower_as(body, body_type)?,
            ),
            _ => (None, self.lower_as(&parts[0], body_type)?),
        };
        self.locals.truncate(outer_locals);
        let two_variables = variables.len() == 2;
        let cost = self.size - outer_size;
        Ok((
            Node::Loop(Box::new(Loop {
                fold,
                range,
                two_variables,
                filter,
                body,
                cost,
            })),
            result,
        ))
    }

    /// Brings a macro's variable into scope. The caller removes it again.
    fn declare(&mut self, local: &'s Syntax, known: Type) -> Lowered<()> {
        let Kind::Name(name) = &local.kind else {
            return Err(local.error("argument must be a simple name"));
        };
        self.locals.push((name, known));
        Ok(())
    }
}
