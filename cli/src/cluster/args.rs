//! The flags that choose a cluster, and objects in it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use jiff::SignedDuration;
use kyverno_engine::wildcard_matches;

use super::ClusterScope;
use super::Shard;
use super::api::config;
use super::filter::given;
use super::labels::Selector;
use crate::model::coverage::Gap;

#[derive(Args, Clone, Debug)]
pub struct ClusterArgs {
    #[command(flatten)]
    pub connection: ConnectionArgs,

    #[command(flatten)]
    pub filter: FilterArgs,

    /// Use the cluster's policy exceptions from these namespaces only
    #[arg(
        long,
        value_name = "NAMESPACE",
        value_delimiter = ',',
        help_heading = "Cluster"
    )]
    pub exception_namespace: Vec<String>,
}

impl ClusterArgs {
    /// Returns what these flags select, together with the object `names` of `--resource`.
    pub fn scope(&self, names: &[String]) -> ClusterScope {
        ClusterScope {
            filter: self.filter.clone(),
            names: names.to_vec(),
            exception_namespace: self.exception_namespace.clone(),
        }
    }
}

#[derive(Args, Clone, Debug)]
pub struct ConnectionArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, value_name = "FILE", help_heading = "Cluster", value_parser = any_path)]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context; repeat it to scan several clusters [default: the current one]
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    pub context: Vec<String>,

    /// Scan the cluster of every kubeconfig context
    #[arg(long, conflicts_with = "context", help_heading = "Cluster")]
    pub all_contexts: bool,

    /// The kubeconfig user, in place of the context's
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    pub user: Option<String>,

    /// The API server, in place of the context's
    #[arg(long, value_name = "URL", help_heading = "Cluster")]
    pub server: Option<String>,

    /// A bearer token, in place of the user's
    #[arg(
        long,
        value_name = "TOKEN",
        allow_hyphen_values = true,
        help_heading = "Cluster"
    )]
    pub token: Option<String>,

    /// The certificate authority that the server's certificate is checked against
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    pub certificate_authority: Option<String>,

    /// Do not check the server's certificate
    #[arg(long, help_heading = "Cluster")]
    pub insecure_skip_tls_verify: bool,

    /// Impersonate this user
    #[arg(long = "as", value_name = "USER", help_heading = "Cluster")]
    pub as_user: Option<String>,

    /// Impersonate this group; repeat it for several
    #[arg(long, value_name = "GROUP", help_heading = "Cluster")]
    pub as_group: Vec<String>,

    /// Impersonate this UID
    #[arg(long, value_name = "UID", help_heading = "Cluster")]
    pub as_uid: Option<String>,

    /// How long one request may take; 0 for no limit
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration, help_heading = "Cluster")]
    pub request_timeout: Duration,

    /// How long to go on retrying a busy, failing or unreachable server [default: 20s]
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = "Cluster")]
    pub retry_timeout: Option<Duration>,

    /// Objects in each page of a list
    #[arg(
        long,
        value_name = "N",
        default_value = "500",
        help_heading = "Cluster"
    )]
    pub batch_size: NonZeroU32,

    /// The most requests in flight at once; fewer after a 429
    #[arg(long, value_name = "N", default_value = "6", help_heading = "Cluster")]
    pub concurrent: NonZeroU32,
}

impl ConnectionArgs {
    /// Whether results have to say which cluster they are of.
    pub fn has_several(&self) -> bool {
        self.all_contexts
            || self
                .context
                .iter()
                .any(|name| Some(name) != self.context.first())
    }

    /// The flags for each chosen cluster alone, by the name of its context. An only cluster has no name.
    pub fn each_cluster(&self) -> Result<BTreeMap<String, Self>, Gap> {
        if !self.has_several() {
            return Ok([(String::new(), self.clone())].into());
        }
        if self.server.is_some() || self.token.is_some() {
            let cause = "--server and --token are for one cluster";
            return Err(Gap::new(cause, "give one --context"));
        }
        let names = if self.all_contexts {
            config::contexts(self)?
        } else {
            self.context.clone()
        };
        let mut each = BTreeMap::new();
        for name in names {
            if name.is_empty() {
                let cause = "one of several contexts has an empty name";
                return Err(Gap::new(cause, "name each one"));
            }
            let mut alone = self.clone();
            alone.context = vec![name.clone()];
            alone.all_contexts = false;
            each.insert(name, alone);
        }
        Ok(each)
    }

