//! Sending one request to the API server, as often as it takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT};
use http::{Method, Request};
use http_body_util::BodyExt;
use kube::Config;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{sleep, timeout};

use super::address::Address;
pub use super::body::Body;
use super::body::RESPONSE_LIMIT;
use super::credentials;
use super::failure::Failure;
use super::retry::{ATTEMPTS, Attempts, RetryBudget};
use super::transport::open;
use crate::base::http::AGENT;
use crate::cluster::ConnectionArgs;
use crate::model::coverage::Gap;

const JSON: &str = "application/json";

/// Renewals of the credentials for one request. A rotated token can reach its file a moment late.
const RENEWALS: u32 = 3;
const RENEWAL_DELAY: Duration = Duration::from_millis(400);

/// One request. Its path is joined to the server's URL, and redirects are not followed.
pub struct Call {
    pub method: Method,
    /// With the query, already escaped.
    pub path: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Bytes,
    pub attempts: u32,
}

impl Call {
    pub fn get(path: impl Into<String>) -> Self {
        let (path, body) = (path.into(), Bytes::new());
        Call {
            method: Method::GET,
            path,
            accept: JSON,
            content_type: JSON,
            body,
            attempts: ATTEMPTS,
        }
    }
}

/// Clones share the connections, the limit on requests in flight and the allowance for retries.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    config: Config,
    /// The server's URL, without any user and password.
    server: Arc<str>,
    session: Mutex<Session>,
    in_flight: Semaphore,
    patience: RetryBudget,
    request_timeout: Duration,
}

/// A client with one set of credentials.
#[derive(Clone)]
struct Session {
    http: kube::Client,
    generation: u64,
    /// Renewals since the server last accepted credentials.
    renewals: u32,
}

impl Client {
    pub fn new(config: Config, args: &ConnectionArgs) -> Result<Self, Gap> {
        let url = &config.cluster_url;
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (url.scheme_str(), url.authority())
        else {
            return Err(Gap::new(
                "the kubeconfig's server is not a URL",
                "start it with https://",
            ));
        };
        let server = format!(
            "{scheme}://{}",
            authority.as_str().rsplit('@').next().unwrap_or_default()
        )
        .into();
        let request_timeout = if args.request_timeout.is_zero() {
            Duration::MAX
        } else {
            args.request_timeout
        };
        let http = open(&config, request_timeout)
            .map_err(|failure| Gap::new(failure.to_string(), "correct the kubeconfig's user"))?;
        Ok(Client(Arc::new(Shared {
            config,
            server,
            session: Mutex::new(Session {
                http,
                generation: 0,
                renewals: 0,
            }),
            in_flight: Semaphore::new(args.concurrency()),
            patience: RetryBudget::new(args.retry_timeout),
            request_timeout,
        })))
    }

    /// The answer to `call`, as `decode` reads it. An answer that it finds malformed is asked for again.
    pub async fn send<T>(
        &self,
        call: &Call,
        decode: impl Fn(Body) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.send_watching(call, |_| (), decode).await
    }

    /// The same, showing `watch` the body so far each time that more of it arrives.
    pub async fn send_watching<T>(
        &self,
        call: &Call,
        mut watch: impl FnMut(&Body),
        decode: impl Fn(Body) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let Shared {
            patience,
            in_flight,
            session,
            request_timeout,
            ..
        } = &*self.0;
        let resource = Address::of(&call.path).resource();
        let mut attempts = Attempts {
            resource,
            limit: call.attempts,
            failed: 0,
            spent: Duration::ZERO,
        };
        loop {
            let permit = in_flight.acquire().await;
            pause(patience.admit(&attempts.resource)?).await;
            let used = session.lock().await.clone();
            let started = Instant::now();
            let answer =
                timeout(*request_timeout, self.attempt(&used.http, call, &mut watch)).await;
            attempts.spent += started.elapsed();
            drop(permit);
            match answer
                .unwrap_or(Err(Failure::TimedOut(*request_timeout)))
                .and_then(&decode)
            {
                Err(Failure::Unauthorized) => self.renew(used.generation).await?,
                Err(failure) if failure.is_transient() => {
                    sleep(patience.after(&mut attempts, &failure).ok_or(failure)?).await;
                }
                answer => {
                    patience.answered(&attempts.resource);
                    if answer.is_ok() && used.renewals > 0 {
                        session.lock().await.renewals = 0;
                    }
                    return answer;
                }
            }
        }
    }

    async fn attempt(
        &self,
        http: &kube::Client,
        call: &Call,
        watch: &mut impl FnMut(&Body),
    ) -> Result<Body, Failure> {
        let response = http.send(self.request(call)?).await;
        let (head, mut stream) = response
            .map_err(|error| Failure::of_transport(&self.0.server, &error))?
            .into_parts();
        let gzip = head
            .headers
            .get(CONTENT_ENCODING)
            .is_some_and(|encoding| encoding == "gzip");
        let mut body = Body {
            bytes: Vec::new(),
            gzip,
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
                watch(&body);
            }
        }
        if !head.status.is_success() {
            return Err(Failure::of_response(
                &head,
                &body.text().unwrap_or_default(),
            ));
        }
        body.bytes.shrink_to_fit();
        Ok(body)
    }

    fn request(&self, call: &Call) -> Result<Request<kube::client::Body>, Failure> {
        let mut request = Request::builder()
            .method(call.method.clone())
            .uri(&call.path);
        request = request
            .header(USER_AGENT, AGENT)
            .header(ACCEPT, call.accept);
        if !self.0.config.disable_compression {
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
        if !credentials::can_change(&self.0.config.auth_info) || session.renewals >= RENEWALS {
            return Err(Failure::Unauthorized);
        }
        pause(RENEWAL_DELAY * session.renewals).await;
        session.renewals += 1;
        let (config, timeout) = (self.0.config.clone(), self.0.request_timeout);
        // A plugin may take its time, or ask the user something.
        session.http = tokio::task::spawn_blocking(move || open(&config, timeout))
            .await
            .unwrap_or(Err(Failure::Unauthorized))?;
        session.generation += 1;
        Ok(())
    }
}

/// Even a sleep of no time waits for the timer's next tick.
async fn pause(duration: Duration) {
    if !duration.is_zero() {
        sleep(duration).await;
    }
}
