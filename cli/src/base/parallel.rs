//! Doing a few slow things at the same time.

use std::{panic, thread};

/// Calls `work` for each item, each on a thread of its own, and returns the results in order.
///
/// It is for a handful of items that mostly wait, such as clusters. An item for which no thread can
/// be started is done on the calling thread. A panic in `work` continues in the caller.
pub fn map_in_parallel<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    if let [only] = items {
        return vec![work(only)];
    }
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = items
            .iter()
            .map(|item| thread::Builder::new().spawn_scoped(scope, move || work(item)))
            .collect();
        let mut results = Vec::new();
        for (thread, item) in threads.into_iter().zip(items) {
            results.push(match thread {
                Ok(thread) => thread
                    .join()
                    .unwrap_or_else(|cause| panic::resume_unwind(cause)),
                Err(_) => work(item),
            });
        }
        results
    })
}
