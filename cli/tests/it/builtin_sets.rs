//! `builtin:best-practices`, `builtin:rbac` and `kyverno builtin`.

use std::collections::BTreeSet;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::builtin::changed;
use crate::sandbox::{Run, Sandbox};
use crate::support::{ApiServer, results, scan};

/// The policies of `builtin:best-practices` that look nothing up.
const WITHOUT_LOOKUPS: &str =
    "*-requests,*-limits,*-probes,*-tags,*-root,*-namespace,*-token,*-replicas";

const SOUND_CONTAINER: &str = "{name: app, image: 'registry.example:5000/app:1',
  resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}, securityContext: {readOnlyRootFilesystem: true},
  readinessProbe: {tcpSocket: {port: 80}}, livenessProbe: {tcpSocket: {port: 80}}}";

/// A change to a sound container, and the policies that it breaks.
const CONTAINER_CASES: &[(&str, &str)] = &[
    ("{}", ""),
    ("resources: null", "limits requests"),
    ("resources: {requests: {cpu: null}}", "requests"),
    (
        "resources: {requests: {memory: 1Gi}, limits: null}",
        "limits",
    ),
    ("readinessProbe: null", "probes"),
    ("livenessProbe: null", "probes"),
    ("image: app:latest", "image-tags"),
    ("image: registry.example:5000/app", "image-tags"),
    ("image: app:latest@sha256:0123", ""),
    ("securityContext: null", "read-only-root"),
    (
        "securityContext: {readOnlyRootFilesystem: false}",
        "read-only-root",
    ),
];

/// A change to a sound Deployment, and the policies that it breaks.
const DEPLOYMENT_CASES: &[(&str, &str)] = &[
    ("metadata: {namespace: default}", "default-namespace"),
    ("spec: {replicas: 1}", "replicas"),
    ("spec: {replicas: null}", "replicas"),
    ("spec: {replicas: 0}", ""),
    (
        "spec: {template: {spec: {automountServiceAccountToken: null}}}",
        "service-account-token",
    ),
    ("spec: {template: {spec: {initContainers: null}}}", ""),
    (
        "spec: {template: {spec: {initContainers: [{name: a, image: a}]}}}",
        "image-tags limits read-only-root requests",
    ),
];

/// A rule of a role, and the policies that it breaks.
const RULE_CASES: &[(&str, &str)] = &[
    (
        "{apiGroups: [''], resources: [pods, pods/log], verbs: [get, list]}",
        "",
    ),
    ("{nonResourceURLs: [/metrics], verbs: [get]}", ""),
    (
        "{apiGroups: [apps], resources: ['*'], verbs: ['*']}",
        "wildcards",
    ),
    (
        "{apiGroups: ['*'], resources: ['*'], verbs: ['*']}",
        "escalate-and-bind impersonate node-proxy pod-exec read-secrets wildcards",
    ),
    (
        "{apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [bind]}",
        "escalate-and-bind",
    ),
    (
        "{apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [escalate]}",
        "escalate-and-bind",
    ),
    (
        "{apiGroups: [''], resources: [groups], verbs: [impersonate]}",
        "impersonate",
    ),
    (
        "{apiGroups: [''], resources: [secrets], verbs: [list], resourceNames: null}",
        "read-secrets",
    ),
    (
        "{apiGroups: [''], resources: [secrets], verbs: [get], resourceNames: [tls]}",
        "",
    ),
    (
        "{apiGroups: [''], resources: [secrets], verbs: [create]}",
        "",
    ),
    (
        "{apiGroups: [''], resources: [pods/exec], verbs: [create]}",
        "pod-exec",
    ),
    (
        "{apiGroups: [''], resources: [nodes/proxy], verbs: [get]}",
        "node-proxy",
    ),
];

/// A change to a sound binding, and the policies that it breaks.
const BINDING_CASES: &[(&str, &str)] = &[
    ("subjects: null", ""),
    ("roleRef: {name: cluster-admin}", "cluster-admin"),
    (
        "subjects: [{kind: User, name: 'system:anonymous'}]",
        "anonymous",
    ),
    (
        "subjects: [{kind: Group, name: 'system:unauthenticated'}]",
        "anonymous",
    ),
];

fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

fn deployment(namespace: &str, name: &str, container: Value) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"automountServiceAccountToken": false, "containers": [container]});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": namespace, "name": name},
        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

