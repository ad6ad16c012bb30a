//! How far publishing has got, and stopping it on a signal.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use crossbeam_channel::select;

use crate::base::interrupt;
use crate::base::log::{self, Level};
use crate::model::coverage::in_cluster;

/// What has been done in one cluster.
#[derive(Clone, Default)]
pub struct ClusterProgress {
    /// The cluster's name, in a scan of several.
    pub name: String,
    /// How many namespaces there are to publish. The cluster-scoped objects count as one.
    pub namespaces: usize,
    pub namespaces_done: usize,
    /// How many reports were written.
    pub written: usize,
    pub unchanged: usize,
    pub removed: usize,
}

impl fmt::Display for ClusterProgress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ClusterProgress {
            written,
            unchanged,
            removed,
            ..
        } = self;
        write!(
            formatter,
            "{written} written, {unchanged} unchanged, {removed} removed"
        )
    }
}

/// The state that the publishing threads share. Clusters are published one after another.
#[derive(Default)]
pub struct Progress {
    current: Mutex<ClusterProgress>,
    interrupted: AtomicBool,
}

impl Progress {
    /// Locks the counts of the cluster that is being published.
    pub fn current(&self) -> MutexGuard<'_, ClusterProgress> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a signal has come, so that no further namespace should be begun.
    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    /// Runs `work`, and if a signal comes meanwhile says how far it got. Another thread says so at
    /// once, since `work` may wait for the server until the process is ended.
    pub fn watch_for_signals<T>(&self, work: impl FnOnce() -> T) -> T {
        let signal = interrupt::listen();
        let (working, finished) = crossbeam_channel::bounded::<()>(0);
        thread::scope(|scope| {
            // Without this thread a signal still ends the process.
            let _ = thread::Builder::new().spawn_scoped(scope, || {
                select! {
                    recv(signal) -> _ => self.interrupt(),
                    recv(finished) -> _ => {}
                }
            });
            // Owned here, so that the thread ends even if `work` panics.
            let _working = working;
            work()
        })
    }

    fn interrupt(&self) {
        self.interrupted.store(true, Ordering::Relaxed);
        let current = self.current().clone();
        let text = match current.namespaces {
            0 => "interrupted before any report was written".into(),
            namespaces => format!(
                "interrupted after publishing {} of {namespaces} namespace(s): {current}; scan again to publish the rest",
                current.namespaces_done
            ),
        };
        log::write(Level::Incomplete, &in_cluster(&current.name, text), "");
    }
}
