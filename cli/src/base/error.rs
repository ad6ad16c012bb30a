//! What ends a command early. A fault that a command can carry on past is a `Gap`.

use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The flags make no sense. The text says what to change.
    #[error("{0}")]
    Usage(String),
    /// Something that the command cannot do without is unreadable.
    #[error("cannot read {name}: {source}")]
    Read { name: String, source: io::Error },
    /// A file that the command cannot do without is faulty.
    #[error(transparent)]
    File(#[from] crate::base::fault::Fault),
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    /// A line for each cause.
    #[error("cannot publish: {0}")]
    Publish(String),
    /// Output was lost.
    #[error("cannot write {name}: {source}")]
    Write { name: String, source: io::Error },
}

impl Error {
    /// Makes a [`Usage`](Self::Usage) error.
    pub fn usage(message: impl Into<String>) -> Self {
        Error::Usage(message.into())
    }

    pub fn stdout(source: io::Error) -> Self {
        Error::Write {
            name: "to standard output".into(),
            source,
        }
    }

    /// Whether the reader of our output has gone, as `head` does when it has seen enough.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Error::Write { source, .. } if source.kind() == io::ErrorKind::BrokenPipe)
    }
}
