//! HTTP to one registry: the choice of scheme, the limit on requests at once, and retries.

use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LINK, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, Method, StatusCode};
use ureq::config::RedirectAuthHeaders;
use ureq::tls::RootCerts;
use ureq::{Agent, ResponseExt};
use url::Url;

use super::{REQUESTS_ANSWERED, RegistryFailure};
use crate::base;

/// The most requests that one registry is sent at a time.
const REQUESTS_AT_ONCE: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait before each further try, unless the registry says.
const RETRY_DELAYS: [Duration; 3] = [
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(3),
];
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(20);
/// A registry is no longer asked once this many requests in a row have failed for good.
const FAILURES_TO_GIVE_UP: usize = 8;
/// The most bytes of a manifest, a list or a token.
pub const DOCUMENT_LIMIT: usize = 4 << 20;

/// One registry that has answered.
pub struct Host {
    pub name: String,
    /// `https://NAME`, or `http://NAME`.
    pub origin: String,
    /// How it asked for a login when it was first contacted, if it did.
    pub challenge: Option<String>,
    agent: Agent,
    in_flight: Mutex<usize>,
    request_ended: Condvar,
    failures_in_a_row: AtomicUsize,
    /// The failure after which it was given up.
    given_up: OnceLock<RegistryFailure>,
}

/// One request.
pub struct Request<'a> {
    pub url: &'a str,
    pub accept: &'a str,
    pub authorization: Option<&'a str>,
    /// A form to POST. Without it the request is a GET.
    pub form: Option<&'a str>,
    /// The most bytes that the answer may have.
    pub limit: usize,
}

impl<'a> Request<'a> {
    /// Makes an anonymous GET for a small document.
    pub fn get(url: &'a str) -> Self {
        Request {
            url,
            accept: "*/*",
            authorization: None,
            form: None,
            limit: DOCUMENT_LIMIT,
        }
    }
}

/// An answer of any status.
pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
    /// How to log in. That of a server to which we were redirected is left out, since answering it
    /// would send the login where that server likes.
    pub challenge: Option<String>,
    /// The `Link` header, which names the next page of a list.
    pub link: Option<String>,
    retry_after: Option<Duration>,
}

impl Host {
    /// Contacts a registry by HTTPS. If that fails, it tries plain HTTP where that is allowed,
    /// which it always is on loopback. `allow_insecure` also accepts any certificate, as in Kyverno.
    pub fn connect(name: &str, allow_insecure: bool) -> Result<Self, RegistryFailure> {
        let secure = Host::new(name, "https", allow_insecure);
        if !allow_insecure && !is_loopback(name) {
            return secure.greeted(Host::send);
        }
        secure.greeted(Host::send_once).or_else(|secure_failure| {
            match Host::new(name, "http", allow_insecure).greeted(Host::send) {
                // A server that does speak TLS answers plain HTTP in one of these ways.
                Err(
                    RegistryFailure::Status { status: 400, .. }
                    | RegistryFailure::Unreachable { .. },
                ) => Err(secure_failure),
                outcome => outcome,
            }
        })
    }

    fn new(name: &str, scheme: &str, allow_insecure: bool) -> Self {
        let client = if allow_insecure {
            base::http::insecure_client(TIMEOUT)
        } else {
            base::http::client(RootCerts::PlatformVerifier, TIMEOUT)
        };
        let mut config = client
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .https_only(scheme == "https")
            .redirect_auth_headers(RedirectAuthHeaders::Never)
            .max_idle_connections_per_host(REQUESTS_AT_ONCE)
            .http_status_as_error(false);
        if is_loopback(name) {
            // A proxy would reach another machine, and could read a login that is sent without TLS.
            config = config.proxy(None);
        }
        Host {
            name: name.to_owned(),
            origin: format!("{scheme}://{name}"),
            challenge: None,
            agent: config.build().into(),
            in_flight: Mutex::new(0),
            request_ended: Condvar::new(),
            failures_in_a_row: AtomicUsize::new(0),
            given_up: OnceLock::new(),
        }
    }

    /// Checks that this is a registry, and learns how it wants clients to log in. Without this, any
    /// other server's "not found" would pass for a missing signature.
    fn greeted(
        self,
        send: fn(&Host, &Request<'_>) -> Result<Reply, RegistryFailure>,
    ) -> Result<Self, RegistryFailure> {
        let reply = send(&self, &Request::get(&format!("{}/v2/", self.origin)))?;
        match reply.status {
            StatusCode::OK | StatusCode::UNAUTHORIZED => Ok(Host {
                challenge: reply.challenge,
                ..self
            }),
            status => Err(self.unexpected(status)),
        }
    }

    /// Sends a request, and again after a failure that may pass.
    pub fn send(&self, request: &Request<'_>) -> Result<Reply, RegistryFailure> {
        let _turn = self.wait_for_turn();
        if let Some(failure) = self.given_up.get() {
            return Err(failure.clone());
        }
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let mut asked_delay = None;
            let failure = match self.send_once(request) {
                Ok(reply) if is_transient(reply.status) => {
                    asked_delay = reply.retry_after;
                    self.unexpected(reply.status)
                }
                Err(failure @ RegistryFailure::Unreachable { .. }) => failure,
                outcome => {
                    self.failures_in_a_row.store(0, Ordering::Relaxed);
                    return outcome;
                }
            };
            let Some(delay) = delays.next() else {
                if self.failures_in_a_row.fetch_add(1, Ordering::Relaxed) + 1 >= FAILURES_TO_GIVE_UP
                {
                    self.given_up.get_or_init(|| failure.clone());
                }
                return Err(failure);
            };
            thread::sleep(asked_delay.unwrap_or(delay).min(LONGEST_RETRY_DELAY));
        }
    }

