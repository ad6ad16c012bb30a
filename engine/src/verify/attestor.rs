//! Decides whether the signatures of an image satisfy one attestor.

use super::{ImageName, SignatureCheck, SignatureFormat, is_set};
use crate::go::{regex, wildcard};
use crate::policy::Run;
use crate::schema::kinds::CONTAINER_LISTS;
use crate::{LookupError, Mode, Query, Value};

const NO_REGISTRY: &str = "the image must be read from its registry, and there is none to ask";

/// The names by which policies know the extensions of Fulcio's certificates, in the order of the
/// last number of their OIDs, from 1.
const EXTENSION_NAMES: [&str; 6] = [
    "oidcIssuer",
    "githubWorkflowTrigger",
    "githubWorkflowSha",
    "githubWorkflowName",
    "githubWorkflowRepository",
    "githubWorkflowRef",
];
const EXTENSION_OID: &str = "1.3.6.1.4.1.57264.1.";

/// Why an image is not known to be signed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum VerifyError<'a> {
    /// It is not signed as the policy wants.
    Invalid(&'a str),
    /// We could not find out.
    Unknown(&'a str),
}

impl<'a> VerifyError<'a> {
    pub(crate) fn of_lookup(run: &Run<'a>, error: LookupError) -> Self {
        match error {
            LookupError::Offline => VerifyError::Unknown(NO_REGISTRY),
            LookupError::Unavailable(cause) => VerifyError::Unknown(run.arena.str(&cause)),
            other => VerifyError::Invalid(run.arena.format(format_args!("{other}"))),
        }
    }
}

/// One party whose signature a policy wants.
pub(crate) struct Attestor<'a> {
    pub(crate) check: SignatureCheck,
    /// The certificate must have one of these, unless there are none.
    pub(crate) identities: Vec<Identity<'a>>,
    /// A map of the extensions that the certificate must have.
    pub(crate) extensions: Value<'a>,
    /// A map of the annotations that the signature must have.
    pub(crate) annotations: Value<'a>,
}

/// Whom a certificate must be for, and who must have vouched for them.
pub(crate) struct Identity<'a> {
    subject: NamePattern<'a>,
    issuer: NamePattern<'a>,
}

/// What a name in a certificate must look like. An empty part allows any name.
struct NamePattern<'a> {
    text: &'a str,
    has_wildcards: bool,
    regex: &'a str,
}

impl<'a> Identity<'a> {
    /// Reads `subject`, `issuer` and their `RegExp` forms.
    pub(crate) fn read(fields: Value<'a>, has_wildcards: bool) -> Self {
        let pattern = |text, regex| NamePattern {
            text: fields.str_at(&[text]),
            has_wildcards,
            regex: fields.str_at(&[regex]),
        };
        Identity {
            subject: pattern("subject", "subjectRegExp"),
            issuer: pattern("issuer", "issuerRegExp"),
        }
    }

    /// Whether it restricts both the subject and the issuer.
    fn is_complete(&self) -> bool {
        !self.subject.is_empty() && !self.issuer.is_empty()
    }

    fn mismatch(&self, signature: Value<'_>) -> Option<String> {
        let subject = self.subject.mismatch("subject", signature);
        subject.or_else(|| self.issuer.mismatch("issuer", signature))
    }
}

impl NamePattern<'_> {
    fn is_empty(&self) -> bool {
        self.text.is_empty() && self.regex.is_empty()
    }

    /// Says how the signature's `field` differs from this, if it does.
    fn mismatch(&self, field: &str, signature: Value<'_>) -> Option<String> {
        let found = signature.str_at(&[field]);
        let differs = |wanted| format!("{field} mismatch: expected {wanted}, received {found}");
        let has_text = self.text.is_empty()
            || self.text == found
            || (self.has_wildcards && wildcard::matches(self.text, found));
        if !has_text {
            return Some(differs(self.text));
        }
        match regex::cached(self.regex) {
            Ok(regex) if regex.is_match(found) => None,
            Ok(_) => Some(differs(self.regex)),
            Err(_) => Some(format!("invalid regexp for {field}: {}", self.regex)),
        }
    }
}

impl<'a> Attestor<'a> {
    /// Makes an attestor that any signature satisfies which passes `check`.
    pub(crate) fn new(check: SignatureCheck) -> Self {
        Attestor {
            check,
            identities: Vec::new(),
            extensions: Value::Null,
            annotations: Value::Null,
        }
    }

