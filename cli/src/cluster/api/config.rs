//! Finding the cluster: a kubeconfig, or the Pod that we run in.

use std::env;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use http::Uri;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::base::phrases::did_you_mean;
use crate::cluster::ConnectionArgs;
use crate::model::coverage::Gap;

/// The Pod's credentials are used only when there is no kubeconfig at all: falling back from a
/// broken one would scan the wrong cluster.
pub async fn load(args: &ConnectionArgs) -> Result<Config, Gap> {
    let context = args
        .context
        .first()
        .map(String::as_str)
        .filter(|name| !name.is_empty());
    match kubeconfig(args)? {
        Some(kubeconfig) => choose_context(kubeconfig, context).await,
        None if context.is_none() && env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
            Config::incluster().map_err(|error| {
                let cause = format!("cannot use this Pod's service account: {error}");
                Gap::new(
                    cause,
                    "mount its token (automountServiceAccountToken), or pass --kubeconfig",
                )
            })
        }
        None => Err(no_kubeconfig()),
    }
}

fn no_kubeconfig() -> Gap {
    Gap::new(
        "there is no kubeconfig",
        "pass --kubeconfig, set KUBECONFIG or create ~/.kube/config",
    )
}

/// The names of all contexts, of which there is at least one.
pub fn contexts(args: &ConnectionArgs) -> Result<Vec<String>, Gap> {
    let contexts = kubeconfig(args)?.ok_or_else(no_kubeconfig)?.contexts;
    if contexts.is_empty() {
        return Err(Gap::new(
            "the kubeconfig has no contexts",
            "add one, or pass --kubeconfig",
        ));
    }
    Ok(contexts.into_iter().map(|context| context.name).collect())
}

/// The kubeconfig that kubectl would use, if there is one.
pub fn kubeconfig(args: &ConnectionArgs) -> Result<Option<Kubeconfig>, Gap> {
    let mut merged: Option<Kubeconfig> = None;
    for path in paths(args)? {
        let next = Kubeconfig::read_from(&path).map_err(|error| unreadable(&path, &error))?;
        merged = Some(
            merged
                .unwrap_or_default()
                .merge(next)
                .map_err(|error| unreadable(&path, &error))?,
        );
    }
    Ok(merged)
}

fn paths(args: &ConnectionArgs) -> Result<Vec<PathBuf>, Gap> {
    if let Some(path) = args
        .kubeconfig
        .as_ref()
        .filter(|path| !path.as_os_str().is_empty())
    {
        return Ok(vec![path.clone()]);
    }
    let Some(listed) = env::var_os("KUBECONFIG").filter(|listed| !listed.is_empty()) else {
        return Ok(env::home_dir()
            .map(|home| home.join(".kube/config"))
            .into_iter()
            .filter(|p| p.exists())
            .collect());
    };
    let existing: Vec<_> = env::split_paths(&listed)
        .filter(|path| path.exists())
        .collect();
    if existing.is_empty() {
        let cause = format!("no file in KUBECONFIG exists ({})", listed.display());
        return Err(Gap::new(cause, "correct it, or pass --kubeconfig"));
    }
    Ok(existing)
}

fn unreadable(path: &Path, error: &KubeconfigError) -> Gap {
    let cause = match error {
        KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
        // The parser's own message quotes the file, credentials included.
        KubeconfigError::Parse(cause) => match cause.location() {
            Some(at) => format!("line {} is not valid", at.line()),
            None => "it is not valid".into(),
        },
        other => other.to_string(),
    };
    Gap::new(
        format!("cannot read the kubeconfig {}: {cause}", path.display()),
        "correct it, or pass --kubeconfig",
    )
}

async fn choose_context(kubeconfig: Kubeconfig, asked: Option<&str>) -> Result<Config, Gap> {
    let current = kubeconfig
        .current_context
        .as_deref()
        .filter(|name| !name.is_empty());
    let Some(name) = asked.or(current).map(str::to_owned) else {
        return Err(Gap::new(
            "the kubeconfig has no current context",
            "choose one with --context",
        ));
    };
    let known = || {
        kubeconfig
            .contexts
            .iter()
            .map(|context| context.name.as_str())
    };
    if !known().any(|known| known == name) {
        let remedy = did_you_mean(&name, known())
            .unwrap_or_else(|| "see `kubectl config get-contexts`".into());
        return Err(Gap::new(
            format!("the kubeconfig has no context {name}"),
            remedy,
        ));
    }
    let own_proxy = own_proxy(&kubeconfig, &name);
    let options = KubeConfigOptions {
        context: Some(name.clone()),
        ..KubeConfigOptions::default()
    };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .map_err(|error| {
            Gap::new(
                format!("cannot use the context {name}: {error}"),
                "correct the kubeconfig",
            )
        })?;
    // As with kubectl: `proxy-url` always holds, and HTTPS_PROXY only for a remote server with TLS.
    config.proxy_url = own_proxy.or(config
        .proxy_url
        .take()
        .filter(|_| is_remote_https(&config.cluster_url)));
    Ok(config)
}

fn own_proxy(kubeconfig: &Kubeconfig, context: &str) -> Option<Uri> {
    let context = kubeconfig
        .contexts
        .iter()
        .find(|named| named.name == context)?
        .context
        .as_ref()?;
    let cluster = kubeconfig
        .clusters
        .iter()
        .find(|named| named.name == context.cluster)?
        .cluster
        .as_ref()?;
    cluster.proxy_url.as_ref()?.parse().ok()
}

fn is_remote_https(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback());
    server.scheme_str() == Some("https") && !is_loopback
}
