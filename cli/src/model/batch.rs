//! The form in which every source hands over its objects.

use kyverno_engine::{Arena, ResourceType, Value};

/// A source: batches in a fixed order. It does its own bounded read-ahead, and tells
/// [`Coverage`](crate::model::coverage::Coverage) what it could not read. `next` may block.
pub type Batches = Box<dyn Iterator<Item = Box<dyn Batch>> + Send>;

/// Objects that are not parsed yet, such as one page of a list. One worker takes a whole batch.
pub trait Batch: Send {
    /// Parses each object into `arena`, completes its `apiVersion` and `kind`, and visits it if the
    /// filters select it. The arena is reset between objects.
    fn for_each(&self, arena: &mut Arena, visit: &mut Visit<'_>);
}

pub type Visit<'v> = dyn for<'a> FnMut(&'a Arena, Value<'a>, &'a ResourceType, Origin<'a>) + 'v;

/// Where one object was found.
#[derive(Clone, Copy, Debug)]
pub enum Origin<'a> {
    Cluster,
    File {
        /// As the user would write it.
        path: &'a str,
        /// The whole file, decoded, to turn a field's path into a line and column.
        text: &'a str,
        /// Where its document starts in `text`, in bytes.
        document: usize,
        /// Which item, if the document is a List.
        item: Option<usize>,
    },
}
