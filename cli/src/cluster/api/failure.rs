//! Why a request failed, and what the user can do about it.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::response::Parts;

use super::address::Address;
use super::response::{Denial, DeniedBy, ErrorResponse};
use crate::model::coverage::Gap;

/// A request that did not succeed. No message holds credentials, or anything from the body of a
/// successful response.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot reach the API server at {server}: {cause}")]
    Unreachable {
        server: Arc<str>,
        cause: String,
        /// Whether no connection could be made, as opposed to one that broke.
        is_down: bool,
    },
    #[error("cannot set up TLS with the API server at {server}: {cause}")]
    Tls { server: Arc<str>, cause: String },
    #[error("the API server is still starting")]
    NotReady,
    #[error("{0}")]
    Credentials(String),
    #[error("the API server refused the credentials (401 Unauthorized)")]
    Unauthorized,
    #[error("{0}")]
    Refused(ErrorResponse),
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
    /// A failure that a snapshot has stored, with its remedy and what it is limited to.
    #[error("{}", .0.cause)]
    Known(Gap),
}

impl Failure {
    /// Describes an answer with an error status.
    pub fn of_response(head: &Parts, body: &str) -> Self {
        match head.status {
            StatusCode::UNAUTHORIZED => Failure::Unauthorized,
            _ => Failure::Refused(ErrorResponse::new(head, body)),
        }
    }

    /// Describes a request that got no answer.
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
        let cause = root_cause(error);
        if causes(error).any(|cause| cause.is::<rustls::Error>()) {
            return Failure::Tls { server, cause };
        }
        let is_down = causes(error)
            .filter_map(|cause| cause.downcast_ref::<hyper_util::client::legacy::Error>())
            .any(|cause| cause.is_connect());
        Failure::Unreachable {
            server,
            cause,
            is_down,
        }
    }

    /// Returns the HTTP status, if the server sent an error.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Failure::Refused(response) => Some(response.status),
            _ => None,
        }
    }

    /// Whether the same request may well succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Failure::Refused(response) => match response.status {
                StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => true,
                StatusCode::NOT_IMPLEMENTED => false,
                status => status.is_server_error(),
            },
            Failure::Unreachable { .. }
            | Failure::NotReady
            | Failure::TimedOut(_)
            | Failure::Broken
            | Failure::Malformed => true,
            _ => false,
        }
    }

    /// Whether this is about the connection, so that every request would say the same.
    pub fn is_about_connection(&self) -> bool {
        use Failure::{Credentials, NotReady, Tls, Unauthorized, Unreachable};
        matches!(
            self,
            Unreachable { .. } | Tls { .. } | NotReady | Credentials(_) | Unauthorized
        )
    }

    /// Returns the gap that is left when this keeps us from doing `verb` at `address`.
    pub fn gap(&self, verb: &str, address: &Address<'_>) -> Gap {
        let attempt = match address.target.and_then(|target| target.namespace) {
            Some(namespace) => format!("{} in namespace {namespace}", address.resource()),
            None => address.resource(),
        };
        match self {
            Failure::Known(gap) => gap.clone(),
            Failure::Refused(ErrorResponse {
                denial: Some(denial),
                ..
            }) => denied(format!("cannot {verb} {attempt}"), denial, verb, address),
            _ if self.is_about_connection() => Gap::new(self.to_string(), self.remedy()),
            _ => Gap::new(format!("cannot {verb} {attempt}: {self}"), self.remedy()),
        }
    }

    fn remedy(&self) -> &'static str {
        match self {
            Failure::Unreachable { .. } => {
                "check the network, and that the context names the right cluster"
            }
            Failure::Tls { .. } => {
                "check the kubeconfig's server, certificate authority and client certificate"
            }
            Failure::NotReady => "raise --retry-timeout, or scan again",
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

/// Returns the gap for a 403, with the server's own words. A rule is offered only if one would help.
fn denied(attempt: String, denial: &Denial, verb: &str, address: &Address<'_>) -> Gap {
    let cause = format!("{attempt}: forbidden");
    let remedy = match denial.denied_by {
        DeniedBy::Rbac => {
            let role = match address.target.and_then(|target| target.namespace) {
                Some(_) => "a Role there",
                None => "a ClusterRole",
            };
            let remedy = format!("bind {role} with the rule {}", address.rule(verb));
            let words = denial.words.clone().unwrap_or_default();
            return Gap::new(cause, remedy).with_excerpt(words);
        }
        DeniedBy::Anonymity => "log in, or choose another --context",
        DeniedBy::Impersonation => "check whom you impersonate, and that you may",
        DeniedBy::Other => "ask the cluster's administrator",
    };
    match &denial.words {
        Some(words) => Gap::new(format!("{cause}: {words}"), remedy),
        None => Gap::new(cause, remedy),
    }
}

/// Returns the message of an error's innermost source, which is the one that says most.
pub fn root_cause(error: &kube::Error) -> String {
    let innermost = causes(error).last();
    innermost.map(ToString::to_string).unwrap_or_default()
}

/// Returns an error and its sources, including those that `io::Error` hides from `source`.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| {
        let hidden = error
            .downcast_ref::<std::io::Error>()
            .and_then(std::io::Error::get_ref);
        match hidden {
            Some(inner) => Some(inner as &(dyn Error + 'static)),
            None => (*error).source(),
        }
    })
}
