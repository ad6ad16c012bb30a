//! Limits the requests in flight, and lowers that limit when the server is busy.
//!
//! Every 429 costs a pause of a second or more, and Priority and Fairness makes the pauses longer
//! for as long as it has to refuse. So the limit falls at once, and rises one request at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};

/// A 429 divides the limit by this.
const DECREASE: usize = 4;

/// After the first 429 the limit rises by one this often. Each further decrease doubles the time.
const FIRST_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_INTERVAL: Duration = Duration::from_secs(32);

/// Hands out the permits to send a request.
pub struct Throttle {
    permits: Semaphore,
    /// The limit of `--concurrent`.
    highest: usize,
    state: Mutex<State>,
}

struct State {
    limit: usize,
    /// How many permits that are in use are above the limit, and vanish when they come back.
    surplus: usize,
    /// No request is sent before this instant.
    paused_until: Instant,
    /// `None` until the first 429.
    recovery: Option<Recovery>,
}

/// The way back to the highest limit.
#[derive(Clone, Copy)]
struct Recovery {
    lowered_at: Instant,
    next_increase: Instant,
    interval: Duration,
}

/// The right to have one request in flight.
pub struct Permit<'t> {
    throttle: &'t Throttle,
    permit: Option<SemaphorePermit<'t>>,
    granted_at: Instant,
}

impl Throttle {
    /// Starts with `highest` requests at once.
    pub fn new(highest: usize) -> Self {
        let state = State {
            limit: highest,
            surplus: 0,
            paused_until: Instant::now(),
            recovery: None,
        };
        Throttle {
            permits: Semaphore::new(highest),
            highest,
            state: Mutex::new(state),
        }
    }

    /// Waits until a request may be sent.
    pub async fn acquire(&self) -> Permit<'_> {
        loop {
            let permit = Permit {
                throttle: self,
                permit: self.permits.acquire().await.ok(),
                granted_at: Instant::now(),
            };
            let (paused_until, surplus) = {
                let state = self.state();
                (state.paused_until, state.surplus)
            };
            if paused_until <= permit.granted_at && surplus == 0 {
                return permit;
            }
            drop(permit);
            tokio::time::sleep_until(paused_until.into()).await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Permit<'_> {
    /// Takes note of a 429: holds back every request for `pause`, and lowers the limit.
    pub fn was_throttled(self, pause: Duration) {
        let now = Instant::now();
        let mut state = self.throttle.state();
        state.paused_until = state.paused_until.max(now + pause);
        let interval = match state.recovery {
            // Requests that were refused side by side lower the limit once.
            Some(recovery) if self.granted_at <= recovery.lowered_at => return,
            Some(recovery) => (recovery.interval * 2).min(LONGEST_INTERVAL),
            None => FIRST_INTERVAL,
        };
        let lowered = (state.limit / DECREASE).max(1);
        state.surplus += state.limit - lowered;
        state.surplus -= self.throttle.permits.forget_permits(state.surplus);
        state.limit = lowered;
        state.recovery = Some(Recovery {
            lowered_at: now,
            next_increase: state.paused_until + interval,
            interval,
        });
    }

    /// Takes note of an answer, and raises a lowered limit if it is time to.
    pub fn was_answered(self) {
        let now = Instant::now();
        let mut guard = self.throttle.state();
        let state = &mut *guard;
        let Some(recovery) = &mut state.recovery else {
            return;
        };
        if state.limit == self.throttle.highest || now < recovery.next_increase {
            return;
        }
        recovery.next_increase = now + recovery.interval;
        state.limit += 1;
        match state.surplus.checked_sub(1) {
            Some(fewer) => state.surplus = fewer,
            None => self.throttle.permits.add_permits(1),
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.throttle.state();
        if state.surplus > 0
            && let Some(permit) = self.permit.take()
        {
            state.surplus -= 1;
            permit.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_limit_falls_once_for_a_burst_and_rises_one_at_a_time() {
        let throttle = Throttle::new(8);
        let burst = [throttle.acquire().await, throttle.acquire().await];
        for permit in burst {
            permit.was_throttled(Duration::ZERO);
        }
        assert_eq!(throttle.permits.available_permits(), 2);

        for expected in [3, 4, 5, 6, 7, 8, 8] {
            throttle.state().recovery.as_mut().unwrap().next_increase = Instant::now();
            throttle.acquire().await.was_answered();
            assert_eq!(throttle.permits.available_permits(), expected);
        }
    }
}
