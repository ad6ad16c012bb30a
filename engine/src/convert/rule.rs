//! One classic rule, as the parts of a CEL policy.

use super::authored::Authored;
use super::exception::{self, RuleName};
use super::expr::{Expr, FALSE, TRUE, and, not, or};
use super::manifest::Yaml;
use super::policy::{Draft, Family, Source};
use super::requests::{Condition, Requests, Rule, for_operations};
use super::scope::{Role, RuleState, Scope};
use super::validate::Validation;
use super::{
    Dialect, Unsupported, action, condition, generate, mutate, target, validate, verify_images,
};
use crate::Action;
use crate::policy::{Node, Parsed};

/// Converts a rule. It becomes several drafts if it has several actions or targets, and none if no
/// request can match it.
pub(super) fn convert(rule: &Rule<'_>, source: &Source<'_>) -> Parsed<Vec<Draft>> {
    let node = &rule.node;
    let family = family_of(node, source)?;
    let Some(requests) = rule.requests(source.home.as_deref(), Role::Admitted, source.converter)?
    else {
        node.warn("no request can match this rule, so it is left out");
        return Ok(Vec::new());
    };
    let state = RuleState::new(source.converter, requests.subject.clone());
    let scope = state.scope().with_context(&node.field("context"))?;
    for kind in &requests.subject.kinds {
        kind.note_guess(&scope);
    }
    let mut draft = start(rule, family, requests, source)?;
    let preconditions = preconditions(node, &scope)?;
    let mut drafts = match family {
        Family::Validating => {
            draft.conditions.extend(preconditions);
            validating(draft, node, source, &scope)?
        }
        Family::ImageValidating => {
            draft.conditions.extend(preconditions);
            verify_images::convert(&draft, node, source, &scope)?
        }
        Family::Mutating if !node.field("mutate").field("targets").items()?.is_empty() => {
            draft.conditions.extend(preconditions);
            target::convert(&draft, node, source, &scope)?
        }
        Family::Mutating => vec![mutating(draft, preconditions, node, source, &scope)?],
        _ => {
            draft.conditions.extend(preconditions);
            vec![generating(draft, node, source, &scope)?]
        }
    };
    if node.optional("reportProperties").is_some() {
        scope.notice("`reportProperties` are left out; `auditAnnotations` can stand in for them");
    }
    for draft in &mut drafts {
        draft
            .variables
            .splice(..0, state.variables.borrow().iter().cloned());
        draft.notices.extend(
            state
                .notices
                .borrow()
                .iter()
                .map(|notice| node.error(notice)),
        );
    }
    Ok(drafts)
}

fn family_of(rule: &Node<'_>, source: &Source<'_>) -> Parsed<Family> {
    let validate = rule.field("validate");
    for unsupported in [validate.field("manifests"), validate.field("assert")] {
        if !unsupported.value().entries().is_empty() || !unsupported.value().items().is_empty() {
            let remedy = "move this rule to a policy of its own";
            return Err(
                Unsupported::new("CEL policies have no rule of this type", remedy).at(&unsupported),
            );
        }
    }
    // The API server fills in an empty `validate` or `generate` beside the real body.
    let has_any = |body: &str, keys: &[&str]| {
        keys.iter()
            .any(|key| !rule.value().at(&[body, key]).is_null())
    };
    let family = if !rule.field("verifyImages").items()?.is_empty() {
        Family::ImageValidating
    } else if has_any(
        "validate",
        &[
            "pattern",
            "anyPattern",
            "deny",
            "foreach",
            "podSecurity",
            "cel",
        ],
    ) {
        Family::Validating
    } else if has_any(
        "mutate",
        &["patchStrategicMerge", "patchesJson6902", "foreach"],
    ) {
        Family::Mutating
    } else {
        Family::Generating
    };
    if family != Family::Validating && source.converter.dialect == Dialect::Kubernetes {
        return Err(Unsupported::needs_kyverno(
            "a rule that mutates, generates or verifies images",
        )
        .at(rule));
    }
    Ok(family)
}

