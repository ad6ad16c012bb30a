//! `validate.manifests`: an object carries a signed copy of its own manifest, in annotations.

mod difference;

use std::io::Read;

use flate2::read::GzDecoder;

use super::error::{Attempt, RuleError};
use super::images::attestors::{self, AttestorSet, hash_of, key_of};
use super::template::{Scope, Template};
use crate::go::base64;
use crate::policy::{Node, Parsed, Run};
use crate::verify::{VerifyError, is_set, secrets_named_in, text_of};
use crate::{Arena, Need, Outcome, Query, RuleInfo, Value, Verdict, yaml};

const DEFAULT_DOMAIN: &str = "cosign.sigstore.dev";
/// The most that a signed message may unpack to.
const MAX_UNPACKED_BYTES: u64 = 16 << 20;

const ONLY_KEYS: &str = "`validate.manifests` is supported only with `keys`, and without \
    `repository`; check this rule with Kyverno itself, or leave its policy out";
const NO_DRY_RUN: &str = "an object differs from its signed manifest, and the `dryRun` that could \
    explain it is not supported; name the fields that the API server adds in `ignoreFields`";

/// A rule's `validate.manifests`.
pub(super) struct ManifestVerification {
    settings: Template,
    pub(super) needs: Vec<Need>,
}

impl ManifestVerification {
    pub(super) fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields("attestors annotationDomain ignoreFields repository dryRun")?;
        let sets = node.field("attestors");
        if sets.items()?.is_empty() {
            return Err(node.error("name who must have signed in `attestors`"));
        }
        attestors::check_fields(&sets)?;
        Ok(ManifestVerification {
            settings: Template::read(node)?,
            needs: secrets_named_in(node.value()),
        })
    }

    pub(super) fn evaluate<'a>(
        &'a self,
        rule: &'a RuleInfo,
        run: &Run<'a>,
        scope: Scope<'a>,
    ) -> Attempt<'a, Verdict<'a>> {
        let arena = run.arena;
        let settings = self.settings.render(scope)?;
        let mut check = ManifestCheck {
            run,
            settings,
            object: scope.object(),
            domain: text_of(settings, "annotationDomain").unwrap_or_else(|| DEFAULT_DOMAIN.into()),
            has_error: false,
        };
        let mut messages = Vec::new();
        for (index, set) in settings.at(&["attestors"]).items().iter().enumerate() {
            let set = AttestorSet::read(arena, *set);
            let required = set.required;
            check.has_error = false;
            let path = format!(".attestors[{index}]");
            let Err(shortfall) = set.check(arena, &path, &mut |entry| check.test(entry)) else {
                let signers = vec!["singed by a valid signer: "; required].join(",");
                messages.push(format!(
                    "manifest verification succeeded; verifiedCount {required}; requiredCount {required}; message {signers}"
                ));
                continue;
            };
            if let Some(cause) = shortfall.unknown {
                return Err(RuleError::Unchecked(cause));
            }
            let reasons = shortfall.reasons.join(",");
            if check.has_error {
                let error = RuleError::error(arena, reasons);
                return Err(error.during(arena, "error occurred during manifest verification"));
            }
            let message = arena.format(format_args!(
                "manifest verification failed; verifiedCount {}; requiredCount {required}; message {reasons}",
                shortfall.verified
            ));
            return Ok(Verdict::new(rule, Outcome::Fail, message));
        }
        let message = format!("verified manifest signatures; {}", messages.join(","));
        Ok(Verdict::new(rule, Outcome::Pass, arena.str(&message)))
    }
}

/// One rule's work on one object.
struct ManifestCheck<'r, 'a> {
    run: &'r Run<'a>,
    settings: Value<'a>,
    object: Value<'a>,
    /// What the names of the signature's annotations start with.
    domain: String,
    /// Whether an entry failed in a way that Kyverno calls an error, as a wrong signature is.
    has_error: bool,
}

