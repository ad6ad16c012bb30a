use super::{POD, Trial, compile, judge, policy, warnings};
use crate::classic::pattern::{Leaf, Pattern};
use crate::{Arena, Document, Value};

const PASS: &str = "Pass: validation rule 'r' passed.";

fn check(pattern: &str, spec: &str) -> String {
    judge(
        &format!("validate: {{pattern: {{spec: {pattern}}}}}"),
        &format!("{{apiVersion: v1, kind: Pod, spec: {spec}}}"),
    )
}

#[test]
fn scalars_compare_as_durations_quantities_or_wildcards() {
    for (pattern, matching, other) in [
        ("'?*'", "a", "''"),
        ("'<30000 | >32767'", "80", "30000"),
        ("'>1 & <3'", "2", "3"),
        ("'1Mi-1Gi'", "1024Mi", "2G"),
        ("'1!-3'", "4", "2"),
        ("'-5--1'", "-2", "0"),
        ("'>=1m'", "90s", "59s"),
        ("'!*:latest'", "'a:1'", "'a:latest'"),
        ("'true'", "true", "false"),
        ("true", "true", "'true'"),
        ("5", "'5'", "5.5"),
        ("null", "0", "a"),
        ("'8.08E*'", "8080", "'8080'"),
    ] {
        let [pattern, matching, other] =
            [pattern, matching, other].map(|text| Document::from_yaml(text).unwrap());
        let leaf = Leaf::new(pattern.value());
        assert!(
            leaf.matches(matching.value()) && !leaf.matches(other.value()),
            "{pattern:?}"
        );
    }
}

#[test]
fn the_guards_of_one_map_decide_together() {
    let spec = "{a: x, c: x, m: {k: z}}";
    let unmet = |kind| {
        format!("{kind} anchor mismatch: resource value 'z' does not match 'x' at path /spec/m/k/")
    };
    let absent =
        "conditional anchor mismatch: conditional anchor key doesn't exist in the resource";
    for (pattern, expected) in [
        ("{(a): x, =(m): {(k): x}}", PASS.into()),
        (
            "{(a): x, =(m): {(k): x}, c: z}",
            "Fail: validation error: rule r failed at path /spec/c/".into(),
        ),
        (
            "{(b): x, =(c): z, =(m): {(k): x}}",
            format!("Skip: {absent}; {}", unmet("conditional")),
        ),
        (
            "{(a): x, =(m): {<(k): x}, X(c): x}",
            format!("Skip: {}", unmet("global")),
        ),
    ] {
        assert_eq!(check(pattern, spec), expected, "{pattern}");
    }
}

#[test]
fn a_label_whose_pattern_is_no_string_is_not_checked() {
    let rule = |metadata| format!("validate: {{pattern: {{metadata: {metadata}}}}}");
    for metadata in [
        "{=(labels): {app: 5}}",
        "{=(labels): {X(app): null}}",
        "{(labels): {app: true}}",
    ] {
        assert_eq!(judge(&rule(metadata), POD), PASS, "{metadata}");
        assert!(
            matches!(&warnings(&rule(metadata))[..], [only] if only.contains("is not checked")),
            "{metadata}"
        );
    }
    assert_eq!(
        judge(
            &rule("{labels: {app: '{{ length(request.object.spec.containers) }}'}}"),
            POD
        ),
        PASS
    );
    assert!(
        judge(&rule("{=(labels): {app: 5, team: '?*'}}"), POD)
            .ends_with("at path /metadata/labels/team/")
    );
    let refused = compile(&[&policy(&rule("{labels: {app: 5}}"))])
        .err()
        .unwrap();
    assert!(
        refused
            .message
            .ends_with("must be a string; put it in quotes")
    );
}

#[test]
fn anchors_decide_between_pass_fail_skip_and_error() {
    let spec = "{p: 1, m: {k: a}, l: [{k: a}, {k: b}]}";
    let fail = |path| format!("Fail: validation error: rule r failed at path {path}");
    let unmet = |kind, path| {
        format!(
            "Skip: {kind} anchor mismatch: resource value 'a' does not match 'z' at path {path}"
        )
    };
    for (pattern, expected) in [
        ("{=(absent): 1, X(gone): 'null'}", PASS.into()),
        ("{X(p): 'null'}", fail("/spec/p/")),
        ("{^(l): [{k: b}]}", PASS.into()),
        ("{^(l): [{k: z}]}", fail("/spec/l/")),
        ("{l: [{(k): b, v: '?*'}]}", fail("/spec/l/1/v/")),
        ("{absent: '*'}", fail("/spec/")),
        ("{m: {(k): z, =(k): z}}", unmet("conditional", "/spec/m/k/")),
        ("{=(m): {(k): z}, =(p): 1}", PASS.into()),
        ("{=(m): {(k): z}, =(p): 2}", fail("/spec/p/")),
        ("{=(m): {<(k): z}, =(p): 2}", unmet("global", "/spec/m/k/")),
        (
            "{^(absent): [{k: a}], p: 2}",
            "Error: validation error: rule r execution error: resource value '1' does not match '2' at path /spec/p/"
                .into(),
        ),
    ] {
        assert_eq!(check(pattern, spec), expected, "{pattern}");
    }
}

