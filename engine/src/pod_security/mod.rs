//! `validate.podSecurity`: the Kubernetes Pod Security Standards, with Kyverno's exclusions and
//! messages.

pub(crate) mod controls;
mod exclusions;
mod pod;
mod report;
#[cfg(test)]
mod tests;

use controls::{CONTROLS, Level, USER_NAMESPACES_SINCE};
pub(crate) use exclusions::Exclusions;
use pod::{Inspection, Pod};

use crate::policy::{Node, Parsed};
use crate::{Arena, Outcome, RuleInfo, Value, Verdict};

/// The names of the levels. Kyverno holds `privileged`, and a rule with no level, to the restricted
/// standard.
const LEVELS: [(&str, Level); 3] = [
    ("baseline", Level::Baseline),
    ("restricted", Level::Restricted),
    ("privileged", Level::Restricted),
];

/// One rule's `podSecurity`.
#[derive(Debug)]
pub(crate) struct Check {
    pub(crate) level: Level,
    /// The minor version of Kubernetes whose standards apply.
    pub(crate) minor: u32,
    /// The level and the version as the policy spells them.
    written: (String, String),
    exclusions: Exclusions,
}

impl Check {
    pub(crate) fn read(node: &Node<'_>) -> Parsed<Check> {
        node.expect_fields("level version exclude")?;
        let level = node.field("level");
        let version = node.field("version");
        let minor = match version.str()? {
            "" | "latest" if node.compat.latest_pod_security_allows_user_namespaces() => {
                Some(u32::MAX)
            }
            "" | "latest" => Some(USER_NAMESPACES_SINCE - 1),
            version => version
                .strip_prefix("v1.")
                .and_then(|minor| minor.parse().ok()),
        };
        Ok(Check {
            level: level.one_of(&LEVELS)?.unwrap_or(Level::Restricted),
            minor: minor
                .ok_or_else(|| version.error("expected `latest` or a version such as `v1.32`"))?,
            written: (level.str()?.to_owned(), version.str()?.to_owned()),
            exclusions: Exclusions::read_strictly(&node.field("exclude"))?,
        })
    }

    /// Judges a Pod or a controller. There is no verdict if there are offences and `exceptions`
    /// excuse them all.
    pub(crate) fn evaluate<'a>(
        &'a self,
        arena: &'a Arena,
        rule: &'a RuleInfo,
        object: Value<'a>,
        exceptions: &[&Exclusions],
        all_violations: bool,
    ) -> Option<Verdict<'a>> {
        let judgement = self.decide(arena, &rule.name, object, exceptions)?;
        let mut verdict = Verdict::new(rule, judgement.outcome, judgement.message);
        if let Some(inspection) = judgement.failed {
            verdict.properties = report::properties(&inspection, &self.written);
            verdict.violations = if all_violations {
                report::violations(&inspection)
            } else {
                &[]
            };
        }
        Some(verdict)
    }

    fn decide<'a>(
        &self,
        arena: &'a Arena,
        rule: &str,
        object: Value<'a>,
        exceptions: &[&Exclusions],
    ) -> Option<Judgement<'a>> {
        let plain = |outcome, message| {
            Some(Judgement {
                outcome,
                message,
                failed: None,
            })
        };
        let error = |cause| {
            plain(
                Outcome::Error,
                arena.format(format_args!("Error while getting new resource: {cause}")),
            )
        };
        let Some(pod) = Pod::of(arena, object) else {
            return error("could not find correct resource type");
        };
        let in_user_namespace = self.minor >= USER_NAMESPACES_SINCE
            && pod.spec.at(&["hostUsers"]) == Value::Bool(false);
        let controls = CONTROLS
            .iter()
            .filter(|control| control.level <= self.level)
            .filter(|control| !(in_user_namespace && control.spares_user_namespaces(self.level)));
        let mut inspection = Inspection::of(arena, pod, self.minor, controls);
        if let Some(cause) = inspection.malformed {
            return error(cause);
        }
        self.exclusions.excuse(&mut inspection);
        if inspection.offences.is_empty() {
            return plain(
                Outcome::Pass,
                arena.format(format_args!("Validation rule '{rule}' passed.")),
            );
        }
        for exception in exceptions {
            exception.excuse(&mut inspection);
        }
        if inspection.offences.is_empty() {
            return None;
        }
        let (level, version) = &self.written;
        let message = arena.format(format_args!(
            "Validation rule '{rule}' failed. It violates PodSecurity \"{level}:{version}\": {}",
            report::Reasons(&inspection)
        ));
        Some(Judgement {
            outcome: Outcome::Fail,
            message,
            failed: Some(inspection),
        })
    }
}

/// The outcome of a check, with the offences if it failed.
struct Judgement<'a> {
    outcome: Outcome,
    message: &'a str,
    failed: Option<Inspection<'a>>,
}
