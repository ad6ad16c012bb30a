//! Verdicts and messages here are those of Kyverno 1.17.1.

use std::cell::RefCell;

use super::*;
use crate::Document;

const PRIVILEGED: &str = "{kind: Pod, spec: {hostPID: true, containers: [
    {name: a, image: nginx, securityContext: {privileged: true}},
    {name: b, image: redis, securityContext: {privileged: true, capabilities: {add: [SYS_ADMIN, CHOWN, BPF]}}}]}}";

fn read<T>(yaml: &str, read: impl Fn(&Node<'_>) -> Parsed<T>) -> Parsed<T> {
    read(&Node::root(
        Document::from_yaml(yaml).unwrap().value(),
        &RefCell::default(),
    ))
}

/// The message, or `None` if `exception` excuses the object.
fn judge(check: &str, object: &str, exception: &str) -> Option<String> {
    let check = read(check, Check::read).unwrap();
    let exception = read(exception, Exclusions::read).unwrap();
    let arena = Arena::new();
    let object = Document::from_yaml(object).unwrap();
    check
        .decide(&arena, "r", object.value(), &[&exception])
        .map(|judgement| judgement.message.to_owned())
}

fn reasons(check: &str, object: &str) -> Vec<String> {
    let message = judge(check, object, "[]").unwrap();
    message
        .split("Forbidden reason: ")
        .skip(1)
        .map(|reason| reason.split(',').next().unwrap().to_owned())
        .collect()
}

#[test]
fn a_controller_is_reported_with_its_own_paths() {
    let job = "{kind: Job, spec: {template: {spec: {hostPID: true, volumes: [{name: v, hostPath: {path: /x}}]}}}}";
    assert_eq!(
        judge("{level: baseline, version: latest}", job, "[]").unwrap(),
        "Validation rule 'r' failed. It violates PodSecurity \"baseline:latest\": \
         (Forbidden reason: host namespaces, field error list: \
         [spec.template.spec.hostPID is forbidden, forbidden values found: true])\
         (Forbidden reason: hostPath volumes, field error list: \
         [spec.template.spec.volumes[0].hostPath is forbidden, forbidden values found: /x])"
    );
}

#[test]
fn the_version_decides_what_is_safe() {
    let pod = "{kind: Pod, spec: {securityContext: {sysctls: [{name: net.ipv4.tcp_rmem}]}}}";
    assert_eq!(
        reasons("{level: baseline, version: v1.31}", pod),
        ["forbidden sysctls"]
    );
    assert_eq!(
        judge("{level: baseline, version: v1.32}", pod, "[]").unwrap(),
        "Validation rule 'r' passed."
    );
}

#[test]
fn windows_is_spared_the_linux_controls() {
    let pod =
        |os| format!("{{kind: Pod, spec: {{os: {{name: {os}}}, containers: [{{name: a}}]}}}}");
    assert_eq!(
        reasons("{level: restricted}", &pod("windows")),
        ["runAsNonRoot != true"]
    );
    assert_eq!(reasons("{level: restricted}", &pod("linux")).len(), 4);
}

#[test]
fn a_profile_without_a_type_fails() {
    let pod = "{kind: Pod, spec: {securityContext: {appArmorProfile: {}, seccompProfile: {}}}}";
    assert_eq!(
        reasons("{level: baseline}", pod),
        ["forbidden AppArmor profile", "seccompProfile"]
    );
}

#[test]
fn exclusions_go_by_image_field_and_value() {
    let left = |exclusion: &str| {
        reasons(
            &format!("{{level: baseline, exclude: [{exclusion}]}}"),
            PRIVILEGED,
        )
        .len()
    };
    let added = "controlName: Capabilities, images: ['*'], restrictedField: 'spec.containers[*].securityContext.capabilities.add'";
    assert_eq!(left("{controlName: Host Namespaces}"), 2);
    assert_eq!(
        left("{controlName: Privileged Containers, images: [nginx]}"),
        3
    );
    assert_eq!(
        left("{controlName: Privileged Containers, images: [nginx, 'red*']}"),
        2
    );
    assert_eq!(left(&format!("{{{added}, values: [BPF]}}")), 3);
    assert_eq!(left(&format!("{{{added}, values: [BPF, 'SYS_*']}}")), 2);
}

#[test]
fn an_exception_excuses_only_if_it_covers_everything() {
    let some = "{controlName: Host Namespaces}, {controlName: Capabilities, images: ['*']}";
    assert!(
        judge("{level: baseline}", PRIVILEGED, &format!("[{some}]"))
            .unwrap()
            .contains("reason: privileged")
    );
    let all = format!("[{some}, {{controlName: Privileged Containers, images: ['*']}}]");
    assert_eq!(judge("{level: baseline}", PRIVILEGED, &all), None);
}

#[test]
fn what_is_no_pod_does_not_pass() {
    for object in ["{kind: ConfigMap}", "{kind: Pod, spec: {hostPID: 'yes'}}"] {
        assert!(
            judge("{level: baseline}", object, "[]")
                .unwrap()
                .starts_with("Error while getting new resource")
        );
    }
    let error = read("{exclude: [{controlName: Secomp}]}", Check::read).unwrap_err();
    assert!(error.message.contains("did you mean `Seccomp`"));
}

#[test]
fn an_exclusion_that_kyverno_refuses_is_an_error() {
    for (exclusion, message) in [
        ("{controlName: Privileged Containers}", "`images`"),
        (
            "{controlName: Host Namespaces, restrictedField: spec.hostPID}",
            "give both",
        ),
    ] {
        assert!(
            read(&format!("{{exclude: [{exclusion}]}}"), Check::read)
                .unwrap_err()
                .message
                .contains(message)
        );
    }
}

#[test]
fn properties_name_the_controls_and_images() {
    let check = read("{level: baseline}", Check::read).unwrap();
    let pod = Document::from_yaml(PRIVILEGED).unwrap();
    let arena = Arena::new();
    let inspection = check
        .decide(&arena, "r", pod.value(), &[])
        .unwrap()
        .failed
        .unwrap();
    let properties = report::properties(&inspection, &check.written);
    assert_eq!(
        properties[0],
        (
            "controls",
            "capabilities_baseline,hostNamespaces,privileged"
        )
    );
    assert!(properties[1].1.ends_with(
        r#""Images":null},{"ID":"privileged","Name":"Privileged Containers","Images":["docker.io/nginx:latest","docker.io/redis:latest"]}]"#
    ));
    let last = *report::violations(&inspection).last().unwrap();
    assert_eq!(
        (last.path, last.container),
        ("/spec/containers/1/securityContext/privileged/", "b")
    );
}
