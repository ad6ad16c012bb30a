//! Calls of library functions.

use super::literals::list_of;
use super::{Lowered, Lowering, Typed};
use crate::cel::library::{self, Function};
use crate::cel::node::{Constant, Invocation, Item, Node};
use crate::cel::syntax::Syntax;
use crate::cel::timestamp::Timestamp;
use crate::cel::{Type, Val};
use crate::go;

impl<'s> Lowering<'s> {
    /// Lowers a call of a function, or of a method of `target`.
    pub(super) fn call(
        &mut self,
        syntax: &Syntax,
        target: Option<&'s Syntax>,
        name: &str,
        arguments: &'s [Syntax],
    ) -> Lowered {
        // `math.abs(x)` is a function with a dot in its name, even where `math` is a variable.
        let qualified = target
            .and_then(Syntax::qualified_name)
            .map(|prefix| format!("{prefix}.{name}"));
        let (target, name) = match &qualified {
            Some(qualified) if library::overloads(self.env, qualified).next().is_some() => {
                (None, qualified.as_str())
            }
            _ => (target, name),
        };
        let mut lowered = Vec::new();
        if let Some(target) = target {
            lowered.push(self.receiver(syntax, target, name)?);
        }
        // Check the name before the arguments: those of a misspelt macro do not compile either.
        if library::overloads(self.env, name).next().is_none() {
            return Err(self.unknown_function(syntax, name, target.is_some()));
        }
        let outer_mixed = self.mixed;
        self.mixed |= name == "format";
        for argument in arguments {
            lowered.push(self.lower(argument)?);
        }
        self.mixed = outer_mixed;
        if matches!(name, "math.greatest" | "math.least") && lowered.len() > 1 {
            if let Some((_, other)) = lowered
                .iter()
                .find(|(_, known)| *known != Type::Dyn && !known.is_number())
            {
                return Err(syntax.no_overload(name, &[*other]));
            }
            lowered = vec![list_of(
                lowered
                    .into_iter()
                    .map(|(value, _)| Item {
                        value,
                        optional: false,
                    })
                    .collect(),
            )];
        }
        self.invoke(syntax, name, target.is_some(), lowered)
    }

    /// Lowers the receiver of a method. If that is no variable but a library, such as `resource`,
    /// then the mistake is in the function's name, and the error says so.
    fn receiver(&mut self, call: &Syntax, target: &'s Syntax, method: &str) -> Lowered {
        self.lower(target).map_err(|error| {
            target
                .qualified_name()
                .and_then(|library| self.unknown_library_function(call, &library, method))
                .unwrap_or(error)
        })
    }

    /// Chooses the overloads that fit arguments which are already lowered, and checks those that
    /// are constants.
    pub(super) fn invoke(
        &mut self,
        syntax: &Syntax,
        name: &str,
        method: bool,
        arguments: Vec<Typed>,
    ) -> Lowered {
        let (arguments, types): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        let mut candidates: Vec<&Function> = library::overloads(self.env, name).collect();
        candidates.retain(|function| {
            function.method == method && function.accepts(types.iter().copied())
        });
        let result = candidates
            .iter()
            .map(|function| function.result)
            .reduce(Type::or);
        let result = result.ok_or_else(|| syntax.no_overload(name, &types))?;
        if let Some(constant) = time_literal(name, &arguments) {
            let constant =
                constant.ok_or_else(|| syntax.error(format!("invalid {name} argument")))?;
            return Ok((Node::Constant(Constant::Scalar(constant)), result));
        }
        let pattern = candidates
            .iter()
            .find_map(|function| arguments.get(function.pattern?)?.as_text());
        let regex = pattern.map(go::regex::compile).transpose();
        let regex =
            regex.map_err(|error| syntax.error(format!("invalid {name} argument: {error}")))?;
        if let Some(need) = library::need(
            library::declared_name(name),
            &arguments,
            &types,
            self.env.namespaced,
        ) {
            self.need(need);
        }
        Ok((
            Node::Call(Box::new(Invocation {
                candidates,
                arguments,
                regex,
            })),
            result,
        ))
    }
}

/// Evaluates `duration` or `timestamp` of a string literal at compile time. The outer `None` means
/// that this is another call, and the inner one that the literal is invalid.
fn time_literal(name: &str, arguments: &[Node]) -> Option<Option<Val<'static>>> {
    let text = arguments.first()?.as_text()?;
    match name {
        "duration" => Some(go::duration::parse(text).map(Val::Duration)),
        "timestamp" => Some(Timestamp::parse(text).map(Val::Timestamp)),
        _ => None,
    }
}
