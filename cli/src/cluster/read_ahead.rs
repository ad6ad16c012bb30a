//! Fetching several lists at once, and handing their pages over in order.
//!
//! Waiting pages share a budget of bytes. Later lists could take all of it while the reader waits for
//! an earlier one, so each list also has a place for one page that the budget does not count.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::RemoteHandle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::Cluster;
use super::api::failure::Failure;
use super::page::Page;
use super::pager::{List, Pager};

/// For pages as the server sent them, which is compressed unless they are small.
const BUDGET_BYTES: u32 = 12 << 20;

/// A page, which holds its permit for as long as it waits, or the end of a list.
type Delivery = Result<Option<(Page, OwnedSemaphorePermit)>, Failure>;

/// The non-empty pages of each list in turn. A list that fails ends with its failure.
pub struct ReadAhead {
    queues: VecDeque<(Arc<List>, mpsc::UnboundedReceiver<Delivery>)>,
    /// Dropping it stops every request.
    _driver: RemoteHandle<()>,
}

impl ReadAhead {
    pub fn start(cluster: &Cluster, lists: Vec<List>) -> Self {
        let (mut queues, mut jobs) = (VecDeque::new(), Vec::new());
        for list in lists {
            let (sender, receiver) = mpsc::unbounded_channel();
            queues.push_back((Arc::new(list.clone()), receiver));
            jobs.push((list, sender));
        }
        let (driver, handle) = drive(cluster.clone(), jobs).remote_handle();
        cluster.runtime.spawn(driver);
        ReadAhead {
            queues,
            _driver: handle,
        }
    }
}

impl Iterator for ReadAhead {
    type Item = (Arc<List>, Result<Page, Failure>);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (list, queue) = self.queues.front_mut()?;
            let list = Arc::clone(list);
            // A queue that closes before its end has come must not pass for a whole list.
            let delivery = queue.blocking_recv().unwrap_or(Err(Failure::Broken));
            if !matches!(delivery, Ok(Some(_))) {
                self.queues.pop_front();
            }
            if let Some(fetched) = delivery.transpose() {
                return Some((list, fetched.map(|(page, _permit)| page)));
            }
        }
    }
}

/// Lists start in order, so the one that the reader waits for is never the one left out.
async fn drive(cluster: Cluster, jobs: Vec<(List, mpsc::UnboundedSender<Delivery>)>) {
    let budget = Arc::new(Semaphore::new(BUDGET_BYTES as usize));
    let mut running = JoinSet::new();
    for (list, queue) in jobs {
        if running.len() >= cluster.concurrency {
            running.join_next().await;
        }
        running.spawn(pump(
            Pager::start(cluster.client.clone(), list, cluster.page_size),
            queue,
            Arc::clone(&budget),
        ));
    }
    while running.join_next().await.is_some() {}
}

async fn pump(mut pager: Pager, queue: mpsc::UnboundedSender<Delivery>, budget: Arc<Semaphore>) {
    let own_place = Arc::new(Semaphore::new(1));
    let end = loop {
        let page = match pager.next().await {
            Ok(Some(page)) => page,
            end => break end.map(|_| None),
        };
        let size = u32::try_from(page.body.bytes.len())
            .unwrap_or(u32::MAX)
            .min(BUDGET_BYTES);
        let permit = tokio::select! {
            biased;
            permit = Arc::clone(&budget).acquire_many_owned(size) => permit,
            permit = Arc::clone(&own_place).acquire_owned() => permit,
        };
        let _ = queue.send(
            permit
                .map(|permit| Some((page, permit)))
                .map_err(|_| Failure::Broken),
        );
    };
    let _ = queue.send(end);
    drop(pager);
    // The next list starts only when this one's place is empty, or uncounted pages would pile up.
    let _ = own_place.acquire().await;
}
