//! From arguments to files: folders are walked, repositories cloned and URLs fetched.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kyverno_engine::Compat;
use rustc_hash::FxHashMap;

use super::Types;
use super::builtin;
use super::remote::{self, Checkout, GitAccess, Repository};
use super::repository::{ManifestOptions, RepositoryCache, Role};
use super::walk::{Search, Visited, WalkError};
use crate::base::fault::Fault;
use crate::base::text::Text;
use crate::model::coverage::Coverage;

const STDIN: &str = "-";
/// What messages and reports call standard input.
pub const STDIN_NAME: &str = "<stdin>";

/// Reads whatever an argument names. Clones share what can be read only once, such as a pipe.
#[derive(Clone)]
pub struct Files {
    pub coverage: Coverage,
    git: GitAccess,
    pub(super) options: Arc<ManifestOptions>,
    pub(super) repository: Arc<RepositoryCache>,
    /// The release of Kyverno whose way of reading objects is followed.
    compat: Compat,
    /// The scopes of kinds, which decide whether an object gets a namespace.
    types: Arc<Types>,
    shared: Arc<Mutex<Shared>>,
}

/// What the clones of one [`Files`] have in common.
#[derive(Default)]
struct Shared {
    /// The texts of pipes and downloads, which are read only once.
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
    pub(super) role: Role,
}

/// A text that has just been read.
enum Opened {
    /// It can be read again if need be.
    File(Text),
    /// It cannot or should not be read again: a pipe or a download.
    Stream(Text),
}

impl Files {
    pub fn new(coverage: &Coverage) -> Self {
        Files {
            coverage: coverage.clone(),
            git: GitAccess::default(),
            options: Arc::default(),
            repository: Arc::default(),
            compat: Compat::default(),
            types: Arc::default(),
            shared: Arc::default(),
        }
    }

    /// Sets the branch and the credentials for git URLs.
    pub fn with_git(self, git: GitAccess) -> Self {
        Files { git, ..self }
    }

    /// Reads objects as this release of Kyverno does, and not as the newest.
    pub fn with_compat(self, compat: Compat) -> Self {
        Files { compat, ..self }
    }

    /// Takes the scopes of kinds from `types`, and not from guesses alone.
    pub fn with_types(self, types: Arc<Types>) -> Self {
        Files { types, ..self }
    }

    pub fn compat(&self) -> Compat {
        self.compat
    }

    pub fn types(&self) -> &Types {
        &self.types
    }

    /// Sets how the manifests to judge are found and read.
    pub fn with_options(self, options: &ManifestOptions) -> Self {
        let options = Arc::new(options.clone());
        Files { options, ..self }
    }

    /// Lists the YAML and JSON files that the arguments name, each once. What cannot be listed is a
    /// gap.
    pub fn manifests(&self, arguments: &[String]) -> Vec<Entry> {
        let search = Search {
            is_wanted: &has_manifest_extension,
            is_hidden: &|name| name.starts_with(b"."),
            is_excluded: &|_, _| false,
        };
        self.find(arguments, &search)
    }

    /// Lists the files that `is_wanted` picks, in dot folders such as `.kyverno-test` too.
    pub fn find_even_if_hidden(
        &self,
        arguments: &[String],
        is_wanted: &dyn Fn(&Path) -> bool,
    ) -> Vec<Entry> {
        let search = Search {
            is_wanted,
            is_hidden: &|name| name == b".git" || name.starts_with(b".."),
            is_excluded: &|_, _| false,
        };
        self.find(arguments, &search)
    }

    pub(super) fn find(&self, arguments: &[String], search: &Search<'_>) -> Vec<Entry> {
        let mut visited = Visited::default();
        let mut entries = Vec::new();
        for argument in arguments {
            match self.resolve(argument) {
                Ok(path) if argument != STDIN && path.is_dir() => {
                    entries.extend(self.walk(&path, search, &mut visited));
                }
                Ok(path) if visited.is_first_visit(&path) => {
                    entries.push(Entry {
                        path,
                        named: true,
                        role: Role::Plain,
                    });
                }
                Ok(_) => {}
                Err(fault) => self.report(fault),
            }
        }
        entries
    }

