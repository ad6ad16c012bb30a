//! The attestor sets of `verifyImages`, as named attestors and tests that count them.

use crate::classic::images::attestors::{AttestorSet, hash_of, key_of};
use crate::convert::Unsupported;
use crate::convert::expr::{Expr, Operator, binary, call, name};
use crate::convert::manifest::Yaml;
use crate::convert::strings::as_regex;
use crate::go::wildcard;
use crate::policy::{Node, Parsed};
use crate::verify::{is_set, text_of};
use crate::{Arena, Value};

/// Who must have signed an image.
pub(super) struct Signers {
    /// The policy's `attestors`.
    pub(super) attestors: Vec<Yaml>,
    /// For each set, whether enough of its attestors signed.
    pub(super) tests: Vec<Expr>,
}

pub(super) fn convert(item: &Node<'_>, image: &Expr) -> Parsed<Signers> {
    let arena = Arena::new();
    let mut attestors = Vec::new();
    let mut tests = Vec::new();
    for written in item.field("attestors").items()? {
        let set = AttestorSet::read(&arena, written.value());
        let mut members = Vec::new();
        for entry in set.entries {
            let own_name = format!("signer{}", attestors.len() + 1);
            let mut attestor = Yaml::entry("name", own_name.as_str());
            let fields = if item.field("type").str()? == "Notary" {
                notary(entry, item.value())
            } else {
                cosign(entry, item.value())
            };
            attestor.extend(&fields.map_err(|error| error.at(&written))?);
            attestors.push(attestor);
            members.push(name("attestors").field(&own_name));
        }
        let count = call(
            "verifyImageSignatures",
            [image.clone(), Expr::List(members)],
        );
        let required = Expr::Int(i64::try_from(set.required).unwrap_or(i64::MAX));
        tests.push(binary(Operator::GreaterOrEqual, count, required));
    }
    Ok(Signers { attestors, tests })
}

/// The text of `parent`'s field `key`, unless it is empty.
fn field(parent: Value<'_>, key: &str) -> Option<Yaml> {
    text_of(parent, key).map(|text| Yaml::from(text.as_str()))
}

/// The text of `parent`'s field `key` as `{value: TEXT}`, the form of a field that could also have
/// an `expression`.
fn field_as_value(parent: Value<'_>, key: &str) -> Option<Yaml> {
    field(parent, key).map(|text| Yaml::entry("value", text))
}

fn repository_of(entry: Value<'_>, item: Value<'_>) -> Option<Yaml> {
    field(entry, "repository").or_else(|| field(item, "repository"))
}

fn has_annotations(entry: Value<'_>, item: Value<'_>) -> bool {
    [entry, item]
        .iter()
        .any(|holder| !holder.at(&["annotations"]).entries().is_empty())
}

fn notary(entry: Value<'_>, item: Value<'_>) -> Result<Yaml, Unsupported> {
    let certificates = entry.at(&["certificates"]);
    let texts = ["cert", "certChain"].map(|key| text_of(certificates, key));
    let texts: Vec<_> = texts.into_iter().flatten().collect();
    if texts.is_empty() || repository_of(entry, item).is_some() || has_annotations(entry, item) {
        return Err(Unsupported::new(
            "a Notary attestor has only certificates, and no `repository` or `annotations`",
            "write it by hand",
        ));
    }
    let certs = Yaml::entry("value", texts.join("\n").as_str());
    Ok(Yaml::entry("notary", Yaml::entry("certs", certs)))
}

fn cosign(entry: Value<'_>, item: Value<'_>) -> Result<Yaml, Unsupported> {
    if has_annotations(entry, item) {
        return Err(Unsupported::new(
            "Kyverno's ImageValidatingPolicy does not match the `annotations` of `cosign sign -a`",
            "keep this rule classic, or do without them",
        ));
    }
    let keys = entry.at(&["keys"]);
    let certificates = entry.at(&["certificates"]);
    let keyless = entry.at(&["keyless"]);
    let (mut fields, own) = if !keys.is_null() {
        (Yaml::entry("key", key(entry)), keys)
    } else if hash_of(entry).is_some() {
        return Err(Unsupported::new(
            "only a key can name its hash in CEL",
            "use `keys`",
        ));
    } else if !certificates.is_null() {
        let mut certificate = Yaml::map();
        for key in ["cert", "certChain"] {
            certificate.set_some(key, field_as_value(certificates, key));
        }
        (Yaml::entry("certificate", certificate), certificates)
    } else if !keyless.is_null() {
        let mut signer = Yaml::entry("identities", Yaml::List(vec![identity(keyless)?]));
        signer.set_some("roots", field(keyless, "roots"));
        (Yaml::entry("keyless", signer), keyless)
    } else {
        return Err(Unsupported::new(
            "nested attestor sets are not converted",
            "add up the counts of `verifyImageSignatures`",
        ));
    };
    fields.set_some("ctlog", Some(logs(own)));
    let repository = repository_of(entry, item);
    fields.set_some(
        "source",
        repository.map(|name| Yaml::entry("repository", name)),
    );

    Ok(Yaml::entry("cosign", fields))
}

fn key(entry: Value<'_>) -> Yaml {
    let written = key_of(entry.at(&["keys"]));
    let place = if written.contains("://") {
        "kms"
    } else {
        "data"
    };
    let mut key = Yaml::entry(place, written.trim());
    key.set_some(
        "hashAlgorithm",
        hash_of(entry).map(|hash| Yaml::from(hash.as_str())),
    );
    key
}

/// Who may sign without a key. In CEL a name is exact, so one with wildcards becomes a regex.
fn identity(keyless: Value<'_>) -> Result<Yaml, Unsupported> {
    if !keyless.at(&["additionalExtensions"]).entries().is_empty() {
        return Err(Unsupported::new(
            "an ImageValidatingPolicy never reads `additionalExtensions`",
            "narrow the `subject` instead",
        ));
    }
    let mut identity = Yaml::map();
    for (exact, as_pattern) in [("issuer", "issuerRegExp"), ("subject", "subjectRegExp")] {
        match (text_of(keyless, exact), text_of(keyless, as_pattern)) {
            (Some(_), Some(_)) => {
                return Err(Unsupported::new(
                    format!("an identity takes `{exact}` or `{as_pattern}`, but not both"),
                    "keep one",
                ));
            }
            (Some(name), None) if !wildcard::contains(&name) => identity.set(exact, name.as_str()),
            (Some(name), None) => identity.set(as_pattern, as_regex(&name).as_str()),
            (None, regex) => identity.set(as_pattern, regex.as_deref().unwrap_or(".*")),
        }
    }
    Ok(identity)
}

/// The classic `rekor` and `ctlog`, which are one field in CEL.
fn logs(signer: Value<'_>) -> Yaml {
    let rekor = signer.at(&["rekor"]);
    let ctlog = signer.at(&["ctlog"]);
    let mut logs = Yaml::map();
    logs.set_some("url", field(rekor, "url"));
    logs.set_some("rekorPubKey", field(rekor, "pubkey"));
    logs.set_some("ctLogPubKey", field(ctlog, "pubkey"));
    logs.set_some("tsaCertChain", field(ctlog, "tsaCertChain"));
    logs.set_some(
        "insecureIgnoreTlog",
        is_set(rekor, "ignoreTlog").then_some(true.into()),
    );
    logs.set_some(
        "insecureIgnoreSCT",
        is_set(ctlog, "ignoreSCT").then_some(true.into()),
    );
    logs
}
