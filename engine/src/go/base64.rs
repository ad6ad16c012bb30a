//! Base64 as Go reads it: padded, with line breaks anywhere, and careless of the last symbol's
//! spare bits.

use base64::engine::general_purpose::{GeneralPurpose, PAD};
use base64::{DecodeError, Engine, alphabet};

const ENGINE: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    PAD.with_decode_allow_trailing_bits(true),
);

pub(crate) fn encode(bytes: &[u8]) -> String {
    ENGINE.encode(bytes)
}

/// Decodes `text`. The error is Go's message.
pub(crate) fn decode(text: &str) -> Result<Vec<u8>, String> {
    let symbols = text.replace(['\r', '\n'], "");
    ENGINE.decode(&symbols).map_err(|error| {
        let stray = symbols.find(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
        let at = stray.unwrap_or(match error {
            DecodeError::InvalidByte(at, b'=') if at % 4 >= 2 => at.next_multiple_of(4),
            DecodeError::InvalidByte(at, _) => at,
            _ if symbols.ends_with('=') => symbols.len(),
            _ => symbols.len() / 4 * 4,
        });
        format!("illegal base64 data at input byte {at}")
    })
}
