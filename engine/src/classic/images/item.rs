//! One item of `verifyImages`: which images it is for, and how each is verified.

use std::cell::RefCell;

use super::attestors::{self, AttestorSet, TEXT_FIELDS, attestor_of, deprecated_set};
use crate::classic::condition::Conditions;
use crate::classic::error::{Attempt, RuleError, catch};
use crate::classic::template::{Scope, Template, Text};
use crate::go::wildcard;
use crate::policy::{Node, Parsed, Run};
use crate::verify::{RegistryAccess, VerifyError, check_types, resolve, text_of};
use crate::{Arena, Value};

const FIELDS: &str = "type imageReferences skipImageReferences attestors attestations validate \
    repository cosignOCI11 mutateDigest verifyDigest required useCache failureAction \
    imageRegistryCredentials image key roots subject issuer annotations additionalExtensions";

/// The type of attestation whose `Data` is a string that may hold JSON.
const CUSTOM_ATTESTATION: &str = "https://cosign.sigstore.dev/attestation/v1";

pub(super) struct Item {
    references: Vec<Text>,
    skipped: Vec<Text>,
    /// The item without its conditions, whose variables have values only once a statement is read.
    settings: Template,
    /// The conditions of each attestation.
    conditions: Vec<Vec<Conditions>>,
    deny: Option<Conditions>,
    deny_message: Text,
    /// Whether it has any attestor or attestation.
    pub(super) checks_signatures: bool,
    pub(super) pins_digest: bool,
    pub(super) wants_digest: bool,
    pub(super) is_required: bool,
}

impl Item {
    pub(super) fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields(FIELDS)?;
        let types = [("Cosign", ()), ("SigstoreBundle", ()), ("Notary", ())];
        node.field("type").one_of(&types)?;
        node.field("imageRegistryCredentials")
            .expect_fields("allowInsecureRegistry providers secrets")?;
        attestors::check_fields(&node.field("attestors"))?;
        let conditions = node.field("attestations").each(|attestation| {
            attestation.expect_fields("name type predicateType attestors conditions")?;
            attestors::check_fields(&attestation.field("attestors"))?;
            attestation.field("conditions").each(Conditions::read)
        })?;
        let mut references = node.field("imageReferences").each(Text::read)?;
        if let Some(image) = node.optional("image") {
            references.push(Text::read(&image)?);
        }
        if references.is_empty() {
            return Err(node.error("name the images to verify in `imageReferences`"));
        }
        let validate = node.field("validate");
        validate.expect_fields("message deny")?;
        let deny = validate.optional("deny");
        let arena = Arena::new();
        let settings = node.with_value(without_conditions(&arena, node.value()));
        check_types(&settings, TEXT_FIELDS)?;
        let is_on = |key| Ok(node.field(key).bool()?.unwrap_or(true));
        Ok(Item {
            references,
            skipped: node.field("skipImageReferences").each(Text::read)?,
            settings: Template::read(&settings)?,
            checks_signatures: !conditions.is_empty()
                || !node.field("attestors").list().is_empty()
                || deprecated_set(&arena, node.value()).is_some(),
            conditions,
            deny: deny
                .map(|deny| Conditions::read(&deny.field("conditions")))
                .transpose()?,
            deny_message: Text::read(&validate.field("message"))?,
            pins_digest: is_on("mutateDigest")?,
            wants_digest: is_on("verifyDigest")?,
            is_required: is_on("required")?,
        })
    }

    /// Whether `imageReferences` has the image.
    pub(super) fn matches<'a>(&'a self, scope: Scope<'a>, image: &str) -> Attempt<'a, bool> {
        any_matches(&self.references, scope, image)
    }

    /// Whether `skipImageReferences` has the image.
    pub(super) fn skips<'a>(&'a self, scope: Scope<'a>, image: &str) -> Attempt<'a, bool> {
        any_matches(&self.skipped, scope, image)
    }

    /// Substitutes the item's variables for one object.
    pub(super) fn prepare<'r, 'a>(
        &'a self,
        run: &'r Run<'a>,
        scope: Scope<'a>,
    ) -> Attempt<'a, Verifier<'r, 'a>> {
        let settings = self
            .settings
            .render(scope)
            .map_err(not_substituted(scope))?;
        // A variable may have put a list or a map in the place of a string.
        if self.settings.constant().is_none()
            && let Err(error) = check_types(&Node::root(settings, &RefCell::default()), TEXT_FIELDS)
        {
            return Err(not_substituted(scope)(RuleError::error(run.arena, error)));
        }
        Ok(Verifier {
            item: self,
            run,
            settings,
            access: RegistryAccess::read(settings.at(&["imageRegistryCredentials"])),
        })
    }
}

