//! `builtin:baseline` and `builtin:restricted`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// A change to the security context of the Pod, or of a container, and the policies that it breaks.
const CONTEXT_CASES: &[(&str, &str)] = &[
    (
        "windowsOptions: {hostProcess: true}",
        "baseline-host-process",
    ),
    ("appArmorProfile: {type: Unconfined}", "baseline-apparmor"),
    ("seLinuxOptions: {type: spc_t}", "baseline-selinux"),
    ("seLinuxOptions: {role: admin}", "baseline-selinux"),
    ("seLinuxOptions: {type: container_t, level: s0}", ""),
    ("seLinuxOptions: {type: ''}", ""),
    (
        "seccompProfile: {type: Unconfined}",
        "baseline-seccomp restricted-seccomp",
    ),
    ("runAsNonRoot: false", "restricted-non-root"),
    ("runAsUser: 0", "restricted-non-root-user"),
    ("runAsUser: 1000", ""),
];
const CONTAINER_CASES: &[(&str, &str)] = &[
    ("securityContext: {privileged: true}", "baseline-privileged"),
    (
        "securityContext: {procMount: Unmasked}",
        "baseline-proc-mount",
    ),
    (
        "securityContext: {capabilities: {add: [CHOWN, BPF]}}",
        "baseline-capabilities restricted-capabilities",
    ),
    (
        "securityContext: {capabilities: {add: [SYS_CHROOT]}}",
        "restricted-capabilities",
    ),
    (
        "securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}",
        "",
    ),
    (
        "securityContext: {capabilities: {drop: [KILL]}}",
        "restricted-capabilities",
    ),
    (
        "securityContext: {allowPrivilegeEscalation: true}",
        "restricted-privilege-escalation",
    ),
    (
        "ports: [{containerPort: 80}, {containerPort: 81, hostPort: 81}]",
        "baseline-host-ports",
    ),
    (
        "lifecycle: {preStop: {httpGet: {host: db, port: 80}}}",
        "baseline-host-probes",
    ),
    ("livenessProbe: {tcpSocket: {port: 80}}", ""),
];
const POD_CASES: &[(&str, &str)] = &[
    ("spec: {hostIPC: true}", "baseline-host-namespaces"),
    (
        "spec: {hostUsers: false, securityContext: {runAsNonRoot: false, runAsUser: 0}}",
        "",
    ),
    (
        "spec: {hostUsers: true, securityContext: {runAsNonRoot: false, runAsUser: 0}}",
        "restricted-non-root restricted-non-root-user",
    ),
    (
        "spec: {hostUsers: false, initContainers: [{name: i, image: app, securityContext:
            {procMount: Unmasked, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}",
        "restricted-proc-mount",
    ),
    (
        "spec: {volumes: [{name: v, hostPath: {path: /}}]}",
        "baseline-host-path restricted-volume-types",
    ),
    (
        "spec: {volumes: [{name: v, nfs: {server: s, path: /}}]}",
        "restricted-volume-types",
    ),
    ("spec: {volumes: [{name: v, emptyDir: {}}]}", ""),
    (
        "spec: {securityContext: {sysctls: [{name: kernel.msgmax, value: '1'}]}}",
        "baseline-sysctls",
    ),
    (
        "spec: {securityContext: {sysctls: [{name: net.ipv4.tcp_wmem, value: '1'}]}}",
        "",
    ),
    (
        "spec: {os: {name: windows}, containers: [{name: c, image: app}]}",
        "",
    ),
    (
        "spec: {containers: [{name: c, image: app}]}",
        "restricted-capabilities restricted-privilege-escalation",
    ),
    (
        "metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/c: unconfined}}",
        "baseline-apparmor",
    ),
    (
        "metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/c: localhost/x, a: b}}",
        "",
    ),
];

/// Merges `change` into `value`, map by map.
pub fn changed(mut value: Value, change: Value) -> Value {
    let (Value::Object(fields), Value::Object(changes)) = (&mut value, &change) else {
        return change;
    };
    for (key, change) in changes {
        let field = fields.remove(key).unwrap_or_default();
        fields.insert(key.clone(), changed(field, change.clone()));
    }
    value
}

