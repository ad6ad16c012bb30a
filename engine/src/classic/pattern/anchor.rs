//! The marks around a pattern's key.

/// A mark around a pattern's key that changes how the key is matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Anchor {
    /// `(key)`: the rest applies only if this matches.
    Condition,
    /// `<(key)`: the whole pattern applies only if this matches.
    Global,
    /// `=(key)`: this must match if it is there.
    Equality,
    /// `^(key)`: some item of this list must match.
    Existence,
    /// `X(key)`: this must not be there.
    Negation,
    /// `+(key)`: a mutation adds this if it is not there.
    AddIfAbsent,
}

impl Anchor {
    /// The anchor of a key, if it has one, and the key without it.
    pub(crate) fn split(key: &str) -> (Option<Anchor>, &str) {
        let parts = key
            .trim()
            .strip_suffix(')')
            .and_then(|rest| rest.split_once('('));
        let anchor = parts
            .filter(|(_, name)| !name.is_empty())
            .and_then(|(mark, name)| {
                let anchor = match mark {
                    "" => Anchor::Condition,
                    "<" => Anchor::Global,
                    "=" => Anchor::Equality,
                    "^" => Anchor::Existence,
                    "X" => Anchor::Negation,
                    "+" => Anchor::AddIfAbsent,
                    _ => return None,
                };
                Some((Some(anchor), name))
            });
        anchor.unwrap_or((None, key))
    }
}
