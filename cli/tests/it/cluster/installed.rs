//! With no policy given, the cluster's own.

use serde_json::{Value, json};

use super::{assert_notice, assert_one_gap};
use crate::support::{ApiServer, pod, policy, results, scan};

const CEL_POLICIES: &str = "
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: cel}
spec:
  validationActions: [Audit]
  autogen: {podControllers: {controllers: []}}
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: object.metadata.name == 'a'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: native}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: object.metadata.name == params.data.name}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: native}
spec:
  policyName: native
  validationActions: [Audit]
  paramRef: {name: allowed, namespace: default, parameterNotFoundAction: Deny}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: copy-of-cel
  ownerReferences: [{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, name: cel, uid: '1'}]
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: object.metadata.name == 'a'}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: allowed, namespace: default}
data: {name: b}
";

/// A policy such as Gateway API installs, which says nothing of workloads.
const VENDOR_POLICY: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: vendor}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [storage.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [csidrivers]}
  validations: [{expression: 'true'}]
";

/// Returns an exception from the policy `everywhere` for one Pod.
pub fn exception(namespace: &str, pod: &str) -> Value {
    json!({
        "apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"namespace": namespace, "name": "excuse"},
        "spec": {
            "exceptions": [{"policyName": "everywhere", "ruleNames": ["ok"]}],
            "match": {"any": [{"resources": {"kinds": ["Pod"], "names": [pod]}}]},
        },
    })
}

/// One test, because each step needs the whole cluster as the last one left it.
#[test]
fn installed_policies_bindings_and_exceptions_are_used() {
    let server = ApiServer::start();
    let sandbox = server.sandbox();
    server.create_namespace("other", json!({}));
    server.create(&pod("default", "a", json!({})));
    server.create(&pod("other", "b", json!({})));
    let run = scan(&sandbox, "");
    assert_notice(&run, "builtin:baseline");
    assert_eq!(results(&run), results(&scan(&sandbox, "builtin:baseline")));
    assert!(!results(&run).is_empty());

    server.create_yaml(VENDOR_POLICY);
    let beside_vendor = scan(&sandbox, "");
    assert_notice(
        &beside_vendor,
        "no Kyverno policies installed: using builtin:baseline too",
    );
    assert_eq!(results(&beside_vendor), results(&run));

    server.define("kyverno.io", "ClusterPolicy", &["v1", "v2beta1"], false);
    server.define("kyverno.io", "Policy", &["v1"], true);
    server.define("kyverno.io", "PolicyException", &["v2"], true);
    let mut local = policy("local", &["Pod"]);
    local["kind"] = json!("Policy");
    local["metadata"]["namespace"] = json!("other");
    for object in [
        policy("everywhere", &["Pod"]),
        local,
        exception("default", "a"),
        exception("other", "b"),
    ] {
        server.create(&object);
    }
    let run = scan(&sandbox, "");
    assert_notice(&run, "installed in the cluster");
    let (excused_a, failed_b) = (
        "skip everywhere/ok Pod default/a",
        "fail everywhere/ok Pod other/b",
    );
    assert_eq!(
        results(&run),
        [
            excused_a,
            "skip everywhere/ok Pod other/b",
            "fail other/local/ok Pod other/b"
        ]
    );
    assert_eq!(
        results(&scan(&sandbox, "--exception-namespace def*"))[..2],
        [excused_a, failed_b]
    );
    assert_one_gap(
        &scan(&sandbox, "--exception-namespace defualt"),
        "namespace defualt does not exist",
    );

    sandbox.write("given.json", policy("everywhere", &["Pod"]).to_string());
    assert_eq!(
        results(&scan(&sandbox, "given.json")),
        ["fail everywhere/ok Pod default/a", failed_b]
    );
    assert_eq!(
        results(&scan(&sandbox, "given.json --exception-namespace default")),
        [excused_a, failed_b]
    );

    server.define("policies.kyverno.io", "ValidatingPolicy", &["v1"], false);
    server.create_yaml(CEL_POLICIES);
    let mut found = results(&scan(&sandbox, "-n default"));
    found.sort();
    assert_eq!(
        found,
        [
            "fail native/native Pod default/a",
            "pass cel/ Pod default/a",
            excused_a
        ]
    );

    let token = server.user(
        "reader",
        "",
        json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]),
    );
    let forbidden = scan(&server.sandbox_as(&token), "");
    assert!(
        forbidden.code == 2 && results(&forbidden).is_empty(),
        "{forbidden}"
    );
    assert!(
        forbidden
            .stderr
            .contains("cannot list clusterpolicies.kyverno.io: forbidden"),
        "{forbidden}"
    );
    assert!(
        !forbidden.stderr.contains("builtin:baseline"),
        "{forbidden}"
    );
}
