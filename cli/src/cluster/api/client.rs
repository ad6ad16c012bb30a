//! Sends one request to the API server, as often as it takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT};
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::address::Address;
pub use super::body::Body;
use super::body::RESPONSE_LIMIT;
use super::config::Config;
use super::credentials::{self, CredentialError};
use super::failure::Failure;
use super::plugin::PluginError;
use super::readiness::{self, Readiness};
use super::response;
use super::retry::{Attempts, RetryBudget};
use super::throttle::Throttle;
use crate::base::http::AGENT;
use crate::cluster::ConnectionArgs;
use crate::model::coverage::{Coverage, Gap};

const JSON: &str = "application/json";

/// How often the credentials are renewed in a row. A rotated token can reach its file a moment late.
const RENEWALS: u32 = 3;
const RENEWAL_DELAY: Duration = Duration::from_millis(400);

/// One request. Its path is joined to the server's URL, and redirects are not followed.
pub struct Call {
    pub method: Method,
    /// The path and the query, already escaped.
    pub path: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Bytes,
    /// How many error answers end the request. `None` retries for as long as `--retry-timeout` allows.
    pub attempts: Option<u32>,
}

impl Call {
    /// Makes a GET of JSON.
    pub fn get(path: impl Into<String>) -> Self {
        Call {
            method: Method::GET,
            path: path.into(),
            accept: JSON,
            content_type: JSON,
            body: Bytes::new(),
            attempts: None,
        }
    }
}

/// A client for one API server. Clones share the connections, the limit on requests in flight and
/// the allowance for retries.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    config: Config,
    /// The server's URL for messages, without any user and password.
    server: Arc<str>,
    session: Mutex<Session>,
    throttle: Throttle,
    retries: RetryBudget,
    readiness: Readiness,
    request_timeout: Duration,
    /// Where the server's warnings go.
    coverage: Coverage,
}

/// The connections that use one set of credentials.
#[derive(Clone)]
struct Session {
    http: kube::Client,
    /// Counts the sessions, so that requests which are refused together renew only once.
    generation: u64,
    /// How many renewals there have been since the server last accepted credentials.
    renewals: u32,
}

impl Client {
    /// Reads the configuration and gets the first credentials. The server is not contacted yet.
    pub async fn new(args: &ConnectionArgs, coverage: &Coverage) -> Result<Self, Gap> {
        let config = Config::load(args)?;
        let scheme = config.url.scheme_str().unwrap_or_default();
        let authority = config.url.authority().map_or("", |all| all.as_str());
        let host_and_port = authority.rsplit('@').next().unwrap_or_default();
        let server = format!("{scheme}://{host_and_port}");
        if config.withholds_credentials {
            coverage.notice(format!(
                "{server} has no TLS, so the credentials are not sent to it"
            ));
        }
        let request_timeout = match args.request_timeout {
            Duration::ZERO => Duration::MAX,
            limit => limit,
        };
        let http = credentials::sign_in(&config, request_timeout).await;
        let session = Session {
            http: http.map_err(sign_in_gap)?,
            generation: 0,
            renewals: 0,
        };
        Ok(Client(Arc::new(Shared {
            config,
            server: server.into(),
            session: Mutex::new(session),
            throttle: Throttle::new(args.concurrency()),
            retries: RetryBudget::new(args.retry_timeout),
            readiness: Readiness::default(),
            request_timeout,
            coverage: coverage.clone(),
        })))
    }

    /// Sends `call`, and returns what `decode` makes of the answer. An answer that it finds
    /// malformed is asked for again.
    pub async fn send<T>(
        &self,
        call: &Call,
        decode: impl Fn(Body) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.send_observing(call, |_| Ok(()), decode).await
    }

    /// Like [`send`](Self::send), and shows `observe` the body so far each time that more of it
    /// arrives. An error from `observe` ends the download.
    pub async fn send_observing<T>(
        &self,
        call: &Call,
        mut observe: impl FnMut(&Body) -> Result<(), Failure>,
        decode: impl Fn(Body) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let shared = &*self.0;
        let mut attempts = Attempts::new(Address::of(&call.path).resource(), call.attempts);
        loop {
            let permit = shared.throttle.acquire().await;
            shared.retries.admit(&attempts)?;
            let session = shared.session.lock().await.clone();
            let started = Instant::now();
            let attempt = self.attempt(&session.http, call, &mut observe);
            let answer = timeout(shared.request_timeout, attempt).await;
            let answer = answer.unwrap_or(Err(Failure::TimedOut(shared.request_timeout)));
            attempts.spent += started.elapsed();
            match answer.and_then(&decode) {
                Err(Failure::Unauthorized) => {
                    drop(permit);
                    self.renew(session.generation).await?;
                }
                Err(failure) if failure.is_transient() => {
                    shared.readiness.note(&failure);
                    let Some(delay) = shared.retries.after(&mut attempts, &failure) else {
                        return Err(failure);
                    };
                    if failure.status() == Some(StatusCode::TOO_MANY_REQUESTS) {
                        permit.was_throttled(delay);
                    } else {
                        drop(permit);
                    }
                    sleep(delay).await;
                }
                answer => {
                    permit.was_answered();
                    shared.retries.answered(&attempts);
                    if answer.is_ok() && session.renewals > 0 {
                        shared.session.lock().await.renewals = 0;
                    }
                    return answer;
                }
            }
        }
    }

