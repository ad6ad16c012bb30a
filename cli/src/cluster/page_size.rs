//! Chooses how many objects to ask for, so that a page has a bounded size in bytes.
//!
//! The server counts pages in objects only, and an object can take a megabyte. So each page's size
//! decides the length of the next, and a page that is far too large is asked for again, shorter.

use super::list::List;

/// The size of JSON to aim at. It is more than 500 ordinary Pods take.
const TARGET_BYTES: usize = 6 << 20;

/// A page of several objects that is larger than this is thrown away.
pub const MOST_BYTES: usize = 12 << 20;

/// The length of the first page of a type whose objects are often large.
const CAUTIOUS_LENGTH: u32 = 32;

/// The length is divided by this when a download is stopped before its size is known.
const BLIND_DECREASE: u32 = 8;

/// After a page was too large, the length grows at most by this factor from page to page.
const CAREFUL_INCREASE: u32 = 4;

/// The number of objects to ask for in the next page of one list.
pub struct PageSize {
    length: u32,
    /// The value of `--batch-size`.
    longest: u32,
    /// Whether `length` is a guess that the next page is likely to correct.
    is_guess: bool,
    has_been_too_large: bool,
}

impl PageSize {
    /// Starts at `longest`, except for types that could make the server build a huge first page.
    pub fn new(list: &List, longest: u32) -> Self {
        let resource_type = &list.resource_type;
        let holds_files = matches!(
            (resource_type.group.as_str(), resource_type.kind.as_str()),
            ("", "ConfigMap" | "Secret") | ("apiextensions.k8s.io", "CustomResourceDefinition")
        );
        let is_guess = holds_files && !list.is_metadata_only() && longest > CAUTIOUS_LENGTH;
        PageSize {
            length: if is_guess { CAUTIOUS_LENGTH } else { longest },
            longest,
            is_guess,
            has_been_too_large: false,
        }
    }

    pub fn length(&self) -> u32 {
        self.length
    }

    /// Whether the page after the next one should wait until the next one's size is known.
    pub fn is_guess(&self) -> bool {
        self.is_guess
    }

    /// Takes note that a full page of `length` objects had this many bytes.
    pub fn measured(&mut self, length: u32, bytes: usize) {
        let mut longest = self.longest;
        if self.has_been_too_large {
            longest = longest.min(length.saturating_mul(CAREFUL_INCREASE));
        }
        self.length = fitting_length(length, bytes).min(longest);
        self.is_guess = false;
    }

    /// Takes note that a page of `length` objects was too large. `bytes` is its size, if it came whole.
    pub fn was_too_large(&mut self, length: u32, bytes: Option<usize>) {
        self.length = match bytes {
            Some(bytes) => fitting_length(length, bytes),
            None => (length / BLIND_DECREASE).max(1),
        };
        self.is_guess = true;
        self.has_been_too_large = true;
    }
}

/// Returns how many objects make the target size, if `length` of them take `bytes`.
fn fitting_length(length: u32, bytes: usize) -> u32 {
    let fitting = u64::from(length) * TARGET_BYTES as u64 / bytes.max(1) as u64;
    u32::try_from(fitting).unwrap_or(u32::MAX).max(1)
}
