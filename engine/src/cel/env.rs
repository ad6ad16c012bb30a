//! What expressions may name, and what they compile to.

use super::node::Node;
use super::{CompileError, Type, lower};
use crate::Need;

/// Whose libraries an expression may call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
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
    /// Its value is the admission request that it decides for.
    Authorizer,
    /// It has no value. Declaring it allows `generator.Apply`.
    Generator,
}

impl Global {
    pub(super) const COUNT: usize = Global::Generator as usize + 1;

    /// Its only fields, if Kubernetes declares them.
    pub(super) fn fields(self) -> Option<&'static str> {
        match self {
            Global::Request => Some(
                "operation name namespace kind resource subResource requestKind requestResource requestSubResource \
                 userInfo dryRun options",
            ),
            Global::NamespaceObject => Some("metadata spec status"),
            _ => None,
        }
    }

    fn name(self) -> Option<&'static str> {
        Some(match self {
            Global::Object => "object",
            Global::OldObject => "oldObject",
            Global::Request => "request",
            Global::NamespaceObject => "namespaceObject",
            Global::Params => "params",
            Global::Exceptions => "exceptions",
            Global::Authorizer => "authorizer",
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
    pub(super) variables: Vec<(String, Expression)>,
}

impl Env {
    pub(crate) fn new(dialect: Dialect, globals: &[Global]) -> Self {
        Env {
            dialect,
            globals: globals.to_vec(),
            namespaced: false,
            variables: Vec::new(),
        }
    }

    /// Confines `resource` and `generator` to the host's namespace, so that their functions take none.
    pub(crate) fn namespaced(&mut self) {
        self.namespaced = true;
    }

    /// Adds `variables.NAME` for whatever is compiled later. It is evaluated when it is first read.
    pub(crate) fn define(&mut self, name: &str, source: &str) -> Result<(), CompileError> {
        let expression = self.compile(source)?;
        self.variables.push((name.to_owned(), expression));
        Ok(())
    }

    pub(crate) fn compile(&self, source: &str) -> Result<Expression, CompileError> {
        lower::compile(self, source)
    }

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

/// What evaluating an expression takes, with the variables that it reads.
#[derive(Debug, Default)]
pub(super) struct Uses {
    pub(super) needs: Vec<Need>,
    /// How deep evaluation recurses.
    pub(super) depth: usize,
}

impl Expression {
    /// False only when the value is surely of another type.
    pub(crate) fn may_be(&self, wanted: Type) -> bool {
        self.result.overlaps(wanted)
    }

    /// What it may look up.
    pub(crate) fn needs(&self) -> &[Need] {
        &self.uses.needs
    }
}
