//! Past each limit there is a clear refusal. Memory and processor time are capped, so a runaway ends by a signal.

use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox};

/// Each worker's stack counts as data, so the cap grows with the cores.
const CAPS: &str = "ulimit -d $((1024 * 1024 + 32 * 1024 * $(nproc))) && ulimit -t 120";
const ANNOTATION: &str = "{{request.object.metadata.annotations.note}}";

fn capped(sandbox: &Sandbox, args: &str) -> Run {
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        &format!("{CAPS} && exec \"$0\" {args}"),
        env!("CARGO_BIN_EXE_kyverno"),
    ]);
    // Printing a backtrace can deadlock when memory has run out.
    Run::of(
        shell
            .current_dir(sandbox.path(""))
            .env("RUST_BACKTRACE", "0"),
        "",
    )
}

fn apply(policy: &Value, resources: impl ToString) -> Run {
    let sandbox = Sandbox::new();
    sandbox
        .write("policy.json", policy.to_string())
        .write("resources.yaml", resources.to_string());
    capped(&sandbox, "apply policy.json -r resources.yaml")
}

#[track_caller]
fn assert_gap(run: &Run, cause: &str) {
    assert!(
        run.code == 2 && run.stderr.starts_with("incomplete: ") && run.stderr.contains(cause),
        "{run}"
    );
}

#[track_caller]
fn assert_error(run: &Run, cause: &str) {
    assert!(
        run.code == 1 && run.stdout.contains(cause) && run.stdout.contains("error: 1,"),
        "{run}"
    );
}

#[track_caller]
fn assert_passes(run: &Run) {
    assert!(run.code == 0 && run.stdout.contains("pass: 1,"), "{run}");
}

fn pod(note: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "annotations": {"note": note}}, "spec": {}})
}

fn classic(mut rule: Value) -> Value {
    rule["name"] = json!("check");
    rule["match"] = json!({"resources": {"kinds": ["Pod"]}});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": {"rules": [rule]}})
}

/// A check that passes once it has rendered `text`.
fn rendering(text: &str) -> Value {
    json!({"deny": {"conditions": [{"key": format!("text: {text}"), "operator": "Equals", "value": "never"}]}})
}

fn jmespath(expression: &str) -> Run {
    apply(
        &classic(json!({"validate": rendering(&format!("{{{{ {expression} }}}}"))})),
        pod(""),
    )
}

fn cel(expression: &str) -> Run {
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let policy = json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": "p"},
        "spec": {"matchConstraints": {"resourceRules": [pods]}, "validations": [{"expression": expression}]},
    });
    apply(&policy, pod(""))
}

fn nested(open: &str, middle: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), middle, &close.repeat(depth)].concat()
}

/// Judges `document`, and a Pod after it that must not be lost.
fn beside_a_pod(document: &str) -> Run {
    let run = apply(
        &classic(json!({"validate": rendering("")})),
        format!("{document}\n---\n{}", pod("")),
    );
    assert!(run.stdout.contains("pass: 1,"), "{run}");
    run
}

#[test]
fn a_stream_without_end() {
    let sandbox = Sandbox::new();
    assert_gap(
        &capped(&sandbox, "apply builtin:baseline -r - < /dev/zero"),
        "larger than the limit of 512 MiB",
    );
}

#[test]
fn nesting_in_a_document() {
    let flow = |depth| {
        format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: n1}}, a: {}}}",
            nested("[", "", "]", depth)
        )
    };
    assert_passes(&beside_a_pod(&flow(126)));
    for document in [
        flow(127),
        flow(100_000),
        nested(r#"{"a":"#, "1", "}", 100_000),
        nested("- ", "a", "", 100_000),
    ] {
        assert_gap(
            &beside_a_pod(&document),
            "nested deeper than the limit of 127",
        );
    }
}

