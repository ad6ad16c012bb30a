//! The steps that one object goes through: evaluate, mask, find its owner, triage, count, render.

use std::borrow::Cow;
use std::sync::Arc;

use kyverno_engine::{
    Arena, Evaluation, Lookup, Mode, Request, ResourceType, Stage, Value, Verdict,
};

use super::part::{Part, Stopwatch};
use super::waiting::TimedLookup;
use super::{ScanConfig, StreamContext, background};
use crate::model::batch::Origin;
use crate::model::coverage::in_cluster;
use crate::model::finding::{Finding, Judged, Resource};
use crate::model::tally::Tally;
use crate::output::Renderer;
use crate::secrets::{RecordingLookup, Secrets};
use crate::snapshot::Withheld;
use crate::triage::baseline::{Evaluator, Sifted};

/// One parsed object, as its batch gives it.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    /// Holds the object, and all that is made while judging it.
    pub arena: &'a Arena,
    pub value: Value<'a>,
    pub resource_type: &'a ResourceType,
    pub origin: Origin<'a>,
}

/// Turns objects into output and counts. All threads of a scan share one.
pub struct ObjectProcessor {
    pub config: Arc<ScanConfig>,
    /// One for each output, in the order of [`Part::bodies`].
    pub renderers: Vec<Arc<dyn Renderer>>,
}

impl ObjectProcessor {
    /// Makes an empty part for this scan's outputs and rules.
    pub fn new_part(&self) -> Part {
        Part::new(self.renderers.len(), self.config.policies.rules().len())
    }

    /// Judges one object, and adds its output and its counts to `part`. Returns whether one of its
    /// lookups had to wait.
    pub fn process(
        &self,
        context: &StreamContext,
        object: Object<'_>,
        part: &mut Part,
        stopwatch: &mut Stopwatch,
    ) -> bool {
        let arena = object.arena;
        let timed = TimedLookup::new(&*context.lookup);
        let lookup = RecordingLookup::new(&timed);
        let request = self.request(context, object, &timed);
        let (evaluation, secrets) = lookup.evaluate(&context.policies, arena, request);
        part.tally.timings.judging += stopwatch.lap();

        count_missing_variables(arena, &evaluation, &secrets, &mut part.tally);
        let mut verdicts = drop_withheld(context, object, evaluation.verdicts, &mut part.tally);
        if context.background {
            background::amend(verdicts.to_mut(), context.policies.compat());
        }
        if context.mode == Mode::Live {
            part.tally.add_pending_changes(&verdicts);
        }
        let findings = self.findings(arena, context, &verdicts, &secrets, &mut part.tally);

        let resource = Resource::of(object.value);
        let top = match &context.owners {
            Some(owners) if !findings.is_empty() => owners.top(arena, &resource),
            _ => None,
        };
        let mut judged = Judged {
            resource,
            top_owner: top.map(|top| top.owner),
            resource_type: object.resource_type,
            origin: object.origin,
            cluster: &context.cluster,
            object: masked_object(object, &findings, &secrets),
            findings: &findings,
            known: &[],
            unmasked: evaluation,
            secrets: &secrets,
        };
        let baseline = self.config.triage.baseline.as_ref();
        let evaluator = Evaluator {
            arena,
            policies: &context.policies,
            request,
        };
        let sifted = baseline.map(|baseline| baseline.sift(&judged, evaluator));
        if let Some(Sifted { shown, known }) = &sifted {
            judged.findings = shown;
            judged.known = known;
        }
        self.report(&judged, top.map_or(0, |top| top.distance), part);
        part.tally.timings.rendering += stopwatch.lap();
        timed.has_waited()
    }

    /// Makes the engine's request for the object.
    fn request<'a>(
        &'a self,
        context: &'a StreamContext,
        object: Object<'a>,
        lookup: &'a dyn Lookup,
    ) -> Request<'a> {
        let mut request = Request::new(object.value, object.resource_type);
        request.mode = context.mode;
        request.inputs = &self.config.inputs;
        request.lookup = lookup;
        request.all_violations = self.config.triage.needs_violations();
        request
    }

    /// Turns verdicts into masked findings. A rule that went unchecked is counted in `tally`
    /// instead.
    fn findings<'a>(
        &self,
        arena: &'a Arena,
        context: &StreamContext,
        verdicts: &[Verdict<'a>],
        secrets: &Secrets,
        tally: &mut Tally,
    ) -> Vec<Finding<'a>> {
        let mut findings = Vec::with_capacity(verdicts.len());
        for verdict in verdicts {
            let Some(mut finding) = Finding::of(verdict, self.config.audit_warn) else {
                let cause = secrets
                    .mask_message(arena, verdict.message, verdict.rule, verdict.outcome)
                    .to_owned();
                tally.add_unchecked(verdict.rule, &in_cluster(&context.cluster, cause));
                continue;
            };
            finding.mask(arena, secrets);
            self.config.triage.settle_violations(arena, &mut finding);
            findings.push(finding);
        }
        findings
    }

    /// Hands the object's findings to the fold, the counts and every renderer. `distance` counts
    /// the owners between the object and its top owner, that one included.
    fn report(&self, judged: &Judged<'_>, distance: usize, part: &mut Part) {
        if let Some(fold) = &self.config.triage.fold {
            fold.add(judged, distance);
        }
        part.tally.add(judged);
        for (renderer, body) in self.renderers.iter().zip(&mut part.bodies) {
            renderer.object(judged, body);
        }
    }
}

/// Returns the object for the renderers. They print it only if a rule may mutate it, and otherwise
/// it is not worth searching for data outside the Secrets' own fields.
fn masked_object<'a>(object: Object<'a>, findings: &[Finding<'_>], secrets: &Secrets) -> Value<'a> {
    if secrets.is_empty() {
        object.value
    } else if findings
        .iter()
        .any(|finding| finding.rule.stage == Stage::Mutate)
    {
        secrets.mask_object(object.arena, object.value, Value::Null)
    } else {
        secrets.hide_data(object.arena, object.value)
    }
}

/// Notes the variables that rules used and nothing supplied.
fn count_missing_variables(
    arena: &Arena,
    evaluation: &Evaluation<'_>,
    secrets: &Secrets,
    tally: &mut Tally,
) {
    for (rule, name) in evaluation.missing_variables {
        let name = secrets.mask(arena, name);
        tally.rules[rule.index].missing_variables.add(name);
    }
}

/// Removes the verdicts that may rest on Secret data which a snapshot left out, and counts their
/// rules as unchecked.
fn drop_withheld<'a>(
    context: &StreamContext,
    object: Object<'_>,
    verdicts: &'a [Verdict<'a>],
    tally: &mut Tally,
) -> Cow<'a, [Verdict<'a>]> {
    let mut kept = Cow::Borrowed(verdicts);
    let Some(withheld) = &context.withheld else {
        return kept;
    };
    for rule in withheld.rules_needing_data(object.value, object.resource_type, verdicts) {
        kept.to_mut()
            .retain(|verdict| verdict.rule.index != rule.index);
        tally.add_unchecked(rule, Withheld::CAUSE);
    }
    kept
}
