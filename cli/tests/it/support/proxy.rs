//! A proxy in front of the API server that logs requests and injects faults.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::thread;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::wire::{Listener, Request, Response};
use super::{Action, ApiServer, Fault};
use crate::sandbox::Sandbox;

/// Marks the continue tokens that come with an empty page.
const AFTER_EMPTY: &str = "empty.";

/// The real server compresses only far larger answers, which would make the tests slow.
const COMPRESS_ABOVE: usize = 12_000;

/// A proxy without TLS in front of an API server. Requests without credentials are passed on as the administrator's.
pub struct Proxy {
    listener: Listener,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    faults: Vec<Fault>,
    log: Vec<Request>,
    strikes: usize,
    in_flight: usize,
    most_in_flight: usize,
}

impl Proxy {
    /// Starts a proxy. Of the faults that match a request, the first one strikes.
    pub fn start(server: &ApiServer, faults: impl IntoIterator<Item = Fault>) -> Self {
        let state = Arc::new(Mutex::new(State {
            faults: faults.into_iter().collect(),
            ..State::default()
        }));
        let server = server.clone();
        let shared = Arc::clone(&state);
        let listener = Listener::start(move |mut request, stream| {
            let action = shared.lock().unwrap().begin(&request);
            let response = answer(&server, &mut request, action.as_ref());
            shared.lock().unwrap().in_flight -= 1;
            deliver(compressed(response, &request), action.as_ref(), stream)
        });
        Proxy { listener, state }
    }

    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// Returns the `cluster` of a kubeconfig.
    pub fn cluster(&self) -> Value {
        json!({"server": self.url()})
    }

    /// A sandbox whose kubeconfig leads through the proxy.
    pub fn sandbox(&self) -> Sandbox {
        super::sandbox_with(self.cluster(), json!({}))
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().log.clone()
    }

    /// The requests whose path ends in `path_end`.
    pub fn requests_to(&self, path_end: &str) -> Vec<Request> {
        self.requests()
            .into_iter()
            .filter(|request| request.path.ends_with(path_end))
            .collect()
    }

    /// How many requests a fault has struck.
    pub fn strikes(&self) -> usize {
        self.state.lock().unwrap().strikes
    }

    pub fn most_in_flight(&self) -> usize {
        self.state.lock().unwrap().most_in_flight
    }
}

impl State {
    fn begin(&mut self, request: &Request) -> Option<Action> {
        self.log.push(request.clone());
        self.in_flight += 1;
        self.most_in_flight = self.most_in_flight.max(self.in_flight);
        let action = self
            .faults
            .iter_mut()
            .find_map(|fault| fault.strike(request));
        self.strikes += usize::from(action.is_some());
        action
    }
}

fn answer(server: &ApiServer, request: &mut Request, action: Option<&Action>) -> Response {
    let token = request
        .parameter("continue")
        .unwrap_or_default()
        .trim_start_matches(AFTER_EMPTY)
        .to_owned();
    request.query.retain(|(name, _)| name != "continue");
    request
        .query
        .extend((!token.is_empty()).then(|| ("continue".into(), token.clone())));
    match action {
        Some(Action::Status(code)) => return status(*code, json!({})),
        Some(Action::Throttle(seconds)) => {
            return Response {
                headers: vec![("Retry-After", seconds.to_string())],
                ..Response::new(429, "Too many requests")
            };
        }
        Some(Action::Expire { resumable: false }) => return status(410, json!({})),
        Some(Action::Expire { resumable: true }) => {
            return status(410, json!({"continue": resume_token(&token)}));
        }
        Some(Action::EmptyPage) => {
            return Response::new(
                200,
                json!({"metadata": {"continue": format!("{AFTER_EMPTY}{token}")}, "items": []}),
            );
        }
        Some(Action::Garbage) => return Response::new(200, "<html>Please sign in</html>"),
        Some(Action::Reply(make)) => return make(),
        Some(Action::Delay(delay)) => thread::sleep(*delay),
        Some(Action::Edit(edit)) => edit(request),
        _ => {}
    }
    server.forward(request)
}

fn status(code: u16, metadata: Value) -> Response {
    Response::new(
        code,
        json!({"kind": "Status", "apiVersion": "v1", "metadata": metadata, "message": "injected", "code": code}),
    )
}

/// What the real server offers for an expired token: the same key, at whatever is the newest version.
fn resume_token(expired: &str) -> String {
    let mut fields: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(expired).unwrap()).unwrap();
    fields["rv"] = json!(-1);
    BASE64_URL_SAFE_NO_PAD.encode(fields.to_string())
}

fn compressed(mut response: Response, request: &Request) -> Response {
    if response.body.len() > COMPRESS_ABOVE && request.header("accept-encoding") == Some("gzip") {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&response.body).unwrap();
        response.body = encoder.finish().unwrap();
        response.headers.push(("Content-Encoding", "gzip".into()));
    }
    response
}

fn deliver(
    mut response: Response,
    action: Option<&Action>,
    stream: &mut TcpStream,
) -> io::Result<()> {
    let withheld = response.body.len() / 2;
    if matches!(action, Some(Action::Cut | Action::StallMidway)) {
        let bytes = response.to_bytes();
        stream.write_all(&bytes[..bytes.len() - withheld])?;
    }
    match action {
        Some(Action::HangUp | Action::Cut) => Err(io::ErrorKind::ConnectionAborted.into()),
        Some(Action::Stall | Action::StallMidway) => io::copy(stream, &mut io::sink()).map(drop),
        Some(Action::Truncate) => {
            response.body.truncate(withheld);
            response.send(stream)
        }
        _ => response.send(stream),
    }
}
