//! What one patch makes of one object. The results are the reference's, unless a test says
//! otherwise.

use super::{Trial, compile, policy};
use crate::{Document, Effect, Verdict};

/// The `spec` that the rule leaves, or else its verdict.
fn show_spec(verdict: &Verdict<'_>) -> String {
    match verdict.effects {
        [Effect::Patch { after, .. }] => after.at(&["spec"]).to_string(),
        _ => format!("{:?}: {}", verdict.outcome, verdict.message),
    }
}

fn check(mutate: &str, object: &str, expected: &str) {
    let rule = format!("match: {{resources: {{kinds: [Pod, Widget]}}}}, mutate: {mutate}");
    let found = Trial {
        show: show_spec,
        ..Trial::default()
    }
    .run(&[&policy(&rule)], object);
    if found.starts_with('{') && expected.starts_with('{') {
        let found = Document::from_yaml(&found).unwrap();
        let expected = Document::from_yaml(expected).unwrap();
        assert!(
            found.value() == expected.value(),
            "{mutate} on {object} gives {}",
            found.value()
        );
    } else {
        assert_eq!(found, expected, "{mutate} on {object}");
    }
}

fn pod(spec: &str) -> String {
    format!("{{apiVersion: v1, kind: Pod, metadata: {{name: web}}, spec: {spec}}}")
}

/// Each case is a Pod's `spec`, a patch of it, and the result.
fn check_merges(cases: &[(&str, &str, &str)]) {
    for (spec, patch, expected) in cases {
        check(
            &format!("{{patchStrategicMerge: {{spec: {patch}}}}}"),
            &pod(spec),
            expected,
        );
    }
}

/// As `check_merges`, for the list of containers.
fn check_containers(cases: &[(&str, &str, &str)]) {
    for (old, patch, expected) in cases {
        let [old, patch, expected] =
            [old, patch, expected].map(|list| match list.starts_with('[') {
                true => format!("{{containers: {list}}}"),
                false => (*list).to_owned(),
            });
        check_merges(&[(&old, &patch, &expected)]);
    }
}

const UNCHANGED: &str = "Skip: no patches applied";

#[test]
fn maps_merge_and_everything_else_is_replaced() {
    check_merges(&[
        (
            "{a: {b: 1}, l: [1, 2]}",
            "{a: {c: 2}, l: [3]}",
            "{a: {b: 1, c: 2}, l: [3]}",
        ),
        ("{a: 1, kept: null, m: {}}", "{a: 1}", UNCHANGED),
        (
            "{a: [1], b: {c: 1}, kept: null}",
            "{a: null, b: null, absent: null}",
            "{kept: null}",
        ),
        (
            "{a: 1}",
            "{empty: {}, deep: {empty: {}}, list: []}",
            "{a: 1, list: []}",
        ),
        (
            "{text: x, flag: 'no', number: 1}",
            "{text: 3, flag: true, number: '2'}",
            "{text: '3', flag: 'true', number: '2'}",
        ),
        (
            "{r: {a: 1}, d: {a: 1}}",
            "{r: {$patch: replace, b: 1}, d: {$patch: delete}}",
            "{r: {b: 1}}",
        ),
        (
            "{m: {a: 1}}",
            "{m: {$patch: swap}}",
            "Error: failed to patch resource: unknown patch strategy 'swap'",
        ),
        (
            "{a: 1}",
            "{a: {b: 1}}",
            "Error: failed to patch resource: wrong node kind: expected ScalarNode but got MappingNode: node contents:\n{\"b\": 1}\n",
        ),
    ]);
}

