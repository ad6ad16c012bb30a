//! From the bytes of a file to text.

use std::io::{self, Read};

use encoding_rs::UTF_8;

use super::position::TextIndex;

/// The largest file, download or standard input that is read.
const MAX_FILE_MIB: u64 = 512;

/// A decoded file.
#[derive(Debug)]
pub struct Text {
    /// What to call the file in messages: its path as the user would write it.
    pub name: String,
    pub content: String,
    pub(super) index: TextIndex,
}

impl Text {
    /// Makes a text of what is decoded already.
    pub fn new(name: &str, content: String) -> Self {
        Text {
            name: name.to_owned(),
            content,
            index: TextIndex::new(),
        }
    }

    /// Reads UTF-8, or UTF-16 with a byte order mark, as kubectl does. Where the `size` is known,
    /// an oversized file is refused unread.
    pub fn read(name: &str, reader: impl Read, size: Option<u64>) -> io::Result<Self> {
        let mut content = decode(&read_within_limit(reader, size.unwrap_or(0))?)?;
        if !content.contains('\n') {
            content = content.replace('\r', "\n");
        }
        // Kubernetes ends the last line too, which shows in a block scalar.
        if !content.ends_with('\n') {
            content.push('\n');
        }
        Ok(Text::new(name, content))
    }
}

fn read_within_limit(reader: impl Read, expected_size: u64) -> io::Result<Vec<u8>> {
    let limit = MAX_FILE_MIB << 20;
    let mut bytes = Vec::new();
    if expected_size <= limit {
        bytes.try_reserve_exact(expected_size as usize + 1)?;
        reader.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if expected_size.max(bytes.len() as u64) > limit {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {MAX_FILE_MIB} MiB; split it"
        )));
    }
    Ok(bytes)
}

/// Decodes a file. A zero byte, which neither YAML nor JSON allows, is refused like any invalid one.
fn decode(bytes: &[u8]) -> io::Result<String> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    let malformed = is_malformed.then(|| text.find(char::REPLACEMENT_CHARACTER));
    let Some(offset) = malformed.flatten().or_else(|| text.find('\0')) else {
        return Ok(text.into_owned());
    };
    let line = text[..offset].matches('\n').count() + 1;
    Err(io::Error::other(format!(
        "line {line} is not valid {}; save the file as UTF-8",
        encoding.name()
    )))
}
