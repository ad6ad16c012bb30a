//! The flags that choose a cluster, and objects in it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use jiff::SignedDuration;

use super::api::config;
use super::{ClusterScope, FilterArgs};
use crate::model::coverage::Gap;

/// Every flag about a cluster.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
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
            needs_only_results: false,
        }
    }
}

/// The flags that say which cluster to talk to, as whom, and how.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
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

    /// The most objects in a page of a list; fewer if they are large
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
    /// Whether the flags may choose more than one cluster, so that results have to name theirs.
    pub fn has_several(&self) -> bool {
        self.all_contexts
            || self
                .context
                .iter()
                .any(|name| Some(name) != self.context.first())
    }

    /// Returns the flags for each chosen cluster alone, by the name that its results carry: that of
    /// its context, or an empty one for an only cluster.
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

    /// Returns the value of `--concurrent`.
    pub(super) fn concurrency(&self) -> usize {
        usize::from(u16::try_from(self.concurrent.get()).unwrap_or(u16::MAX))
    }
}

/// Parses a path. Unlike clap's own parser it takes an empty one, as from an unset variable.
fn any_path(text: &str) -> Result<PathBuf, std::convert::Infallible> {
    Ok(text.into())
}

/// Parses a duration as kubectl does: with units, or as a number of seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    if let Ok(seconds) = text.parse::<u32>() {
        return Ok(Duration::from_secs(seconds.into()));
    }
    let signed = text.parse::<SignedDuration>().ok();
    signed
        .and_then(|duration| duration.try_into().ok())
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
