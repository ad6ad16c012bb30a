//! What expressions may name, and what they compile to.

use super::node::Node;
use super::{CompileError, Type, lower};
use crate::{Compat, Need};

/// The set of libraries that an expression may call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Only Kubernetes' libraries.
    Kubernetes,
    /// Kubernetes' libraries and Kyverno's own.
    Kyverno,
}

/// A top-level variable, whose value the [`Host`](super::Host) gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Global {
    Object,
    OldObject,
    Request,
    NamespaceObject,
    Params,
    Exceptions,
    /// `authorizer`. Its value is the admission request, from which it takes the user.
    Authorizer,
    /// The variables of an ImageValidatingPolicy.
    Images,
    Attestors,
    Attestations,
    /// `ref`, the image that an expression of `matchImageReferences` is asked about.
    ImageReference,
    /// Not a variable, but the permission to call `generator.Apply`.
    Generator,
}

/// The fields that Kubernetes declares for `request`.
const REQUEST_FIELDS: &str = "operation name namespace kind resource subResource requestKind \
    requestResource requestSubResource userInfo dryRun options";

impl Global {
    pub(super) const COUNT: usize = Global::Generator as usize + 1;

    /// The names of the variable's fields, if its type allows no others.
    pub(super) fn fields(self, dialect: Dialect) -> Option<Vec<&'static str>> {
        let names: &[&str] = match (self, dialect) {
            (Global::Request, Dialect::Kubernetes) => &[REQUEST_FIELDS],
            (Global::Request, Dialect::Kyverno) => &[REQUEST_FIELDS, "object oldObject"],
            (Global::NamespaceObject, _) => &["metadata spec status"],
            _ => return None,
        };
        Some(names.iter().flat_map(|names| names.split(' ')).collect())
    }

    /// The name by which expressions read the variable.
    fn name(self) -> Option<&'static str> {
        Some(match self {
            Global::Object => "object",
            Global::OldObject => "oldObject",
            Global::Request => "request",
            Global::NamespaceObject => "namespaceObject",
            Global::Params => "params",
            Global::Exceptions => "exceptions",
            Global::Authorizer => "authorizer",
            Global::Images => "images",
            Global::Attestors => "attestors",
            Global::Attestations => "attestations",
            Global::ImageReference => "ref",
            Global::Generator => return None,
        })
    }
}

/// The declarations that one policy's expressions share.
#[derive(Debug)]
pub(crate) struct Env {
    pub(super) dialect: Dialect,
    pub(super) globals: Vec<Global>,
    pub(super) namespaced: bool,
    /// Whether list and map literals may mix types without `dyn()`.
    pub(super) mixed_literals: bool,
    compat: Compat,
    pub(super) variables: Vec<(String, Expression)>,
    /// The text of each of `variables`.
    pub(super) variable_sources: Vec<String>,
}

impl Env {
    /// Makes an environment with these top-level variables and no `variables.NAME`.
    pub(crate) fn new(dialect: Dialect, globals: &[Global]) -> Self {
        Env {
            dialect,
            globals: globals.to_vec(),
            namespaced: false,
            mixed_literals: false,
            compat: Compat::default(),
            variables: Vec::new(),
            variable_sources: Vec::new(),
        }
    }

    /// Sets the release of Kyverno whose results to give.
    pub(crate) fn with_compat(self, compat: Compat) -> Self {
        Env { compat, ..self }
    }

    pub(crate) fn compat(&self) -> Compat {
        self.compat
    }

    /// Lets list and map literals mix types without `dyn()`.
    pub(crate) fn allow_mixed_literals(&mut self) {
        self.mixed_literals = true;
    }

    /// Confines `resource` and `generator` to the host's namespace, so that their functions take
    /// none.
    pub(crate) fn namespaced(&mut self) {
        self.namespaced = true;
    }

    /// Adds `variables.NAME` for whatever is compiled later. It is evaluated when it is first read.
    pub(crate) fn define(&mut self, name: &str, source: &str) -> Result<(), CompileError> {
        let expression = self.compile(source)?;
        self.variables.push((name.to_owned(), expression));
        self.variable_sources.push(source.to_owned());
        Ok(())
    }

    /// Parses and checks one expression.
    pub(crate) fn compile(&self, source: &str) -> Result<Expression, CompileError> {
        lower::compile(self, source)
    }

    /// Finds a declared top-level variable by its name.
    pub(super) fn global(&self, name: &str) -> Option<Global> {
        self.globals
            .iter()
            .copied()
            .find(|global| global.name() == Some(name))
    }
}

/// A compiled expression. Evaluate it in a [`Scope`](super::Scope) of the [`Env`] that compiled it.
#[derive(Debug)]
pub(crate) struct Expression {
    pub(super) root: Node,
    pub(super) result: Type,
    pub(super) uses: Uses,
}

/// What an expression, together with the variables that it reads, uses when it is evaluated.
#[derive(Debug, Default)]
pub(super) struct Uses {
    /// The lookups that it may make.
    pub(super) needs: Vec<Need>,
    /// How deep evaluation recurses.
    pub(super) depth: usize,
}

impl Expression {
    /// Whether the value could be of the `wanted` type. It is false only when the compiler knows
    /// that it is not.
    pub(crate) fn may_be(&self, wanted: Type) -> bool {
        self.result.overlaps(wanted)
    }

    /// The lookups that the expression may make.
    pub(crate) fn needs(&self) -> &[Need] {
        &self.uses.needs
    }
}
