//! Reading policies and resources from files as people save them.

use std::os::unix::fs::symlink;

use insta::assert_snapshot;
use serde_json::json;

use crate::sandbox::{Run, Sandbox};
use crate::support::{objects, pod, policy, results};

pub const POLICY: &str = "\
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: team
spec:
  rules:
  - name: label
    match:
      any:
      - resources:
          kinds: [Pod]
    validate:
      message: Qui est-ce, ça?
      pattern:
        metadata:
          labels:
            team: '?*'
";

pub const PODS: &str = "\
apiVersion: v1
kind: Pod
metadata:
  name: good
  labels:
    team: web
---
apiVersion: v1
kind: Pod
metadata:
  name: bad
";

pub const RESULTS: [&str; 2] = [
    "pass team/label Pod default/good",
    "fail team/label Pod default/bad",
];

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("policy.yaml", POLICY)
        .write("pods.yaml", PODS);
    sandbox
}

pub fn apply(sandbox: &Sandbox, args: &str) -> Run {
    sandbox.run(&format!(
        "apply {args} --policy-report --output-format json"
    ))
}

/// The same text in each way that an editor, a shell or a template may save it.
pub fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let crlf = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    vec![
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
        text.replace('\n', "\r").into(),
        text.trim_end().into(),
        format!("%YAML 1.1\n---\n# Source: empty.yaml\n\n--- # real\n{text}...\n---\n").into(),
    ]
}

#[test]
fn every_saved_form_gives_the_same_output() {
    let sandbox = sandbox();
    let clean = sandbox.run("apply policy.yaml -r pods.yaml");
    assert!(clean.stdout.contains("pass: 1, fail: 1"), "{clean}");
    for (policy, pods) in saved_forms(POLICY).into_iter().zip(saved_forms(PODS)) {
        sandbox
            .write("policy.yaml", policy)
            .write("pods.yaml", pods);
        assert_eq!(sandbox.run("apply policy.yaml -r pods.yaml"), clean);
    }
}

#[test]
fn utf_16_without_a_byte_order_mark_is_refused() {
    let unmarked: Vec<u8> = PODS.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let run = apply(
        sandbox().write("wide.yaml", unmarked),
        "policy.yaml -r wide.yaml,pods.yaml",
    );
    assert_eq!(
        run.stderr,
        "incomplete: cannot read wide.yaml: line 1 is not valid UTF-8; save the file as UTF-8\n"
    );
}

#[test]
fn lists_and_json_give_their_objects() {
    let (good, bad) = (
        pod("default", "good", json!({"team": "web"})),
        pod("default", "bad", json!({})),
    );
    let bare = [&good, &bad].map(|pod| json!({"metadata": pod["metadata"]}));
    for text in [
        format!(
            "{:#}",
            json!({"apiVersion": "v1", "kind": "List", "items": [good, bad]})
        )
        .replace("  ", "\t"),
        json!({"apiVersion": "v1", "kind": "PodList", "items": bare}).to_string(),
        json!({"kind": "List", "items": [good, {"kind": "List", "items": [bad]}]}).to_string(),
        json!([good, bad]).to_string(),
        format!("{good}\n{bad}\n"),
        format!("--- {good}\n--- {bad}\n"),
    ] {
        assert_eq!(
            results(&apply(
                sandbox().write("pods.yaml", &text),
                "policy.yaml -r pods.yaml"
            )),
            RESULTS,
            "{text}"
        );
    }
}

#[test]
fn long_files_keep_their_order_across_batches() {
    let names: Vec<_> = (0..600).map(|number| format!("p{number}")).collect();
    let pods: Vec<_> = names
        .iter()
        .map(|name| pod("a", name, json!({"team": "x".repeat(300)})))
        .collect();
    let expected: Vec<_> = names.iter().map(|name| format!("Pod a/{name}")).collect();
    let stream: String = pods.iter().map(|pod| format!("---\n{pod}\n")).collect();
    for text in [stream, json!({"kind": "List", "items": pods}).to_string()] {
        assert_eq!(
            objects(&sandbox().pipe("apply policy.yaml -r - -p --output-format json", text)),
            expected
        );
    }
}

