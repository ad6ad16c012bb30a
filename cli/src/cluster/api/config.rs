//! Works out which server to talk to, and as whom: from a kubeconfig or the Pod that we run in,
//! with kubectl's flags on top.

use std::env;
use std::net::{IpAddr, SocketAddr};

use http::Uri;
use kube::config::{AuthInfo, Cluster};

use super::kubeconfig::{Context, Kubeconfig, UserSource};
use crate::cluster::ConnectionArgs;
use crate::model::coverage::Gap;

/// Where Kubernetes mounts a Pod's token and the cluster's certificate authority.
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// All that it takes to connect to one cluster.
#[derive(Clone)]
pub struct Config {
    pub url: Uri,
    /// How to reach the server and check its certificate.
    pub cluster: Cluster,
    pub user: AuthInfo,
    /// `None` if the user is not from a kubeconfig.
    pub user_source: Option<UserSource>,
    /// Whether the user has credentials that were left out, because the server has no TLS.
    pub withholds_credentials: bool,
}

/// A cluster and a user, before the flags are applied.
#[derive(Default)]
struct Entries {
    cluster: Cluster,
    user: AuthInfo,
    user_source: Option<UserSource>,
}

impl Config {
    /// Reads the configuration. The Pod's credentials are used only when there is no kubeconfig at
    /// all: falling back from a broken one would scan the wrong cluster.
    pub fn load(args: &ConnectionArgs) -> Result<Self, Gap> {
        let names_an_entry = args.chosen_context().is_some() || given(&args.user).is_some();
        let mut entries = match Kubeconfig::find(args.kubeconfig.as_deref())? {
            Some(kubeconfig) => Entries::of_kubeconfig(&kubeconfig, args)?,
            None if names_an_entry => return Err(no_kubeconfig()),
            None if given(&args.server).is_some() => Entries::default(),
            None => Entries::of_pod()?,
        };
        override_cluster(&mut entries.cluster, args)?;
        override_user(&mut entries.user, args)?;
        let url = server_url(&entries.cluster)?;
        // Like kubectl, never send credentials in the clear.
        let withholds_credentials =
            url.scheme_str() == Some("http") && remove_credentials(&mut entries.user);
        Ok(Config {
            url,
            cluster: entries.cluster,
            user: entries.user,
            user_source: entries.user_source,
            withholds_credentials,
        })
    }
}

impl Entries {
    fn of_kubeconfig(kubeconfig: &Kubeconfig, args: &ConnectionArgs) -> Result<Self, Gap> {
        let has_server = given(&args.server).is_some();
        let current = kubeconfig.current_context.as_deref();
        let context = match args.chosen_context().or(current) {
            Some(name) => kubeconfig.context(name)?,
            None if has_server => Context::default(),
            None => {
                let cause = "the kubeconfig has no current context";
                return Err(Gap::new(cause, "choose one with --context"));
            }
        };
        let mut entries = Entries::default();
        if let Some(name) = &context.cluster {
            entries.cluster = kubeconfig.cluster(name)?;
        }
        // kubectl takes a context whose user is not defined for one without a user.
        let of_context = context.user.filter(|name| kubeconfig.has_user(name));
        if let Some(name) = given(&args.user).or(of_context.as_deref()) {
            let (user, source) = kubeconfig.user(name)?;
            entries.user = user;
            entries.user_source = Some(source);
        }
        Ok(entries)
    }

    fn of_pod() -> Result<Self, Gap> {
        let host = env::var("KUBERNETES_SERVICE_HOST").map_err(|_| no_kubeconfig())?;
        let unusable = |cause: &dyn std::fmt::Display| {
            Gap::new(
                format!("cannot use this Pod's service account: {cause}"),
                "mount its token (automountServiceAccountToken), or pass --kubeconfig",
            )
        };
        let port = env::var("KUBERNETES_SERVICE_PORT").unwrap_or_default();
        let port: u16 = port
            .parse()
            .map_err(|_| unusable(&"KUBERNETES_SERVICE_PORT is not a port"))?;
        let token_file = format!("{SERVICE_ACCOUNT}/token");
        std::fs::metadata(&token_file).map_err(|error| unusable(&error))?;
        let address = match host.parse::<IpAddr>() {
            Ok(address) => SocketAddr::new(address, port).to_string(),
            Err(_) => format!("{host}:{port}"),
        };
        let mut entries = Entries::default();
        entries.cluster.server = Some(format!("https://{address}"));
        entries.cluster.certificate_authority = Some(format!("{SERVICE_ACCOUNT}/ca.crt"));
        entries.user.token_file = Some(token_file);
        Ok(entries)
    }
}

