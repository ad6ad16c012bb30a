//! The pipeline from sources to outputs.
//!
//! Each worker takes the next batch, and queues a channel for it with the writer before it lets go
//! of the source. It then parses, judges and renders the batch into that channel, part by part. The
//! writer drains the channels in the order of the queue, so the output does not depend on timing.
//! The queue and the channels are bounded, so memory does not depend on the size of the cluster.
//! Objects whose lookups wait for a server are judged on the extra threads of [`waiting`].

pub mod background;
mod images;
mod object;
mod part;
mod policies;
mod progress;
mod queue;
pub mod serial;
mod waiting;
mod worker;

use std::collections::BTreeSet;
use std::num::NonZero;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, select_biased};
use kyverno_engine::{Inputs, Lookup, Mode, PolicySet};

use crate::base::error::{Error, Result};
use crate::base::interrupt;
use crate::lookup::owners::Owners;
use crate::model::batch::Batches;
use crate::model::coverage::{Coverage, Gap};
use crate::model::tally::Tally;
use crate::output::Output;
use crate::snapshot::Withheld;
use crate::triage::Triage;
use object::ObjectProcessor;
use part::Part;
pub use policies::Policies;
use progress::Progress;
use queue::{PARTS_PER_BATCH, Queue};
use waiting::ExtraThreads;
use worker::Workers;

/// The stack of a thread that judges objects. It is enough for the deepest object and expression
/// that the engine accepts, and its unused pages cost nothing.
const WORKER_STACK_BYTES: usize = 16 << 20;
/// How far the workers may run ahead of the writer.
const QUEUED_BATCHES_PER_WORKER: usize = 2;

/// The settings that are the same for every object of a scan.
pub struct ScanConfig {
    pub policies: Policies,
    pub inputs: Inputs,
    /// Whether the failures of rules that only audit count as warnings.
    pub audit_warn: bool,
    pub triage: Triage,
    /// How many objects may wait for their lookups at the same time.
    pub lookups_at_once: usize,
}

/// Objects to judge, and the context to judge them in.
pub struct ObjectStream {
    pub batches: Batches,
    pub context: StreamContext,
}

/// The policies and data that the objects of one stream are judged with.
pub struct StreamContext {
    pub mode: Mode,
    /// Whether to report as Kyverno's background scan does.
    pub background: bool,
    /// One of the sets that were added to the scan's [`Policies`].
    pub policies: Arc<PolicySet>,
    pub lookup: Arc<dyn Lookup + Send>,
    /// The rules that cannot judge Secrets, if the objects come from a snapshot without their data.
    pub withheld: Option<Arc<Withheld>>,
    /// The kubeconfig context, in a scan of several clusters. Otherwise empty.
    pub cluster: String,
    /// Finds the top owners of objects. `None` unless the scan needs them.
    pub owners: Option<Owners>,
}

impl StreamContext {
    /// Returns the [`index`](kyverno_engine::RuleInfo::index) of each rule that judges this stream.
    pub fn rule_indexes(&self) -> BTreeSet<usize> {
        self.policies
            .rules()
            .iter()
            .map(|rule| rule.index)
            .collect()
    }
}

/// One run of the pipeline, from streams of objects to outputs.
pub struct Scan<'a> {
    pub config: &'a Arc<ScanConfig>,
    pub coverage: &'a Coverage,
    pub outputs: &'a mut [Output],
    /// Whether to go on after a gap.
    pub keep_going: bool,
}

/// Why the writer stopped before the end.
enum EarlyEnd {
    Interrupted,
    /// There was a gap, and the scan was told not to go on after one.
    Gap,
    Output(Error),
}

impl Scan<'_> {
    /// Judges the streams one after another, writes the results to the outputs, and returns the
    /// counts.
    pub fn run(mut self, streams: Vec<ObjectStream>) -> Result<Tally> {
        let signal = interrupt::listen();
        let threads = thread::available_parallelism().map_or(1, NonZero::get);
        let (to_writer, queued) = crossbeam_channel::bounded(threads * QUEUED_BATCHES_PER_WORKER);
        let (recycle, spare_parts) = crossbeam_channel::bounded(threads * PARTS_PER_BATCH);
        let processor = Arc::new(ObjectProcessor {
            config: Arc::clone(self.config),
            renderers: self.outputs.iter().map(Output::renderer).collect(),
        });
        let workers = spawn_workers(
            threads,
            Workers {
                extra_threads: ExtraThreads::new(Arc::clone(&processor)),
                processor,
                queue: Mutex::new(Queue::new(streams, to_writer)),
                spare_parts,
            },
        )?;
        let mut tally = Tally::new(self.config.policies.rules().len());
        tally.timings.threads = workers.len();
        // After an early end the workers are not joined: they may be waiting for a server that
        // never answers.
        match self.write(&queued, &signal, &recycle, &mut tally) {
            Ok(()) => {
                if workers.into_iter().any(|worker| worker.join().is_err()) {
                    self.coverage.gap(Gap::new(
                        "some objects were lost to an internal error",
                        "please report it",
                    ));
                }
            }
            Err(EarlyEnd::Interrupted) => tally.interrupted = true,
            Err(EarlyEnd::Gap) => {
                self.coverage.gap(Gap::new(
                    "stopped early",
                    "without --continue-on-error=false the rest is checked",
                ));
            }
            Err(EarlyEnd::Output(error)) => return Err(error),
        }
        Ok(tally)
    }

    /// Appends each batch's parts to the outputs in the order of `queued`, and adds up their
    /// counts in `tally`. Emptied parts go back to the workers through `recycle`.
    fn write(
        &mut self,
        queued: &Receiver<Receiver<Part>>,
        signal: &Receiver<()>,
        recycle: &Sender<Part>,
        tally: &mut Tally,
    ) -> Result<(), EarlyEnd> {
        let progress = Progress::start(self.outputs);
        while let Some(parts) = receive(queued, signal)? {
            if !self.keep_going && !self.coverage.is_complete() {
                return Err(EarlyEnd::Gap);
            }
            while let Some(mut part) = receive(&parts, signal)? {
                let started = Instant::now();
                for (output, body) in self.outputs.iter_mut().zip(&mut part.bodies) {
                    output.append(body).map_err(EarlyEnd::Output)?;
                    body.clear();
                }
                tally.timings.writing += started.elapsed();
                tally.take_from(&mut part.tally);
                progress.show(tally);
                let _ = recycle.try_send(part);
            }
        }
        Ok(())
    }
}

/// Waits for the next message or an interrupt. Returns `None` when the senders are done.
fn receive<T>(channel: &Receiver<T>, signal: &Receiver<()>) -> Result<Option<T>, EarlyEnd> {
    select_biased! {
        recv(signal) -> _ => Err(EarlyEnd::Interrupted),
        recv(channel) -> message => Ok(message.ok()),
    }
}

/// Starts `threads` workers, or as many as the system allows. It is an error if it allows none.
fn spawn_workers(threads: usize, shared: Workers) -> Result<Vec<JoinHandle<()>>> {
    let shared = Arc::new(shared);
    let spawn = || {
        let shared = Arc::clone(&shared);
        thread::Builder::new()
            .name("worker".into())
            .stack_size(WORKER_STACK_BYTES)
            .spawn(move || shared.work())
    };
    let mut workers = vec![spawn().map_err(Error::Thread)?];
    workers.extend((1..threads).map_while(|_| spawn().ok()));
    Ok(workers)
}
