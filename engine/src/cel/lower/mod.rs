//! From syntax to nodes: names are resolved, and types are checked where they are certain.

mod calls;
mod literals;
mod macros;
mod operators;

use super::env::Uses;
use super::node::{Constant, Item, Node, Path};
use super::syntax::{self, Kind, Syntax};
use super::{CompileError, Env, Expression, Global, Type, Val};
use crate::Need;

/// How deep evaluation may recurse, through an expression and the variables that it reads.
const MAX_EVALUATION_DEPTH: usize = 500;

pub(super) fn compile(env: &Env, source: &str) -> Result<Expression, CompileError> {
    let tree = syntax::parse(source)?;
    let mut lowering = Lowering {
        env,
        locals: Vec::new(),
        uses: Uses::default(),
        depth: 0,
        size: 0,
        mixed: false,
    };
    match lowering.lower(&tree) {
        Ok((root, result)) => Ok(Expression {
            root,
            result,
            uses: lowering.uses,
        }),
        Err(Mistake { id, message }) => Err(CompileError {
            message,
            offset: syntax::offset_of(source, id),
        }),
    }
}

/// A [`CompileError`] whose place is still a node of the syntax.
struct Mistake {
    id: u64,
    message: String,
}

type Typed = (Node, Type);
type Lowered<T = Typed> = Result<T, Mistake>;

impl Syntax {
    fn mistake(&self, message: impl Into<String>) -> Mistake {
        Mistake {
            id: self.id,
            message: message.into(),
        }
    }

    fn undeclared(&self, name: &str) -> Mistake {
        self.mistake(format!("undeclared reference to '{name}'"))
    }

    fn unexpected(&self, wanted: Type, found: Type) -> Mistake {
        self.mistake(format!("expected type '{wanted}' but found '{found}'"))
    }

    fn no_overload(&self, name: &str, types: &[Type]) -> Mistake {
        let types = super::types::signature(types.iter().copied());
        self.mistake(format!(
            "found no matching overload for '{name}' applied to '({types})'"
        ))
    }
}

struct Lowering<'s> {
    env: &'s Env,
    /// The variables of the enclosing macros, innermost last.
    locals: Vec<(&'s str, Type)>,
    uses: Uses,
    depth: usize,
    /// The number of nodes so far.
    size: usize,
    /// Whether a list or map literal may mix types here.
    mixed: bool,
}

impl<'s> Lowering<'s> {
    fn lower(&mut self, syntax: &'s Syntax) -> Lowered {
        self.size += 1;
        self.depth += 1;
        self.uses.depth = self.uses.depth.max(self.depth);
        let lowered = match &syntax.kind {
            Kind::Literal(constant) => {
                Ok((Node::Constant(constant.clone()), constant.val().type_of()))
            }
            Kind::Name(name) => self.name(syntax, name),
            Kind::Select(operand, field) => self.select(syntax, operand, field),
            Kind::Has(operand, field) => self.has(syntax, operand, field),
            Kind::Call {
                target: None,
                name,
                arguments,
            } => self.operator_or_call(syntax, name, arguments),
            Kind::Call {
                target: Some(target),
                name,
                arguments,
            } => self.macro_or_call(syntax, target, name, arguments),
            Kind::List(items) => self.list(items),
            Kind::Map(entries) => self.map(entries),
            Kind::Struct(name, fields) => self.object(syntax, name, fields),
        };
        self.depth -= 1;
        lowered
    }

    fn lower_as(&mut self, syntax: &'s Syntax, wanted: Type) -> Lowered<Node> {
        let (node, found) = self.lower(syntax)?;
        if found.overlaps(wanted) {
            Ok(node)
        } else {
            Err(syntax.unexpected(wanted, found))
        }
    }

    fn local(&self, name: &str) -> Option<Typed> {
        let (distance, (_, known)) = self
            .locals
            .iter()
            .rev()
            .enumerate()
            .find(|(_, (local, _))| *local == name)?;
        Some((Node::Local(distance), *known))
    }

    /// Whether `syntax` is the top-level `name`, and no macro's variable that hides it.
    fn is_top_level(&self, syntax: &Syntax, name: &str) -> bool {
        matches!(&syntax.kind, Kind::Name(own) if own.trim_start_matches('.') == name && self.local(own).is_none())
    }

    fn name(&mut self, syntax: &Syntax, name: &str) -> Lowered {
        if let Some(local) = self.local(name) {
            return Ok(local);
        }
        let name = name.trim_start_matches('.');
        match self.env.global(name) {
            Some(global) => Ok(self.global(global)),
            None if name == "variables" => self.variables(syntax, |_| true),
            None => type_constant(name).ok_or_else(|| syntax.undeclared(name)),
        }
    }

