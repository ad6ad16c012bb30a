//! `--by-owner --generate-exceptions`, with the real controllers to roll the workloads out.

use insta::assert_snapshot;
use serde::Deserialize;
use serde_json::{Value, json};

use super::refusing;
use crate::sandbox::Sandbox;
use crate::support::{ApiServer, wait_until};

const NAMESPACE: &str = "excused";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/excused/deployments";

const CEL_POLICY: &str = "
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: never}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: 'false', message: never}]
";

fn template(name: &str, image: &str) -> Value {
    let container = json!({"name": "app", "image": image});
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}})
}

fn workload(kind: &str, name: &str, image: &str) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"namespace": NAMESPACE, "name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template(name, image)},
    })
}

fn await_pods(server: &ApiServer, count: usize) {
    wait_until("the controllers have made their Pods", || {
        let pods = server.get(&format!("/api/v1/namespaces/{NAMESPACE}/pods"));
        pods["items"].as_array().unwrap().len() == count
    });
}

#[test]
fn one_exception_for_each_workload_outlasts_a_rollout_and_spares_no_other() {
    let server = ApiServer::with_controllers();
    server.create_namespace(NAMESPACE, json!({}));
    server.create(&workload("Deployment", "web", "app:1"));
    server.create(&workload("StatefulSet", "db", "app:1"));
    let mut job_template = template("backup", "app:1");
    job_template["spec"]["restartPolicy"] = json!("Never");
    let cron_job = server.create(&json!({
        "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"namespace": NAMESPACE, "name": "backup"},
        "spec": {"schedule": "@daily", "suspend": true, "jobTemplate": {"spec": {"template": job_template}}},
    }));
    await_pods(server, 2);

    let sandbox = server.sandbox();
    sandbox
        .write("classic.yaml", refusing("Pod", "no"))
        .write("cel.yaml", CEL_POLICY);
    let policies = [
        ("classic.yaml", "kyverno.io/v2"),
        ("cel.yaml", "policies.kyverno.io/v1"),
    ];
    for (policy, version) in policies {
        let run = sandbox.run(&format!(
            "apply {policy} --cluster -n {NAMESPACE} --by-owner --generate-exceptions --generated-exception-namespace kyverno"
        ));
        let documents = serde_yaml::Deserializer::from_str(&run.stdout);
        let exceptions: Vec<_> = documents
            .map(|document| Value::deserialize(document).unwrap())
            .collect();
        assert_eq!(exceptions.len(), 3, "{run}");
        for exception in exceptions {
            assert_eq!(exception["apiVersion"], version);
            assert_eq!(exception["metadata"]["namespace"], "kyverno");
        }
        sandbox.write(&format!("{version}.yaml"), run.stdout);
    }

    server.send(
        "PUT",
        &format!("{DEPLOYMENTS}/web"),
        &workload("Deployment", "web", "app:2"),
    );
    let owner = json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "backup", "uid": cron_job["metadata"]["uid"], "controller": true});
    server.create(&json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"namespace": NAMESPACE, "name": "backup-29000000", "ownerReferences": [owner]},
        "spec": {"template": job_template},
    }));
    server.create(&workload("Deployment", "web-api", "app:1"));
    await_pods(server, 5);

    for (policy, version) in policies {
        let run = sandbox.run(&format!(
            "apply {policy} --cluster -n {NAMESPACE} -e {version}.yaml --report json"
        ));
        let report = run.json();
        let results = report["results"].as_array().unwrap().iter();
        let failures =
            results.filter(|result| result["result"] == "fail" || result["result"] == "error");
        let names: Vec<_> = failures
            .map(|result| result["resources"][0]["name"].as_str().unwrap())
            .collect();
        assert!(
            names.len() == 3 && names.iter().all(|name| name.starts_with("web-api")),
            "{policy}: {names:?}"
        );
        assert_eq!(run.stderr, "");
    }
}

#[test]
fn an_exception_for_a_manifest_covers_the_pods_that_it_will_have() {
    let sandbox = Sandbox::new();
    sandbox.write("policy.yaml", refusing("Pod", "no"));
    let run = sandbox.pipe(
        "apply policy.yaml -r - --by-owner --generate-exceptions --generated-exception-ttl 0",
        workload("Deployment", "web.v1", "app:1").to_string(),
    );
    assert_snapshot!(run.stdout, @"
    ---
    apiVersion: kyverno.io/v2
    kind: PolicyException
    metadata:
      name: excused-deployment-web-v1-b439d23e
    spec:
      conditions:
        any:
        - key: '{{ join(''/'', [request.object.kind, request.object.metadata.name || ''''])
            }}'
          operator: Equals
          value: Deployment/web.v1
        - key: '{{ regex_match(''^(Deployment/web[.]v1|ReplicaSet/web[.]v1-[^-.aeiouy013]+)$'',
            join(''/'', request.object.metadata.ownerReferences[?controller].[kind, name][]
            || `[]`)) }}'
          operator: Equals
          value: true
      exceptions:
      - policyName: refuse
        ruleNames:
        - autogen-check
        - autogen-cronjob-check
        - check
      match:
        any:
        - resources:
            kinds:
            - apps/v1/Deployment
            names:
            - web.v1
            namespaces:
            - excused
        - resources:
            kinds:
            - Pod
            - ReplicaSet
            namespaces:
            - excused
    ");
}

#[test]
fn a_controller_that_passes_is_not_excused() {
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "1", "controller": true});
    let mut pod = template("db", "app:1");
    pod["apiVersion"] = json!("v1");
    pod["kind"] = json!("Pod");
    pod["metadata"] = json!({"namespace": NAMESPACE, "name": "db-0", "ownerReferences": [owner]});
    let sandbox = Sandbox::new();
    sandbox
        .write("classic.yaml", refusing("Pod", "no"))
        .write("cel.yaml", CEL_POLICY)
        .write("pod.json", pod.to_string())
        .write(
            "set.json",
            workload("StatefulSet", "db", "app:1").to_string(),
        );
    for policy in ["classic.yaml", "cel.yaml"] {
        let generated = sandbox.run(&format!(
            "apply {policy} -r pod.json --by-owner --generate-exceptions"
        ));
        sandbox.write("exceptions.yaml", generated.stdout);
        let status = |file: &str| {
            sandbox
                .run(&format!("apply {policy} -r {file} -e exceptions.yaml"))
                .code
        };
        assert_eq!((status("pod.json"), status("set.json")), (0, 1), "{policy}");
    }
}
