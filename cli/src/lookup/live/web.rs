//! Requests to any URL, for `--allow-http`. Nothing of the cluster's credentials is within reach here.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, StatusCode};
use kyverno_engine::{Document, LookupError};
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, parse_pem};
use url::Url;

use super::{ANSWER_LIMIT, Answer, unavailable};

const TIMEOUT: Duration = Duration::from_secs(10);
const ATTEMPTS: u32 = 4;
const FIRST_DELAY: Duration = Duration::from_millis(100);

/// A server is no longer called once this much time has gone on requests to it that failed for good.
const PATIENCE: Duration = Duration::from_secs(8);

#[derive(Default)]
pub struct Web {
    /// By CA bundle, so that connections are used again.
    agents: Mutex<HashMap<String, Agent>>,
    /// By server: the time lost on it, and its last failure.
    losses: Mutex<HashMap<String, (Duration, LookupError)>>,
}

impl Web {
    /// Messages name only the server: the rest of a URL may hold a token.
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
        let losses = || self.losses.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, failure)) = losses().get(&server).filter(|(lost, _)| *lost >= PATIENCE) {
            return Err(failure.clone());
        }
        let (agent, request) = (
            self.agent(ca_bundle)?,
            request(&url, headers, body).map_err(|_| invalid())?,
        );
        let started = Instant::now();
        let mut answer = attempt(&agent, &request, &server);
        for retry in 0..ATTEMPTS - 1 {
            if !matches!(answer, Err(LookupError::Unavailable(_))) || started.elapsed() >= PATIENCE
            {
                break;
            }
            std::thread::sleep((FIRST_DELAY * 2_u32.pow(retry)).mul_f64(0.5 + fastrand::f64()));
            answer = attempt(&agent, &request, &server);
        }
        if let Err(failure @ LookupError::Unavailable(_)) = &answer {
            losses()
                .entry(server)
                .or_insert_with(|| (Duration::ZERO, failure.clone()))
                .0 += started.elapsed();
        }
        answer
    }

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
    for name in [Some(ACCEPT), body.and(Some(CONTENT_TYPE))]
        .into_iter()
        .flatten()
    {
        if request
            .headers_ref()
            .is_some_and(|given| !given.contains_key(&name))
        {
            request = request.header(name, "application/json");
        }
    }
    request.body(body.unwrap_or_default())
}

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
