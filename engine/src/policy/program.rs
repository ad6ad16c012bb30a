//! What every family of policy compiles to.

use std::any::Any;

use super::{RuleInfo, Stage};
use crate::{Arena, LookupError, Query, Request, Value, Verdict};

/// Room for this many saves moving the verdicts as they grow.
const USUAL_VERDICTS: usize = 64;

/// A compiled policy.
pub(crate) trait Program: Send + Sync {
    /// Takes note of an exception or a binding, if it is meant for this policy. `rules` are the
    /// policy's own, whose needs may grow.
    fn attach(&mut self, attachment: &Attachment, rules: &mut [RuleInfo]);

    /// Runs the rules of one stage. `rules` are those that compilation gave, in the same order.
    fn run<'a>(&'a self, stage: Stage, rules: &'a [RuleInfo], run: &mut Run<'a>);
}

/// A compiled exception or binding. Each family downcasts to the types that it knows.
pub(crate) type Attachment = dyn Any + Send + Sync;

/// What one document compiles to.
pub(crate) enum Compiled {
    Policy(Vec<RuleInfo>, Box<dyn Program>),
    Exception(Box<Attachment>),
    Binding(Box<Attachment>),
}

/// The state of one object's evaluation, handed from policy to policy.
pub(crate) struct Run<'a> {
    pub(crate) arena: &'a Arena,
    pub(crate) request: Request<'a>,
    /// The object to judge. A mutation replaces it.
    pub(crate) object: Value<'a>,
    pub(crate) name: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) verdicts: bumpalo::collections::Vec<'a, Verdict<'a>>,
    pub(crate) missing_variables: bumpalo::collections::Vec<'a, (&'a RuleInfo, &'a str)>,
    candidates: &'a [bool],
}

impl<'a> Run<'a> {
    pub(crate) fn new(arena: &'a Arena, request: Request<'a>, candidates: &'a [bool]) -> Self {
        let object = request.object;
        let (name, namespace) = (
            object.str_at(&["metadata", "name"]),
            object.str_at(&["metadata", "namespace"]),
        );
        let verdicts = bumpalo::collections::Vec::with_capacity_in(USUAL_VERDICTS, arena.bump());
        Run {
            arena,
            request,
            object,
            name,
            namespace,
            verdicts,
            missing_variables: arena.vec(),
            candidates,
        }
    }

    /// A quick test of the object's kind. When it is false, the rule cannot match.
    pub(crate) fn may_match(&self, rule: &RuleInfo) -> bool {
        self.candidates
            .get(rule.position)
            .is_none_or(|candidate| *candidate)
    }

    pub(crate) fn fetch(&self, query: &Query<'_>) -> Result<Value<'a>, LookupError> {
        self.request
            .lookup
            .fetch(query)
            .map(|document| self.arena.hold(document))
    }

    /// The object's Namespace, or null when it has none or none is known. The error is why the
    /// rule that asks must stay unchecked.
    pub(crate) fn namespace_object(&self) -> Result<Value<'a>, &'a str> {
        if self.namespace.is_empty() {
            return Ok(Value::Null);
        }
        match self.fetch(&Query::namespace(self.namespace)) {
            Err(LookupError::Unavailable(cause)) => Err(self.arena.str(&cause)),
            answer => Ok(answer.unwrap_or_default()),
        }
    }
}
