//! ImageValidatingPolicy: a ValidatingPolicy whose expressions can verify images.

mod attestors;
mod host;
mod selection;

use self::attestors::NamedAttestor;
use self::host::ImageHost;
use self::selection::{SelectedImage, Selection};
use super::exemption::PartialExceptions;
use super::{Family, Job};
use crate::cel::{Dialect, Error, Global, Scope};
use crate::cel_policy::annotations::AuditAnnotations;
use crate::cel_policy::compiler::Compiler;
use crate::cel_policy::conditions::Conditions;
use crate::cel_policy::validation::{Validations, read_action};
use crate::image::with_field;
use crate::policy::{Node, Parsed, Run};
use crate::verify::{RegistryAccess, VerifyError, resolve, secrets_named_in};
use crate::{Action, Compat, Document, Effect, Mode, Need, Outcome, Stage, Value, Verdict};

pub(in crate::cel_policy) struct ImageValidating {
    conditions: Conditions,
    selection: Selection,
    attestors: Vec<NamedAttestor>,
    /// The list `attestations`, as it is written.
    attestations: Document,
    access: RegistryAccess,
    validations: Validations,
    audit_annotations: AuditAnnotations,
    action: Action,
    pins_digest: bool,
    wants_digest: bool,
    is_required: bool,
}

impl Family for ImageValidating {
    const STAGE: Stage = Stage::Validate;
    const SOURCE: &str = "KyvernoImageValidatingPolicy";
    const NAMED_RULE: bool = true;
    const NAMED_ERRORS: bool = false;
    const FIELDS: &str = "matchConditions validations auditAnnotations validationActions \
        failurePolicy evaluation autogen webhookConfiguration attestors attestations credentials \
        images matchImageReferences validationConfigurations";
    const GLOBALS: &[Global] = &[
        Global::Exceptions,
        Global::Images,
        Global::Attestors,
        Global::Attestations,
        Global::ImageReference,
    ];

    fn read(spec: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        compiler.define_variables(&spec.field("variables"))?;
        let credentials = spec.field("credentials");
        credentials.expect_fields("allowInsecureRegistry providers secrets")?;
        compiler.need([Need::Registry]);
        compiler.need(secrets_named_in(credentials.value()));
        compiler.need(secrets_named_in(spec.field("attestors").value()));
        let attestations = spec.field("attestations");
        for attestation in attestations.items()? {
            attestation.expect_fields("name intoto referrer")?;
            attestation.field("name").required_str()?;
            let kind = attestation.optional("intoto");
            let kind = kind.unwrap_or_else(|| attestation.field("referrer"));
            kind.field("type").required_str()?;
        }
        let switches = spec.field("validationConfigurations");
        switches.expect_fields("mutateDigest verifyDigest required")?;
        let has_switches = spec.compat.image_policies_obey_validation_configurations();
        let is_on = |key| Ok(switches.field(key).bool()?.unwrap_or(true) && has_switches);
        let dialect = Dialect::Kyverno;
        Ok(ImageValidating {
            conditions: Conditions::read(&spec.field("matchConditions"), compiler, dialect)?,
            selection: Selection::read(spec, compiler)?,
            attestors: spec
                .field("attestors")
                .each(|attestor| NamedAttestor::read(attestor, compiler))?,
            attestations: Document::new(attestations.value()),
            access: RegistryAccess::read(credentials.value()),
            validations: Validations::read(&spec.field("validations"), compiler, dialect, "")?,
            audit_annotations: AuditAnnotations::read(&spec.field("auditAnnotations"), compiler)?,
            action: read_action(&spec.field("validationActions"))?,
            pins_digest: is_on("mutateDigest")?,
            wants_digest: is_on("verifyDigest")?,
            is_required: is_on("required")?,
        })
    }

    fn partial_exceptions(_: Compat) -> PartialExceptions {
        PartialExceptions::Exempt
    }

    fn evaluate<'a>(&'a self, job: &Job<'_, 'a>) -> Result<Option<Verdict<'a>>, Error<'a>> {
        let run = job.subject.run;
        let scope = Scope::new(job.env, run.arena, &job.subject);
        if !self.conditions.hold(run.arena, &scope, job.ignore_errors)? {
            return Ok(Some(Verdict::new(job.rule, Outcome::Skip, "skip")));
        }
        let mut images = self.selection.images(job, &scope)?;
        let after = self.pin(run, &mut images)?;
        let mut verdict = self.validate(job, &images)?;
        verdict.action = self.action;
        if after != run.object {
            let before = run.object;
            verdict.effects = run.arena.slice(&[Effect::Patch { before, after }]);
        }
        Ok(Some(verdict))
    }
}

impl ImageValidating {
    /// Adds digests to the tags of an object's containers, as admission would. Returns the object.
    fn pin<'a>(
        &self,
        run: &Run<'a>,
        images: &mut [SelectedImage<'a>],
    ) -> Result<Value<'a>, Error<'a>> {
        let mut object = run.object;
        if !self.pins_digest || run.request.mode != Mode::Admission {
            return Ok(object);
        }
        for image in images.iter_mut().filter(|image| image.lacks_digest()) {
            let Some(path) = &image.path else { continue };
            let reference = image.reference;
            let resolved = resolve(run, reference, &self.access);
            let digest = resolved.map_err(|error| not_read(run, error))?.digest;
            image.reference = run.arena.format(format_args!("{reference}@{digest}"));
            object = with_field(run.arena, object, path, Value::Str(image.reference));
        }
        Ok(object)
    }

    fn validate<'a>(
        &'a self,
        job: &Job<'_, 'a>,
        images: &[SelectedImage<'a>],
    ) -> Result<Verdict<'a>, Error<'a>> {
        let run = job.subject.run;
        if self.wants_digest
            && let Some(image) = images.iter().find(|image| image.lacks_digest())
        {
            let message = format!("image {} does not have a digest", image.reference);
            return Ok(Verdict::new(
                job.rule,
                Outcome::Fail,
                run.arena.str(&message),
            ));
        }
        let host = ImageHost::new(self, job, images);
        let scope = Scope::new(job.env, run.arena, &host);
        let broken = self.validations.check(run, &scope)?;
        let mut verdict = match broken {
            Some(broken) => broken.verdict(job.rule),
            None => Verdict::new(job.rule, Outcome::Pass, "success"),
        };
        if broken.is_some() || job.env.compat().passes_carry_audit_annotations() {
            verdict.properties = self.audit_annotations.evaluate(run.arena, &scope)?;
        }
        if broken.is_none() && self.is_required {
            let matching = images.iter().filter(|image| image.matches);
            let required = matching.map(|image| image.original).collect();
            run.images.require(job.rule, required);
        }
        Ok(verdict)
    }
}

/// The error of a policy whose image could not be read.
fn not_read<'a>(run: &Run<'a>, error: VerifyError<'a>) -> Error<'a> {
    match error {
        VerifyError::Invalid(reason) => {
            let message = format_args!("failed to get imagedata: {reason}");
            Error::Failed(run.arena.format(message))
        }
        VerifyError::Unknown(cause) => Error::Unchecked(cause),
    }
}
