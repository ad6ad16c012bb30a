//! From the names and globs of a flag to the namespaces that exist.

use std::sync::Arc;

use http::StatusCode;
use kyverno_engine::{Arena, Document, ResourceType};

use super::api::address::Address;
use super::api::body::RESPONSE_LIMIT;
use super::api::client::Call;
use super::api::failure::Failure;
use super::filter::Filter;
use super::list::List;
use super::pattern::Pattern;
use super::{Cluster, Server};
use crate::base::phrases::did_you_mean;
use crate::model::coverage::{Coverage, Gap};

/// A Namespace's metadata is small, so a page of it is this many times `--batch-size`.
const NAMES_PER_OBJECT: u32 = 10;

/// Returns the list of all Namespace objects.
fn list() -> List {
    let namespaces = ResourceType::new("v1", "Namespace", "namespaces", false);
    List::of(&Arc::new(namespaces))
}

/// Returns those of `all` that the filter allows, in the order of a list of the whole cluster.
pub fn allowed(all: &[String], filter: &Filter) -> Vec<String> {
    let mut names = all.to_vec();
    names.retain(|name| filter.allows_namespace(name));
    sort(&mut names);
    names
}

/// Sorts namespaces as the server sorts their objects, whose keys have a `/` after the namespace.
pub fn sort(names: &mut [impl AsRef<str>]) {
    names.sort_by_cached_key(|name| format!("{}/", name.as_ref()));
}

/// Tells a shard that it cannot save any traffic, because the namespaces could not be listed.
pub fn note_unlisted(failure: &Failure, filter: &Filter, coverage: &Coverage) {
    if filter.shard.is_some() {
        let gap = list().gap(failure);
        coverage.notice(format!("this shard downloads every share: {gap}"));
    }
}

/// Records a gap for each plain name that no namespace has. One that does not exist lists as empty,
/// so those in which nothing was seen are looked up.
pub fn check_names_exist(server: &dyn Server, patterns: &[Pattern], coverage: &Coverage) {
    let unseen: Vec<_> = patterns
        .iter()
        .filter(|pattern| !pattern.is_glob() && !pattern.has_matched())
        .map(|pattern| pattern.text.as_str())
        .collect();
    for (name, answer) in unseen.iter().zip(server.have_namespaces(&unseen)) {
        match answer {
            Ok(true) => {}
            Ok(false) => {
                let all = server.namespace_names().unwrap_or_default();
                coverage.gap(missing_name(name, &all));
            }
            // A user whose Role covers one namespace may not read the Namespace itself.
            Err(failure) if failure.status() == Some(StatusCode::FORBIDDEN) => {}
            Err(failure) => coverage.gap(failure.gap("get", &Address::of(&list().path()))),
        }
    }
}

/// Records a gap for each glob that matches no namespace. If the namespaces cannot be listed, a
/// glob has to have matched an object, provided that `has_seen_every_object`.
pub fn check_globs_match(
    server: &dyn Server,
    patterns: &[Pattern],
    has_seen_every_object: bool,
    coverage: &Coverage,
) {
    for glob in patterns {
        if !glob.is_glob() || glob.has_matched() {
            continue;
        }
        let matches_none = match server.namespace_names() {
            Ok(all) => !all.iter().any(|name| glob.matches(name)),
            Err(_) => has_seen_every_object,
        };
        if matches_none {
            let cause = format!("no namespace matches {}", glob.text);
            let gap = Gap::new(cause, "see `kubectl get namespaces`");
            coverage.gap(gap.in_namespace(Some(&glob.text)));
        }
    }
}

fn missing_name(name: &str, all: &[String]) -> Gap {
    let remedy = did_you_mean(name, all.iter().map(String::as_str))
        .unwrap_or_else(|| "see `kubectl get namespaces`".into());
    Gap::new(format!("namespace {name} does not exist"), remedy).in_namespace(Some(name))
}

/// Whether a namespace could have this name. Other text must not get into a path.
pub fn is_valid(name: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

impl Cluster {
    /// Returns every Namespace, under `items`.
    pub fn namespaces(&self) -> Result<Document, Failure> {
        self.collect(&list(), RESPONSE_LIMIT)
    }

    /// Returns the name of every namespace. They are listed once.
    pub(super) async fn all_namespace_names(&self) -> Result<Vec<String>, Failure> {
        let names = self.known.namespace_names.get_or_init(|| self.list_names());
        names.await.clone()
    }

    async fn list_names(&self) -> Result<Vec<String>, Failure> {
        let batch_size = self.batch_size.saturating_mul(NAMES_PER_OBJECT);
        let mut pager = self.pager(&list().only_metadata(), batch_size);
        let mut names = Vec::new();
        while let Some((page, _room)) = pager.next().await? {
            page.for_each(&mut Arena::new(), |_, namespace| {
                names.push(namespace.str_at(&["metadata", "name"]).to_owned());
            })
            .map_err(|_| Failure::Malformed)?;
        }
        Ok(names)
    }

    /// Asks whether one namespace exists.
    pub(super) async fn has_namespace(&self, name: &str) -> Result<bool, Failure> {
        if !is_valid(name) {
            return Ok(false);
        }
        let call = Call::get(format!("{}/{name}", list().path()));
        match self.client.send(&call, |_| Ok(true)).await {
            Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => Ok(false),
            answer => answer,
        }
    }
}
