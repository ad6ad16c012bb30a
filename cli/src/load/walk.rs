//! Finding the files in a folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use walkdir::WalkDir;

/// What to take from a folder.
pub struct Search<'a> {
    /// Whether to take a file.
    pub is_wanted: &'a dyn Fn(&Path) -> bool,
    /// Whether to pass over a file or folder of this name, such as a mounted ConfigMap's `..data`.
    pub is_hidden: &'a dyn Fn(&[u8]) -> bool,
    /// Given the folder that is searched and a path below it, whether the user left that path out.
    pub is_excluded: &'a dyn Fn(&Path, &Path) -> bool,
}

/// A file or folder that could not be listed.
pub struct WalkError {
    pub path: PathBuf,
    pub source: io::Error,
}

/// The files and folders met so far, by their real paths.
#[derive(Default)]
pub struct Visited(FxHashSet<PathBuf>);

impl Visited {
    /// Takes note of a path. Returns whether it is new, whatever links lead to it.
    pub fn is_first_visit(&mut self, path: &Path) -> bool {
        self.0.insert(real_path(path))
    }
}

impl Search<'_> {
    /// Lists the wanted files under `root` in order of name. Links are followed, and a file is
    /// given once however many lead to it.
    pub fn walk(&self, root: &Path, visited: &mut Visited) -> Vec<Result<PathBuf, WalkError>> {
        let walker = WalkDir::new(root).follow_links(true).sort_by_file_name();
        let entries = walker.into_iter().filter_entry(|entry| {
            let path = entry.path();
            let is_useful = entry.file_type().is_dir()
                || (entry.file_type().is_file() && (self.is_wanted)(path));
            is_useful
                && (entry.depth() == 0 || !self.passes_over(root, path))
                && visited.is_first_visit(path)
        });
        let mut found = Vec::new();
        for entry in entries {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) => found.push(Ok(entry.into_path())),
                Err(error) => found.extend(self.worth_reporting(root, error).map(Err)),
            }
        }
        found
    }

    fn passes_over(&self, root: &Path, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default();
        (self.is_hidden)(name.as_encoded_bytes()) || (self.is_excluded)(root, path)
    }

    /// Returns the error if it may have kept a wanted file from us. A link that loops or dangles
    /// hides nothing, unless it is named like a wanted file.
    fn worth_reporting(&self, root: &Path, error: walkdir::Error) -> Option<WalkError> {
        let path = error.path().unwrap_or(root).to_owned();
        let matters = path == root
            || (((self.is_wanted)(&path) || path.is_dir()) && !self.passes_over(root, &path));
        let source = error.into_io_error().filter(|_| matters)?;
        Some(WalkError { path, source })
    }
}

/// The absolute path without links. One that cannot be resolved stays as it is.
pub fn real_path(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}
