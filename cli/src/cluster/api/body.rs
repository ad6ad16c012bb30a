//! The body of a response, kept as the server sent it.
//!
//! Compressed, a page of Pods takes a tenth of the memory, so a page is inflated only by the worker
//! that is about to parse it.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use serde::de::DeserializeOwned;

use super::failure::Failure;

/// The most that one response may hold, before and after inflating.
pub const RESPONSE_LIMIT: usize = 1 << 30;

/// The best ratio that the deflate format can reach.
const BEST_COMPRESSION: usize = 1032;

/// The bytes of a response, which may be compressed.
pub struct Body {
    pub bytes: Vec<u8>,
    /// Whether `bytes` are in gzip.
    pub gzip: bool,
}

impl Body {
    /// Returns the text, inflated if need be.
    pub fn text(&self) -> Result<Cow<'_, str>, Failure> {
        if !self.gzip {
            return std::str::from_utf8(&self.bytes)
                .map(Cow::Borrowed)
                .map_err(|_| Failure::Malformed);
        }
        let mut text = String::with_capacity(self.stated_size().unwrap_or_default());
        let mut reader = MultiGzDecoder::new(self.bytes.as_slice()).take(RESPONSE_LIMIT as u64 + 1);
        reader
            .read_to_string(&mut text)
            .map_err(|_| Failure::Malformed)?;
        if text.len() > RESPONSE_LIMIT {
            Err(Failure::TooLarge(RESPONSE_LIMIT))
        } else {
            Ok(Cow::Owned(text))
        }
    }

    /// Parses the text as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_str(&self.text()?).map_err(|_| Failure::Malformed)
    }

    /// Returns the memory that the body and its text take together.
    pub fn memory_when_read(&self) -> usize {
        let inflated = self.stated_size().filter(|_| self.gzip);
        self.bytes.len() + inflated.unwrap_or_default()
    }

    /// Returns at most `length` bytes from the start of the text. The body may still be arriving.
    pub fn start(&self, length: usize) -> Cow<'_, [u8]> {
        if !self.gzip {
            return Cow::Borrowed(self.bytes.get(..length).unwrap_or(&self.bytes));
        }
        let mut start = Vec::with_capacity(length);
        // What was inflated before the input ran out is still there after the error.
        let _ = MultiGzDecoder::new(self.bytes.as_slice())
            .take(length as u64)
            .read_to_end(&mut start);
        Cow::Owned(start)
    }

    /// Returns the size of the text, without inflating it. Returns `None` if the gzip trailer cannot
    /// be right, which is how a body that was cut short nearly always looks.
    pub fn stated_size(&self) -> Option<usize> {
        if !self.gzip {
            return Some(self.bytes.len());
        }
        let size = u32::from_le_bytes(*self.bytes.last_chunk()?) as usize;
        (size <= RESPONSE_LIMIT.min(self.bytes.len().saturating_mul(BEST_COMPRESSION)))
            .then_some(size)
    }
}