/// Returns the names of all contexts, of which there is at least one.
pub fn contexts(args: &ConnectionArgs) -> Result<Vec<String>, Gap> {
    let kubeconfig = Kubeconfig::find(args.kubeconfig.as_deref())?.ok_or_else(no_kubeconfig)?;
    let names = kubeconfig.context_names();
    if names.is_empty() {
        let cause = "the kubeconfig has no contexts";
        return Err(Gap::new(cause, "add one, or pass --kubeconfig"));
    }
    Ok(names)
}

fn no_kubeconfig() -> Gap {
    Gap::new(
        "there is no kubeconfig",
        "pass --kubeconfig, set KUBECONFIG or create ~/.kube/config",
    )
}

/// Returns a flag's value. An empty one, as from an unset variable, counts as none.
fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|value| !value.is_empty())
}

fn override_cluster(cluster: &mut Cluster, args: &ConnectionArgs) -> Result<(), Gap> {
    if let Some(server) = given(&args.server) {
        cluster.server = Some(server.into());
        cluster.tls_server_name = None;
    }
    // Either flag replaces all that the kubeconfig says about whom to trust.
    let authority = given(&args.certificate_authority);
    if authority.is_some() && args.insecure_skip_tls_verify {
        let cause = "--certificate-authority and --insecure-skip-tls-verify contradict each other";
        return Err(Gap::new(cause, "leave out one"));
    }
    if authority.is_some() || args.insecure_skip_tls_verify {
        cluster.certificate_authority = authority.map(str::to_owned);
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = Some(authority.is_none());
    }
    Ok(())
}

fn override_user(user: &mut AuthInfo, args: &ConnectionArgs) -> Result<(), Gap> {
    if let Some(token) = given(&args.token) {
        user.token = Some(token.trim().into());
        user.token_file = None;
    }
    if let Some(name) = given(&args.as_user) {
        user.impersonate = Some(name.into());
    }
    if let Some(uid) = given(&args.as_uid) {
        user.impersonate_uid = Some(uid.into());
    }
    if !args.as_group.is_empty() {
        user.impersonate_groups = Some(args.as_group.clone());
    }
    let has_groups = user.impersonate_groups.iter().flatten().next().is_some();
    if user.impersonate.is_none() && (has_groups || user.impersonate_uid.is_some()) {
        let cause = "a group or a UID cannot be impersonated without a user";
        return Err(Gap::new(cause, "add --as"));
    }
    Ok(())
}

fn server_url(cluster: &Cluster) -> Result<Uri, Gap> {
    let Some(server) = &cluster.server else {
        let cause = "the kubeconfig's context has no server";
        return Err(Gap::new(
            cause,
            "choose another --context, or pass --server",
        ));
    };
    let url = server.parse::<Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some())
        .ok_or_else(|| {
            Gap::new(
                "the kubeconfig's server is not a URL",
                "start it with https://",
            )
        })
}

/// Leaves only whom to impersonate, and returns whether there was anything else.
fn remove_credentials(user: &mut AuthInfo) -> bool {
    let whole = std::mem::take(user);
    user.impersonate = whole.impersonate;
    user.impersonate_uid = whole.impersonate_uid;
    user.impersonate_groups = whole.impersonate_groups;
    user.impersonate_user_extra = whole.impersonate_user_extra;
    whole.token.is_some()
        || whole.token_file.is_some()
        || whole.username.is_some()
        || whole.exec.is_some()
        || whole.auth_provider.is_some()
}
