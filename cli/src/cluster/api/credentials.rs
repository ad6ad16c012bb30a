//! Turns a kubeconfig's user into the token and the certificate of this moment.
//!
//! kube can read token files and run plugins. But it runs a plugin three times for each client,
//! quotes its output in errors, refuses a token file that ends in a newline, and never renews after
//! a 401. So we hand it fixed credentials, and make another client when the server refuses them.

use std::io;
use std::time::Duration;

use kube::Client;
use kube::config::AuthInfo;
use secrecy::ExposeSecret;

use super::config::Config;
use super::oidc::{self, OidcError};
use super::plugin::{self, PluginError};
use super::tls::{Identity, TlsError, data_or_file};
use super::transport::{self, TransportError};

/// Why there are no credentials to connect with. No message quotes any.
#[derive(Debug, thiserror::Error)]
pub enum CredentialError {
    #[error("cannot read the token file {0}: {1}")]
    TokenFile(String, #[source] io::Error),
    #[error("the token has a character that cannot be sent in a header")]
    TokenText,
    #[error("the user has a client certificate without a key")]
    MissingKey,
    #[error(transparent)]
    Plugin(#[from] PluginError),
    #[error("cannot renew the token of the oidc auth provider: {0}")]
    Oidc(#[from] OidcError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Transport(#[from] TransportError),
}

/// Whether another call of [`sign_in`] can give other credentials.
pub fn can_change(user: &AuthInfo) -> bool {
    let has_issuer = user.exec.is_some() || uses_oidc(user);
    user.token_file.is_some() || (has_issuer && user.token.is_none())
}

/// Returns a client with the credentials of this moment. `timeout` limits the wait for a plugin or
/// an OIDC issuer. As in kubectl, those are asked only if the user has nothing else to show.
pub async fn sign_in(config: &Config, timeout: Duration) -> Result<Client, CredentialError> {
    let mut user = config.user.clone();
    let mut identity = stored_identity(&user)?;
    if let Some(path) = user.token_file.take() {
        match std::fs::read_to_string(&path) {
            Ok(token) => user.token = Some(token.trim().into()),
            Err(_) if user.token.is_some() => {}
            Err(error) => return Err(CredentialError::TokenFile(path, error)),
        }
    }
    if uses_oidc(&user)
        && user.token.is_none()
        && let Some(source) = &config.user_source
    {
        let settings = user.auth_provider.take().unwrap_or_default().config;
        let token = oidc::id_token(settings.into_iter().collect(), source, timeout).await?;
        user.token = Some(token.into());
    }
    let has_credentials = user.token.is_some() || user.username.is_some() || identity.is_some();
    if let Some(exec) = user.exec.take().filter(|_| !has_credentials) {
        let issued = plugin::run(exec, &config.cluster, timeout).await?;
        user.token = issued.token.map(Into::into);
        identity = issued.identity;
    }
    if let Some(token) = &user.token {
        // kube panics on such a token.
        http::HeaderValue::from_str(token.expose_secret())
            .map_err(|_| CredentialError::TokenText)?;
        user.auth_provider = None;
        user.username = None;
    }
    let client = transport::open(&config.url, &config.cluster, user, identity.as_ref());
    Ok(client?)
}

fn uses_oidc(user: &AuthInfo) -> bool {
    user.auth_provider
        .as_ref()
        .is_some_and(|provider| provider.name == "oidc")
}

/// Returns the client certificate that the kubeconfig holds or names.
fn stored_identity(user: &AuthInfo) -> Result<Option<Identity>, CredentialError> {
    let certificate = data_or_file(
        "client certificate",
        user.client_certificate_data.as_deref(),
        user.client_certificate.as_deref(),
    )?;
    let Some(certificate) = certificate else {
        return Ok(None);
    };
    let key_data = user
        .client_key_data
        .as_ref()
        .map(ExposeSecret::expose_secret);
    let key = data_or_file("client key", key_data, user.client_key.as_deref())?;
    let key = key.ok_or(CredentialError::MissingKey)?;
    Ok(Some(Identity { certificate, key }))
}
