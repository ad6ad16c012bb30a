//! Kubernetes' ValidatingAdmissionPolicy and MutatingAdmissionPolicy.

mod binding;

use std::sync::Arc;

use binding::Binding;
pub(super) use binding::compile_binding;

use super::compiler::{Compiler, prefixed};
use super::conditions::Conditions;
use super::matching::MatchResources;
use super::mutation::{AtomicFields, Mutations};
use super::params::ParamKind;
use super::reads::reads_items_of_params;
use super::subject::Subject;
use super::validation::Validations;
use super::{add_needs, ignores_errors, record};
use crate::cel::{Dialect, Env, Error, Global, Scope};
use crate::explain::ReasonLog;
use crate::inputs::Operation;
use crate::policy::{Attachment, Compiled, Node, Parsed, Program, Run};
use crate::{Action, Effect, Mode, Outcome, PolicyInfo, RuleInfo, Stage, Value, Verdict};

const SHARED_FIELDS: &str = "matchConstraints matchConditions variables paramKind failurePolicy";

/// What a policy does with an object that it matches.
enum Work {
    Validate(Validations),
    Mutate(Mutations),
}

/// A compiled ValidatingAdmissionPolicy or MutatingAdmissionPolicy.
struct Policy {
    constraints: MatchResources,
    /// The policy's bindings. It starts with the stand-in, which the first real one replaces.
    bindings: Vec<Binding>,
    param_kind: Option<ParamKind>,
    /// Whether `params` is a list of all that a selector finds, as in Kyverno. Kubernetes evaluates
    /// once for each instead. A policy that reads `params.items` was written for Kyverno.
    params_as_list: bool,
    env: Env,
    conditions: Conditions,
    work: Work,
    ignore_errors: bool,
}

pub(super) fn compile_validating(document: &Node<'_>) -> Parsed<Compiled> {
    document
        .field("spec")
        .expect_fields(&format!("{SHARED_FIELDS} validations auditAnnotations"))?;
    compile(
        document,
        "ValidatingAdmissionPolicy",
        Stage::Validate,
        |spec, compiler| {
            Validations::read(
                &spec.field("validations"),
                compiler,
                Dialect::Kubernetes,
                "",
            )
            .map(Work::Validate)
        },
    )
}

pub(super) fn compile_mutating(document: &Node<'_>) -> Parsed<Compiled> {
    document
        .field("spec")
        .expect_fields(&format!("{SHARED_FIELDS} mutations reinvocationPolicy"))?;
    compile(
        document,
        "MutatingAdmissionPolicy",
        Stage::Mutate,
        |spec, compiler| {
            Mutations::read(&spec.field("mutations"), compiler, AtomicFields::Replaced)
                .map(Work::Mutate)
        },
    )
}

