//! Following the Kyverno that is installed in the cluster: its version, and whose exceptions count.

use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use super::assert_notice;
use super::installed::exception;
use super::world::{self, judging};
use crate::sandbox::{Run, Sandbox};
use crate::support::{Action, ApiServer, Proxy, pod, policy, results, scan};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/policy/deployments";
const NAME: &str = "kyverno-admission-controller";

/// An exception whose time is up. Only Kyverno 1.19 knows that.
const EXPIRED: &str = "
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: never}
spec:
  autogen: {podControllers: {controllers: []}}
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: 'false'}]
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: lapsed, namespace: default}
spec:
  expiresAt: '2020-01-01T00:00:00Z'
  policyRefs: [{kind: ValidatingPolicy, name: never}]
";

fn controller(namespace: &str, name: &str, version: &str, args: &[&str]) -> Value {
    let labels = json!({"app.kubernetes.io/component": "admission-controller"});
    let container = json!({"name": "kyverno", "image": format!("kyverno:{version}"), "args": args});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    })
}

/// Installs or changes Kyverno, and waits until the server's cache has the change.
fn install(server: &ApiServer, version: &str, args: &[&str]) {
    let wanted = controller("policy", NAME, version, args);
    let stored = match server.get(DEPLOYMENTS)["items"][0] {
        Value::Null => server.create(&wanted),
        _ => server.send("PUT", &format!("{DEPLOYMENTS}/{NAME}"), &wanted),
    };
    let version = stored["metadata"]["resourceVersion"].as_str().unwrap();
    server.get(&format!("{DEPLOYMENTS}?resourceVersion={version}"));
}

fn outcomes(run: &Run) -> Vec<String> {
    let outcome = |result: &String| result.split(' ').next().unwrap().to_owned();
    results(run).iter().map(outcome).collect()
}

fn replay(sandbox: &Sandbox, args: &str) -> Run {
    sandbox.run(&format!(
        "apply --snapshot saved --policy-report --output-format json {args}"
    ))
}

/// One test, because each step changes the whole cluster.
#[test]
fn a_scan_follows_the_installed_kyverno() {
    let server = ApiServer::start();
    for namespace in ["policy", "tenant"] {
        server.create_namespace(namespace, json!({}));
    }
    server.define("kyverno.io", "ClusterPolicy", &["v1"], false);
    server.define("kyverno.io", "PolicyException", &["v2"], true);
    server.create(&policy("everywhere", &["Pod"]));
    server.create(&pod("default", "a", json!({})));
    server.create(&pod("default", "b", json!({})));
    server.create(&exception("policy", "a"));
    server.create(&exception("tenant", "b"));
    follows_its_exception_flags(&server);
    follows_its_version(&server);
    diff_follows_its_version_and_filters(&server);
    needs_no_permission_and_scan_role_gives_it(&server);
}

fn follows_its_exception_flags(server: &ApiServer) {
    let sandbox = server.sandbox();
    let without_kyverno = scan(&sandbox, "");
    assert_eq!(outcomes(&without_kyverno), ["skip", "skip"]);
    assert_notice(
        &without_kyverno,
        "excused 2 result(s): 1 from namespace policy, 1 from namespace tenant",
    );

    install(server, "v1.19.0", &["--enablePolicyException=false"]);
    let disabled = scan(&sandbox, "");
    assert_eq!(outcomes(&disabled), ["fail", "fail"]);
    assert_notice(
        &disabled,
        "ignoring 2 policy exception(s) in policy, tenant",
    );

    let enabled = "--enablePolicyException=true";
    install(server, "v1.19.0", &[enabled, "--exceptionNamespace=policy"]);
    let lookalike = controller(
        "tenant",
        "a",
        "v1.17.1",
        &[enabled, "--exceptionNamespace=*"],
    );
    server.create(&lookalike);
    assert_eq!(
        sandbox.run("snapshot -n default --kind Pod -o saved").code,
        0
    );
    for run in [scan(&sandbox, ""), replay(&sandbox, "")] {
        assert_eq!(outcomes(&run), ["skip", "fail"]);
        assert_notice(&run, "excused 1 result(s): 1 from namespace policy");
    }
    let chosen = "--exception-namespace tenant";
    for run in [scan(&sandbox, chosen), replay(&sandbox, chosen)] {
        assert_eq!(outcomes(&run), ["fail", "skip"]);
    }
    assert_notice(&scan(&sandbox, "-r b"), "exceptions excused no result");
}

