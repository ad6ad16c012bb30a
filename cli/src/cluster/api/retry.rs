//! Decides when to try a request again.
//!
//! A passing fault should cost nothing but time, and a lasting one should not cost much time however
//! many requests meet it. So all requests share one allowance, `--retry-timeout`. A request may
//! retry for as long as is left of it, and only a request that fails in the end takes from it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::backoff::Backoff;
use super::failure::Failure;

/// The allowance without `--retry-timeout`.
const DEFAULT_ALLOWANCE: Duration = Duration::from_secs(20);

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_millis(1500);

/// The longest `Retry-After` that Priority and Fairness sends. A request's first wait of up to this
/// length is granted whatever the allowance.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(32);

/// The part of a failed request's time that is taken from the allowance. What remains lets the
/// other requests outlast a passing fault.
const CHARGED_PART: f64 = 0.75;

/// Tries of a request that stalls, or of a server that has never answered.
const FEW_ATTEMPTS: u32 = 3;

/// After this many requests in a row for one resource have failed for good, no more are sent.
const FAILURES_IN_A_ROW: u32 = 12;

/// The time that the requests to one cluster may spend on retries.
pub struct RetryBudget(Mutex<State>);

struct State {
    allowance: Duration,
    /// Whether a server that cannot be reached gets the whole allowance. It does once it has
    /// answered, or if the user chose the allowance. Until then a wrong address is the likelier cause.
    waits_for_server: bool,
    /// Retry time up to this instant has already been taken from the allowance.
    charged_until: Option<Instant>,
    /// Whether a request has used up its time. From then on nothing is granted beyond the allowance.
    has_run_out: bool,
    by_resource: HashMap<String, Streak>,
    /// The requests of any resource that got no answer at all.
    unanswered: Option<Streak>,
}

/// Requests in a row that failed for good.
struct Streak {
    length: u32,
    last: Failure,
}

/// The history of one request.
pub struct Attempts {
    resource: String,
    /// How many error answers end the request, if it should not go on for the whole allowance.
    limit: Option<u32>,
    failed: u32,
    has_waited_as_asked: bool,
    backoff: Backoff,
    /// The time on attempts and between them, but not in the queue.
    pub spent: Duration,
}

impl Attempts {
    /// Starts the history of a request for `resource`.
    pub fn new(resource: String, limit: Option<u32>) -> Self {
        Attempts {
            resource,
            limit,
            failed: 0,
            has_waited_as_asked: false,
            backoff: Backoff::new(FIRST_DELAY, LONGEST_DELAY),
            spent: Duration::ZERO,
        }
    }
}

impl RetryBudget {
    /// Takes the value of `--retry-timeout`, if it was given.
    pub fn new(allowance: Option<Duration>) -> Self {
        RetryBudget(Mutex::new(State {
            allowance: allowance.unwrap_or(DEFAULT_ALLOWANCE),
            waits_for_server: allowance.is_some(),
            charged_until: None,
            has_run_out: false,
            by_resource: HashMap::new(),
            unanswered: None,
        }))
    }

    /// Fails if so many requests like this one have failed that it is pointless to send it.
    pub fn admit(&self, attempts: &Attempts) -> Result<(), Failure> {
        let state = self.state();
        let own = state.by_resource.get(&attempts.resource);
        let mut streaks = own.into_iter().chain(&state.unanswered);
        match streaks.find(|streak| streak.length >= FAILURES_IN_A_ROW) {
            Some(streak) => Err(streak.last.clone()),
            None => Ok(()),
        }
    }

    /// Takes note of a final answer, good or bad.
    pub fn answered(&self, attempts: &Attempts) {
        let mut state = self.state();
        state.waits_for_server = true;
        state.by_resource.remove(&attempts.resource);
        state.unanswered = None;
    }