    fn global(&mut self, global: Global) -> Typed {
        if global == Global::NamespaceObject {
            self.need(Need::own_namespace());
        }
        (
            Node::Global(global),
            if global == Global::Authorizer {
                Type::Authorizer
            } else {
                Type::Dyn
            },
        )
    }

    fn need(&mut self, need: Need) {
        if !self.uses.needs.contains(&need) {
            self.uses.needs.push(need);
        }
    }

    fn variable(&mut self, syntax: &Syntax, name: &str) -> Lowered {
        let defined = self
            .env
            .variables
            .iter()
            .enumerate()
            .rfind(|(_, (defined, _))| defined == name);
        let (index, (_, expression)) =
            defined.ok_or_else(|| syntax.mistake(format!("undefined field '{name}'")))?;
        expression
            .needs()
            .iter()
            .for_each(|need| self.need(need.clone()));
        self.uses.depth = self.uses.depth.max(self.depth + expression.uses.depth);
        if self.uses.depth > MAX_EVALUATION_DEPTH {
            let limit = format!("the limit of {MAX_EVALUATION_DEPTH} nested operations");
            return Err(syntax.mistake(format!(
                "the expression, with the variables that it reads, is over {limit}"
            )));
        }
        // Kubernetes forgets the type of a variable unless a schema could declare it.
        let declarable =
            expression.result.is_ordered() || matches!(expression.result, Type::List | Type::Map);
        Ok((
            Node::Variable(index),
            if declarable {
                expression.result
            } else {
                Type::Dyn
            },
        ))
    }

    /// A map of the `wanted` variables, for the rare uses of `variables` that are no plain selection.
    fn variables(&mut self, syntax: &Syntax, wanted: impl Fn(&str) -> bool) -> Lowered {
        let mut entries = Vec::new();
        for (name, _) in self.env.variables.iter().filter(|(name, _)| wanted(name)) {
            entries.push((
                Node::text(name),
                Item {
                    value: self.variable(syntax, name)?.0,
                    optional: false,
                },
            ));
        }
        Ok((Node::Map(entries.into()), Type::Dyn))
    }

    fn select(&mut self, syntax: &Syntax, operand: &'s Syntax, field: &str) -> Lowered {
        if self.is_top_level(operand, "variables") {
            return self.variable(syntax, field);
        }
        if field == "requestResource" && self.is_top_level(operand, "authorizer") {
            let authorizer = self.lower(operand)?;
            return self.invoke(syntax, "@requestResource", true, vec![authorizer]);
        }
        if matches!(field, "Timestamp" | "Duration" | "IP" | "CIDR")
            && let Some(constant) = syntax
                .qualified_name()
                .and_then(|name| type_constant(&name))
        {
            return Ok(constant);
        }
        let owner = self.owner_of(syntax, operand, field)?;
        Ok(step(
            owner,
            Item {
                value: Node::text(field),
                optional: false,
            },
        ))
    }

    fn has(&mut self, syntax: &Syntax, operand: &'s Syntax, field: &str) -> Lowered {
        let (owner, _) = self.owner_of(syntax, operand, field)?;
        Ok((Node::Has(into_path(owner), field.into()), Type::Bool))
    }

    /// Lowers something that must be able to have `field`.
    fn owner_of(&mut self, syntax: &Syntax, operand: &'s Syntax, field: &str) -> Lowered {
        if self.is_top_level(operand, "variables") {
            self.variable(syntax, field)?;
            return self.variables(syntax, |name| name == field);
        }
        let owner = self.lower(operand)?;
        if let Node::Global(global) = owner.0
            && let Some(fields) = global
                .fields()
                .filter(|fields| !fields.split(' ').any(|known| known == field))
        {
            return Err(syntax.mistake(format!(
                "undefined field '{field}'; there are {}",
                fields.replace(' ', ", ")
            )));
        }
        match owner {
            owner @ (_, Type::Dyn | Type::Map | Type::Optional) => Ok(owner),
            (_, other) => {
                Err(syntax.mistake(format!("type '{other}' does not support field selection")))
            }
        }
    }
}

fn type_constant(name: &str) -> Option<Typed> {
    Some((
        Node::Constant(Constant::Scalar(Val::Type(Type::named(name)?))),
        Type::Meta,
    ))
}

fn into_path(node: Node) -> Box<Path> {
    match node {
        Node::Path(path) => path,
        root => Box::new(Path {
            root,
            steps: Vec::new(),
        }),
    }
}

/// `owner` with one more field or index. After an optional step, every later one is optional.
fn step((owner, known): Typed, step: Item<Node>) -> Typed {
    let result = if step.optional || known == Type::Optional {
        Type::Optional
    } else {
        Type::Dyn
    };
    let mut path = into_path(owner);
    path.steps.push(step);
    (Node::Path(path), result)
}