impl<'a> ManifestCheck<'_, 'a> {
    /// Tests one entry of an attestor set.
    fn test(&mut self, entry: Value<'a>) -> Result<(), VerifyError<'a>> {
        let has_repository = |part| text_of(part, "repository").is_some();
        if entry.at(&["keys"]).is_null() || has_repository(entry) || has_repository(self.settings) {
            return Err(VerifyError::Unknown(ONLY_KEYS));
        }
        let annotations = self.object.at(&["metadata", "annotations"]);
        for (key, wanted) in entry.at(&["annotations"]).entries() {
            if annotations.at(&[key]) != *wanted {
                return Err(self.error(&format!("annotations mismatch for key {key}")));
            }
        }
        let Some(message) = text_of(annotations, &format!("{}/message", self.domain)) else {
            let reason = "YAML manifest not found for this resource: message not found";
            return Err(VerifyError::Invalid(reason));
        };
        let packed = base64::decode(&message).ok();
        let Some(signed) = packed.and_then(|packed| gunzip(&packed)) else {
            return Err(self.error("the signed message cannot be unpacked"));
        };
        self.verify_signature(entry, &signed)?;
        self.compare(&signed)
    }

    fn verify_signature(&mut self, entry: Value<'a>, signed: &[u8]) -> Result<(), VerifyError<'a>> {
        // Further signatures are in `signature_1`, `signature_2` and so on.
        let prefix = format!("{}/signature", self.domain);
        let annotations = self.object.at(&["metadata", "annotations"]).entries();
        let signatures: Vec<&str> = annotations
            .iter()
            .filter(|(name, _)| name.starts_with(&prefix))
            .filter_map(|(_, signature)| signature.as_str())
            .collect();
        if signatures.is_empty() {
            let reason = "failed to verify signature: signature not found";
            return Err(VerifyError::Invalid(reason));
        }
        let answer = self.run.fetch(&Query::Signature {
            message: signed,
            signatures: &signatures,
            key: &key_of(entry.at(&["keys"])),
            hash: hash_of(entry).as_deref(),
        });
        match answer.map_err(|error| VerifyError::of_lookup(self.run, error)) {
            Ok(Value::Bool(true)) => Ok(()),
            Ok(_) => Err(self.error("failed to verify signature: invalid signature")),
            Err(VerifyError::Invalid(reason)) => Err(self.error(reason)),
            Err(unknown) => Err(unknown),
        }
    }

    /// Compares the object with its manifest in the signed message.
    fn compare(&mut self, signed: &[u8]) -> Result<(), VerifyError<'a>> {
        let arena = self.run.arena;
        let is_own = |manifest: &Value<'_>| {
            let fields: [&[&str]; 2] = [&["kind"], &["metadata", "name"]];
            fields
                .iter()
                .all(|keys| manifest.at(keys) == self.object.at(keys))
        };
        let ignored = difference::ignored_fields(self.object, self.settings, &self.domain);
        let manifests = manifests_in(arena, signed).into_iter().filter(is_own);
        let closest = manifests
            .map(|manifest| difference::fields(manifest, self.object, &ignored))
            .min_by_key(Vec::len);
        match closest {
            None => Err(VerifyError::Invalid(
                "failed to verify signature. the signed message has no manifest of this resource",
            )),
            Some(fields) if fields.is_empty() => Ok(()),
            Some(_) if is_set(self.settings.at(&["dryRun"]), "enable") => {
                Err(VerifyError::Unknown(NO_DRY_RUN))
            }
            Some(fields) => Err(VerifyError::Invalid(arena.format(format_args!(
                "failed to verify signature. diff found; {}",
                fields.join(", ")
            )))),
        }
    }

    fn error(&mut self, reason: &str) -> VerifyError<'a> {
        self.has_error = true;
        VerifyError::Invalid(self.run.arena.str(reason))
    }
}

/// Unpacks gzip. Returns `None` for anything else, and for what is too large.
fn gunzip(packed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut reader = GzDecoder::new(packed).take(MAX_UNPACKED_BYTES);
    reader.read_to_end(&mut bytes).ok()?;
    (reader.limit() > 0).then_some(bytes)
}

/// Reads the manifests of a signed message, which is YAML or a tar.gz of YAML files.
fn manifests_in<'a>(arena: &'a Arena, signed: &[u8]) -> Vec<Value<'a>> {
    let mut files = Vec::new();
    match gunzip(signed) {
        Some(archive) => {
            let mut archive = tar::Archive::new(archive.as_slice());
            for entry in archive.entries().into_iter().flatten().flatten() {
                files.extend(std::io::read_to_string(entry.take(MAX_UNPACKED_BYTES)));
            }
        }
        None => files.push(String::from_utf8_lossy(signed).into_owned()),
    }
    let mut manifests = Vec::new();
    for file in &files {
        let stream = arena.str(file);
        for range in yaml::documents(stream) {
            manifests.extend(yaml::read(arena, &stream[range]));
        }
    }
    manifests
}
