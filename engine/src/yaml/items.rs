//! Where the items of a List stand, so that a field of one can be found without reading them all.

use std::ops::Range;

use granit_parser::Event;

use super::read::Events;

/// Returns the byte range of each of a document's `items`, or of each item if it is a bare list. A
/// block map starts at its first key. Returns `None` unless each can be read by itself, which an
/// alias prevents.
pub fn list_items(document: &str) -> Option<Vec<Range<usize>>> {
    let mut events = Events::new(document);
    let (mut event, _) = events.next().ok()?;
    if matches!(event, Event::MappingStart { .. }) {
        event = value_of_items(&mut events)?;
    }
    if !matches!(event, Event::SequenceStart { .. }) {
        return None;
    }
    let mut items = Vec::new();
    let (mut event, mut start) = events.next().ok()?;
    while !matches!(event, Event::SequenceEnd { .. }) {
        pass_over(&mut events, event)?;
        let (next, end) = events.next().ok()?;
        let text = document.get(start..end)?.trim_end();
        items.push(start..start + text.strip_suffix(['-', ',']).unwrap_or(text).len());
        event = next;
        start = end;
    }
    Some(items)
}

/// Reads a map up to its key `items`, and returns the first event of that key's value.
fn value_of_items<'a>(events: &mut Events<'a>) -> Option<Event<'a>> {
    loop {
        let (key, _) = events.next().ok()?;
        let is_items = key.scalar()?.0 == "items";
        let (value, _) = events.next().ok()?;
        if is_items {
            return Some(value);
        }
        pass_over(events, value)?;
    }
}

/// Reads to the end of the node that `event` starts.
fn pass_over<'a>(events: &mut Events<'a>, mut event: Event<'a>) -> Option<()> {
    let mut open = 0;
    loop {
        match event {
            Event::Alias { .. } => return None,
            Event::MappingStart { .. } | Event::SequenceStart { .. } => open += 1,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => open -= 1,
            _ => {}
        }
        if open <= 0 {
            return Some(());
        }
        event = events.next().ok()?.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(document: &str) -> Option<Vec<&str>> {
        Some(
            list_items(document)?
                .into_iter()
                .map(|item| document[item].trim_end())
                .collect(),
        )
    }

    #[test]
    fn items_are_cut_in_every_style() {
        assert_eq!(
            texts("a: [1]\nitems:\n- a: 1\n  b: 2\n- c: 3\nkind: List\n").unwrap(),
            ["a: 1\n  b: 2", "c: 3"]
        );
        assert_eq!(
            texts(r#"{"items": [{"a": [1]}, {"b": 2}]}"#).unwrap(),
            [r#"{"a": [1]}"#, r#"{"b": 2}"#]
        );
        assert_eq!(texts("- a: 1\n- b: 2").unwrap(), ["a: 1", "b: 2"]);
    }

    #[test]
    fn what_cannot_be_cut_is_left_whole() {
        for document in [
            "items:\n- a: &x 1\n- b: *x\n",
            "kind: Pod",
            "items: 3",
            "items: [{",
            "",
        ] {
            assert_eq!(texts(document), None, "{document}");
        }
    }
}
