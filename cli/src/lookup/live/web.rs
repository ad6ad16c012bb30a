//! Sends requests to any URL, for `--allow-http`. The cluster's credentials are never used here.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, StatusCode};
use kyverno_engine::{Document, LookupError};
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, parse_pem};
use url::Url;

use super::{ANSWER_LIMIT, Answer, unavailable};
use crate::cluster::api::backoff::Backoff;

const TIMEOUT: Duration = Duration::from_secs(10);
const ATTEMPTS: u32 = 4;
const FIRST_DELAY: Duration = Duration::from_millis(150);

/// A server is no longer called once this much time has gone on requests to it that failed for
/// good.
const FAILED_TIME_LIMIT: Duration = Duration::from_secs(8);

/// An HTTP client for the URLs that policies name.
#[derive(Default)]
pub struct Web {
    /// A client for each CA bundle, so that connections are used again.
    agents: Mutex<HashMap<String, Agent>>,
    /// The servers to which a request has failed for good, by their origin.
    failing: Mutex<HashMap<String, FailingServer>>,
}

/// What is remembered of a server that does not answer.
struct FailingServer {
    /// The time spent on its failed requests.
    time_lost: Duration,
    /// Its first failure, which is given for every request once it is no longer called.
    error: LookupError,
}

impl Web {
    /// Sends a GET, or a POST if there is a `body`, and parses the answer as JSON. Errors name only
    /// the server, since the rest of a URL may hold a token.
    pub fn send(
        &self,
        url: &str,
        headers: &[(&str, &str)],
        body: Option<&str>,
        ca_bundle: &str,
    ) -> Answer {
        let invalid =
            || LookupError::Rejected("the URL to call, or one of its headers, is not valid".into());
        let url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(invalid)?;
        let server = url.origin().ascii_serialization();
        if let Some(failing) = self.failing().get(&server)
            && failing.time_lost >= FAILED_TIME_LIMIT
        {
            return Err(failing.error.clone());
        }
        let agent = self.agent(ca_bundle)?;
        let request = request(&url, headers, body).map_err(|_| invalid())?;
        let started = Instant::now();
        let answer = send_with_retries(&agent, &request, &server);
        if let Err(error @ LookupError::Unavailable(_)) = &answer {
            let mut servers = self.failing();
            let failing = servers.entry(server).or_insert_with(|| FailingServer {
                time_lost: Duration::ZERO,
                error: error.clone(),
            });
            failing.time_lost += started.elapsed();
        }
        answer
    }

    fn failing(&self) -> MutexGuard<'_, HashMap<String, FailingServer>> {
        self.failing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the client that trusts `ca_bundle`.
    fn agent(&self, ca_bundle: &str) -> Result<Agent, LookupError> {
        let mut agents = self.agents.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(agent) = agents.get(ca_bundle) {
            return Ok(agent.clone());
        }
        let agent = Agent::from(
            crate::base::http::client(roots(ca_bundle)?, TIMEOUT)
                .http_status_as_error(false)
                .build(),
        );
        Ok(agents.entry(ca_bundle.to_owned()).or_insert(agent).clone())
    }
}

/// Returns the certificates of a PEM bundle, or the system's if it is empty.
fn roots(ca_bundle: &str) -> Result<RootCerts, LookupError> {
    if ca_bundle.is_empty() {
        return Ok(RootCerts::PlatformVerifier);
    }
    let certificates = parse_pem(ca_bundle.as_bytes()).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    match certificates.collect::<Vec<_>>().as_slice() {
        [] => Err(LookupError::Rejected(
            "the CA bundle holds no PEM certificate".into(),
        )),
        certificates => Ok(RootCerts::new_with_certs(certificates)),
    }
}

/// Builds a request. It sends and accepts JSON, unless `headers` say otherwise.
fn request<'b>(
    url: &Url,
    headers: &[(&str, &str)],
    body: Option<&'b str>,
) -> http::Result<Request<&'b str>> {
    let mut request = Request::builder()
        .method(body.map_or(Method::GET, |_| Method::POST))
        .uri(url.as_str());
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let mut json_headers = vec![ACCEPT];
    if body.is_some() {
        json_headers.push(CONTENT_TYPE);
    }
    for name in json_headers {
        if request
            .headers_ref()
            .is_some_and(|given| !given.contains_key(&name))
        {
            request = request.header(name, "application/json");
        }
    }
    request.body(body.unwrap_or_default())
}

/// Sends a request until its answer is known, or the tries or the time for them run out.
fn send_with_retries(agent: &Agent, request: &Request<&str>, server: &str) -> Answer {
    let started = Instant::now();
    let mut backoff = Backoff::new(FIRST_DELAY, FAILED_TIME_LIMIT);
    let mut answer = attempt(agent, request, server);
    for _ in 1..ATTEMPTS {
        let may_recover = matches!(answer, Err(LookupError::Unavailable(_)));
        if !may_recover || started.elapsed() >= FAILED_TIME_LIMIT {
            break;
        }
        std::thread::sleep(backoff.next_delay());
        answer = attempt(agent, request, server);
    }
    answer
}

/// Sends a request once. A failure that may pass is [`LookupError::Unavailable`].
fn attempt(agent: &Agent, request: &Request<&str>, server: &str) -> Answer {
    let failed = |cause: &dyn std::fmt::Display| {
        unavailable(format!(
            "cannot call {server}: {cause}; check that it is up"
        ))
    };
    let response = match *request.method() {
        Method::GET => agent.run(request.clone().map(drop)),
        _ => agent.run(request.clone()),
    };
    let response = response.map_err(|error| failed(&error))?;
    match response.status() {
        status if status.is_success() => {}
        status @ StatusCode::NOT_FOUND => {
            return Err(LookupError::NotFound(format!("HTTP {status}")));
        }
        status if status.is_server_error() || matches!(status.as_u16(), 401 | 403 | 408 | 429) => {
            return Err(failed(&format!("it answered {status}")));
        }
        status => return Err(LookupError::Rejected(format!("HTTP {status}"))),
    }
    // The limit is put on the reader, so that it counts inflated bytes.
    let reader = std::io::Read::take(response.into_body().into_reader(), ANSWER_LIMIT as u64 + 1);
    let text = std::io::read_to_string(reader).map_err(|error| failed(&error))?;
    if text.len() > ANSWER_LIMIT {
        return Err(unavailable(format!(
            "{server} sent more than the limit of {} MiB",
            ANSWER_LIMIT >> 20
        )));
    }
    Document::from_json(&text)
        .map(Arc::new)
        .map_err(|error| LookupError::Rejected(format!("{server} sent {error}")))
}
