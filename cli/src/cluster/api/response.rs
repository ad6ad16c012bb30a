//! What the API server says beside the objects: error statuses and warnings.

use std::time::Duration;

use http::header::{RETRY_AFTER, WARNING};
use http::response::Parts;
use http::{HeaderMap, StatusCode};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;

/// A server's message is cut to this many characters.
const MESSAGE_LIMIT: usize = 500;

/// An answer with an error status.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the server answered {status}{}{message}", if message.is_empty() { "" } else { ": " })]
pub struct ErrorResponse {
    pub status: StatusCode,
    /// The message of the Status object, if the body is one.
    pub message: String,
    /// How long the server asks us to wait.
    pub retry_after: Option<Duration>,
    /// The token with which a list can go on, after its own has expired.
    pub resume_token: Option<Box<str>>,
    /// Who said no, and why, if the status is 403.
    pub denial: Option<Box<Denial>>,
}

/// The cause of a 403.
#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    pub denied_by: DeniedBy,
    /// The server's explanation, without the name of the object. `None` if it gave none.
    pub words: Option<String>,
}

/// What refused a request. It decides the remedy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeniedBy {
    /// No role allows the request.
    Rbac,
    /// The server took the request for one without credentials.
    Anonymity,
    /// The user may not act as the one that `--as` names.
    Impersonation,
    /// Another authorizer, admission control or a gateway.
    Other,
}

impl ErrorResponse {
    /// Reads an answer whose status is not a success.
    pub fn new(head: &Parts, body: &str) -> Self {
        let status: Status = serde_json::from_str(body).unwrap_or_default();
        let seconds = head.headers.get(RETRY_AFTER);
        let seconds = seconds.and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let denial = (head.status == StatusCode::FORBIDDEN)
            .then(|| Box::new(Denial::new(status.message.as_deref().or(plain_text(body)))));
        let resume_token = status.metadata.continue_.filter(|token| !token.is_empty());
        ErrorResponse {
            status: head.status,
            message: shorten(&status.message.unwrap_or_default()),
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds.into())),
            resume_token: resume_token.map(Box::from),
            denial,
        }
    }
}

impl Denial {
    /// Reads a message such as `pods is forbidden: User "a" cannot list resource "pods" in API group
    /// "" at the cluster scope`. Authorizers other than RBAC add their reason after a colon.
    fn new(message: Option<&str>) -> Self {
        let words = message.map(|message| match message.split_once("forbidden: ") {
            Some((_, words)) => words,
            None => message,
        });
        let user_and_attempt = words
            .and_then(|words| words.strip_prefix("User \""))
            .and_then(|words| words.split_once("\" cannot "));
        let denied_by = match user_and_attempt {
            None => DeniedBy::Other,
            Some(("system:anonymous", _)) => DeniedBy::Anonymity,
            Some((_, attempt)) if attempt.starts_with("impersonate") => DeniedBy::Impersonation,
            Some((_, attempt)) => match attempt.split_once(": ") {
                Some((_, reason)) if !reason.starts_with("RBAC:") => DeniedBy::Other,
                _ => DeniedBy::Rbac,
            },
        };
        let words = words.map(shorten);
        Denial { denied_by, words }
    }
}

/// Returns the first line of a body that is neither JSON nor a web page, as from a gateway.
fn plain_text(body: &str) -> Option<&str> {
    let line = body.trim().lines().next()?;
    (!line.starts_with(['<', '{'])).then_some(line)
}

fn shorten(message: &str) -> String {
    message.chars().take(MESSAGE_LIMIT).collect()
}

/// Returns the texts of the `Warning` headers. Each header has one or more of `299 - "text"`.
pub fn warnings(headers: &HeaderMap) -> Vec<String> {
    let mut texts = Vec::new();
    for header in headers.get_all(WARNING) {
        let header = String::from_utf8_lossy(header.as_bytes());
        let mut rest = header.as_ref();
        while let Some(quote) = rest.find('"') {
            let (code_and_agent, quoted) = rest.split_at(quote);
            // A quoted string of HTTP escapes what one of JSON does.
            let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
            let Some(Ok(text)) = strings.next() else {
                break;
            };
            let code = code_and_agent.trim_start_matches([',', ' ']);
            if code.starts_with("299 ") {
                texts.push(shorten(&text));
            }
            rest = &quoted[strings.byte_offset()..];
        }
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_rule_is_put_down_to_rbac() {
        let list = r#"cannot list resource "pods" in API group "" at the cluster scope"#;
        for (message, expected) in [
            (format!(r#"User "a:b" {list}"#), DeniedBy::Rbac),
            (
                format!(r#"User "a" {list}: RBAC: clusterrole "x" not found"#),
                DeniedBy::Rbac,
            ),
            (
                format!(r#"User "a" {list}: outside office hours"#),
                DeniedBy::Other,
            ),
            (
                format!(r#"User "system:anonymous" {list}"#),
                DeniedBy::Anonymity,
            ),
            ("exceeded quota: count".into(), DeniedBy::Other),
        ] {
            let denial = Denial::new(Some(&format!("pods is forbidden: {message}")));
            assert_eq!(denial.denied_by, expected, "{message}");
            assert_eq!(denial.words, Some(message));
        }
    }

    #[test]
    fn a_header_can_hold_several_warnings() {
        let header = r#"299 - "use \"v2\", not v1", 110 cache "stale" "a date", 299 - "second""#;
        let headers = HeaderMap::from_iter([(WARNING, header.parse().unwrap())]);
        assert_eq!(warnings(&headers), [r#"use "v2", not v1"#, "second"]);
    }
}