#[test]
fn keyed_lists_merge_with_the_patch_first() {
    check_containers(&[
        (
            "[{name: a}, {name: b}, {name: c}]",
            "[{name: c, x: 1}, {name: d}]",
            "[{name: c, x: 1}, {name: d}, {name: a}, {name: b}]",
        ),
        ("[{name: a}]", "[]", UNCHANGED),
        (
            "[{name: a}, {name: b}]",
            "[{name: a, $patch: delete}, {name: z, $patch: delete}]",
            "[{name: b}]",
        ),
        (
            "[{name: a}]",
            "[{$patch: replace}, {name: c}]",
            "[{name: c}]",
        ),
        (
            "[{name: b}, {name: a, x: 1}]",
            "[{name: a, $patch: replace, z: 1}]",
            "[{name: a, x: 1}, {name: b}]",
        ),
        ("[{name: a}, {name: b}]", "[{x: 1}]", "[]"),
        (
            "[{name: a, x: 1}, {name: b}, {name: a, z: 2}]",
            "[{name: a, q: 1}]",
            "[{name: a, z: 2}, {name: b}]",
        ),
    ]);
    check_merges(&[(
        "{volumes: [{name: a, x: 1}, {name: a}]}",
        "{x: 1}",
        "{volumes: [{name: a}], x: 1}",
    )]);
}

#[test]
fn ports_have_two_keys() {
    let ports = |list: &str| {
        format!(
            "[{{name: a, ports: {}}}]",
            list.replace("port:", "containerPort:")
        )
    };
    for (old, patch, expected) in [
        (
            "[{port: 1}, {port: 2}]",
            "[{port: 2, x: 1}]",
            "[{port: 2, x: 1}, {port: 1}]",
        ),
        (
            "[{port: 1}, {port: 2}]",
            "[{port: 2, $patch: delete}]",
            "[{port: 1}]",
        ),
        (
            "[{port: 2}, {port: 3}]",
            "[{port: 1}, {port: 3, protocol: TCP}, {port: 2, $patch: delete}]",
            "[{port: 1}, {port: 2}, {port: 3}]",
        ),
        (
            "[{port: 2, protocol: UDP}, {port: 2, protocol: TCP}]",
            "[{port: 2, protocol: TCP, x: 1}]",
            "[{port: 2, protocol: UDP}, {port: 2, protocol: TCP, x: 1}]",
        ),
    ] {
        check_containers(&[(&ports(old), &ports(patch), &ports(expected))]);
    }
    check_containers(&[(
        &ports("[{port: 2, protocol: TCP}]"),
        &ports("[{port: 2, x: 1}]"),
        UNCHANGED,
    )]);
}

