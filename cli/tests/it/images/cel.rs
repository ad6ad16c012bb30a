//! ImageValidatingPolicy, and `image.getMetadata`.

use serde_json::json;

use super::attestations::attest;
use super::registry::Registry;
use super::*;

const BUNDLES: &str = "--new-bundle-format=true";

fn by_key(key: Value) -> Value {
    json!({"cosign": {"key": key, "ctlog": {"insecureIgnoreTlog": true}}})
}

#[test]
fn either_form_of_signature_counts() {
    let registry = Registry::start();
    registry.push_signed("ours", "older");
    registry.push_signed("theirs", "foreign");
    registry.push("bundled");
    registry.sign_with(&format!("sign {BUNDLES}"), "ours", "bundled");
    let key = registry.key("ours");
    for key in [
        json!({"data": key}),
        json!({"expression": json!(key).to_string()}),
    ] {
        let policy = image_policy(by_key(key), IS_SIGNED);
        assert_passes(&judge(&policy, &registry.image("older")));
        assert_passes(&judge(&policy, &registry.image("bundled")));
        assert_fails(&judge(&policy, &registry.image("foreign")), "");
    }
}

#[test]
fn what_is_unknown_is_no_count_of_zero() {
    let registry = Registry::start();
    registry.push("app");
    for test in [
        IS_SIGNED,
        "verifyImageSignatures(i, [attestors.signer]) == 0",
    ] {
        let policy = image_policy(by_key(json!({"kms": "example-kms://key"})), test);
        assert_gap(&judge(&policy, &registry.image("app")), "KMS");
    }
}

#[test]
fn a_payload_is_read_only_once_it_is_verified() {
    let registry = Registry::start();
    attest(&registry, BUNDLES, "clean", 0);
    attest(&registry, BUNDLES, "faulty", 3);
    attest(&registry, "", "older", 0);
    let signer = by_key(json!({"data": registry.key("ours")}));
    let is_clean = "extractPayload(i, attestations.scan).predicate.findings == 0";
    let is_attested = "verifyAttestationSignatures(i, attestations.scan, [attestors.signer]) > 0";
    let policy = image_policy(signer.clone(), &format!("{is_attested} && {is_clean}"));
    assert_passes(&judge(&policy, &registry.image("clean")));
    assert_passes(&judge(&policy, &registry.image("older")));
    assert_fails(&judge(&policy, &registry.image("faulty")), "");
    let run = judge(&image_policy(signer, is_clean), &registry.image("clean"));
    assert!(
        run.code == 1 && run.stdout.contains("before verifying"),
        "{run}"
    );
}

#[test]
fn validation_configurations_count_from_1_19() {
    let registry = Registry::start();
    registry.push_signed("ours", "app");
    let signer = by_key(json!({"data": registry.key("ours")}));
    let mut unpinned = image_policy(signer.clone(), IS_SIGNED);
    unpinned["spec"]["validationConfigurations"] = json!({"mutateDigest": false});
    let sandbox = Sandbox::new();
    let pod = pod_of("web", &registry.image("app"));
    for (policy, reason) in [
        (unpinned, "does not have a digest"),
        (image_policy(signer, "true"), "is not verified"),
    ] {
        assert_fails(&judge_object(&sandbox, &policy, &pod), reason);
        let args = format!("apply policy.json -r object.json --registry --compat 1.17 {REPORT}");
        assert_passes(&run_in(&sandbox, &args));
    }
}

#[test]
fn explain_shows_the_image_for_which_no_attestor_held() {
    let registry = Registry::start();
    registry.push("app");
    let policy = image_policy(by_key(json!({"data": registry.key("ours")})), IS_SIGNED);
    let sandbox = Sandbox::new();
    let image = registry.image("app");
    assert_fails(&judge_object(&sandbox, &policy, &pod_of("web", &image)), "");
    let run = run_in(&sandbox, "explain policy.json -r object.json --registry");
    assert!(run.stdout.contains(&format!("i = \"{image}")), "{run}");
}

#[test]
fn keyless_must_name_somebody() {
    for (cosign, fault) in [
        (json!({"keyless": {"identities": []}}), "name who may sign"),
        (
            json!({"keyless": {"identities": [{}]}}),
            "name who may sign",
        ),
        (
            json!({"keyless": {"identities": [{"subject": ["a"]}]}}),
            "a string",
        ),
        (json!({"certificate": {"cert": "PEM"}}), "a map"),
        (
            json!({"key": {"data": "PEM"}, "annotations": ["a"]}),
            "a map",
        ),
    ] {
        let policy = image_policy(json!({"cosign": cosign}), IS_SIGNED);
        let run = judge(&policy, "other.test/app:1");
        assert!(run.code == 2 && run.stderr.contains(fault), "{run}");
    }
}

#[test]
fn expressions_read_an_images_configuration() {
    let registry = Registry::start();
    registry.push("user");
    registry.push_as("root", "v1", "0");
    let signer = by_key(json!({"data": "unused"}));
    for user in [
        "getImageData(i).ConfigData.Config.User",
        "getImageData(i).configData.config.User",
        "image.getMetadata(i).config.config.User",
    ] {
        let mut policy = image_policy(signer.clone(), &format!("{user} != '0'"));
        policy["spec"]["validationConfigurations"] = json!({"required": false});
        assert_passes(&judge(&policy, &registry.image("user")));
        assert_fails(&judge(&policy, &registry.image("root")), "");
    }
}
