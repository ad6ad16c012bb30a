//! Makes connections to a server: TCP, a proxy, TLS, and the headers that say who we are.
//!
//! kube's ready-made client would do most of this. But it leaves Nagle's algorithm on, which holds
//! back the first request of every TLS connection for 40 ms, and it inflates every body at once.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::rt::TokioExecutor;
use kube::Client;
use kube::client::ConfigExt;
use kube::config::{AuthInfo, Cluster};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tower::{BoxError, ServiceBuilder};

use super::proxy::{Login, Protocol, Proxy, ProxyError};
use super::tls::{self, Identity, TlsError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(6);

/// Why no client can be made from a configuration.
#[derive(Debug, thiserror::Error)]
pub enum TransportError {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    /// kube's own message is left out, since it can quote a token.
    #[error("the kubeconfig's token or auth provider is not usable")]
    Authorization,
    #[error("the user, group or UID to impersonate cannot be sent in a header")]
    Impersonation,
}

/// Returns a client whose requests go to `url`. It leaves bodies compressed, and never retries.
/// `user` gives the headers; its certificate, token file and plugin are not looked at here.
pub fn open(
    url: &Uri,
    cluster: &Cluster,
    user: AuthInfo,
    identity: Option<&Identity>,
) -> Result<Client, TransportError> {
    let proxy = Proxy::choose(url, cluster.proxy_url.as_deref())?;
    let server = Server::new(url, cluster, user, identity, proxy.as_ref())?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let Some(proxy) = proxy else {
        return server.client(tcp);
    };
    match proxy.protocol {
        Protocol::Socks5 => {
            let mut socks = SocksV5::new(proxy.address, tcp);
            if let Some(Login { user, password }) = proxy.login {
                socks = socks.with_auth(user, password);
            }
            server.client(socks)
        }
        Protocol::Http => {
            let mut tunnel = Tunnel::new(proxy.address, with_tls(tcp, &server.tls, None));
            if let Some(Login { user, password }) = proxy.login {
                let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
                let header = HeaderValue::try_from(format!("Basic {encoded}"));
                tunnel = tunnel.with_auth(header.map_err(|_| ProxyError)?);
            }
            server.client(tunnel)
        }
    }
}

/// What is the same about a server, whichever way the connection takes.
struct Server {
    tls: ClientConfig,
    /// The name to expect in its certificate, if that is not the URL's host.
    name: Option<ServerName<'static>>,
    /// Holds the URL and the user, for kube's layers.
    config: kube::Config,
}

impl Server {
    fn new(
        url: &Uri,
        cluster: &Cluster,
        user: AuthInfo,
        identity: Option<&Identity>,
        proxy: Option<&Proxy>,
    ) -> Result<Self, TransportError> {
        // Without TLS anywhere, the system's authorities are not needed, and may not exist.
        let mut cluster = cluster.clone();
        let mut hops = proxy.map(|proxy| &proxy.address).into_iter().chain([url]);
        if hops.all(|hop| hop.scheme_str() == Some("http")) {
            cluster.insecure_skip_tls_verify = Some(true);
        }
        let name = cluster.tls_server_name.clone().map(ServerName::try_from);
        let mut config = kube::Config::new(url.clone());
        config.auth_info = user;
        Ok(Server {
            tls: tls::client_config(&cluster, identity)?,
            name: name.transpose().map_err(|_| TlsError::ServerName)?,
            config,
        })
    }

    /// Returns a client whose connections are made by `connector`.
    fn client<C>(self, connector: C) -> Result<Client, TransportError>
    where
        HttpsConnector<C>: Connect + Clone + Send + Sync + 'static,
    {
        let config = self.config;
        let connector = with_tls(connector, &self.tls, self.name);
        let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
        let authorization = config.auth_layer();
        let impersonation = config.extra_headers_layer();
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(authorization.map_err(|_| TransportError::Authorization)?)
            .layer(impersonation.map_err(|_| TransportError::Impersonation)?)
            .map_err(BoxError::from)
            .service(pool.build(connector));
        Ok(Client::new(service, config.default_namespace))
    }
}

/// Adds TLS to the connections of `connector` whose URL starts with `https`.
fn with_tls<C>(
    connector: C,
    settings: &ClientConfig,
    name: Option<ServerName<'static>>,
) -> HttpsConnector<C> {
    let mut builder = HttpsConnectorBuilder::new()
        .with_tls_config(settings.clone())
        .https_or_http();
    if let Some(name) = name {
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    builder.enable_http1().wrap_connector(connector)
}
