//! Refuses output that calls a function which its reader lacks.

use crate::convert::expr::Expr;
use crate::convert::manifest::Yaml;
use crate::convert::policy::{Draft, Family};
use crate::convert::{Dialect, Source, Unsupported, time_span};
use crate::policy::Parsed;

/// The functions of our output that only the newest releases of Kubernetes have, if any do.
const NOT_IN_KUBERNETES: [&str; 4] = ["flatten", "reverse", "sort", "semver"];
/// The functions that a MutatingPolicy has lacked.
const ENCODERS_AND_HASHES: [&str; 5] = ["base64.encode", "base64.decode", "md5", "sha1", "sha256"];

pub(super) fn check(draft: &mut Draft, source: &Source<'_>) -> Parsed<()> {
    let conditions = draft.conditions.iter().map(|condition| &condition.test);
    let variables = draft.variables.iter().map(|variable| &variable.value);
    let body = draft.body.iter_mut().flat_map(Yaml::code_mut);
    let code: Vec<&Expr> = conditions
        .chain(variables)
        .chain(body.map(|code| &*code))
        .collect();
    let is_called = |function: &&str| code.iter().any(|expr| calls(expr, function));
    let rule = &draft.name;
    let converter = source.converter;
    let rules = source.spec.optional("rules");
    let refuse = |reason: Unsupported| Err(reason.at(rules.as_ref().unwrap_or(&source.spec)));

    if is_called(&time_span::WRAPPER) {
        return refuse(Unsupported::new(
            format!(
                "`{rule}` uses the text of `time_diff` or `time_since`, which CEL writes in seconds"
            ),
            "compare it with `GreaterThan` or `LessThan`, or write this rule in CEL",
        ));
    }
    if converter.dialect == Dialect::Kubernetes
        && let Some(function) = NOT_IN_KUBERNETES.into_iter().find(is_called)
    {
        let feature = format!("the rule `{rule}` calls `{function}()` in CEL, which");
        return refuse(Unsupported::needs_kyverno(&feature));
    }
    if draft.family == Family::Mutating
        && !converter.compat.mutations_can_encode_and_hash()
        && let Some(function) = ENCODERS_AND_HASHES.into_iter().find(is_called)
    {
        return refuse(Unsupported::new(
            format!(
                "the rule `{rule}` needs `{function}()`, which a MutatingPolicy has from Kyverno 1.18"
            ),
            "upgrade, and convert with `--compat 1.18`",
        ));
    }
    Ok(())
}

fn calls(code: &Expr, function: &str) -> bool {
    let is_call = |node: &Expr| match node {
        Expr::Call(called, _) | Expr::Method(_, called, _) => called == function,
        _ => false,
    };
    code.count(&is_call) > 0
}
