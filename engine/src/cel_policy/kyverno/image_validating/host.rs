//! The variables and functions that only an ImageValidatingPolicy has.

use std::cell::RefCell;

use super::selection::SelectedImage;
use super::{ImageValidating, not_read};
use crate::cel::{Error, Global, Host, ImageFunctions};
use crate::cel_policy::kyverno::Job;
use crate::explain::ReasonLog;
use crate::verify::{
    Attestor, ImageStatus, SignatureCheck, SignatureFormat, Signer, VerifyError, resolve,
};
use crate::{Arena, LookupError, Query, Value};

/// What the validations see while they judge one object.
pub(super) struct ImageHost<'h, 'a> {
    policy: &'a ImageValidating,
    job: &'h Job<'h, 'a>,
    images: &'h [SelectedImage<'a>],
    /// The attestations that were verified so far, for `extractPayload`.
    payloads: RefCell<Vec<Payload<'a>>>,
}

struct Payload<'a> {
    image: &'a str,
    attestation: &'a str,
    content: Value<'a>,
}

/// One item of `attestations`.
#[derive(Clone, Copy)]
struct Attestation<'a> {
    name: &'a str,
    /// A predicate type, or a referrer's artifact type.
    wanted_type: &'a str,
    is_referrer: bool,
}

impl<'a> Attestation<'a> {
    /// What `extractPayload` gives: a whole in-toto statement, or a referrer's content.
    fn payload_of(self, statement: Value<'a>) -> Value<'a> {
        if self.is_referrer {
            statement.at(&["predicate"])
        } else {
            statement
        }
    }
}

impl<'h, 'a> ImageHost<'h, 'a> {
    pub(super) fn new(
        policy: &'a ImageValidating,
        job: &'h Job<'h, 'a>,
        images: &'h [SelectedImage<'a>],
    ) -> Self {
        ImageHost {
            policy,
            job,
            images,
            payloads: RefCell::default(),
        }
    }

    fn arena(&self) -> &'a Arena {
        self.job.subject.run.arena
    }

    fn attestation(&self, name: &'a str) -> Result<Attestation<'a>, Error<'a>> {
        let mut all = self.policy.attestations.value().items().iter();
        let Some(found) = all.find(|it| it.str_at(&["name"]) == name) else {
            let message = format_args!("attestation not found in policy: {name}");
            return Err(Error::Failed(self.arena().format(message)));
        };
        let is_referrer = found.at(&["intoto"]).is_null();
        let kind = if is_referrer { "referrer" } else { "intoto" };
        Ok(Attestation {
            name,
            wanted_type: found.str_at(&[kind, "type"]),
            is_referrer,
        })
    }

    /// Finds the attestor that an item of the variable `attestors` stands for.
    fn attestor(&self, value: Value<'a>) -> Result<Attestor<'a>, Error<'a>> {
        let mut all = self.policy.attestors.iter();
        let found = all.find(|known| known.written() == value);
        let found = found.ok_or(Error::Failed("an attestor must be one of `attestors`"))?;
        found.evaluate(self.job, &self.policy.access)
    }

    /// Returns an image as the object has it, before it was pinned.
    fn original(&self, image: &'a str) -> &'a str {
        let known = self.images.iter().find(|known| known.reference == image);
        known.map_or(image, |known| known.original)
    }

    /// Returns the image by its digest.
    fn resolve(&self, image: &str) -> Result<&'a str, Error<'a>> {
        let run = self.job.subject.run;
        let resolved = resolve(run, image, &self.policy.access);
        Ok(resolved.map_err(|error| not_read(run, error))?.image)
    }

    /// Counts the attestors that signed an image, or an attestation of it.
    fn count(
        &self,
        image: &'a str,
        attestation: Option<Attestation<'a>>,
        attestors: &[Value<'a>],
    ) -> Result<usize, Error<'a>> {
        let by_digest = self.resolve(image)?;
        let mut count = 0;
        for value in attestors {
            let attestor = self.attestor(*value)?;
            let is_notary = attestor.check.format == SignatureFormat::Notary;
            match attestation.map(|attestation| attestation.is_referrer) {
                Some(false) if is_notary => {
                    return Err(Error::Failed(
                        "notary verifier only supports oci 1.1 referrers as attestations",
                    ));
                }
                // Cosign signs only in-toto statements.
                Some(true) if !is_notary => continue,
                _ => {}
            }
            let wanted_type = attestation.map(|attestation| attestation.wanted_type);
            let statements = match attestor.verify(self.job.subject.run, by_digest, wanted_type) {
                Ok(statements) => statements,
                Err(VerifyError::Invalid(_)) => continue,
                Err(VerifyError::Unknown(cause)) => return Err(Error::Unchecked(cause)),
            };
            count += 1;
            if let (Some(attestation), Some(statement)) = (attestation, statements.last()) {
                self.payloads.borrow_mut().push(Payload {
                    image,
                    attestation: attestation.name,
                    content: attestation.payload_of(*statement),
                });
            }
        }
        Ok(count)
    }
}