fn without_conditions<'a>(arena: &'a Arena, item: Value<'a>) -> Value<'a> {
    let attestations = item.at(&["attestations"]).items().iter();
    let attestations = attestations.map(|it| arena.with(*it, &["conditions"], Value::Null));
    let item = arena.with(item, &["validate"], Value::Null);
    arena.with(
        item,
        &["attestations"],
        Value::List(arena.collect(attestations)),
    )
}

fn any_matches<'a>(patterns: &'a [Text], scope: Scope<'a>, image: &str) -> Attempt<'a, bool> {
    for pattern in patterns {
        let pattern = pattern.render_str(scope).map_err(not_substituted(scope))?;
        if wildcard::matches(pattern, image) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn not_substituted<'a>(scope: Scope<'a>) -> impl Fn(RuleError<'a>) -> RuleError<'a> {
    move |error| error.during(scope.arena(), "failed to substitute variables")
}

/// An item whose variables have their values.
pub(super) struct Verifier<'r, 'a> {
    item: &'a Item,
    run: &'r Run<'a>,
    settings: Value<'a>,
    pub(super) access: RegistryAccess,
}

impl<'a> Verifier<'_, 'a> {
    /// Verifies one image's signatures and attestations, and returns the message of a pass.
    pub(super) fn verify(
        &self,
        scope: Scope<'a>,
        rule_name: &str,
        reference: &str,
    ) -> Result<&'a str, VerifyError<'a>> {
        let arena = self.run.arena;
        let failed = |reason: &str| {
            VerifyError::Invalid(
                arena.format(format_args!("failed to verify image {reference}: {reason}")),
            )
        };
        let image = match resolve(self.run, reference, &self.access) {
            Err(VerifyError::Invalid(reason)) => return Err(failed(reason)),
            resolved => resolved?.image,
        };
        let attestations = self.settings.at(&["attestations"]).items();
        let mut sets = self.settings.at(&["attestors"]).items().to_vec();
        if attestations.is_empty() {
            sets.extend(deprecated_set(arena, self.settings));
        }
        // A set that surely fails decides, whatever is unknown of another.
        let mut unknown = None;
        for (index, set) in sets.into_iter().enumerate() {
            let path = format!(".attestors[{index}]");
            let outcome = AttestorSet::read(arena, set).check(arena, &path, &mut |entry| {
                let attestor = attestor_of(entry, self.settings);
                attestor.verify(self.run, image, None).map(drop)
            });
            if let Err(shortfall) = outcome {
                let reason = || failed(&shortfall.reasons.join("; "));
                unknown = Some(shortfall.unknown.ok_or_else(reason)?);
            }
        }
        let mut with_predicates = scope;
        for (index, attestation) in attestations.iter().enumerate() {
            match self.verify_attestation(scope, image, index, *attestation) {
                Ok(predicate) => match attestation.str_at(&["name"]) {
                    "" => {}
                    name => with_predicates = with_predicates.bind(name, predicate),
                },
                Err(VerifyError::Unknown(cause)) => unknown = Some(cause),
                Err(invalid) => return Err(invalid),
            }
        }
        if let Some(cause) = unknown {
            return Err(VerifyError::Unknown(cause));
        }
        if attestations.is_empty() {
            return Ok(arena.format(format_args!("verified image signatures for {reference}")));
        }
        let Some(deny) = &self.item.deny else {
            return Ok(arena.format(format_args!("verified image attestations for {reference}")));
        };
        self.check_deny(deny, with_predicates)?;
        Ok(arena.format(format_args!(
            "verifyImages validation is passed in {rule_name} rule"
        )))
    }

    /// Verifies the attestation at `index`, and returns the predicate of its first statement.
    fn verify_attestation(
        &self,
        scope: Scope<'a>,
        image: &str,
        index: usize,
        attestation: Value<'a>,
    ) -> Result<Value<'a>, VerifyError<'a>> {
        let arena = self.run.arena;
        let path = format!(".attestations[{index}]");
        let wanted = text_of(attestation, "type").or_else(|| text_of(attestation, "predicateType"));
        let wanted = wanted.ok_or_else(|| {
            VerifyError::Invalid(arena.format(format_args!("{path}: missing type")))
        })?;
        let conditions = self
            .item
            .conditions
            .get(index)
            .map_or(&[][..], Vec::as_slice);
        let mut first_predicate = None;
        let mut test = |entry| -> Result<(), VerifyError<'a>> {
            let attestor = attestor_of(entry, self.settings);
            for statement in attestor.verify(self.run, image, Some(&wanted))? {
                let predicate = predicate_of(arena, statement);
                first_predicate.get_or_insert(predicate);
                if let Some(reason) = unmet(conditions, scope, predicate)? {
                    return Err(VerifyError::Invalid(arena.format(format_args!(
                        "attestation checks failed for {image} and predicate {wanted}: {reason}"
                    ))));
                }
            }
            Ok(())
        };
        let mut unknown = None;
        for (index, set) in self.sets_of(attestation).into_iter().enumerate() {
            let set = AttestorSet::read(arena, set);
            let path = format!("{path}.attestors[{index}]");
            let Err(shortfall) = set.check(arena, &path, &mut test) else {
                continue;
            };
            unknown = Some(shortfall.unknown.ok_or_else(|| {
                VerifyError::Invalid(arena.format(format_args!(
                    "image attestations verification failed, verifiedCount: {}, requiredCount: {}, error: {}",
                    shortfall.verified,
                    set.required,
                    shortfall.reasons.join("; ")
                )))
            })?);
        }
        match unknown {
            Some(cause) => Err(VerifyError::Unknown(cause)),
            None => Ok(first_predicate.unwrap_or_default()),
        }
    }

    /// The attestor sets of an attestation. Without any, every keyless signer counts.
    fn sets_of(&self, attestation: Value<'a>) -> Vec<Value<'a>> {
        let arena = self.run.arena;
        let mut sets = attestation.at(&["attestors"]).items().to_vec();
        sets.extend(deprecated_set(arena, self.settings));
        if sets.is_empty() {
            let keys = ["keyless", "ctlog", "ignoreSCT"];
            let anyone = arena.with(Value::Null, &keys, Value::Bool(true));
            sets.push(arena.map(&[("entries", arena.list(&[anyone]))]));
        }
        sets
    }

    /// Applies `validate.deny`, in a scope that has the predicates of the named attestations.
    fn check_deny(&self, deny: &'a Conditions, scope: Scope<'a>) -> Result<(), VerifyError<'a>> {
        let decision = deny.evaluate(scope).map_err(as_verify_error)?;
        if !decision.holds {
            return Ok(());
        }
        let message = catch(self.item.deny_message.render_str(scope)).map_err(as_verify_error)?;
        let mut parts = vec![message.unwrap_or_default(), decision.message];
        parts.retain(|part| !part.is_empty());
        Err(VerifyError::Invalid(self.run.arena.format(format_args!(
            "validation in verifyImages failed: {}",
            parts.join("; ")
        ))))
    }
}

