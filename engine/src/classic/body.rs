//! What a rule does once it applies.

use super::error::{Attempt, RuleError};
use super::exception::{Exception, excuse};
use super::generate::Generation;
use super::images::ImageVerification;
use super::manifests::ManifestVerification;
use super::mutate::{Mutation, MutationExtras};
use super::template::Scope;
use super::validate::Validation;
use crate::cel_policy::ClassicCel;
use crate::policy::{Node, Parsed, Run};
use crate::{Need, RuleInfo, Stage, Verdict, pod_security};

/// The part of a rule that validates, mutates or generates.
pub(super) enum Body {
    Validation(Validation),
    PodSecurity(pod_security::Check),
    Cel(Box<ClassicCel>),
    Images(ImageVerification),
    Manifests(ManifestVerification),
    Mutation(Mutation),
    Generation(Generation),
    /// A feature that we lack, by the name of its field.
    Unsupported(&'static str),
}

const VALIDATE_FIELDS: &str =
    "message pattern anyPattern deny foreach podSecurity cel manifests assert
    failureAction failureActionOverrides allowExistingViolations";

impl Body {
    pub(super) fn read(rule: &Node<'_>, name: &str) -> Parsed<Self> {
        // The API server fills in an empty `validate`, `mutate` or `generate` beside the real one.
        let is_given = |key: &&str| {
            let body = rule.value().at(&[key]);
            !body.items().is_empty()
                || body.entries().iter().any(|(field, value)| {
                    *field != "allowExistingViolations" && !is_empty(*value, field)
                })
        };
        let mut given = ["validate", "mutate", "generate", "verifyImages"]
            .into_iter()
            .filter(is_given);
        match (given.next(), given.next()) {
            (Some("validate"), None) => Body::read_validate(rule, name),
            (Some("mutate"), None) => Mutation::read(rule).map(Body::Mutation),
            (Some("generate"), None) => {
                Generation::read(&rule.field("generate")).map(Body::Generation)
            }
            (Some(_), None) => ImageVerification::read(rule).map(Body::Images),
            _ => Err(rule
                .error("a rule needs exactly one of validate, mutate, generate and verifyImages")),
        }
    }

    fn read_validate(rule: &Node<'_>, name: &str) -> Parsed<Self> {
        let validate = rule.field("validate");
        validate.expect_fields(VALIDATE_FIELDS)?;
        let has = |key| !validate.value().at(&[key]).entries().is_empty();
        let bodies = [
            Validation::read(&validate, name)?.map(Body::Validation),
            validate
                .optional("podSecurity")
                .as_ref()
                .map(pod_security::Check::read)
                .transpose()?
                .map(Body::PodSecurity),
            has("cel")
                .then(|| ClassicCel::read(rule))
                .transpose()?
                .map(|cel| Body::Cel(Box::new(cel))),
            has("manifests")
                .then(|| ManifestVerification::read(&validate.field("manifests")))
                .transpose()?
                .map(Body::Manifests),
            has("assert").then_some(Body::Unsupported("validate.assert")),
        ];
        let mut given = bodies.into_iter().flatten();
        match (given.next(), given.next()) {
            (Some(body), None) => Ok(body),
            _ => Err(validate.error(
                "give exactly one of pattern, anyPattern, deny, foreach, podSecurity and cel",
            )),
        }
    }

    pub(super) fn stage(&self) -> Stage {
        match self {
            Body::Mutation(_) => Stage::Mutate,
            Body::Generation(_) => Stage::Generate,
            _ => Stage::Validate,
        }
    }

    pub(super) fn needs(&self) -> Vec<Need> {
        match self {
            Body::Validation(validation) => validation.needs(),
            Body::Cel(cel) => cel.needs().to_vec(),
            Body::Images(images) => images.needs.clone(),
            Body::Manifests(manifests) => manifests.needs.clone(),
            Body::Mutation(mutation) => mutation.needs(),
            Body::Generation(generation) => generation.needs(),
            Body::PodSecurity(_) | Body::Unsupported(_) => Vec::new(),
        }
    }

    /// Runs the body on one object, given the `exceptions` that cover it. Returns `None` when there
    /// was nothing to do, or when the rule has targets, whose verdicts go to `extras`. So do
    /// all but the last verdict of `verifyImages`.
    pub(super) fn evaluate<'a>(
        &'a self,
        rule: &'a RuleInfo,
        run: &Run<'a>,
        scope: Scope<'a>,
        exceptions: &[&'a Exception],
        extras: &mut MutationExtras<'a>,
    ) -> Attempt<'a, Option<Verdict<'a>>> {
        match self {
            Body::PodSecurity(_) | Body::Manifests(_) if scope.is_delete() => Ok(None),
            Body::PodSecurity(check) => Ok(Some(check_pod_security(
                check, rule, run, scope, exceptions,
            ))),
            _ if !exceptions.is_empty() => {
                Ok(Some(excuse(run.arena, rule, exceptions, "exceptions")))
            }
            Body::Validation(validation) => validation.evaluate(rule, scope),
            Body::Cel(cel) => Ok(Some(cel.evaluate(rule, run, scope.operation()))),
            Body::Images(images) => {
                let mut verdicts = images.evaluate(rule, run, scope)?;
                let last = verdicts.pop();
                extras.per_target.extend(verdicts);
                Ok(last)
            }
            Body::Manifests(manifests) => manifests.evaluate(rule, run, scope).map(Some),
            Body::Mutation(mutation) => mutation.evaluate(rule, scope, extras),
            Body::Generation(generation) => generation.evaluate(rule, scope).map(Some),
            Body::Unsupported(feature) => Err(unsupported(run.arena, feature)),
        }
    }
}

/// Runs a `podSecurity` check. An exception that names controls excuses only those, and any other
/// excuses the whole rule.
fn check_pod_security<'a>(
    check: &'a pod_security::Check,
    rule: &'a RuleInfo,
    run: &Run<'a>,
    scope: Scope<'a>,
    exceptions: &[&'a Exception],
) -> Verdict<'a> {
    if let Some(whole) = exceptions
        .iter()
        .find(|exception| exception.pod_security.is_empty())
    {
        return excuse(run.arena, rule, &[whole], "exception ");
    }
    let exclusions: Vec<_> = exceptions
        .iter()
        .map(|exception| &exception.pod_security)
        .collect();
    let verdict = check.evaluate(
        run.arena,
        rule,
        scope.object(),
        &exclusions,
        run.request.all_violations,
    );
    verdict.unwrap_or_else(|| excuse(run.arena, rule, exceptions, "exceptions "))
}

/// Whether a field of a rule's body counts as not given. An empty `deny` or `pattern` is given.
fn is_empty(value: crate::Value<'_>, field: &str) -> bool {
    value.is_null() || (matches!(field, "clone" | "cloneList") && value.entries().is_empty())
}

/// The gap that a rule leaves when it uses a feature that we lack.
fn unsupported<'a>(arena: &'a crate::Arena, feature: &str) -> RuleError<'a> {
    let remedy = "check this rule with Kyverno itself, or leave its policy out";
    RuleError::Unchecked(arena.format(format_args!("`{feature}` is not supported; {remedy}")))
}
