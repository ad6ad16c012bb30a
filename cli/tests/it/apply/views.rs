//! The views for people, on terminals of two widths and in a pipe. `script` provides the terminal.

use insta::assert_snapshot;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::{policy, refusing, shell};
use crate::sandbox::{Run, Sandbox};
use crate::support::{self, ApiServer};

const POLICIES: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: disallow-privileged-containers, annotations: {policies.kyverno.io/severity: high}}
spec:
  rules:
  - name: privileged
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      message: Privileged containers can take over the node.
      pattern: {spec: {containers: [{=(securityContext): {=(privileged): false}}]}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: require-tags, annotations: {policies.kyverno.io/severity: medium}}
spec:
  rules:
  - name: tag
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate: {message: Give a tag., pattern: {spec: {containers: [{image: "*:*"}]}}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: spread}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]}
  validations: [{expression: "object.spec.replicas > 1", message: "Run two replicas, so that one can be drained with its node."}]
"#;

const SCAN: &str = "apply policies.yaml -r manifests/production/apps.yaml";

fn owned(kind: &str, name: &str, owner: Option<(&str, &str)>, spec: Value) -> String {
    let owners: Vec<_> = owner
        .map(|(kind, name)| json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true}))
        .into_iter()
        .collect();
    let object = json!({
        "apiVersion": if kind == "Pod" { "v1" } else { "apps/v1" }, "kind": kind, "spec": spec,
        "metadata": {"namespace": "shop", "name": name, "uid": name, "ownerReferences": owners},
    });
    format!("---\n{}", serde_yaml::to_string(&object).unwrap())
}

/// A Deployment with its ReplicaSet and a Pod that has an injected container, and a milder Pod.
fn sample() -> Sandbox {
    let app = json!({"name": "app", "image": "web", "securityContext": {"privileged": true}});
    let controller = json!({"replicas": 1, "template": {"spec": {"containers": [app]}}});
    let injected = json!({"containers": [{"name": "proxy", "image": "envoy"}, app]});
    let objects = [
        owned(
            "Pod",
            "debug",
            None,
            json!({"containers": [{"name": "shell", "image": "busybox"}]}),
        ),
        owned("Pod", "web-1-a", Some(("ReplicaSet", "web-1")), injected),
        owned(
            "ReplicaSet",
            "web-1",
            Some(("Deployment", "web")),
            controller.clone(),
        ),
        owned("Deployment", "web", None, controller),
    ];
    let sandbox = Sandbox::new();
    sandbox
        .write("policies.yaml", POLICIES)
        .write("manifests/production/apps.yaml", objects.concat());
    sandbox
}

/// What a terminal of this width and 24 rows shows, without the time that the scan took.
fn screen(sandbox: &Sandbox, columns: usize, args: &str) -> String {
    let command =
        format!("stty cols {columns} rows 24; $KYVERNO {args} --remove-color 2>/dev/null");
    let run = Run::of(
        &mut shell(sandbox, &format!("script -qec '{command}' /dev/null")),
        "",
    );
    let mut lines = Vec::new();
    for line in run.stdout.lines() {
        let timeless = match line
            .split_once(" in ")
            .filter(|_| line.starts_with("Scanned"))
        {
            Some((start, rest)) => format!("{start} in … s:{}", rest.split_once(" s:").unwrap().1),
            None => line.to_owned(),
        };
        lines.push(timeless.trim_end().to_owned());
    }
    lines.join("\n")
}

#[test]
fn each_view_at_two_widths() {
    let sandbox = sample();
    for (name, flags) in [
        ("workloads", ""),
        ("summary", "--view summary"),
        ("full", "--view full"),
        ("table", "--table --fail-only"),
    ] {
        for columns in [80, 160] {
            let shown = screen(&sandbox, columns, &format!("{SCAN} {flags}"));
            // The full view has the Kyverno CLI's lines, which the terminal wraps.
            assert!(
                name == "full" || shown.lines().all(|line| line.width() <= columns),
                "{shown}"
            );
            assert_snapshot!(format!("{name}_{columns}"), shown);
        }
    }
}

#[test]
fn the_built_in_sets_at_two_widths() {
    let sandbox = sample();
    let scan = SCAN.replace("policies.yaml", "builtin:restricted builtin:best-practices");
    for columns in [80, 160] {
        assert_snapshot!(
            format!("built_in_{columns}"),
            screen(&sandbox, columns, &scan)
        );
    }
}