fn follows_its_version(server: &ApiServer) {
    let sandbox = server.sandbox();
    sandbox.write("expired.yaml", EXPIRED);
    let args = "expired.yaml -e expired.yaml -r a";
    install(server, "v1.18.2", &[]);
    server.create(&json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "policy", "name": "kyverno"},
        "data": {"resourceFilters": "[Event,*,*] [*/*,kube-system,*]"},
    }));
    assert_eq!(sandbox.run(&format!("snapshot {args} -o saved")).code, 0);
    for run in [scan(&sandbox, args), replay(&sandbox, args)] {
        assert_eq!(outcomes(&run), ["skip"], "{run}");
        assert_notice(
            &run,
            &format!("v1.18.2 (policy/{NAME}): giving the verdicts of 1.18"),
        );
    }
    let chosen = scan(&sandbox, &format!("{args} --compat 1.19"));
    assert_eq!(outcomes(&chosen), ["fail"]);
    assert!(!chosen.stderr.contains("v1.18.2"), "{chosen}");

    sandbox.run(&format!("snapshot {args} --compat 1.19 -o saved"));
    let remembered = replay(&sandbox, args);
    assert_eq!(outcomes(&remembered), ["fail"]);
    assert_notice(&remembered, "taken with --compat 1.19");

    let saved = std::fs::File::open(sandbox.path("saved")).unwrap();
    let saved = std::io::read_to_string(flate2::read::MultiGzDecoder::new(saved)).unwrap();
    assert!(saved.contains(r#"{"kind":"*/*","namespace":"kube-system","name":"*"}"#));
}

fn diff_follows_its_version_and_filters(server: &ApiServer) {
    let sandbox = server.sandbox();
    sandbox.write("expired.yaml", EXPIRED);
    let diff = |args: &str| sandbox.run(&format!("diff {args} --cluster --output-format json"));
    let upgrade = diff("expired.yaml -e expired.yaml -r a --new-compat 1.19");
    assert_eq!(
        upgrade.json()["differences"][0]["change"],
        "newly-failing",
        "{upgrade}"
    );
    assert_eq!(
        diff("expired.yaml -e expired.yaml -r a --new-compat 1.18").code,
        0
    );

    server.create(&pod("default", "refused", json!({})));
    server.create(&pod("kube-system", "filtered", json!({})));
    let enforced = diff("installed --enforce everywhere -r refused -r filtered").json();
    let differences = enforced["differences"].as_array().unwrap().iter();
    let refused: Vec<_> = differences
        .map(|it| format!("{} {}", it["owner"]["name"], it["refused"]))
        .collect();
    assert_eq!(refused, [r#""refused" true"#, r#""filtered" false"#]);
    server.delete("/api/v1/namespaces/default/pods/refused");
}

fn needs_no_permission_and_scan_role_gives_it(server: &ApiServer) {
    let args = "expired.yaml -e expired.yaml -n default";
    let pods = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]);
    let sandbox = server.sandbox_as(&server.user("pods-only", "default", pods));
    let blind = scan(sandbox.write("expired.yaml", EXPIRED), args);
    assert_eq!(outcomes(&blind), ["fail", "fail"]);
    assert_notice(&blind, "cannot read the installed Kyverno's Deployment");

    let admin = server.sandbox();
    admin.write("expired.yaml", EXPIRED);
    let roles = admin.run(&format!(
        "create scan-role --cluster --name follower {args}"
    ));
    server.create_yaml(&roles.stdout);
    let account = json!({"namespace": "default", "name": "follower"});
    server.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}));
    let as_follower = format!("{args} --token {}", server.token("default", "follower"));
    crate::support::wait_until("the role lets a scan follow the version", || {
        outcomes(&scan(&admin, &as_follower)) == ["skip", "skip"]
    });
}

#[test]
fn kyverno_is_looked_for_while_discovery_runs() {
    // None of the four first requests is answered until all have arrived.
    let together = Arc::new(Barrier::new(4));
    let wait = Action::edit(move |_| {
        together.wait();
    });
    let faults = ["/api", "/apis", "/deployments"].map(|path| wait.clone().on(path));
    let proxy = Proxy::start(world::server(), faults);
    let run = scan(&judging(proxy.sandbox(), &["Pod"]), "policy.json -n team");
    assert_eq!((run.code, run.stderr.as_str()), (1, ""));
    assert_eq!(proxy.requests().len(), 5);
}

#[test]
fn a_failure_to_read_kyverno_is_no_gap() {
    let proxy = Proxy::start(world::server(), [Action::Status(500).on("/deployments")]);
    let run = scan(&judging(proxy.sandbox(), &["Pod"]), "policy.json -n team");
    assert_eq!((run.code, results(&run).len()), (1, 2), "{run}");
}
