//! Objects from a live cluster.
//!
//! [`discovery`] tells which types the server has, and [`plan`] turns those, the rules and the
//! [`filter`] into lists. A [`pager`] fetches one [`list`] through the [`api`] client.
//! [`read_ahead`] runs several pagers at once, within a [`budget`] of memory, and hands their pages
//! over in order, unparsed. Tokio stays inside this module: every public method of [`Cluster`] blocks.
pub mod access;
pub mod api;
mod args;
mod budget;
pub mod catalog;
mod discovery;
pub mod fields;
mod filter;
mod filter_args;
mod installed;
pub mod kyverno;
pub mod labels;
mod list;
mod metadata_only;
mod namespaces;
mod page;
mod page_size;
pub mod pager;
mod pattern;
mod plan;
mod read_ahead;
mod scan;
mod scope;
mod selection;
mod server;
mod shard;
mod split;
mod targets;

use std::sync::{Arc, LazyLock};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::OnceCell;

pub use args::{ClusterArgs, ConnectionArgs};
pub use filter_args::FilterArgs;
pub use installed::{Installed, Wanted, is_exception, is_wanted};
pub use page::Page;
pub use scan::{ObjectQuery, discovery_gap};
pub use scope::ClusterScope;
pub use server::{Pages, Server};
pub use shard::Shard;

use crate::model::coverage::{Coverage, Gap};
use api::client::Client;
use api::failure::Failure;
use catalog::{Catalog, GroupVersion};
use discovery::Discovery;
use kyverno::KyvernoController;

/// The one thread that moves the bytes for every cluster; parsing them is the workers' job. It is
/// never shut down, so a request in flight cannot hold up the end of the program.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("network")
        .enable_all()
        .build()
});

/// A connection to one cluster. Clones share it.
#[derive(Clone)]
pub struct Cluster {
    runtime: &'static Runtime,
    client: Client,
    known: Arc<Known>,
    /// The most objects in a page.
    batch_size: u32,
    /// How many lists are fetched at once.
    concurrency: usize,
}

/// What is asked of a cluster only once.
struct Known {
    discovery: Discovery,
    namespace_names: OnceCell<Result<Vec<String>, Failure>>,
    kyverno: OnceCell<Result<Option<KyvernoController>, Failure>>,
}

impl Cluster {
    /// Reads the configuration and starts discovery, which goes on in the background. The server's
    /// warnings become notices in `coverage`.
    pub fn connect(args: &ConnectionArgs, coverage: &Coverage) -> Result<Self, Gap> {
        let runtime = RUNTIME
            .as_ref()
            .map_err(|error| Gap::new(format!("cannot start a thread: {error}"), ""))?;
        let client = runtime.block_on(Client::new(args, coverage))?;
        let known = Arc::new(Known {
            discovery: Discovery::new(client.clone()),
            namespace_names: OnceCell::new(),
            kyverno: OnceCell::new(),
        });
        let shared = Arc::clone(&known);
        runtime.spawn(async move { shared.discovery.catalog(|_, _| false).await });
        Ok(Cluster {
            runtime,
            client,
            known,
            batch_size: args.batch_size.get(),
            concurrency: args.concurrency(),
        })
    }

    /// Returns what the server serves, after another try at each unavailable group that `matters`.
    pub fn catalog(
        &self,
        matters: impl Fn(&Catalog, &GroupVersion) -> bool,
    ) -> Result<Arc<Catalog>, Failure> {
        self.wait(self.known.discovery.catalog(matters))
    }

    /// Returns the client, for requests other than lists.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Blocks this thread until `work` is done.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }
}