impl<'a> Host<'a> for ImageHost<'_, 'a> {
    fn global(&self, global: Global) -> Result<Value<'a>, Error<'a>> {
        let arena = self.arena();
        Ok(match global {
            Global::Images => self.policy.selection.variable(self.job, self.images),
            Global::Attestors => {
                let all = self.policy.attestors.iter().map(|it| it.written());
                arena.map(arena.collect(all.map(|it| (it.str_at(&["name"]), it))))
            }
            Global::Attestations => {
                let all = self.policy.attestations.value().items().iter();
                arena.map(arena.collect(all.map(|it| (it.str_at(&["name"]), it.at(&["name"])))))
            }
            other => self.job.subject.global(other)?,
        })
    }

    fn fetch(&self, query: &Query<'_>) -> Result<Value<'a>, LookupError> {
        self.job.subject.fetch(query)
    }

    fn namespace(&self) -> Option<&'a str> {
        self.job.subject.namespace()
    }

    fn reasons(&self) -> Option<&'a ReasonLog> {
        self.job.subject.reasons()
    }

    fn image_functions(&self) -> Option<&dyn ImageFunctions<'a>> {
        Some(self)
    }
}

impl<'a> ImageFunctions<'a> for ImageHost<'_, 'a> {
    fn verify(
        &self,
        image: &'a str,
        attestation: Option<&'a str>,
        attestors: &[Value<'a>],
    ) -> Result<usize, Error<'a>> {
        let original = self.original(image);
        if !self.policy.selection.matches(self.job, original)? {
            return Ok(0);
        }
        let attestation = attestation.map(|name| self.attestation(name)).transpose()?;
        let count = self.count(image, attestation, attestors);
        let status = match count {
            Ok(0) | Err(Error::Failed(_)) => ImageStatus::Failed,
            Ok(_) => ImageStatus::Verified,
            Err(Error::Unchecked(cause)) => ImageStatus::Unknown(cause),
        };
        let ledger = &self.job.subject.run.images;
        ledger.record(self.job.rule, original, status);
        count
    }

    fn payload(&self, image: &'a str, name: &'a str) -> Result<Value<'a>, Error<'a>> {
        let run = self.job.subject.run;
        let attestation = self.attestation(name)?;
        let payloads = self.payloads.borrow();
        let is_wanted = |it: &&Payload<'a>| it.image == image && it.attestation == name;
        if let Some(payload) = payloads.iter().rfind(is_wanted) {
            return Ok(payload.content);
        }
        let by_digest = self.resolve(image)?;
        if !attestation.is_referrer {
            // The verification that should have come first may be one that we could not do.
            return Err(match run.images.unknown_cause(self.original(image)) {
                Some(cause) => Error::Unchecked(cause),
                None => Error::Failed(
                    "failed to get payload: intoto attestation payload cannot be fetch before verifying intoto attestation",
                ),
            });
        }
        let access = self.policy.access.clone();
        let check = SignatureCheck::new(SignatureFormat::Notary, Signer::Unsigned, access);
        let statements = Attestor::new(check).verify(run, by_digest, Some(attestation.wanted_type));
        let statements = statements.map_err(|error| not_read(run, error))?;
        Ok(attestation.payload_of(statements.last().copied().unwrap_or_default()))
    }

    fn data(&self, image: &'a str) -> Result<Value<'a>, Error<'a>> {
        let run = self.job.subject.run;
        let data = run.fetch(&self.policy.access.data_query(image));
        let data = data.map_err(|error| not_read(run, VerifyError::of_lookup(run, error)))?;
        Ok(with_go_names(run.arena, data, GO_STRUCT_DEPTH))
    }
}

/// How many levels of an image's data are Go structs whose fields JSON names in lower case.
const GO_STRUCT_DEPTH: usize = 2;

/// Adds each field again under its name in Go, such as `ConfigData.OS`, which Kyverno 1.17 uses.
fn with_go_names<'a>(arena: &'a Arena, value: Value<'a>, depth: usize) -> Value<'a> {
    if depth == 0 || value.as_map().is_none() {
        return value;
    }
    let mut entries = value.entries().to_vec();
    for &(key, child) in value.entries() {
        let mut name = match key {
            "os" => "OS".to_owned(),
            "rootfs" => "RootFS".to_owned(),
            other => other.to_owned(),
        };
        if let Some(first) = name.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        entries.push((arena.str(&name), with_go_names(arena, child, depth - 1)));
    }
    arena.map(&entries)
}
