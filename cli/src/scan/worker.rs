//! What each core does: take a batch, parse its objects, and send their output to the writer.

use std::mem;
use std::sync::{Arc, Mutex, PoisonError};

use crossbeam_channel::Receiver;
use kyverno_engine::Arena;

use super::object::{Object, ObjectProcessor};
use super::part::{Part, Stopwatch};
use super::queue::{Job, Queue};
use super::waiting::{Dispatcher, ExtraThreads};

/// What the workers of one scan share.
pub struct Workers {
    pub processor: Arc<ObjectProcessor>,
    pub extra_threads: ExtraThreads,
    pub queue: Mutex<Queue>,
    /// Parts that the writer has emptied, whose memory can be used again.
    pub spare_parts: Receiver<Part>,
}

impl Workers {
    /// Judges batches until there are none left. Each worker thread runs this.
    pub fn work(&self) {
        let mut arena = Arena::new();
        let mut dispatcher = Dispatcher::new(&self.extra_threads);
        while let Some(job) = self.next_job() {
            self.run(&job, &mut arena, &mut dispatcher);
        }
    }

    fn next_job(&self) -> Option<Job> {
        let mut queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        queue.next_job()
    }

    /// Judges one batch. A failure to send means that the writer has stopped, which the next call
    /// of [`Queue::next_job`] finds out.
    fn run(&self, job: &Job, arena: &mut Arena, dispatcher: &mut Dispatcher<'_>) {
        let mut part = self.empty_part();
        part.tally.timings.waiting += job.waited;
        let mut stopwatch = Stopwatch::start();
        job.batch
            .for_each(arena, &mut |arena, value, resource_type, origin| {
                part.tally.timings.parsing += stopwatch.lap();
                let object = Object {
                    arena,
                    value,
                    resource_type,
                    origin,
                };
                dispatcher.process(&job.context, object, &mut part, &mut stopwatch);
                if part.is_full() {
                    let _ = job.parts.send(mem::replace(&mut part, self.empty_part()));
                    stopwatch = Stopwatch::start();
                }
            });
        part.tally.timings.parsing += stopwatch.lap();
        dispatcher.collect_all(&mut part, &mut stopwatch);
        let _ = job.parts.send(part);
    }

    fn empty_part(&self) -> Part {
        self.spare_parts
            .try_recv()
            .unwrap_or_else(|_| self.processor.new_part())
    }
}
