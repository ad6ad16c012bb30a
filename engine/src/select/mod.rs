//! Which objects a rule applies to.

mod element;
mod explain;
mod filter;
mod kinds;
mod labels;
mod reads;
mod selection;
mod subjects;

pub(crate) use element::ElementPath;
pub(crate) use filter::Candidate;
pub(crate) use kinds::parse_kind;
pub(crate) use labels::LabelSelector;
pub(crate) use reads::{
    record_label_selector, record_metadata_field, record_selection, resource_filters,
};
pub(crate) use selection::Selection;
