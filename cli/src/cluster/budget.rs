//! Limits the memory that pages take while they are downloaded and while they wait.
//!
//! Lists are fetched side by side and read in order. Later lists could take the whole budget while
//! the reader waits for an earlier one, so the list that is being read may always hold a few pages.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::watch;

/// No request is sent that is expected to take the pages beyond this many bytes, as they are on the
/// wire: compressed, unless they are small.
const PLANNED_BYTES: usize = 16 << 20;

/// A download that turns out larger than expected is stopped if it takes the pages beyond this.
const MOST_BYTES: usize = 28 << 20;

/// How many pages the list that is being read may hold, whatever the others do.
const PAGES_OF_CURRENT_LIST: usize = 2;

/// The budget of some lists, which are numbered in the order that they are read. Clones share it.
#[derive(Clone, Default)]
pub struct Budget(watch::Sender<Usage>);

#[derive(Default)]
struct Usage {
    bytes: usize,
    /// The number of the list that is being read.
    current: usize,
}

/// One list's access to a budget. Clones share it.
#[derive(Clone)]
pub struct Share {
    budget: Budget,
    number: usize,
    /// How many reservations the list has.
    pages: Arc<AtomicUsize>,
}

/// The room for one page. Dropping it frees the room.
pub struct Reservation {
    share: Share,
    bytes: usize,
}

impl Budget {
    /// Returns the share of the list with this number. The first is 0.
    pub fn share(&self, number: usize) -> Share {
        Share {
            budget: self.clone(),
            number,
            pages: Arc::default(),
        }
    }

    /// Takes note that the reader has moved on to the next list.
    pub fn advance(&self) {
        self.0.send_modify(|usage| usage.current += 1);
    }
}

impl Share {
    /// Waits until there is room for a page of about this size.
    pub async fn reserve(self, bytes: usize) -> Reservation {
        let mut changes = self.budget.0.subscribe();
        while !self.try_to_reserve(bytes) {
            // This fails only without a sender, and `self` has one.
            let _ = changes.changed().await;
        }
        Reservation { share: self, bytes }
    }

    fn try_to_reserve(&self, bytes: usize) -> bool {
        self.budget.0.send_if_modified(|usage| {
            let is_exempt = usage.current == self.number
                && self.pages.load(Ordering::Relaxed) < PAGES_OF_CURRENT_LIST;
            let has_room = is_exempt || usage.bytes + bytes <= PLANNED_BYTES;
            if has_room {
                usage.bytes += bytes;
                self.pages.fetch_add(1, Ordering::Relaxed);
            }
            has_room
        })
    }
}

impl Reservation {
    /// Makes sure that this covers `bytes`. Returns false if there is no room for that.
    pub fn cover(&mut self, bytes: usize) -> bool {
        bytes <= self.bytes || self.resize(bytes)
    }

    /// Gives back what a finished page does not need.
    pub fn shrink_to(&mut self, bytes: usize) {
        self.resize(bytes.min(self.bytes));
    }

    fn resize(&mut self, bytes: usize) -> bool {
        let is_resized = self.share.budget.0.send_if_modified(|usage| {
            let total = usage.bytes - self.bytes + bytes;
            let is_allowed =
                total <= MOST_BYTES.max(usage.bytes) || usage.current == self.share.number;
            if is_allowed {
                usage.bytes = total;
            }
            is_allowed
        });
        if is_resized {
            self.bytes = bytes;
        }
        is_resized
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.share.budget.0.send_modify(|usage| {
            usage.bytes -= self.bytes;
            self.share.pages.fetch_sub(1, Ordering::Relaxed);
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_later_list_cannot_keep_the_current_one_waiting() {
        let budget = Budget::default();
        let reserve = |share: &Share, bytes| share.clone().reserve(bytes).now_or_never();
        let current = budget.share(0);
        let later = budget.share(1);
        let mut large = reserve(&later, PLANNED_BYTES).unwrap();
        assert!(reserve(&later, 1).is_none());
        assert!(large.cover(MOST_BYTES) && !large.cover(MOST_BYTES + 1));

        let mut pages = vec![reserve(&current, 1).unwrap(), reserve(&current, 1).unwrap()];
        assert!(pages[0].cover(MOST_BYTES));
        assert!(reserve(&current, 1).is_none());
        pages.pop();
        assert!(reserve(&current, 1).is_some());

        budget.advance();
        assert!(reserve(&later, 1).is_some());
    }
}