/// A draft with what the rule applies to, and its exceptions.
fn start(
    rule: &Rule<'_>,
    family: Family,
    requests: Requests,
    source: &Source<'_>,
) -> Parsed<Draft> {
    let name = rule.node.field("name").str()?;
    let is_own = |kind: &&_| {
        !rule
            .derived
            .iter()
            .any(|derived| derived.kinds.contains(kind))
    };
    let own = RuleName {
        name: name.to_owned(),
        kinds: requests
            .subject
            .kinds
            .iter()
            .filter(is_own)
            .cloned()
            .collect(),
    };
    let names = [&[own], &rule.derived[..]].concat();
    let mut draft = Draft::new(family, name, requests.constraints);
    draft.conditions = requests.conditions;
    draft.is_for_pods_alone = requests.subject.kinds.iter().all(|kind| kind.name == "Pod");
    for (index, written) in source.exceptions.iter().enumerate() {
        let test = exception::test(
            written,
            &source.key,
            &names,
            &requests.subject,
            source.converter,
        );
        let exception_name = written.value().str_at(&["metadata", "name"]);
        let test = test.map_err(|error| {
            rule.node.error(format!(
                "its exception `{exception_name}` cannot be converted: {error}"
            ))
        })?;
        match source.converter.dialect {
            _ if test == FALSE => {}
            Dialect::Kyverno => draft.exceptions.push((index, test)),
            Dialect::Kubernetes => draft.conditions.push(Condition {
                name: format!("exception-{}", index + 1),
                test: not(test),
            }),
        }
    }
    draft.rules = names.into_iter().map(|rule| rule.name).collect();
    Ok(draft)
}

fn preconditions(rule: &Node<'_>, scope: &Scope<'_>) -> Parsed<Vec<Condition>> {
    let classic = condition::block(&rule.field("preconditions"), scope)?.holds;
    let mut tests = vec![for_operations(classic, &scope.subject().operations)];
    if rule.field("validate").optional("cel").is_some() {
        tests.extend(Authored::new(rule, scope)?.preconditions(rule)?);
    }
    Ok(Condition::split("precondition", and(tests)))
}

/// Takes out the conditions that cannot be match conditions, which see neither variables nor the
/// Namespace, and returns their conjunction.
pub(super) fn take_guard(draft: &mut Draft) -> Expr {
    let needs_more = |condition: &mut Condition| {
        condition.test.reads("variables") || condition.test.reads("namespaceObject")
    };
    and(draft
        .conditions
        .extract_if(.., needs_more)
        .map(|condition| condition.test))
}

/// The draft for the namespaces that pass `test`, in which its rule has `action`.
pub(super) fn with_action(
    draft: &Draft,
    action: Action,
    test: &Expr,
    has_others: bool,
    source: &Source<'_>,
) -> Parsed<Draft> {
    let warns = source.spec.field("emitWarning").bool()? == Some(true);
    let (suffix, words) = match action {
        Action::Enforce => ("enforce", vec!["Deny"]),
        _ if warns => ("audit", vec!["Audit", "Warn"]),
        _ => ("audit", vec!["Audit"]),
    };
    let mut draft = draft.clone();
    draft.suffix = has_others.then(|| suffix.to_owned());
    draft
        .conditions
        .extend(Condition::split("namespace", test.clone()));
    draft.settings.set("validationActions", Yaml::words(words));
    Ok(draft)
}

