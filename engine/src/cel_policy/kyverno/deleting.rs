//! DeletingPolicy.

use super::exemption::PartialExceptions;
use super::{Family, Job};
use crate::cel::{Dialect, Error, Scope};
use crate::cel_policy::compiler::Compiler;
use crate::cel_policy::conditions::Conditions;
use crate::cel_policy::exception::Exception;
use crate::cel_policy::matching::MatchResources;
use crate::policy::{Node, Parsed, Run};
use crate::{Compat, Effect, Mode, Outcome, RuleInfo, Stage, Verdict};

pub(in crate::cel_policy) struct Deleting {
    conditions: Conditions,
}

impl Family for Deleting {
    const STAGE: Stage = Stage::Delete;
    const SOURCE: &str = "kyverno";
    const FIELDS: &str = "conditions schedule deletionPropagationPolicy";
    const NAMED_RULE: bool = true;
    const ERROR_PREFIX: &str = "";
    const ALWAYS_TAKES_JSON: bool = true;

    fn read(spec: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        compiler.define_variables(&spec.field("variables"))?;
        Ok(Deleting {
            conditions: Conditions::read(&spec.field("conditions"), compiler, Dialect::Kyverno)?,
        })
    }

    fn constrain(constraints: MatchResources) -> MatchResources {
        constraints.for_any_operation()
    }

    fn partial_exceptions(_: Compat) -> PartialExceptions {
        PartialExceptions::OutrankWhole
    }

    fn unmatched<'a>(rule: &'a RuleInfo, run: &Run<'a>, compat: Compat) -> Option<Verdict<'a>> {
        let has_result =
            run.request.mode != Mode::Live && !compat.deleting_policies_omit_unmatched_objects();
        has_result.then(|| kept(rule, run))
    }

    fn exempt<'a>(job: &Job<'_, 'a>, _: &'a RuleInfo, _: &[&'a Exception]) -> Verdict<'a> {
        kept(job.rule, job.subject.run)
    }

    fn evaluate<'a>(&'a self, job: &Job<'_, 'a>) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let run = job.subject.run;
        if !self.conditions.hold(
            run.arena,
            &Scope::new(job.env, run.arena, &job.subject),
            false,
        )? {
            return Ok(Some(kept(job.rule, run)));
        }
        let message = if run.request.mode == Mode::Json {
            "json matched"
        } else {
            "resource matched"
        };
        Ok(Some(Verdict {
            effects: &[Effect::Delete],
            ..Verdict::new(job.rule, Outcome::Pass, message)
        }))
    }
}

/// Makes the verdict on an object that the policy would not delete. Kyverno calls that a failure in
/// a file. A live object that stays has done nothing wrong, so it is a skip.
fn kept<'a>(rule: &'a RuleInfo, run: &Run<'a>) -> Verdict<'a> {
    match run.request.mode {
        Mode::Json => Verdict::new(rule, Outcome::Fail, "json did not match"),
        Mode::Admission => Verdict::new(rule, Outcome::Fail, "resource did not match"),
        Mode::Live => Verdict::new(rule, Outcome::Skip, "resource did not match"),
    }
}
