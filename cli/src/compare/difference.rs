//! A change in words that can be shown: with the data of Secrets masked.

use std::fmt;

use kyverno_engine::{Arena, RuleInfo};
use serde::Serialize;

use super::effects::WrittenFields;
use super::{Change, Conclusion};
use crate::base::phrases::first_and_count;
use crate::model::finding::policy_name;
use crate::secrets::{MASK, Secrets};

/// How many differing fields of a mutation or a generated object are listed.
const FIELDS_NAMED: usize = 5;

/// How the two sides of a pair treat one object differently.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Difference {
    /// The policy to look at: the one on the side that has more to say.
    pub policy: String,
    pub change: Change,
    pub old: SideResult,
    pub new: SideResult,
}

/// What one side makes of an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SideResult {
    /// A report's `result`, or `mutate`, `generate`, `delete` or `none`.
    pub result: &'static str,
    /// The policy's message, or the fields that this side writes and the other does not.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Difference {
    /// Describes `change`, which is one of those between `old` and `new`.
    pub fn new(
        change: Change,
        old: &Conclusion<'_>,
        new: &Conclusion<'_>,
        secrets: &Secrets,
    ) -> Self {
        let (old, new) = (&old.against(new), &new.against(old));
        let responsible = responsible_rule(change, old, new);
        Difference {
            policy: responsible
                .map(|rule| policy_name(&rule.policy).into_owned())
                .unwrap_or_default(),
            change,
            old: SideResult::new(change, old, new, secrets),
            new: SideResult::new(change, new, old, secrets),
        }
    }
}

fn responsible_rule<'a>(
    change: Change,
    old: &Conclusion<'a>,
    new: &Conclusion<'a>,
) -> Option<&'a RuleInfo> {
    match change {
        Change::NewlyFailing | Change::NewlyEnforced | Change::NewError => {
            new.gravest.map(|verdict| verdict.rule)
        }
        Change::NoLongerFailing
        | Change::NoLongerEnforced
        | Change::NoLongerChecked
        | Change::ErrorGone => old.gravest.map(|verdict| verdict.rule),
        Change::MutatedDifferently | Change::GeneratesDifferently | Change::DeletedDifferently => {
            new.effects.first_rule.or(old.effects.first_rule)
        }
    }
}

impl SideResult {
    /// Describes the part of `own` that `change` is about.
    fn new(
        change: Change,
        own: &Conclusion<'_>,
        other: &Conclusion<'_>,
        secrets: &Secrets,
    ) -> Self {
        let (result, message) = match change {
            Change::MutatedDifferently => describe_fields(
                "mutate",
                &own.effects.mutated_fields(),
                &other.effects.mutated_fields(),
            ),
            Change::GeneratesDifferently => describe_fields(
                "generate",
                &own.effects.generated_fields(),
                &other.effects.generated_fields(),
            ),
            Change::DeletedDifferently if own.effects.deletes => ("delete", String::new()),
            Change::DeletedDifferently => ("none", String::new()),
            _ => (own.result_name(), own.message().to_owned()),
        };
        SideResult {
            result,
            message: secrets.mask(&Arena::new(), &message).to_owned(),
        }
    }
}

impl fmt::Display for SideResult {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message.as_str() {
            "" => formatter.write_str(self.result),
            message => write!(formatter, "{}: {message}", self.result),
        }
    }
}

/// Returns `result` with a list of the fields that `own` writes differently from `other`, or
/// `none` if it writes nothing at all.
fn describe_fields(
    result: &'static str,
    own: &WrittenFields<'_>,
    other: &WrittenFields<'_>,
) -> (&'static str, String) {
    if own.is_empty() {
        return ("none", String::new());
    }
    let mut entries = Vec::new();
    let mut last_object = "";
    for (field, value) in own
        .iter()
        .filter(|(field, value)| other.get(field) != Some(value))
    {
        let path = field.path.trim_start_matches('.');
        let entry = match value {
            None => format!("{path} removed"),
            Some(_) if field.is_in_secret => format!("{path} = {MASK}"),
            Some(value) => format!("{path} = {value}"),
        };
        entries.push(if field.object == last_object {
            entry
        } else {
            format!("{}: {entry}", field.object)
        });
        last_object = &field.object;
    }
    (result, first_and_count(entries, FIELDS_NAMED))
}