#[test]
fn aliases_that_multiply() {
    for first in ["[x]", &"x".repeat(100_000)] {
        let levels =
            (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
        let document = format!("a0: &a0 {first}\n{}", levels.collect::<String>());
        assert_gap(
            &beside_a_pod(&document),
            "aliases expand to more than this document's limit",
        );
    }
}

#[test]
fn jmespath_length_and_depth() {
    assert_gap(
        &jmespath(&nested("'", &"a".repeat(4 << 20), "'", 1)),
        "longer than the limit of 4194304 bytes",
    );
    for (open, close) in [
        ("(", ")"),
        ("[", "]"),
        ("!", ""),
        ("not_null(", ")"),
        ("", " | @"),
        ("", "[*]"),
    ] {
        assert_passes(&jmespath(&nested(open, "request", close, 60)));
        assert_gap(
            &jmespath(&nested(open, "request", close, 50_000)),
            "nested deeper than the limit of 200",
        );
    }
}

#[test]
fn jmespath_results_that_double() {
    for step in [" | join('', [@, @])", " | [@, @]"] {
        assert_gap(
            &jmespath(&nested("", "'a'", step, 40)),
            "builds more than the limit of 128 MiB",
        );
    }
}

#[test]
fn regular_expression_size() {
    for pattern in [r"(\pL{100}){10}", &"a".repeat(65_537)] {
        let cause =
            "the regular expression is over the limit of 65536 bytes, or 4194304 once compiled";
        assert_gap(&jmespath(&format!("regex_match('{pattern}', 'a')")), cause);
        assert_gap(&cel(&format!("'a'.matches(r'{pattern}')")), cause);
    }
}

#[test]
fn certificate_size() {
    let pem = format!(
        "-----BEGIN CERTIFICATE-----{}-----END CERTIFICATE-----",
        "AAAA".repeat(20_000)
    );
    assert_error(
        &jmespath(&format!("x509_decode('{pem}')")),
        "larger than the limit of 64 KiB",
    );
}

#[test]
fn cel_length_and_depth() {
    assert_gap(
        &cel(&format!("'{}' != ''", "a".repeat(100_000))),
        "over the limit of 100000 bytes",
    );
    assert_passes(&cel(&nested("(", "true", ")", 64)));
    assert_gap(
        &cel(&nested("(", "true", ")", 40_000)),
        "over the limit of 64 nested brackets",
    );
    assert_passes(&cel(&nested("1 + ", "1 > 0", "", 240)));
    assert_gap(
        &cel(&nested("1 + ", "1 > 0", "", 20_000)),
        "over the limit of 250 nested operations",
    );
}

#[test]
fn cel_cost_in_time_and_in_memory() {
    let loops = nested("[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].all(x, ", "true", ")", 12);
    for expression in [
        loops,
        nested("", "['ab']", ".map(s, s + s)", 50) + ".size() == 1",
    ] {
        assert_error(&cel(&expression), "cost limit exceeded");
    }
}

#[test]
fn an_annotation_that_names_itself() {
    let policy = classic(json!({"validate": rendering(ANNOTATION)}));
    assert_gap(
        &apply(&policy, pod(ANNOTATION)),
        "variables are nested more than 16 deep",
    );
    assert_gap(
        &apply(&policy, pod(&format!("{ANNOTATION} ").repeat(100))),
        "variables expand to more than 64 MiB",
    );
}

/// A rule with `count` variables after `v0`, each made by `define` from the name of the one before.
fn chain_of_variables(count: usize, define: impl Fn(String) -> Value) -> Run {
    let first = json!({"name": "v0", "variable": {"value": "a".repeat(1000)}});
    let rest = (0..count)
        .map(|at| json!({"name": format!("v{}", at + 1), "variable": define(format!("v{at}"))}));
    let context: Vec<_> = [first].into_iter().chain(rest).collect();
    apply(
        &classic(json!({"context": context, "validate": rendering(&format!("{{{{v{count}}}}}"))})),
        pod(""),
    )
}

#[test]
fn context_entries() {
    assert_passes(&chain_of_variables(255, |last| json!({"jmesPath": last})));
    assert_gap(
        &chain_of_variables(256, |last| json!({"jmesPath": last})),
        "more entries than the limit of 256",
    );
}

#[test]
fn variables_that_double_each_other() {
    let definitions: [fn(String) -> Value; 3] = [
        |last| json!({"jmesPath": format!("[{last}, {last}]")}),
        |last| json!({"value": [format!("{{{{{last}}}}}"), format!("{{{{{last}}}}}")]}),
        |last| json!({"value": format!("{{{{{last}}}}}"), "jmesPath": "[@, @]"}),
    ];
    for define in definitions {
        assert_gap(
            &chain_of_variables(60, define),
            "a variable is larger than the limit of 128 MiB",
        );
    }
}

#[test]
fn dotted_names_that_double_each_other() {
    let half = |at: usize, key| json!({"name": format!("v{}.{key}", at + 1), "variable": {"jmesPath": format!("v{at}")}});
    let first = json!({"name": "v0", "variable": {"value": "a".repeat(1000)}});
    let context: Vec<_> = [first]
        .into_iter()
        .chain((0..60).flat_map(|at| [half(at, "a"), half(at, "b")]))
        .collect();
    let policy = classic(json!({"context": context, "validate": rendering("{{ v60 == v60 }}")}));
    assert_gap(
        &apply(&policy, pod("")),
        "a variable is larger than the limit of 128 MiB",
    );
}

#[test]
fn variables_that_wrap_each_other() {
    assert_gap(
        &chain_of_variables(
            255,
            |last| json!({"jmesPath": nested("[", &last, "]", 190)}),
        ),
        "512 levels",
    );
    let items = |last| json!({"jmesPath": nested("items(", &format!("to_array({last})"), ", 'k', 'v')", 50)});
    assert_gap(&chain_of_variables(255, items), "512 levels");
}

#[test]
fn loops_that_multiply() {
    let loops = |list: &str| {
        let mut innermost = rendering("");
        innermost["list"] = json!(list);
        let inner = (0..40).fold(
            innermost,
            |inner, _| json!({"list": list, "foreach": [inner]}),
        );
        let outer = json!({"list": "[request.object]", "foreach": [inner]});
        apply(
            &classic(json!({"validate": {"foreach": [outer]}})),
            pod(&"a".repeat(1000)),
        )
    };
    assert_gap(
        &loops("`[1, 2, 3, 4, 5, 6, 7, 8, 9]`"),
        "the rule takes more than the limit of 256 MiB",
    );
    assert_gap(
        &loops("[[element, element]]"),
        "a variable is larger than the limit of 128 MiB",
    );
}

#[test]
fn a_patch_that_doubles_its_object() {
    let copies =
        (0..60).map(|at| json!({"op": "copy", "from": "/spec", "path": format!("/spec/copy{at}")}));
    let policy =
        classic(json!({"mutate": {"patchesJson6902": copies.collect::<Value>().to_string()}}));
    assert_error(
        &apply(&policy, pod("")),
        "more than 1048576 values or 256 levels",
    );
}
