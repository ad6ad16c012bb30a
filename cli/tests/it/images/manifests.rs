//! `validate.manifests`, with messages that cosign signs.

use std::fs;
use std::io::Write;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use super::registry::Registry;
use super::sigstore::base64;
use super::*;

/// Returns `object` with the annotations that hold a signed archive of it.
fn signed(registry: &Registry, object: &Value) -> Value {
    let folder = &registry.folder;
    folder.write("object.yaml", serde_yaml::to_string(object).unwrap());
    let mut tar = Command::new("tar");
    tar.args(["-czf", "archive", "object.yaml"])
        .current_dir(folder.path(""));
    assert!(tar.status().unwrap().success());
    registry.key("ours");
    registry.cosign(
        "sign-blob --yes --use-signing-config=false --tlog-upload=false \
         --new-bundle-format=false --key ours.key --output-signature signature archive",
    );
    let mut message = GzEncoder::new(Vec::new(), Compression::fast());
    message
        .write_all(&fs::read(folder.path("archive")).unwrap())
        .unwrap();
    let mut object = object.clone();
    object["metadata"]["annotations"] = json!({
        "cosign.sigstore.dev/message": base64(message.finish().unwrap()),
        "cosign.sigstore.dev/signature": folder.read("signature"),
    });
    object
}

#[test]
fn an_object_must_be_the_manifest_that_was_signed() {
    let registry = Registry::start();
    let bare = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "closed"},
        "spec": {"podSelector": {"matchLabels": {"app": "web"}}, "policyTypes": ["Ingress"]},
    });
    let object = signed(&registry, &bare);
    let sandbox = Sandbox::new();
    let check = |key: &str, fields: Value, object: &Value| {
        let attestors =
            json!({"attestors": [{"entries": [{"keys": {"publicKeys": registry.key(key)}}]}]});
        let policy = policy_of(&[json!({
            "match": {"any": [{"resources": {"kinds": ["NetworkPolicy"]}}]},
            "validate": {"manifests": merged(attestors, fields)},
        })]);
        sandbox.write("policy.json", policy.to_string());
        sandbox.write("object.json", object.to_string());
        run_in(
            &sandbox,
            &format!("apply policy.json -r object.json {REPORT}"),
        )
    };
    assert_passes(&check("ours", json!({}), &object));
    assert_fails(&check("ours", json!({}), &bare), "message not found");
    let run = check("theirs", json!({}), &object);
    assert!(
        run.code == 1 && run.stdout.contains("invalid signature"),
        "{run}"
    );

    let mut opened = object.clone();
    opened["spec"]["ingress"] = json!([{}]);
    assert_fails(&check("ours", json!({}), &opened), "spec.ingress.0");
    let mut relabelled = object;
    relabelled["spec"]["podSelector"]["matchLabels"]["app"] = json!("db");
    assert_fails(&check("ours", json!({}), &relabelled), "matchLabels.app");
    let ignoring = |kind: &str| json!({"ignoreFields": [{"objects": [{"kind": kind}], "fields": ["spec.podSelector"]}]});
    assert_passes(&check("ours", ignoring("NetworkPolicy"), &relabelled));
    assert_fails(&check("ours", ignoring("Pod"), &relabelled), "diff found");
    let run = check("ours", json!({"dryRun": {"enable": true}}), &relabelled);
    assert_gap(&run, "`dryRun`");
}
