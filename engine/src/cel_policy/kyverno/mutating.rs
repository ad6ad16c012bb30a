//! MutatingPolicy.

use super::targets::Targets;
use super::{Family, Job, switch};
use crate::cel::{Dialect, Error, Global, Scope};
use crate::cel_policy::compiler::Compiler;
use crate::cel_policy::conditions::Conditions;
use crate::cel_policy::mutation::{AtomicFields, Mutations};
use crate::cel_policy::subject::Subject;
use crate::policy::{Node, Parsed};
use crate::{Effect, Mode, Outcome, Stage, Verdict};

pub(in crate::cel_policy) struct Mutating {
    conditions: Conditions,
    mutations: Mutations,
    /// The objects to change, if they are not the judged object, which then only triggers the
    /// policy.
    targets: Option<Targets>,
    /// The value of `evaluation.admission.enabled`.
    at_admission: bool,
}

impl Family for Mutating {
    const STAGE: Stage = Stage::Mutate;
    const SOURCE: &str = "KyvernoMutatingPolicy";
    const FIELDS: &str = "matchConditions mutations targetMatchConstraints reinvocationPolicy failurePolicy evaluation autogen \
        webhookConfiguration";
    const GLOBALS: &[Global] = &[Global::Authorizer];
    const EMPTY_OLD_OBJECT: bool = false;

    fn read(spec: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        // In this family, Kyverno's autogen leaves the variables alone.
        let template = compiler.template.take();
        compiler.define_variables(&spec.field("variables"))?;
        let targets = Targets::read(&spec.field("targetMatchConstraints"), compiler)?;
        compiler.template = template;
        Ok(Mutating {
            conditions: Conditions::read(
                &spec.field("matchConditions"),
                compiler,
                Dialect::Kubernetes,
            )?,
            mutations: Mutations::read(&spec.field("mutations"), compiler, AtomicFields::Refused)?,
            targets,
            at_admission: switch(spec, "admission")?.unwrap_or(true),
        })
    }

    fn runs_in(&self, mode: Mode) -> bool {
        self.at_admission || self.targets.is_some() || mode != Mode::Admission
    }

    fn evaluate<'a>(&'a self, job: &Job<'_, 'a>) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let arena = job.subject.run.arena;
        let before = job.subject.object;
        if !self.conditions.hold(
            arena,
            &Scope::new(job.env, arena, &job.subject.for_matching()),
            job.ignore_errors,
        )? {
            return Ok(Some(Verdict::new(job.rule, Outcome::Skip, "skip")));
        }
        let mut effects = arena.vec();
        if let Some(targets) = &self.targets {
            for before in targets.find(&job.subject, &Scope::new(job.env, arena, &job.subject))? {
                let after = self.mutations.apply(
                    job.env,
                    Subject {
                        object: before,
                        ..job.subject
                    },
                )?;
                effects.push(Effect::PatchTarget { before, after });
            }
        } else {
            effects.push(Effect::Patch {
                before,
                after: self.mutations.apply(job.env, job.subject)?,
            });
        }
        let effects = effects.into_bump_slice();
        Ok((!effects.is_empty()).then(|| Verdict {
            effects,
            ..Verdict::new(job.rule, Outcome::Pass, "success")
        }))
    }
}
