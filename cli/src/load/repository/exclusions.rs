//! `--exclude` and `.kyvernoignore`: what to leave out of a folder, by the rules of `.gitignore`.

use std::cell::{Cell, RefCell};
use std::env;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustc_hash::FxHashMap;

use crate::base::fault::Fault;
use crate::base::text::Text;
use crate::load::Files;
use crate::load::walk::real_path;

const IGNORE_FILE: &str = ".kyvernoignore";

/// Decides which of the files and folders that a search comes across are left out.
pub struct Exclusions<'a> {
    files: &'a Files,
    /// The patterns of `--exclude`.
    flags: Gitignore,
    working_folder: PathBuf,
    /// The patterns of each folder's ignore file, read when they are first needed.
    by_folder: RefCell<FxHashMap<PathBuf, Rc<Gitignore>>>,
    /// What is known of each folder that the user named.
    roots: RefCell<FxHashMap<PathBuf, Rc<Root>>>,
    left_out: Cell<usize>,
}

/// A folder that the user named.
struct Root {
    real_path: PathBuf,
    /// The highest folder whose ignore file counts for it.
    top: PathBuf,
}

impl<'a> Exclusions<'a> {
    pub fn new(files: &'a Files) -> Self {
        let mut flags = GitignoreBuilder::new(".");
        for pattern in &files.options.exclude {
            // The command line has checked each pattern.
            let _ = flags.add_line(None, pattern);
        }
        Exclusions {
            files,
            flags: build(&flags, "--exclude", files),
            working_folder: real_path(&env::current_dir().unwrap_or_default()),
            by_folder: RefCell::default(),
            roots: RefCell::default(),
            left_out: Cell::new(0),
        }
    }

    /// Whether to leave out `path`, which was found under the folder `root`.
    pub fn leave_out(&self, root: &Path, path: &Path) -> bool {
        let below_root = path.strip_prefix(root).unwrap_or(path);
        let root = self.root(root);
        let absolute = root.real_path.join(below_root);
        let is_folder = path.is_dir();
        let below_working_folder = absolute.strip_prefix(&self.working_folder).ok();
        let mut spellings = below_working_folder.into_iter().chain([below_root]);
        let by_flag = spellings.find_map(|path| verdict(&self.flags, path, is_folder));
        let is_left_out = by_flag
            .or_else(|| self.by_ignore_files(&absolute, is_folder, &root.top))
            .unwrap_or(false);
        self.left_out
            .set(self.left_out.get() + usize::from(is_left_out));
        is_left_out
    }

    /// Gives a notice if anything was left out, so that a new pattern does not go unseen.
    pub fn report(&self) {
        let count = self.left_out.get();
        if count > 0 {
            self.files.coverage.notice(format!(
                "--exclude or {IGNORE_FILE} leaves out {count} file(s) or folder(s)"
            ));
        }
    }

    /// What the nearest ignore file with a matching pattern says.
    fn by_ignore_files(&self, path: &Path, is_folder: bool, top: &Path) -> Option<bool> {
        let folders = path.ancestors().skip(1);
        let mut folders = folders.take_while(|folder| folder.starts_with(top));
        folders.find_map(|folder| {
            let relative = path.strip_prefix(folder).ok()?;
            verdict(&self.patterns_of(folder), relative, is_folder)
        })
    }

    /// Ignore files count up to the top of the git repository or, outside one, up to the working
    /// folder.
    fn root(&self, root: &Path) -> Rc<Root> {
        let mut roots = self.roots.borrow_mut();
        let known = roots.entry(root.to_owned()).or_insert_with(|| {
            let real_path = real_path(root);
            let repository = real_path.ancestors().find(|it| it.join(".git").exists());
            let working = real_path.ancestors().find(|it| *it == self.working_folder);
            let top = repository.or(working).unwrap_or(&real_path).to_owned();
            Rc::new(Root { real_path, top })
        });
        Rc::clone(known)
    }

    fn patterns_of(&self, folder: &Path) -> Rc<Gitignore> {
        let mut by_folder = self.by_folder.borrow_mut();
        let patterns = by_folder
            .entry(folder.to_owned())
            .or_insert_with(|| Rc::new(self.read(&folder.join(IGNORE_FILE))));
        Rc::clone(patterns)
    }

    /// Reads an ignore file, if there is one. What cannot be read is a gap, and leaves out nothing.
    fn read(&self, path: &Path) -> Gitignore {
        if !path.is_file() {
            return Gitignore::empty();
        }
        let short_path = path.strip_prefix(&self.working_folder).unwrap_or(path);
        match self.files.read(short_path) {
            Ok(text) => self.parse(&text),
            Err(fault) => {
                self.files.report(fault);
                Gitignore::empty()
            }
        }
    }

    fn parse(&self, text: &Text) -> Gitignore {
        let mut patterns = GitignoreBuilder::new(".");
        let mut offset = 0;
        for line in text.content.split_inclusive('\n') {
            if let Err(error) = patterns.add_line(None, line.trim_end_matches(['\r', '\n'])) {
                let bytes = offset..offset + line.len();
                self.files.report(Fault::at(text, bytes, 0, error));
            }
            offset += line.len();
        }
        build(&patterns, &text.name, self.files)
    }
}

fn build(patterns: &GitignoreBuilder, name: &str, files: &Files) -> Gitignore {
    patterns.build().unwrap_or_else(|error| {
        files.report(Fault::unreadable(name, error));
        Gitignore::empty()
    })
}

/// Whether the last pattern that matches leaves the path out. `None` if none matches.
fn verdict(patterns: &Gitignore, path: &Path, is_folder: bool) -> Option<bool> {
    match patterns.matched(path, is_folder) {
        Match::None => None,
        Match::Ignore(_) => Some(true),
        Match::Whitelist(_) => Some(false),
    }
}
