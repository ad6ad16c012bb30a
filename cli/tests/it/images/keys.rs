//! Signatures that cosign makes with a key.

use serde_json::json;

use super::authority::Authority;
use super::registry::{Registry, digest_of};
use super::*;

#[test]
fn only_the_keys_own_signature_passes() {
    let registry = Registry::start();
    registry.push_signed("ours", "signed");
    registry.push_signed("theirs", "foreign");
    registry.push("unsigned");
    let policy = signed_by(key_attestor(&registry.key("ours")), json!({}));
    let signed = registry.image("signed");
    assert_eq!(
        messages(&judge(&policy, &signed)),
        [
            format!("pass: verified image signatures for {signed}"),
            "pass: image verified".into()
        ]
    );
    let digest = registry.push("signed");
    assert_passes(&judge(&policy, &format!("{signed}@{}", digest_of(&digest))));
    for (name, reason) in [
        ("foreign", "no matching signatures: invalid signature"),
        ("unsigned", "no signatures found"),
        ("unsigned", "unverified image"),
        ("absent", "image not found"),
    ] {
        assert_fails(&judge(&policy, &registry.image(name)), reason);
    }
}

#[test]
fn a_signature_counts_only_for_what_was_signed() {
    let registry = Registry::start();
    registry.push_signed("ours", "signed moved");
    let policy = signed_by(key_attestor(&registry.key("ours")), json!({}));
    let original = registry.push("signed");
    let layer = registry.attached("signed", &original, "sig").remove(0);
    let claim = String::from_utf8(registry.blob("signed", &layer)).unwrap();

    registry.push_as("moved", "v1", "0");
    assert_fails(&judge(&policy, &registry.image("moved")), "no signatures");

    let copy = registry.push("copy");
    let rewritten = claim.replace(digest_of(&original), digest_of(&copy));
    for (claim, reason) in [(claim, "another image"), (rewritten, "invalid signature")] {
        let media_type = layer["mediaType"].as_str().unwrap();
        let stored = registry.put_blob("copy", media_type, claim.as_bytes());
        registry.attach("copy", &copy, "sig", &[merged(layer.clone(), stored)]);
        assert_fails(&judge(&policy, &registry.image("copy")), reason);
    }
}

#[test]
fn an_index_is_verified_and_not_its_platforms() {
    let registry = Registry::start();
    registry.push_index("multi");
    registry.sign_with("sign", "ours", "multi");
    let policy = signed_by(key_attestor(&registry.key("ours")), json!({}));
    assert_passes(&judge(&policy, &registry.image("multi")));
    let platform = format!("{}/multi:amd64", registry.host);
    assert_fails(&judge(&policy, &platform), "no signatures");
}

#[test]
fn rsa_keys_work() {
    let registry = Registry::start();
    let authority = Authority::new();
    let policy = signed_by(key_attestor(&authority.key("rsa")), json!({}));
    registry
        .folder
        .write("private", authority.0.read("rsa.key"));
    registry.cosign("import-key-pair --key private --output-key-prefix rsa");
    registry.push_signed("rsa", "signed");
    registry.push_signed("ecdsa", "foreign");
    assert_passes(&judge(&policy, &registry.image("signed")));
    assert_fails(&judge(&policy, &registry.image("foreign")), "invalid");
}