fn validating(
    draft: Draft,
    rule: &Node<'_>,
    source: &Source<'_>,
    scope: &Scope<'_>,
) -> Parsed<Vec<Draft>> {
    let validations = validate::convert(rule, scope)?;
    let validate = rule.field("validate");
    let actions = action::by_namespace(&validate, &source.spec, scope)?;
    let mut drafts = Vec::new();
    for (action, test) in &actions {
        let mut draft = with_action(&draft, *action, test, actions.len() > 1, source)?;
        let enforces = *action == Action::Enforce;
        let guard = match take_guard(&mut draft) {
            TRUE => TRUE,
            guard => scope.define("applies", guard),
        };
        draft.body = validations
            .iter()
            .map(|validation| written(validation, &guard, source))
            .collect();

        let allows_existing = validate.field("allowExistingViolations").bool()? != Some(false)
            && validate.optional("cel").is_none();
        if enforces && allows_existing && scope.subject().operations.contains(&"UPDATE") {
            scope.notice("`allowExistingViolations` has no counterpart: an update of an object that already fails is denied too");
        }
        drafts.push(draft);
    }
    Ok(drafts)
}

fn written(validation: &Validation, guard: &Expr, source: &Source<'_>) -> Yaml {
    let mut fields = Yaml::entry(
        "expression",
        or([not(guard.clone()), validation.expression.clone()]),
    );
    // Kubernetes refuses a message with a line break.
    let tidy = |message: &str| match source.converter.dialect {
        Dialect::Kyverno => Yaml::from(message),
        Dialect::Kubernetes => {
            Yaml::from(&*message.split_whitespace().collect::<Vec<_>>().join(" "))
        }
    };
    for (key, value) in &validation.other_fields {
        fields.set(key, tidy(value));
    }
    match validation.message.as_text() {
        Some("") => {}
        Some(message) => fields.set("message", tidy(message)),
        None if validation.message.is_string()
            || matches!(validation.message, Expr::Verbatim(_)) =>
        {
            fields.set("messageExpression", validation.message.clone());
        }
        None => fields.set(
            "messageExpression",
            super::expr::call("string", [validation.message.clone()]),
        ),
    }
    fields
}

fn mutating(
    mut draft: Draft,
    preconditions: Vec<Condition>,
    rule: &Node<'_>,
    source: &Source<'_>,
    scope: &Scope<'_>,
) -> Parsed<Draft> {
    // A later rule's preconditions see the work of the earlier rules, and match conditions do not.
    let mut guards = Vec::new();
    if source.has_several_mutations {
        guards.extend(preconditions.into_iter().map(|condition| condition.test));
    } else {
        draft.conditions.extend(preconditions);
    }
    guards.push(take_guard(&mut draft));
    draft.body = mutations(&rule.field("mutate"), &and(guards), scope)?;
    Ok(draft)
}

/// The entries of a policy's `mutations`.
pub(super) fn mutations(mutate: &Node<'_>, guard: &Expr, scope: &Scope<'_>) -> Parsed<Vec<Yaml>> {
    let patches = mutate::convert(mutate, guard, scope)?;
    if patches.is_empty() {
        return Err(
            Unsupported::new("this patch never changes anything", "remove the rule").at(mutate),
        );
    }
    let written = patches.into_iter().map(|patch| {
        let mut fields = Yaml::entry("patchType", "JSONPatch");
        fields.set("jsonPatch", Yaml::entry("expression", patch));
        fields
    });
    Ok(written.collect())
}

fn generating(
    mut draft: Draft,
    rule: &Node<'_>,
    source: &Source<'_>,
    scope: &Scope<'_>,
) -> Parsed<Draft> {
    let generate = rule.field("generate");
    let guard = take_guard(&mut draft);
    let expressions = generate::convert(&generate, scope)?;
    draft.body = expressions
        .into_iter()
        .map(|made| Yaml::entry("expression", or([not(guard.clone()), made])))
        .collect();
    for switch in [
        "synchronize",
        "generateExisting",
        "orphanDownstreamOnPolicyDelete",
    ] {
        if generate
            .field(switch)
            .bool()?
            .or(source.spec.field(switch).bool()?)
            == Some(true)
        {
            draft.switches.set(switch, Yaml::entry("enabled", true));
        }
    }
    scope.notice("the objects that the classic rule made are not adopted; set `orphanDownstreamOnPolicyDelete` on it before you delete it");
    Ok(draft)
}
