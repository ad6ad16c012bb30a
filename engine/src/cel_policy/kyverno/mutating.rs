//! MutatingPolicy.

use super::evaluation::switch;
use super::exemption::PartialExceptions;
use super::targets::Targets;
use super::{Family, Job};
use crate::cel::{Dialect, Error, Global, Scope};
use crate::cel_policy::annotations::AuditAnnotations;
use crate::cel_policy::autogen::MovedFields;
use crate::cel_policy::compiler::Compiler;
use crate::cel_policy::conditions::Conditions;
use crate::cel_policy::mutation::{AtomicFields, Mutations};
use crate::cel_policy::subject::Subject;
use crate::inputs::Operation;
use crate::policy::{Node, Parsed};
use crate::{Compat, Effect, Mode, Outcome, Stage, Value, Verdict};

pub(in crate::cel_policy) struct Mutating {
    conditions: Conditions,
    mutations: Mutations,
    audit_annotations: AuditAnnotations,
    /// The objects to change, if they are not the judged object, which then only triggers the
    /// policy.
    targets: Option<Targets>,
    /// `targetMatchConditions`, which choose among the targets.
    target_conditions: Conditions,
    /// The value of `evaluation.admission.enabled`.
    at_admission: bool,
}

impl Family for Mutating {
    const STAGE: Stage = Stage::Mutate;
    const SOURCE: &str = "KyvernoMutatingPolicy";
    const FIELDS: &str = "matchConditions mutations targetMatchConstraints targetMatchConditions \
        auditAnnotations reinvocationPolicy failurePolicy evaluation autogen webhookConfiguration";
    const GLOBALS: &[Global] = &[Global::Authorizer, Global::Exceptions];
    const EMPTY_OLD_OBJECT: bool = false;

    fn read(spec: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        // In this family, autogen rewrites only the match conditions and the mutations.
        let template = compiler.template.take();
        compiler.define_variables(&spec.field("variables"))?;
        let targets = Targets::read(&spec.field("targetMatchConstraints"), compiler)?;
        let target_conditions = Conditions::read(
            &spec.field("targetMatchConditions"),
            compiler,
            Dialect::Kubernetes,
        )?;
        let audit_annotations = AuditAnnotations::read(&spec.field("auditAnnotations"), compiler)?;
        compiler.template = template;
        compiler.moved_fields = MovedFields::SpecLabelsAndAnnotations;
        let server_side_apply = spec
            .field("evaluation")
            .field("useServerSideApply")
            .bool()?;
        let atomic_fields = if server_side_apply == Some(true) {
            AtomicFields::Replaced
        } else {
            AtomicFields::Refused
        };
        Ok(Mutating {
            conditions: Conditions::read(
                &spec.field("matchConditions"),
                compiler,
                Dialect::Kubernetes,
            )?,
            mutations: Mutations::read(&spec.field("mutations"), compiler, atomic_fields)?,
            audit_annotations,
            targets,
            target_conditions,
            at_admission: switch(spec, "admission")?.unwrap_or(true),
        })
    }

    fn partial_exceptions(compat: Compat) -> PartialExceptions {
        if compat.mutating_policies_take_partial_exceptions() {
            PartialExceptions::YieldToWhole
        } else {
            PartialExceptions::Exempt
        }
    }

    fn runs_in(&self, mode: Mode) -> bool {
        self.at_admission || self.targets.is_some() || mode != Mode::Admission
    }

    fn evaluate<'a>(&'a self, job: &Job<'_, 'a>) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let arena = job.subject.run.arena;
        let matching = if job.env.compat().mutating_conditions_see_the_namespace() {
            job.subject
        } else {
            job.subject.for_matching()
        };
        let scope = Scope::new(job.env, arena, &matching);
        if !self.conditions.hold(arena, &scope, job.ignore_errors)? {
            return Ok(Some(Verdict::new(job.rule, Outcome::Skip, "skip")));
        }
        match &self.targets {
            Some(targets) => self.patch_targets(targets, job),
            // A DELETE has no object to change.
            None if job.subject.operation == Operation::Delete => Ok(None),
            None => {
                let before = job.subject.object;
                let after = self.mutations.apply(job.env, job.subject)?;
                self.pass(job, &[Effect::Patch { before, after }], after)
                    .map(Some)
            }
        }
    }
}

impl Mutating {
    /// Patches each target that meets the target conditions. There is no verdict if none does.
    fn patch_targets<'a>(
        &'a self,
        targets: &'a Targets,
        job: &Job<'_, 'a>,
    ) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let arena = job.subject.run.arena;
        let mut effects = arena.vec();
        let mut last_patched = None;
        for before in targets.find(&job.subject, &Scope::new(job.env, arena, &job.subject))? {
            let target = Subject {
                object: before,
                ..job.subject
            };
            let scope = Scope::new(job.env, arena, &target);
            if self
                .target_conditions
                .hold(arena, &scope, job.ignore_errors)?
            {
                let after = self.mutations.apply(job.env, target)?;
                effects.push(Effect::PatchTarget { before, after });
                last_patched = Some(after);
            }
        }
        last_patched
            .map(|patched| self.pass(job, &effects, patched))
            .transpose()
    }

    /// Makes the verdict for patches that were applied. The audit annotations see `patched` as
    /// their `object`.
    fn pass<'a>(
        &'a self,
        job: &Job<'_, 'a>,
        effects: &[Effect<'a>],
        patched: Value<'a>,
    ) -> Result<Verdict<'a>, Error<'a>> {
        let arena = job.subject.run.arena;
        let subject = Subject {
            object: patched,
            ..job.subject
        };
        let scope = Scope::new(job.env, arena, &subject);
        Ok(Verdict {
            effects: arena.slice(effects),
            properties: self.audit_annotations.evaluate(arena, &scope)?,
            ..Verdict::new(job.rule, Outcome::Pass, "success")
        })
    }
}
