//! Why a report could not be published.

use std::io;

use http::StatusCode;

use crate::base::error::Error;
use crate::cluster::api::address::Address;
use crate::cluster::api::failure::Failure;

#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    #[error("{}", explain(.failure, .verb, .path))]
    Request {
        failure: Failure,
        verb: &'static str,
        path: String,
    },
    #[error(
        "the report {0} is not ours, and was left alone; remove it, or leave its namespace out of the scan"
    )]
    NameTaken(String),
    #[error("the report {0} was edited, or written by a later version; delete it")]
    Damaged(String),
    #[error("the report {0} keeps changing; let one scan publish at a time")]
    Contended(String),
    #[error("cannot read back a temporary file: {0}")]
    ReadBack(#[from] io::Error),
    #[error(transparent)]
    SetAside(#[from] Error),
}

impl PublishError {
    /// Returns the error status with which the server answered, if it did.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            PublishError::Request { failure, .. } => failure.status(),
            _ => None,
        }
    }

    /// Whether the namespace has been deleted since it was scanned, or is being deleted.
    pub fn is_namespace_gone(&self) -> bool {
        let PublishError::Request {
            failure: Failure::Refused(refusal),
            ..
        } = self
        else {
            return false;
        };
        match refusal.status {
            StatusCode::FORBIDDEN => refusal.message.contains("because it is being terminated"),
            StatusCode::NOT_FOUND => refusal.message.starts_with("namespaces "),
            _ => false,
        }
    }
}

/// Words a failed request, with its remedy.
fn explain(failure: &Failure, verb: &str, path: &str) -> String {
    let address = Address::of(path);
    match failure {
        // Admission control and quotas answer 403 too, and their own words are the remedy.
        Failure::Refused(refusal)
            if refusal.status == StatusCode::FORBIDDEN && !refusal.message.contains("User \"") =>
        {
            format!("cannot {verb} {}: {refusal}", address.resource())
        }
        _ if failure.status() == Some(StatusCode::FORBIDDEN) => {
            let cause = failure.gap(verb, &address).cause;
            format!("{cause}; `kyverno create scan-role --publish` prints the roles that allow it")
        }
        _ => failure.gap(verb, &address).to_string(),
    }
}
