//! Queries on a shared answer, against the same queries on a copy that nothing is kept about.

use std::sync::Arc;

use fastrand::Rng;

use crate::jmespath::Expression;
use crate::{Arena, Document};

fn pick<'t>(rng: &mut Rng, choices: &[&'t str]) -> &'t str {
    choices[rng.usize(..choices.len())]
}

/// A list of 64 items whose fields are of every type, or absent.
fn answer() -> Arc<Document> {
    const VALUES: &[&str] = &[
        r#""a""#,
        r#""b""#,
        "1",
        "1.0",
        "-0.0",
        "0",
        "true",
        "null",
        "[]",
        r#"["a"]"#,
        r#"[{"id": "a"}, {"id": "b", "n": [1]}]"#,
        r#"{"id": "a"}"#,
    ];
    let mut rng = Rng::with_seed(1);
    let mut items = vec!["null".to_owned(), r#"[{"id": "a"}, 1]"#.to_owned()];
    for number in 0..62 {
        let id = pick(&mut rng, VALUES);
        let n = pick(&mut rng, VALUES);
        let filler = "x".repeat(4000);
        items.push(format!(
            r#"{{"name": "p{number}", "id": {id}, "n": {n}, "filler": "{filler}"}}"#
        ));
    }
    let list = format!(r#"{{"items": [{}]}}"#, items.join(","));
    Arc::new(Document::from_json(&list).unwrap())
}

fn condition(rng: &mut Rng, depth: u32) -> String {
    const PARTS: &[&str] = &[
        "id",
        "n",
        "name",
        "gone",
        "id.id",
        "n[0]",
        "id[].id",
        "length(id)",
        "to_string(n)",
        "id[?id != 'a']",
        "(n | id)",
        "contains(id, 'a')",
    ];
    const LITERALS: &[&str] = &["'a'", "'p3'", "`1`", "`0`", "`true`", "`null`", "`[]`"];
    let part = pick(rng, PARTS);
    let literal = pick(rng, LITERALS);
    match rng.u8(..if depth == 0 { 4 } else { 8 }) {
        0 => format!("{part} == {literal}"),
        1 => format!("{literal} == {part}"),
        2 => format!("{part} != {literal}"),
        3 => part.to_owned(),
        4 => format!("!({})", condition(rng, depth - 1)),
        _ => {
            let left = condition(rng, depth - 1);
            let right = condition(rng, depth - 1);
            format!("({left} {} {right})", pick(rng, &["&&", "||"]))
        }
    }
}

#[test]
fn a_shared_answer_gives_what_a_private_one_does() {
    const ENDINGS: &[&str] = &[
        ".name",
        ".id[]",
        ".id[].id",
        ".n[].to_string(id)",
        ".id[][?id == 'a']",
        ".length(n)",
        ".id[].length(@)",
        ".name | [0]",
        " | length(@)",
        "[].name",
        ".name[] | [?@ == 'p3']",
    ];
    let mut rng = Rng::with_seed(2);
    let private = answer();
    let mut shared = answer();
    let mut with_results = 0;
    for round in 0..3000 {
        // A document keeps only so many tables.
        if round % 20 == 0 {
            shared = Arc::new(Document::clone(&private));
        }
        let start = match rng.u8(..10) {
            0 => pick(&mut rng, &["items[]", "items[*]"]).to_owned(),
            _ => format!("items[?{}]", condition(&mut rng, round % 3)),
        };
        let text = start + pick(&mut rng, ENDINGS);
        let expression = Expression::compile(&text).unwrap();
        let arena = Arena::new();
        let expected = expression.search(&arena, private.value());
        let root = arena.hold(Arc::clone(&shared));
        assert_eq!(expression.search(&arena, root), expected, "{text}");
        for _ in 0..2 {
            assert_eq!(
                expression.search_answer(&arena, &text, root),
                expected,
                "{text}"
            );
        }
        with_results += usize::from(expected.is_ok_and(|found| !found.items().is_empty()));
    }
    assert!(with_results > 500, "{with_results}");
}

/// Returns how many bytes the query allocates, which shows how many items it visited.
fn bytes_allocated(answer: &Arc<Document>, text: &str) -> usize {
    let arena = Arena::new();
    let expression = Expression::compile(text).unwrap();
    let root = arena.hold(Arc::clone(answer));
    expression.search_answer(&arena, text, root).unwrap();
    arena.used_bytes()
}

#[test]
fn later_objects_do_not_repeat_the_work() {
    let shared = answer();
    let sorted = "sort(items[].to_string(name))[0]";
    assert!(bytes_allocated(&shared, sorted) > 1000);
    assert_eq!(bytes_allocated(&shared, sorted), 0);
    // Each of these builds 4,000 bytes for every item on which it is really evaluated.
    for query in [
        "items[?to_upper(to_string(filler)) == 'NAME'].name",
        "items[?length(to_upper(to_string(filler))) != `NUMBER`].name",
        "items[?name != 'NAME'].length(to_upper(to_string(filler)))",
    ] {
        let text = |number: &str| query.replace("NAME", number).replace("NUMBER", number);
        assert!(bytes_allocated(&shared, &text("1")) > 200_000, "{query}");
        assert!(bytes_allocated(&shared, &text("2")) < 10_000, "{query}");
    }
}

#[test]
fn chance_is_not_remembered() {
    let shared = answer();
    let text = "items[?name == 'p3'].random('[a-z]{32}')";
    let expression = Expression::compile(text).unwrap();
    let arena = Arena::new();
    let root = arena.hold(shared);
    let first = expression.search_answer(&arena, text, root).unwrap();
    assert_ne!(expression.search_answer(&arena, text, root).unwrap(), first);
}
