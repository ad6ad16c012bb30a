//! One rule, from matching an object to its verdict.

use std::sync::Arc;

use super::action::FailureAction;
use super::autogen;
use super::body::Body;
use super::condition::Conditions;
use super::error::{Attempt, RuleError, catch};
use super::exception::Exceptions;
use super::generate;
use super::images::item_with_action;
use super::mutate::MutationExtras;
use super::template::{Context, Scope, Text};
use crate::inputs::Operation;
use crate::policy::{Node, Parsed, Run, Work};
use crate::select::{Candidate, Selection};
use crate::{Need, Outcome, PolicyInfo, RuleInfo, ValueScope, Verdict};

/// A compiled rule of a ClusterPolicy or Policy.
pub(super) struct Rule {
    included: Selection,
    excluded: Selection,
    context: Context,
    preconditions: Conditions,
    body: Body,
    action: FailureAction,
    allows_existing_violations: bool,
    report_properties: Vec<(String, Text)>,
    pub(super) exceptions: Exceptions,
}

const FIELDS: &str =
    "name match exclude context preconditions celPreconditions validate mutate generate
    verifyImages imageExtractors reportProperties skipBackgroundRequests";

impl Rule {
    pub(super) fn read(
        node: &Node<'_>,
        spec: &Node<'_>,
        policy: &Arc<PolicyInfo>,
    ) -> Parsed<(RuleInfo, Self)> {
        node.expect_fields(FIELDS)?;
        let name = node.field("name").required_str()?;
        let validate = node.field("validate");
        if let Some(conditions) = node.optional("celPreconditions")
            && validate.optional("cel").is_none()
        {
            conditions.warn("this has no effect without `validate.cel`; use `preconditions`");
        }
        let properties = node.field("reportProperties").entries()?;
        let rule = Rule {
            included: Selection::read(&node.field("match"))?,
            excluded: Selection::read(&node.field("exclude"))?,
            context: Context::read(&node.field("context"))?,
            preconditions: Conditions::read(&node.field("preconditions"))?,
            body: Body::read(node, name)?,
            action: FailureAction::read(
                item_with_action(node).as_ref().unwrap_or(&validate),
                spec,
            )?,
            allows_existing_violations: validate
                .field("allowExistingViolations")
                .bool()?
                .unwrap_or(true),
            report_properties: properties
                .iter()
                .map(|(key, text)| Ok(((*key).to_owned(), Text::read(text)?)))
                .collect::<Parsed<_>>()?,
            exceptions: Exceptions::default(),
        };
        let mut info = RuleInfo::new(policy, name, rule.body.stage(), rule.included.targets());
        if info.targets.is_empty() {
            return Err(node
                .field("match")
                .error("the rule matches nothing; name some `kinds` under `any[].resources`"));
        }
        let reads_namespace = rule.included.reads_namespace()
            || rule.excluded.reads_namespace()
            || rule.action.reads_namespace();
        info.needs = rule
            .context
            .needs()
            .chain(rule.body.needs())
            .chain(reads_namespace.then(Need::own_namespace))
            .collect();
        if matches!(rule.body, Body::Images(_)) {
            info.work = Work::VerifyImages;
        }
        info.admission_only = rule.included.is_admission_only();
        Ok((info, rule))
    }

    /// Whether `match` selects the object and `exclude` does not, or the reason that this cannot be
    /// known.
    pub(super) fn applies<'a>(&self, candidate: Candidate<'_, 'a>) -> Result<bool, &'a str> {
        match self.included.includes(candidate) {
            Ok(false) => Ok(false),
            included => Ok(!self.excluded.covers(candidate)? && included?),
        }
    }

