//! The attestor sets of `verifyImages` and `validate.manifests`.

use crate::policy::{Node, Parsed};
use crate::verify::{
    Attestor, Identity, RegistryAccess, SignatureCheck, SignatureFormat, Signer, Trust,
    VerifyError, check_types, is_set, text_of,
};
use crate::{Arena, Value};

const END_OF_KEY: &str = "-----END PUBLIC KEY-----";
const ENTRY_KINDS: [&str; 3] = ["keys", "certificates", "keyless"];
/// The fields of an attestor that hold a string, and the deprecated `key`.
pub(super) const TEXT_FIELDS: &str = "publicKeys kms key cert certChain subject issuer \
    subjectRegExp issuerRegExp roots pubkey tsaCertChain repository";

/// Checks the names and the types of the fields in a list of attestor sets.
pub(in crate::classic) fn check_fields(sets: &Node<'_>) -> Parsed<()> {
    sets.each(check_set)?;
    check_types(sets, TEXT_FIELDS)
}

fn check_set(set: &Node<'_>) -> Parsed<()> {
    set.expect_fields("count entries")?;
    for entry in set.field("entries").items()? {
        entry.expect_fields(
            "keys certificates keyless attestor annotations repository signatureAlgorithm",
        )?;
        let own_fields = [
            "publicKeys secret kms signatureAlgorithm",
            "cert certChain",
            "subject issuer subjectRegExp issuerRegExp roots additionalExtensions",
        ];
        for (kind, fields) in ENTRY_KINDS.into_iter().zip(own_fields) {
            let part = entry.field(kind);
            part.expect_fields(&format!("{fields} rekor ctlog"))?;
            part.field("rekor").expect_fields("url pubkey ignoreTlog")?;
            part.field("ctlog")
                .expect_fields("pubkey ignoreSCT tsaCertChain")?;
        }
        let kinds = ENTRY_KINDS.into_iter().chain(["attestor"]);
        if kinds.filter_map(|kind| entry.optional(kind)).count() != 1 {
            return Err(entry.error("give exactly one of keys, certificates, keyless and attestor"));
        }
        if let Some(certificates) = entry.optional("certificates")
            && ["cert", "certChain"]
                .iter()
                .all(|key| certificates.optional(key).is_none())
        {
            return Err(certificates.error("give `cert`, `certChain` or both"));
        }
        if let Some(nested) = entry.optional("attestor") {
            check_set(&nested)?;
        }
    }
    Ok(())
}

/// Entries, of which some number must hold.
pub(crate) struct AttestorSet<'a> {
    pub(crate) entries: Vec<Value<'a>>,
    pub(crate) required: usize,
}

/// Why too few entries of a set hold.
pub(in crate::classic) struct Shortfall<'a> {
    pub(in crate::classic) verified: usize,
    pub(in crate::classic) reasons: Vec<String>,
    /// Why some entries are unknown, if there are enough of them to make up the number.
    pub(in crate::classic) unknown: Option<&'a str>,
}

impl<'a> AttestorSet<'a> {
    /// Reads a set. An entry with several keys becomes one entry for each.
    pub(crate) fn read(arena: &'a Arena, set: Value<'a>) -> Self {
        const KEYS: [&str; 2] = ["keys", "publicKeys"];
        let mut entries = Vec::new();
        for &entry in set.at(&["entries"]).items() {
            let keys = entry.str_at(&KEYS);
            if keys.matches(END_OF_KEY).count() < 2 {
                entries.push(entry);
                continue;
            }
            let each = keys.split_inclusive(END_OF_KEY);
            for key in each.filter(|key| key.ends_with(END_OF_KEY)) {
                entries.push(arena.with(entry, &KEYS, Value::Str(key)));
            }
        }
        let required = match set.at(&["count"]).as_f64() {
            Some(count) if count >= 1.0 => count as usize,
            // A set without entries never holds.
            _ => entries.len().max(1),
        };
        AttestorSet { entries, required }
    }

    /// Tests entries until enough hold. `test` is given an entry that is no nested set, and `path`
    /// is where this set is in its rule.
    pub(in crate::classic) fn check(
        &self,
        arena: &'a Arena,
        path: &str,
        test: &mut dyn FnMut(Value<'a>) -> Result<(), VerifyError<'a>>,
    ) -> Result<(), Shortfall<'a>> {
        let mut verified = 0;
        let mut reasons = Vec::new();
        let mut unknown = Vec::new();
        for (index, &entry) in self.entries.iter().enumerate() {
            let path = format!("{path}.entries[{index}].{}", kind_of(entry));
            match entry.at(&["attestor"]) {
                Value::Null => match test(entry) {
                    Ok(()) => verified += 1,
                    Err(VerifyError::Invalid(reason)) => reasons.push(format!("{path}: {reason}")),
                    Err(VerifyError::Unknown(cause)) => unknown.push(cause),
                },
                nested => match AttestorSet::read(arena, nested).check(arena, &path, test) {
                    Ok(()) => verified += 1,
                    Err(shortfall) => {
                        reasons.extend(shortfall.reasons);
                        unknown.extend(shortfall.unknown);
                    }
                },
            }
            if verified >= self.required {
                return Ok(());
            }
        }
        if reasons.is_empty() {
            let required = self.required;
            reasons.push(format!("{path}: {verified} of {required} attestors hold"));
        }
        let might_hold = verified + unknown.len() >= self.required;
        Err(Shortfall {
            verified,
            reasons,
            unknown: unknown.first().copied().filter(|_| might_hold),
        })
    }
}