#[test]
fn no_line_of_a_workload_is_wider_than_the_terminal() {
    let sandbox = sample();
    let long = "long-".repeat(40);
    let spec = json!({"containers": [{"name": long, "image": format!("日本語{long}\u{1b}[2J")}]});
    sandbox.write(&format!("{long}/pod.yaml"), owned("Pod", &long, None, spec));
    for columns in [44, 60, 80, 109, 110, 160] {
        let shown = screen(
            &sandbox,
            columns,
            &format!("{SCAN} -r {long} --view workloads"),
        );
        let blocks = shown
            .split_once("\nshop/")
            .unwrap()
            .1
            .split_once("\npass:")
            .unwrap()
            .0;
        assert!(
            blocks.lines().all(|line| line.width() <= columns),
            "{columns}\n{shown}"
        );
        assert!(
            blocks.contains("日本語") && !blocks.contains('\u{1b}'),
            "{shown}"
        );
    }
}

#[test]
fn a_cel_validation_has_one_line_for_each_element() {
    let role =
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [
        {apiGroups: [''], resources: [secrets], verbs: [get, list, watch]},
        {apiGroups: [''], resources: [pods], verbs: [get]},
        {apiGroups: [''], resources: [secrets], verbs: [get]}]}";
    let run = Sandbox::new().pipe("apply builtin:rbac -r - --view workloads", role);
    let fields: Vec<_> = run
        .stdout
        .lines()
        .filter_map(|line| {
            line.strip_prefix("  high  rbac-read-secrets  ")?
                .split_once(": Name the Secrets")
        })
        .map(|(field, _)| field)
        .collect();
    assert_eq!(fields, ["rules[0]", "rules[2]"], "{run}");
    assert!(!run.stdout.contains("is false"), "{run}");
}

#[test]
fn a_later_message_that_cannot_be_made_does_not_change_the_verdict() {
    let sandbox = sample();
    let policy = r#"
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: two}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]}
  validations:
  - {expression: "false", message: first}
  - {expression: "false", messageExpression: "string(http.Get('http://127.0.0.1:1/').text)"}
"#;
    sandbox.write("policies.yaml", policy);
    let full = sandbox.run(SCAN);
    let workloads = sandbox.run(&format!("{SCAN} --view workloads"));
    assert_eq!(
        (workloads.code, &workloads.stderr),
        (full.code, &full.stderr)
    );
    assert_eq!(
        workloads.stdout.matches("  unrated  two  ").count(),
        2,
        "{workloads}"
    );
}

#[test]
fn errors_and_warnings_say_what_they_are() {
    let sandbox = sample();
    let broken = "validate: {deny: {conditions: {any: [{key: '{{ request.object.nothing }}', operator: Equals, value: a}]}}}";
    sandbox.write("broken.yaml", policy("broken", "Deployment", broken));
    let run = sandbox.run(&format!("{SCAN} broken.yaml --audit-warn --view workloads"));
    let line = |policy| {
        run.stdout
            .lines()
            .find(|line| line.contains(policy))
            .unwrap()
    };
    assert!(line("  broken  ").contains("  error: "), "{run}");
    assert!(
        line("  require-tags  ").contains("  warning: image = "),
        "{run}"
    );
}

