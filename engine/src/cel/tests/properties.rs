//! Seeded properties.

use fastrand::Rng;

use super::*;

/// Awkward values of every type.
#[rustfmt::skip]
const ATOMS: &[&str] = &[
    "null", "true", "0", "-1", "2", "9223372036854775807", "-9223372036854775808", "0u", "18446744073709551615u", "0.5",
    "1e308", "(0.0/0.0)", "''", "'é'", "'aé%.2e%s'", "'1.2.3'", "'-1:5'", "'http://é:1/%2?%'", "b'\\xff'", "[]",
    "[2, 1]", "['é', '']", "[[1u], []]", "{}", "{1: 2}", "object", "object.data.word", "object.?none", "optional.of(1)",
    "timestamp('0001-01-01T00:00:00Z')", "timestamp('9999-12-31T23:59:59Z')", "duration('-2562047h')", "int",
    "quantity('9E')", "url('/a')", "ip('::')", "cidr('::/0')", "semver('1.0.0')", "format.uri()", "image('aa')",
    "authorizer",
];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// An expression whose types the compiler cannot see, so that every pairing reaches the evaluator.
fn expression(rng: &mut Rng, depth: usize) -> String {
    if depth == 0 {
        return format!("dyn({})", pick(rng, ATOMS));
    }
    let a = expression(rng, depth - 1);
    let b = expression(rng, depth - 1);
    let combined = match rng.u8(..8) {
        0 => format!("{a}[{}{b}]", pick(rng, &["", "?"])),
        1 => format!(
            "{a}.{}(x, {b})",
            pick(
                rng,
                &["all", "exists_one", "map", "filter", "sortBy", "optMap"]
            )
        ),
        2 => format!("{{{a}: [{b}]}}"),
        3 => format!("{}{a}.orValue({b})", pick(rng, &["", "-", "!"])),
        _ => format!(
            "{a} {} {b}",
            pick(rng, &["+", "-", "*", "/", "%", "<", "==", "in", "&&", "||"])
        ),
    };
    format!("dyn({combined})")
}

#[test]
fn operators_obey_their_laws_on_any_values() {
    let mut rng = Rng::with_seed(1);
    let kind = |source: String| {
        let result = result(&source);
        assert!(!result.starts_with("invalid"), "{source}: {result}");
        if result.starts_with("error") {
            "error".to_owned()
        } else {
            result
        }
    };
    for round in 0..400 {
        let a = expression(&mut rng, round % 3);
        let b = expression(&mut rng, round % 2);
        for (left, right) in [
            (format!("{a} == {b}"), format!("!({b} != {a})")),
            (format!("{a} < {b}"), format!("{b} > {a}")),
            (format!("{a} && {b}"), format!("!(!{b} || !{a})")),
            (
                format!("{a} in [{b}]"),
                format!("[{b}].exists(x, x == {a})"),
            ),
        ] {
            assert_eq!(kind(left.clone()), kind(right), "{left}");
        }
    }
}

#[test]
fn every_function_gives_its_declared_type_or_an_error() {
    let mut rng = Rng::with_seed(2);
    let env = env(Dialect::Kyverno);
    let typed: Vec<_> = ATOMS
        .iter()
        .map(|atom| (*atom, env.compile(atom).unwrap().result))
        .collect();
    for function in library::functions(&env).filter(|function| !function.name.starts_with('@')) {
        for _ in 0..20 {
            let mut arguments = function.parameters.iter().map(|wanted| {
                let fitting: Vec<_> = typed
                    .iter()
                    .filter(|(_, own)| own.overlaps(*wanted))
                    .collect();
                format!("dyn({})", rng.choice(fitting).unwrap().0)
            });
            let receiver = if function.method {
                arguments.next().unwrap() + "."
            } else {
                String::new()
            };
            let call = format!(
                "{receiver}{}({})",
                function.name,
                arguments.collect::<Vec<_>>().join(", ")
            );
            let Ok(compiled) = env.compile(&call) else {
                continue;
            };
            let arena = Arena::new();
            let host = Recorder {
                arena: &arena,
                namespace: None,
                calls: RefCell::default(),
            };
            if let Ok(value) = Scope::new(&env, &arena, &host).evaluate(&compiled) {
                assert!(compiled.may_be(value.type_of()), "{call} gave {value:?}");
            }
        }
    }
}

#[test]
fn damaged_source_compiles_or_is_refused_at_a_character() {
    let mut rng = Rng::with_seed(3);
    let env = env(Dialect::Kyverno);
    let tables = [
        include_str!("language.txt"),
        include_str!("kubernetes.txt"),
        include_str!("kyverno.txt"),
    ];
    let sources = tables
        .into_iter()
        .flat_map(str::lines)
        .filter_map(|line| Some(line.split_once(" => ")?.0));
    for source in sources.cycle().take(4000) {
        let mut characters: Vec<_> = source.chars().collect();
        let at = rng.usize(..characters.len());
        let junk = pick(
            &mut rng,
            &[
                "", "é", "'", "\\", "`", "(", "]", "{", ".", "?", ":", "\n", "0x", "b'", "r\"\"\"",
            ],
        );
        characters.splice(
            at..(at + rng.usize(..3)).min(characters.len()),
            junk.chars(),
        );
        let damaged = String::from_iter(characters);
        match env.compile(&damaged) {
            Ok(_) => assert!(!run(&env, &damaged).0.is_empty()),
            Err(error) => assert!(damaged.is_char_boundary(error.offset), "{damaged}"),
        }
    }
}
