//! The policies of `policies.kyverno.io`. Every family goes through the same steps: constraints,
//! exceptions, conditions, and then a [`Family`]'s own work.

mod deleting;
mod evaluation;
mod exemption;
mod generating;
mod image_validating;
mod mutating;
mod placeholders;
mod program;
mod targets;
mod template;
mod validating;

pub(super) use deleting::Deleting;
pub(super) use generating::Generating;
pub(super) use image_validating::ImageValidating;
pub(super) use mutating::Mutating;
pub(super) use program::compile;
pub(super) use validating::Validating;

use self::exemption::PartialExceptions;
use super::compiler::Compiler;
use super::exception::{self, Exception};
use super::matching::MatchResources;
use super::subject::Subject;
use crate::cel::{Env, Error, Global};
use crate::policy::{Node, Parsed, Run};
use crate::{Compat, Mode, RuleInfo, Stage, Verdict};

/// The behaviour that is particular to one kind of policy, such as ValidatingPolicy.
pub(super) trait Family: Sized + Send + Sync + 'static {
    /// The stage in which the policy runs.
    const STAGE: Stage;
    /// The `source` of a cluster-wide policy's results.
    const SOURCE: &str;
    /// The fields of `spec` beyond `matchConstraints` and `variables`, separated by spaces. The
    /// family has autogen if `autogen` is among them.
    const FIELDS: &str;
    /// The top-level variables beyond those that every family has.
    const GLOBALS: &[Global] = &[Global::Exceptions];
    /// Whether results carry the policy's name as their rule. Otherwise only errors and exceptions
    /// name a rule.
    const NAMED_RULE: bool = false;
    /// Whether errors carry it too. Otherwise their rule is `evaluation`.
    const NAMED_ERRORS: bool = Self::NAMED_RULE;
    /// What Kyverno puts before the message of an evaluation error.
    const ERROR_PREFIX: &str = "failed to evaluate policy: ";
    /// Whether the policy judges JSON payloads whatever its `evaluation.mode`.
    const ALWAYS_TAKES_JSON: bool = false;
    /// Whether Kyverno gives the family an `oldObject` that is empty on a CREATE, rather than null.
    const EMPTY_OLD_OBJECT: bool = true;

    /// Compiles the family's own fields of `spec`.
    fn read(spec: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self>;

    /// Adjusts the `matchConstraints` to how this family reads them.
    fn constrain(constraints: MatchResources) -> MatchResources {
        constraints
    }

    /// How an exception with `images` or `allowedValues` counts.
    fn partial_exceptions(compat: Compat) -> PartialExceptions {
        if compat.whole_exceptions_outrank_partial_ones() {
            PartialExceptions::YieldToWhole
        } else {
            PartialExceptions::OutrankWhole
        }
    }

    /// Whether a policy in JSON mode takes each Kubernetes object in a file as a payload.
    fn json_mode_judges_manifests(_: Compat) -> bool {
        false
    }

    /// Whether the policy has anything to do in this mode.
    fn runs_in(&self, _: Mode) -> bool {
        true
    }

    /// The verdict on an object that the constraints leave out.
    fn unmatched<'a>(_: &'a RuleInfo, _: &Run<'a>, _: Compat) -> Option<Verdict<'a>> {
        None
    }

    /// The verdict on an object that exceptions exempt. `rule` is the one named `exception`.
    fn exempt<'a>(job: &Job<'_, 'a>, rule: &'a RuleInfo, matched: &[&'a Exception]) -> Verdict<'a> {
        exception::exempt(job.subject.run.arena, rule, matched)
    }

    /// Judges an object that the constraints match and no exception exempts. `None` is no result.
    fn evaluate<'a>(&'a self, job: &Job<'_, 'a>) -> Result<Option<Verdict<'a>>, Error<'a>>;
}

/// Everything that one evaluation of one policy on one object needs.
pub(super) struct Job<'r, 'a> {
    rule: &'a RuleInfo,
    env: &'a Env,
    subject: Subject<'r, 'a>,
    /// Whether `failurePolicy` is `Ignore`.
    ignore_errors: bool,
}