#[test]
fn standard_input_can_serve_twice() {
    let run = sandbox().pipe(
        "apply /dev/stdin -r /dev/stdin -p --output-format json",
        format!("{POLICY}---\n{PODS}"),
    );
    assert_eq!(results(&run), RESULTS);
}

#[test]
fn folders_give_each_file_once() {
    let sandbox = sandbox();
    sandbox
        .write("mount/..2026/policy.YML", POLICY)
        .write("mount/.hidden/broken.yaml", "[")
        .write("mount/a.txt", "[");
    sandbox
        .write("mount/chart/values.yaml", "replicas: 1")
        .write("pods/a/b/pods.yaml", PODS);
    for (target, link) in [
        ("..2026", "mount/..data"),
        ("..data/policy.YML", "mount/policy.YML"),
        ("nowhere", "mount/dangling"),
        ("..", "pods/a/loop"),
        ("a", "pods/twin"),
    ] {
        symlink(target, sandbox.path(link)).unwrap();
    }
    let run = apply(&sandbox, "mount policy.yaml -r pods,pods/a/b/pods.yaml");
    assert_eq!(results(&run), RESULTS);
    assert_eq!(
        (run.code, run.stderr.as_str()),
        (1, "notice: no policy in mount/chart/values.yaml\n")
    );
}

