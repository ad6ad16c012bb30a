//! The reports made for sharing. What the HTML page does in a browser is tested in `web/test`.

mod csv;
mod html;
mod junit;
mod markdown;
mod prometheus;
mod sarif;

use serde_json::json;

use crate::sandbox::{Run, Sandbox};
use crate::support::{pod, policy};

const FORMATS: [&str; 6] = ["sarif", "junit", "csv", "markdown", "html", "prometheus"];

/// Markup for every format at once.
const HOSTILE: &str = "=1+1;@me \"q\" </script><b>&amp; ]]> [a](http://x.test) `|*_ #1 {0} \\ \n# x\u{1b}[2J\u{202e}\u{ffff}";

const POLICIES: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: images
  annotations:
    policies.kyverno.io/title: Pin images
    policies.kyverno.io/description: A tag says what runs.
    policies.kyverno.io/category: Supply chain
    policies.kyverno.io/severity: high
spec:
  rules:
  - name: tag
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate: {message: Give a tag., pattern: {spec: {containers: [{image: "*:*"}]}}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: teams
  annotations: {policies.kyverno.io/scored: "false"}
spec:
  rules:
  - name: team
    match: {any: [{resources: {kinds: [Pod]}}]}
    preconditions: {all: [{key: "{{request.object.metadata.name}}", operator: Equals, value: web}]}
    validate: {message: Name a team., pattern: {metadata: {labels: {example.com/team: "?*"}}}}
"#;

const PODS: &str = r#"apiVersion: v1
kind: Pod
metadata: {name: db, namespace: data}
spec: {containers: [{name: db, image: "db:1"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  labels:
    example.com/team: ""
spec:
  containers:
  - name: proxy
    image: proxy:1
  - name: app
    image: app
"#;

/// Its scan gives a pass, a skip, a failure and a warning.
fn sample() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("policies.yaml", POLICIES)
        .write("pods.yaml", PODS);
    sandbox
}

/// Its scan gives a failure in which every text is [`HOSTILE`].
fn hostile() -> Sandbox {
    let mut policy = policy("hostile", &["Pod"]);
    policy["metadata"]["annotations"]["policies.kyverno.io/description"] = HOSTILE.into();
    policy["spec"]["rules"][0]["validate"] =
        json!({"message": "{{request.object.metadata.name}}", "deny": {}});
    let pod = pod(HOSTILE, HOSTILE, json!({}))
        .to_string()
        .replace('\u{ffff}', r"\uffff");
    let sandbox = Sandbox::new();
    sandbox
        .write(
            "policies.yaml",
            policy.to_string().replace('\u{ffff}', r"\uffff"),
        )
        .write("pods.yaml", pod);
    sandbox
}

/// Each of the Pods fails each of the policies.
fn crowd(policies: usize, pods: usize) -> Sandbox {
    let policies = (0..policies)
        .map(|index| format!("---\n{}\n", policy(&format!("policy-{index}"), &["Pod"])));
    let pods = (0..pods).map(|index| {
        pod(
            &format!("team-{}", index % 40),
            &format!("pod-{index}"),
            json!({}),
        )
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": pods.collect::<Vec<_>>()});
    let sandbox = Sandbox::new();
    sandbox
        .write("policies.yaml", policies.collect::<String>())
        .write("pods.yaml", format!("{list:#}"));
    sandbox
}

fn report(sandbox: &Sandbox, args: &str) -> Run {
    sandbox.run(&format!("apply policies.yaml -r pods.yaml --report {args}"))
}

/// A scan in which nothing fails, and a file is missing.
fn incomplete(format: &str) -> Run {
    let sandbox = sample();
    sandbox.write("pods.yaml", PODS.split("---").next().unwrap());
    let run = report(&sandbox, &format!("{format} -r missing.yaml"));
    assert_eq!(run.code, 2, "{run}");
    run
}

/// Without the times, which differ between runs.
fn timeless(report: &str) -> String {
    let mut report = report.to_owned();
    for name in [
        "\nkyverno_scan_duration_seconds ",
        "\nkyverno_scan_finish_timestamp_seconds ",
        r#""timestamp":"#,
    ] {
        if let Some(start) = report.find(name).map(|at| at + name.len()) {
            let length = report[start..]
                .find(|digit: char| !digit.is_ascii_digit() && digit != '.')
                .unwrap();
            assert!(length > 0, "{name} has no value");
            report.replace_range(start..start + length, "TIME");
        }
    }
    report
}

#[test]
fn one_scan_writes_every_format_as_each_is_printed_alone() {
    let sandbox = crowd(2, 600);
    let run = report(
        &sandbox,
        &FORMATS
            .map(|format| format!("{format}=out.{format}"))
            .join(" --report "),
    );
    assert!(
        run.code == 1 && run.stdout.contains("pass: 0, fail: 1200,"),
        "{}",
        run.stderr
    );
    for format in FORMATS {
        let alone = sandbox.run(&format!(
            "apply policies.yaml -r pods.yaml --output-format {format}"
        ));
        assert_eq!(alone.code, 1);
        assert!(
            timeless(&alone.stdout) == timeless(&sandbox.read(&format!("out.{format}"))),
            "{format} differs"
        );
    }
}

#[test]
fn no_format_passes_on_what_a_terminal_would_act_on() {
    let sandbox = hostile();
    for format in FORMATS {
        let run = report(&sandbox, format);
        assert!(
            run.code == 1 && !run.stdout.contains(['\u{1b}', '\u{202e}']),
            "{run}"
        );
    }
}

#[test]
fn no_format_shows_the_data_of_a_secret() {
    let mut policy = policy("quote", &["Secret"]);
    policy["spec"]["rules"][0]["validate"] = json!({"message": "it is {{request.object.stringData.key}}", "pattern": {"stringData": {"key": "other"}}});
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {key: swordfish}}";
    let sandbox = Sandbox::new();
    sandbox
        .write("policies.yaml", policy.to_string())
        .write("pods.yaml", secret);
    for format in FORMATS {
        let run = report(&sandbox, format);
        assert!(run.code == 1 && !run.stdout.contains("swordfish"), "{run}");
    }
}
