//! Files with very many faults, violations or results.

use std::process::Command;

use serde_json::json;

use crate::files::sandbox;
use crate::sandbox::{Run, Sandbox};

#[test]
fn the_faults_of_one_file_are_counted_after_the_first_ten() {
    let faulty = r#"{"kind": "Pod"}"#;
    let stream = format!("{faulty}\n---\n").repeat(20_000);
    let list = format!(
        r#"{{"kind": "List", "items": [{}]}}"#,
        vec![faulty; 20_000].join(", ")
    );
    for (text, tenth) in [(stream, "19:1"), (list, "1:181")] {
        let run = sandbox()
            .write("many.yaml", text)
            .run("apply policy.yaml -r many.yaml,pods.yaml");
        let gaps: Vec<_> = run
            .stderr
            .lines()
            .filter(|it| it.starts_with("incomplete: "))
            .collect();
        assert_eq!((run.code, gaps.len()), (2, 11));
        assert_eq!(
            gaps[0],
            "incomplete: many.yaml has 20000 faults, of which only the first 10 are shown"
        );
        assert!(
            run.stderr.contains(&format!("many.yaml:{tenth}: ")),
            "{run}"
        );
        assert!(run.stdout.contains("pass: 1, fail: 1"), "{run}");
    }
}

#[test]
fn each_of_thousands_of_violations_in_one_object_has_its_line() {
    let container =
        |number| format!("  - name: c{number}\n    securityContext: {{privileged: true}}\n");
    let containers: String = (0..5000).map(container).collect();
    let pod = format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: a}}\nspec:\n  containers:\n{containers}"
    );
    let flags =
        "apply builtin:baseline --policy *-privileged -r pod.yaml --all-violations --report sarif";
    let report = Sandbox::new().write("pod.yaml", pod).run(flags).json();
    let related = report["runs"][0]["results"][0]["relatedLocations"]
        .as_array()
        .unwrap();
    assert!(related.len() >= 100);
    for (number, location) in related.iter().enumerate() {
        assert_eq!(
            location["physicalLocation"]["region"]["startLine"],
            7 + 2 * number
        );
    }
}

/// A copy of each of the 500,000 results for each owner would take over 130 MiB.
#[test]
fn results_that_are_folded_by_owner_share_their_memory() {
    let sandbox = Sandbox::new();
    let policies = (0..500).map(|number| crate::support::policy(&format!("p{number}"), &["Pod"]));
    let pods = (0..1000)
        .map(|number| crate::support::pod("a", &format!("p{number}"), json!({"ok": "yes"})));
    sandbox
        .write(
            "policies.json",
            json!(policies.collect::<Vec<_>>()).to_string(),
        )
        .write("pods.json", json!(pods.collect::<Vec<_>>()).to_string());
    // Each worker's stack counts as data, so the cap grows with the cores.
    let script = "ulimit -d $((64 * 1024 + 20 * 1024 * $(nproc))) && exec \"$0\" apply policies.json -r pods.json --by-owner";
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_kyverno")]);
    // Printing a backtrace can deadlock when memory has run out.
    let run = Run::of(
        shell
            .current_dir(sandbox.path(""))
            .env("RUST_BACKTRACE", "0"),
        "",
    );
    assert!(
        run.code == 0 && run.stdout.contains("pass: 500000,"),
        "{run}"
    );
}
