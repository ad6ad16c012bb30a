//! Connections to the API server: kube's TLS, proxies and authentication, without its retries.

use std::time::Duration;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use super::credentials;
use super::failure::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(6);

/// A client with the credentials of this moment. It leaves bodies compressed.
pub fn open(config: &Config, plugin_timeout: Duration) -> Result<Client, Failure> {
    let mut config = config.clone();
    config.auth_info = credentials::current(&config.auth_info, plugin_timeout)
        .map_err(|e| Failure::Credentials(e.to_string()))?;
    let client = if config.proxy_url.is_some() {
        through_proxy(config)
    } else {
        direct(&config)
    };
    client.map_err(|error| {
        // kube's own messages for these can quote a token, or a proxy's password.
        Failure::Credentials(match error {
            kube::Error::Auth(_) => "the kubeconfig's token or auth provider is not usable".into(),
            kube::Error::ProxyProtocolUnsupported { .. } => {
                "the proxy's URL is not http, https or socks5".into()
            }
            other => format!("cannot use the kubeconfig: {other}"),
        })
    })
}

/// kube's ready-made client leaves Nagle's algorithm on, which holds back the first request of every
/// TLS connection for 40 ms. That is most of a small scan.
fn direct(config: &Config) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let connector = config.rustls_https_connector_with_connector(tcp)?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(
            hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(connector),
        );
    Ok(Client::new(service, &config.default_namespace))
}

fn through_proxy(mut config: Config) -> kube::Result<Client> {
    config.default_retry = false;
    config.disable_compression = true;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    Client::try_from(config)
}
