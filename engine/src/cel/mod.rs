//! The Common Expression Language, with the libraries of Kubernetes and Kyverno.
//!
//! An [`Env`] compiles source in two steps: `syntax` parses it, and `lower` resolves names, checks
//! types where they are certain and builds a tree of `node`s. A [`Scope`] evaluates that tree for
//! one object, and asks its [`Host`] for whatever comes from outside. The functions are in
//! `library`.

mod clause;
mod env;
mod error;
mod eval;
mod library;
mod lower;
pub(crate) mod node;
mod print;
mod reads;
pub(crate) mod syntax;
#[cfg(test)]
mod tests;
mod timestamp;
mod types;
mod val;

pub(crate) use clause::Clause;
pub(crate) use env::{Dialect, Env, Expression, Global};
pub(crate) use error::{CompileError, Error};
pub(crate) use eval::{Cause, Host, Scope};
pub(crate) use library::ImageFunctions;
pub(crate) use reads::ReadsWalker;
pub(crate) use types::Type;
pub(crate) use val::Val;
