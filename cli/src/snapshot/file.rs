//! The layout of a snapshot file: a series of gzip members, each one line of JSON, so that `zcat`
//! shows all of it.
//!
//! A header with the version comes first. Last comes a trailer of fixed length, which says where
//! the index is and has a checksum of all that went before.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use flate2::{Compression, Crc, CrcReader};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::destination::{Destination, Sink};
use crate::base::error::Result;
use crate::cluster::api::client::Body;

const FORMAT: &str = "kyverno-snapshot";
/// The version that is written. Every earlier one is read too: it only lacks fields.
const VERSION: u64 = 2;
/// The most bytes that the header may have, in any version.
const HEADER_LIMIT: u64 = 4096;
/// The level of compression. It is quick enough to keep up with the server, and higher levels save
/// little on Kubernetes objects.
const LEVEL: u32 = 3;
/// The first bytes of the trailer: a gzip header, and the start of one last block that is not
/// compressed.
const STORED_MEMBER: [u8; 11] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff, 1];
/// The length to which the trailer's JSON is padded.
const TRAILER_TEXT_BYTES: u16 = 96;
const TRAILER_TEXT_START: usize = STORED_MEMBER.len() + 4;
const TRAILER_BYTES: usize = TRAILER_TEXT_START + TRAILER_TEXT_BYTES as usize + 8;

/// Why a file cannot be read as a snapshot.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a snapshot; take one with `kyverno snapshot`")]
    Foreign,
    #[error(
        "its format is version {0}, and this program reads up to {VERSION}; use a newer kyverno"
    )]
    Version(u64),
    #[error("it is cut short; copy it or take it again")]
    Truncated,
    #[error("it is damaged; copy it or take it again")]
    Damaged,
}

/// Where a part is: its offset and its length, in bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extent(u64, u64);

/// The first line of the file.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
}

/// The last line of the file.
#[derive(Serialize, Deserialize)]
struct Trailer {
    index: Extent,
    /// The checksum of every byte before the trailer.
    crc32: u32,
}

impl Trailer {
    /// Encodes the trailer as a gzip member. No compressor is used, because the length must be
    /// fixed.
    fn member(&self) -> Vec<u8> {
        let Extent(offset, length) = self.index;
        let crc32 = self.crc32;
        let json = format!(r#"{{"index":[{offset},{length}],"crc32":{crc32}}}"#);
        let text = format!(
            "{json:width$}\n",
            width = usize::from(TRAILER_TEXT_BYTES) - 1
        );
        let mut crc = Crc::new();
        crc.update(text.as_bytes());
        let lengths = [TRAILER_TEXT_BYTES, !TRAILER_TEXT_BYTES]
            .map(u16::to_le_bytes)
            .concat();
        let checks = [crc.sum(), crc.amount()].map(u32::to_le_bytes).concat();
        [&STORED_MEMBER[..], &lengths, text.as_bytes(), &checks].concat()
    }

    /// Decodes a trailer. Returns `None` if the bytes are not exactly one.
    fn read(member: &[u8; TRAILER_BYTES]) -> Option<Self> {
        let trailer: Trailer =
            serde_json::from_slice(&member[TRAILER_TEXT_START..TRAILER_BYTES - 8]).ok()?;
        (trailer.member() == member).then_some(trailer)
    }
}

/// One part, compressed. Workers make these, so that the writer has only to copy them.
pub struct Part(Vec<u8>);

impl Part {
    /// Compresses one line of JSON.
    pub fn of_json(json: &[u8]) -> io::Result<Self> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(LEVEL));
        encoder.write_all(json)?;
        encoder.write_all(b"\n")?;
        encoder.finish().map(Part)
    }

    /// Serialises and compresses a value.
    pub fn of(value: &impl Serialize) -> io::Result<Self> {
        Part::of_json(&serde_json::to_vec(value)?)
    }
}

/// Writes a snapshot part by part. Nothing is at the destination until [`finish`](Self::finish).
pub struct Writer {
    sink: Sink,
    written: u64,
    crc: Crc,
}

