//! `validate.podSecurity`, as one validation for each control of the standard.

mod control;
mod standard;

use self::control::{Control, Exclusion};
use self::standard::CONTROLS;
use crate::convert::Unsupported;
use crate::convert::expr::{FALSE, TRUE, and, equal, or, text};
use crate::convert::scope::Scope;
use crate::convert::validate::Validation;
use crate::pod_security::Check;
use crate::pod_security::controls::{Level, USER_NAMESPACES_SINCE};
use crate::policy::{Node, Parsed};

pub(super) fn convert(node: &Node<'_>, scope: &Scope<'_>) -> Parsed<Vec<Validation>> {
    if !scope.has_pods() {
        return Err(Unsupported::new(
            "`podSecurity` is an error on a kind that has no Pods",
            "match only Pods and their controllers",
        )
        .at(node));
    }
    let check = Check::read(node)?;
    let exclusions = node.field("exclude").each(|item| {
        Ok(Exclusion {
            control: item.field("controlName").str()?.to_owned(),
            images: item.field("images").strings()?,
            field: item.field("restrictedField").str()?.to_owned(),
            values: item.field("values").strings()?,
        })
    })?;
    let spec = scope.pod().field("spec");
    let mut validations = Vec::new();
    for (_, name, demand, rule) in CONTROLS.iter().filter(|(level, ..)| *level <= check.level) {
        let exclusions = exclusions
            .iter()
            .filter(|exclusion| exclusion.control == *name)
            .collect();
        let control = Control {
            spec: &spec,
            minor: check.minor,
            exclusions,
        };
        if check.level == Level::Restricted && matches!(*name, "Running as Non-root" | "Seccomp") {
            control
                .refuse_lone_pod_exclusion()
                .map_err(|error| error.at(&node.field("exclude")))?;
        }
        let mut expression = rule(&control);
        if *name == "AppArmor" {
            expression = and([expression, control.app_armor_annotations(scope)]);
        }
        let is_waived = matches!(*name, "Running as Non-root" | "Running as Non-root user")
            || (*name == "/proc Mount Type" && check.level == Level::Baseline);
        if is_waived && check.minor >= USER_NAMESPACES_SINCE {
            expression = or([
                equal(spec.field("hostUsers").or_else(TRUE), FALSE),
                expression,
            ]);
        }
        if expression.simplified() != TRUE {
            validations.push(Validation::new(
                expression,
                text(format!("Pod Security control \"{name}\": {demand}.")),
            ));
        }
    }
    Ok(validations)
}