/// The name of the field that says what kind of entry this is.
fn kind_of(entry: Value<'_>) -> &'static str {
    let mut kinds = ENTRY_KINDS.into_iter();
    let found = kinds.find(|kind| !entry.at(&[kind]).is_null());
    found.unwrap_or("attestor")
}

/// Returns the key of a `keys` entry: its text, or the URL that names it.
pub(crate) fn key_of(keys: Value<'_>) -> String {
    let secret = keys.at(&["secret"]);
    let in_secret = text_of(secret, "name")
        .map(|name| format!("k8s://{}/{name}", secret.str_at(&["namespace"])));
    let key = text_of(keys, "publicKeys").or(in_secret);
    key.or_else(|| text_of(keys, "kms")).unwrap_or_default()
}

/// Returns the hash that an entry signs with, unless it is SHA-256. The API server fills in
/// `sha256` in both of the fields that can name it.
pub(crate) fn hash_of(entry: Value<'_>) -> Option<String> {
    [entry.at(&["keys"]), entry]
        .into_iter()
        .filter_map(|part| text_of(part, "signatureAlgorithm"))
        .find(|hash| hash != "sha256")
}

/// Makes the attestor of one `entry` of a set. `settings` is the item of `verifyImages` around it.
pub(super) fn attestor_of<'a>(entry: Value<'a>, settings: Value<'a>) -> Attestor<'a> {
    let format = match settings.str_at(&["type"]) {
        "Notary" => SignatureFormat::Notary,
        "SigstoreBundle" => SignatureFormat::Bundle,
        _ if is_set(settings, "cosignOCI11") => SignatureFormat::CosignReferrers,
        _ => SignatureFormat::Cosign,
    };
    let is_bundle = format == SignatureFormat::Bundle;
    let kind = kind_of(entry);
    let fields = entry.at(&[kind]);
    let signer = match kind {
        "keys" => Signer::Key(key_of(fields)),
        "certificates" => {
            Signer::of_certificates(text_of(fields, "cert"), text_of(fields, "certChain"))
        }
        _ => Signer::IssuedBy(text_of(fields, "roots")),
    };
    let rekor = fields.at(&["rekor"]);
    let ctlog = fields.at(&["ctlog"]);
    let access = RegistryAccess::read(settings.at(&["imageRegistryCredentials"]));
    let check = SignatureCheck {
        hash: hash_of(entry),
        repository: text_of(entry, "repository").or_else(|| text_of(settings, "repository")),
        trust: Trust {
            ignore_log: is_set(rekor, "ignoreTlog"),
            // Kyverno never checks the SCT of a bundle.
            ignore_sct: is_bundle || is_set(ctlog, "ignoreSCT"),
            log_key: text_of(rekor, "pubkey"),
            certificate_log_key: text_of(ctlog, "pubkey"),
            timestamp_chain: text_of(ctlog, "tsaCertChain"),
            ..Trust::default()
        },
        ..SignatureCheck::new(format, signer, access)
    };
    let identities = match kind {
        "keyless" => vec![Identity::read(fields, !is_bundle)],
        _ => Vec::new(),
    };
    Attestor {
        check,
        identities,
        extensions: fields.at(&["additionalExtensions"]),
        annotations: match entry.at(&["annotations"]) {
            Value::Null => settings.at(&["annotations"]),
            own => own,
        },
    }
}

/// Returns the set that the deprecated `key`, `issuer`, `subject` and `roots` stand for, if an item
/// of `verifyImages` has them.
pub(super) fn deprecated_set<'a>(arena: &'a Arena, settings: Value<'a>) -> Option<Value<'a>> {
    let entry = match settings.str_at(&["key"]) {
        "" if settings.str_at(&["issuer"]).is_empty() => return None,
        "" => arena.with(Value::Null, &["keyless"], settings),
        key => arena.with(Value::Null, &["keys", "publicKeys"], Value::Str(key)),
    };
    Some(arena.map(&[("entries", arena.list(&[entry]))]))
}
