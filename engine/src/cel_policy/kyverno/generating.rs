//! GeneratingPolicy.

use std::cell::RefCell;

use super::{Family, Job};
use crate::cel::{Dialect, Error, Global, Scope, Type};
use crate::cel_policy::compiler::{Code, Compiler};
use crate::cel_policy::conditions::Conditions;
use crate::cel_policy::subject::Subject;
use crate::policy::{Node, Parsed};
use crate::{Outcome, Stage, Verdict};

pub(in crate::cel_policy) struct Generating {
    conditions: Conditions,
    generators: Vec<Code>,
}

impl Family for Generating {
    const STAGE: Stage = Stage::Generate;
    const SOURCE: &str = "KyvernoGeneratingPolicy";
    const FIELDS: &str = "matchConditions generate evaluation webhookConfiguration";
    const GLOBALS: &[Global] = &[Global::Exceptions, Global::Generator];
    const NAMED_RULE: bool = true;
    const PARTIAL_EXCEPTIONS: bool = true;

    fn read(spec: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        compiler.define_variables(&spec.field("variables"))?;
        let conditions =
            Conditions::read(&spec.field("matchConditions"), compiler, Dialect::Kyverno)?;
        let generators = spec.field("generate").each(|generator| {
            generator.expect_fields("expression")?;
            compiler.compile(&generator.field("expression"), &[Type::Bool])
        })?;
        Ok(Generating {
            conditions,
            generators,
        })
    }

    /// Runs the generators, and collects their objects. Kyverno reports a pass even when the
    /// conditions leave nothing to generate.
    fn evaluate<'a>(&'a self, job: &Job<'_, 'a>) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let arena = job.subject.run.arena;
        let generated = RefCell::default();
        let subject = Subject {
            generated: Some(&generated),
            ..job.subject
        };
        let scope = Scope::new(job.env, arena, &subject);
        if self.conditions.hold(arena, &scope, false)? {
            for generator in &self.generators {
                scope.evaluate(&generator.expression)?;
            }
        }
        let effects = arena.slice(&generated.borrow());
        Ok(Some(Verdict {
            effects,
            ..Verdict::new(job.rule, Outcome::Pass, "policy evaluated successfully")
        }))
    }
}
