//! The pieces in which output travels from the workers to the writer.

use std::time::{Duration, Instant};

use crate::model::tally::Tally;

/// A part is sent once it has this many bytes, so that it stays in the processor's cache.
const FULL_BYTES: usize = 128 << 10;

/// The rendered output and the counts of some consecutive objects.
pub struct Part {
    /// The bytes for each output.
    pub bodies: Vec<Vec<u8>>,
    pub tally: Tally,
}

impl Part {
    /// Makes an empty part for a scan with this many outputs and rules.
    pub fn new(outputs: usize, rules: usize) -> Self {
        Part {
            bodies: vec![Vec::new(); outputs],
            tally: Tally::new(rules),
        }
    }

    /// Adds the output and the counts of the objects that follow.
    pub fn append(&mut self, mut next: Part) {
        for (body, more) in self.bodies.iter_mut().zip(&next.bodies) {
            body.extend_from_slice(more);
        }
        self.tally.take_from(&mut next.tally);
    }

    /// Whether the part is large enough to be sent to the writer.
    pub fn is_full(&self) -> bool {
        self.bodies.iter().map(Vec::len).sum::<usize>() >= FULL_BYTES
    }
}

/// Measures consecutive stretches of one thread's time, for `--show-performance`.
pub struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Stopwatch(Instant::now())
    }

    /// Returns the time since the start or the last lap, and begins a new lap.
    pub fn lap(&mut self) -> Duration {
        let previous = std::mem::replace(&mut self.0, Instant::now());
        self.0 - previous
    }
}
