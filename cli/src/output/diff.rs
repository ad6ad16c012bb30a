//! The difference between two objects, as YAML.

use std::fmt::Write;

use kyverno_engine::{Value, yaml};
use similar::{ChangeTag, TextDiff};

use super::style::{self, Paint};
use crate::base::printable;

const CONTEXT_LINES: usize = 3;

/// Returns the hunks of a unified diff, or nothing if the two are equal. Null stands for no object.
pub fn unified(before: Value<'_>, after: Value<'_>, paint: Paint) -> String {
    let before = to_yaml(before);
    let after = to_yaml(after);
    let diff = TextDiff::from_lines(&before, &after);
    let mut text = String::new();
    for hunk in diff
        .unified_diff()
        .context_radius(CONTEXT_LINES)
        .iter_hunks()
    {
        let _ = writeln!(text, "{}", paint.apply(style::NAME, hunk.header()));
        for change in hunk.iter_changes() {
            let line = printable::line(change.value().trim_end_matches('\n'));
            let _ = match change.tag() {
                ChangeTag::Equal => writeln!(text, " {line}"),
                ChangeTag::Delete => {
                    writeln!(text, "{}", paint.apply(style::BAD, format_args!("-{line}")))
                }
                ChangeTag::Insert => writeln!(
                    text,
                    "{}",
                    paint.apply(style::GOOD, format_args!("+{line}"))
                ),
            };
        }
    }
    text
}

fn to_yaml(object: Value<'_>) -> String {
    if object.is_null() {
        String::new()
    } else {
        yaml::to_string(object)
    }
}
