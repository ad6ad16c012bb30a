//! What the proxy can do to a request, and to which.

use std::sync::Arc;
use std::time::Duration;

use super::wire::{Request, Response};

/// What the proxy does in place of passing a request on as it is.
#[derive(Clone)]
pub enum Action {
    /// Answers with this error status.
    Status(u16),
    /// Answers 429, with a `Retry-After` of this many seconds.
    Throttle(u32),
    /// Answers 410, with or without a token to resume by. Only for requests that have a continue token.
    Expire { resumable: bool },
    /// Answers with no objects and a token that leads to the real page.
    EmptyPage,
    /// Answers 200 with a web page.
    Garbage,
    /// Closes the connection without an answer.
    HangUp,
    /// Closes the connection half way through the answer.
    Cut,
    /// Sends half of the body as if that were all, as a careless gateway would.
    Truncate,
    /// Sends nothing, until the client gives up.
    Stall,
    /// Sends half of the answer, then nothing.
    StallMidway,
    /// Answers with what this makes.
    Reply(Arc<dyn Fn() -> Response + Send + Sync>),
    /// Answers late.
    Delay(Duration),
    /// Passes the request on after this has seen or changed it.
    Edit(Arc<dyn Fn(&mut Request) + Send + Sync>),
}

/// An action, and the requests that it strikes.
#[derive(Clone)]
pub struct Fault {
    action: Action,
    path_end: String,
    later_pages: bool,
    skip: usize,
    times: usize,
}

impl Action {
    /// Makes a lasting fault of the requests whose path ends in `path_end`.
    pub fn on(self, path_end: &str) -> Fault {
        let later_pages = matches!(self, Action::Expire { .. });
        Fault {
            action: self,
            path_end: path_end.into(),
            later_pages,
            skip: 0,
            times: usize::MAX,
        }
    }

    pub fn reply(make: impl Fn() -> Response + Send + Sync + 'static) -> Self {
        Action::Reply(Arc::new(make))
    }

    pub fn edit(edit: impl Fn(&mut Request) + Send + Sync + 'static) -> Self {
        Action::Edit(Arc::new(edit))
    }

    /// Makes the server answer as one without aggregated discovery does.
    pub fn plain_discovery() -> Self {
        Action::edit(|request| request.headers.retain(|(name, _)| name != "accept"))
    }
}

impl Fault {
    /// Strikes only this many requests.
    pub fn times(self, times: usize) -> Self {
        Fault { times, ..self }
    }

    /// Lets this many matching requests through first.
    pub fn after(self, skip: usize) -> Self {
        Fault { skip, ..self }
    }

    /// Spares the first page of a list.
    pub fn later_pages(self) -> Self {
        Fault {
            later_pages: true,
            ..self
        }
    }

    /// Returns the action if the fault strikes this request, and counts it.
    pub(super) fn strike(&mut self, request: &Request) -> Option<Action> {
        let is_page = !self.later_pages || request.parameter("continue").is_some();
        if self.times == 0 || !is_page || !request.path.ends_with(&self.path_end) {
            return None;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return None;
        }
        self.times -= 1;
        Some(self.action.clone())
    }
}
