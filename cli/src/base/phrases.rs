//! Phrases that many messages share.

use kyverno_engine::nearest_name;

/// Asks "did you mean …?" with the candidate that `name` is most likely a misspelling of.
/// Returns `None` if no candidate is close.
pub fn did_you_mean<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    nearest_name(name, candidates).map(|nearest| format!("did you mean {nearest}?"))
}

/// Joins the first `shown` names with commas and counts the others, as in `a, b and 3 more`.
pub fn first_and_count<T: AsRef<str>>(names: impl IntoIterator<Item = T>, shown: usize) -> String {
    let names: Vec<T> = names.into_iter().collect();
    let first: Vec<&str> = names.iter().take(shown).map(T::as_ref).collect();
    match names.len() - first.len() {
        0 => first.join(", "),
        others => format!("{} {}", first.join(", "), and_more(others)),
    }
}

/// Keeps the first `shown` entries, and adds one that counts the others if there are any.
pub fn first_and_rest(entries: impl IntoIterator<Item = String>, shown: usize) -> Vec<String> {
    let mut entries = entries.into_iter();
    let mut kept: Vec<String> = entries.by_ref().take(shown).collect();
    let others = entries.count();
    if others > 0 {
        kept.push(and_more(others));
    }
    kept
}

/// The end of a list that leaves out `count` entries.
pub fn and_more(count: usize) -> String {
    format!("and {count} more")
}

/// Returns a count with its noun, as in `1 object` or `1,200 objects`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", number(count))
}

/// Returns a number with commas between its thousands.
pub fn number(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}
