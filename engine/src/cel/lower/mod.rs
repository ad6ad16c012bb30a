//! From syntax to nodes: names are resolved, and types are checked where they are certain.

mod calls;
mod literals;
mod macros;
mod operators;
mod unknown;

use super::env::Uses;
use super::node::{Constant, Item, Node, Path};
use super::syntax::{self, Kind, Syntax};
use super::{CompileError, Env, Expression, Global, Type, Val};
use crate::Need;

/// How deep evaluation may recurse, through an expression and the variables that it reads.
const MAX_EVALUATION_DEPTH: usize = 500;

/// Parses an expression and lowers it to nodes.
pub(super) fn compile(env: &Env, source: &str) -> Result<Expression, CompileError> {
    let tree = syntax::parse(source)?;
    let mut lowering = Lowering::new(env);
    match lowering.lower(&tree) {
        Ok((root, result)) => Ok(Expression {
            root,
            result,
            uses: lowering.uses,
        }),
        Err(LoweringError { id, message }) => Err(CompileError {
            message,
            offset: syntax::offset_of(source, id),
        }),
    }
}

/// Lowers a part of an expression that stands inside macros with these variables, innermost last.
pub(super) fn lower_within(env: &Env, syntax: &Syntax, locals: &[String]) -> Option<Node> {
    let mut lowering = Lowering::new(env);
    lowering
        .locals
        .extend(locals.iter().map(|name| (name.as_str(), Type::Dyn)));
    // The whole has been checked, and what surrounds the part may have allowed them.
    lowering.mixed = true;
    lowering.lower(syntax).ok().map(|(node, _)| node)
}

/// A [`CompileError`] that names a node of the syntax. Its byte offset is costly to find, so that
/// is done once, at the end.
struct LoweringError {
    id: u64,
    message: String,
}

/// A node, with what is known of its type.
type Typed = (Node, Type);
type Lowered<T = Typed> = Result<T, LoweringError>;

impl Syntax {
    fn error(&self, message: impl Into<String>) -> LoweringError {
        LoweringError {
            id: self.id,
            message: message.into(),
        }
    }

    fn undeclared(&self, name: &str) -> LoweringError {
        self.error(format!("undeclared reference to '{name}'"))
    }

    fn unexpected(&self, wanted: Type, found: Type) -> LoweringError {
        self.error(format!("expected type '{wanted}' but found '{found}'"))
    }

    fn no_overload(&self, name: &str, types: &[Type]) -> LoweringError {
        let types = super::types::signature(types.iter().copied());
        self.error(format!(
            "found no matching overload for '{name}' applied to '({types})'"
        ))
    }
}

/// The state of lowering one expression.
struct Lowering<'s> {
    env: &'s Env,
    /// The variables of the enclosing macros, innermost last.
    locals: Vec<(&'s str, Type)>,
    uses: Uses,
    /// How deep the node being lowered lies.
    depth: usize,
    /// The number of nodes so far.
    size: usize,
    /// Whether a list or map literal may mix types here.
    mixed: bool,
}

impl<'s> Lowering<'s> {
    fn new(env: &'s Env) -> Self {
        Lowering {
            env,
            locals: Vec::new(),
            uses: Uses::default(),
            depth: 0,
            size: 0,
            mixed: env.mixed_literals,
        }
    }

    /// Lowers one node of the syntax, and everything under it.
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

    /// Lowers an expression that must be able to have the `wanted` type.
    fn lower_as(&mut self, syntax: &'s Syntax, wanted: Type) -> Lowered<Node> {
        let (node, found) = self.lower(syntax)?;
        if found.overlaps(wanted) {
            Ok(node)
        } else {
            Err(syntax.unexpected(wanted, found))
        }
    }

    /// Resolves a name to the innermost macro variable that has it.
    fn local(&self, name: &str) -> Option<Typed> {
        let (distance, (_, known)) = self
            .locals
            .iter()
            .rev()
            .enumerate()
            .find(|(_, (local, _))| *local == name)?;
        Some((Node::Local(distance), *known))
    }

    /// Whether `syntax` is the top-level `name`, and not a macro's variable that hides it.
    fn is_top_level(&self, syntax: &Syntax, name: &str) -> bool {
        matches!(&syntax.kind, Kind::Name(own) if own.trim_start_matches('.') == name && self.local(own).is_none())
    }

    /// Resolves a bare name: a macro's variable, a top-level variable or a type.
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
        let known = if global == Global::Authorizer {
            Type::Authorizer
        } else {
            Type::Dyn
        };
        (Node::Global(global), known)
    }

    /// Records a lookup that the expression may make.
    fn need(&mut self, need: Need) {
        if !self.uses.needs.contains(&need) {
            self.uses.needs.push(need);
        }
    }

    /// Lowers `variables.NAME`, and takes over what its definition uses.
    fn variable(&mut self, syntax: &Syntax, name: &str) -> Lowered {
        let defined = self
            .env
            .variables
            .iter()
            .enumerate()
            .rfind(|(_, (defined, _))| defined == name);
        let (index, (_, expression)) =
            defined.ok_or_else(|| syntax.error(format!("undefined field '{name}'")))?;
        for need in expression.needs() {
            self.need(need.clone());
        }
        self.uses.depth = self.uses.depth.max(self.depth + expression.uses.depth);
        if self.uses.depth > MAX_EVALUATION_DEPTH {
            let limit = format!("the limit of {MAX_EVALUATION_DEPTH} nested operations");
            return Err(syntax.error(format!(
                "the expression, with the variables that it reads, is over {limit}"
            )));
        }
        // Kubernetes forgets the type of a variable unless a schema could declare it.
        let declarable =
            expression.result.is_ordered() || matches!(expression.result, Type::List | Type::Map);
        let known = if declarable {
            expression.result
        } else {
            Type::Dyn
        };
        Ok((Node::Variable(index), known))
    }

    /// Builds a map of the `wanted` variables. It serves the rare uses of `variables` other than
    /// `variables.NAME`, such as `has(variables.NAME)`.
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

    /// Lowers `operand.field`.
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

    /// Lowers `has(operand.field)`.
    fn has(&mut self, syntax: &Syntax, operand: &'s Syntax, field: &str) -> Lowered {
        let (owner, _) = self.owner_of(syntax, operand, field)?;
        Ok((Node::Has(into_path(owner), field.into()), Type::Bool))
    }

    /// Lowers the `operand` of a selection, and checks that its type can have `field`.
    fn owner_of(&mut self, syntax: &Syntax, operand: &'s Syntax, field: &str) -> Lowered {
        if self.is_top_level(operand, "variables") {
            self.variable(syntax, field)?;
            return self.variables(syntax, |name| name == field);
        }
        let owner = self.lower(operand)?;
        if let Node::Global(global) = owner.0
            && let Some(fields) = global.fields(self.env.dialect)
            && !fields.contains(&field)
        {
            return Err(syntax.error(format!(
                "undefined field '{field}'; there are {}",
                fields.join(", ")
            )));
        }
        match owner {
            owner @ (_, Type::Dyn | Type::Map | Type::Optional) => Ok(owner),
            (_, other) => {
                Err(syntax.error(format!("type '{other}' does not support field selection")))
            }
        }
    }
}

/// Lowers the name of a type, such as `string`, to a constant.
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

/// Extends `owner` by one field or index. After an optional step, every later one is optional.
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
