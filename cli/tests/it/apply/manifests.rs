use std::os::unix::fs::{PermissionsExt, symlink};

use insta::assert_snapshot;

use super::secrets::{SECRET, assert_masked_everywhere};
use super::{names_in, pod, policy};
use crate::sandbox::Sandbox;

/// Gives every object of these kinds the label `managed: "yes"`.
pub fn labelling(kinds: &str) -> String {
    policy(
        "label",
        kinds,
        "mutate: {patchStrategicMerge: {metadata: {labels: {managed: 'yes'}}}}",
    )
}

pub fn generating() -> String {
    let data = "{apiVersion: v1, kind: ConfigMap, name: settings, namespace: '{{ request.object.metadata.namespace }}', \
                data: {data: {mode: '0644'}}}";
    policy("settings", "Pod", &format!("generate: {data}"))
}

fn with_policies() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("label.yaml", labelling("Pod, ConfigMap, Secret"))
        .write("generate.yaml", generating());
    sandbox.write("pod.yaml", pod("name: web"));
    sandbox
}

/// The kind and name of each document.
fn documents(stream: &str) -> Vec<String> {
    let read = serde_yaml::Deserializer::from_str(stream)
        .map(|document| serde::Deserialize::deserialize(document).unwrap());
    let title = |object: serde_json::Value| {
        format!("{} {}", object["kind"], object["metadata"]["name"]).replace('"', "")
    };
    read.map(title).collect()
}

