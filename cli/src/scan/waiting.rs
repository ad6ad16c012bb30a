//! Extra threads for objects whose lookups wait for a server.
//!
//! A lookup blocks its thread, and one batch is one worker's. If each object of a page made its own
//! request, they would be sent one at a time. So once a worker has had to wait, it hands copies of
//! the following objects to these threads, and collects their output in order. It goes back to
//! judging them itself when they have stopped waiting.
//!
//! Replicas stand together, and would fill every thread with a wait for the same image. So where
//! policies read images, an object that repeats earlier ones is held back while those with new
//! images go ahead.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use kyverno_engine::{Arena, Document, Lookup, LookupError, Need, Query, ResourceType};

use super::images::SeenImages;
use super::object::{Object, ObjectProcessor};
use super::part::{Part, Stopwatch};
use super::{StreamContext, WORKER_STACK_BYTES};
use crate::lookup::live::cache::weight;
use crate::model::batch::{Origin, SavedOrigin};

/// A lookup that takes this long has waited. An answer from the cache takes a microsecond.
const WAIT: Duration = Duration::from_millis(1);
/// The most extra threads, whatever `--concurrent` says.
const THREAD_LIMIT: usize = 128;
/// How many objects a worker hands over for each thread before it waits for the first of them.
const OBJECTS_PER_THREAD: usize = 4;
/// How many bytes of objects one worker may have handed over.
const HANDED_OVER_BYTES: usize = 8 << 20;
/// After this many objects in a row that did not wait, a worker judges the next ones itself.
const OBJECTS_WITHOUT_WAIT: usize = 128;

/// A [`Lookup`] that notices whether any answer kept its thread waiting.
pub struct TimedLookup<'a> {
    inner: &'a dyn Lookup,
    has_waited: AtomicBool,
}

impl<'a> TimedLookup<'a> {
    pub fn new(inner: &'a dyn Lookup) -> Self {
        TimedLookup {
            inner,
            has_waited: AtomicBool::new(false),
        }
    }

    pub fn has_waited(&self) -> bool {
        self.has_waited.load(Ordering::Relaxed)
    }
}

impl Lookup for TimedLookup<'_> {
    fn fetch(&self, query: &Query<'_>) -> Result<Arc<Document>, LookupError> {
        let started = Instant::now();
        let answer = self.inner.fetch(query);
        if started.elapsed() >= WAIT {
            self.has_waited.store(true, Ordering::Relaxed);
        }
        answer
    }
}

/// The extra threads of a scan. None is started until a lookup has waited, and they end when this
/// is dropped.
pub struct ExtraThreads {
    processor: Arc<ObjectProcessor>,
    limit: usize,
    /// Whether any rule reads images from registries.
    reads_images: bool,
    started: Mutex<usize>,
    sender: Sender<Task>,
    receiver: Receiver<Task>,
}

/// A copy of one object, for an extra thread to judge.
struct Task {
    object: Document,
    resource_type: ResourceType,
    origin: Option<SavedOrigin>,
    context: Arc<StreamContext>,
    /// Takes the result, or the panic that took its place.
    reply: Sender<thread::Result<Finished>>,
}

/// The output of one object that an extra thread judged.
struct Finished {
    part: Part,
    has_waited: bool,
}

impl ExtraThreads {
    pub fn new(processor: Arc<ObjectProcessor>) -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        let rules = processor.config.policies.rules();
        let reads_images = rules
            .iter()
            .any(|rule| rule.needs.contains(&Need::Registry));
        ExtraThreads {
            reads_images,
            limit: processor.config.lookups_at_once.min(THREAD_LIMIT),
            processor,
            started: Mutex::new(0),
            sender,
            receiver,
        }
    }

    fn give(&self, task: Task) {
        // This cannot fail, since `self` holds a receiver.
        let _ = self.sender.send(task);
    }

    /// Starts one more thread if the limit and the system allow it. Returns whether there is any.
    fn grow(&self) -> bool {
        let mut started = self.started.lock().unwrap_or_else(PoisonError::into_inner);
        if *started < self.limit {
            let processor = Arc::clone(&self.processor);
            let tasks = self.receiver.clone();
            let thread = thread::Builder::new()
                .name("lookups".into())
                .stack_size(WORKER_STACK_BYTES)
                .spawn(move || serve(&processor, &tasks));
            *started += usize::from(thread.is_ok());
        }
        *started > 0
    }
}

/// Judges tasks until there can be no more. Each extra thread runs this.
fn serve(processor: &ObjectProcessor, tasks: &Receiver<Task>) {
    for task in tasks {
        let finished = panic::catch_unwind(AssertUnwindSafe(|| judge(processor, &task)));
        let _ = task.reply.send(finished);
    }
}