    /// Returns the context of `--context`. An empty name, as from an unset variable, is none.
    pub(super) fn chosen_context(&self) -> Option<&str> {
        let first = self.context.first().map(String::as_str);
        first.filter(|name| !name.is_empty())
    }

    pub(super) fn concurrency(&self) -> usize {
        usize::from(u16::try_from(self.concurrent.get()).unwrap_or(u16::MAX))
    }
}

#[derive(Args, Clone, Debug, Default)]
pub struct FilterArgs {
    /// Scan these namespaces, by name or glob [default: all, and the cluster-scoped kinds]
    #[arg(
        short,
        long,
        value_name = "NAMESPACE",
        value_delimiter = ',',
        help_heading = "Cluster filters"
    )]
    pub namespace: Vec<String>,

    /// Scan every namespace, as without --namespace
    #[arg(
        short = 'A',
        long,
        conflicts_with = "namespace",
        help_heading = "Cluster filters"
    )]
    pub all_namespaces: bool,

    /// Leave out these namespaces, by name or glob
    #[arg(
        long,
        value_name = "NAMESPACE",
        value_delimiter = ',',
        help_heading = "Cluster filters"
    )]
    pub exclude_namespace: Vec<String>,

    /// Scan these kinds: Pod, pods, po, deployments.apps or apps/v1/Deployment
    #[arg(
        long,
        value_name = "KIND",
        value_delimiter = ',',
        help_heading = "Cluster filters"
    )]
    pub kind: Vec<String>,

    /// Scan objects whose labels match, as in app=web,tier!=db; repeat it for alternatives
    #[arg(
        short = 'l',
        long,
        value_name = "SELECTOR",
        help_heading = "Cluster filters"
    )]
    pub selector: Vec<Selector>,

    /// Scan the cluster-scoped kinds: alone, or beside the namespaces of -n or -A
    #[arg(long, help_heading = "Cluster filters")]
    pub cluster_wide_resources: bool,

    /// Scan one of N shares of the namespaces, counting from 0. Share 0 has the cluster-scoped kinds
    #[arg(long, value_name = "I/N", help_heading = "Cluster filters")]
    pub shard: Option<Shard>,
}

impl FilterArgs {
    /// Whether any flag leaves out some namespaces, kinds or labels.
    pub fn narrows(&self) -> bool {
        !self.namespace.is_empty()
            || !self.exclude_namespace.is_empty()
            || !self.kind.is_empty()
            || !self.selector.is_empty()
            || self.shard.is_some()
    }

    /// Whether the flags leave the objects of a namespace in.
    pub fn allows_namespace(&self, namespace: &str) -> bool {
        let names = |patterns: &[String]| {
            given(patterns).any(|pattern| wildcard_matches(pattern, namespace))
        };
        let is_chosen = match given(&self.namespace).next() {
            Some(_) => names(&self.namespace),
            None => self.all_namespaces || !self.cluster_wide_resources,
        };
        is_chosen
            && !names(&self.exclude_namespace)
            && self.shard.is_none_or(|shard| shard.owns(namespace))
    }
}

/// Unlike clap's own parser this takes an empty value, which a script's unset variable gives.
fn any_path(text: &str) -> Result<PathBuf, std::convert::Infallible> {
    Ok(text.into())
}

/// A duration as kubectl takes it: with units, or a number of seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let with_units = || {
        text.parse::<SignedDuration>()
            .ok()
            .and_then(|duration| duration.try_into().ok())
    };
    let seconds = text
        .parse::<u32>()
        .ok()
        .map(|seconds| Duration::from_secs(seconds.into()));
    seconds
        .or_else(with_units)
        .ok_or("expected a duration such as 500ms, 30s or 2m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_kubectl_reads_them() {
        for (text, millis) in [
            ("0", 0),
            ("5", 5000),
            ("250ms", 250),
            ("1.5s", 1500),
            ("1m30s", 90_000),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        assert!(
            ["", "soon", "-1s"]
                .iter()
                .all(|text| duration(text).is_err())
        );
    }
}
