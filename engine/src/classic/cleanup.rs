//! ClusterCleanupPolicy and CleanupPolicy: what Kyverno would delete when their schedule next
//! fires.

use std::sync::Arc;

use super::condition::Conditions;
use super::error::{Attempt, RuleError};
use super::template::{Context, Scope};
use crate::inputs::Operation;
use crate::policy::{Attachment, Compiled, Node, Parsed, Program, Run};
use crate::select::{Candidate, Selection};
use crate::{Effect, Mode, Need, Outcome, PolicyInfo, RuleInfo, Stage, Verdict};

/// A compiled cleanup policy.
struct Cleanup {
    included: Selection,
    excluded: Selection,
    context: Context,
    conditions: Conditions,
}

pub(super) fn compile(document: &Node<'_>, namespaced: bool) -> Parsed<Compiled> {
    document.expect_fields("apiVersion kind metadata spec status")?;
    let spec = document.field("spec");
    spec.expect_fields("match exclude context conditions schedule deletionPropagationPolicy")?;
    spec.field("schedule").required_str()?;
    let cleanup = Cleanup {
        included: Selection::read(&spec.field("match"))?,
        excluded: Selection::read(&spec.field("exclude"))?,
        context: Context::read(&spec.field("context"))?,
        conditions: Conditions::read(&spec.field("conditions"))?,
    };
    let policy = Arc::new(PolicyInfo::read(document, "kyverno", namespaced)?);
    let mut rule = RuleInfo::new(
        &policy,
        &policy.name,
        Stage::Delete,
        cleanup.included.targets(),
    );
    if rule.targets.is_empty() {
        return Err(spec
            .field("match")
            .error("the policy matches nothing; name some `kinds` under `any[].resources`"));
    }
    let reads_namespace = cleanup.included.reads_namespace() || cleanup.excluded.reads_namespace();
    rule.needs = cleanup
        .context
        .needs()
        .chain(reads_namespace.then(Need::own_namespace))
        .collect();
    Ok(Compiled::Policy(vec![rule], Box::new(cleanup)))
}

impl Cleanup {
    /// Says whether the object would be deleted. Returns `None` if the policy does not match it.
    fn evaluate<'a>(
        &'a self,
        rule: &'a RuleInfo,
        run: &mut Run<'a>,
    ) -> Attempt<'a, Option<Verdict<'a>>> {
        let candidate = Candidate {
            run,
            object: run.object,
            operation: Operation::Create,
        };
        if !self
            .included
            .includes(candidate)
            .map_err(RuleError::Unchecked)?
            || self
                .excluded
                .covers(candidate)
                .map_err(RuleError::Unchecked)?
        {
            return Ok(None);
        }
        let supplied = run.request.inputs.for_resource(&rule.policy.name, run.name);
        let base = Scope::new(run, Operation::Create)
            .bind("target", run.object)
            .supply(supplied);
        let verdict = match self.conditions.evaluate(self.context.enter(base)) {
            Ok(decision) if decision.holds => Verdict {
                effects: &[Effect::Delete],
                ..Verdict::new(rule, Outcome::Pass, "resource matched")
            },
            Ok(_) => Verdict::new(rule, Outcome::Skip, "conditions not met"),
            Err(error) => error
                .during(run.arena, "failed to evaluate conditions")
                .verdict(rule),
        };
        base.finish_rule(rule, run);
        Ok(Some(verdict))
    }
}

impl Program for Cleanup {
    /// Does nothing, since Kyverno has no exceptions to cleanup.
    fn attach(&mut self, _: &Attachment, _: &mut [RuleInfo]) {}

    fn run<'a>(&'a self, _: Stage, rules: &'a [RuleInfo], run: &mut Run<'a>) {
        for rule in rules {
            if run.request.mode != Mode::Json
                && (rule.policy.namespace.is_empty() || rule.policy.namespace == run.namespace)
            {
                let verdict = self
                    .evaluate(rule, run)
                    .unwrap_or_else(|error| Some(error.verdict(rule)));
                run.verdicts.extend(verdict);
            }
        }
    }
}