#[test]
fn only_built_in_kinds_have_merge_keys() {
    let patch = "{patchStrategicMerge: {spec: {containers: [{name: b}]}}}";
    let widget = "{apiVersion: example.com/v1, kind: Widget, spec: {containers: [{name: a}]}}";
    check(patch, widget, "{containers: [{name: b}]}");
    let show = |verdict: &Verdict<'_>| match verdict.effects {
        [Effect::Patch { after, .. }] => after.at(&["metadata", "finalizers"]).to_string(),
        _ => String::new(),
    };
    let rule = policy(
        "match: {resources: {kinds: ['*']}}, mutate: {patchStrategicMerge: {metadata: {finalizers: [c, b]}}}",
    );
    for (api_version, expected) in [
        ("networking.k8s.io/v1", r#"["c","b","a"]"#),
        ("example.com/v1", r#"["c","b"]"#),
    ] {
        let object = format!(
            "{{apiVersion: {api_version}, kind: Ingress, metadata: {{finalizers: [a, b]}}}}"
        );
        assert_eq!(
            Trial {
                show,
                ..Trial::default()
            }
            .run(&[&rule], &object),
            expected
        );
    }
}

#[test]
fn anchors_in_maps() {
    check_merges(&[
        (
            "{a: x, b: null}",
            "{+(a): 1, +(b): 1, +(c): {+(d): 1}}",
            "{a: x, b: null, c: {d: 1}}",
        ),
        ("{a: xyz}", "{(a): 'x*', b: 1}", "{a: xyz, b: 1}"),
        ("{a: xyz}", "{(a): 'z*', b: 1}", UNCHANGED),
        ("{a: xyz}", "{b: 1, c: {<(absent): '*'}}", UNCHANGED),
        ("{a: {b: 1}}", "{(a): {+(c): 1}}", "{a: {b: 1, c: 1}}"),
        (
            "{a: {b: 1}}",
            "{(a): {(b): '*'}, c: 1}",
            "{a: {b: 1}, c: 1}",
        ),
        ("{a: {b: 1}}", "{(a): {b: '*'}}", "{a: {b: '*'}}"),
        ("{a: 1}", "{=(a): 1}", "{a: 1, =(a): 1}"),
    ]);
}

#[test]
fn anchors_in_lists() {
    check_containers(&[
        (
            "[{name: a, x: 1}, {name: b, x: 2}]",
            "[{(x): '>1', z: 1}]",
            "[{name: b, x: 2, z: 1}, {name: a, x: 1}]",
        ),
        (
            "[{name: a}, {name: b}]",
            "[{(name): '*', +(x): 2}]",
            "[{name: a, x: 2}, {name: b, x: 2}]",
        ),
        (
            "[{name: a, x: 1}, {name: b}]",
            "[{(x): '*', $patch: delete}]",
            "[{name: b}]",
        ),
        // The first item decides a `+()` for all.
        (
            "[{name: a, x: 1}, {name: b}]",
            "[{(name): '*', +(x): 2}]",
            UNCHANGED,
        ),
        (
            "[{name: a}, {name: b, x: 1}]",
            "[{(name): '*', +(x): 2}]",
            "[{name: a, x: 2}, {name: b, x: 2}]",
        ),
        // A second anchored item displaces the change that the first one made, and then removes its
        // item.
        (
            "[{name: a}, {name: b}]",
            "[{(name): a, x: 1}, {(name): b, x: 2}]",
            "[{name: b, x: 2}]",
        ),
    ]);
    check_merges(&[
        (
            "{volumes: [{name: a}, {name: b}]}",
            "{volumes: [{<(name): b}], c: 1}",
            "{volumes: [{name: a}, {name: b}], c: 1}",
        ),
        (
            "{volumes: [{name: a}]}",
            "{volumes: [{<(name): b}], c: 1}",
            UNCHANGED,
        ),
        ("{a: 1}", "{volumes: [{<(name): b}], c: 1}", UNCHANGED),
        (
            "{volumes: []}",
            "{volumes: [{<(name): b}], c: 1}",
            "{volumes: [], c: 1}",
        ),
        ("{a: 1}", "{volumes: [{(name): b}], c: 1}", "{a: 1, c: 1}"),
        (
            "{tolerations: [{key: a}]}",
            "{tolerations: [{(key): a, x: 1}]}",
            UNCHANGED,
        ),
    ]);
}

#[test]
fn a_patch_that_crashes_the_reference_is_an_error() {
    let error = "Error: failed to patch resource: Kyverno crashes on these anchors; give each anchored list item its own rule";
    check_containers(&[(
        "[{name: a}]",
        "[{(name): q, x: 1}, {(name): r, x: 2}]",
        error,
    )]);
}

fn json_patch(operations: &[&str]) -> String {
    let lines = operations
        .iter()
        .map(|operation| format!("- {{{}}}\\n", operation.replace(" /", " /spec/")));
    format!("{{patchesJson6902: \"{}\"}}", lines.collect::<String>())
}

#[test]
fn json_patches() {
    let cases: &[(&str, &[&str], &str)] = &[
        (
            "{a: null}",
            &[
                "op: add, path: /a/b/0/c, value: 1",
                "op: add, path: /l/-, value: yes",
            ],
            "{a: {b: [{c: 1}]}, l: [true]}",
        ),
        (
            "{l: [1]}",
            &["op: add, path: /l/2/b, value: 1"],
            "{l: [1, null, {b: 1}]}",
        ),
        (
            "{l: [1, 2]}",
            &[
                "op: add, path: /l/-1, value: 3",
                "op: remove, path: /l/-3",
                "op: replace, path: /l/-1, value: 9",
            ],
            "{l: [2, 9]}",
        ),
        (
            "{l: [1]}",
            &[
                "op: remove, path: /l/5",
                "op: remove, path: /q/r",
                "op: test, path: /q, value: null",
            ],
            UNCHANGED,
        ),
        (
            "{a: 1}",
            &[
                "op: copy, from: /a, path: /b",
                "op: move, from: /a, path: /c~1d~0",
            ],
            "{b: 1, c/d~: 1}",
        ),
    ];
    for (spec, operations, expected) in cases {
        check(&json_patch(operations), &pod(spec), expected);
    }
    for (operation, cause) in [
        (
            "op: test, path: /a, value: 2",
            "testing value /spec/a failed: test failed",
        ),
        (
            "op: replace, path: /b, value: 1",
            "replace operation does not apply: doc is missing key: /spec/b: missing value",
        ),
        (
            "op: add, path: /l/-/b, value: 1",
            "add operation does not apply: doc is missing path: \"/spec/l/-/b\": missing value",
        ),
        (
            "op: add, path: /l/2, value: 1",
            "error in add for path: '/spec/l/2': Unable to access invalid index: 2: invalid index referenced",
        ),
    ] {
        check(
            &json_patch(&[operation]),
            &pod("{a: 1, l: [1]}"),
            &format!("Error: failed to patch resource: {cause}"),
        );
    }
}

#[test]
fn a_patch_cannot_grow_without_bound() {
    let too_large = "the patched object has more than 1048576 values or 256 levels";
    let copies = json_patch(&["op: copy, from: /l, path: /l/-"; 40]);
    check(
        &copies,
        &pod("{l: [1]}"),
        &format!("Error: failed to patch resource: {too_large}"),
    );
    let doubling = "{list: '`[1]`', patchStrategicMerge: {spec: {l: ['{{request.object.spec.l}}', '{{request.object.spec.l}}']}}}";
    check(
        &format!("{{foreach: [{}]}}", [doubling; 40].join(", ")),
        &pod("{l: [1]}"),
        &format!("Unchecked: {too_large}"),
    );
    check(
        "{foreach: [{list: request.object.spec.l, patchesJson6902: '- {op: add, path: /spec/l/-, value: 1}'}]}",
        &pod(&format!("{{l: [{}]}}", ["1"; 50_000].join(","))),
        "Unchecked: the rule takes more than the limit of 256 MiB; narrow its lists",
    );
    let volumes: Vec<_> = (0..5000)
        .map(|number| format!("{{name: v{number}}}"))
        .collect();
    check_merges(&[(
        &format!("{{volumes: [{}]}}", volumes.join(", ")),
        "{a: 1}",
        "Unchecked: a strategic merge cannot take a list of more than 4096 items; use patchesJson6902",
    )]);
}

#[test]
fn a_faulty_patch_is_refused_when_the_policy_loads() {
    for (mutate, expected) in [
        (json_patch(&["op: ad, path: /a"]), "did you mean `add`?"),
        (
            json_patch(&["op: add, path: /a"]),
            "this operation needs `value`",
        ),
        (
            json_patch(&["op: remove, path: a"]),
            "a path must start with a slash",
        ),
        (
            "{patchesJson6902: [{op: remove, path: /a}]}".into(),
            "write `patchesJson6902: |-` above the list",
        ),
        (
            "{patchesJson6902: '[]', patchStrategicMerge: {a: 1}}".into(),
            "give only one of patchStrategicMerge and patchesJson6902",
        ),
        (
            "{patchStrategicMerge: {args: ['$(HOME)']}}".into(),
            "write `\\$(` for the text itself",
        ),
    ] {
        let error = compile(&[&policy(&format!("mutate: {mutate}"))])
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.starts_with("spec.rules[0].mutate") && error.ends_with(expected),
            "{error}"
        );
    }
}
