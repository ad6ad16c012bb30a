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

#[test]
fn each_format_says_whether_a_failure_is_enforced() {
    let sandbox = sample();
    let enforced = POLICIES.replace(
        "message: Give a tag.",
        "failureAction: Enforce, message: Give a tag.",
    );
    for format in [
        "sarif",
        "junit",
        "csv",
        "markdown",
        "html",
        "prometheus",
        "json",
        "yaml",
    ] {
        let mentions = |policies: &str| {
            let run = report(sandbox.write("policies.yaml", policies), format);
            run.stdout.matches("Enforce").count()
        };
        assert_eq!(mentions(&enforced), mentions(POLICIES) + 1, "{format}");
    }
}

#[test]
fn no_output_gives_a_command_to_a_ci_runner() {
    let commands =
        "::error::a\n  ::add-mask::b\nc ##[error]d ##vso[task.complete]e ##teamcity[message]";
    let mut policy = policy("p", &["Pod"]);
    policy["metadata"]["annotations"]["policies.kyverno.io/category"] = commands.into();
    policy["spec"]["rules"][0]["validate"]["message"] = "{{request.object.metadata.name}}".into();
    let mutation = json!({"patchStrategicMerge": {"metadata": {"labels": {"seen": "yes"}}}});
    let rule =
        json!({"name": "mark", "match": policy["spec"]["rules"][0]["match"], "mutate": mutation});
    policy["spec"]["rules"].as_array_mut().unwrap().push(rule);
    let sandbox = Sandbox::new();
    sandbox
        .write("policies.yaml", policy.to_string())
        .write("pods.yaml", pod(commands, commands, json!({})).to_string())
        .write("broken.yaml", "a: b: ##[error]c\n");
    let scan = |flags: &str| {
        sandbox.run(&format!(
            "apply policies.yaml -r pods.yaml,broken.yaml --all-violations {flags}"
        ))
    };

    let reports = FORMATS
        .iter()
        .chain(&["json", "yaml"])
        .map(|format| format!("--report {format}"));
    let others = [
        "",
        "--table --detailed-results",
        "--show-diff",
        "--stdin",
        "--stdin --log-format json",
        "--generate-exceptions",
        "--generate-exceptions --by-owner --output-format json",
    ];
    for flags in reports.chain(others.map(String::from)) {
        let run = scan(&flags);
        assert!(run.stdout.contains("task.complete"), "{flags}: {run}");
        for line in run.stdout.lines().chain(run.stderr.lines()) {
            let is_command = ["::error", "::add-mask"]
                .iter()
                .any(|start| line.trim_start().starts_with(start))
                || ["##[", "##vso[", "##teamcity["]
                    .iter()
                    .any(|start| line.contains(start));
            assert!(!is_command, "{flags}: {line}");
        }
    }
    // What programs read is unchanged.
    for (flags, pointer) in [
        ("--stdin", "/metadata/name"),
        ("--report json", "/results/0/resources/0/name"),
        ("--report yaml", "/results/0/resources/0/name"),
    ] {
        let read: serde_json::Value = serde_yaml::from_str(&scan(flags).stdout).unwrap();
        assert_eq!(read.pointer(pointer).unwrap(), commands, "{flags}");
    }
}
