//! What all requests to servers other than the cluster have in common.

use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig, TlsConfigBuilder};
use ureq::typestate::AgentScope;

/// The `User-Agent` of every request, to the cluster too.
pub const AGENT: &str = concat!("kyverno-rs/", env!("CARGO_PKG_VERSION"));

/// Returns the cryptography of every TLS connection.
pub fn crypto_provider() -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "kube is built with ring, and one provider is enough"
    )]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Returns the settings of a client that trusts `roots`, and gives each request `timeout`.
pub fn client(roots: RootCerts, timeout: Duration) -> ConfigBuilder<AgentScope> {
    client_with_tls(TlsConfig::builder().root_certs(roots), timeout)
}

/// Returns the settings of a client that accepts any certificate.
pub fn insecure_client(timeout: Duration) -> ConfigBuilder<AgentScope> {
    client_with_tls(TlsConfig::builder().disable_verification(true), timeout)
}

fn client_with_tls(tls: TlsConfigBuilder, timeout: Duration) -> ConfigBuilder<AgentScope> {
    let tls = tls.unversioned_rustls_crypto_provider(crypto_provider());
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(AGENT)
        .timeout_global(Some(timeout))
}
