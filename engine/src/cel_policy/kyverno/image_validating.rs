//! ImageValidatingPolicy. It loads and matches, but its images are not verified.

use super::exemption::PartialExceptions;
use super::{Family, Job};
use crate::cel::{Dialect, Error, Scope};
use crate::cel_policy::compiler::Compiler;
use crate::cel_policy::conditions::Conditions;
use crate::policy::{Node, Parsed};
use crate::{Compat, Outcome, Stage, Verdict};

const UNSUPPORTED: &str =
    "image verification is not supported; check this policy with Kyverno itself, or leave it out";

pub(in crate::cel_policy) struct ImageValidating {
    /// The match conditions. They are `None` if they use something that only this family has, which
    /// does not compile here. Every object then counts as matched.
    conditions: Option<Conditions>,
}

impl Family for ImageValidating {
    const STAGE: Stage = Stage::Validate;
    const SOURCE: &str = "KyvernoImageValidatingPolicy";
    const FIELDS: &str = "matchConditions validations auditAnnotations validationActions failurePolicy evaluation autogen \
        webhookConfiguration attestors attestations credentials images matchImageReferences validationConfigurations";

    fn read(spec: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        Ok(ImageValidating {
            conditions: Conditions::read(
                &spec.field("matchConditions"),
                compiler,
                Dialect::Kyverno,
            )
            .ok(),
        })
    }

    fn partial_exceptions(_: Compat) -> PartialExceptions {
        PartialExceptions::Exempt
    }

    fn evaluate<'a>(&'a self, job: &Job<'_, 'a>) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let arena = job.subject.run.arena;
        if let Some(conditions) = &self.conditions
            && !conditions.hold(
                arena,
                &Scope::new(job.env, arena, &job.subject),
                job.ignore_errors,
            )?
        {
            return Ok(Some(Verdict::new(job.rule, Outcome::Skip, "skip")));
        }
        Err(Error::Unchecked(UNSUPPORTED))
    }
}