    /// The verdict on an object that the rule applies to, if it gives one. A mutation of
    /// targets adds one for each to `extras` instead.
    pub(super) fn evaluate<'a>(
        &'a self,
        info: &'a RuleInfo,
        run: &mut Run<'a>,
        scope: Scope<'a>,
        extras: &mut MutationExtras<'a>,
    ) -> Option<Verdict<'a>> {
        let verdict = self
            .try_evaluate(info, run, scope, extras)
            .unwrap_or_else(|error| Some(error.verdict(info)));
        scope.finish_rule(info, run);
        verdict
    }

    /// Runs the rule, and adds the action and the report's properties to its verdict.
    fn try_evaluate<'a>(
        &'a self,
        info: &'a RuleInfo,
        run: &Run<'a>,
        base: Scope<'a>,
        extras: &mut MutationExtras<'a>,
    ) -> Attempt<'a, Option<Verdict<'a>>> {
        let scope = self.context.enter(with_supplied_values(base, info));
        let Some(mut verdict) = self.run_body(info, run, scope, extras)? else {
            return Ok(None);
        };
        if matches!(self.body, Body::Images(_)) {
            // Even a pass needs the action, since `required` may yet turn it into a failure.
            verdict.action = self.action.resolve(run).map_err(RuleError::Unchecked)?;
            for earlier in &mut extras.per_target {
                earlier.action = verdict.action;
            }
        } else if verdict.outcome == Outcome::Fail {
            verdict.action = self.action.resolve(run).map_err(RuleError::Unchecked)?;
            if self.action.enforces_by_default() && self.violated_before(info, run, base)? {
                verdict = Verdict::new(
                    info,
                    Outcome::Skip,
                    "skipping the rule evaluation as pre-existing violations are allowed",
                );
            }
        }
        if !self.report_properties.is_empty() {
            let rendered = self
                .report_properties
                .iter()
                .map(|(key, text)| Ok((key.as_str(), text.render_str(scope)?)));
            // Kyverno keeps the verdict when a property does not resolve.
            let own = catch(rendered.collect::<Attempt<'a, Vec<_>>>())?.unwrap_or_default();
            verdict.properties = run.arena.slice(&[&own, verdict.properties].concat());
        }
        Ok(Some(verdict))
    }

    /// Checks the preconditions, finds the exceptions, and runs the body.
    fn run_body<'a>(
        &'a self,
        info: &'a RuleInfo,
        run: &Run<'a>,
        scope: Scope<'a>,
        extras: &mut MutationExtras<'a>,
    ) -> Attempt<'a, Option<Verdict<'a>>> {
        if let Body::Images(images) = &self.body
            && !images.has_images(run, scope)?
        {
            return Ok(None);
        }
        let unmet = match self.body {
            Body::Generation(_) => generate::unmet(&self.preconditions, scope)?,
            _ => self.preconditions.unmet(scope)?,
        };
        if let Some(message) = unmet {
            return Ok(Some(Verdict::new(info, Outcome::Skip, message)));
        }
        let candidate = Candidate {
            run,
            object: scope.object(),
            operation: scope.operation(),
        };
        let covering = self.exceptions.covering(candidate, scope)?;
        self.body.evaluate(info, run, scope, &covering, extras)
    }

    /// Whether this is an UPDATE of an object that already broke the rule, which Kyverno lets
    /// through.
    fn violated_before<'a>(
        &'a self,
        info: &'a RuleInfo,
        run: &Run<'a>,
        base: Scope<'a>,
    ) -> Attempt<'a, bool> {
        if base.operation() != Operation::Update
            || !self.allows_existing_violations
            || matches!(self.body, Body::Cel(_))
        {
            return Ok(false);
        }
        let before = self
            .context
            .enter(with_supplied_values(base.before_update(), info));
        let candidate = Candidate {
            run,
            object: before.object(),
            operation: Operation::Create,
        };
        Ok(self.applies(candidate).map_err(RuleError::Unchecked)?
            && catch(self.run_body(info, run, before, &mut MutationExtras::default()))?
                .ok()
                .flatten()
                .is_some_and(|old| old.outcome == Outcome::Fail))
    }
}

/// Binds what the user supplied for this rule, in place of its lookups.
fn with_supplied_values<'a>(scope: Scope<'a>, info: &'a RuleInfo) -> Scope<'a> {
    let inputs = scope.request().inputs;
    let is_own = |policy: &String, rule: &String| {
        *policy == info.policy.name && (*rule == info.name || rule == autogen::origin(&info.name))
    };
    let values =
        inputs.scoped(|at| matches!(at, ValueScope::Rule { policy, rule } if is_own(policy, rule)));
    let lists = inputs
        .scoped(|at| matches!(at, ValueScope::Foreach { policy, rule } if is_own(policy, rule)));
    // The reference gives every element the first item.
    scope
        .supply(values.chain(lists.filter_map(|(name, list)| Some((name, *list.items().first()?)))))
}