    /// Tries `call` once, provided that the server is ready.
    async fn attempt(
        &self,
        http: &kube::Client,
        call: &Call,
        observe: &mut impl FnMut(&Body) -> Result<(), Failure>,
    ) -> Result<Body, Failure> {
        if self.0.readiness.is_in_doubt() {
            let probe = Call::get(readiness::PATH);
            let answer = self.exchange(http, &probe, &mut |_| Ok(())).await;
            self.0.readiness.check(answer.map(drop))?;
        }
        self.exchange(http, call, observe).await
    }

    /// Sends a request and reads its whole answer.
    async fn exchange(
        &self,
        http: &kube::Client,
        call: &Call,
        observe: &mut impl FnMut(&Body) -> Result<(), Failure>,
    ) -> Result<Body, Failure> {
        let response = http.send(self.request(call)?).await;
        let response = response.map_err(|error| Failure::of_transport(&self.0.server, &error))?;
        let (head, mut stream) = response.into_parts();
        for warning in response::warnings(&head.headers) {
            let notice = format!("the API server warns: {warning}");
            self.0.coverage.notice(notice);
        }
        let encoding = head.headers.get(CONTENT_ENCODING);
        let mut body = Body {
            bytes: Vec::new(),
            gzip: encoding.is_some_and(|encoding| encoding == "gzip"),
        };
        while let Some(frame) = stream.frame().await {
            let Ok(data) = frame.map_err(|_| Failure::Broken)?.into_data() else {
                continue;
            };
            if body.bytes.len() + data.len() > RESPONSE_LIMIT {
                return Err(Failure::TooLarge(RESPONSE_LIMIT));
            }
            body.bytes.extend_from_slice(&data);
            if head.status.is_success() {
                observe(&body)?;
            }
        }
        if !head.status.is_success() {
            let text = body.text().unwrap_or_default();
            return Err(Failure::of_response(&head, &text));
        }
        body.bytes.shrink_to_fit();
        Ok(body)
    }

    fn request(&self, call: &Call) -> Result<Request<kube::client::Body>, Failure> {
        let mut request = Request::builder()
            .method(call.method.clone())
            .uri(&call.path)
            .header(USER_AGENT, AGENT)
            .header(ACCEPT, call.accept);
        if self.0.config.cluster.disable_compression != Some(true) {
            request = request.header(ACCEPT_ENCODING, "gzip");
        }
        if !call.body.is_empty() {
            request = request.header(CONTENT_TYPE, call.content_type);
        }
        request
            .body(call.body.clone().into())
            .map_err(|_| Failure::InvalidUrl)
    }

    /// Replaces the credentials of `generation`, unless another request already has.
    async fn renew(&self, generation: u64) -> Result<(), Failure> {
        let mut session = self.0.session.lock().await;
        if session.generation != generation {
            return Ok(());
        }
        if !credentials::can_change(&self.0.config.user) || session.renewals >= RENEWALS {
            return Err(Failure::Unauthorized);
        }
        sleep(RENEWAL_DELAY * session.renewals).await;
        session.renewals += 1;
        // On a task of its own, so that a refresh is saved even if this request is cancelled.
        let shared = Arc::clone(&self.0);
        let signing_in = tokio::spawn(async move {
            credentials::sign_in(&shared.config, shared.request_timeout).await
        });
        let http = signing_in.await.map_err(|_| Failure::Unauthorized)?;
        session.http = http.map_err(|error| Failure::Credentials(error.to_string()))?;
        session.generation += 1;
        Ok(())
    }
}

/// Returns the gap for a cluster whose first credentials cannot be had.
fn sign_in_gap(error: CredentialError) -> Gap {
    let cause = error.to_string();
    match error {
        CredentialError::Plugin(PluginError::Start {
            install_hint: Some(hint),
            ..
        }) => Gap::new(cause, "install it").with_excerpt(hint),
        CredentialError::Oidc(_) => Gap::new(cause, "log in again, or pass --token"),
        CredentialError::Transport(_) => Gap::new(cause, "correct the kubeconfig"),
        _ => Gap::new(cause, "correct the kubeconfig's user"),
    }
}
