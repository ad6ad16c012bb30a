//! The `.txt` files hold one case a line: `expression  => JSON` or `expression  !! error`.
//! Their answers are those of Kyverno 1.17.1, on [`DOCUMENT`].

mod properties;
mod shared;

use std::cell::RefCell;

use super::prepare::{MAX_DEPTH, MAX_LENGTH};
use super::*;
use crate::Document;

const DOCUMENT: &str = r#"{
    "pod": {"name": "web", "port": 80, "none": null},
    "apps": [{"id": "b", "n": 2}, {"id": "a"}, {"id": "c", "n": 1}],
    "empty": [],
    "nest": {"x": {"y": {"z": 1}}},
    "grid": [[1, 2], [3, [4]], 5],
    "word": "héllo",
    "huge": 9007199254740993
}"#;

const CASES: [&str; 6] = [
    include_str!("language.txt"),
    include_str!("arithmetic.txt"),
    include_str!("strings.txt"),
    include_str!("data.txt"),
    include_str!("time.txt"),
    include_str!("x509.txt"),
];

fn search(source: &str) -> Result<Document, Error> {
    let arena = Arena::new();
    let expression = Expression::compile(source).unwrap_or_else(|e| panic!("{source}: {e}"));
    expression
        .search(&arena, Value::from_json(&arena, DOCUMENT).unwrap())
        .map(Document::new)
}

#[test]
fn answers_are_kyvernos() {
    let mut wrong = Vec::new();
    for case in CASES
        .iter()
        .flat_map(|file| file.lines())
        .filter(|line| !line.starts_with('#'))
    {
        let (source, expected) = case
            .split_once("  => ")
            .or(case.split_once("  !! "))
            .unwrap();
        // In a multiselect a missing key is null, so that only other errors show.
        let found = match search(&format!("[{source}][0]")) {
            Ok(value) => crate::go::json::to_string(value.value()),
            Err(error) => error.to_string(),
        };
        if found != expected {
            wrong.push(format!(
                "{source}\n  Kyverno: {expected}\n  we:      {found}"
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_function_has_a_case() {
    assert_eq!(functions().count(), 51);
    for function in functions() {
        assert!(
            CASES
                .iter()
                .any(|file| file.contains(&format!("{}(", function.name()))),
            "{function:?}"
        );
    }
}

#[test]
fn a_missing_key_is_an_error_only_along_a_plain_chain() {
    for source in [
        "gone",
        "pod.gone.x",
        "gone[0]",
        "apps[1].n",
        "@.gone",
        "(pod).gone",
        "gone.[a]",
    ] {
        assert!(
            matches!(search(source), Err(Error::UnknownKey(_))),
            "{source}"
        );
    }
    for source in [
        "pod.none.x",
        "word.x",
        "apps[9].n",
        "pod | gone",
        "gone[*]",
        "gone[:1]",
        "gone.*",
        "'' || gone",
    ] {
        assert!(search(source).unwrap().value().is_null(), "{source}");
    }
    assert_eq!(
        search("pod.gone").unwrap_err().to_string(),
        r#"Unknown key "gone" in path"#
    );
}

#[test]
fn syntax_errors_say_where() {
    for (source, offset, message) in [
        ("", 0, "the expression ends too early"),
        (
            "labels.app-name",
            10,
            "unexpected `-`; put a name that has one in double quotes",
        ),
        ("[a b]", 3, "expected `,` or `]`"),
        ("a == 'b", 5, "this string has no closing `'`"),
        ("a b", 2, "expected an operator"),
    ] {
        assert_eq!(
            Expression::compile(source).unwrap_err(),
            SyntaxError {
                message: message.to_owned(),
                offset
            }
        );
    }
}

#[test]
fn depth_and_length_are_limited() {
    let shapes = [
        ("(", ")"),
        ("[", "]"),
        ("!", ""),
        ("", ".a"),
        ("", "[]"),
        ("", " || a"),
        ("a[?", "]"),
        ("", ".*"),
    ];
    for (open, close) in shapes {
        let nested = |depth| format!("{}grid{}", open.repeat(depth), close.repeat(depth));
        assert!(search(&nested(MAX_DEPTH / 2)).is_ok(), "{open}{close}");
        assert!(
            Expression::compile(&nested(100_000))
                .unwrap_err()
                .message
                .contains("nested deeper"),
            "{open}{close}"
        );
    }
    assert!(
        search(&format!(
            "{}word{}",
            "to_string(".repeat(MAX_DEPTH),
            ")".repeat(MAX_DEPTH)
        ))
        .is_ok()
    );
    assert!(search(&format!("[{}word]", "pod.name || nest.x, ".repeat(10_000))).is_ok());
    assert!(
        Expression::compile(&"a".repeat(MAX_LENGTH + 1))
            .unwrap_err()
            .message
            .contains("longer")
    );
}

#[test]
fn what_an_expression_builds_is_limited() {
    let text = "x".repeat(200_000);
    for source in [
        format!("'{text}'{}", " | [@, @]".repeat(60)),
        format!("replace_all('{text}', '', '{text}')"),
        format!("regex_replace_all('x', '{text}', '{text}')"),
        format!("join('{text}', split('{text}', ''))[]"),
    ] {
        assert!(
            matches!(search(&source), Err(Error::Unsupported(message)) if message.contains("128 MiB"))
        );
    }
}

#[test]
fn a_host_name_is_not_guessed_at() {
    assert!(matches!(
        search("is_external_url('https://example.test')"),
        Err(Error::Unsupported(_))
    ));
}

#[test]
fn random_strings_match_their_pattern() {
    let check = r"regex_match('^x-(a|bc)\d{2,4}[^a]$', random('x-(a|bc)\d{2,4}[^a]'))";
    assert!((0..50).all(|_| search(check).unwrap().value() == Value::Bool(true)));
    assert_eq!(
        search("random('[a-z]{40}') == random('[a-z]{40}')")
            .unwrap()
            .value(),
        Value::Bool(false)
    );
}

#[test]
fn a_scope_is_asked_only_for_what_is_read() {
    struct Lazy(RefCell<Vec<String>>);
    impl<'a> Scope<'a> for Lazy {
        fn get(&self, name: &str) -> Result<Option<Value<'a>>, Error> {
            self.0.borrow_mut().push(name.to_owned());
            if name == "broken" {
                Err(Error::Scope("no".to_owned()))
            } else {
                Ok((name == "one").then_some(Value::Int(1)))
            }
        }
        fn whole(&self) -> Value<'a> {
            Value::Null
        }
    }
    let arena = Arena::new();
    let scope = Lazy(RefCell::default());
    let expression = Expression::compile("gone.x || one || broken[?inner] | [0] || @").unwrap();
    assert_eq!(expression.search_in(&arena, &scope), Ok(Value::Int(1)));
    assert_eq!(scope.0.take(), ["gone", "one"]);
    // Flattening hides other errors, but must not hide a variable that failed to load.
    assert_eq!(
        Expression::compile("broken[]")
            .unwrap()
            .search_in(&arena, &scope),
        Err(Error::Scope("no".to_owned()))
    );
}
