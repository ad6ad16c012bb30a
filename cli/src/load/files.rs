//! From arguments to files: folders are walked, repositories cloned and URLs fetched.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};
use walkdir::{DirEntry, WalkDir};

use super::builtin;
use super::remote::{self, Checkout, GitAccess, Repository};
use crate::base::fault::Fault;
use crate::base::text::Text;
use crate::model::coverage::Coverage;

const STDIN: &str = "-";

/// Reads whatever an argument names. Clones share what can be read only once, such as a pipe.
#[derive(Clone)]
pub struct Files {
    pub coverage: Coverage,
    git: GitAccess,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    streams: FxHashMap<PathBuf, Arc<Text>>,
    checkouts: Vec<Checkout>,
}

/// A file that is yet to be read.
#[derive(Clone, Debug)]
pub struct Entry {
    /// A path, a URL or `-`.
    pub path: PathBuf,
    /// Whether the user named it, and not just its folder.
    pub named: bool,
}

/// What to take from a folder.
struct Search<'a> {
    wanted: &'a dyn Fn(&Path) -> bool,
    /// By the name of a file or folder, such as a mounted ConfigMap's `..data`.
    passed_over: &'a dyn Fn(&[u8]) -> bool,
}

impl Files {
    pub fn new(coverage: &Coverage) -> Self {
        Files {
            coverage: coverage.clone(),
            git: GitAccess::default(),
            shared: Arc::default(),
        }
    }

    pub fn with_git(self, git: GitAccess) -> Self {
        Files { git, ..self }
    }

    /// The YAML and JSON files that the arguments name, each once. What cannot be listed is a gap.
    pub fn manifests(&self, arguments: &[String]) -> Vec<Entry> {
        self.find(
            arguments,
            &Search {
                wanted: &has_manifest_extension,
                passed_over: &|name| name.starts_with(b"."),
            },
        )
    }

    /// The same for the files that `wanted` picks, in dot folders such as `.kyverno-test` too.
    pub fn find_even_if_hidden(
        &self,
        arguments: &[String],
        wanted: &dyn Fn(&Path) -> bool,
    ) -> Vec<Entry> {
        self.find(
            arguments,
            &Search {
                wanted,
                passed_over: &|name| name == b".git" || name.starts_with(b".."),
            },
        )
    }

    fn find(&self, arguments: &[String], search: &Search<'_>) -> Vec<Entry> {
        let (mut seen, mut entries) = (FxHashSet::default(), Vec::new());
        for argument in arguments {
            match self.resolve(argument) {
                Ok(path) if argument != STDIN && path.is_dir() => {
                    entries.extend(self.walk(&path, search, &mut seen))
                }
                Ok(path) => entries.extend(
                    seen.insert(identity(&path))
                        .then_some(Entry { path, named: true }),
                ),
                Err(fault) => self.report(fault),
            }
        }
        entries
    }

    /// The text of an entry. One that cannot be read is a gap.
    pub fn text(&self, entry: &Entry) -> Option<Arc<Text>> {
        self.read(&entry.path)
            .map_err(|fault| self.report(fault))
            .ok()
    }

    /// The text of one file, URL or `-`.
    pub fn read(&self, path: &Path) -> Result<Arc<Text>, Fault> {
        if let Some(text) = self.shared().streams.get(path) {
            return Ok(Arc::clone(text));
        }
        let name = self.name(path);
        let (text, is_stream) =
            open(path, &name).map_err(|error| Fault::unreadable(&name, describe(&error)))?;
        let text = Arc::new(text);
        if is_stream {
            self.shared()
                .streams
                .insert(path.to_owned(), Arc::clone(&text));
        }
        Ok(text)
    }

    pub fn report(&self, fault: Fault) {
        self.coverage.gap(fault.into());
    }

    /// What to call a path in messages.
    pub fn name(&self, path: &Path) -> String {
        let given = path.to_string_lossy();
        let cloned = self
            .shared()
            .checkouts
            .iter()
            .find_map(|checkout| checkout.name(path));
        cloned.unwrap_or_else(|| match remote::url(&given) {
            Some(url) => remote::without_credentials(&url),
            None if given.contains("://") => remote::outline(&given),
            None if given == STDIN => "<stdin>".into(),
            None => given.strip_prefix("./").unwrap_or(&given).to_owned(),
        })
    }

    /// The argument as a path. For a git URL, that is a path into a clone.
    fn resolve(&self, argument: &str) -> Result<PathBuf, Fault> {
        let Some((repository, folder)) = Repository::parse(argument, &self.git) else {
            return Ok(argument.into());
        };
        if let Some(checkout) = self
            .shared()
            .checkouts
            .iter()
            .find(|checkout| checkout.repository == repository)
        {
            return Ok(checkout.path().join(folder));
        }
        let checkout = Checkout::new(repository, &self.git)?;
        let path = checkout.path().join(folder);
        self.shared().checkouts.push(checkout);
        Ok(path)
    }

    /// Follows links, and gives a file once however many lead to it.
    fn walk(&self, root: &Path, search: &Search<'_>, seen: &mut FxHashSet<PathBuf>) -> Vec<Entry> {
        let Search {
            wanted,
            passed_over,
        } = search;
        let is_new = |entry: &DirEntry| {
            let hidden = entry.depth() > 0 && passed_over(entry.file_name().as_encoded_bytes());
            let useful =
                entry.file_type().is_dir() || entry.file_type().is_file() && wanted(entry.path());
            useful && !hidden && seen.insert(identity(entry.path()))
        };
        let mut entries = Vec::new();
        for found in WalkDir::new(root)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_new)
        {
            match found {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) => entries.push(Entry {
                    path: entry.into_path(),
                    named: false,
                }),
                Err(error) => {
                    // A link that loops or dangles hides nothing, unless it is named like a wanted file.
                    let path = error.path().unwrap_or(root);
                    let hidden = path
                        .file_name()
                        .is_some_and(|name| passed_over(name.as_encoded_bytes()));
                    let matters = path == root || !hidden && (wanted(path) || path.is_dir());
                    if let Some(cause) = error.io_error().filter(|_| matters) {
                        self.report(Fault::unreadable(&self.name(path), describe(cause)));
                    }
                }
            }
        }
        entries
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The text, and whether it cannot or should not be read again.
fn open(path: &Path, name: &str) -> io::Result<(Text, bool)> {
    if path == Path::new(STDIN) {
        return Ok((Text::read(name, io::stdin().lock(), 0)?, true));
    }
    if let Some(set) = path
        .to_str()
        .and_then(|path| path.strip_prefix(builtin::PREFIX))
    {
        return Ok((
            Text::read(
                name,
                builtin::source(set).map_err(io::Error::other)?.as_bytes(),
                0,
            )?,
            false,
        ));
    }
    if let Some(url) = path.to_str().and_then(remote::url) {
        return Ok((Text::read(name, remote::download(&url)?, 0)?, true));
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    Ok((Text::read(name, file, metadata.len())?, !metadata.is_file()))
}

fn describe(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "there is no such file or folder; check the path".into(),
        io::ErrorKind::PermissionDenied => "permission denied; check its owner and mode".into(),
        io::ErrorKind::IsADirectory => "it is a folder; name a file".into(),
        _ => error.to_string(),
    }
}

fn identity(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

pub fn has_manifest_extension(path: &Path) -> bool {
    path.extension().is_some_and(|found| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| found.eq_ignore_ascii_case(known))
    })
}
