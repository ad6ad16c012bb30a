//! `spec.evaluation`: what a policy judges, and when.

use crate::policy::{Node, Parsed};

/// `evaluation.mode`: the kind of input that a policy is written for.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cel_policy) enum EvaluationMode {
    Kubernetes,
    Json,
    /// Authorization requests from Envoy, or plain HTTP ones. The text says that these are not
    /// supported.
    Unsupported(&'static str),
}

const ENVOY: &str = "evaluation.mode Envoy is not supported; check this policy with Kyverno itself, or leave it out";
const HTTP: &str =
    "evaluation.mode HTTP is not supported; check this policy with Kyverno itself, or leave it out";

impl EvaluationMode {
    /// Checks the fields of `evaluation`, and reads its `mode`.
    pub(super) fn read(spec: &Node<'_>) -> Parsed<Self> {
        let evaluation = spec.field("evaluation");
        evaluation.expect_fields(
            "mode admission background mutateExisting generateExisting synchronize \
             orphanDownstreamOnPolicyDelete skipBackgroundRequests useServerSideApply",
        )?;
        let mode = evaluation.field("mode").one_of(&[
            ("Kubernetes", EvaluationMode::Kubernetes),
            ("JSON", EvaluationMode::Json),
            ("Envoy", EvaluationMode::Unsupported(ENVOY)),
            ("HTTP", EvaluationMode::Unsupported(HTTP)),
        ])?;
        Ok(mode.unwrap_or(EvaluationMode::Kubernetes))
    }
}

/// Reads one of the switches under `evaluation`, such as `background.enabled`.
pub(super) fn switch(spec: &Node<'_>, name: &str) -> Parsed<Option<bool>> {
    let node = spec.field("evaluation").field(name);
    node.expect_fields("enabled")?;
    node.field("enabled").bool()
}
