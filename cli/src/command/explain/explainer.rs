//! Turns the engine's explanations into a report: locates them, masks them, and records the gaps.

use kyverno_engine::{
    Arena, Check, Explanation, Observation, Outcome, Reason, Request, RuleInfo, Verdict,
};

use super::locator::Locator;
use super::report::{CheckReport, ObjectReport, RuleReport, SeenValue};
use crate::model::coverage::{Coverage, Gap, in_cluster};
use crate::model::finding::{Finding, Resource, rule_name};
use crate::scan::{StreamContext, background};
use crate::secrets::{MASK, RecordingLookup, Secrets};
use crate::snapshot::Withheld;

const UNCHECKED: &str = "unchecked";

pub struct Explainer<'c> {
    locator: Locator,
    coverage: &'c Coverage,
}

/// Hides Secret data in what one rule saw and said.
#[derive(Clone, Copy)]
struct Masker<'a> {
    arena: &'a Arena,
    secrets: &'a Secrets,
    rule: &'a RuleInfo,
}

impl<'c> Explainer<'c> {
    pub fn new(locator: Locator, coverage: &'c Coverage) -> Self {
        Explainer { locator, coverage }
    }

    pub fn explain<'a>(
        &mut self,
        context: &'a StreamContext,
        arena: &'a Arena,
        request: Request<'a>,
    ) -> ObjectReport {
        // An ordinary evaluation tells which Secrets the policies meet.
        let lookup = RecordingLookup::new(request.lookup);
        let (evaluation, secrets) = lookup.evaluate(&context.policies, arena, request);
        let lacking_data: Vec<_> = (context.withheld.iter())
            .flat_map(|it| {
                it.rules_needing_data(request.object, request.resource_type, evaluation.verdicts)
            })
            .map(|rule| rule.index)
            .collect();
        let mut rules = Vec::new();
        for mut explanation in context.policies.explain(arena, request) {
            if context.background {
                background::amend(&mut explanation.verdicts, context.policies.compat());
            }
            let masker = Masker {
                arena,
                secrets: &secrets,
                rule: explanation.rule,
            };
            let mut rule = self.rule_report(&explanation, masker);
            if lacking_data.contains(&explanation.rule.index) {
                rule.result = UNCHECKED;
                rule.messages = vec![Withheld::CAUSE.to_owned()];
                rule.checks.clear();
            }
            if rule.result == UNCHECKED {
                let cause = format!(
                    "{} was not checked: {}",
                    rule.title,
                    rule.messages.join("; ")
                );
                self.coverage
                    .gap(Gap::new(in_cluster(&context.cluster, cause), ""));
            }
            rules.push(rule);
        }
        let resource = Resource::of(request.object);
        ObjectReport {
            cluster: context.cluster.clone(),
            api_version: resource.api_version.to_owned(),
            kind: resource.kind.to_owned(),
            namespace: resource.namespace.to_owned(),
            name: resource.name.to_owned(),
            title: in_cluster(&context.cluster, resource.path()),
            rules,
        }
    }

    fn rule_report(&mut self, explanation: &Explanation<'_>, masker: Masker<'_>) -> RuleReport {
        let rule = explanation
            .verdicts
            .first()
            .map_or(explanation.rule, |it| it.rule);
        let worded = explanation
            .verdicts
            .iter()
            .filter(|it| !it.message.is_empty());
        let mut messages: Vec<_> = worded.map(|it| masker.message(it)).collect();
        messages.dedup();
        let reasons = explanation.reasons.iter();
        RuleReport {
            policy: rule.policy.name.clone(),
            rule: rule.name.clone(),
            title: rule_name(rule),
            result: result_of(explanation),
            messages,
            place: self
                .locator
                .place(rule.policy.document(), &explanation.path),
            checks: reasons.map(|it| self.check_report(it, masker)).collect(),
        }
    }

    fn check_report(&mut self, reason: &Reason, masker: Masker<'_>) -> CheckReport {
        let attachment = reason.attachment.as_deref().map(|it| it.value());
        let document = attachment.unwrap_or(masker.rule.policy.document());
        CheckReport {
            check: check_name(reason),
            of: attachment.map(|it| it.str_at(&["metadata", "name"]).to_owned()),
            text: masker.secrets.mask(masker.arena, &reason.text).to_owned(),
            holds: reason.holds,
            seen: reason
                .seen
                .iter()
                .map(|it| masker.seen(it, reason))
                .collect(),
            place: self.locator.place(document, &reason.path),
        }
    }
}

impl Masker<'_> {
    fn message(self, verdict: &Verdict<'_>) -> String {
        let masked =
            self.secrets
                .mask_message(self.arena, verdict.message, self.rule, verdict.outcome);
        masked.to_owned()
    }

    /// Masks a value whole if it could come from a Secret. To explain an expression, parts of it
    /// are evaluated that a scan passes over, and so their results cannot be recognised.
    fn seen(self, seen: &Observation, reason: &Reason) -> SeenValue {
        let is_selection = matches!(reason.check, Check::Match | Check::Exclude)
            || reason.path.to_string().starts_with("spec.match.");
        let may_be_secret = if is_selection {
            // An annotation may hold a copy of the whole object.
            seen.label == "annotations" && !self.secrets.is_empty()
        } else {
            !self.secrets.is_empty() && self.secrets.may_be_read_by(self.rule)
        };
        let value = seen.value.as_ref().map(|value| {
            if may_be_secret {
                return MASK.into();
            }
            let masked = self.secrets.mask_value(self.arena, value.value());
            serde_json::to_value(masked).unwrap_or_default()
        });
        SeenValue {
            name: self.secrets.mask_name(self.arena, &seen.label).to_owned(),
            value,
        }
    }
}

/// Names the gravest of a rule's verdicts, or why it has none.
fn result_of(explanation: &Explanation<'_>) -> &'static str {
    let rank = |verdict: &&Verdict<'_>| match verdict.outcome {
        Outcome::Unchecked => 0,
        Outcome::Error => 1,
        Outcome::Fail => 2,
        Outcome::Warn => 3,
        Outcome::Pass => 4,
        Outcome::Skip => 5,
    };
    if let Some(verdict) = explanation.verdicts.iter().min_by_key(rank) {
        return Finding::of(verdict, false).map_or(UNCHECKED, |it| it.grade.name());
    }
    match explanation.reasons.last().map(|it| (it.check, it.holds)) {
        Some((Check::Exclude, Some(true))) => "excluded",
        Some((Check::Match | Check::MatchCondition, Some(false))) => "not matched",
        _ => "no result",
    }
}

fn check_name(reason: &Reason) -> &'static str {
    match reason.check {
        Check::Match if reason.attachment.is_some() => "binding",
        Check::Match => "match",
        Check::Exclude => "exclude",
        Check::Precondition => "precondition",
        Check::MatchCondition => "match condition",
        Check::Exception => "exception",
        Check::Deny => "deny",
        Check::Validation => "validation",
        _ => "condition",
    }
}