fn predicate_of<'a>(arena: &'a Arena, statement: Value<'a>) -> Value<'a> {
    let predicate = statement.at(&["predicate"]);
    if statement.str_at(&["predicateType"]) != CUSTOM_ATTESTATION {
        return predicate;
    }
    match Value::from_json(arena, predicate.str_at(&["Data"])) {
        Ok(data @ Value::Map(_)) => arena.with(predicate, &["Data"], data),
        _ => predicate,
    }
}

/// Returns the message of the first condition that a predicate does not meet. Each field of the
/// predicate is a variable.
fn unmet<'a>(
    conditions: &'a [Conditions],
    scope: Scope<'a>,
    predicate: Value<'a>,
) -> Result<Option<&'a str>, VerifyError<'a>> {
    let arena = scope.arena();
    let mut scope = scope;
    for (key, value) in predicate.entries() {
        scope = scope.bind(arena.format(format_args!("\"{key}\"")), *value);
    }
    for block in conditions {
        let decision = block.evaluate(scope).map_err(as_verify_error)?;
        if !decision.holds {
            return Ok(Some(decision.message));
        }
    }
    Ok(None)
}

/// A condition that cannot be evaluated fails the image, as it does in Kyverno.
fn as_verify_error(error: RuleError<'_>) -> VerifyError<'_> {
    match error {
        RuleError::Error(reason) => VerifyError::Invalid(reason),
        RuleError::Unchecked(cause) => VerifyError::Unknown(cause),
    }
}
