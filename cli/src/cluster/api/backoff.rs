//! Growing delays between the tries of a request.

use std::time::Duration;

/// Gives delays that double up to a limit. Each is shortened by a random part of up to a half, so
/// that requests which failed together do not come back together.
#[derive(Clone, Debug)]
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    /// Starts with a delay of at most `first`, and never exceeds `longest`.
    pub fn new(first: Duration, longest: Duration) -> Self {
        Backoff {
            next: first.min(longest),
            longest,
        }
    }

    /// Returns how long to wait before the next try.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.next.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.next = self.next.saturating_mul(2).min(self.longest);
        delay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_limit() {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_millis(500));
        for most in [100, 200, 400, 500, 500] {
            let delay = backoff.next_delay().as_millis();
            assert!((most / 2..=most).contains(&delay), "{delay} for {most}");
        }
    }
}
