//! Kyverno's gzip library.

use std::io::Read;

use flate2::Compression;
use flate2::read::{GzEncoder, MultiGzDecoder};

use super::{Call, Table, function};
use crate::cel::Type::{Bytes, String as Str};
use crate::cel::Val;
use crate::cel::error::{Evaluated, NO_OVERLOAD};

/// What a call costs before its first byte, since it sets up large tables.
const SETUP_COST: usize = 10_000;
/// How much output is made between two checks of the cost limit.
const CHUNK_BYTES: u64 = 64 << 10;

pub(super) const FUNCTIONS: Table = &[
    function("gzip.compress", &[Str], Bytes, compress),
    function("gzip.decompress", &[Bytes], Str, decompress),
];

fn compress<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let encoder = GzEncoder::new(call.str(0).as_bytes(), Compression::default());
    call.bytes(&read_all(call, encoder)?)
}

fn decompress<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let Val::Bytes(compressed) = call.arg(0) else {
        return Err(NO_OVERLOAD);
    };
    let bytes = read_all(call, MultiGzDecoder::new(compressed))?;
    call.text(&String::from_utf8_lossy(&bytes))
}

/// Reads to the end, charging as it goes, so that a small input cannot expand without limit.
fn read_all<'a>(call: &Call<'_, 'a>, mut reader: impl Read) -> Evaluated<'a, Vec<u8>> {
    call.charge(SETUP_COST)?;
    let mut bytes = Vec::new();
    loop {
        let read = reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut bytes);
        match read.map_err(|error| call.error(format_args!("gzip: {error}")))? {
            0 => return Ok(bytes),
            count => call.charge_bytes(count)?,
        }
    }
}