#[test]
fn attestors_are_counted() {
    let registry = Registry::start();
    registry.push_signed("first", "one both");
    registry.push_signed("second", "both");
    let [first, second] = ["first", "second"].map(|name| key_attestor(&registry.key(name)));
    let joined = key_attestor(&(registry.key("first") + &registry.key("second")));
    let in_kms = json!({"keys": {"kms": "example-kms://key"}});
    let on_one = |sets: Value| {
        let policy = policy_of(&[rule_of(json!({"attestors": sets}))]);
        judge(&policy, &registry.image("one"))
    };
    let both = signed_by(joined.clone(), json!({}));
    assert_passes(&judge(&both, &registry.image("both")));
    assert_passes(&on_one(json!([{"count": 1, "entries": [joined]}])));
    let either = json!({"attestor": {"count": 1, "entries": [second, first]}});
    assert_passes(&on_one(json!([{"entries": [either]}])));
    for sets in [
        json!([{"entries": [joined]}]),
        json!([{"count": 0, "entries": [first, second]}]),
        json!([{"count": 2, "entries": [first]}]),
        json!([{"entries": [first]}, {"entries": [second]}]),
        json!([{"entries": []}]),
        // These fail whatever the KMS would say.
        json!([{"entries": [in_kms, second]}]),
        json!([{"entries": [in_kms]}, {"entries": [second]}]),
    ] {
        assert_fails(&on_one(sets), "failed to verify image");
    }
    assert_passes(&on_one(json!([{"count": 1, "entries": [in_kms, first]}])));
    assert_gap(&on_one(json!([{"entries": [in_kms, first]}])), "KMS");
    let undecided = json!([{"count": 1, "entries": [second, in_kms]}]);
    assert_gap(&on_one(undecided), "KMS");
}

#[test]
fn annotations_must_have_been_signed() {
    let registry = Registry::start();
    registry.push("app");
    registry.sign_with("sign -a stage=prod", "ours", "app");
    let wanting = |annotations: Value| {
        let attestor = key_attestor(&registry.key("ours"));
        let attestor = merged(attestor, json!({"annotations": annotations}));
        judge(&signed_by(attestor, json!({})), &registry.image("app"))
    };
    assert_passes(&wanting(json!({"stage": "prod"})));
    for annotations in [json!({"stage": "p*"}), json!({"team": "a"})] {
        assert_fails(&wanting(annotations), "annotations mismatch");
    }
}

#[test]
fn each_type_reads_only_its_own_form() {
    let registry = Registry::start();
    registry.push_signed("ours", "older");
    registry.push("bundled");
    registry.sign_with("sign --new-bundle-format=true", "ours", "bundled");
    let of_type = |key: &str, kind: &str, name: &str| {
        let policy = signed_by(key_attestor(&registry.key(key)), json!({"type": kind}));
        judge(&policy, &registry.image(name))
    };
    assert_passes(&of_type("ours", "SigstoreBundle", "bundled"));
    assert_fails(&of_type("theirs", "SigstoreBundle", "bundled"), "invalid");
    assert_fails(&of_type("ours", "SigstoreBundle", "older"), "no signatures");
    assert_fails(&of_type("ours", "Cosign", "bundled"), "no signatures");
}

#[test]
fn signatures_may_be_in_another_repository() {
    let registry = Registry::start();
    registry.push_signed("ours", "app");
    let image = registry.push("app");
    let layer = registry.attached("app", &image, "sig").remove(0);
    let claim = registry.blob("app", &layer);
    registry.put_blob("signatures", "application/json", &claim);
    registry.attach("signatures", &image, "sig", &[layer]);
    let looking_in = |repository: &str| {
        let fields = json!({"repository": format!("{}/{repository}", registry.host)});
        let policy = signed_by(key_attestor(&registry.key("ours")), fields);
        judge(&policy, &registry.image("app"))
    };
    assert_passes(&looking_in("signatures"));
    assert_fails(&looking_in("elsewhere"), "no signatures");
}

#[test]
fn a_signature_that_names_no_log_entry_is_unknown_if_one_is_wanted() {
    let registry = Registry::start();
    registry.push_signed("ours", "app");
    let wanting_log = |key: &str| {
        let attestor = json!({"keys": {"publicKeys": registry.key(key)}});
        judge(&signed_by(attestor, json!({})), &registry.image("app"))
    };
    assert_gap(&wanting_log("ours"), "searching the log is not supported");
    assert_fails(&wanting_log("theirs"), "invalid signature");
}
