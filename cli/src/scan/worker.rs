//! What each core does: take a batch, then parse, judge and render its objects.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use kyverno_engine::{Arena, Request, ResourceType, Value, Verdict};

use super::{ObjectStream, ScanConfig, StreamContext};
use crate::model::batch::{Batch, Batches, Origin};
use crate::model::coverage::in_cluster;
use crate::model::finding::{Finding, Judged, Resource};
use crate::model::tally::Tally;
use crate::output::Renderer;
use crate::secrets::{RecordingLookup, Secrets};
use crate::snapshot::Withheld;
use crate::triage;

/// Output goes to the writer in parts of about this size, which stay in the processor's cache.
const PART_BYTES: usize = 128 << 10;
/// How many parts of one batch may wait for the writer.
pub const PARTS_PER_BATCH: usize = 48;

/// What some consecutive objects came to.
pub struct Part {
    /// One for each output.
    pub bodies: Vec<Vec<u8>>,
    pub tally: Tally,
}

pub struct Shared {
    pub config: Arc<ScanConfig>,
    pub renderers: Vec<Arc<dyn Renderer>>,
    pub queue: Mutex<Queue>,
    /// Parts that the writer has emptied.
    pub spare: Receiver<Part>,
}

pub struct Queue {
    streams: VecDeque<(Batches, Arc<StreamContext>)>,
    order: Sender<Receiver<Part>>,
}

struct Job {
    batch: Box<dyn Batch>,
    context: Arc<StreamContext>,
    parts: Sender<Part>,
    /// How long the source took to give the batch.
    waited: Duration,
}

impl Queue {
    pub fn new(streams: Vec<ObjectStream>, order: Sender<Receiver<Part>>) -> Self {
        Queue {
            streams: streams
                .into_iter()
                .map(|stream| (stream.batches, Arc::new(stream.context)))
                .collect(),
            order,
        }
    }

    /// None when the streams are exhausted, or the writer has stopped.
    fn next_job(&mut self) -> Option<Job> {
        let started = Instant::now();
        loop {
            let (batches, context) = self.streams.front_mut()?;
            if let Some(batch) = batches.next() {
                let waited = started.elapsed();
                let (parts, receiver) = crossbeam_channel::bounded(PARTS_PER_BATCH);
                self.order.send(receiver).ok()?;
                return Some(Job {
                    batch,
                    context: Arc::clone(context),
                    parts,
                    waited,
                });
            }
            self.streams.pop_front();
        }
    }
}

impl Shared {
    pub fn work(&self) {
        let mut arena = Arena::new();
        let next_job = || {
            self.queue
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .next_job()
        };
        while let Some(job) = next_job() {
            self.run(&job, &mut arena);
        }
    }

    fn run(&self, job: &Job, arena: &mut Arena) {
        let mut part = self.empty_part();
        part.tally.timings.waiting += job.waited;
        let mut clock = Instant::now();
        job.batch
            .for_each(arena, &mut |arena, object, resource_type, origin| {
                part.tally.timings.parsing += lap(&mut clock);
                self.judge(
                    &job.context,
                    Object {
                        arena,
                        value: object,
                        resource_type,
                        origin,
                    },
                    &mut part,
                    &mut clock,
                );
                if part.bodies.iter().map(Vec::len).sum::<usize>() >= PART_BYTES {
                    // If the writer has stopped, the next call of `next_job` finds out.
                    let _ = job.parts.send(mem::replace(&mut part, self.empty_part()));
                    clock = Instant::now();
                }
            });
        part.tally.timings.parsing += lap(&mut clock);
        let _ = job.parts.send(part);
    }

    fn judge(
        &self,
        context: &StreamContext,
        object: Object<'_>,
        part: &mut Part,
        clock: &mut Instant,
    ) {
        let Object {
            arena,
            value,
            resource_type,
            origin,
        } = object;
        let lookup = RecordingLookup::new(&*context.lookup);
        let mut request = Request::new(value, resource_type);
        request.mode = context.mode;
        request.inputs = &self.config.inputs;
        request.lookup = &lookup;
        request.all_violations = self.config.triage.all_violations;
        let evaluation = context.policies.evaluate(arena, request);
        part.tally.timings.judging += lap(clock);

        let secrets = lookup.secrets(value, evaluation.verdicts);
        for (rule, name) in evaluation.missing_variables {
            part.tally.rules[rule.index]
                .missing_variables
                .add(secrets.mask(arena, name));
        }
        let mut verdicts = Cow::Borrowed(evaluation.verdicts);
        for rule in context
            .withheld
            .iter()
            .flat_map(|data| data.rules_needing_data(value, resource_type, evaluation.verdicts))
        {
            verdicts
                .to_mut()
                .retain(|verdict| verdict.rule.index != rule.index);
            part.tally.add_unchecked(rule, Withheld::CAUSE);
        }
        let findings = self.findings(
            arena,
            &context.cluster,
            &verdicts,
            &secrets,
            &mut part.tally,
        );
        let resource = Resource::of(value);
        let top = context
            .owners
            .as_ref()
            .filter(|_| !findings.is_empty())
            .and_then(|owners| owners.top(arena, &resource));
        let mut judged = Judged {
            resource,
            top_owner: top.map(|top| top.owner),
            resource_type,
            origin,
            cluster: &context.cluster,
            object: secrets.mask_object(arena, value, Value::Null),
            findings: &findings,
            known: &[],
            unmasked: evaluation,
            secrets: &secrets,
        };
        let sifted = self
            .config
            .triage
            .baseline
            .as_ref()
            .map(|baseline| baseline.sift(&judged));
        if let Some((shown, known)) = &sifted {
            (judged.findings, judged.known) = (shown, known);
        }
        if let Some(fold) = &self.config.triage.fold {
            fold.add(&judged, top.map_or(0, |top| top.distance));
        }
        part.tally.add(&judged);
        for (renderer, body) in self.renderers.iter().zip(&mut part.bodies) {
            renderer.object(&judged, body);
        }
        part.tally.timings.rendering += lap(clock);
    }

    /// The results among the verdicts, masked. What went unchecked is counted instead.
    fn findings<'a>(
        &self,
        arena: &'a Arena,
        cluster: &str,
        verdicts: &[Verdict<'a>],
        secrets: &Secrets,
        tally: &mut Tally,
    ) -> Vec<Finding<'a>> {
        let mut findings = Vec::with_capacity(verdicts.len());
        for verdict in verdicts {
            match Finding::of(verdict, self.config.audit_warn) {
                Some(mut finding) => {
                    finding.mask(arena, secrets);
                    triage::add_violations_property(arena, &mut finding);
                    findings.push(finding);
                }
                None => tally.add_unchecked(
                    verdict.rule,
                    &in_cluster(cluster, secrets.mask(arena, verdict.message).into()),
                ),
            }
        }
        findings
    }

    fn empty_part(&self) -> Part {
        self.spare.try_recv().unwrap_or_else(|_| Part {
            bodies: vec![Vec::new(); self.renderers.len()],
            tally: Tally::new(self.config.policies.rules().len()),
        })
    }
}

/// One object as its batch gives it.
struct Object<'a> {
    arena: &'a Arena,
    value: Value<'a>,
    resource_type: &'a ResourceType,
    origin: Origin<'a>,
}

/// The time since the last lap.
fn lap(clock: &mut Instant) -> Duration {
    let previous = mem::replace(clock, Instant::now());
    *clock - previous
}
