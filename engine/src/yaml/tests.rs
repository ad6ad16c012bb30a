use super::*;
use crate::{Arena, FieldPath, Value};

fn json(text: &str) -> String {
    Document::from_yaml(text).unwrap().value().to_string()
}

fn refusal(text: &str) -> Error {
    Document::from_yaml(text).unwrap_err()
}

#[test]
fn plain_scalars_mean_what_kubernetes_takes_them_for() {
    assert_eq!(
        json("[Yes, OFF, n, oN, 'on', NULL, nuLL]"),
        r#"[true,false,false,"oN","on",null,"nuLL"]"#
    );
    assert_eq!(
        json("[0755, -0o17, 0xff, 0b101, 098, 1_0, +7, 2e2, 3.0, .25]"),
        "[493,-15,255,5,98,10,7,200,3,0.25]"
    );
    assert_eq!(
        json("[2:15, 1e400, 5Gi, -inf, 0x, 0x+1, 1.2.3]"),
        r#"["2:15","1e400","5Gi","-inf","0x","0x+1","1.2.3"]"#
    );
    assert_eq!(
        json("[!!str 5, !!int '5', !mine 5, !!binary b2s=]"),
        r#"["5",5,"5","ok"]"#
    );
    assert_eq!(json("{off: a, 010: b}"), r#"{"false":"a","8":"b"}"#);
    assert_eq!(json(r#"{"a": 2.0}"#), r#"{"a":2}"#);
    assert_eq!(json("a: |\n  text"), r#"{"a":"text"}"#);
    assert!(refusal("a: -.inf").message.contains("infinity"));
}

#[test]
fn merged_entries_outrank_only_the_keys_above_them() {
    let read = |text: &str| {
        Document::from_yaml(&format!("p: &p {{k: 1}}\nq: &q {{k: 2}}\nv: {text}")).unwrap()
    };
    for (text, expected) in [
        ("{<<: *p, k: 3}", 3),
        ("{k: 3, <<: *p}", 1),
        ("{<<: [*q, *p]}", 2),
    ] {
        assert_eq!(
            read(text).value().at(&["v", "k"]),
            Value::Int(expected),
            "{text}"
        );
    }
}

#[test]
fn only_strict_reading_refuses_a_duplicate_key() {
    let text = "a: 1\nb: 2\na: 3\n";
    assert_eq!(json(text), r#"{"a":3,"b":2}"#);
    assert_eq!(read_strict(&Arena::new(), text).unwrap_err().offset, 10);
    assert!(read_strict(&Arena::new(), "p: &p {k: 1}\nv: {<<: *p, k: 2}").is_ok());
}

#[test]
fn limits_refuse_bombs() {
    let levels = (1..20).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    assert!(
        refusal(&format!("a0: &a0 x\n{}", levels.collect::<String>()))
            .message
            .contains("aliases expand")
    );
    let chain = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1));
    assert!(
        refusal(&format!("a0: &a0 x\n{}", chain.collect::<String>()))
            .message
            .contains("nested deeper")
    );
    assert!(
        refusal(&"[".repeat(100_000))
            .message
            .contains("nested deeper")
    );
    assert!(
        refusal(&"- ".repeat(100_000))
            .message
            .contains("nested deeper")
    );
    assert!(refusal("a: &a [*a]").message.contains("own anchor"));
}

#[test]
fn slips_that_kubectl_lets_pass_are_read() {
    assert_eq!(
        json("a: 'x'#one\nb: [1]#two\nc: \"it\\'s \\\\'é\\'\"\n"),
        r#"{"a":"x","b":[1],"c":"it's \\'é'"}"#
    );
    assert!(refusal(r#"a: "\' \q""#).message.contains("escape"));
}

#[test]
fn common_slips_name_their_remedy() {
    assert!(refusal("a:\n\tb: 1\n").message.contains("use spaces"));
    assert!(
        refusal("a:\u{a0}1\nb: 2\n")
            .message
            .contains("no-break space")
    );
    assert!(refusal("```yaml\na: 1\n").message.contains("Markdown"));
    assert!(
        refusal("// note\n{\n\"a\": 1}")
            .message
            .contains("starts with `#`")
    );
    assert!(refusal("a: {{ b }}\n").message.contains("in quotes"));
}

#[test]
fn streams_are_cut_at_markers_only() {
    let cut = |stream: &str| {
        documents(stream)
            .map(|range| json(&stream[range]))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        cut("%YAML 1.1\n---\n# nothing\n---\r\na: 1\r\n...\n--- {b: 2}\n--- # c\n\u{feff}3\n---"),
        r#"{"a":1} {"b":2} 3"#
    );
    assert_eq!(cut("a: |\n  ---\n----: 1\n"), r#"{"a":"---\n","----":1}"#);
    assert_eq!(
        cut("{\"a\":1}\n{\"b\":2}{\"c\":3}\n"),
        r#"{"a":1} {"b":2} {"c":3}"#
    );
}

#[test]
fn fields_are_found_in_the_text() {
    let text = "é: 1\nlist:\n- x\n- name: 'it''s ?'\n  code: >-\n    one\n    two ?\n";
    let from =
        |pointer: &str, within| &text[locate(text, &FieldPath::from_pointer(pointer), within)..];
    assert!(from("/list/1/code", None).starts_with("code:"));
    assert!(from("/list/1/absent/deeper", None).starts_with("name:"));
    assert!(from("/list/1/name", Some(5)).starts_with("?'"));
    assert_eq!(from("/list/1/code", Some(4)), "two ?\n");
}

#[test]
fn the_layout_is_kubectls() {
    let words = "word ".repeat(17);
    let text = format!(
        "_z: {{}}\na2:\n- - 1\n  - 1e-07\n- k: \"no\"\n  l: 'a: b'\na10: |\n  one\n  two\nb:\n  c: {}\n    end\n",
        &words[..79]
    );
    assert_eq!(to_string(Document::from_yaml(&text).unwrap().value()), text);
}

fn random_text(random: &mut fastrand::Rng) -> String {
    const PIECES: &[&str] = &[
        " ",
        " ",
        "\n",
        "\t",
        "\r",
        ":",
        "#",
        "-",
        "---",
        "...",
        "?",
        "'",
        "\"",
        "\\",
        "no",
        "0",
        "7",
        ".",
        "e",
        "<<",
        "é",
        "😀",
        "\u{85}",
        "\u{1b}",
        "{",
        "[",
        "]",
        ",",
        "&a",
        "*a",
        "!",
        "|",
        "~",
        "%",
        "a-rather-long-word-to-cause-folding",
    ];
    let pieces = if random.u8(..8) == 0 { 40 } else { 4 };
    (0..random.usize(..pieces))
        .map(|_| PIECES[random.usize(..PIECES.len())])
        .collect()
}

fn random_value<'a>(arena: &'a Arena, random: &mut fastrand::Rng, depth: u8) -> Value<'a> {
    match random.u8(if depth == 0 { 0..6 } else { 0..12 }) {
        0 => [Value::Null, Value::Bool(true), Value::Int(random.i64(..))][random.usize(..3)],
        1 => Value::Float((random.f64() - 0.5) * 10f64.powi(random.i32(-30..30))),
        2..6 => Value::Str(arena.str(&random_text(random))),
        6..9 => arena.list(
            &(0..random.u8(..4))
                .map(|_| random_value(arena, random, depth - 1))
                .collect::<Vec<_>>(),
        ),
        _ => {
            let entry = |_| {
                (
                    arena.str(&random_text(random)),
                    random_value(arena, &mut random.fork(), depth - 1),
                )
            };
            arena.map(&(0..3).map(entry).collect::<Vec<_>>())
        }
    }
}

#[test]
fn what_is_written_reads_back_the_same() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let arena = Arena::new();
        let value = arena.map(&[("root", random_value(&arena, &mut random, 3))]);
        for text in [
            to_string(value),
            serde_json::to_string_pretty(&value).unwrap(),
        ] {
            assert_eq!(documents(&text).count(), 1, "{text}");
            assert_eq!(
                read(&arena, &text).unwrap_or_else(|error| panic!("{error}\n{text}")),
                value,
                "{text}"
            );
        }
    }
}

#[test]
fn damaged_text_gives_places_inside_it() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..3000 {
        let arena = Arena::new();
        let mut stream = to_string(random_value(&arena, &mut random, 3));
        for _ in 0..3 {
            stream.insert_str(
                stream.floor_char_boundary(random.usize(..=stream.len())),
                &random_text(&mut random),
            );
        }
        for text in documents(&stream).map(|range| &stream[range]) {
            let fault = read_strict(&arena, text)
                .err()
                .map_or(0, |error| error.offset);
            assert!(text.is_char_boundary(fault), "{text:?}");
            assert!(
                text.is_char_boundary(locate(text, &FieldPath::from_pointer("/0/1"), Some(3))),
                "{text:?}"
            );
        }
    }
}

#[test]
fn a_fault_after_a_repair_is_placed_on_a_character_of_the_original() {
    let text = String::from(
        "|2\r\r\r\r\r\r\r\r #\r\r\r\r\r\r\r\r\r\r\r\r\r\r\r\r\r\r\r\r#\u{2028}\r\r\r\r",
    )
    .repeat(2)
        + "\r\rG";
    let fault = read(&Arena::new(), &text).unwrap_err();
    assert!(text.is_char_boundary(fault.offset), "{fault:?}");
}