/// Pod templates, each with the policies that it breaks.
fn templates() -> Vec<(Value, &'static str)> {
    let yaml = |text: &str| serde_yaml::from_str::<Value>(text).unwrap();
    let container = yaml(
        "{name: c, image: app, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}",
    );
    let context = yaml("{runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}");
    let sound = json!({"spec": {"securityContext": context, "containers": [container]}});
    let in_context = CONTEXT_CASES
        .iter()
        .map(|(change, broken)| (json!({"securityContext": yaml(change)}), *broken));
    let mut changes: Vec<_> = POD_CASES
        .iter()
        .map(|(change, broken)| (yaml(change), *broken))
        .collect();
    changes.extend(
        in_context
            .clone()
            .map(|(change, broken)| (json!({"spec": change}), broken)),
    );
    for (change, broken) in CONTAINER_CASES
        .iter()
        .map(|(change, broken)| (yaml(change), *broken))
        .chain(in_context)
    {
        for list in ["containers", "initContainers", "ephemeralContainers"] {
            changes.push((
                json!({"spec": {list: [changed(container.clone(), change.clone())]}}),
                broken,
            ));
        }
    }
    let mut templates: Vec<_> = changes
        .into_iter()
        .map(|(change, broken)| (changed(sound.clone(), change), broken))
        .collect();
    templates.push((
        json!({"spec": {"containers": [container]}}),
        "restricted-non-root restricted-seccomp",
    ));
    templates
}

/// For each template, the policies that fail it as a Pod. They must fail it as a Deployment too.
fn failures(sandbox: &Sandbox, policies: &str) -> Vec<String> {
    let objects = templates().into_iter().enumerate().flat_map(|(at, (template, _))| {
        let named =
            |version, kind| json!({"apiVersion": version, "kind": kind, "metadata": {"name": format!("t{at}")}});
        [
            changed(named("apps/v1", "Deployment"), json!({"spec": {"template": template}})),
            changed(named("v1", "Pod"), template),
        ]
    });
    sandbox.write(
        "objects.yaml",
        objects
            .map(|object| format!("---\n{object}\n"))
            .collect::<String>(),
    );
    let run = sandbox.run(&format!(
        "apply {policies} -r objects.yaml --policy-report --output-format json"
    ));
    let report = run.json();
    assert_eq!(
        (run.code, &report["summary"]["error"]),
        (1, &json!(0)),
        "{}",
        run.stderr
    );
    let failed = |kind: &str, at: usize| {
        let results = report["results"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|result| result["result"] == "fail");
        let results = results.filter(|it| {
            it["resources"][0]["kind"] == kind && it["resources"][0]["name"] == format!("t{at}")
        });
        Vec::from_iter(
            results
                .map(|result| result["policy"].as_str().unwrap())
                .collect::<BTreeSet<_>>(),
        )
        .join(" ")
    };
    let checked = |at| {
        assert_eq!(failed("Pod", at), failed("Deployment", at), "template {at}");
        failed("Pod", at)
    };
    (0..templates().len()).map(checked).collect()
}

#[test]
fn each_control_is_broken_by_its_own_fields() {
    for ((template, expected), found) in templates()
        .iter()
        .zip(failures(&Sandbox::new(), "builtin:restricted"))
    {
        assert_eq!(found, *expected, "{template}");
    }
}

#[test]
fn they_agree_with_pod_security_rules() {
    for level in ["baseline", "restricted"] {
        let sandbox = Sandbox::new();
        let rule = json!({"name": "r", "match": {"any": [{"resources": {"kinds": ["Pod"]}}]}, "validate": {"podSecurity": {"level": level}}});
        let policy = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": {"rules": [rule]}});
        sandbox.write("policy.json", policy.to_string());
        let passes = |policies: &str| {
            failures(&sandbox, policies)
                .iter()
                .map(String::is_empty)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            passes(&format!("builtin:{level}")),
            passes("policy.json"),
            "{level}"
        );
    }
}

#[test]
fn an_unknown_name_is_a_gap() {
    let run = Sandbox::new().pipe(
        "apply builtin:strict -r -",
        "{apiVersion: v1, kind: Pod, metadata: {name: p}}",
    );
    assert!(
        run.code == 2
            && run
                .stderr
                .contains("use one of builtin:baseline, builtin:restricted, "),
        "{run}"
    );
}

#[test]
fn a_null_field_is_read_as_an_absent_one() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  hostPID:\n  securityContext:\n  \
               volumes: [{name: v, hostPath: null, emptyDir: {}}]\n  containers:\n  - name: c\n    ports:\n";
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.pipe("apply builtin:baseline -r -", pod).code, 0);
    let restricted = sandbox.pipe("apply builtin:restricted -r -", pod).stdout;
    assert!(
        restricted.contains("restricted-non-root ") && !restricted.contains("volume-types"),
        "{restricted}"
    );
    // Any other policy sees the null, as it does in Kyverno.
    sandbox.write("own.yaml", "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: own}, spec: {rules: [
        {name: r, match: {resources: {kinds: [Pod]}}, validate: {pattern: {spec: {X(hostPID): 'null'}}}}]}}");
    assert!(
        sandbox
            .pipe("apply builtin:baseline own.yaml -r -", pod)
            .stdout
            .contains("fail: 1,")
    );
}
