//! `mutate.targets`, as a MutatingPolicy with `targetMatchConstraints` for each target.

use super::expr::{TRUE, and};
use super::generate::kind_of;
use super::labels::selects;
use super::manifest::Yaml;
use super::policy::{Draft, Source};
use super::resource_rules::{Match, resource_rules};
use super::scope::{Role, RuleState, Scope, Subject};
use super::strings::fits;
use super::{Unsupported, condition, rule};
use crate::go::wildcard;
use crate::policy::{Node, Parsed};

/// `trigger` is the scope of the request that sets the rule off.
pub(super) fn convert(
    draft: &Draft,
    rule: &Node<'_>,
    source: &Source<'_>,
    trigger: &Scope<'_>,
) -> Parsed<Vec<Draft>> {
    let mutate = rule.field("mutate");
    let targets = mutate.field("targets").items()?;
    let on_update = "mutateExistingOnPolicyUpdate";
    let mut drafts = Vec::new();
    for (number, target) in (1..).zip(&targets) {
        let mut draft = draft.clone();
        draft.suffix = (targets.len() > 1).then(|| format!("target-{number}"));
        if mutate
            .field(on_update)
            .bool()?
            .or(source.spec.field(on_update).bool()?)
            == Some(true)
        {
            draft
                .switches
                .set("mutateExisting", Yaml::entry("enabled", true));
        }
        add_target(&mut draft, target, rule, trigger)?;
        drafts.push(draft);
    }
    Ok(drafts)
}

fn add_target(
    draft: &mut Draft,
    target: &Node<'_>,
    rule: &Node<'_>,
    trigger: &Scope<'_>,
) -> Parsed<()> {
    let api_version = target.field("apiVersion").str()?;
    let kind = kind_of(api_version, target.field("kind").str()?, trigger)
        .map_err(|error| error.at(target))?;
    let subject = Subject {
        kinds: vec![kind.clone()],
        operations: vec!["CREATE"],
        has_autogen: false,
        role: Role::Target,
        ..trigger.subject().clone()
    };
    let state = RuleState::new(trigger.state.converter, subject);
    // A rule's context that reads the trigger is out of reach, which matters only if the patch uses it.
    let scope = state
        .scope()
        .with_context(&rule.field("context"))
        .unwrap_or_else(|_| state.scope());
    let scope = scope.with_context(&target.field("context"))?;

    let name = trigger.string(&target.field("name"))?.single().value;
    let mut namespace = trigger.string(&target.field("namespace"))?.single().value;
    if let Some(home) = &trigger.subject().home {
        namespace = super::expr::text(home);
    }
    if target.field("selector").value().to_string().contains("{{") {
        return Err(Unsupported::new(
            "a target's selector has variables",
            "list the targets in an `expression`",
        )
        .at(&target.field("selector")));
    }
    let metadata = scope.object().field("metadata");
    let is_exact = |part: &super::expr::Expr| {
        part.addends().iter().all(|piece| {
            piece
                .as_text()
                .is_none_or(|known| !known.is_empty() && !wildcard::contains(known))
        })
    };
    let of = [
        super::expr::text(api_version),
        super::expr::text(&kind.plural),
    ];
    let mut tests = Vec::new();
    let mut found = None;
    if is_exact(&name) && (is_exact(&namespace) || kind.is_cluster_scoped()) {
        found = Some(trigger.resource_call("resource.Get", of, namespace, Some(name)));
    } else {
        let from_trigger = || {
            Unsupported::new(
                "a target is chosen by a wildcard and a variable together",
                "list the targets in an `expression`",
            )
            .at(target)
        };
        match name.as_text().ok_or_else(from_trigger)? {
            "" => {}
            pattern => tests.push(fits(metadata.value.clone().field("name"), pattern)),
        }
        match namespace.as_text() {
            _ if is_exact(&namespace) => {
                found = Some(trigger.resource_call("resource.List", of, namespace, None))
            }
            Some("") => {}
            Some(pattern) => tests.push(fits(scope.subject().namespace(), pattern)),
            None => return Err(from_trigger()),
        }
        tests.push(selects(
            &target.field("selector"),
            &metadata.field("labels"),
        )?);
    }
    tests.push(condition::block(&target.field("preconditions"), &scope)?.holds);

    let matches = [Match {
        kind,
        operation: "UPDATE",
        included: TRUE,
        not_excluded: TRUE,
    }];
    let mut constraints = Yaml::entry("resourceRules", resource_rules(&matches, true));
    constraints.set_some(
        "expression",
        found
            .transpose()
            .map_err(|error| error.at(target))?
            .map(Yaml::from),
    );
    draft.settings.set("targetMatchConstraints", constraints);
    draft.body = rule::mutations(&rule.field("mutate"), &and(tests), &scope)?;
    let triggers = trigger.state.variables.borrow();
    let own = state.variables.take().into_iter().filter(|own| {
        !triggers
            .iter()
            .any(|known| known.name == own.name && known.value.is_like(&own.value))
    });
    draft.variables = own.collect();
    Ok(())
}
