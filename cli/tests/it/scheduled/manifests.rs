//! What `create scan-role` and `create cronjob` print.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{WITH_LOOKUPS, documents, of_kind, server};
use crate::sandbox::{Run, Sandbox};
use crate::support::policy;

/// Each rule on a line, then the notices.
fn rules(run: &Run) -> String {
    let mut lines = Vec::new();
    for role in documents(run) {
        let place = role["metadata"]["namespace"]
            .as_str()
            .unwrap_or("everywhere");
        for rule in role["rules"].as_array().into_iter().flatten() {
            let fields = [
                "verbs",
                "apiGroups",
                "resources",
                "resourceNames",
                "nonResourceURLs",
            ];
            let parts: Vec<_> = fields
                .iter()
                .filter_map(|field| rule.get(field))
                .map(Value::to_string)
                .collect();
            lines.push(format!("{place}: {}\n", parts.join(" ").replace('"', "")));
        }
    }
    lines.concat() + &run.stderr
}

fn role(policy: impl ToString, flags: &str) -> String {
    rules(&Sandbox::new().pipe(&format!("create scan-role - {flags}"), policy.to_string()))
}

#[test]
fn a_role_has_the_kinds_that_autogen_adds_and_the_lookups() {
    assert_snapshot!(role(WITH_LOOKUPS, ""), @"
    everywhere: [get] [] [namespaces]
    everywhere: [list] [] [pods,replicationcontrollers]
    everywhere: [list] [apps] [daemonsets,deployments,replicasets,statefulsets]
    everywhere: [list] [batch] [cronjobs,jobs]
    default: [get] [] [configmaps] [teams]
    ");
    assert_snapshot!(role(WITH_LOOKUPS, "-n shop --kind po --publish=openreports"), @"
    default: [get] [] [configmaps] [teams]
    shop: [get] [] [namespaces]
    shop: [list] [] [pods]
    shop: [create,delete,list,patch] [openreports.io] [reports]
    ");
}

#[test]
fn secrets_and_unresolved_lookups_are_warned_of() {
    let mut policy = policy("p", &["Secret"]);
    let call = |name: &str, path: &str| json!({"name": name, "apiCall": {"urlPath": path}});
    policy["spec"]["rules"][0]["context"] = json!([
        call(
            "a",
            "/apis/apps/v1/namespaces/{{ request.namespace }}/deployments?labelSelector=a"
        ),
        call("b", "/api/v1/{{ request.object.metadata.name }}"),
        call("c", "{{ request.object.metadata.name }}"),
        call("d", "/apis/apps/v1"),
        call("e", "/healthz"),
    ]);
    assert_snapshot!(role(policy, "-n shop"), @"
    everywhere: [get] [/healthz]
    shop: [list] [] [secrets]
    shop: [list] [apps] [deployments]
    notice: policy p looks up *, which is known only at run time; add a rule for it
    notice: policy p looks up /api/v1/*, which is known only at run time; add a rule for it
    notice: the role can read Secrets, and so can whoever may run a Pod as its ServiceAccount
    ");
}

#[test]
fn other_kinds_are_guessed_or_discovered() {
    assert_snapshot!(role(policy("p", &["Gadget"]), ""), @"
    everywhere: [list] [*] [gadgets]
    everywhere: [list] [apps] [deployments] [kyverno-admission-controller]
    notice: Gadget is not built in: it was taken to be gadgets in the group '*'; --cluster looks it up
    ");
    assert!(
        role(policy("p", &["*"]), "")
            .starts_with("everywhere: [list] [*] [*]\nnotice: the role can read Secrets")
    );
    server().define("roles.test", "Gadget", &["v1"], true);
    let run = server().sandbox().pipe(
        "create scan-role - --cluster --publish",
        policy("p", &["Gadget"]).to_string(),
    );
    assert_snapshot!(rules(&run), @"
    everywhere: [list] [roles.test] [gadgets]
    everywhere: [create,delete,list,patch] [wgpolicyk8s.io] [clusterpolicyreports,policyreports]
    ");
}

#[test]
fn the_built_in_kinds_are_the_servers() {
    let kinds =
        include_str!("../../../src/command/create/scan_role/built_in.txt").split_whitespace();
    let kinds = kinds
        .filter(|word| word.starts_with(char::is_uppercase))
        .filter_map(|word| word.split(':').next());
    let policy = policy("p", &kinds.collect::<Vec<_>>()).to_string();
    for flags in ["", "-n default"] {
        let [guessed, discovered] = ["", "--cluster"].map(|source| {
            rules(
                &server()
                    .sandbox()
                    .pipe(&format!("create scan-role - {flags} {source}"), &policy),
            )
        });
        assert_eq!(guessed, discovered);
    }
}

#[test]
fn the_cronjob_passes_the_restricted_standard() {
    let sandbox = Sandbox::new();
    for flags in ["", "--shards 3"] {
        let printed = sandbox.run(&format!(
            "create cronjob builtin:restricted --image scanner:1 {flags}"
        ));
        let run = sandbox.pipe("apply builtin:restricted -r -", &printed.stdout);
        assert!(run.code == 0 && !run.stdout.contains("pass: 0"), "{run}");
    }
}

#[test]
fn violations_fail_the_job_at_once_and_spare_other_shards() {
    let job = |flags: &str| {
        let printed =
            documents(&Sandbox::new().run(&format!("create cronjob --image scanner:1 {flags}")));
        let schedule = &of_kind(&printed, "CronJob")["spec"];
        assert_eq!(schedule["concurrencyPolicy"], "Forbid");
        schedule["jobTemplate"]["spec"].clone()
    };
    let on_status_1 =
        |action: &str| json!({"action": action, "onExitCodes": {"operator": "In", "values": [1]}});
    let (one, sharded) = (job(""), job("--shards 3 --deadline 10m"));
    assert_eq!(
        (&one["podFailurePolicy"]["rules"][1], &one["backoffLimit"]),
        (&on_status_1("FailJob"), &json!(2))
    );
    assert_eq!(
        sharded["podFailurePolicy"]["rules"][1],
        on_status_1("FailIndex")
    );
    let fields = [
        "completionMode",
        "completions",
        "backoffLimitPerIndex",
        "activeDeadlineSeconds",
    ];
    assert_eq!(
        json!(fields.map(|field| &sharded[field])),
        json!(["Indexed", 3, 2, 600])
    );
}

#[test]
fn the_scans_flags_reach_its_command() {
    let flags = "-n a,b --exclude-namespace c --kind po -l x=y,z -r $(HOME) --publish=openreports --publish-passes \
        --policy te* --severity high,none --background -e excuse.yaml --shards 2 -- --log-format json";
    let sandbox = Sandbox::new();
    sandbox.run("create exception excuse --policy-rules team,known --any kind=Pod -o excuse.yaml");
    let printed = documents(&sandbox.pipe(
        &format!("create cronjob - --image scanner:1 {flags}"),
        WITH_LOOKUPS,
    ));
    let pod = &of_kind(&printed, "CronJob")["spec"]["jobTemplate"]["spec"]["template"]["spec"];
    let arguments: Vec<_> = pod["containers"][0]["args"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(Value::as_str)
        .collect();
    assert_eq!(
        arguments.join(" "),
        "apply /etc/kyverno/policies.yaml --cluster --exception=/etc/kyverno/exceptions.yaml --namespace=a \
         --namespace=b --exclude-namespace=c --kind=po --selector=x=y,z --resource=$$(HOME) --policy=te* \
         --severity=high --severity=none --publish=openreports \
         --background --publish-passes --log-format json --shard=$(JOB_COMPLETION_INDEX)/2"
    );
}

#[test]
fn what_could_not_run_is_not_printed() {
    for (flags, cause) in [
        ("missing.yaml", "cannot read"),
        ("--kind pood", "did you mean Pod"),
        ("--kind secret", "the scan would check nothing"),
        ("--schedule nightly", "five fields"),
        ("--policy nope", "no policy matches"),
        ("--all-contexts", "one cluster"),
        ("--name Scan", "lower-case"),
        ("--shards 2 --shard 0/2", "not both"),
        ("-- --no-such-flag", "would refuse"),
        ("--exit-zero -- --warn-no-pass", "would refuse"),
        ("-- --baseline missing.yaml", "cannot copy missing.yaml"),
        ("-- --crd-path=.", "it is a folder"),
        ("-- -f -", "no standard input"),
        ("-- more-policies.yaml", "cannot copy more-policies.yaml"),
        ("-- --kubeconfig config", "cannot be passed on"),
        ("-- --report csv=report.csv", "read-only"),
        ("-- --write-baseline known.yaml", "read-only"),
    ] {
        let run = Sandbox::new().run(&format!("create cronjob --image scanner:1 {flags}"));
        assert!(
            run.code == 2 && run.stdout.is_empty() && run.stderr.contains(cause),
            "{flags}: {run}"
        );
    }
}

fn arguments(printed: &[Value]) -> String {
    let pod = &of_kind(printed, "CronJob")["spec"]["jobTemplate"]["spec"]["template"]["spec"];
    let arguments = pod["containers"][0]["args"].as_array().unwrap();
    let words: Vec<_> = arguments.iter().filter_map(Value::as_str).collect();
    words.join(" ")
}

#[test]
fn files_that_passed_on_flags_name_go_into_the_config_map() {
    let sandbox = Sandbox::new();
    sandbox
        .write("known", "the baseline")
        .write("a/é $x.yaml", "first")
        .write("b/é $x.yaml", b"\xff\xfe")
        .write("values.json", "{}");
    let mut command = sandbox.command(
        "create cronjob --image scanner:1 --exit-zero --compat 1.18 -- --policy known --baseline known \
         -tfvalues.json -r known --log-format json",
    );
    let run = Run::of(command.arg("--crd-path=a/é $x.yaml,b/é $x.yaml"), "");
    let printed = documents(&run);
    assert_snapshot!(arguments(&printed), @"apply /etc/kyverno/policies.yaml --cluster --compat=1.18 --exit-zero --policy known --baseline /etc/kyverno/1-known -tf/etc/kyverno/2-values.json -r known --log-format json --crd-path=/etc/kyverno/3----x.yaml,/etc/kyverno/4----x.yaml");
    let config_map = of_kind(&printed, "ConfigMap");
    assert_eq!(config_map["data"]["1-known"], "the baseline");
    assert_eq!(config_map["data"]["3----x.yaml"], "first");
    assert_eq!(config_map["binaryData"]["4----x.yaml"], "//4=");
    assert!(
        run.stderr.contains("holds a copy of known, values.json"),
        "{run}"
    );
    server().create(config_map);

    sandbox.write("known", "x".repeat(1 << 20));
    let run = sandbox.run("create cronjob --image scanner:1 -- --baseline known");
    assert!(
        run.code == 2 && run.stderr.contains("the policies and known take"),
        "{run}"
    );
}

#[test]
fn each_shard_writes_its_own_reports() {
    let reports = "--report prometheus=/metrics/kyverno.prom --report=csv=/out.d/all --report json=/dev/stderr";
    let printed = |shards: u32| {
        let command = format!("create cronjob --image scanner:1 --shards {shards} -- {reports}");
        arguments(&documents(&Sandbox::new().run(&command)))
    };
    assert!(printed(1).ends_with(reports));
    assert_snapshot!(printed(3), @"apply /etc/kyverno/policies.yaml --cluster --report prometheus=/metrics/kyverno-$(JOB_COMPLETION_INDEX).prom --report=csv=/out.d/all-$(JOB_COMPLETION_INDEX) --report json=/dev/stderr --shard=$(JOB_COMPLETION_INDEX)/3");
}

#[test]
fn a_scan_that_finds_owners_may_list_them() {
    let sandbox = Sandbox::new();
    sandbox.write("pods.json", policy("p", &["Pod"]).to_string());
    let granted = |flag: &str| {
        rules(&sandbox.run(&format!(
            "create cronjob pods.json --image scanner:1 -n shop -- {flag}"
        )))
    };
    assert_eq!(granted("--table"), "shop: [list] [] [pods]\n");
    assert_eq!(
        granted("--report html=/tmp/report.html"),
        granted("--by-owner")
    );
    assert_snapshot!(granted("--by-owner"), @"
    shop: [list] [] [pods,replicationcontrollers]
    shop: [list] [apps] [daemonsets,deployments,replicasets,statefulsets]
    shop: [list] [batch] [cronjobs,jobs]
    ");
}

#[test]
fn a_password_is_passed_on_with_a_notice() {
    let run = Sandbox::new().run("create cronjob --image scanner:1 -- --password opensesame");
    assert!(run.code == 0 && run.stdout.contains("opensesame"), "{run}");
    assert!(run.stderr.contains("written into the manifest"), "{run}");
    assert!(!run.stderr.contains("opensesame"), "{run}");
}
