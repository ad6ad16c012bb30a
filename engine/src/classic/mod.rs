//! The `kyverno.io` family: ClusterPolicy, Policy, cleanup policies and their exceptions.

mod action;
pub(crate) mod autogen;
mod body;
mod cleanup;
pub(crate) mod condition;
mod confinement;
mod elements;
mod error;
mod exception;
mod generate;
pub(crate) mod images;
mod manifests;
mod mutate;
pub(crate) mod pattern;
mod policy;
pub(crate) mod reads;
mod related;
mod rule;
pub(crate) mod template;
mod validate;

use std::sync::Arc;

use self::exception::Exception;
use crate::policy::{Compiled, Node, Parsed};

/// Compiles a document, unless its kind is not one of this family's.
pub(crate) fn compile(document: &Node<'_>) -> Parsed<Option<Compiled>> {
    Ok(Some(match document.value().str_at(&["kind"]) {
        "ClusterPolicy" => policy::compile(document, false)?,
        "Policy" => policy::compile(document, true)?,
        "ClusterCleanupPolicy" => cleanup::compile(document, false)?,
        "CleanupPolicy" => cleanup::compile(document, true)?,
        "PolicyException" => Compiled::Exception(Box::new(Arc::new(Exception::read(document)?))),
        _ => return Ok(None),
    }))
}

/// The loops under `foreach`. One written as a map is a list of one.
pub(crate) fn loops_of<'a>(parent: &Node<'a>) -> Parsed<Vec<Node<'a>>> {
    let loops = parent.field("foreach");
    if loops.value().as_map().is_some() {
        Ok(vec![loops])
    } else {
        loops.items()
    }
}

#[cfg(test)]
mod tests;
