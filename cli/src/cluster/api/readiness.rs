//! Keeps requests away from a server that has restarted, until it is ready.
//!
//! An API server accepts connections before it has read its roles and its custom resources. For
//! that moment it forbids what is allowed, and does not know every type.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::StatusCode;

use super::failure::Failure;

/// The path that answers 200 when the server is ready. By default, everyone may read it.
pub const PATH: &str = "/readyz";

/// If [`PATH`] stays forbidden for this long, it is so for good, and requests go ahead.
const LONGEST_REFUSAL: Duration = Duration::from_secs(10);

/// What is known of whether the server is ready.
#[derive(Default)]
pub struct Readiness(Mutex<State>);

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Ready,
    /// A connection could not be made.
    Down,
    /// It is back, and has not let us read [`PATH`] since this instant.
    Refusing(Instant),
}

impl Readiness {
    /// Whether [`PATH`] has to be asked before the next request.
    pub fn is_in_doubt(&self) -> bool {
        *self.state() != State::Ready
    }

    /// Takes note of the failure of any request.
    pub fn note(&self, failure: &Failure) {
        if matches!(failure, Failure::Unreachable { is_down: true, .. }) {
            *self.state() = State::Down;
        }
    }

    /// Takes the answer of [`PATH`], and fails if other requests should wait.
    pub fn check(&self, answer: Result<(), Failure>) -> Result<(), Failure> {
        let mut state = self.state();
        match answer {
            Ok(()) => {}
            Err(failure @ Failure::Refused(_)) if failure.is_transient() => {
                return Err(Failure::NotReady);
            }
            Err(failure) if is_refusal(&failure) => match *state {
                State::Down => {
                    *state = State::Refusing(Instant::now());
                    return Err(Failure::NotReady);
                }
                State::Refusing(since) if since.elapsed() < LONGEST_REFUSAL => {
                    return Err(Failure::NotReady);
                }
                _ => {}
            },
            // A gateway need not serve the path.
            Err(Failure::Refused(_)) => {}
            Err(failure) => return Err(failure),
        }
        *state = State::Ready;
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_refusal(failure: &Failure) -> bool {
    matches!(failure, Failure::Unauthorized) || failure.status() == Some(StatusCode::FORBIDDEN)
}