#[test]
fn a_mutated_object_is_printed_as_the_kyverno_cli_prints_it() {
    assert_snapshot!(with_policies().run("apply label.yaml -r pod.yaml"), @r#"
    exit 0
    --- stdout

    Applying 1 policy rule(s) to 1 resource(s)...

    policy label applied to default/Pod/web:
    apiVersion: v1
    kind: Pod
    metadata:
      labels:
        managed: "yes"
      name: web
      namespace: default
    spec:
      containers:
      - image: app
        name: app

    ---


    Mutation:
    Mutation has been applied successfully.
    pass: 1, fail: 0, warn: 0, error: 0, skip: 0
    "#);
}

#[test]
fn a_generated_object_is_printed_but_never_into_a_report() {
    let sandbox = with_policies();
    let text = sandbox.run("apply generate.yaml -r pod.yaml").stdout;
    assert!(
        text.contains(
            "policy settings applied to default/Pod/web:\napiVersion: v1\ndata:\n  mode: \"0644\"\n"
        ),
        "{text}"
    );
    assert_eq!(
        documents(
            &sandbox
                .run("apply generate.yaml label.yaml -r pod.yaml -p")
                .stdout
        ),
        ["ClusterReport merged"]
    );
}

#[test]
fn stdin_prints_each_manifest_once_and_nothing_else() {
    let sandbox = with_policies();
    sandbox.write("refuse.yaml", super::refusing("Service", "not here"));
    let input = pod("name: web") + "---\n{apiVersion: v1, kind: Service, metadata: {name: web}}";
    assert_snapshot!(sandbox.pipe("apply label.yaml refuse.yaml -r - --stdin", &input), @r#"
    exit 1
    --- stdout
    apiVersion: v1
    kind: Pod
    metadata:
      labels:
        managed: "yes"
      name: web
      namespace: default
    spec:
      containers:
      - image: app
        name: app
    ---
    apiVersion: v1
    kind: Service
    metadata:
      name: web
      namespace: default
    --- stderr
    policy refuse -> resource default/Service/web failed:
    1 - check not here
    pass: 1, fail: 1, warn: 0, error: 0, skip: 0
    "#);
    let with_generated = sandbox
        .pipe("apply label.yaml generate.yaml -r - -i", &input)
        .stdout;
    assert_eq!(
        documents(&with_generated),
        ["Pod web", "ConfigMap settings", "Service web"]
    );
}

#[test]
fn a_secret_goes_whole_into_a_private_file_and_nowhere_else() {
    let sandbox = with_policies();
    sandbox.write("secret.yaml", SECRET);
    assert_masked_everywhere(&sandbox, "apply label.yaml -r secret.yaml");
    let piped = sandbox.run("apply label.yaml -r secret.yaml,pod.yaml --stdin");
    assert_eq!(
        (piped.code, documents(&piped.stdout)),
        (2, vec!["Pod web".to_owned()])
    );
    assert!(
        piped
            .stderr
            .contains("default/Secret/db holds Secret data and was not printed"),
        "{piped}"
    );

    assert_eq!(
        sandbox
            .run("apply label.yaml -r secret.yaml -o out/all.yaml")
            .code,
        0
    );
    assert!(
        sandbox
            .read("out/all.yaml")
            .contains("password: aHVudGVyMi1ub3c=")
    );
    assert_eq!(
        sandbox
            .path("out/all.yaml")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}

#[test]
fn an_output_file_is_replaced_only_by_a_complete_scan() {
    let sandbox = with_policies();
    sandbox.write("out.yaml", "earlier");
    assert_eq!(
        sandbox
            .run("apply label.yaml -r pod.yaml,absent.yaml -o out.yaml")
            .code,
        2
    );
    assert_eq!(sandbox.read("out.yaml"), "earlier");
    let run = sandbox.run("apply label.yaml generate.yaml -r pod.yaml -o out.yaml");
    assert!(run.code == 0 && !run.stdout.contains("apiVersion"), "{run}");
    assert_eq!(
        documents(&sandbox.read("out.yaml")),
        ["Pod web", "ConfigMap settings"]
    );
}

#[test]
fn an_output_folder_keeps_namesakes_apart_and_everything_inside() {
    let sandbox = with_policies();
    sandbox.write("outside", "untouched").write("out/.keep", "");
    symlink("../outside", sandbox.path("out/only-mutated.yaml")).unwrap();
    let names = [
        "name: web",
        "name: web, namespace: prod",
        "name: only",
        "name: ../../up",
        "name: /root",
    ];
    let input =
        names.map(pod).concat() + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}";
    assert_eq!(
        sandbox
            .pipe("apply label.yaml generate.yaml -r - -o out", input)
            .code,
        0
    );
    assert_snapshot!(names_in(&sandbox, "out").join("\n"), @"
    .keep
    ConfigMap_default_web-mutated.yaml
    Pod_default_web-mutated.yaml
    Pod_prod_web-mutated.yaml
    _%2Froot-mutated.yaml
    _..%2F..%2Fup-mutated.yaml
    only-mutated.yaml
    settings-generated.yaml
    ");
    assert_eq!(sandbox.read("outside"), "untouched");
    assert_eq!(
        documents(&sandbox.read("out/Pod_prod_web-mutated.yaml")),
        ["Pod web"]
    );

    assert_eq!(
        sandbox
            .pipe(
                "apply label.yaml -r - -o new",
                pod(&format!("name: {}", "n".repeat(253)))
            )
            .code,
        0
    );
    assert_eq!(names_in(&sandbox, "new").len(), 1);
}

#[test]
fn a_diff_shows_that_secret_data_changes_but_not_to_what() {
    let sandbox = Sandbox::new();
    let patch = "mutate: {patchStrategicMerge: {data: {password: aHVudGVyMi1uZXc=, added: aHVudGVyMi1hZGQ=}}}";
    sandbox
        .write("rotate.yaml", policy("rotate", "Secret", patch))
        .write("secret.yaml", SECRET);
    assert_snapshot!(sandbox.run("apply rotate.yaml -r secret.yaml --show-diff"), @"
    exit 0
    --- stdout

    Applying 1 policy rule(s) to 1 resource(s)...
    policy rotate/check would change default/Secret/db
    @@ -1,7 +1,8 @@
     apiVersion: v1
     data:
    +  added: '***'
       config: '***'
    -  password: '***'
    +  password: '*** (changed)'
     kind: Secret
     metadata:
       annotations:


    pass: 1, fail: 0, warn: 0, error: 0, skip: 0
    ");
    assert_masked_everywhere(&sandbox, "apply rotate.yaml -r secret.yaml");
}
