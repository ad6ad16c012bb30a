//! Output that has to wait for the end of the scan.

use std::env;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::Stream;
use crate::base::error::{Error, Result};
use crate::model::coverage::Coverage;

/// More than this goes to a temporary file that has no name.
const MEMORY_BYTES: usize = 2 << 20;

/// The body of an output.
pub struct Spool {
    /// What came after the content of `file`.
    memory: Vec<u8>,
    file: Option<File>,
    can_spill: bool,
    is_empty: bool,
    coverage: Coverage,
}

impl Spool {
    pub(super) fn new(coverage: &Coverage) -> Self {
        Spool {
            memory: Vec::new(),
            file: None,
            can_spill: true,
            is_empty: true,
            coverage: coverage.clone(),
        }
    }

    /// Whether the renderer appended nothing, held or streamed.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// What is held, from its start.
    pub fn reader(&mut self) -> io::Result<Box<dyn BufRead + '_>> {
        let Some(file) = &mut self.file else {
            return Ok(Box::new(self.memory.as_slice()));
        };
        file.rewind()?;
        Ok(Box::new(
            BufReader::with_capacity(64 << 10, file).chain(self.memory.as_slice()),
        ))
    }

    /// A stretch of what is held.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let spilled = self
            .file
            .as_ref()
            .map_or(Ok(0), |file| file.metadata().map(|found| found.len()))?;
        let mut bytes = vec![0; range.end.min(spilled).saturating_sub(range.start) as usize];
        self.file
            .iter()
            .try_for_each(|file| file.read_exact_at(&mut bytes, range.start))?;
        let [start, end] =
            [range.start, range.end].map(|offset| offset.saturating_sub(spilled) as usize);
        bytes.extend_from_slice(
            self.memory
                .get(start..end)
                .ok_or(io::ErrorKind::UnexpectedEof)?,
        );
        Ok(bytes)
    }

    pub fn copy_to(&mut self, out: &mut dyn Write) -> io::Result<()> {
        io::copy(&mut self.reader()?, out).map(drop)
    }

    /// What to write of `bytes` when the body is streamed: the first entry has no separator.
    pub(super) fn pass_on<'b>(&mut self, stream: Stream, bytes: &'b [u8]) -> &'b [u8] {
        let is_first = std::mem::replace(&mut self.is_empty, false);
        bytes
            .strip_prefix(stream.separator.as_bytes())
            .filter(|_| is_first)
            .unwrap_or(bytes)
    }

    pub(super) fn hold(&mut self, bytes: &[u8]) -> Result<()> {
        self.is_empty = false;
        self.memory.extend_from_slice(bytes);
        if self.memory.len() < MEMORY_BYTES || !self.can_spill {
            return Ok(());
        }
        let name = || {
            format!(
                "a temporary file in {} (set TMPDIR to choose the folder)",
                env::temp_dir().display()
            )
        };
        match self.file.take().map_or_else(tempfile::tempfile, Ok) {
            Ok(mut file) => {
                file.write_all(&self.memory)
                    .map_err(|source| Error::Write {
                        name: name(),
                        source,
                    })?;
                self.memory.clear();
                self.file = Some(file);
            }
            Err(error) => {
                self.coverage.notice(format!(
                    "output is held in memory: cannot create {}: {}",
                    name(),
                    error.kind()
                ));
                self.can_spill = false;
            }
        }
        Ok(())
    }
}
