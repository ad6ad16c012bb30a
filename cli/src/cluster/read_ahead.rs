//! Fetches several lists at once, and hands their pages over in order.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::RemoteHandle;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;

use super::Cluster;
use super::api::failure::Failure;
use super::budget::{Budget, Reservation};
use super::list::List;
use super::page::Page;
use super::pager::Pager;
use super::split::Splitter;

/// An iterator over the non-empty pages of each list in turn. A list that fails ends with its failure.
pub struct ReadAhead {
    cluster: Cluster,
    budget: Budget,
    queues: VecDeque<Queue>,
    /// The lists of single namespaces that are being read in place of a list of the whole cluster.
    parts: Option<Box<ReadAhead>>,
    /// Dropping it stops every request.
    _driver: RemoteHandle<()>,
}

/// The pages of one list that wait for the reader.
struct Queue {
    list: Arc<List>,
    deliveries: UnboundedReceiver<Delivery>,
}

/// A list to fetch, and where its pages go.
struct Job {
    list: Arc<List>,
    deliveries: UnboundedSender<Delivery>,
}

/// What a list's task tells the reader. Everything but a page ends the list.
enum Delivery {
    Page(Page, Reservation),
    End,
    Failed(Failure),
    /// The list should be read in each of these namespaces instead.
    Split(Arc<[String]>),
}

impl ReadAhead {
    /// Starts to fetch `lists`. A `splitter` may replace those of the whole cluster.
    pub fn start(cluster: &Cluster, lists: Vec<List>, splitter: Option<Arc<Splitter>>) -> Self {
        let mut queues = VecDeque::new();
        let mut jobs = Vec::new();
        for list in lists {
            let list = Arc::new(list);
            let (sender, receiver) = mpsc::unbounded_channel();
            jobs.push(Job {
                list: Arc::clone(&list),
                deliveries: sender,
            });
            queues.push_back(Queue {
                list,
                deliveries: receiver,
            });
        }
        let budget = Budget::default();
        let work = run_jobs(cluster.clone(), jobs, budget.clone(), splitter);
        let (work, driver) = work.remote_handle();
        cluster.runtime.spawn(work);
        ReadAhead {
            cluster: cluster.clone(),
            budget,
            queues,
            parts: None,
            _driver: driver,
        }
    }

    /// Starts to read `list` in each of `namespaces`.
    fn split(&mut self, list: &List, namespaces: &[String]) {
        let parts = namespaces
            .iter()
            .map(|namespace| list.clone().in_namespace(Some(namespace)));
        let parts = ReadAhead::start(&self.cluster, parts.collect(), None);
        self.parts = Some(Box::new(parts));
    }

    fn finish_list(&mut self) {
        self.queues.pop_front();
        self.budget.advance();
    }
}

impl Iterator for ReadAhead {
    type Item = (Arc<List>, Result<Page, Failure>);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(page) = self.parts.as_mut().and_then(Iterator::next) {
                return Some(page);
            }
            self.parts = None;
            let queue = self.queues.front_mut()?;
            let list = Arc::clone(&queue.list);
            // A queue that closes before its end has come must not pass for a whole list.
            let delivery = queue.deliveries.blocking_recv();
            match delivery.unwrap_or(Delivery::Failed(Failure::Broken)) {
                Delivery::Page(page, _room) => return Some((list, Ok(page))),
                Delivery::End => self.finish_list(),
                Delivery::Failed(failure) => {
                    self.finish_list();
                    return Some((list, Err(failure)));
                }
                Delivery::Split(namespaces) => {
                    self.finish_list();
                    self.split(&list, &namespaces);
                }
            }
        }
    }
}

/// Runs a few jobs at a time. They start in order, so the list that the reader waits for is running.
async fn run_jobs(
    cluster: Cluster,
    jobs: Vec<Job>,
    budget: Budget,
    splitter: Option<Arc<Splitter>>,
) {
    let mut running = JoinSet::new();
    for (number, job) in jobs.into_iter().enumerate() {
        if running.len() >= cluster.concurrency {
            running.join_next().await;
        }
        let client = cluster.client.clone();
        let list = List::clone(&job.list);
        let pager = Pager::start(client, list, cluster.batch_size, budget.share(number));
        running.spawn(deliver_pages(pager, job, splitter.clone()));
    }
    while running.join_next().await.is_some() {}
}

/// Sends the pages of one list to its queue, and then how it ended. The budget holds the pager back.
async fn deliver_pages(mut pager: Pager, job: Job, splitter: Option<Arc<Splitter>>) {
    let mut fetched = pager.next().await;
    if let Some(splitter) = splitter {
        let outcome = fetched.as_ref().map(|_| pager.pages_left());
        if let Some(namespaces) = splitter.split(&job.list, outcome).await {
            let _ = job.deliveries.send(Delivery::Split(namespaces));
            return;
        }
    }
    let end = loop {
        match fetched {
            Ok(Some((page, room))) => {
                let _ = job.deliveries.send(Delivery::Page(page, room));
            }
            Ok(None) => break Delivery::End,
            Err(failure) => break Delivery::Failed(failure),
        }
        fetched = pager.next().await;
    };
    let _ = job.deliveries.send(end);
}