#[test]
fn with_a_baseline_only_what_is_new_is_shown() {
    let sandbox = sample();
    let pod = |images: [&str; 2]| {
        let containers =
            json!([{"name": "old", "image": images[0]}, {"name": "new", "image": images[1]}]);
        owned("Pod", "web", None, json!({ "containers": containers }))
    };
    sandbox
        .write("pod.yaml", pod(["a", "b:1"]))
        .run("apply policies.yaml -r pod.yaml --write-baseline known.yaml");
    let run = sandbox
        .write("pod.yaml", pod(["a", "b"]))
        .run("apply policies.yaml -r pod.yaml --baseline known.yaml --view workloads");
    assert!(
        run.stdout.contains(r#"new  image = "b""#) && !run.stdout.contains(r#"image = "a""#),
        "{run}"
    );
}

#[test]
fn a_pipe_gets_the_full_view_unless_it_asks() {
    let sandbox = sample();
    let piped = sandbox.run(SCAN).stdout;
    assert_eq!(piped, sandbox.run(&format!("{SCAN} --view full")).stdout);
    assert!(piped.contains("policy require-tags -> resource") && !piped.contains("Scanned"));
    let workloads = sandbox.run(&format!("{SCAN} --view workloads"));
    assert!(
        workloads.code == 1 && workloads.stdout.contains("drained with its node."),
        "{workloads}"
    );
    assert_eq!(
        sandbox
            .run(&format!("{SCAN} --view summary --report json"))
            .code,
        2
    );
}

#[test]
fn a_report_is_the_same_whatever_the_view() {
    let sandbox = sample();
    for format in ["csv", "markdown"] {
        sandbox.run(&format!("{SCAN} --report {format}=piped"));
        screen(&sandbox, 80, &format!("{SCAN} --report {format}=watched"));
        assert_eq!(sandbox.read("watched"), sandbox.read("piped"));
    }
}

#[test]
fn past_a_screenful_the_rest_is_counted() {
    let sandbox = sample();
    let spec = json!({"containers": [{"name": "app", "image": "app"}]});
    let pods: String = (0..50)
        .map(|number| owned("Pod", &format!("pod-{number}"), None, spec.clone()))
        .collect();
    sandbox.write("pods.yaml", pods);
    let scan = format!("{SCAN} -r pods.yaml");
    let shown = screen(&sandbox, 80, &scan);
    assert!(
        shown.split_once("… and").unwrap().0.lines().count() <= 24 + 3,
        "{shown}"
    );
    assert!(
        shown.find("shop/Deployment/web").unwrap() < shown.find("shop/Pod/").unwrap(),
        "{shown}"
    );
    let hidden = 52
        - shown
            .lines()
            .filter(|line| line.starts_with("shop/"))
            .count();
    let rest = format!(
        "… and {hidden} more workloads with {hidden} findings. --view workloads shows all."
    );
    assert!(
        shown.contains(&rest) && shown.contains("Worst 5 of 52 workloads"),
        "{shown}"
    );
    let all = screen(&sandbox, 80, &format!("{scan} --view workloads"));
    assert_eq!(
        all.lines().filter(|line| line.starts_with("shop/")).count(),
        52
    );
}

#[test]
fn mutations_do_not_bury_failures_and_show_where_they_are_all_there_is() {
    let sandbox = sample();
    let mutation = "mutate: {patchStrategicMerge: {metadata: {labels: {seen: 'yes'}}}}";
    sandbox.write("mutate.yaml", policy("mark", "Pod", mutation));
    let shown = screen(&sandbox, 80, &format!("{SCAN} mutate.yaml"));
    assert!(
        !shown.contains("seen:") && shown.contains("--show-diff shows how"),
        "{shown}"
    );
    assert!(screen(&sandbox, 80, &SCAN.replace("policies", "mutate")).contains("seen:"));
}

#[test]
fn the_value_of_a_secret_is_not_shown() {
    let sandbox = Sandbox::new();
    let rule = "validate: {message: 'no', pattern: {stringData: {key: other}}}";
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {key: swordfish}}";
    let run = sandbox
        .write("policy.yaml", policy("p", "Secret", rule))
        .pipe("apply policy.yaml -r - --view workloads", secret);
    assert!(
        run.stdout.contains("stringData.key = \"***\"") && !run.stdout.contains("swordfish"),
        "{run}"
    );
}

#[test]
fn what_kubernetes_manages_is_marked_and_comes_last() {
    let server = ApiServer::shared();
    server.create(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "viewed"}}));
    let sandbox = server.sandbox();
    sandbox
        .write("policy.yaml", refusing("ClusterRole", "no"))
        .write(
            "labels.json",
            support::policy("ok", &["PriorityClass"]).to_string(),
        );
    let run = sandbox.run("apply policy.yaml labels.json --cluster -r cluster-admin,viewed,system-node-critical --view workloads");
    let mut headings = run
        .stdout
        .lines()
        .filter(|line| line.contains('/') && !line.starts_with(' '));
    assert_eq!(headings.next(), Some("ClusterRole/viewed"), "{run}");
    assert_snapshot!(headings.collect::<Vec<_>>().join("\n"), @"
    ClusterRole/cluster-admin  managed by Kubernetes
    PriorityClass/system-node-critical  managed by Kubernetes
    ");

    // Kubernetes' own roles and bindings fail critical policies, and the user's role a lesser one.
    server.create(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "viewed-exec"},
        "rules": [{"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"]}],
    }));
    for flags in ["", "--by-owner"] {
        let run = sandbox.run(&format!(
            "apply builtin:rbac --cluster -r cluster-admin,viewed-exec --view summary {flags}"
        ));
        let rows: Vec<_> = run
            .stdout
            .lines()
            .filter(|line| line.starts_with("  rbac-"))
            .collect();
        assert!(rows[0].starts_with("  rbac-pod-exec "), "{run}");
        assert!(
            rows[1].starts_with("  rbac-cluster-admin ")
                && rows[1].ends_with("managed by Kubernetes"),
            "{run}"
        );
        assert!(
            run.stdout
                .contains("\n7 of them on objects managed by Kubernetes"),
            "{run}"
        );
        assert!(run.stdout.contains("--policy rbac-pod-exec"), "{run}");
    }
}

#[test]
fn the_output_flag_of_kubectl_points_to_ours() {
    let run = sample().run(&format!("{SCAN} -o json"));
    assert!(
        run.code == 1 && run.stderr.contains("give --report json"),
        "{run}"
    );
}
