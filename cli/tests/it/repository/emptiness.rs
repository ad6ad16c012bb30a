//! Input that has no object, or loses one.

use insta::assert_snapshot;

use super::{bad_pod, failures};
use crate::sandbox::Sandbox;

const APPLY: &str = "apply builtin:baseline";

#[test]
fn input_without_any_object_is_a_gap_unless_it_is_allowed() {
    let sandbox = Sandbox::new();
    for input in [
        "",
        "# nothing\n---\n",
        "null\n",
        "kind: List\nitems: []\n",
        "[]",
    ] {
        let run = sandbox.pipe(&format!("{APPLY} -r -"), input);
        assert_eq!(
            (run.code, run.stderr.as_str()),
            (
                2,
                "incomplete: there is no object in <stdin>; if that is to be expected, give --allow-empty\n"
            ),
            "{input}"
        );
        assert_eq!(
            sandbox
                .pipe(&format!("{APPLY} -r - --allow-empty"), input)
                .code,
            0
        );
    }
    sandbox
        .write("other/values.yaml", "replicas: 1")
        .write("none/README.md", "");
    for flags in ["-r other", "-r none", "--json -"] {
        let run = sandbox.run(&format!("{APPLY} {flags}"));
        assert!(
            run.code == 2 && run.stderr.contains("there is no object in"),
            "{run}"
        );
    }
}

#[test]
fn an_empty_file_among_others_is_a_notice() {
    let sandbox = Sandbox::new();
    sandbox
        .write("apps/a.yaml", "# to do\n")
        .write("apps/b.yaml", bad_pod("b"))
        .write("values.yaml", "");
    let run = sandbox.run(&format!("{APPLY} -r apps -f values.yaml"));
    assert_eq!(run.code, 1);
    assert_snapshot!(run.stderr, @r"
    notice: values.yaml is empty
    notice: no object in apps/a.yaml
    ");
}

#[test]
fn a_missing_separator_is_a_gap() {
    let pod = r#""apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}"#;
    let list = "items:\n- {apiVersion: v1, kind: Pod, metadata: {name: a}}\nkind: List\n";
    for (input, position) in [
        (bad_pod("a") + &bad_pod("b"), "7:1"),
        (list.repeat(2), "4:1"),
        (format!("{{{pod},\n{pod}}}"), "2:1"),
        (
            "kind: List\nitems:\n- kind: Pod\n  apiVersion: v1\n  kind: Pod\n".into(),
            "5:3",
        ),
    ] {
        let run = Sandbox::new().pipe(&format!("{APPLY} -r -"), &input);
        let start = format!("incomplete: <stdin>:{position}: ");
        assert!(
            run.code == 2
                && run.stderr.starts_with(&start)
                && run.stderr.contains("is given twice"),
            "{run}"
        );
    }
    let harmless = bad_pod("a") + "  hostPID: false\nstatus: {kind: a, kind: b}\n";
    assert_eq!(
        Sandbox::new().pipe(&format!("{APPLY} -r -"), harmless).code,
        0
    );
}

#[test]
fn a_manifest_without_a_namespace_gets_the_default_one() {
    let sandbox = Sandbox::new();
    let pods = bad_pod("a") + "---\n" + &bad_pod("b, namespace: own");
    let run = sandbox.write("pods.yaml", pods).run(&format!(
        "{APPLY} -r pods.yaml --default-namespace shop --report sarif"
    ));
    assert_eq!(
        failures(&run),
        [
            "pods.yaml:5 baseline-host-namespaces shop/Pod/a",
            "pods.yaml:12 baseline-host-namespaces own/Pod/b"
        ]
    );
    assert_eq!(
        sandbox
            .run(&format!("{APPLY} -r pods.yaml --default-namespace Shop"))
            .code,
        2
    );
}
