//! What policies ask about images and their signatures.
//!
//! The engine decides which images to check and whose signatures count. It reads no registry and
//! does no cryptography: a [`Lookup`](crate::Lookup) does both, given the types of this module.

mod attestor;
mod ledger;
mod name;
mod question;

pub(crate) use attestor::{Attestor, Identity, VerifyError, resolve};
pub(crate) use ledger::{ImageLedger, ImageStatus};
pub use name::ImageName;
pub use question::{RegistryAccess, SignatureCheck, SignatureFormat, Signer, Trust};

use crate::policy::{Node, Parsed};
use crate::{Need, Value};

/// Checks the types of the fields, at any depth, that say whose signature counts. One of another
/// type would read as absent, and so let anybody sign. `texts` names those that hold a string.
pub(crate) fn check_types(node: &Node<'_>, texts: &str) -> Parsed<()> {
    for field in node.descendants() {
        let key = field.key();
        if matches!(key, "annotations" | "additionalExtensions") {
            field.string_map()?;
        } else if texts.split_ascii_whitespace().any(|name| name == key) {
            field.str()?;
        }
    }
    Ok(())
}

/// Returns the string under `key`, unless it is absent or blank.
pub(crate) fn text_of(parent: Value<'_>, key: &str) -> Option<String> {
    let text = parent.str_at(&[key]).trim();
    (!text.is_empty()).then(|| text.to_owned())
}

/// Whether the field under `key` is `true`.
pub(crate) fn is_set(parent: Value<'_>, key: &str) -> bool {
    parent.at(&[key]).as_bool() == Some(true)
}

/// Finds the Secrets that a part of a policy names, as logins or as keys.
pub(crate) fn secrets_named_in(value: Value<'_>) -> Vec<Need> {
    let mut names = RegistryAccess::read(value).secrets;
    for secret in value.at(&["PullSecrets"]).items() {
        names.extend(text_of(*secret, "name"));
    }
    let secret = value.at(&["secret"]);
    if let Some(name) = text_of(secret, "name") {
        names.push(format!("{}/{name}", secret.str_at(&["namespace"])));
    }
    let in_cluster = value.as_str().and_then(|text| text.strip_prefix("k8s://"));
    names.extend(in_cluster.map(|name| name.trim().to_owned()));

    let mut needs: Vec<Need> = names.into_iter().map(Need::ImageSecret).collect();
    let fields = value.entries().iter().map(|(_, field)| field);
    for child in fields.chain(value.items()) {
        needs.extend(secrets_named_in(*child));
    }
    needs
}