#[test]
fn a_fault_has_its_line_and_takes_nothing_with_it() {
    let sandbox = sandbox();
    let renamed = |name: &str| POLICY.replace("name: team", &format!("name: {name}"));
    let faulty = [
        renamed("misspelt").replace("pattern:", "patern:"),
        renamed("twice").replace("    validate:", "    name: again\n    validate:"),
        renamed("headless").replace("kyverno.io/v1", "v1"),
        "a:\n\tb: 1\n".into(),
    ];
    sandbox.write(
        "policy.yaml",
        format!("{}---\n{POLICY}", faulty.join("---\n")),
    );
    sandbox.write(
        "more.yaml",
        "apiVersion: v1\nkind: Pod\nmetadata:\n  namespace: no\n---\nkind: Pod\n",
    );
    sandbox.write("latin1.yaml", b"a: 1\n# caf\xe9\n");
    let run = apply(
        &sandbox,
        "policy.yaml absent.yaml -r more.yaml,latin1.yaml,pods.yaml",
    );
    assert_eq!(
        (run.code, results(&run)),
        (2, RESULTS.map(String::from).to_vec())
    );
    assert_snapshot!(run.stderr, @r"
    incomplete: cannot read absent.yaml: there is no such file or folder; check the path
    incomplete: cannot read latin1.yaml: line 2 is not valid UTF-8; save the file as UTF-8
    incomplete: more.yaml:4:3: metadata.namespace is not a string; put it in quotes
      4 |   namespace: no
        |   ^
    incomplete: more.yaml:6:1: not a Kubernetes object: it has no apiVersion
      6 | kind: Pod
        | ^
    incomplete: policy.yaml:14:7: ClusterPolicy misspelt: spec.rules[0].validate.patern: unknown field `patern`; did you mean `pattern`?
      14 |       patern:
         |       ^
    incomplete: policy.yaml:30:5: the key `name` is given twice; remove one
      30 |     name: again
         |     ^
    incomplete: policy.yaml:38:1: not a known type of policy; check apiVersion and kind
      38 | apiVersion: v1
         | ^
    incomplete: policy.yaml:57:2: invalid YAML: a tab is used to indent; use spaces
      57 | →b: 1
         |  ^
    ");
}

#[test]
fn a_fault_in_an_expression_has_its_caret() {
    let policy = "\
apiVersion: v1
kind: List
items:
- apiVersion: policies.kyverno.io/v1
  kind: ValidatingPolicy
  metadata: {name: broken}
  spec:
    matchConstraints:
      resourceRules:
      - {apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    validations:
    - expression: >-
        has(object.spec) &&
        size(objekt.spec) > 0
";
    let run = apply(
        sandbox().write("cel.yaml", policy),
        "cel.yaml policy.yaml -r pods.yaml",
    );
    let lines: Vec<_> = run.stderr.lines().collect();
    assert!(
        lines[0].starts_with("incomplete: cel.yaml:14:14: ValidatingPolicy broken: "),
        "{run}"
    );
    assert_eq!(
        lines[1..],
        [
            "  14 |         size(objekt.spec) > 0",
            "     |              ^"
        ]
    );
}

#[test]
fn a_fault_in_a_list_has_its_own_line() {
    let item = |name| format!("- kind: Pod\n  apiVersion: v1\n  metadata:\n    name: {name}\n");
    let items = [item("a"), item("1"), item("b")].concat();
    for list in [
        format!("kind: List\nitems:\n{items}"),
        format!("kind: &k List\nitems:\n{items}  also: *k\n"),
        format!("#\n#\n{items}"),
    ] {
        let run = apply(
            sandbox().write("list.yaml", list),
            "policy.yaml -r list.yaml",
        );
        assert!(
            run.stderr
                .starts_with("incomplete: list.yaml:10:5: metadata.name"),
            "{run}"
        );
        assert_eq!(objects(&run), ["Pod default/a", "Pod default/b"]);
    }
}

#[test]
fn a_faulty_secret_is_not_quoted() {
    for text in [
        "kind: Secret\ndata:\n  key: aHVudGVyMg==: [\n",
        r#"{"data": {"key": "aHVudGVyMg=="}, "kind": "Secret"}"#,
    ] {
        let run = apply(
            sandbox().write("secret.yaml", text),
            "policy.yaml -r secret.yaml",
        );
        assert!(
            run.code == 2
                && run.stderr.contains("secret.yaml:")
                && !run.to_string().contains("aHVud"),
            "{run}"
        );
    }
}

#[test]
fn a_mistyped_kind_does_not_pass_in_silence() {
    for (kind, code) in [("Pod.", 2), ("' Pod'", 2), ("POD", 1), ("pod", 1)] {
        let sandbox = sandbox();
        sandbox.write("odd.yaml", format!("apiVersion: v1\nkind: {kind}\n"));
        let run = apply(&sandbox, "policy.yaml -r odd.yaml,pods.yaml");
        assert!(
            run.code == code && run.stderr.contains("odd.yaml:2:1: "),
            "{run}"
        );
    }
}

#[test]
fn an_oversized_file_is_refused_unread() {
    let sandbox = sandbox();
    std::fs::File::create(sandbox.path("huge.yaml"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    let run = apply(&sandbox, "policy.yaml -r huge.yaml,pods.yaml");
    assert_eq!(
        run.stderr,
        "incomplete: cannot read huge.yaml: it is larger than the limit of 512 MiB; split it\n"
    );
    assert_eq!(results(&run), RESULTS);
}

#[test]
fn exceptions_count_only_where_they_are_asked_for() {
    let exception = json!({
        "apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"name": "e"},
        "spec": {
            "exceptions": [{"policyName": "team", "ruleNames": ["label"]}],
            "match": {"any": [{"resources": {"kinds": ["Pod"], "names": ["bad"]}}]},
        },
    });
    let sandbox = sandbox();
    sandbox.write("e.json", exception.to_string());
    for args in [
        "-e e.json -r pods.yaml",
        "-r pods.yaml,e.json --exceptions-with-resources",
    ] {
        assert_eq!(
            results(&apply(&sandbox, &format!("policy.yaml {args}")))[1],
            "skip team/label Pod default/bad"
        );
    }
    let run = apply(&sandbox, "policy.yaml e.json -r pods.yaml");
    assert_eq!(results(&run), RESULTS);
    assert!(
        run.stderr
            .contains("e.json counts only if the file is also given to --exception"),
        "{run}"
    );
}

#[test]
fn two_policies_of_one_name_both_count() {
    let sandbox = sandbox();
    sandbox.write("other.json", policy("team", &["Pod"]).to_string());
    let run = apply(&sandbox, "policy.yaml other.json -r pods.yaml");
    assert_eq!(results(&run).len(), 4);
    assert_eq!(
        run.stderr,
        "notice: ClusterPolicy team is defined twice; both count\n"
    );
}

#[test]
fn damaged_files_never_cause_a_crash() {
    const PIECES: [&[u8]; 12] = [
        b"\t",
        b"\r",
        b"\n- ",
        b"\n---\n",
        b": ",
        b"[",
        b"\"",
        b"&a ",
        b"*a",
        b"\xff",
        b"\0",
        "é".as_bytes(),
    ];
    let (sandbox, mut random) = (sandbox(), fastrand::Rng::with_seed(1));
    let suite = "policies: [../policy.yaml]\nresources: [../pods.yaml]\nresults:\n- {policy: team, result: pass}\n";
    let list = json!({"kind": "List", "items": [policy("p", &["Pod"]), pod("a", "b", json!({}))]})
        .to_string();
    for number in 0..400 {
        let mut forms = saved_forms([POLICY, PODS, suite, &list][number % 4]);
        let mut bytes = forms.swap_remove(random.usize(..forms.len()));
        for _ in 0..random.u8(1..4) {
            let start = random.usize(..bytes.len());
            let end = bytes.len().min(start + random.usize(..4));
            bytes.splice(
                start..end,
                PIECES[random.usize(..PIECES.len())].iter().copied(),
            );
        }
        sandbox.write(&format!("damaged/{number}.yaml"), bytes);
    }
    for args in [
        "apply damaged policy.yaml -r pods.yaml",
        "apply policy.yaml -r damaged",
        "test damaged -f *.yaml",
    ] {
        let run = sandbox.run(args);
        assert!(
            run.code == 2 && !run.stderr.contains("panicked") && run.stdout.contains("pass"),
            "{args}\n{run}"
        );
    }
}

#[test]
fn a_misspelt_header_beside_a_good_policy_is_a_gap() {
    let rule = "{name: r, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {deny: {}}}";
    let document = |header: &str| format!("{POLICY}---\n{{metadata: {{name: other}}, {header}}}");
    for header in [
        "apiVersion: policies.kyverno.io/v1, kind: ValidatingPolcy, spec: {validations: []}",
        "apiVersion: kyverno.io/v1, kind: Clusterpolicy, spec: {rule: []}",
        "apiVersion: policy.kyverno.io/v1, kind: GeneratingPolicy, spec: {matchConstraints: {}, generate: []}",
        &format!("apiVersion: kyvreno.io/v1, kind: Policy, spec: {{rules: [{rule}]}}"),
    ] {
        let run = apply(
            sandbox().write("policy.yaml", document(header)),
            "policy.yaml -r pods.yaml",
        );
        assert!(
            run.code == 2 && run.stderr.contains("policy.yaml:19:") && results(&run) == RESULTS,
            "{header}: {run}"
        );
    }
    let entry = document("apiVersion: kyverno.io/v2, kind: GlobalContextEntry, spec: {}");
    assert_eq!(
        apply(
            sandbox().write("policy.yaml", entry),
            "policy.yaml -r pods.yaml"
        )
        .code,
        1
    );
}

#[test]
fn a_faulty_url_is_named_without_its_credentials() {
    let run = apply(
        &sandbox(),
        "policy.yaml -r https://user:hunter/2@127.0.0.1/pods.yaml?token=hunter2",
    );
    assert!(
        run.stderr
            .contains("cannot read https://127.0.0.1/pods.yaml:"),
        "{run}"
    );
    assert!(
        run.code == 2 && !run.to_string().contains("hunter"),
        "{run}"
    );
}

#[test]
fn a_block_scalar_that_ends_the_file_keeps_its_line_break() {
    let sandbox = Sandbox::new();
    sandbox.write("policy.yaml", POLICY.replace("'?*'", r#""web\n""#));
    sandbox.write(
        "pod.yaml",
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n  labels:\n    team: |\n      web",
    );
    let run = sandbox.run("apply policy.yaml -r pod.yaml");
    assert!(run.code == 0 && run.stdout.contains("pass: 1,"), "{run}");
}
