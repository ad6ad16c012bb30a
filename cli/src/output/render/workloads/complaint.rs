//! What a line of the view says is wrong.

use kyverno_engine::{Value, Violation};

use crate::base::printable;
use crate::model::field::{child, field_path};
use crate::model::finding::Finding;
use crate::model::wording;
use crate::output::terminal;

/// The most columns that are kept of a message or a value.
const TEXT_WIDTH: usize = 300;

/// What is wrong with a field or an object. Its texts are safe to print.
pub struct Complaint {
    fact: Fact,
    /// What may follow if there is room, such as `, expected false`.
    pub aside: String,
}

enum Fact {
    Found(String),
    Unset,
    /// The field is there, and the rule does not say what it holds.
    Expected(String),
    Message(String),
}

impl Complaint {
    /// Quotes the message of a rule that names no offending fields.
    pub fn of_message(message: &str) -> Self {
        Complaint {
            fact: Fact::Message(one_line(message)),
            aside: String::new(),
        }
    }

    /// Describes one violation of `finding` in `object`.
    pub fn of_violation(
        object: Value<'_>,
        finding: &Finding<'_>,
        violation: &Violation<'_>,
    ) -> Self {
        let expected = violation.expected;
        if let Some(message) = without_false_clause(expected) {
            return Complaint::of_message(message);
        }
        let is_rule_message = expected.contains(' ') && finding.message.ends_with(expected);
        if violation.path.is_empty() || is_rule_message || wording::is_message(expected) {
            return Complaint::of_condition(expected, violation.found);
        }
        let fact = match violation.found {
            Some(found) => Fact::Found(one_line(&found.to_string())),
            None if is_unset(object, violation.path) => Fact::Unset,
            None => Fact::Expected(one_line(expected)),
        };
        let aside = match expected {
            // These patterns ask for no more than a value.
            "*" | "?*" => String::new(),
            _ if matches!(fact, Fact::Expected(_)) => String::new(),
            _ => format!(", expected {}", one_line(expected)),
        };
        Complaint { fact, aside }
    }

    /// Quotes the message of a condition, with the value that it found unless that is true or false.
    fn of_condition(message: &str, found: Option<Value<'_>>) -> Self {
        let aside = match found {
            None | Some(Value::Bool(_)) => String::new(),
            Some(found) => format!(" (found {})", one_line(&found.to_string())),
        };
        Complaint {
            aside,
            ..Complaint::of_message(message)
        }
    }

    pub fn is_message(&self) -> bool {
        matches!(self.fact, Fact::Message(_))
    }

    /// Words it for `field`, which may be empty, and without the aside.
    pub fn about(&self, field: &str) -> String {
        match (&self.fact, field) {
            (Fact::Found(value), "") => format!("found {value}"),
            (Fact::Found(value), _) => format!("{field} = {value}"),
            (Fact::Unset, "") => "unset".into(),
            (Fact::Unset, _) => format!("{field} is unset"),
            (Fact::Expected(wanted), "") => format!("expected {wanted}"),
            (Fact::Expected(wanted), _) => format!("{field}: expected {wanted}"),
            (Fact::Message(message), "") => message.clone(),
            (Fact::Message(message), _) => format!("{field}: {message}"),
        }
    }
}

/// Returns the start of `text` on one line, safe to print.
pub fn one_line(text: &str) -> String {
    let line = text.trim().replace('\n', " ");
    terminal::cut_end(&printable::line(&line), TEXT_WIDTH)
}

/// Returns the message of a CEL validation, if `expected` is one followed by the clause that failed.
/// The clause is for the policy's author, and this view is for the workload's.
fn without_false_clause(expected: &str) -> Option<&str> {
    let (message, _) = expected.strip_suffix("` is false)")?.rsplit_once(" (`")?;
    Some(message)
}

fn is_unset(object: Value<'_>, path: &str) -> bool {
    let steps = field_path(object, path).0;
    steps.iter().fold(object, child).is_null()
}
