//! One request to the API server for a policy, and what its failure means to the rule.

use std::sync::Arc;

use http::{Method, StatusCode};
use kyverno_engine::{Document, LookupError};

use super::{ANSWER_LIMIT, Answer, unavailable};
use crate::cluster::Cluster;
use crate::cluster::api::address::Address;
use crate::cluster::api::client::{Body, Call};
use crate::cluster::api::failure::Failure;

/// The API server's own words for a type that it does not serve.
pub const NO_SUCH_RESOURCE: &str = "the server could not find the requested resource";

/// Sends a GET of `path`, or a POST if there is a `body`, and parses the answer.
pub fn send(cluster: &Cluster, path: &str, body: Option<&str>) -> Answer {
    let address = Address::of(path);
    let mut call = Call::get(path);
    let mut verb = address.read_verb();
    if let Some(body) = body {
        call.method = Method::POST;
        call.body = body.to_owned().into();
        verb = "create";
    }
    let answer = cluster.wait(cluster.client().send(&call, read));
    answer
        .map(Arc::new)
        .map_err(|failure| explain(failure, verb, &address))
}

fn read(body: Body) -> Result<Document, Failure> {
    let text = body.text()?;
    if text.len() > ANSWER_LIMIT {
        return Err(Failure::TooLarge(ANSWER_LIMIT));
    }
    Document::from_json(&text).map_err(|_| Failure::Malformed)
}

/// Decides what a failed request means to the rule: the thing does not exist, the request is wrong,
/// or the answer is unknown.
pub fn explain(mut failure: Failure, verb: &str, address: &Address<'_>) -> LookupError {
    if let Failure::Refused(refusal) = &mut failure {
        // Without the message, which names the object, many failures with one cause make one gap.
        let message = std::mem::take(&mut refusal.message);
        match refusal.status {
            StatusCode::NOT_FOUND if message.is_empty() => {
                return LookupError::NotFound(NO_SUCH_RESOURCE.into());
            }
            StatusCode::NOT_FOUND => return LookupError::NotFound(message),
            StatusCode::BAD_REQUEST
            | StatusCode::METHOD_NOT_ALLOWED
            | StatusCode::UNPROCESSABLE_ENTITY => {
                return LookupError::Rejected(if message.is_empty() {
                    refusal.to_string()
                } else {
                    message
                });
            }
            _ => {}
        }
    }
    unavailable(failure.gap(verb, address))
}