    fn send_once(&self, request: &Request<'_>) -> Result<Reply, RegistryFailure> {
        let mut builder = http::Request::builder()
            .uri(request.url)
            .header(ACCEPT, request.accept);
        if let Some(authorization) = request.authorization {
            builder = builder.header(AUTHORIZATION, authorization);
        }
        let invalid = |_| self.unusable("an address or a token that is not valid");
        let response = match request.form {
            None => self.agent.run(builder.body(()).map_err(invalid)?),
            Some(form) => {
                let post = builder
                    .method(Method::POST)
                    .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                    .body(form)
                    .map_err(invalid)?;
                // The form holds a login.
                let post = self.agent.configure_request(post).max_redirects(0).build();
                self.agent.run(post)
            }
        };
        let mut response = response.map_err(|error| self.unreachable(&error))?;
        REQUESTS_ANSWERED.fetch_add(1, Ordering::Relaxed);
        let mut body = Vec::new();
        let reader = response.body_mut().as_reader();
        let read = reader.take(request.limit as u64 + 1).read_to_end(&mut body);
        read.map_err(|error| self.unreachable(&error.into()))?;
        if body.len() > request.limit {
            return Err(RegistryFailure::TooLarge {
                registry: self.name.clone(),
                limit: request.limit,
            });
        }
        let header = |name: HeaderName| {
            let value = response.headers().get(name)?;
            Some(value.to_str().ok()?.to_owned())
        };
        let origin_of = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        let is_own = origin_of(&response.get_uri().to_string()) == origin_of(&self.origin);
        let seconds = header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
        Ok(Reply {
            status: response.status(),
            challenge: header(WWW_AUTHENTICATE).filter(|_| is_own),
            link: header(LINK),
            retry_after: seconds.map(Duration::from_secs),
            body,
        })
    }

    fn wait_for_turn(&self) -> Turn<'_> {
        let in_flight = self.in_flight.lock();
        let in_flight = in_flight.unwrap_or_else(PoisonError::into_inner);
        let mut in_flight = self
            .request_ended
            .wait_while(in_flight, |count| *count >= REQUESTS_AT_ONCE)
            .unwrap_or_else(PoisonError::into_inner);
        *in_flight += 1;
        Turn(self)
    }

    fn unreachable(&self, error: &ureq::Error) -> RegistryFailure {
        // Some errors quote a URL, and that of a redirect may hold a token.
        let cause = match error {
            ureq::Error::Io(error) => error.to_string(),
            ureq::Error::RequireHttpsOnly(_) => {
                return self.unusable("an address without HTTPS, for a redirect or a login");
            }
            ureq::Error::BadUri(_) | ureq::Error::Protocol(_) => "its answer is not valid".into(),
            other => other.to_string(),
        };
        RegistryFailure::Unreachable {
            registry: self.name.clone(),
            cause,
        }
    }

    /// The failure for a status that the request should not have had.
    pub fn unexpected(&self, status: StatusCode) -> RegistryFailure {
        let registry = self.name.clone();
        match status {
            StatusCode::TOO_MANY_REQUESTS => RegistryFailure::RateLimited(registry),
            other => RegistryFailure::Status {
                registry,
                status: other.as_u16(),
            },
        }
    }

    /// The failure for an answer that cannot be used. `what` follows "the registry sent".
    pub fn unusable(&self, what: &'static str) -> RegistryFailure {
        RegistryFailure::Unusable {
            registry: self.name.clone(),
            what,
        }
    }
}

/// The right to send one request. Dropping it lets the next one go.
struct Turn<'a>(&'a Host);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let in_flight = self.0.in_flight.lock();
        *in_flight.unwrap_or_else(PoisonError::into_inner) -= 1;
        self.0.request_ended.notify_one();
    }
}

fn is_transient(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504)
}

fn is_loopback(registry: &str) -> bool {
    let Ok(url) = Url::parse(&format!("http://{registry}")) else {
        return false;
    };
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::is_loopback;

    #[test]
    fn only_this_machine_is_loopback() {
        for name in ["localhost", "localhost:5000", "127.0.0.1:1", "[::1]:5000"] {
            assert!(is_loopback(name), "{name}");
        }
        for name in ["localhost.example", "127.0.0.1.example", "192.0.2.1"] {
            assert!(!is_loopback(name), "{name}");
        }
    }
}