/// Compiles what both kinds of policy share. `read_work` compiles the rest.
fn compile(
    document: &Node<'_>,
    source: &'static str,
    stage: Stage,
    read_work: fn(&Node<'_>, &mut Compiler) -> Parsed<Work>,
) -> Parsed<Compiled> {
    let info = Arc::new(PolicyInfo::read(document, source, false)?);
    let spec = document.field("spec");
    let Some(constraints) = spec.optional("matchConstraints") else {
        return Err(spec.field("matchConstraints").error("a value is required"));
    };
    let constraints = MatchResources::read(&constraints)?;
    let param_kind = ParamKind::read(&spec)?;
    let globals: &[_] = if param_kind.is_some() {
        &[Global::Authorizer, Global::Params]
    } else {
        &[Global::Authorizer]
    };
    let mut compiler = Compiler::new(Dialect::Kubernetes, globals, spec.compat);
    compiler.need(constraints.needs());
    compiler.define_variables(&spec.field("variables"))?;
    let conditions = Conditions::read(
        &spec.field("matchConditions"),
        &mut compiler,
        Dialect::Kubernetes,
    )?;
    let work = read_work(&spec, &mut compiler)?;
    let (env, needs) = compiler.finish();
    let rule = RuleInfo {
        admission_only: constraints.is_admission_only(),
        needs,
        ..RuleInfo::new(&info, &info.name, stage, constraints.targets())
    };
    let policy = Policy {
        constraints,
        bindings: vec![Binding::stand_in()],
        params_as_list: param_kind.is_some() && reads_items_of_params(&spec),
        param_kind,
        env,
        conditions,
        work,
        ignore_errors: ignores_errors(&spec)?,
    };
    Ok(Compiled::Policy(vec![rule], Box::new(policy)))
}

impl Policy {
    /// Evaluates the policy for each binding and parameter, and returns one verdict: the gravest,
    /// and of those the last.
    fn verdict<'a>(
        &'a self,
        rule: &'a RuleInfo,
        run: &Run<'a>,
    ) -> Result<Option<Verdict<'a>>, Error<'a>> {
        if run.request.mode == Mode::Json || !self.constraints.matches(run, Operation::Create)? {
            return Ok(None);
        }
        let mut subject = Subject {
            has_stand_in_user: self.env.compat().admission_policies_get_a_stand_in_user(),
            ..Subject::new(run)
        };
        let mut verdicts = run.arena.vec();
        for binding in &self.bindings {
            let is_bound = || binding.resources.matches(run, Operation::Create);
            if !ReasonLog::within(run.request.reasons, &binding.name, is_bound)? {
                continue;
            }
            let properties = binding_properties(rule, binding, run);
            let mut note = |answer: Result<Verdict<'a>, Error<'a>>| {
                let verdict = answer.unwrap_or_else(|error| unanswered(rule, error));
                verdicts.push(Verdict {
                    action: binding.action,
                    properties,
                    ..verdict
                });
            };
            match self.params(binding, run) {
                Ok([]) => note(Ok(Verdict::new(rule, Outcome::Skip, "no params found"))),
                Ok(all) => {
                    for params in all {
                        note(self.evaluate(rule, &mut subject, *params));
                    }
                }
                Err(error) => note(Err(prefixed(
                    run.arena,
                    "failed to configure binding",
                    error,
                ))),
            }
        }
        let gravest = verdicts.into_iter().max_by_key(gravity);
        Ok(gravest.map(|verdict| match (&self.work, verdict.outcome) {
            (Work::Mutate(_), Outcome::Pass) => Verdict {
                effects: run.arena.slice(&[Effect::Patch {
                    before: run.object,
                    after: subject.object,
                }]),
                ..verdict
            },
            _ => verdict,
        }))
    }

    /// Fetches the values of `params` for a binding. The policy is evaluated once with each.
    fn params<'a>(&self, binding: &Binding, run: &Run<'a>) -> Result<&'a [Value<'a>], Error<'a>> {
        let (Some(kind), Some(reference)) = (&self.param_kind, &binding.params) else {
            return Ok(&[Value::Null]);
        };
        match kind.fetch(reference, run)? {
            // Among files, a missing parameter says nothing of the cluster.
            [] if run.request.mode != Mode::Live => Ok(&[Value::Null]),
            [] if reference.required => Err(Error::Failed(run.arena.str(&kind.absence(reference)))),
            found @ [_, ..] if self.params_as_list && !reference.is_by_name() => Ok(run
                .arena
                .slice(&[run.arena.map(&[("items", Value::List(found))])])),
            found => Ok(found),
        }
    }

    /// Evaluates the policy with one value of `params`. A mutation changes the subject's object, so
    /// the next evaluation builds on it.
    fn evaluate<'a>(
        &'a self,
        rule: &'a RuleInfo,
        subject: &mut Subject<'_, 'a>,
        params: Value<'a>,
    ) -> Result<Verdict<'a>, Error<'a>> {
        let run = subject.run;
        let configured = Subject { params, ..*subject };
        let matching = configured.for_matching();
        if !self.conditions.hold(
            run.arena,
            &Scope::new(&self.env, run.arena, &matching),
            self.ignore_errors,
        )? {
            return Ok(Verdict::new(
                rule,
                Outcome::Skip,
                "match conditions aren't met",
            ));
        }
        match &self.work {
            Work::Validate(validations) => Ok(
                match validations.check(run, &Scope::new(&self.env, run.arena, &configured))? {
                    Some(failure) => failure.verdict(rule),
                    None => Verdict::new(rule, Outcome::Pass, ""),
                },
            ),
            Work::Mutate(mutations) => {
                subject.object = mutations.apply(&self.env, configured)?;
                Ok(Verdict::new(
                    rule,
                    Outcome::Pass,
                    "mutation is successfully applied",
                ))
            }
        }
    }
}

/// Makes the report properties that name the binding. The stand-in has none.
fn binding_properties<'a>(
    rule: &RuleInfo,
    binding: &'a Binding,
    run: &Run<'a>,
) -> &'a [(&'a str, &'a str)] {
    if binding.name.is_empty() {
        return &[];
    }
    let key = if rule.stage == Stage::Mutate {
        "mapBinding"
    } else {
        "binding"
    };
    run.arena.slice(&[(key, binding.name.as_str())])
}

/// Turns an evaluation error into a verdict.
fn unanswered<'a>(rule: &'a RuleInfo, error: Error<'a>) -> Verdict<'a> {
    match error {
        Error::Failed(cause) => Verdict::new(rule, Outcome::Error, cause),
        Error::Unchecked(cause) => Verdict::new(rule, Outcome::Unchecked, cause),
    }
}

/// Ranks a verdict by how much it matters to the user. Higher is graver.
fn gravity(verdict: &Verdict<'_>) -> u8 {
    match verdict.outcome {
        Outcome::Skip => 0,
        Outcome::Pass => 1,
        Outcome::Warn => 2,
        Outcome::Fail if verdict.action == Action::Audit => 3,
        Outcome::Error => 4,
        Outcome::Fail => 5,
        Outcome::Unchecked => 6,
    }
}

impl Program for Policy {
    fn attach(&mut self, attachment: &Attachment, rules: &mut [RuleInfo]) {
        let (Some(binding), [rule]) = (attachment.downcast_ref::<Binding>(), rules) else {
            return;
        };
        if binding.policy_kind != rule.policy.kind || binding.policy_name != rule.policy.name {
            return;
        }
        let params = self
            .param_kind
            .as_ref()
            .zip(binding.params.as_ref())
            .map(|(kind, reference)| kind.need(reference));
        add_needs(rule, binding.resources.needs().into_iter().chain(params));
        // Kyverno applies a bound policy that leaves `operations` out.
        self.constraints.assume_missing_operations();
        rule.targets = self.constraints.targets();
        rule.admission_only = self.constraints.is_admission_only();
        self.bindings.retain(|known| !known.name.is_empty());
        self.bindings.push(binding.clone());
    }

    fn run<'a>(&'a self, _: Stage, rules: &'a [RuleInfo], run: &mut Run<'a>) {
        let [rule] = rules else { return };
        if let Some(verdict) = self
            .verdict(rule, run)
            .unwrap_or_else(|error| Some(unanswered(rule, error)))
        {
            record(run, verdict);
        }
    }
}
