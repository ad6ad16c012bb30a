//! The PolicyException of `policies.kyverno.io`.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;

use super::compiler::Compiler;
use super::conditions::Conditions;
use super::subject::Subject;
use crate::cel::{Dialect, Env, Error, Scope};
use crate::explain::{Entry, ReasonLog};
use crate::policy::{Compiled, Node, Parsed};
use crate::{Arena, FieldPath, Need, Outcome, PolicyInfo, RuleInfo, Verdict};

/// A compiled PolicyException.
pub(super) struct Exception {
    name: String,
    /// `namespace/name`, or the name alone if there is no namespace.
    key: String,
    /// The policies that it applies to.
    policies: Vec<PolicyRef>,
    env: Env,
    conditions: Conditions,
    /// The value of its priority label. Of several that match, the highest decides the outcome.
    priority: i64,
    /// What to report for an exempt object: a skip or a pass.
    outcome: Outcome,
    /// When it stops applying, if it does.
    expiry: Option<Timestamp>,
    pub(super) images: Vec<String>,
    pub(super) allowed_values: Vec<String>,
    pub(super) needs: Vec<Need>,
}

/// One item of `policyRefs`.
struct PolicyRef {
    kind: String,
    name: String,
}

/// Compiles a PolicyException. Policies receive it as an `Arc<Exception>`.
pub(super) fn compile(document: &Node<'_>) -> Parsed<Compiled> {
    let metadata = document.field("metadata");
    let spec = document.field("spec");
    spec.expect_fields(
        "policyRefs matchConditions images allowedValues reportResult expiresAt properties \
         evaluationMode",
    )?;
    let policies = spec.field("policyRefs").each(|reference| {
        reference.expect_fields("kind name")?;
        Ok(PolicyRef {
            kind: reference.field("kind").required_str()?.to_owned(),
            name: reference.field("name").required_str()?.to_owned(),
        })
    })?;
    if policies.is_empty() {
        return Err(spec.field("policyRefs").error("name at least one policy"));
    }
    let mut compiler = Compiler::new(Dialect::Kyverno, &[], spec.compat);
    let conditions = Conditions::read(
        &spec.field("matchConditions"),
        &mut compiler,
        Dialect::Kyverno,
    )?;
    let (env, needs) = compiler.finish();
    let name = metadata.field("name").required_str()?;
    let outcome = spec
        .field("reportResult")
        .one_of(&[("skip", Outcome::Skip), ("pass", Outcome::Pass)])?;
    let exception = Exception {
        name: name.to_owned(),
        key: match metadata.field("namespace").str()? {
            "" => name.to_owned(),
            namespace => format!("{namespace}/{name}"),
        },
        policies,
        env,
        conditions,
        priority: metadata
            .value()
            .str_at(&["labels", "polex.kyverno.io/priority"])
            .parse()
            .unwrap_or(0),
        outcome: outcome.unwrap_or(Outcome::Skip),
        expiry: read_expiry(&spec.field("expiresAt"))?,
        images: spec.field("images").strings()?,
        allowed_values: spec.field("allowedValues").strings()?,
        needs,
    };
    Ok(Compiled::Exception(Box::new(Arc::new(exception))))
}

/// Reads `expiresAt`, and warns if that time has passed. Returns `None` if the exception never
/// expires, which in older releases none does.
fn read_expiry(node: &Node<'_>) -> Parsed<Option<Timestamp>> {
    let text = node.str()?;
    if text.is_empty() {
        return Ok(None);
    }
    let expiry: Timestamp = text
        .parse()
        .map_err(|_| node.error("expected a time with its zone, such as 2030-01-31T00:00:00Z"))?;
    if !node.compat.exceptions_expire() {
        node.warn(format!("this has no effect in Kyverno {}", node.compat));
        return Ok(None);
    }
    if has_passed(expiry) {
        node.warn(format!(
            "the exception expired at {expiry}, and exempts nothing"
        ));
    }
    Ok(Some(expiry))
}

fn has_passed(time: Timestamp) -> bool {
    time < Timestamp::now()
}

impl Exception {
    /// Whether `policyRefs` names this policy.
    pub(super) fn is_for(&self, policy: &PolicyInfo) -> bool {
        self.policies
            .iter()
            .any(|named| named.kind == policy.kind && named.name == policy.name)
    }

    /// Whether the exception is still in force, and its match conditions hold for the object.
    pub(super) fn matches<'a>(
        &'a self,
        subject: &Subject<'_, 'a>,
        ignore_errors: bool,
    ) -> Result<bool, Error<'a>> {
        let log = subject.run.request.reasons;
        ReasonLog::within(log, &self.key, || self.applies(subject, ignore_errors))
    }

    fn applies<'a>(
        &'a self,
        subject: &Subject<'_, 'a>,
        ignore_errors: bool,
    ) -> Result<bool, Error<'a>> {
        if self.expiry.is_some_and(has_passed) {
            if let Some(log) = subject.run.request.reasons {
                log.add(Entry {
                    path: FieldPath::from_pointer("spec/expiresAt"),
                    holds: Some(false),
                    ..Entry::default()
                });
            }
            return Ok(false);
        }
        let arena = subject.run.arena;
        let subject = Subject {
            confined_to: None,
            ..*subject
        };
        self.conditions.hold(
            arena,
            &Scope::new(&self.env, arena, &subject),
            ignore_errors,
        )
    }

    /// Whether it allows certain images or values, rather than the whole object.
    pub(super) fn is_partial(&self) -> bool {
        !self.images.is_empty() || !self.allowed_values.is_empty()
    }
}

/// Makes the verdict on an object that the `matched` exceptions exempt.
pub(super) fn exempt<'a>(
    arena: &'a Arena,
    rule: &'a RuleInfo,
    matched: &[&'a Exception],
) -> Verdict<'a> {
    let foremost = matched
        .iter()
        .min_by_key(|exception| Reverse(exception.priority));
    let outcome = foremost.map_or(Outcome::Skip, |exception| exception.outcome);
    let verb = if outcome == Outcome::Pass {
        "passed"
    } else {
        "skipped"
    };
    let exceptions = arena.collect(matched.iter().map(|exception| exception.key.as_str()));
    let keys = exceptions.join(", ");
    let names = arena
        .collect(matched.iter().map(|exception| exception.name.as_str()))
        .join(",");
    let message = arena.format(format_args!(
        "rule is {verb} due to policy exception: {keys}"
    ));
    Verdict {
        properties: arena.slice(&[("exceptions", arena.str(&names))]),
        exceptions,
        ..Verdict::new(rule, outcome, message)
    }
}