/// Judges each object with one set, and checks that exactly the expected policies fail it.
fn assert_failures(set: &str, policies: &str, cases: Vec<(Value, &str)>) {
    let mut stream = String::new();
    for (number, (object, _)) in cases.iter().enumerate() {
        let named = json!({"metadata": {"name": format!("case-{number}")}});
        stream += &format!("---\n{}\n", changed(object.clone(), named));
    }
    let flags = format!("apply builtin:{set} --policy {policies} -r - --report json");
    let run = Sandbox::new().pipe(&flags, stream);
    assert!(
        run.code == 1 && run.json()["summary"]["error"] == 0,
        "{run}"
    );
    for (number, (object, expected)) in cases.iter().enumerate() {
        let failed = failed_policies(&run, set, &format!("case-{number}"));
        assert_eq!(failed, *expected, "{object}");
    }
}

/// The policies that fail the object of this name, without their set's prefix.
fn failed_policies(run: &Run, set: &str, name: &str) -> String {
    let report = run.json();
    let results = report["results"].as_array().unwrap().iter();
    let failures =
        results.filter(|it| it["result"] == "fail" && it["resources"][0]["name"] == name);
    let names: BTreeSet<_> = failures
        .map(|failure| &failure["policy"].as_str().unwrap()[set.len() + 1..])
        .collect();
    Vec::from_iter(names).join(" ")
}

#[test]
fn each_best_practice_is_broken_by_its_own_fields() {
    let sound = deployment("shop", "web", yaml(SOUND_CONTAINER));
    let mut cases = Vec::new();
    for (change, broken) in CONTAINER_CASES {
        let workload = deployment("shop", "web", changed(yaml(SOUND_CONTAINER), yaml(change)));
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": workload["metadata"]});
        cases.push((changed(workload["spec"]["template"].clone(), pod), *broken));
        cases.push((workload, *broken));
    }
    for (change, broken) in DEPLOYMENT_CASES {
        cases.push((changed(sound.clone(), yaml(change)), *broken));
    }
    let without_probes = changed(yaml(SOUND_CONTAINER), yaml("readinessProbe: null"));
    let job =
        yaml("{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never}}}}");
    cases.push((changed(deployment("shop", "web", without_probes), job), ""));
    assert_failures("best-practices", WITHOUT_LOOKUPS, cases);
}

#[test]
fn each_rbac_policy_is_broken_by_its_own_grants() {
    let header = |kind| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind});
    let mut cases = vec![(changed(header("ClusterRole"), yaml("rules: null")), "")];
    for (rule, broken) in RULE_CASES {
        for kind in ["Role", "ClusterRole"] {
            cases.push((
                changed(header(kind), json!({"rules": [yaml(rule)]})),
                *broken,
            ));
        }
    }
    let sound =
        yaml("{roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: Group, name: web}]}");
    for (change, broken) in BINDING_CASES {
        for kind in ["RoleBinding", "ClusterRoleBinding"] {
            cases.push((
                changed(changed(header(kind), sound.clone()), yaml(change)),
                *broken,
            ));
        }
    }
    assert_failures("rbac", "*", cases);
}

