//! Keeping the context entries of a namespaced Policy inside its namespace.
//!
//! Whoever may write a Policy in one namespace must not be able to read others with it.

use percent_encoding::percent_decode_str;

use crate::{Compat, Need};

/// The namespace of a Policy, and which of its lookups must stay there.
pub(crate) struct Confinement {
    namespace: String,
    /// Whether `configMap` entries must. An `apiCall` always must.
    covers_config_maps: bool,
}

/// A context entry reaches outside its Policy's namespace.
#[derive(Debug, thiserror::Error)]
#[error("a Policy in namespace {namespace} cannot read {wanted}; use a ClusterPolicy")]
pub(crate) struct OutsideNamespaceError {
    namespace: String,
    wanted: String,
}

impl Confinement {
    pub(super) fn new(namespace: &str, compat: Compat) -> Self {
        Confinement {
            namespace: namespace.to_owned(),
            covers_config_maps: compat.policies_read_only_their_own_config_maps(),
        }
    }

    /// Chooses the namespace of a `configMap` entry that names this one, or none if it is empty.
    pub(super) fn config_map_namespace<'a>(
        &'a self,
        named: &'a str,
    ) -> Result<&'a str, OutsideNamespaceError> {
        if !self.covers_config_maps {
            Ok(named)
        } else if named.is_empty() || named == self.namespace {
            Ok(&self.namespace)
        } else {
            Err(self.refuse(format!("a ConfigMap in {named}")))
        }
    }

    /// Checks that the `urlPath` of an `apiCall` lies in the namespace.
    pub(super) fn check_api_path(&self, url_path: &str) -> Result<(), OutsideNamespaceError> {
        if namespace_of(url_path).as_deref() == Some(&self.namespace) {
            Ok(())
        } else {
            Err(self.refuse(url_path.to_owned()))
        }
    }

    /// Moves the lookups of `configMap` entries to the only namespace that they may read.
    pub(super) fn confine(&self, needs: &mut [Need]) {
        for need in needs {
            if let Need::Objects {
                resource,
                namespace,
                ..
            } = need
                && resource == "configmaps"
                && self.covers_config_maps
            {
                namespace.clone_from(&self.namespace);
            }
        }
    }

    fn refuse(&self, wanted: String) -> OutsideNamespaceError {
        OutsideNamespaceError {
            namespace: self.namespace.clone(),
            wanted,
        }
    }
}

/// Finds the namespace that an API path lies in. A path with `..` could lead anywhere, and has none.
fn namespace_of(url_path: &str) -> Option<String> {
    let path = url_path.split(['?', '#']).next()?;
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let segments: Vec<_> = decoded.split('/').filter(|part| !part.is_empty()).collect();
    match segments[..] {
        _ if segments.contains(&"..") => None,
        ["api", _, "namespaces", namespace, ..] | ["apis", _, _, "namespaces", namespace, ..] => {
            Some(namespace.to_owned())
        }
        _ => None,
    }
}
