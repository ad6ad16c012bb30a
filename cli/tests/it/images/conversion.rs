//! `kyverno convert` on `verifyImages`: old and new judge really signed images alike.

use serde_json::json;

use super::registry::Registry;
use super::sigstore::{ISSUER, Signing, Sigstore, subject_of};
use super::*;

fn convert(classic: &Value, flags: &str) -> Run {
    let sandbox = Sandbox::new();
    sandbox.write("classic.json", classic.to_string());
    run_in(&sandbox, &format!("convert classic.json {flags}"))
}

/// Asserts that a policy and its conversion both accept, or both fail, each of the images.
#[track_caller]
fn assert_same(classic: &Value, registry: &Registry, expected: &[(&str, bool)]) {
    let run = convert(classic, "");
    assert_eq!(run.code, 0, "{run}");
    assert!(run.stderr.contains("no signature was verified"), "{run}");
    let converted: Value = serde_yaml::from_str(&run.stdout).unwrap();
    assert_eq!(converted["kind"], "ImageValidatingPolicy");
    for (name, is_accepted) in expected {
        for policy in [classic, &converted] {
            let run = judge(policy, &registry.image(name));
            assert_eq!(run.code, i32::from(!is_accepted), "{name}: {policy}\n{run}");
        }
    }
}

#[test]
fn keys_counts_and_skipped_images_carry_over() {
    let registry = Registry::start();
    registry.push_signed("ours", "one both");
    registry.sign_with("sign", "theirs", "both");
    registry.push("unsigned");
    let ours = key_attestor(&registry.key("ours"));
    let theirs = key_attestor(&registry.key("theirs"));
    let of_set = |set: Value| policy_of(&[rule_of(json!({"attestors": [set]}))]);

    let either = of_set(json!({"count": 1, "entries": [theirs, ours]}));
    assert_same(&either, &registry, &[("one", true), ("unsigned", false)]);
    let both = of_set(json!({"entries": [theirs, ours]}));
    assert_same(&both, &registry, &[("both", true), ("one", false)]);
    let skipped = registry.image("unsigned");
    let prefix = format!("{}*", skipped.rsplit_once(':').unwrap().0);
    let skipping = signed_by(theirs, json!({"skipImageReferences": [prefix]}));
    assert_same(&skipping, &registry, &[("unsigned", true), ("one", false)]);
}

#[test]
fn a_subject_with_a_wildcard_carries_over() {
    let registry = Registry::start();
    let sigstore = Sigstore::new();
    for name in ["release", "fork"] {
        sigstore.enrol(name, "ctlog");
        let image = registry.push(name);
        let layer = sigstore.signature(&registry, name, Signing::new(name, &image));
        registry.attach(name, &image, "sig", &[layer]);
    }
    let authority = &sigstore.0;
    let keyless = json!({"keyless": {
        "subject": subject_of("rel*"), "issuer": ISSUER, "roots": authority.certificate("root"),
        "rekor": {"pubkey": authority.key("rekor")}, "ctlog": {"pubkey": authority.key("ctlog")},
    }});
    let classic = signed_by(keyless, json!({}));
    assert_same(&classic, &registry, &[("release", true), ("fork", false)]);
}

#[test]
fn what_would_be_verified_differently_is_refused() {
    let key = key_attestor("example-kms://key");
    let nested = json!({"attestor": {"entries": [key]}});
    let extended = json!({"keyless": {"subject": "a", "roots": "a", "additionalExtensions": {"githubWorkflowName": "a"}}});
    for (attestor, fields, flags, reason) in [
        (&key, json!({}), "--compat 1.17", "before Kyverno 1.19"),
        (&key, json!({}), "--to kubernetes", "needs Kyverno"),
        (
            &key,
            json!({"attestations": [{"type": SCAN}]}),
            "",
            "every attestation",
        ),
        (&key, json!({"type": "SigstoreBundle"}), "", "no bundles"),
        (&key, json!({"mutateDigest": false}), "", "background scan"),
        (
            &key,
            json!({"skipImageReferences": ["*:dev"]}),
            "",
            "after it is pinned",
        ),
        (
            &key,
            json!({"annotations": {"a": "b"}}),
            "",
            "cosign sign -a",
        ),
        (&nested, json!({}), "", "nested attestor sets"),
        (&extended, json!({}), "", "never reads"),
    ] {
        let run = convert(&signed_by(attestor.clone(), fields), flags);
        assert_eq!((run.code, &*run.stdout), (2, ""), "{run}");
        assert!(run.stderr.contains(reason), "{reason}\n{run}");
    }
}
