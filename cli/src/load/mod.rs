//! Reading what the user names: policies, manifests, values and the like.
//!
//! [`Files`] turns arguments into texts, and a text is cut into [`Manifest`]s that know their place
//! in it. What cannot be read is a [`Fault`](crate::base::fault::Fault), which never takes another
//! document with it.

pub mod batches;
pub mod builtin;
mod emptiness;
mod enforce;
mod files;
mod located;
mod manifest;
mod pieces;
mod policies;
mod remote;
mod repository;
mod resource;
pub mod typed;
mod values;
mod walk;

pub use files::{Entry, Files, STDIN_NAME, has_manifest_extension};
pub use located::{Location, PolicyDocument};
pub use manifest::Manifest;
pub use policies::PolicyLoader;
pub use remote::GitAccess;
pub use repository::ManifestOptions;
pub use resource::Types;
pub use values::{Context, UserInfo, Values};
