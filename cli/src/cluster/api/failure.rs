//! Why a request failed, and what the user can do about it.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::response::Parts;
use serde::Deserialize;

use super::address::Address;
use crate::model::coverage::Gap;

/// A server's message is cut to this many characters.
const MESSAGE_LIMIT: usize = 300;

/// No message holds credentials, or anything from the body of a successful response.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot reach the API server at {server}: {cause}")]
    Unreachable { server: Arc<str>, cause: String },
    #[error("cannot set up TLS with the API server at {server}: {cause}")]
    Tls { server: Arc<str>, cause: String },
    #[error("{0}")]
    Credentials(String),
    #[error("the API server refused the credentials (401 Unauthorized)")]
    Unauthorized,
    #[error("{0}")]
    Refused(Refusal),
    #[error("the request timed out after {0:?}")]
    TimedOut(Duration),
    #[error("the connection broke before the answer was complete")]
    Broken,
    #[error("the answer is not the JSON of a Kubernetes API server")]
    Malformed,
    #[error("the answer is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the request's URL is too long, or not valid")]
    InvalidUrl,
    #[error("the server's pages {0}")]
    Paging(&'static str),
    /// From a snapshot, which knows the remedy and what the failure is limited to.
    #[error("{}", .0.cause)]
    Known(Gap),
}

/// An answer with an error status.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the server answered {status}{}{message}", if message.is_empty() { "" } else { ": " })]
pub struct Refusal {
    pub status: StatusCode,
    /// From the Status object, if the body is one.
    pub message: String,
    pub retry_after: Option<Duration>,
    /// Where a list whose continue token has expired can go on.
    pub resume_token: String,
}

/// The `metadata` of a list, or of a Status.
#[derive(Default, Deserialize)]
pub struct ListMeta {
    #[serde(rename = "continue")]
    pub token: Option<String>,
}

impl Failure {
    pub fn of_response(head: &Parts, body: &str) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            message: String,
            metadata: ListMeta,
        }
        if head.status == StatusCode::UNAUTHORIZED {
            return Failure::Unauthorized;
        }
        let status: Status = serde_json::from_str(body).unwrap_or_default();
        let seconds = head
            .headers
            .get(http::header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        Failure::Refused(Refusal {
            status: head.status,
            message: status.message.chars().take(MESSAGE_LIMIT).collect(),
            retry_after: seconds.map(|seconds: u32| Duration::from_secs(seconds.into())),
            resume_token: status.metadata.token.unwrap_or_default(),
        })
    }

    /// The failure of a request that got no answer.
    pub fn of_transport(server: &Arc<str>, error: &kube::Error) -> Self {
        if matches!(error, kube::Error::Auth(_))
            || causes(error).any(|cause| cause.is::<kube::client::AuthError>())
        {
            // These errors can quote what a provider printed.
            return Failure::Credentials(
                "the kubeconfig's auth provider gave no usable credentials".into(),
            );
        }
        let server = Arc::clone(server);
        let cause = causes(error)
            .last()
            .map(ToString::to_string)
            .unwrap_or_default();
        if causes(error).any(|cause| cause.is::<rustls::Error>()) {
            Failure::Tls { server, cause }
        } else {
            Failure::Unreachable { server, cause }
        }
    }

    /// The HTTP status, if the server sent an error.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Failure::Refused(refusal) => Some(refusal.status),
            _ => None,
        }
    }

    /// Whether the same request may well succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Failure::Refused(Refusal { status, .. }) => {
                matches!(status.as_u16(), 408 | 429)
                    || (status.is_server_error() && status.as_u16() != 501)
            }
            Failure::Unreachable { .. }
            | Failure::TimedOut(_)
            | Failure::Broken
            | Failure::Malformed => true,
            _ => false,
        }
    }

    /// Whether this is about the connection, so that every request would say the same.
    pub fn is_about_connection(&self) -> bool {
        use Failure::{Credentials, Tls, Unauthorized, Unreachable};
        matches!(
            self,
            Unreachable { .. } | Tls { .. } | Credentials(_) | Unauthorized
        )
    }

    /// The gap that a failure to `verb` something leaves.
    pub fn gap(&self, verb: &str, address: &Address<'_>) -> Gap {
        if let Failure::Known(gap) = self {
            return gap.clone();
        } else if self.is_about_connection() {
            return Gap::new(self.to_string(), self.remedy());
        }
        let (place, role) = match address.namespace {
            "" => (String::new(), "a ClusterRole"),
            namespace => (format!(" in namespace {namespace}"), "a Role there"),
        };
        let attempt = format!("cannot {verb} {}{place}", address.resource());
        if self.status() == Some(StatusCode::FORBIDDEN) {
            return Gap::new(
                format!("{attempt}: forbidden"),
                format!("bind {role} with the rule {}", address.rule(verb)),
            );
        }
        Gap::new(format!("{attempt}: {self}"), self.remedy())
    }

    fn remedy(&self) -> &'static str {
        match self {
            Failure::Unreachable { .. } => {
                "check the network, and that the context names the right cluster"
            }
            Failure::Tls { .. } => {
                "check the kubeconfig's server, certificate authority and client certificate"
            }
            Failure::Credentials(_) | Failure::Unauthorized => {
                "log in again, or choose another --context"
            }
            Failure::TimedOut(_) => "raise --request-timeout, or lower --batch-size",
            Failure::TooLarge(_) => "lower --batch-size, or ask for fewer objects",
            Failure::Malformed => "check the kubeconfig's server, and any proxy on the way",
            _ if self.status() == Some(StatusCode::TOO_MANY_REQUESTS) => {
                "lower --concurrent, or raise --retry-timeout"
            }
            _ => "check the API server's health, and scan again",
        }
    }
}

/// An error and its sources, including those that `io::Error` hides from `source`.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| {
        let inner = error
            .downcast_ref::<std::io::Error>()
            .and_then(std::io::Error::get_ref);
        inner
            .map(|inner| inner as &(dyn Error + 'static))
            .or_else(|| (*error).source())
    })
}
