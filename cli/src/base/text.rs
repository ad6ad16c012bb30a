//! From the bytes of a file to text.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use kyverno_engine::yaml;

/// The largest file, download or standard input that is read.
const MAX_FILE_MIB: u64 = 512;

/// A decoded file.
#[derive(Debug)]
pub struct Text {
    /// As the user would write it.
    pub name: String,
    pub content: String,
    /// The last List that had a fault, with the places of its items.
    last_list: Mutex<(Range<usize>, Vec<Range<usize>>)>,
}

impl Text {
    /// Reads UTF-8 or UTF-16, with or without a byte order mark. `length` is the size, or 0 if unknown.
    pub fn read(name: &str, reader: impl Read, length: u64) -> io::Result<Self> {
        let limit = MAX_FILE_MIB << 20;
        let mut bytes = Vec::new();
        if length <= limit {
            bytes.try_reserve_exact(length as usize + 1)?;
            reader.take(limit + 1).read_to_end(&mut bytes)?;
        }
        if length.max(bytes.len() as u64) > limit {
            return Err(io::Error::other(format!(
                "it is larger than the limit of {MAX_FILE_MIB} MiB; split it"
            )));
        }
        let content = decode(bytes)?;
        let mut content = if content.contains('\n') {
            content
        } else {
            content.replace('\r', "\n")
        };
        // Kubernetes ends the last line too, which shows in a block scalar.
        if !content.ends_with('\n') {
            content.push('\n');
        }
        Ok(Text {
            name: name.to_owned(),
            content,
            last_list: Mutex::default(),
        })
    }

    /// Where an item stands in a document that is a List. Many faults in one List cost one reading of it.
    pub fn item(&self, document: &Range<usize>, index: usize) -> Option<Range<usize>> {
        let mut last = self
            .last_list
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if last.0 != *document {
            *last = (
                document.clone(),
                yaml::list_items(self.content.get(document.clone())?).unwrap_or_default(),
            );
        }
        last.1.get(index).cloned()
    }
}

fn decode(mut bytes: Vec<u8>) -> io::Result<String> {
    // Without a mark, UTF-16 shows by the zero half of its first character, which in a manifest is ASCII.
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or(match bytes.as_slice() {
        [0, 1..=255, ..] => (UTF_16BE, 0),
        [1..=255, 0, ..] => (UTF_16LE, 0),
        _ => (UTF_8, 0),
    });
    bytes.drain(..mark);
    if encoding != UTF_8 {
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes);
        return text
            .map(String::from)
            .ok_or_else(|| io::Error::other("it is not valid UTF-16; save it as UTF-8"));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        io::Error::other(format!(
            "line {line} is not valid UTF-8; save the file as UTF-8"
        ))
    })
}