#[test]
fn services_budgets_and_network_policies_are_looked_up_in_the_cluster() {
    let server = ApiServer::shared();
    for namespace in ["practices-kept", "practices-open"] {
        server.create_namespace(namespace, json!({}));
    }
    for name in ["by-label", "by-expression", "bare"] {
        server.create(&deployment("practices-kept", name, yaml(SOUND_CONTAINER)));
    }
    server.create(&crate::support::pod(
        "practices-kept",
        "lone",
        json!({"app": "lone"}),
    ));
    let objects = [
        (
            "networking.k8s.io/v1",
            "NetworkPolicy",
            "deny",
            "{podSelector: {}}",
        ),
        (
            "policy/v1",
            "PodDisruptionBudget",
            "a",
            "{selector: {matchLabels: {app: by-label}}}",
        ),
        (
            "policy/v1",
            "PodDisruptionBudget",
            "b",
            "{selector: {matchExpressions: [{key: app, operator: NotIn, values: [bare, by-label]}, {key: tier, operator: DoesNotExist}]}}",
        ),
        (
            "policy/v1",
            "PodDisruptionBudget",
            "c",
            "{maxUnavailable: 1}",
        ),
        (
            "v1",
            "Service",
            "to-pod",
            "{selector: {app: lone}, ports: [{port: 80}]}",
        ),
        (
            "v1",
            "Service",
            "to-template",
            "{selector: {app: bare}, ports: [{port: 80}]}",
        ),
        (
            "v1",
            "Service",
            "to-nothing",
            "{selector: {app: bare, tier: web}, ports: [{port: 80}]}",
        ),
        ("v1", "Service", "by-hand", "{ports: [{port: 80}]}"),
    ];
    for (api_version, kind, name, spec) in objects {
        let metadata = json!({"namespace": "practices-kept", "name": name});
        server.create(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": yaml(spec)}));
    }
    let flags = "builtin:best-practices --policy *-selector,*-budget,*-network-policy";
    let mut found = Vec::new();
    for objects in ["-n practices-kept", "-r namespace/practices-*"] {
        found.extend(results(&scan(
            &server.sandbox(),
            &format!("{flags} {objects}"),
        )));
    }
    found.retain(|result| !result.starts_with("skip"));
    found.sort();
    assert_snapshot!(found.join("\n").replace("best-practices-", ""), @r"
    fail disruption-budget/ Deployment practices-kept/bare
    fail network-policy/ Namespace practices-open
    fail service-selector/ Service practices-kept/to-nothing
    pass disruption-budget/ Deployment practices-kept/by-expression
    pass disruption-budget/ Deployment practices-kept/by-label
    pass network-policy/ Namespace practices-kept
    pass service-selector/ Service practices-kept/to-pod
    pass service-selector/ Service practices-kept/to-template
    ");
}

#[test]
fn without_a_cluster_they_are_looked_up_among_the_manifests() {
    let web = deployment("shop", "web", yaml(SOUND_CONTAINER));
    let others = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {app: web}}}
---
{apiVersion: v1, kind: Service, metadata: {name: stray, namespace: other}, spec: {selector: {app: web}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all, namespace: shop}, spec: {selector: {}}}";
    let run = Sandbox::new().pipe(
        "apply builtin:best-practices -r - --report json",
        format!("{web}\n---\n{others}"),
    );
    assert_eq!(
        (run.json()["summary"]["error"].as_u64(), run.stderr.as_str()),
        (Some(0), "")
    );
    let failed = ["web", "stray", "shop"].map(|name| failed_policies(&run, "best-practices", name));
    assert_eq!(failed, ["", "service-selector", "network-policy"]);
}

#[test]
fn every_set_passes_a_strict_lint() {
    let sandbox = Sandbox::new();
    let listing = sandbox.run("builtin").stdout;
    let sets: Vec<_> = listing
        .lines()
        .filter_map(|line| line.split(' ').next())
        .collect();
    assert!(sets.contains(&"builtin:rbac"), "{listing}");
    for set in sets {
        // The Pod Security sets are ClusterPolicies, a type that Kyverno has deprecated.
        let is_classic = matches!(set, "builtin:baseline" | "builtin:restricted");
        let ignored = if is_classic {
            "--ignore deprecated-type"
        } else {
            ""
        };
        let run = sandbox.run(&format!("lint --strict {set} {ignored}"));
        assert!(
            run.code == 0 && run.stdout.ends_with(": 0 errors, 0 warnings\n"),
            "{run}"
        );
    }
}

#[test]
fn the_sets_are_listed_and_each_prints_as_the_policies_that_it_runs() {
    let sandbox = Sandbox::new();
    assert_snapshot!(sandbox.run("builtin"), @r"
    exit 0
    --- stdout
    builtin:baseline        12 policies  The baseline level of the Pod Security Standards
    builtin:restricted      19 policies  The restricted level, which includes the baseline
    builtin:best-practices  11 policies  Resources, probes, image tags, replicas, disruption budgets and network policies
    builtin:rbac             8 policies  Roles and bindings that grant too much
    ");
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a}, rules: [{verbs: ['*']}]}";
    let pod = crate::support::pod("shop", "a", json!({}));
    sandbox.write("objects.yaml", format!("{role}\n---\n{pod}"));
    for set in ["baseline", "restricted", "best-practices", "builtin:rbac"] {
        sandbox.write("copy.yaml", sandbox.run(&format!("builtin {set}")).stdout);
        let built_in = format!("builtin:{}", set.trim_start_matches("builtin:"));
        let [copy, original] =
            ["copy.yaml", &built_in].map(|it| sandbox.run(&format!("apply {it} -r objects.yaml")));
        assert!(
            copy == original && copy.code < 2 && copy.stderr.is_empty(),
            "{copy}"
        );
    }
    assert_eq!(sandbox.run("builtin rbca").code, 2);
}
