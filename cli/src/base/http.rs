//! What all requests to servers other than the cluster have in common.

use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// The `User-Agent` of every request, to the cluster too.
pub const AGENT: &str = concat!("kyverno-rs/", env!("CARGO_PKG_VERSION"));

/// The settings of a client that trusts `roots`, and gives each request `timeout`.
pub fn client(roots: RootCerts, timeout: Duration) -> ConfigBuilder<AgentScope> {
    #[expect(
        deprecated,
        reason = "kube is built with ring, and one provider is enough"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(roots)
        .unversioned_rustls_crypto_provider(provider);
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(AGENT)
        .timeout_global(Some(timeout))
}