fn judge(processor: &ObjectProcessor, task: &Task) -> Finished {
    let object = Object {
        // A new one each time, so that idle threads hold no memory.
        arena: &Arena::new(),
        value: task.object.value(),
        resource_type: &task.resource_type,
        origin: task
            .origin
            .as_ref()
            .map_or(Origin::Cluster, SavedOrigin::origin),
    };
    let mut part = processor.new_part();
    let has_waited = processor.process(&task.context, object, &mut part, &mut Stopwatch::start());
    Finished { part, has_waited }
}

/// Decides where each of one worker's objects is judged, and keeps their output in order.
pub struct Dispatcher<'a> {
    threads: &'a ExtraThreads,
    /// How many more objects are handed over, unless one of them waits too.
    left_to_hand_over: usize,
    /// The objects that were handed over and not collected yet, the oldest first.
    pending: VecDeque<Pending>,
    pending_bytes: usize,
    /// The pending objects that no thread has been given yet.
    held: Vec<Task>,
    /// `None` until a lookup has waited, and if no policy reads images.
    seen_images: Option<SeenImages>,
}

struct Pending {
    reply: Receiver<thread::Result<Finished>>,
    /// The size of the object's copy.
    bytes: usize,
    was_held: bool,
}

impl<'a> Dispatcher<'a> {
    pub fn new(threads: &'a ExtraThreads) -> Self {
        Dispatcher {
            threads,
            left_to_hand_over: 0,
            pending: VecDeque::new(),
            pending_bytes: 0,
            held: Vec::new(),
            seen_images: None,
        }
    }

    /// Has `object` judged. Its output is added to `part` now, or by a later call.
    pub fn process(
        &mut self,
        context: &Arc<StreamContext>,
        object: Object<'_>,
        part: &mut Part,
        stopwatch: &mut Stopwatch,
    ) {
        let seen_images = self.seen_images.as_mut();
        let repeats_images = seen_images.map(|seen| seen.repeats(object.value));
        if repeats_images == Some(false) {
            // It will probably wait.
            self.left_to_hand_over = OBJECTS_WITHOUT_WAIT;
        }
        if self.left_to_hand_over > 0 && self.threads.grow() {
            self.hand_over(context, object, repeats_images == Some(true));
            let most = self.threads.limit * OBJECTS_PER_THREAD;
            while self.pending.len() - self.held.len() > most
                || self.pending_bytes > HANDED_OVER_BYTES
            {
                self.collect_oldest(part);
            }
            // The extra threads count their own time.
            stopwatch.lap();
            return;
        }
        self.collect_all(part, stopwatch);
        let has_waited = self
            .threads
            .processor
            .process(context, object, part, stopwatch);
        self.note(has_waited);
    }

    /// Waits for every object that was handed over, and adds their output to `part`.
    pub fn collect_all(&mut self, part: &mut Part, stopwatch: &mut Stopwatch) {
        while !self.pending.is_empty() {
            self.collect_oldest(part);
            stopwatch.lap();
        }
    }

    fn hand_over(&mut self, context: &Arc<StreamContext>, object: Object<'_>, is_held: bool) {
        let (sender, reply) = crossbeam_channel::bounded(1);
        let task = Task {
            object: Document::new(object.value),
            resource_type: object.resource_type.clone(),
            origin: SavedOrigin::of(object.origin),
            context: Arc::clone(context),
            reply: sender,
        };
        if is_held {
            self.held.push(task);
        } else {
            self.threads.give(task);
        }
        let bytes = weight(object.value);
        self.pending.push_back(Pending {
            reply,
            bytes,
            was_held: is_held,
        });
        self.pending_bytes += bytes;
    }

    /// Waits for the oldest pending object. A panic of its thread continues in this one, and so is
    /// reported as a worker's would be.
    fn collect_oldest(&mut self, part: &mut Part) {
        let Some(pending) = self.pending.pop_front() else {
            return;
        };
        self.pending_bytes -= pending.bytes;
        if pending.was_held {
            for task in self.held.drain(..) {
                self.threads.give(task);
            }
        }
        let reply = pending
            .reply
            .recv()
            .unwrap_or_else(|lost| Err(Box::new(lost)));
        let finished = reply.unwrap_or_else(|cause| panic::resume_unwind(cause));
        part.append(finished.part);
        self.note(finished.has_waited);
    }

    fn note(&mut self, has_waited: bool) {
        self.left_to_hand_over = if has_waited && self.threads.limit > 1 {
            if self.threads.reads_images {
                self.seen_images.get_or_insert_default();
            }
            OBJECTS_WITHOUT_WAIT
        } else {
            self.left_to_hand_over.saturating_sub(1)
        };
    }
}
