use insta::assert_snapshot;
use serde_json::json;

use super::{labelled, pod, refusing};
use crate::sandbox::Sandbox;

const CEL_POLICY: &str = "
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: never}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE], resources: ['*']}]
  validations: [{expression: 'false', message: never}]
";

fn object(api_version: &str, kind: &str, metadata: &str) -> String {
    format!(
        "---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{{metadata}}}, spec: {{template: {{}}}}}}\n"
    )
}

#[test]
fn an_exception_names_one_rule_and_one_object() {
    let run = labelled()
        .run("apply labels.yaml -r half.yaml --generate-exceptions --generated-exception-ttl 90m");
    assert_snapshot!(run, @"
    exit 1
    --- stdout
    ---
    apiVersion: kyverno.io/v2beta1
    kind: PolicyException
    metadata:
      labels:
        cleanup.kyverno.io/ttl: 1h30m0s
      name: labels-tier-default-half-4e46ca42
    spec:
      exceptions:
      - policyName: labels
        ruleNames:
        - tier
      match:
        all:
        - resources:
            kinds:
            - Pod
            names:
            - half
            namespaces:
            - default
    --- stderr
    pass: 1, fail: 1, warn: 0, error: 0, skip: 0
    ");
}

#[test]
fn fed_back_they_excuse_exactly_the_failures_that_they_came_from() {
    let excused = [
        pod("name: a-api, namespace: team"),
        pod("name: api, namespace: team-a"),
        pod("generateName: job-, namespace: team"),
        object("apps/v1", "Deployment", "name: web"),
        object("v1", "Namespace", "name: team"),
        object(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "name: 'system:Reader'",
        ),
    ];
    let lookalikes = [
        pod("name: api, namespace: team"),
        pod("name: a-api-2, namespace: team"),
        pod("name: web"),
        object("example.com/v1", "Deployment", "name: web"),
        object("v1", "Namespace", "name: default"),
    ];
    let classic = refusing("Pod, Deployment, Namespace, ClusterRole", "no");
    for (policy, format) in [
        (&*classic, "yaml"),
        (&classic, "json"),
        (CEL_POLICY, "yaml"),
    ] {
        let sandbox = Sandbox::new();
        sandbox
            .write("policy.yaml", policy)
            .write("excused.yaml", excused.concat())
            .write("others.yaml", lookalikes.concat());
        let generated = sandbox.run(&format!(
            "apply policy.yaml -r excused.yaml --generate-exceptions --output-format {format}"
        ));
        assert_eq!(generated.code, 1, "{generated}");
        sandbox.write("exceptions.yaml", &generated.stdout);
        for (resources, fail, skip) in [
            ("excused.yaml", 0, excused.len()),
            ("others.yaml", lookalikes.len(), 0),
        ] {
            let run = sandbox.run(&format!(
                "apply policy.yaml -r {resources} -e exceptions.yaml --report json"
            ));
            let expected = json!({"pass": 0, "fail": fail, "warn": 0, "error": 0, "skip": skip});
            assert_eq!(
                (&run.json()["summary"], &*run.stderr),
                (&expected, ""),
                "{generated}"
            );
        }
    }
}

#[test]
fn a_namespaced_policy_is_named_with_its_namespace() {
    let sandbox = labelled();
    let policy = refusing("Pod", "no")
        .replace("ClusterPolicy", "Policy")
        .replace("refuse", "refuse, namespace: prod");
    sandbox.write("own.yaml", policy);
    sandbox.write(
        "exceptions.yaml",
        sandbox
            .run("apply own.yaml -r bad.yaml --generate-exceptions")
            .stdout,
    );
    assert_snapshot!(sandbox.run("apply own.yaml -r bad.yaml -e exceptions.yaml"), @"
    exit 0
    --- stdout

    Applying 3 policy rule(s) to 1 resource(s) with 1 exception(s)...

    pass: 0, fail: 0, warn: 0, error: 0, skip: 1
    ");
}

#[test]
fn what_cannot_be_excused_exactly_is_said() {
    let sandbox = labelled();
    let kubernetes = CEL_POLICY.replace("policies.kyverno.io", "admissionregistration.k8s.io");
    sandbox.write(
        "vap.yaml",
        kubernetes
            .replace("gPolicy", "gAdmissionPolicy")
            .replace("  validationActions: [Deny]\n", ""),
    );
    let run = sandbox.pipe(
        "apply labels.yaml vap.yaml -r - --generate-exceptions --output-format json",
        pod("name: 'a*'"),
    );
    assert_snapshot!(run, @r#"
    exit 1
    --- stdout
    {"apiVersion":"v1","kind":"List","items":[]}
    --- stderr
    pass: 0, fail: 3, warn: 0, error: 0, skip: 0 
    notice: no exception for labels/team: the name a* would be read as a wildcard
    notice: no exception for labels/tier: the name a* would be read as a wildcard
    notice: no exception for never: a ValidatingAdmissionPolicy takes none
    "#);
}