impl Writer {
    /// Starts a file with its header.
    pub fn create(destination: Destination) -> Result<Self> {
        let mut writer = Writer {
            sink: Sink::open(destination)?,
            written: 0,
            crc: Crc::new(),
        };
        writer.append(Part::of(&Header {
            format: FORMAT.into(),
            version: VERSION,
        }))?;
        Ok(writer)
    }

    /// Writes a part, and returns where it is. A failure to make the part counts as one to write
    /// it.
    pub fn append(&mut self, part: io::Result<Part>) -> Result<Extent> {
        let start = self.written;
        self.sink.write(|out| {
            let Part(bytes) = part?;
            self.crc.update(&bytes);
            self.written += bytes.len() as u64;
            out.write_all(&bytes)
        })?;
        Ok(Extent(start, self.written - start))
    }

    /// Writes the index and the trailer, puts the file in its place, and returns its size.
    pub fn finish(mut self, index: &impl Serialize) -> Result<u64> {
        let index = self.append(Part::of(index))?;
        let trailer = Trailer {
            index,
            crc32: self.crc.sum(),
        };
        self.append(Ok(Part(trailer.member())))?;
        self.sink.close().map(|()| self.written)
    }
}

/// Reads parts in any order, from any thread.
pub struct Reader {
    file: File,
    size: u64,
}

impl Reader {
    /// Opens a snapshot and returns it with its index. The whole file is checked first, so that no
    /// result comes from a damaged one.
    pub fn open<I: DeserializeOwned>(path: &Path) -> Result<(Self, I), ReadError> {
        let mut file = seekable(path)?;
        check_header(BufReader::new(&file))?;
        let size = file
            .metadata()?
            .len()
            .checked_sub(TRAILER_BYTES as u64)
            .ok_or(ReadError::Truncated)?;
        let mut member = [0; TRAILER_BYTES];
        file.read_exact_at(&mut member, size)?;
        let trailer = Trailer::read(&member).ok_or(ReadError::Truncated)?;

        file.rewind()?;
        let mut content = CrcReader::new((&file).take(size));
        io::copy(&mut content, &mut io::sink())?;
        if content.crc().sum() != trailer.crc32 {
            return Err(ReadError::Damaged);
        }
        let reader = Reader { file, size };
        let index = reader
            .part(trailer.index)?
            .json()
            .map_err(|_| ReadError::Damaged)?;
        Ok((reader, index))
    }

    /// Reads one part. It is still compressed, like a page from a server.
    pub fn part(&self, Extent(offset, length): Extent) -> Result<Body, ReadError> {
        let is_inside = offset
            .checked_add(length)
            .is_some_and(|end| end <= self.size);
        if !is_inside {
            return Err(ReadError::Damaged);
        }
        let length = usize::try_from(length).map_err(|_| ReadError::Damaged)?;
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(Body { bytes, gzip: true })
    }
}

/// Opens `path`, or standard input for `-`, so that it can be read at any offset. A pipe is copied
/// to a nameless temporary file.
fn seekable(path: &Path) -> io::Result<File> {
    let mut file = File::open(if path == Path::new("-") {
        Path::new("/dev/stdin")
    } else {
        path
    })?;
    if file.metadata()?.is_file() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut file, &mut copy)?;
    copy.rewind().map(|()| copy)
}

/// Checks that the file starts as a snapshot of a version that we read.
fn check_header(file: impl BufRead) -> Result<(), ReadError> {
    let mut line = Vec::new();
    let read = BufReader::new(GzDecoder::new(file).take(HEADER_LIMIT)).read_until(b'\n', &mut line);
    if read.is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof) {
        return Err(ReadError::Truncated);
    }
    let header: Header = serde_json::from_slice(&line).map_err(|_| ReadError::Foreign)?;
    if header.format != FORMAT {
        return Err(ReadError::Foreign);
    }
    if !(1..=VERSION).contains(&header.version) {
        return Err(ReadError::Version(header.version));
    }
    Ok(())
}