#[test]
fn any_pattern_names_the_alternative_that_passed_or_all_that_failed() {
    let rule = |second| {
        format!("validate: {{message: No, anyPattern: [{{kind: X}}, {{kind: {second}}}]}}")
            .replace("No", "Wrong")
    };
    assert_eq!(
        judge(&rule("Pod"), POD),
        "Pass: validation rule 'r' anyPattern[1] passed."
    );
    assert_eq!(
        judge(&rule("Z"), POD),
        "Fail: validation error: Wrong. rule r[0] failed at path /kind/ rule r[1] failed at path /kind/"
    );
}

#[test]
fn label_keys_take_wildcards_and_a_null_map_has_no_entries() {
    let rule = "validate: {pattern: {metadata: {=(labels): {'X(a*)': 'null'}}}}";
    assert!(judge(rule, POD).ends_with("failed at path /metadata/labels/app/"));
    assert_eq!(
        judge(
            rule,
            "{apiVersion: v1, kind: Pod, metadata: {labels: null}}"
        ),
        PASS
    );
}

#[test]
fn a_reference_names_another_value_of_the_pattern() {
    assert_eq!(
        check("{low: '$(<=./../high)', high: 5}", "{low: 4, high: 5}"),
        PASS
    );
    assert!(check("{low: '$(<=./../high)', high: 5}", "{low: 6, high: 5}").ends_with("/spec/low/"));
    assert_eq!(check(r"{text: '\$(x)'}", "{text: '$(x)'}"), PASS);
}

#[test]
fn all_violations_name_each_field_and_container() {
    let trial = Trial {
        show: |verdict| {
            let each = verdict.violations.iter().map(|v| {
                format!(
                    "{} {} {} {}",
                    v.path,
                    v.container,
                    v.found.unwrap_or_default(),
                    v.expected
                )
            });
            each.collect::<Vec<_>>().join("\n")
        },
        ..Trial::default()
    };
    let expected = "/spec/containers/0/resources/limits/ a null ?*\n\
        /spec/containers/1/image/ b \"redis\" *:*\n/spec/containers/1/resources/limits/ b null ?*";
    let each = "{image: '*:*', resources: {limits: '?*'}}";
    for check in [
        format!("pattern: {{spec: {{containers: [{each}]}}}}"),
        format!("foreach: [{{list: request.object.spec.containers, pattern: {each}}}]"),
    ] {
        assert_eq!(
            trial.run(&[&policy(&format!("validate: {{{check}}}"))], POD),
            expected
        );
    }
}

fn random_value<'a>(
    arena: &'a Arena,
    dice: &mut fastrand::Rng,
    keys: &[&'a str],
    depth: u32,
) -> Value<'a> {
    let count = dice.usize(1..4);
    match if depth == 0 {
        dice.u32(..3)
    } else {
        dice.u32(..7)
    } {
        0 => Value::Int(dice.i64(0..3)),
        1 => Value::Bool(dice.bool()),
        2 => Value::Str(["a", "b", "1Gi"][dice.usize(..3)]),
        3 => arena.list(&[arena.map(&[("p", random_value(arena, dice, keys, depth - 1))])]),
        _ => arena.map(
            &(0..count)
                .map(|_| {
                    (
                        keys[dice.usize(..keys.len())],
                        random_value(arena, dice, keys, depth - 1),
                    )
                })
                .collect::<Vec<_>>(),
        ),
    }
}

#[test]
fn an_object_matches_itself_and_every_failure_has_a_violation() {
    let mut dice = fastrand::Rng::with_seed(7);
    let mut failures = 0;
    for _ in 0..3000 {
        let arena = Arena::new();
        let object = random_value(&arena, &mut dice, &["p", "q"], 3);
        assert!(
            Pattern::new(object).check(&arena, object).is_ok(),
            "{object}"
        );
        let source = random_value(
            &arena,
            &mut dice,
            &["p", "q", "(p)", "=(q)", "X(p)", "<(q)", "^(p)"],
            3,
        );
        let pattern = Pattern::new(source);
        match pattern.check(&arena, object) {
            Ok(()) => assert!(
                pattern.violations(&arena, object).is_empty(),
                "{source} on {object}"
            ),
            Err(miss) if miss.mismatch.is_skip() => {}
            Err(_) => {
                failures += 1;
                assert!(
                    !pattern.violations(&arena, object).is_empty(),
                    "{source} on {object}"
                );
            }
        }
    }
    assert!(failures > 500);
}
