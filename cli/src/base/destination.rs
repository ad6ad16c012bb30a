//! Where output goes. A file is written whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::error::{Error, Result};
use super::{interrupt, log};

/// The mode of a file that only its owner may read.
const PRIVATE: u32 = 0o600;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Stdout,
    /// Standard error, a line at a time, in the chosen log format.
    Log,
    File(PathBuf),
    /// A file that only its owner may read, unless it exists already.
    PrivateFile(PathBuf),
    /// A file that only its owner may read, whatever it replaces.
    OwnersFile(PathBuf),
    /// A file that several processes may update at once. They take turns, each from its first write
    /// until its file is in place.
    SharedFile(PathBuf),
}

/// An open destination.
pub struct Sink {
    /// What to call it after "cannot write".
    name: String,
    writer: Writer,
}

enum Writer {
    Stdout(BufWriter<File>),
    Log(log::Lines),
    /// A pipe or a device, which cannot be replaced.
    Device(BufWriter<File>),
    Draft(Draft),
}

impl Sink {
    pub fn open(destination: Destination) -> Result<Self> {
        let (name, writer) = match destination {
            Destination::Stdout => ("to standard output".into(), open_stdout()),
            Destination::Log => ("the output".into(), Ok(Writer::Log(log::Lines::default()))),
            Destination::File(path) => (
                path.display().to_string(),
                open_file(&path, |target| Draft::create(target, false)),
            ),
            Destination::SharedFile(path) => {
                (path.display().to_string(), open_file(&path, Draft::shared))
            }
            Destination::PrivateFile(path) => (
                path.display().to_string(),
                open_file(&path, |target| Draft::create(target, true)),
            ),
            Destination::OwnersFile(path) => (
                path.display().to_string(),
                open_file(&path, |target| Draft::with_mode(target, PRIVATE)),
            ),
        };
        match writer {
            Ok(writer) => Ok(Sink { name, writer }),
            Err(source) => Err(Error::Write { name, source }),
        }
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self.writer, Writer::Stdout(_))
    }

    /// The file that [`close`](Self::close) would create or replace.
    pub fn path(&self) -> Option<&Path> {
        matches!(self.writer, Writer::Draft(_)).then(|| Path::new(&self.name))
    }

    pub fn write(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let written = match &mut self.writer {
            Writer::Stdout(out) => write(out),
            Writer::Log(out) => write(out),
            Writer::Device(out) => write(out),
            Writer::Draft(out) => {
                out.await_turn();
                write(out)
            }
        };
        written.map_err(|source| Error::Write {
            name: self.name.clone(),
            source,
        })
    }

    pub fn close(mut self) -> Result<()> {
        self.write(|out| out.flush())?;
        let Writer::Draft(draft) = self.writer else {
            return Ok(());
        };
        draft.commit().map_err(|source| Error::Write {
            name: self.name,
            source,
        })
    }
}

/// The standard library's handle would search everything that we write for line ends.
fn open_stdout() -> io::Result<Writer> {
    Ok(Writer::Stdout(BufWriter::new(
        io::stdout().as_fd().try_clone_to_owned()?.into(),
    )))
}

fn open_file(path: &Path, draft: impl Fn(&Path) -> io::Result<Draft>) -> io::Result<Writer> {
    // These are links to our own descriptors, which may well be regular files.
    let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
        .iter()
        .any(|known| path.starts_with(known));
    if is_descriptor || fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Ok(Writer::Device(BufWriter::new(
            File::options().append(true).open(path)?,
        )));
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    Ok(Writer::Draft(draft(&target)?))
}

/// A temporary file that takes the place of its target on [`commit`](Self::commit), and is removed
/// otherwise. If the target is a symbolic link, the link is what is replaced.
pub struct Draft {
    file: BufWriter<File>,
    path: TempPath,
    target: PathBuf,
    turn: Turn,
}

/// Where a [`Draft`] stands among the processes that write the same file.
enum Turn {
    Unneeded,
    Needed,
    /// The lock is on the folder, since the file itself is replaced. Closing it ends the turn.
    Held {
        _folder: File,
    },
}

impl Draft {
    /// An existing file keeps its permissions. A new one is readable by others unless `private`.
    pub fn create(target: &Path, private: bool) -> io::Result<Self> {
        let draft = Draft::with_mode(target, if private { PRIVATE } else { 0o666 })?;
        if let Some(existing) = fs::symlink_metadata(target)
            .ok()
            .filter(fs::Metadata::is_file)
        {
            draft
                .file
                .get_ref()
                .set_permissions(existing.permissions())?;
        }
        Ok(draft)
    }

    fn shared(target: &Path) -> io::Result<Self> {
        let mut draft = Draft::create(target, false)?;
        draft.turn = Turn::Needed;
        Ok(draft)
    }

    /// Waits until no other process is writing a shared file in the target's folder.
    fn await_turn(&mut self) {
        if !matches!(self.turn, Turn::Needed) {
            return;
        }
        let folder = File::open(folder_of(&self.target));
        self.turn = match folder.and_then(|folder| folder.lock().map(|()| folder)) {
            Ok(folder) => Turn::Held { _folder: folder },
            Err(error) => {
                let target = self.target.display();
                log::notice(&format!(
                    "cannot lock the folder of {target}: {error}; let only one scan at a time write it"
                ));
                Turn::Unneeded
            }
        };
    }

    fn with_mode(target: &Path, mode: u32) -> io::Result<Self> {
        let folder = folder_of(target);
        // Unlike the crate's own way of opening it, this keeps the temporary name out of error messages.
        let open = |path: &Path| {
            File::options()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(path)
        };
        let (file, path) = tempfile::Builder::new()
            .prefix(".kyverno-")
            .make_in(folder, open)?
            .into_parts();
        interrupt::remove_on_exit(&path);
        Ok(Draft {
            file: BufWriter::new(file),
            path,
            target: target.to_owned(),
            turn: Turn::Unneeded,
        })
    }

    pub fn commit(self) -> io::Result<()> {
        self.file.into_inner()?.sync_data()?;
        Ok(self.path.persist(&self.target)?)
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
