//! From the names and globs of a flag to the namespaces that exist.

use std::sync::Arc;

use futures::future::join_all;
use http::StatusCode;
use kyverno_engine::{Document, ResourceType};

use super::api::address::Address;
use super::api::body::RESPONSE_LIMIT;
use super::api::client::Call;
use super::api::failure::Failure;
use super::filter::{Filter, Pattern, any_claims};
use super::pager::List;
use super::{Cluster, Server};
use crate::base::phrases::did_you_mean;
use crate::model::coverage::{Coverage, Gap};

/// With more lists than this for one type, a list of the whole cluster may be quicker.
const MANY_NAMESPACES: usize = 12;

/// The list of all Namespace objects.
pub fn list() -> List {
    List::new(
        &Arc::new(ResourceType::new("v1", "Namespace", "namespaces", false)),
        "",
    )
}

/// The namespaces that `-n` chose.
pub struct SelectedNamespaces {
    /// In the order of a list over all of them.
    pub names: Vec<String>,
    /// How many the cluster has, if that came to be known.
    out_of: Option<usize>,
}

/// `None` means everywhere: nothing narrows the scan, or the names cannot be listed and objects are filtered instead.
pub fn expand(
    server: &dyn Server,
    filter: &Filter,
    coverage: &Coverage,
) -> Option<SelectedNamespaces> {
    let patterns = &filter.namespaces;
    if patterns.is_empty() && (filter.shard.is_none() || !filter.namespaced_kinds) {
        return None;
    }
    let mut chosen = if patterns.is_empty() || patterns.iter().any(Pattern::is_glob) {
        let all = server.namespace_names().inspect_err(|failure| {
            if filter.shard.is_some() {
                coverage.notice(format!(
                    "this shard downloads every share: {}",
                    list().gap(failure)
                ));
            }
        });
        let all = all.ok()?;
        let names = all
            .iter()
            .filter(|name| any_claims(patterns, name))
            .cloned()
            .collect();
        for pattern in patterns.iter().filter(|pattern| !pattern.has_matched()) {
            coverage.gap(missing(pattern, &all));
        }
        // A shard must not be given a list of the whole cluster.
        SelectedNamespaces {
            names,
            out_of: filter.shard.is_none().then_some(all.len()),
        }
    } else {
        let names = patterns
            .iter()
            .map(|pattern| pattern.text.clone())
            .filter(|name| is_valid(name));
        SelectedNamespaces {
            names: names.collect(),
            out_of: None,
        }
    };
    chosen.names.sort_by_cached_key(|name| format!("{name}/"));
    chosen.names.dedup();
    Some(chosen)
}

impl SelectedNamespaces {
    /// Where a type's lists cover most of the cluster, one list takes their place if it is allowed.
    /// The filter then drops the objects of the other namespaces.
    pub fn merge(&self, cluster: &Cluster, lists: &[List]) -> Vec<List> {
        let is_most = |count: usize| {
            count > MANY_NAMESPACES && self.out_of.is_some_and(|all| 2 * count >= all)
        };
        let merged = lists
            .chunk_by(|a, b| a.resource_type == b.resource_type)
            .map(async |of_type| {
                if let Some(first) = of_type.first().filter(|_| is_most(of_type.len())) {
                    let whole = List {
                        namespace: String::new(),
                        ..first.clone()
                    };
                    if cluster
                        .client
                        .send(&Call::get(format!("{}?limit=1", whole.path())), |_| Ok(()))
                        .await
                        .is_ok()
                    {
                        return vec![whole];
                    }
                }
                of_type.to_vec()
            });
        cluster.wait(join_all(merged)).concat()
    }
}

/// A namespace that does not exist lists as empty, so those in which nothing was seen are looked up.
pub fn check_exist(server: &dyn Server, patterns: &[Pattern], coverage: &Coverage) {
    let unseen: Vec<_> = patterns
        .iter()
        .filter(|pattern| !pattern.is_glob() && !pattern.has_matched())
        .collect();
    let answers = server.have_namespaces(
        &unseen
            .iter()
            .map(|pattern| pattern.text.as_str())
            .collect::<Vec<_>>(),
    );
    let mut all = None;
    for (pattern, answer) in unseen.into_iter().zip(answers) {
        match answer {
            Ok(true) => {}
            Ok(false) => coverage.gap(missing(
                pattern,
                all.get_or_insert_with(|| server.namespace_names().unwrap_or_default()),
            )),
            // A user whose Role covers one namespace may not read the Namespace itself.
            Err(failure) if failure.status() == Some(StatusCode::FORBIDDEN) => {}
            Err(failure) => coverage.gap(failure.gap("get", &Address::of(&list().path()))),
        }
    }
}

pub async fn exists(cluster: &Cluster, name: &str) -> Result<bool, Failure> {
    if !is_valid(name) {
        return Ok(false);
    }
    match cluster
        .client
        .send(&Call::get(format!("{}/{name}", list().path())), |_| {
            Ok(true)
        })
        .await
    {
        Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => Ok(false),
        answer => answer,
    }
}

impl Cluster {
    /// Every Namespace, under `items`.
    pub fn namespaces(&self) -> Result<Document, Failure> {
        self.collect(&list(), RESPONSE_LIMIT)
    }
}

pub fn is_valid(name: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

pub fn missing(pattern: &Pattern, all: &[String]) -> Gap {
    let name = &pattern.text;
    let cause = if pattern.is_glob() {
        format!("no namespace matches {name}")
    } else {
        format!("namespace {name} does not exist")
    };
    let nearest = did_you_mean(name, all.iter().map(String::as_str)).filter(|_| !pattern.is_glob());
    Gap::new(
        cause,
        nearest.unwrap_or_else(|| "see `kubectl get namespaces`".into()),
    )
    .within("", name)
}
