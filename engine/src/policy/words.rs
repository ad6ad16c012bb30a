//! The runs of letters and digits that are written in a policy.

use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use crate::Value;

/// Few scans ask for them, so the text is split only on the first question.
#[derive(Clone, Debug, Default)]
pub(crate) struct Words {
    text: String,
    split: OnceLock<FxHashSet<Box<str>>>,
}

impl Words {
    pub(super) fn of(policy: Value<'_>) -> Self {
        let (mut text, mut open) = (String::new(), vec![policy]);
        while let Some(value) = open.pop() {
            match value {
                Value::Str(found) => text.extend([found, " "]),
                Value::Int(number) => text.extend([itoa::Buffer::new().format(number), " "]),
                _ => open.extend(value.items()),
            }
            open.extend(
                value
                    .entries()
                    .iter()
                    .flat_map(|&(key, child)| [Value::Str(key), child]),
            );
        }
        Words {
            text,
            split: OnceLock::new(),
        }
    }

    pub(super) fn contains(&self, word: &str) -> bool {
        let split = || {
            self.text
                .split(|it: char| !it.is_alphanumeric())
                .map(Box::from)
                .collect()
        };
        self.split.get_or_init(split).contains(word)
    }
}
