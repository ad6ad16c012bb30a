//! ValidatingPolicy.

use super::{Family, Job};
use crate::cel::{Dialect, Error, Scope};
use crate::cel_policy::annotations::AuditAnnotations;
use crate::cel_policy::compiler::Compiler;
use crate::cel_policy::conditions::Conditions;
use crate::cel_policy::validation::{Validations, read_action};
use crate::policy::{Node, Parsed};
use crate::{Action, Arena, Compat, Outcome, Stage, Verdict};

/// The property of a failure that says which validation it broke, counting from 0.
const INDEX_PROPERTY: &str = "cel.validationIndex";

pub(in crate::cel_policy) struct Validating {
    conditions: Conditions,
    validations: Validations,
    audit_annotations: AuditAnnotations,
    action: Action,
}

impl Family for Validating {
    const STAGE: Stage = Stage::Validate;
    const SOURCE: &str = "KyvernoValidatingPolicy";
    const FIELDS: &str = "matchConditions validations auditAnnotations validationActions \
        failurePolicy evaluation autogen webhookConfiguration";
    const ERROR_PREFIX: &str = "failed to load context: ";

    fn read(spec: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        compiler.define_variables(&spec.field("variables"))?;
        Ok(Validating {
            conditions: Conditions::read(
                &spec.field("matchConditions"),
                compiler,
                Dialect::Kyverno,
            )?,
            validations: Validations::read(
                &spec.field("validations"),
                compiler,
                Dialect::Kyverno,
                "",
            )?,
            audit_annotations: AuditAnnotations::read(&spec.field("auditAnnotations"), compiler)?,
            action: read_action(&spec.field("validationActions"))?,
        })
    }

    fn json_mode_judges_manifests(compat: Compat) -> bool {
        compat.json_policies_judge_manifests()
    }

    fn evaluate<'a>(&'a self, job: &Job<'_, 'a>) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let arena = job.subject.run.arena;
        let scope = Scope::new(job.env, arena, &job.subject);
        let verdict = if self.conditions.hold(arena, &scope, job.ignore_errors)? {
            self.validate(job, &scope)?
        } else {
            Verdict::new(job.rule, Outcome::Skip, "skip")
        };
        Ok(Some(Verdict {
            action: self.action,
            ..verdict
        }))
    }
}

impl Validating {
    /// Runs the validations on an object that meets the match conditions.
    fn validate<'a>(
        &'a self,
        job: &Job<'_, 'a>,
        scope: &Scope<'_, 'a>,
    ) -> Result<Verdict<'a>, Error<'a>> {
        let arena = job.subject.run.arena;
        let compat = job.env.compat();
        let Some(broken) = self.validations.check(job.subject.run, scope)? else {
            let mut verdict = Verdict::new(job.rule, Outcome::Pass, "success");
            if compat.passes_carry_audit_annotations() {
                verdict.properties = self.audit_annotations.evaluate(arena, scope)?;
            }
            return Ok(verdict);
        };
        let mut verdict = broken.verdict(job.rule);
        verdict.properties = self.audit_annotations.evaluate(arena, scope)?;
        if compat.failures_carry_validation_index() {
            verdict.properties = with_index(arena, verdict.properties, broken.index);
        }
        Ok(verdict)
    }
}

/// Adds the index of the broken validation to a failure's properties, unless an audit annotation
/// has taken its key.
fn with_index<'a>(
    arena: &'a Arena,
    properties: &'a [(&'a str, &'a str)],
    index: usize,
) -> &'a [(&'a str, &'a str)] {
    if properties.iter().any(|(key, _)| *key == INDEX_PROPERTY) {
        return properties;
    }
    let own = (INDEX_PROPERTY, arena.format(format_args!("{index}")));
    arena.collect(properties.iter().copied().chain([own]))
}