    /// Takes note of a transient failure. Returns how long to wait before the next attempt, or
    /// `None` to give up.
    pub fn after(&self, attempts: &mut Attempts, failure: &Failure) -> Option<Duration> {
        let mut state = self.state();
        attempts.failed += 1;
        let delay = if state.is_worth_retrying(attempts, failure) {
            let delay = state.delay(attempts, failure);
            state.has_run_out |= delay.is_none();
            delay
        } else {
            None
        };
        match delay {
            Some(delay) => attempts.spent += delay,
            None => state.give_up(attempts, failure),
        }
        delay
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Whether the request has tries left. Most have as many as there is time for.
    fn is_worth_retrying(&self, attempts: &Attempts, failure: &Failure) -> bool {
        match failure {
            Failure::Unreachable { .. } => self.waits_for_server || attempts.failed < FEW_ATTEMPTS,
            Failure::NotReady => true,
            _ if retry_after(failure).is_some() => true,
            _ => attempts.limit.is_none_or(|limit| attempts.failed < limit),
        }
    }

    /// Returns the wait before the next attempt, or `None` if there is no time for one.
    fn delay(&self, attempts: &mut Attempts, failure: &Failure) -> Option<Duration> {
        let left = self.allowance.saturating_sub(attempts.spent);
        if let Some(asked) = retry_after(failure) {
            let is_granted =
                !attempts.has_waited_as_asked && asked <= LONGEST_RETRY_AFTER && !self.has_run_out;
            attempts.has_waited_as_asked = true;
            let jitter = FIRST_DELAY.mul_f64(2.0 * fastrand::f64());
            return (is_granted || asked <= left).then_some(asked + jitter);
        }
        // One stall can outlast the whole allowance, and still deserves another try.
        let is_early_stall = matches!(failure, Failure::TimedOut(_))
            && attempts.failed < FEW_ATTEMPTS
            && !self.has_run_out;
        (is_early_stall || !left.is_zero()).then(|| attempts.backoff.next_delay().min(left))
    }

    /// Charges a request that has failed for good to the allowance, and to the streaks.
    fn give_up(&mut self, attempts: &Attempts, failure: &Failure) {
        // Requests that waited side by side are charged once.
        let uncharged = match self.charged_until {
            Some(instant) => instant.elapsed().min(attempts.spent),
            None => attempts.spent,
        };
        let charge = uncharged.mul_f64(CHARGED_PART);
        self.allowance = self.allowance.saturating_sub(charge);
        self.charged_until = Some(Instant::now());

        let streak = Streak::extended(self.by_resource.remove(&attempts.resource), failure);
        self.by_resource.insert(attempts.resource.clone(), streak);
        if matches!(failure, Failure::Unreachable { .. } | Failure::TimedOut(_)) {
            self.unanswered = Some(Streak::extended(self.unanswered.take(), failure));
        }
    }
}

impl Streak {
    fn extended(streak: Option<Streak>, failure: &Failure) -> Self {
        Streak {
            length: streak.map_or(0, |streak| streak.length) + 1,
            last: failure.clone(),
        }
    }
}

/// Returns how long the server asked us to wait, if it did.
fn retry_after(failure: &Failure) -> Option<Duration> {
    match failure {
        Failure::Refused(response) => response.retry_after.filter(|delay| !delay.is_zero()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attempts(resource: &str) -> Attempts {
        Attempts::new(resource.into(), None)
    }

    /// Returns the waits of one request that keeps failing.
    fn waits(allowance: Option<Duration>, failure: &Failure) -> Vec<Duration> {
        let budget = RetryBudget::new(allowance);
        let mut attempts = attempts("pods");
        std::iter::from_fn(|| budget.after(&mut attempts, failure)).collect()
    }

    #[test]
    fn a_request_is_retried_for_the_whole_allowance() {
        let down = Failure::Unreachable {
            server: "".into(),
            cause: String::new(),
            is_down: true,
        };
        let five_minutes = Duration::from_secs(300);
        for failure in [&Failure::Broken, &down] {
            let waits = waits(Some(five_minutes), failure);
            assert_eq!(waits.iter().sum::<Duration>(), five_minutes);
            assert!(waits[0] <= FIRST_DELAY && waits[10] >= LONGEST_DELAY / 2);
            assert!(waits.iter().all(|wait| *wait <= LONGEST_DELAY));
        }
        assert_eq!(waits(None, &down).len() as u32, FEW_ATTEMPTS - 1);
    }

    #[test]
    fn the_first_retry_after_is_honoured_beyond_the_allowance() {
        for (asked, expected) in [(16, 1), (32, 1), (33, 0), (8, 2)] {
            let response = http::Response::builder()
                .status(429)
                .header("retry-after", asked);
            let (head, ()) = response.body(()).unwrap().into_parts();
            let waits = waits(None, &Failure::of_response(&head, ""));
            assert_eq!(waits.len(), expected, "{asked}");
            assert!(waits.iter().all(|wait| wait.as_secs() == asked));
        }
    }

    #[test]
    fn a_resource_that_keeps_failing_is_no_longer_asked_for() {
        let budget = RetryBudget::new(Some(Duration::ZERO));
        for _ in 0..FAILURES_IN_A_ROW {
            assert!(budget.admit(&attempts("pods")).is_ok());
            assert_eq!(budget.after(&mut attempts("pods"), &Failure::Broken), None);
        }
        assert!(budget.admit(&attempts("pods")).is_err());
        assert!(budget.admit(&attempts("services")).is_ok());
    }
}
