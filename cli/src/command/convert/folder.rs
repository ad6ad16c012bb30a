//! The folder that converted policies are written to.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::base::destination::{Destination, Sink};
use crate::base::error::{Error, Result};

/// What every file that `convert` writes has in it.
pub const MARK: &str = "kyverno-rs/converted-from";

/// The output folder, and the names that this run has used in it.
pub struct Folder {
    pub path: PathBuf,
    used: BTreeSet<String>,
}

impl Folder {
    pub fn new(path: &Path) -> Self {
        Folder {
            path: path.to_owned(),
            used: BTreeSet::new(),
        }
    }

    /// A name for a file or folder in `parent` that this run has not used, whatever its case.
    pub fn unused_name(&mut self, parent: &str, wanted: &str) -> String {
        let stem = wanted.replace(
            |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.',
            "-",
        );
        let stem = Some(stem.trim_start_matches('.'))
            .filter(|stem| !stem.is_empty())
            .unwrap_or("unnamed");
        let mut name = stem.to_owned();
        for number in 2.. {
            if self
                .used
                .insert(format!("{parent}/{}", name.to_lowercase()))
            {
                break;
            }
            name = format!("{stem}-{number}");
        }
        name
    }

    /// Writes a file, and returns its path. It replaces only what an earlier conversion wrote, so
    /// that a source in the same folder is safe.
    pub fn write(&self, relative: &str, content: &str) -> Result<PathBuf> {
        let path = self.path.join(relative);
        let name = path.display().to_string();
        if path.exists() && !fs::read_to_string(&path).is_ok_and(|old| old.contains(MARK)) {
            return Err(Error::usage(format!(
                "{name} exists and is not from a conversion; choose another folder for --output"
            )));
        }
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).map_err(|source| Error::Write { name, source })?;
        }
        let mut sink = Sink::open(Destination::File(path.clone()))?;
        sink.write(|out| out.write_all(content.as_bytes()))?;
        sink.close()?;
        Ok(path)
    }
}
