//! ValidatingPolicy.

use super::{Family, Job};
use crate::cel::{Dialect, Error, Scope, Type};
use crate::cel_policy::compiler::{Code, Compiler, prefixed};
use crate::cel_policy::conditions::Conditions;
use crate::cel_policy::validation::{Validations, read_action};
use crate::policy::{Node, Parsed};
use crate::{Action, Arena, Outcome, Stage, Verdict};

pub(in crate::cel_policy) struct Validating {
    conditions: Conditions,
    validations: Validations,
    audit_annotations: Vec<(String, Code)>,
    action: Action,
}

impl Family for Validating {
    const STAGE: Stage = Stage::Validate;
    const SOURCE: &str = "KyvernoValidatingPolicy";
    const FIELDS: &str = "matchConditions validations auditAnnotations validationActions failurePolicy evaluation autogen \
        webhookConfiguration";
    const ERROR_PREFIX: &str = "failed to load context: ";
    const PARTIAL_EXCEPTIONS: bool = true;

    fn read(spec: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        compiler.define_variables(&spec.field("variables"))?;
        let conditions =
            Conditions::read(&spec.field("matchConditions"), compiler, Dialect::Kyverno)?;
        let validations =
            Validations::read(&spec.field("validations"), compiler, Dialect::Kyverno, "")?;
        let audit_annotations = spec.field("auditAnnotations").each(|annotation| {
            annotation.expect_fields("key valueExpression")?;
            let value = compiler.compile(
                &annotation.field("valueExpression"),
                &[Type::String, Type::Null],
            )?;
            Ok((annotation.field("key").required_str()?.to_owned(), value))
        })?;
        let action = read_action(&spec.field("validationActions"))?;
        Ok(Validating {
            conditions,
            validations,
            audit_annotations,
            action,
        })
    }

    fn evaluate<'a>(&'a self, job: &Job<'_, 'a>) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let run = job.subject.run;
        let scope = Scope::new(job.env, run.arena, &job.subject);
        let verdict = if !self.conditions.hold(run.arena, &scope, job.ignore_errors)? {
            Verdict::new(job.rule, Outcome::Skip, "skip")
        } else if let Some(failure) = self.validations.check(run, &scope)? {
            Verdict {
                properties: self.annotate(run.arena, &scope)?,
                ..failure.verdict(job.rule)
            }
        } else {
            Verdict::new(job.rule, Outcome::Pass, "success")
        };
        Ok(Some(Verdict {
            action: self.action,
            ..verdict
        }))
    }
}

impl Validating {
    /// Evaluates the audit annotations, and leaves out those that are empty.
    fn annotate<'a>(
        &'a self,
        arena: &'a Arena,
        scope: &Scope<'_, 'a>,
    ) -> Result<&'a [(&'a str, &'a str)], Error<'a>> {
        let mut properties = arena.vec();
        for (key, value) in &self.audit_annotations {
            let blame = |error| {
                prefixed(
                    arena,
                    format_args!("failed to evaluate auditAnnotation '{key}'"),
                    error,
                )
            };
            match value.string(arena, scope).map_err(blame)? {
                "" => {}
                text => properties.push((key.as_str(), text)),
            }
        }
        Ok(properties.into_bump_slice())
    }
}
