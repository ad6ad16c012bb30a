//! The pipeline from sources to outputs.
//!
//! Each worker takes the next batch, and queues a channel for it with the writer before it lets go
//! of the source. It then parses, judges and renders the batch into that channel, part by part. The
//! writer drains the channels in the order of the queue, so the output does not depend on timing.
//! The queue and the channels are bounded, so memory does not depend on the size of the cluster.

mod policies;
mod progress;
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
pub use policies::Policies;
use progress::Progress;
use worker::{Part, Queue, Shared};

/// Enough for the deepest object and expression that the engine accepts. Unused pages cost nothing.
const WORKER_STACK_BYTES: usize = 16 << 20;
/// How far the workers may run ahead of the writer.
const QUEUED_BATCHES_PER_WORKER: usize = 2;

/// What is the same for every object of a scan.
pub struct ScanConfig {
    pub policies: Policies,
    pub inputs: Inputs,
    pub audit_warn: bool,
    pub triage: Triage,
}

/// Objects to judge, and the context to judge them in.
pub struct ObjectStream {
    pub batches: Batches,
    pub context: StreamContext,
}

pub struct StreamContext {
    pub mode: Mode,
    /// One of the sets that were added to the judge's [`Policies`].
    pub policies: Arc<PolicySet>,
    pub lookup: Arc<dyn Lookup + Send>,
    /// For objects from a snapshot that has no Secret data.
    pub withheld: Option<Arc<Withheld>>,
    /// The kubeconfig context, in a scan of several clusters. Otherwise empty.
    pub cluster: String,
    /// None unless the scan needs top owners.
    pub owners: Option<Owners>,
}

impl StreamContext {
    pub fn rule_indexes(&self) -> BTreeSet<usize> {
        self.policies
            .rules()
            .iter()
            .map(|rule| rule.index)
            .collect()
    }
}

pub struct Scan<'a> {
    pub config: &'a Arc<ScanConfig>,
    pub coverage: &'a Coverage,
    pub outputs: &'a mut [Output],
    /// Whether to go on after a gap.
    pub keep_going: bool,
}

/// Why the writer stopped before the end.
enum Stop {
    Interrupted,
    Gap,
    Output(Error),
}

impl Scan<'_> {
    /// Judges the streams one after another, and passes what the renderers make of them to the outputs.
    pub fn run(mut self, streams: Vec<ObjectStream>) -> Result<Tally> {
        let signal = interrupt::listen();
        let threads = thread::available_parallelism().map_or(1, NonZero::get);
        let (order, queued) = crossbeam_channel::bounded(threads * QUEUED_BATCHES_PER_WORKER);
        let (recycle, spare) = crossbeam_channel::bounded(threads * worker::PARTS_PER_BATCH);
        let workers = spawn_workers(
            threads,
            Shared {
                config: Arc::clone(self.config),
                renderers: self.outputs.iter().map(Output::renderer).collect(),
                queue: Mutex::new(Queue::new(streams, order)),
                spare,
            },
        )?;
        let mut tally = Tally::new(self.config.policies.rules().len());
        tally.timings.threads = workers.len();
        // After a stop the workers are left behind: they may be waiting for a server that never answers.
        match self.write(&queued, &signal, &recycle, &mut tally) {
            Ok(()) => {
                if workers.into_iter().any(|worker| worker.join().is_err()) {
                    self.coverage.gap(Gap::new(
                        "some objects were lost to an internal error",
                        "please report it",
                    ));
                }
            }
            Err(Stop::Interrupted) => tally.interrupted = true,
            Err(Stop::Gap) => {
                self.coverage.gap(Gap::new(
                    "stopped early",
                    "without --continue-on-error=false the rest is checked",
                ));
            }
            Err(Stop::Output(error)) => return Err(error),
        }
        Ok(tally)
    }

    fn write(
        &mut self,
        queued: &Receiver<Receiver<Part>>,
        signal: &Receiver<()>,
        recycle: &Sender<Part>,
        tally: &mut Tally,
    ) -> Result<(), Stop> {
        let progress = Progress::start(self.outputs);
        while let Some(parts) = receive(queued, signal)? {
            if !self.keep_going && !self.coverage.is_complete() {
                return Err(Stop::Gap);
            }
            while let Some(mut part) = receive(&parts, signal)? {
                let started = Instant::now();
                for (output, body) in self.outputs.iter_mut().zip(&mut part.bodies) {
                    output.append(body).map_err(Stop::Output)?;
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

/// The next message, or none when the senders are done.
fn receive<T>(channel: &Receiver<T>, signal: &Receiver<()>) -> Result<Option<T>, Stop> {
    select_biased! {
        recv(signal) -> _ => Err(Stop::Interrupted),
        recv(channel) -> message => Ok(message.ok()),
    }
}

/// Starts as many of the workers as the system allows.
fn spawn_workers(threads: usize, shared: Shared) -> Result<Vec<JoinHandle<()>>> {
    let shared = Arc::new(shared);
    let spawn = || {
        let shared = Arc::clone(&shared);
        thread::Builder::new()
            .name("judge".into())
            .stack_size(WORKER_STACK_BYTES)
            .spawn(move || shared.work())
    };
    let mut workers = vec![spawn().map_err(Error::Thread)?];
    workers.extend((1..threads).map_while(|_| spawn().ok()));
    Ok(workers)
}