    fn walk(&self, root: &Path, search: &Search<'_>, visited: &mut Visited) -> Vec<Entry> {
        let mut entries = Vec::new();
        for found in search.walk(root, visited) {
            match found {
                Ok(path) => entries.push(Entry {
                    path,
                    named: false,
                    role: Role::Plain,
                }),
                Err(WalkError { path, source }) => {
                    self.report(Fault::unreadable(&self.name(&path), describe(&source)));
                }
            }
        }
        entries
    }

    /// Reads an entry. Returns `None`, and records a gap, if it cannot be read.
    pub fn text(&self, entry: &Entry) -> Option<Arc<Text>> {
        if let Role::Rendered(rendered) = &entry.role {
            return Some(Arc::clone(&rendered.text));
        }
        self.read(&entry.path)
            .map_err(|fault| self.report(fault))
            .ok()
    }

    /// Reads one file, URL or `-`.
    pub fn read(&self, path: &Path) -> Result<Arc<Text>, Fault> {
        if let Some(text) = self.shared().streams.get(path) {
            return Ok(Arc::clone(text));
        }
        let name = self.name(path);
        match open(path, &name) {
            Ok(Opened::File(text)) => Ok(Arc::new(text)),
            Ok(Opened::Stream(text)) => {
                let text = Arc::new(text);
                let streams = &mut self.shared().streams;
                streams.insert(path.to_owned(), Arc::clone(&text));
                Ok(text)
            }
            Err(error) => Err(Fault::unreadable(&name, describe(&error))),
        }
    }

    /// Whether a path that has been read is standard input or another pipe.
    pub(super) fn is_pipe(&self, path: &Path) -> bool {
        self.shared().streams.contains_key(path) && !path.to_string_lossy().contains("://")
    }

    /// Records a fault as a gap.
    pub fn report(&self, fault: Fault) {
        self.coverage.fault(fault);
    }

    /// Returns what to call a path in messages. A URL loses its credentials.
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
            None if given == STDIN => STDIN_NAME.into(),
            None => given.strip_prefix("./").unwrap_or(&given).to_owned(),
        })
    }

    /// Turns an argument into a path. A git URL is cloned, once, and gives a path into the clone.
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

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reads standard input, a built-in set, a URL or a file, whichever `path` names.
fn open(path: &Path, name: &str) -> io::Result<Opened> {
    let argument = path.to_str().unwrap_or_default();
    if argument == STDIN {
        return Text::read(name, io::stdin().lock(), None).map(Opened::Stream);
    }
    if let Some(set) = argument.strip_prefix(builtin::PREFIX) {
        let source = builtin::source(set).map_err(io::Error::other)?;
        return Ok(Opened::File(Text::new(name, source.to_owned())));
    }
    if let Some(url) = remote::url(argument) {
        return Text::read(name, remote::download(&url)?, None).map(Opened::Stream);
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        Text::read(name, file, Some(metadata.len())).map(Opened::File)
    } else {
        Text::read(name, file, None).map(Opened::Stream)
    }
}

/// Words the common errors of the file system with their remedy.
fn describe(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "there is no such file or folder; check the path".into(),
        io::ErrorKind::PermissionDenied => "permission denied; check its owner and mode".into(),
        io::ErrorKind::IsADirectory => "it is a folder; name a file".into(),
        _ => error.to_string(),
    }
}

/// Whether a path ends in `.yaml`, `.yml` or `.json`, in any case.
pub fn has_manifest_extension(path: &Path) -> bool {
    path.extension().is_some_and(|found| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| found.eq_ignore_ascii_case(known))
    })
}
