//! Any text is read or refused, and what is read comes back the same after it is written.
#![no_main]

use kyverno_engine::{Arena, FieldPath, Step, Value, yaml};

libfuzzer_sys::fuzz_target!(|stream: &str| {
    let arena = Arena::new();
    for document in yaml::documents(stream).map(|range| &stream[range]) {
        for item in yaml::list_items(document).unwrap_or_default() {
            assert!(document.get(item).is_some());
        }
        match yaml::read(&arena, document) {
            Ok(value) => {
                assert!(document.is_char_boundary(yaml::locate(
                    document,
                    &last_field(value),
                    Some(2)
                )));
                let written = yaml::to_string(value);
                assert_eq!(
                    yaml::read_strict(&arena, &written).unwrap(),
                    value,
                    "{written}"
                );
            }
            Err(error) => assert!(document.is_char_boundary(error.offset)),
        }
    }
});

fn last_field(mut value: Value<'_>) -> FieldPath {
    let mut steps = Vec::new();
    loop {
        if let Some((key, child)) = value.entries().last() {
            steps.push(Step::Key((*key).into()));
            value = *child;
        } else if let Some(child) = value.items().last() {
            steps.push(Step::Index(value.items().len() - 1));
            value = *child;
        } else {
            return FieldPath(steps);
        }
    }
}
