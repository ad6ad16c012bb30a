//! What every family of policy compiles to.

use std::any::Any;

use super::{RuleInfo, Stage};
use crate::verify::ImageLedger;
use crate::{Arena, LookupError, Query, Request, Value, Verdict};

/// How many verdicts an evaluation has room for at the start, so that the list rarely has to grow.
const USUAL_VERDICTS: usize = 64;

/// A compiled policy.
pub(crate) trait Program: Send + Sync {
    /// Links an exception or a binding to this policy, if it is meant for it. `rules` are the
    /// policy's own, to which it may add needs.
    fn attach(&mut self, attachment: &Attachment, rules: &mut [RuleInfo]);

    /// Runs the rules of one stage. `rules` are those that compilation gave, in the same order.
    fn run<'a>(&'a self, stage: Stage, rules: &'a [RuleInfo], run: &mut Run<'a>);

    /// Runs the `verifyImages` rules, which only classic policies have.
    fn verify_images<'a>(&'a self, _rules: &'a [RuleInfo], _run: &mut Run<'a>) {}
}

/// When a rule runs. Steps run in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Step {
    pub(crate) stage: Stage,
    pub(crate) work: Work,
}

/// The parts of a stage. Images are verified first, so that every validation sees their digests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Work {
    VerifyImages,
    Rules,
}

impl Step {
    pub(crate) fn of(rule: &RuleInfo) -> Self {
        Step {
            stage: rule.stage,
            work: rule.work,
        }
    }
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
    /// Which of the object's images were verified so far.
    pub(crate) images: ImageLedger<'a>,
    /// For each rule of the set, whether it names the object's kind.
    candidates: &'a [bool],
}

impl<'a> Run<'a> {
    pub(crate) fn new(arena: &'a Arena, request: Request<'a>, candidates: &'a [bool]) -> Self {
        let object = request.object;
        let verdicts = bumpalo::collections::Vec::with_capacity_in(USUAL_VERDICTS, arena.bump());
        Run {
            arena,
            request,
            object,
            name: object.str_at(&["metadata", "name"]),
            namespace: object.str_at(&["metadata", "namespace"]),
            verdicts,
            missing_variables: arena.vec(),
            images: ImageLedger::default(),
            candidates,
        }
    }

    /// Whether the rule may match, going by the object's kind alone. It is a quick first test.
    pub(crate) fn may_match(&self, rule: &RuleInfo) -> bool {
        self.candidates
            .get(rule.position)
            .is_none_or(|candidate| *candidate)
            // A rule for other kinds has to run, to say so.
            || self.request.reasons.is_some()
    }

    /// Tells the log of reasons, if there is one, whose steps come next.
    pub(crate) fn start_rule(&self, rule: &RuleInfo) {
        if let Some(log) = self.request.reasons {
            log.start_rule(rule);
        }
    }

    /// Asks the request's lookup, and keeps the answer alive as long as the arena.
    pub(crate) fn fetch(&self, query: &Query<'_>) -> Result<Value<'a>, LookupError> {
        self.request
            .lookup
            .fetch(query)
            .map(|document| self.arena.hold(document))
    }

    /// Fetches the object's Namespace. It is null if the object has none, or if it does not exist.
    /// Fails with the cause if the answer is unavailable, which leaves the rule unchecked.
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
