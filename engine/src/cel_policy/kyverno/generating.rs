//! GeneratingPolicy.

use std::cell::RefCell;

use super::template::ObjectTemplate;
use super::{Family, Job};
use crate::cel::{Dialect, Error, Global, Host, Scope, Type};
use crate::cel_policy::annotations::AuditAnnotations;
use crate::cel_policy::compiler::{Code, Compiler, prefixed};
use crate::cel_policy::conditions::Conditions;
use crate::cel_policy::subject::{Generated, Subject};
use crate::policy::{Node, Parsed};
use crate::{Outcome, Stage, Value, Verdict};

pub(in crate::cel_policy) struct Generating {
    conditions: Conditions,
    generators: Vec<Generator>,
    audit_annotations: AuditAnnotations,
}

/// One item of `generate`.
enum Generator {
    /// An expression that calls `generator.apply`.
    Expression(Code),
    Template(ObjectTemplate),
}

impl Family for Generating {
    const STAGE: Stage = Stage::Generate;
    const SOURCE: &str = "KyvernoGeneratingPolicy";
    const FIELDS: &str = "matchConditions generate auditAnnotations evaluation useServerSideApply \
        webhookConfiguration";
    const GLOBALS: &[Global] = &[Global::Exceptions, Global::Generator];
    const NAMED_RULE: bool = true;

    fn read(spec: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        compiler.allow_mixed_literals();
        compiler.define_variables(&spec.field("variables"))?;
        Ok(Generating {
            conditions: Conditions::read(
                &spec.field("matchConditions"),
                compiler,
                Dialect::Kyverno,
            )?,
            generators: spec
                .field("generate")
                .each(|node| Generator::read(node, compiler))?,
            audit_annotations: AuditAnnotations::read(&spec.field("auditAnnotations"), compiler)?,
        })
    }

    /// Runs the generators, and collects their objects.
    fn evaluate<'a>(&'a self, job: &Job<'_, 'a>) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let arena = job.subject.run.arena;
        let generated = Generated {
            effects: RefCell::default(),
            compat: job.env.compat(),
        };
        let subject = Subject {
            generated: Some(&generated),
            ..job.subject
        };
        let scope = Scope::new(job.env, arena, &subject);
        let mut verdict = Verdict::new(job.rule, Outcome::Pass, "policy evaluated successfully");
        if !self.conditions.hold(arena, &scope, false)? {
            let has_result = !job.env.compat().generating_policies_omit_unmet_conditions();
            return Ok(has_result.then_some(verdict));
        }
        for generator in &self.generators {
            generator.run(&subject, &scope)?;
        }
        verdict.properties = self.audit_annotations.evaluate(arena, &scope)?;
        verdict.effects = arena.slice(&generated.effects.borrow());
        Ok(Some(verdict))
    }
}

impl Generator {
    fn read(node: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        node.expect_fields("expression template")?;
        let expression = node.field("expression");
        match node.optional("template") {
            Some(_) if !expression.str()?.is_empty() => {
                Err(node.error("give an `expression` or a `template`, not both"))
            }
            Some(template) => ObjectTemplate::read(&template, compiler).map(Generator::Template),
            None => compiler
                .compile(&expression, &[Type::Bool])
                .map(Generator::Expression),
        }
    }

    /// Hands the objects that this item makes to the subject.
    fn run<'a>(
        &'a self,
        subject: &Subject<'_, 'a>,
        scope: &Scope<'_, 'a>,
    ) -> Result<(), Error<'a>> {
        let arena = subject.run.arena;
        match self {
            Generator::Expression(code) => {
                scope.evaluate(&code.expression)?;
            }
            Generator::Template(template) => {
                let objects = template.render(arena, scope).map_err(|error| {
                    prefixed(arena, "failed to render generation template", error)
                })?;
                for object in objects {
                    subject.generate(
                        namespace_for(*object, subject)?,
                        std::slice::from_ref(object),
                    );
                }
            }
        }
        Ok(())
    }
}

/// Chooses the namespace of an object from a template: the one that it names. A namespaced policy
/// fills in its own, and may use no other.
fn namespace_for<'a>(object: Value<'a>, subject: &Subject<'_, 'a>) -> Result<&'a str, Error<'a>> {
    let named = object.str_at(&["metadata", "namespace"]);
    match subject.confined_to {
        None => Ok(named),
        Some(own) if named.is_empty() || named == own => Ok(own),
        Some(own) => Err(Error::Failed(subject.run.arena.format(format_args!(
            "a policy in namespace {own} cannot generate resources in {named}"
        )))),
    }
}
