//! Lookups without a cluster, which the manifests and the stand-in files answer.

use serde_json::{Value, json};

use super::{pod, policy};
use crate::sandbox::{Run, Sandbox};

const SETTINGS_PATH: &str = "/api/v1/namespaces/{{request.namespace}}/configmaps/settings";

fn config_map(name: &str, mode: &str) -> Value {
    let metadata = json!({"name": name, "namespace": "default", "labels": {"mode": mode}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mode": mode}})
}

/// A sandbox with a Pod and two ConfigMaps in `in.yaml`. Its policy fails the Pod with a message
/// that shows `variable`, after a context entry named `found` with this `source`.
fn showing(variable: &str, mut source: Value) -> Sandbox {
    source["name"] = json!("found");
    let body = format!(
        "context: [{source}], validate: {{message: 'saw {{{{ {variable} }}}}.', \
         deny: {{conditions: [{{key: 'is {{{{ {variable} }}}}', operator: NotEquals, value: never}}]}}}}"
    );
    let settings = config_map("settings", "fast");
    let other = config_map("other", "slow");
    let sandbox = Sandbox::new();
    sandbox.write("p.yaml", policy("show", "Pod", &body));
    sandbox.write("pod.yaml", pod("name: web"));
    sandbox.write(
        "in.yaml",
        format!("{}---\n{settings}\n---\n{other}\n", pod("name: web")),
    );
    sandbox
}

#[track_caller]
fn assert_saw(run: Run, value: &str) {
    assert!(run.stdout.contains(&format!("saw {value}.")), "{run}");
}

#[track_caller]
fn assert_has_no_value(run: Run) {
    let is_error = run.stdout.contains("error: 1,");
    assert!(
        is_error && run.stderr.contains("which has no value"),
        "{run}"
    );
}

#[test]
fn an_api_call_reads_the_manifests() {
    let list = "/api/v1/configmaps?labelSelector=mode%3Dslow";
    for (path, query, value) in [
        (SETTINGS_PATH, "data.mode", "fast"),
        (
            "/api/v1/namespaces/default/configmaps",
            "length(items)",
            "2",
        ),
        ("/api/v1/namespaces/other/configmaps", "length(items)", "0"),
        (list, "items[0].metadata.name", "other"),
    ] {
        let sandbox = showing(
            "found",
            json!({"apiCall": {"urlPath": path, "jmesPath": query}}),
        );
        assert_saw(sandbox.run("apply p.yaml -r in.yaml"), value);
        let piped = sandbox.pipe("apply p.yaml -r - --compat 1.17", sandbox.read("in.yaml"));
        assert_saw(piped, value);
    }
}

#[test]
fn an_api_call_reads_the_stand_in_files_too() {
    let call = json!({"urlPath": "/api/v1/configmaps", "jmesPath": "length(items)"});
    let sandbox = showing("found", json!({"apiCall": call}));
    sandbox.write("more.json", config_map("more", "off").to_string());
    for flag in ["--target-resource", "--parameter-resource"] {
        assert_saw(
            sandbox.run(&format!("apply p.yaml -r in.yaml {flag} more.json")),
            "3",
        );
    }
}

#[test]
fn a_variable_outranks_the_manifests() {
    let call = json!({"urlPath": SETTINGS_PATH, "jmesPath": "data.mode"});
    let sandbox = showing("found", json!({"apiCall": call}));
    assert_saw(
        sandbox.run("apply p.yaml -r in.yaml --set found=given"),
        "given",
    );
}

#[test]
fn an_object_that_the_manifests_lack_is_not_found() {
    let sandbox = showing(
        "found",
        json!({"apiCall": {"urlPath": SETTINGS_PATH, "default": "none"}}),
    );
    let run = sandbox.run("apply p.yaml -r pod.yaml");
    assert!(
        run.stderr
            .contains("looks up configmaps, and the files have none"),
        "{run}"
    );
    assert_saw(run, "none");
    assert_has_no_value(sandbox.run("apply p.yaml -r pod.yaml --compat 1.18"));
}

#[test]
fn a_list_of_a_kind_that_no_file_has_is_not_taken_for_empty() {
    let call = json!({"urlPath": "/api/v1/services", "jmesPath": "length(items)"});
    let sandbox = showing("found", json!({"apiCall": call}));
    assert_has_no_value(sandbox.run("apply p.yaml -r in.yaml"));
}

#[test]
fn a_global_context_entry_is_filled_from_the_manifests() {
    let entry = json!({
        "apiVersion": "kyverno.io/v2", "kind": "GlobalContextEntry", "metadata": {"name": "maps"},
        "spec": {
            "kubernetesResource": {"version": "v1", "resource": "configmaps", "namespace": "default"},
            "projections": [{"name": "first", "jmesPath": "[0].data.mode"}],
        },
    });
    for (reference, value) in [
        (json!({"name": "maps", "jmesPath": "length(@)"}), "2"),
        (json!({"name": "maps.first"}), "fast"),
    ] {
        let sandbox = showing("found", json!({"globalReference": reference}));
        sandbox.write("entry.json", entry.to_string());
        assert_saw(sandbox.run("apply p.yaml -r in.yaml,entry.json"), value);
        assert_has_no_value(sandbox.run("apply p.yaml -r in.yaml"));
    }
}

#[test]
fn a_config_map_entry_reads_the_stand_in_files_and_not_the_manifests() {
    let sandbox = showing(
        "found.data.mode",
        json!({"configMap": {"name": "settings"}}),
    );
    let given = config_map("settings", "given");
    sandbox.write("map.json", given.to_string());
    sandbox.write(
        "context.json",
        json!({"spec": {"resources": [given]}}).to_string(),
    );
    for flags in ["--context-file context.json", "--target-resource map.json"] {
        assert_saw(
            sandbox.run(&format!("apply p.yaml -r in.yaml {flags}")),
            "given",
        );
    }
    assert_has_no_value(sandbox.run("apply p.yaml -r in.yaml"));
}
