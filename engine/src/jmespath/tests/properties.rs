//! Random expressions, against the `jmespath` crate's own evaluator and against panics.

use fastrand::Rng;

use super::{CASES, DOCUMENT};
use crate::jmespath::{Error, Expression};
use crate::{Arena, Document, Value};

fn pick<'t>(rng: &mut Rng, choices: &[&'t str]) -> &'t str {
    choices[rng.usize(..choices.len())]
}

/// An expression on which the two dialects agree: it has no `*` over a map, and no function that
/// can fail.
fn expression(rng: &mut Rng, depth: u32) -> String {
    const LEAVES: &[&str] = &[
        "@", "apps", "grid", "pod", "nest", "id", "n", "empty", "gone", "`1`", "'a'", "`[0]`",
    ];
    const STEPS: &[&str] = &[
        ".id", ".n", ".x", ".name", "[0]", "[-1]", "[*]", "[]", "[1:]", "[::-1]", "[-5:2]",
        "[2:0:-2]", ".[id, n]",
    ];
    if depth == 0 {
        return pick(rng, LEAVES).to_owned();
    }
    let left = expression(rng, depth - 1);
    let right = expression(rng, depth / 2);
    match rng.u8(..10) {
        0..4 => format!("{left}{}", pick(rng, STEPS)),
        4 => format!("{left}[?{right}]"),
        5 | 6 => format!(
            "{left} {} {right}",
            pick(rng, &["|", "||", "&&", "==", "!="])
        ),
        7 => format!("{}({left})", pick(rng, &["", "!"])),
        8 => format!("[{left}, {right}]"),
        _ => format!("{{id: {left}, n: {right}}}"),
    }
}

#[test]
fn agrees_with_the_jmespath_crate() {
    let mut rng = Rng::with_seed(1);
    let document = Document::from_json(DOCUMENT).unwrap();
    let data = jmespath::Variable::from_json(DOCUMENT).unwrap();
    let mut answers = 0;
    for round in 0..4000 {
        let source = expression(&mut rng, round % 5);
        let expected = jmespath::compile(&source)
            .unwrap()
            .search(&data)
            .unwrap()
            .to_string();
        let arena = Arena::new();
        let ours = Expression::compile(&source).unwrap();
        let found = match ours.search(&arena, document.value()) {
            Err(Error::UnknownKey(_)) => Value::Null,
            found => found.unwrap(),
        };
        assert_eq!(
            found,
            Value::from_json(&arena, &expected).unwrap(),
            "{source}"
        );
        answers += usize::from(!found.is_null());
    }
    assert!(answers > 1000, "only {answers} answers were not null");
}

#[test]
fn damaged_expressions_give_an_answer_or_an_error() {
    let mut rng = Rng::with_seed(2);
    let document = Document::from_json(DOCUMENT).unwrap();
    let sources: Vec<_> = CASES
        .iter()
        .flat_map(|file| file.lines())
        .filter_map(|case| case.split("  ").next())
        .collect();
    let noise: Vec<_> = "'\"`\\[]{}().*-09eé$x:?&|, ".chars().collect();
    let mut evaluated = 0;
    for _ in 0..10_000 {
        let mut chars: Vec<_> = pick(&mut rng, &sources).chars().collect();
        let at = rng.usize(..chars.len());
        let c = noise[rng.usize(..noise.len())];
        chars.splice(
            at..at + rng.usize(..2),
            std::iter::repeat_n(c, [0, 1, 1, 2, 40][rng.usize(..5)]),
        );
        let source = String::from_iter(chars);
        match Expression::compile(&source) {
            Ok(expression) => {
                evaluated += usize::from(expression.search(&Arena::new(), document.value()).is_ok())
            }
            Err(error) => assert!(source.is_char_boundary(error.offset), "{source}"),
        }
    }
    assert!(evaluated > 1000, "only {evaluated} were evaluated");
}
