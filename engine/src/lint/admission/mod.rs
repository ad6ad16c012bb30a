//! What a cluster refuses although it compiles here, where a policy runs if its meaning is clear.

mod cel;
mod classic;
mod filters;
mod images;
mod rules;

use super::report::Report;
use super::{Linter, code};
use crate::Family;
use crate::policy::Node;

/// The longest name of a classic policy or rule. Reports use them as the values of labels.
const MAX_CLASSIC_NAME: usize = 63;
/// The longest name of any object.
const MAX_NAME: usize = 253;

pub(super) fn check(document: &Node<'_>, family: Family, linter: &Linter, report: &Report<'_>) {
    let refusals = Refusals { report, linter };
    refusals.check_name(&document.field("metadata").field("name"));
    refusals.check_schedule(&document.field("spec").field("schedule"));
    match (family, document.field("kind").text()) {
        (Family::Classic, "ClusterPolicy" | "Policy") => refusals.check_classic_policy(document),
        (Family::Classic | Family::Cleanup, _) => refusals.check_classic_selections(document),
        (Family::Cel, _) => refusals.check_cel_policy(document),
        (Family::Kubernetes, _) => refusals.check_kubernetes_document(document),
    }
}

/// The checks of admission, a method each.
#[derive(Clone, Copy)]
struct Refusals<'r> {
    report: &'r Report<'r>,
    linter: &'r Linter,
}

impl Refusals<'_> {
    /// Reports that a cluster refuses `what`, which is a noun phrase.
    fn refuse(self, field: &Node<'_>, what: impl std::fmt::Display, remedy: impl Into<String>) {
        self.report.add(
            code::REFUSED,
            field,
            format!("a cluster refuses {what}"),
            remedy,
        );
    }

    fn check_name(self, name: &Node<'_>) {
        let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
        let is_label = |part: &str| {
            !part.is_empty() && part.chars().all(is_allowed) && part.trim_matches('-') == part
        };
        let text = name.text();
        if !text.is_empty() && (text.len() > MAX_NAME || !text.split('.').all(is_label)) {
            let remedy = "use lower-case letters and digits, with `-` and `.` between them";
            self.refuse(name, "a name that is no DNS subdomain", remedy);
        }
    }

    fn check_classic_name(self, name: &Node<'_>) {
        if name.text().len() > MAX_CLASSIC_NAME {
            let what = format_args!("a name of more than {MAX_CLASSIC_NAME} bytes");
            self.refuse(name, what, "shorten it");
        }
    }

    fn check_schedule(self, schedule: &Node<'_>) {
        let mut words: Vec<_> = schedule.text().split_whitespace().collect();
        words.retain(|word| !word.contains("TZ="));
        if words.first().is_some_and(|first| !first.starts_with('@')) && words.len() != 5 {
            let remedy = "give the minute, the hour, the day, the month and the weekday";
            self.refuse(
                schedule,
                "a schedule that does not have five fields",
                remedy,
            );
        }
    }

    /// Checks that each requirement of a label selector has values if its operator takes them.
    fn check_selector(self, selector: &Node<'_>) {
        for requirement in selector.field("matchExpressions").list() {
            let operator = requirement.field("operator").text();
            match (operator, requirement.field("values").list().is_empty()) {
                ("In" | "NotIn", true) => {
                    self.refuse(
                        &requirement,
                        format_args!("`{operator}` without `values`"),
                        "list some",
                    );
                }
                ("Exists" | "DoesNotExist", false) => {
                    self.refuse(
                        &requirement,
                        format_args!("`{operator}` with `values`"),
                        "remove them",
                    );
                }
                _ => {}
            }
        }
    }
}

/// Whether a switch is on. All of them are by default.
fn is_on(switch: &Node<'_>) -> bool {
    switch.value().as_bool() != Some(false)
}

/// Whether a field is a list or a map with something in it.
fn is_filled(field: &Node<'_>) -> bool {
    !field.value().items().is_empty() || !field.value().entries().is_empty()
}
