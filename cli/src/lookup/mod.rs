//! Where policies read what lies beyond the object that they judge.

pub mod live;
pub mod manifests;
pub mod offline;
pub mod owners;
pub mod store;
