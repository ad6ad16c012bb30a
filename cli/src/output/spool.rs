//! Output that has to wait for the end of the scan.

use std::env;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::Stream;
use crate::base::error::{Error, Result};
use crate::model::coverage::Coverage;

/// How much a spool keeps in memory. The rest goes to a temporary file that has no name.
const MEMORY_BYTES: usize = 2 << 20;

/// Bytes that wait for the end of the scan, such as the body of an output. It spills to a file, so
/// that memory does not grow with the cluster.
pub struct Spool {
    /// The newest bytes, which follow those in `file`.
    memory: Vec<u8>,
    file: Option<File>,
    /// How many bytes `file` holds.
    spilled: u64,
    /// False once a temporary file could not be created.
    can_spill: bool,
    is_empty: bool,
    coverage: Coverage,
}

impl Spool {
    /// Makes an empty spool. `coverage` gets a notice if it cannot spill.
    pub fn new(coverage: &Coverage) -> Self {
        Spool {
            memory: Vec::new(),
            file: None,
            spilled: 0,
            can_spill: true,
            is_empty: true,
            coverage: coverage.clone(),
        }
    }

    /// Whether the renderer appended nothing, held or streamed.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// Returns a reader of all that is held.
    pub fn reader(&mut self) -> io::Result<Box<dyn BufRead + '_>> {
        let Some(file) = &mut self.file else {
            return Ok(Box::new(self.memory.as_slice()));
        };
        file.rewind()?;
        Ok(Box::new(
            BufReader::with_capacity(64 << 10, file).chain(self.memory.as_slice()),
        ))
    }

    /// Returns the held bytes in `range`. Several threads may call it at once.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let from_file = range.end.min(self.spilled).saturating_sub(range.start);
        let mut bytes = vec![0; from_file as usize];
        if let Some(file) = &self.file {
            file.read_exact_at(&mut bytes, range.start)?;
        }
        let start = range.start.saturating_sub(self.spilled) as usize;
        let end = range.end.saturating_sub(self.spilled) as usize;
        let from_memory = self.memory.get(start..end);
        bytes.extend_from_slice(from_memory.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(bytes)
    }

    /// Writes all that is held to `out`.
    pub fn copy_to(&mut self, out: &mut dyn Write) -> io::Result<()> {
        io::copy(&mut self.reader()?, out).map(drop)
    }

    /// Notes that `bytes` are streamed, and returns them without their separator if they are the
    /// first.
    pub(super) fn pass_on<'b>(&mut self, stream: Stream, bytes: &'b [u8]) -> &'b [u8] {
        let is_first = std::mem::replace(&mut self.is_empty, false);
        bytes
            .strip_prefix(stream.separator.as_bytes())
            .filter(|_| is_first)
            .unwrap_or(bytes)
    }

    /// The offset at which the next bytes will be held.
    pub fn end(&self) -> u64 {
        self.spilled + self.memory.len() as u64
    }

    /// Appends `bytes`.
    pub fn hold(&mut self, bytes: &[u8]) -> Result<()> {
        self.is_empty = false;
        self.memory.extend_from_slice(bytes);
        if self.memory.len() >= MEMORY_BYTES && self.can_spill {
            self.spill()?;
        }
        Ok(())
    }

    /// Moves the bytes in memory to the end of the file.
    fn spill(&mut self) -> Result<()> {
        match self.file.take().map_or_else(tempfile::tempfile, Ok) {
            Ok(mut file) => {
                file.write_all(&self.memory)
                    .map_err(|source| Error::Write {
                        name: file_description(),
                        source,
                    })?;
                self.spilled += self.memory.len() as u64;
                self.memory.clear();
                self.file = Some(file);
            }
            Err(error) => {
                self.coverage.notice(format!(
                    "output is held in memory: cannot create {}: {}",
                    file_description(),
                    error.kind()
                ));
                self.can_spill = false;
            }
        }
        Ok(())
    }
}

/// Describes the temporary file in a message.
fn file_description() -> String {
    let folder = env::temp_dir();
    format!(
        "a temporary file in {} (set TMPDIR to choose the folder)",
        folder.display()
    )
}
