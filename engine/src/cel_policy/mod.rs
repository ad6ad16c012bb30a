//! The CEL families: `policies.kyverno.io`, Kubernetes' own admission policies, and `validate.cel`.
//!
//! All of them choose objects with [`matching`], compile with a [`compiler::Compiler`] and evaluate
//! against a [`subject::Subject`]. They differ in their wording, and in what an error amounts to.

mod annotations;
mod autogen;
mod classic;
mod compiler;
mod conditions;
mod exception;
mod explain;
mod kubernetes;
mod kyverno;
mod matching;
mod mutation;
mod params;
mod query;
pub(crate) mod reads;
mod subject;
#[cfg(test)]
mod tests;
mod validation;
mod webhook;

pub(crate) use classic::ClassicCel;
pub use query::{CelError, CelExpression};
pub(crate) use webhook::WebhookConditions;

use crate::policy::{Compiled, Node, Parsed, Run};
use crate::{Effect, Need, RuleInfo, Verdict};

/// Compiles a policy, exception or binding. Returns `None` for any other kind of document.
pub(crate) fn compile(document: &Node<'_>) -> Parsed<Option<Compiled>> {
    let kind = document.field("kind").str()?;
    let compile = match kind.strip_prefix("Namespaced").unwrap_or(kind) {
        "ValidatingPolicy" => kyverno::compile::<kyverno::Validating>,
        "MutatingPolicy" => kyverno::compile::<kyverno::Mutating>,
        "GeneratingPolicy" => kyverno::compile::<kyverno::Generating>,
        "DeletingPolicy" => kyverno::compile::<kyverno::Deleting>,
        "ImageValidatingPolicy" => kyverno::compile::<kyverno::ImageValidating>,
        "PolicyException" => exception::compile,
        "ValidatingAdmissionPolicy" => kubernetes::compile_validating,
        "MutatingAdmissionPolicy" => kubernetes::compile_mutating,
        "ValidatingAdmissionPolicyBinding" | "MutatingAdmissionPolicyBinding" => {
            kubernetes::compile_binding
        }
        _ => return Ok(None),
    };
    compile(document).map(Some)
}

/// Whether `failurePolicy` is `Ignore`.
fn ignores_errors(spec: &Node<'_>) -> Parsed<bool> {
    Ok(spec
        .field("failurePolicy")
        .one_of(&[("Ignore", true), ("Fail", false)])?
        .unwrap_or(false))
}

/// Adds a verdict to the run. If it patched the object, later rules see the patched one.
fn record<'a>(run: &mut Run<'a>, verdict: Verdict<'a>) {
    if let Some(Effect::Patch { after, .. }) = verdict.effects.first() {
        run.object = *after;
    }
    run.verdicts.push(verdict);
}

/// Adds to the lookups that a rule may make.
fn add_needs(rule: &mut RuleInfo, needs: impl IntoIterator<Item = Need>) {
    rule.needs.extend(needs);
    rule.needs.sort();
    rule.needs.dedup();
}
