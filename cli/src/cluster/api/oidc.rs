//! The `oidc` auth provider: an ID token, and a refresh token to get the next one with.
//!
//! Most issuers accept a refresh token once, and answer with a new one. If that were not saved,
//! the user's kubectl would be logged out. So a token is refreshed only if the file can be written.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{Method, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use kube::config::{AuthInfo, Cluster};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use super::failure::root_cause;
use super::kubeconfig::{KubeconfigError, UserSource};
use super::transport::{self, TransportError};
use crate::base::http::AGENT;

/// A token with less than this many seconds left is refreshed, as in kubectl.
const EXPIRY_MARGIN: i64 = 10;

/// The most that is read of an issuer's answer.
const ANSWER_LIMIT: usize = 1 << 20;

/// The `config` of the auth provider.
type Settings = BTreeMap<String, String>;

/// Why there is no fresh ID token. No message quotes a token.
#[derive(Debug, thiserror::Error)]
pub enum OidcError {
    #[error("the kubeconfig has no {0}")]
    Missing(&'static str),
    #[error("the kubeconfig cannot be written ({0}), and a refresh that is not saved logs you out")]
    ReadOnly(#[source] io::Error),
    #[error("cannot update the kubeconfig: {0}")]
    Save(#[from] KubeconfigError),
    #[error(transparent)]
    Transport(#[from] TransportError),
    #[error("cannot reach the issuer: {0}")]
    Unreachable(String),
    #[error("the issuer answered {status}{}", code.as_ref().map(|code| format!(" ({code})")).unwrap_or_default())]
    Refused {
        status: StatusCode,
        /// OAuth's name for the cause, such as `invalid_grant`.
        code: Option<String>,
    },
    #[error("the issuer's answer has no {0}")]
    Incomplete(&'static str),
}

#[derive(Deserialize)]
struct IssuerDescription {
    token_endpoint: String,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: Option<String>,
    refresh_token: Option<String>,
}

/// Returns an ID token that has not expired. If it takes a refresh, the new tokens are saved.
pub async fn id_token(
    settings: Settings,
    source: &UserSource,
    timeout: Duration,
) -> Result<String, OidcError> {
    if let Some(token) = unexpired_token(&settings) {
        return Ok(token);
    }
    if !settings.contains_key("refresh-token") {
        return Err(OidcError::Missing("refresh-token"));
    }
    let _lock = lock_for_writing(source).await?;
    // kubectl or another scan may have refreshed since the file was read.
    let settings = source.provider_settings()?;
    if let Some(token) = unexpired_token(&settings) {
        return Ok(token);
    }
    let tokens = tokio::time::timeout(timeout, refresh(&settings))
        .await
        .map_err(|_| OidcError::Unreachable(format!("no answer within {timeout:?}")))??;
    let changes: Vec<_> = [
        ("id-token", &tokens.id_token),
        ("refresh-token", &tokens.refresh_token),
    ]
    .into_iter()
    .filter_map(|(name, token)| Some((name, token.as_deref()?)))
    .filter(|(_, token)| !token.is_empty())
    .collect();
    source.save_provider_settings(&changes)?;
    tokens.id_token.ok_or(OidcError::Incomplete("id_token"))
}

/// Returns the ID token, unless it is about to expire or is no JWT.
fn unexpired_token(settings: &Settings) -> Option<String> {
    #[derive(Deserialize)]
    struct Claims {
        exp: f64,
    }
    let token = settings.get("id-token")?;
    let payload = token.split('.').nth(1)?.trim_end_matches('=');
    let payload = BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?;
    let claims: Claims = serde_json::from_slice(&payload).ok()?;
    let deadline = jiff::Timestamp::now().as_second() + EXPIRY_MARGIN;
    (claims.exp > deadline as f64).then(|| token.clone())
}

/// Proves that the kubeconfig can be written, and keeps other scans from refreshing meanwhile.
async fn lock_for_writing(source: &UserSource) -> Result<File, OidcError> {
    let path = source.file.clone();
    let locking = tokio::task::spawn_blocking(move || {
        if !std::fs::metadata(&path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::options().write(true).open(path)?;
        // Some network file systems have no locks. kubectl does without them too.
        let _ = file.lock();
        Ok(file)
    });
    let locked = locking.await.unwrap_or_else(|error| Err(error.into()));
    locked.map_err(OidcError::ReadOnly)
}

/// Trades the refresh token for new tokens.
async fn refresh(settings: &Settings) -> Result<Tokens, OidcError> {
    let required = |name: &'static str| settings.get(name).ok_or(OidcError::Missing(name));
    let issuer = required("idp-issuer-url")?.trim_end_matches('/');
    let client_id = required("client-id")?;
    let client_secret = settings.get("client-secret").map(String::as_str);
    let mut form = vec![
        ("grant_type", "refresh_token"),
        ("refresh_token", required("refresh-token")?.as_str()),
    ];

    let url = format!("{issuer}/.well-known/openid-configuration");
    let description: IssuerDescription = call(settings, &url, AuthInfo::default(), None).await?;
    let endpoint = description.token_endpoint;

    // Issuers want the client's name and secret either in a header or in the form, and do not say.
    let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let in_header = AuthInfo {
        username: Some(encode(client_id)),
        password: Some(encode(client_secret.unwrap_or_default()).into()),
        ..AuthInfo::default()
    };
    match call(settings, &endpoint, in_header, Some(&form)).await {
        Err(OidcError::Refused { .. }) => {
            form.push(("client_id", client_id));
            form.extend(client_secret.map(|secret| ("client_secret", secret)));
            call(settings, &endpoint, AuthInfo::default(), Some(&form)).await
        }
        answer => answer,
    }
}

/// Sends the issuer a GET, or a POST of `form`, and reads the JSON that it answers with.
async fn call<T: DeserializeOwned>(
    settings: &Settings,
    url: &str,
    user: AuthInfo,
    form: Option<&[(&str, &str)]>,
) -> Result<T, OidcError> {
    let invalid_url = || OidcError::Unreachable("its URL is not valid".into());
    let mut parts = url.parse::<Uri>().map_err(|_| invalid_url())?.into_parts();
    let path = parts
        .path_and_query
        .replace(http::uri::PathAndQuery::from_static("/"));
    let origin = Uri::from_parts(parts).map_err(|_| invalid_url())?;
    if origin.scheme().is_none() {
        return Err(invalid_url());
    }
    let trust = Cluster {
        certificate_authority: settings.get("idp-certificate-authority").cloned(),
        certificate_authority_data: settings.get("idp-certificate-authority-data").cloned(),
        ..Cluster::default()
    };
    let client = transport::open(&origin, &trust, user, None)?;

    let mut request = Request::get(path.ok_or_else(invalid_url)?).header(USER_AGENT, AGENT);
    let mut body = String::new();
    if let Some(form) = form {
        request = request
            .method(Method::POST)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        form_urlencoded::Serializer::new(&mut body).extend_pairs(form);
    }
    let request = request.body(body.into_bytes().into());
    let response = client.send(request.map_err(|_| invalid_url())?).await;
    let response = response.map_err(|error| OidcError::Unreachable(root_cause(&error)))?;
    let status = response.status();
    let body = Limited::new(response.into_body(), ANSWER_LIMIT).collect();
    let body = body.await.map(|body| body.to_bytes()).unwrap_or_default();
    if !status.is_success() {
        let code = error_code(&body);
        return Err(OidcError::Refused { status, code });
    }
    serde_json::from_slice(&body).map_err(|_| OidcError::Incomplete("JSON of OpenID Connect"))
}

/// Returns the code of an OAuth error. Its description is left out, since it may quote the token.
fn error_code(body: &[u8]) -> Option<String> {
    let answer: serde_json::Value = serde_json::from_slice(body).ok()?;
    let code = answer["error"].as_str()?;
    let is_code = code.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    is_code.then(|| code.to_owned())
}
