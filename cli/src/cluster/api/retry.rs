//! When to try a request again.
//!
//! A passing fault should cost nothing but time, and a lasting one should not cost much time however
//! many requests meet it. So all requests share one allowance, `--retry-timeout`. A request may retry
//! for most of what is left of it, and only a request that fails in the end uses it up.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::StatusCode;

use super::failure::Failure;

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_millis(1500);

/// Tries of one request, unless the server says when to come back.
pub const ATTEMPTS: u32 = 12;

/// Tries of a request that stalls, or of a server that has never answered.
const FEW_ATTEMPTS: u32 = 3;

/// After this many requests in a row for one resource have failed for good, no more are sent.
const FAILURES_IN_A_ROW: u32 = 12;

/// Stands for every resource, when the server does not answer at all.
const WHOLE_SERVER: &str = "";

pub struct RetryBudget(Mutex<State>);

struct State {
    allowance: Duration,
    /// When a request last failed for good. The time before that is paid for.
    last_loss: Option<Instant>,
    /// A 429 holds back every request, not only the one that got it.
    paused_until: Instant,
    has_answered: bool,
    /// By resource: how many requests in a row have failed for good, and the last one's failure.
    streaks: HashMap<String, (u32, Failure)>,
}

/// The history of one request.
pub struct Attempts {
    pub resource: String,
    pub limit: u32,
    pub failed: u32,
    /// On attempts and between them, but not in the queue.
    pub spent: Duration,
}

impl RetryBudget {
    pub fn new(allowance: Duration) -> Self {
        let (paused_until, streaks) = (Instant::now(), HashMap::new());
        RetryBudget(Mutex::new(State {
            allowance,
            last_loss: None,
            paused_until,
            has_answered: false,
            streaks,
        }))
    }

    /// How long to wait before sending a request, or the failure that makes it pointless.
    pub fn admit(&self, resource: &str) -> Result<Duration, Failure> {
        let state = self.state();
        let mut streaks = [resource, WHOLE_SERVER]
            .into_iter()
            .filter_map(|key| state.streaks.get(key));
        match streaks.find(|(length, _)| *length >= FAILURES_IN_A_ROW) {
            Some((_, failure)) => Err(failure.clone()),
            None => Ok(state.paused_until.saturating_duration_since(Instant::now())),
        }
    }

    /// Notes a final answer, good or bad.
    pub fn answered(&self, resource: &str) {
        let mut state = self.state();
        state.has_answered = true;
        state.streaks.remove(resource);
        state.streaks.remove(WHOLE_SERVER);
    }

    /// How long to wait before the next attempt, or `None` to give up.
    pub fn after(&self, attempts: &mut Attempts, failure: &Failure) -> Option<Duration> {
        let mut state = self.state();
        attempts.failed += 1;
        let (asked, limit) = match failure {
            Failure::Refused(refusal) => (
                refusal.retry_after.filter(|delay| !delay.is_zero()),
                attempts.limit,
            ),
            Failure::Unreachable { .. } if !state.has_answered => (None, FEW_ATTEMPTS),
            _ => (None, attempts.limit),
        };
        let backoff = FIRST_DELAY
            .saturating_mul(2_u32.saturating_pow(attempts.failed - 1))
            .min(LONGEST_DELAY);
        let delay = match asked {
            Some(asked) => asked + FIRST_DELAY.mul_f64(2.0 * fastrand::f64()),
            None => backoff.mul_f64(0.5 + fastrand::f64() / 2.0),
        };
        let in_time = attempts.spent + delay <= state.allowance.mul_f64(0.75);
        // One stall can outlast the whole allowance, and still deserves another try.
        let early_stall = matches!(failure, Failure::TimedOut(_))
            && attempts.failed < FEW_ATTEMPTS
            && state.last_loss.is_none();
        if !(early_stall || in_time && (asked.is_some() || attempts.failed < limit)) {
            state.lose(attempts, failure);
            return None;
        }
        if failure.status() == Some(StatusCode::TOO_MANY_REQUESTS) {
            state.paused_until = state.paused_until.max(Instant::now() + delay);
        }
        attempts.spent += delay;
        Some(delay)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn lose(&mut self, attempts: &Attempts, failure: &Failure) {
        // Requests that waited side by side pay once.
        let unpaid = self
            .last_loss
            .map_or(attempts.spent, |at| at.elapsed().min(attempts.spent));
        self.allowance = self.allowance.saturating_sub(unpaid);
        self.last_loss = Some(Instant::now());
        let silent = matches!(failure, Failure::Unreachable { .. } | Failure::TimedOut(_));
        for key in [attempts.resource.as_str()]
            .into_iter()
            .chain(silent.then_some(WHOLE_SERVER))
        {
            let length = self.streaks.get(key).map_or(0, |(length, _)| *length);
            self.streaks
                .insert(key.to_owned(), (length + 1, failure.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempts(resource: &str) -> Attempts {
        Attempts {
            resource: resource.into(),
            limit: ATTEMPTS,
            failed: 0,
            spent: Duration::ZERO,
        }
    }

    #[test]
    fn delays_grow_to_a_cap_and_end() {
        let (patience, mut attempts) =
            (RetryBudget::new(Duration::from_secs(20)), attempts("pods"));
        let delays: Vec<_> =
            std::iter::from_fn(|| patience.after(&mut attempts, &Failure::Broken)).collect();
        assert_eq!(delays.len() as u32, ATTEMPTS - 1);
        assert!(delays[0] <= FIRST_DELAY && delays[10] >= LONGEST_DELAY / 2);
        assert!(delays.iter().all(|delay| *delay <= LONGEST_DELAY));
    }

    #[test]
    fn a_resource_that_keeps_failing_is_no_longer_asked_for() {
        let patience = RetryBudget::new(Duration::ZERO);
        for _ in 0..FAILURES_IN_A_ROW {
            assert!(patience.admit("pods").is_ok());
            assert_eq!(
                patience.after(&mut attempts("pods"), &Failure::Broken),
                None
            );
        }
        assert!(patience.admit("pods").is_err());
        assert!(patience.admit("services").is_ok());
    }
}