    /// Verifies the signatures of `image`, which names a digest, or its attestations of one type.
    /// Returns the statement of each that satisfies this attestor: at least one.
    pub(crate) fn verify(
        &self,
        run: &Run<'a>,
        image: &str,
        attestation: Option<&str>,
    ) -> Result<Vec<Value<'a>>, VerifyError<'a>> {
        let query = Query::ImageSignatures {
            image,
            attestation,
            check: &self.check,
        };
        let answer = run
            .fetch(&query)
            .map_err(|error| VerifyError::of_lookup(run, error))?;
        let mut statements = Vec::new();
        let mut reasons = Vec::new();
        let mut unknown = None;
        // The sound signatures of others, and those that may be sound.
        let mut strangers = Vec::new();
        for &signature in answer.items() {
            let doubt = signature.at(&["unknown"]).as_str();
            let reason = if let Some(reason) = signature.at(&["invalid"]).as_str() {
                reason.to_owned()
            } else if let Some(reason) = self.mismatch(signature) {
                strangers.push(doubt);
                reason
            } else {
                unknown = doubt.or(unknown);
                statements.extend(doubt.is_none().then(|| signature.at(&["statement"])));
                continue;
            };
            if !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        if attestation.is_some() && self.refuses_attestations_of_others() {
            if strangers.contains(&None) {
                statements.clear();
                unknown = None;
            } else if !statements.is_empty() {
                unknown = unknown.or(strangers.pop().flatten());
            }
        }
        // One signature is enough, but every attestation counts, since each must meet conditions.
        if let Some(cause) = unknown
            && (statements.is_empty() || attestation.is_some())
        {
            return Err(VerifyError::Unknown(cause));
        }
        if !statements.is_empty() {
            return Ok(statements);
        }
        let message = match (attestation, reasons.is_empty()) {
            (None, true) => "no signatures found".to_owned(),
            (None, false) => format!("no matching signatures: {}", reasons.join("; ")),
            (Some(wanted), true) => format!("attestations not found for predicate type {wanted}"),
            (Some(_), false) => format!("no matching attestations: {}", reasons.join("; ")),
        };
        Err(VerifyError::Invalid(run.arena.str(&message)))
    }

    /// Whether a sound attestation by somebody else fails the image, even beside one of this
    /// attestor's. It does in `verifyImages`, for cosign's older form.
    fn refuses_attestations_of_others(&self) -> bool {
        matches!(
            self.check.format,
            SignatureFormat::Cosign | SignatureFormat::CosignReferrers
        )
    }

    /// Says why a sound signature is not this attestor's, if it is not.
    fn mismatch(&self, signature: Value<'_>) -> Option<String> {
        // Kyverno lets a part that is left out match anything only in the older form.
        if is_set(signature, "isBundle") && !self.identities.iter().all(Identity::is_complete) {
            return Some("to verify a bundle, name both a subject and an issuer".to_owned());
        }
        let identities = self.identities.iter();
        let mismatches: Option<Vec<String>> = identities.map(|it| it.mismatch(signature)).collect();
        if let Some(mismatches) = mismatches.filter(|all| !all.is_empty()) {
            return Some(mismatches.join("; "));
        }
        for (name, wanted) in self.extensions.entries() {
            let wanted = wanted.as_str().unwrap_or_default();
            let found = signature.at(&["extensions", &extension_oid(name)]).as_str();
            if !found.is_some_and(|found| wildcard::matches(wanted, found)) {
                let found = found.unwrap_or_default();
                return Some(format!(
                    "extension mismatch: expected {wanted} for key {name}, received {found}"
                ));
            }
        }
        for (key, wanted) in self.annotations.entries() {
            let found = signature.at(&["annotations", key]);
            if found != *wanted {
                return Some(format!(
                    "annotations mismatch: {found} does not match expected value {wanted} for key {key}"
                ));
            }
        }
        None
    }
}

/// Returns the OID of an extension that a policy names by its OID or by its name.
fn extension_oid(name: &str) -> String {
    match EXTENSION_NAMES.iter().position(|known| *known == name) {
        Some(index) => format!("{EXTENSION_OID}{}", index + 1),
        None => name.to_owned(),
    }
}

/// An image with the digest that it has now.
#[derive(Clone, Copy)]
pub(crate) struct Resolved<'a> {
    pub(crate) digest: &'a str,
    /// `REGISTRY/REPOSITORY@DIGEST`, which is the same for every tag of the image.
    pub(crate) image: &'a str,
}

/// Finds the digest that `reference` names. One that holds a digest needs no registry.
pub(crate) fn resolve<'a>(
    run: &Run<'a>,
    reference: &str,
    access: &super::RegistryAccess,
) -> Result<Resolved<'a>, VerifyError<'a>> {
    let arena = run.arena;
    let name = ImageName::parse(reference).ok_or_else(|| {
        VerifyError::Invalid(arena.format(format_args!("invalid image '{reference}'")))
    })?;
    let digest = match &name.digest {
        Some(digest) => arena.str(digest),
        None => {
            let query = Query::ImageDigest {
                reference,
                access,
                running: running_digest(run, &name),
            };
            run.fetch(&query)
                .map_err(|error| VerifyError::of_lookup(run, error))?
                .str_at(&["digest"])
        }
    };
    Ok(Resolved {
        digest,
        image: arena.str(&name.with_digest(digest)),
    })
}

/// The digest that a cluster's Pod runs for an image, if its status says.
fn running_digest<'a>(run: &Run<'a>, name: &ImageName) -> Option<&'a str> {
    if run.request.mode != Mode::Live || run.request.resource_type.kind != "Pod" {
        return None;
    }
    let pod = run.object;
    let container = CONTAINER_LISTS
        .iter()
        .flat_map(|list| pod.at(&["spec", list]).items())
        .find(|it| ImageName::parse(it.str_at(&["image"])).as_ref() == Some(name))?;
    let status = [
        "containerStatuses",
        "initContainerStatuses",
        "ephemeralContainerStatuses",
    ]
    .iter()
    .flat_map(|list| pod.at(&["status", list]).items())
    .find(|status| status.at(&["name"]) == container.at(&["name"]))?;
    // Without `@` it is the digest of the configuration, which no tag names.
    let (_, digest) = status.str_at(&["imageID"]).split_once('@')?;
    Some(digest)
}
