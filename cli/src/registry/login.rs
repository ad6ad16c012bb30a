//! Answers a registry's challenge, with a password or with a token from the server that it names.

use std::sync::{Mutex, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use docker_credential::DockerCredential;
use http::StatusCode;
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::host::{Host, Request};
use super::{Credentials, RegistryFailure};

/// The value of an `Authorization` header, if there is one to send.
pub type Authorization = Result<Option<String>, RegistryFailure>;

/// The login to one repository. It is empty until the registry asks for one.
#[derive(Default)]
pub struct Session(Mutex<Option<Authorization>>);

impl Session {
    /// Returns the current login, after calling `log_in` if there is none yet or if it is the one
    /// that was `refused`. A token expires, and another thread may have renewed it already.
    pub fn get(
        &self,
        refused: Option<&Option<String>>,
        log_in: impl FnOnce() -> Authorization,
    ) -> Authorization {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        current.take_if(|current| refused.is_some() && current.as_ref().ok() == refused);
        current.get_or_insert_with(log_in).clone()
    }
}

/// Answers `challenge`, for the right to pull from one repository.
pub fn log_in(
    host: &Host,
    challenge: &str,
    repository: &str,
    credentials: &Credentials,
) -> Authorization {
    let basic = match &credentials.login {
        Some(DockerCredential::UsernamePassword(user, password)) => {
            let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
            Some(format!("Basic {encoded}"))
        }
        _ => None,
    };
    if !challenge.to_ascii_lowercase().starts_with("bearer") {
        return Ok(basic);
    }
    let realm = parameter(challenge, "realm").and_then(|realm| Url::parse(realm).ok());
    let mut url = realm.ok_or_else(|| host.unusable("no address at which to log in"))?;
    let scope = format!("repository:{repository}:pull");
    let mut fields = vec![("scope", scope.as_str())];
    fields.extend(parameter(challenge, "service").map(|service| ("service", service)));
    let mut form = None;
    if let Some(DockerCredential::IdentityToken(token)) = &credentials.login {
        let mut encoder = form_urlencoded::Serializer::new(String::new());
        encoder.extend_pairs(fields).extend_pairs([
            ("grant_type", "refresh_token"),
            ("client_id", "kyverno-rs"),
            ("refresh_token", token),
        ]);
        form = Some(encoder.finish());
    } else {
        url.query_pairs_mut().extend_pairs(fields);
    }
    let reply = host.send(&Request {
        authorization: basic.as_deref(),
        form: form.as_deref(),
        ..Request::get(url.as_str())
    })?;
    match reply.status {
        StatusCode::OK => {}
        status if status.is_client_error() => return Err(refusal(host, credentials)),
        status => return Err(host.unexpected(status)),
    }
    let answer: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let token = ["token", "access_token"]
        .into_iter()
        .find_map(|key| answer[key].as_str().filter(|token| !token.is_empty()));
    let token = token.ok_or_else(|| host.unusable("no token"))?;
    Ok(Some(format!("Bearer {token}")))
}

/// The failure for a registry that does not accept `credentials`.
pub fn refusal(host: &Host, credentials: &Credentials) -> RegistryFailure {
    RegistryFailure::Refused {
        registry: host.name.clone(),
        remedy: credentials.remedy.clone(),
    }
}

/// Finds `name="value"` in a challenge.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = challenge.split_once(&format!("{name}="))?;
    match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => rest.split(',').next(),
    }
}
