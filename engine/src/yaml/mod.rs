//! YAML as Kubernetes reads and writes it: `yes` is true, and `0644` is 420. JSON is YAML too.
//!
//! [`documents`] cuts a stream without parsing it, so that documents can be read on several threads
//! and a bad one does not take the others with it. Positions are byte offsets into a document's text.
//!
//! ```
//! use kyverno_engine::{Arena, Value, yaml};
//!
//! let arena = Arena::new();
//! let stream = "mode: 0644\n---\nmode: [\n";
//! let read: Vec<_> = yaml::documents(stream).map(|range| yaml::read(&arena, &stream[range])).collect();
//! assert_eq!(read[0].as_ref().unwrap().at(&["mode"]), Value::Int(420));
//! assert!(read[1].is_err());
//! ```

mod items;
mod locate;
mod outline;
mod read;
mod repair;
mod scalar;
mod split;
#[cfg(test)]
mod tests;
mod write;

pub use items::list_items;
pub use locate::locate;
pub use outline::Outline;
pub(crate) use read::read_template;
pub use read::{read, read_manifest, read_strict};
pub use split::documents;
pub use write::{is_plain, to_string};

use crate::Document;

/// Why a document cannot be read. The message quotes no value, so it is safe for a Secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// Where the fault is, in bytes from the start of the document.
    pub offset: usize,
    /// The cause, and the remedy where there is one.
    pub message: String,
}

impl Document {
    /// Reads one YAML document, as [`read`] does.
    pub fn from_yaml(text: &str) -> Result<Self, Error> {
        Document::build(|arena| read(arena, arena.str(text)))
    }
}
