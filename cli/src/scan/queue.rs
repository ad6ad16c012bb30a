//! Hands out the batches of a scan to its workers, and tells the writer their order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::part::Part;
use super::{ObjectStream, StreamContext};
use crate::model::batch::{Batch, Batches};

/// How many parts of one batch may wait for the writer.
pub const PARTS_PER_BATCH: usize = 48;

/// The batches that no worker has taken yet.
pub struct Queue {
    streams: VecDeque<(Batches, Arc<StreamContext>)>,
    /// Takes one channel for each batch, in the order in which their output must be written.
    to_writer: Sender<Receiver<Part>>,
}

/// One batch for a worker to judge.
pub struct Job {
    pub batch: Box<dyn Batch>,
    pub context: Arc<StreamContext>,
    /// Where the batch's output goes.
    pub parts: Sender<Part>,
    /// How long the source took to give the batch.
    pub waited: Duration,
}

impl Queue {
    pub fn new(streams: Vec<ObjectStream>, to_writer: Sender<Receiver<Part>>) -> Self {
        let streams = streams
            .into_iter()
            .map(|stream| (stream.batches, Arc::new(stream.context)))
            .collect();
        Queue { streams, to_writer }
    }

    /// Waits for the next batch, and reserves its place in the output. Returns `None` when the
    /// streams are exhausted, or the writer has stopped.
    pub fn next_job(&mut self) -> Option<Job> {
        let started = Instant::now();
        loop {
            let (batches, context) = self.streams.front_mut()?;
            let Some(batch) = batches.next() else {
                self.streams.pop_front();
                continue;
            };
            let waited = started.elapsed();
            let (parts, receiver) = crossbeam_channel::bounded(PARTS_PER_BATCH);
            self.to_writer.send(receiver).ok()?;
            return Some(Job {
                batch,
                context: Arc::clone(context),
                parts,
                waited,
            });
        }
    }
}
