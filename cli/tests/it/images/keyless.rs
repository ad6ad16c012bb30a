//! Certificates, the transparency log and trust roots.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::attestations::{clean_scan, wanting};
use super::authority::{BRIEF, LASTING, SIGNING_TIME, SIGNS};
use super::registry::Registry;
use super::sigstore::{ISSUER, Signing, Sigstore, base64, subject_of};
use super::*;

/// A registry with the image `app`, and a Sigstore that knows the signers `release` and `fork`.
struct World {
    registry: Registry,
    sigstore: Sigstore,
    image: Value,
}

impl World {
    fn new() -> Self {
        let registry = Registry::start();
        let sigstore = Sigstore::new();
        sigstore.enrol("release", "ctlog");
        sigstore.enrol("fork", "ctlog");
        World {
            image: registry.push("app"),
            registry,
            sigstore,
        }
    }

    fn by<'a>(&'a self, signer: &'a str) -> Signing<'a> {
        Signing::new(signer, &self.image)
    }

    /// Makes this the image's only signature, and returns its layer.
    fn sign(&self, signing: Signing<'_>) -> Value {
        let layer = self.sigstore.signature(&self.registry, "app", signing);
        self.attach("sig", &layer);
        layer
    }

    fn attach(&self, suffix: &str, layer: &Value) {
        let layers = std::slice::from_ref(layer);
        self.registry.attach("app", &self.image, suffix, layers);
    }

    fn bundle(&self, signing: Signing<'_>) {
        let registry = &self.registry;
        self.sigstore
            .refer_bundle(registry, "app", &self.image, signing);
    }

    /// The attestor `release`, with every key that vouches for it. `fields` replace its own.
    fn keyless(&self, fields: Value) -> Value {
        let authority = &self.sigstore.0;
        let own = json!({
            "subject": subject_of("release"), "issuer": ISSUER, "roots": authority.certificate("root"),
            "rekor": {"pubkey": authority.key("rekor")}, "ctlog": {"pubkey": authority.key("ctlog")},
        });
        json!({"keyless": merged(own, fields)})
    }

    fn judge(&self, policy: &Value) -> Run {
        judge(policy, &self.registry.image("app"))
    }

    fn wanting(&self, attestor: Value) -> Run {
        self.judge(&signed_by(attestor, json!({})))
    }
}

fn identity_of_release() -> Value {
    json!({"subject": subject_of("release"), "issuer": ISSUER})
}

#[test]
fn the_certificate_must_name_the_signer() {
    let world = World::new();
    world.sign(world.by("release"));
    for fields in [
        json!({}),
        json!({"subject": "https://ci.example.test/*"}),
        json!({"subject": "", "subjectRegExp": "/rel.ase", "issuerRegExp": "login"}),
        json!({"additionalExtensions": {"githubWorkflowTrigger": "push"}}),
    ] {
        assert_passes(&world.wanting(world.keyless(fields)));
    }
    for (fields, reason) in [
        (json!({"subject": subject_of("rel")}), "subject mismatch"),
        (json!({"subjectRegExp": "^release"}), "subject mismatch"),
        (json!({"subjectRegExp": "("}), "invalid regexp"),
        (json!({"issuer": "https://other.test"}), "issuer mismatch"),
        (
            json!({"additionalExtensions": {"githubWorkflowTrigger": "pull"}}),
            "extension mismatch",
        ),
        (
            json!({"additionalExtensions": {"githubWorkflowSha": "*"}}),
            "extension mismatch",
        ),
    ] {
        assert_fails(&world.wanting(world.keyless(fields)), reason);
    }
}

#[test]
fn a_restriction_of_the_wrong_type_lets_nobody_in() {
    let world = World::new();
    world.sign(world.by("fork"));
    let subjects = json!([subject_of("release")]);
    for (attestor, fault) in [
        (world.keyless(json!({"subject": subjects})), "a string"),
        (
            world.keyless(json!({"additionalExtensions": ["a"]})),
            "a map",
        ),
        (
            json!({"certificates": without_logs(json!({}))}),
            "give `cert`",
        ),
    ] {
        let run = world.wanting(attestor);
        assert!(run.code == 2 && run.stderr.contains(fault), "{run}");
    }

    let mut policy = signed_by(
        world.keyless(json!({"subject": "{{ allowed }}"})),
        json!({}),
    );
    let allowed = json!({"name": "allowed", "variable": {"value": subjects}});
    policy["spec"]["rules"][0]["context"] = json!([allowed]);
    let run = world.judge(&policy);
    let is_error = |result: &String| result.starts_with("error") && result.contains("a string");
    assert!(
        run.code == 1 && messages(&run).iter().any(is_error),
        "{run}"
    );
}

#[test]
fn an_unlogged_signature_from_another_authority_fails() {
    let world = World::new();
    let authority = &world.sigstore.0;
    authority.certify("stranger", "stranger", SIGNS, LASTING);
    let mut layer = world.sign(world.by("stranger"));
    let annotations = layer["annotations"].as_object_mut().unwrap();
    annotations.remove("dev.sigstore.cosign/bundle").unwrap();
    world.attach("sig", &layer);
    let anyone = world.keyless(json!({"subject": "", "issuer": ""}));
    assert_fails(&world.wanting(anyone), "not trusted");
}

#[test]
fn every_link_of_a_keyless_signature_is_checked() {
    let world = World::new();
    let anyone = world.keyless(json!({"subject": "*"}));
    let other_image = world.registry.push("other");
    world.sigstore.enrol("unlogged", "impostor");
    let release = world.by("release");
    for (signing, reason) in [
        (world.by("unlogged"), "SCT"),
        (world.by("bare-key"), "no certificate"),
        (Signing::new("release", &other_image), "another image"),
        (
            Signing {
                log: "impostor",
                ..release
            },
            "SET",
        ),
        (
            Signing {
                logged_at: SIGNING_TIME + 3600,
                ..release
            },
            "expired",
        ),
    ] {
        world.sign(signing);
        assert_fails(&world.wanting(anyone.clone()), reason);
    }

    // The log entry of another signature does not vouch for this one.
    let entry = "dev.sigstore.cosign/bundle";
    let borrowed = world.sign(world.by("fork"))["annotations"][entry].clone();
    let mut layer = world.sign(release);
    assert_passes(&world.wanting(anyone.clone()));
    layer["annotations"][entry] = borrowed;
    world.attach("sig", &layer);
    assert_fails(&world.wanting(anyone), "no matching signatures");

    world.sign(release);
    let other_root = Sigstore::new().0.certificate("root");
    let elsewhere = world.keyless(json!({"roots": other_root}));
    assert_fails(&world.wanting(elsewhere), "not trusted");
    // Only the log says that the certificate was still good.
    let unlogged = world.keyless(without_logs(json!({})));
    assert_fails(&world.wanting(unlogged), "expired");
}

#[test]
fn a_key_needs_its_log_entry_too() {
    let world = World::new();
    let authority = &world.sigstore.0;
    let key = json!({"publicKeys": authority.key("ours")});
    let logged = merged(
        key.clone(),
        json!({"rekor": {"pubkey": authority.key("rekor")}}),
    );
    world.sign(world.by("ours"));
    assert_passes(&world.wanting(json!({"keys": logged})));
    let run = world.wanting(json!({"keys": key}));
    assert_gap(
        &run,
        "a transparency log that the built-in trust root lacks",
    );
    world.sign(Signing {
        log: "impostor",
        ..world.by("ours")
    });
    assert_fails(&world.wanting(json!({"keys": logged})), "SET");

    world.sign(world.by("release"));
    let run = world.wanting(key_attestor(&authority.key("release")));
    assert_fails(&run, "expired");
}

#[test]
fn certificates_and_chains_are_attestors() {
    let world = World::new();
    let authority = &world.sigstore.0;
    authority.certify("team", "fulcio", SIGNS, LASTING);
    authority.certify("stranger", "stranger", SIGNS, LASTING);
    authority.certify("server", "fulcio", "extendedKeyUsage=serverAuth", LASTING);
    authority.certify("lapsed", "fulcio", SIGNS, BRIEF);
    authority.certify("friend", "team", SIGNS, LASTING);
    let trusting = |fields: Value| world.wanting(json!({"certificates": without_logs(fields)}));
    let root = authority.certificate("root");
    let team = authority.certificate("team");
    world.sign(world.by("team"));
    assert_passes(&trusting(json!({"cert": team})));
    assert_passes(&trusting(json!({"certChain": root})));
    let chain = authority.certificate("fulcio") + &root;
    assert_passes(&trusting(json!({"cert": team, "certChain": chain})));
    let stranger = authority.certificate("stranger");
    let run = trusting(json!({"cert": team, "certChain": stranger}));
    assert_fails(&run, "not trusted");
    for (signer, reason) in [
        ("stranger", "not trusted"),
        ("server", "not trusted"),
        ("lapsed", "expired"),
    ] {
        world.sign(world.by(signer));
        assert_fails(&trusting(json!({"certChain": root})), reason);
        assert_fails(&trusting(json!({"cert": team})), "invalid signature");
    }
    // To be trusted is not to be an authority.
    world.sign(world.by("friend"));
    assert_fails(&trusting(json!({"certChain": team})), "not trusted");
}

#[test]
fn a_timestamp_authority_must_have_seen_the_signature() {
    let world = World::new();
    let authority = &world.sigstore.0;
    let stamps = "keyUsage=critical,digitalSignature\nextendedKeyUsage=critical,timeStamping";
    authority.certify("clock", "root", stamps, LASTING);
    authority.certify("rogue", "rogue", stamps, LASTING);
    let chain = authority.certificate("clock") + &authority.certificate("root");
    let attestor = json!({"keys": {
        "publicKeys": authority.key("ours"), "rekor": {"ignoreTlog": true}, "ctlog": {"tsaCertChain": chain},
    }});
    let mut layer = world.sign(world.by("ours"));
    assert_fails(&world.wanting(attestor.clone()), "no timestamp");
    let signature = layer["annotations"]["dev.cosignproject.cosign/signature"].as_str();
    let signature =
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, signature.unwrap()).unwrap();
    let mut stamped_by = |name: &str, message: &[u8]| {
        let stamp = json!({"SignedRFC3161Timestamp": base64(authority.timestamp(name, message))});
        layer["annotations"]["dev.sigstore.cosign/rfc3161timestamp"] = json!(stamp.to_string());
        world.attach("sig", &layer);
        world.wanting(attestor.clone())
    };
    assert_passes(&stamped_by("clock", &signature));
    assert_fails(&stamped_by("clock", b"something else"), "timestamp");
    assert_fails(&stamped_by("rogue", &signature), "timestamp");
}

#[test]
fn an_attestation_by_somebody_else_fails_the_image() {
    let world = World::new();
    let [own, foreign] = ["release", "fork"].map(|signer| {
        world
            .sigstore
            .attestation(&world.registry, "app", world.by(signer))
    });
    let policy = wanting(clean_scan(world.keyless(json!({}))));
    world.attach("att", &own);
    assert_passes(&world.judge(&policy));
    world
        .registry
        .attach("app", &world.image, "att", &[own, foreign]);
    assert_fails(&world.judge(&policy), "subject mismatch");
}

#[test]
fn bundles_are_checked_against_the_root_that_cosign_left() {
    let world = World::new();
    let attestor = json!({"keyless": identity_of_release()});
    let policy = signed_by(attestor, json!({"type": "SigstoreBundle"}));
    let sandbox = Sandbox::new();
    let pod = pod_of("web", &world.registry.image("app"));
    let release = world.by("release");
    world.bundle(release);
    assert_gap(&judge_object(&sandbox, &policy, &pod), "cosign initialize");

    let root = world.sigstore.trusted_root();
    sandbox.write(".sigstore/root/targets/trusted_root.json", root);
    assert_passes(&judge_object(&sandbox, &policy, &pod));
    let other_image = world.registry.push("other");
    for (signing, reason) in [
        (world.by("fork"), "subject mismatch"),
        (Signing::new("release", &other_image), "another image"),
        (
            Signing {
                log: "impostor",
                ..release
            },
            "SET",
        ),
    ] {
        world.bundle(signing);
        assert_fails(&judge_object(&sandbox, &policy, &pod), reason);
    }
}

/// Returns the first `root.json` of a TUF repository that has a trust root, and its files by path.
fn tuf_repository(sigstore: &Sigstore) -> (String, Value) {
    // What is signed is canonical JSON, in which a line break is not escaped.
    let canonical = |value: &Value| value.to_string().replace("\\n", "\n");
    let public = json!({"public": sigstore.0.key("tuf")});
    let key = json!({"keytype": "ecdsa", "keyval": public, "scheme": "ecdsa-sha2-nistp256"});
    let key_id = hex::encode(Sha256::digest(canonical(&key)));
    let document = |role: &str, fields: Value| {
        let header = json!({"_type": role, "expires": "2049-01-01T00:00:00Z", "spec_version": "1.0", "version": 1});
        let mut signed = merged(header, fields);
        signed.sort_all_objects();
        let signature = hex::encode(sigstore.0.sign("tuf", canonical(&signed).as_bytes()));
        json!({"signed": signed, "signatures": [{"keyid": key_id, "sig": signature}]}).to_string()
    };
    let role = json!({"keyids": [key_id], "threshold": 1});
    let roles = json!({"root": role, "snapshot": role, "targets": role, "timestamp": role});
    let keys = json!({&key_id: key});
    let target = sigstore.trusted_root();
    let hashes = json!({"sha256": hex::encode(Sha256::digest(&target))});
    let targets = json!({"trusted_root.json": {"length": target.len(), "hashes": hashes}});
    let files = json!({
        "/timestamp.json": document("timestamp", json!({"meta": {"snapshot.json": {"version": 1}}})),
        "/snapshot.json": document("snapshot", json!({"meta": {"targets.json": {"version": 1}}})),
        "/targets.json": document("targets", json!({"targets": targets})),
        "/targets/trusted_root.json": target,
    });
    let root = json!({"consistent_snapshot": false, "keys": keys, "roles": roles});
    (document("root", root), files)
}

#[test]
fn an_image_policy_takes_its_root_from_its_text_or_from_tuf() {
    use crate::support::wire::{Listener, Response};

    let world = World::new();
    let trusting = |trust: Value| {
        let cosign = merged(
            json!({"keyless": {"identities": [identity_of_release()]}}),
            trust,
        );
        world.judge(&image_policy(json!({"cosign": cosign}), IS_SIGNED))
    };
    let inline = json!({"trustedRoot": {"value": world.sigstore.trusted_root()}});
    world.sign(world.by("release"));
    assert_passes(&trusting(inline.clone()));

    let (first_root, files) = tuf_repository(&world.sigstore);
    let mirror = Listener::start(move |request, stream| match files[&request.path].as_str() {
        Some(text) => Response::new(200, text).send(stream),
        None => Response::new(404, "").send(stream),
    });
    let from_mirror =
        |root: &str| json!({"tuf": {"mirror": mirror.url(), "root": {"data": base64(root)}}});
    assert_passes(&trusting(from_mirror(&first_root)));
    let (other_root, _) = tuf_repository(&Sigstore::new());
    assert_gap(&trusting(from_mirror(&other_root)), "TUF mirror");

    // Once there is a bundle, the older signature no longer counts.
    world.bundle(world.by("fork"));
    assert_fails(&trusting(inline.clone()), "");
    world.bundle(world.by("release"));
    assert_passes(&trusting(inline.clone()));

    // Neither of these says who may sign, so the trust root alone must not be enough.
    for signer in [
        json!({"keyless": {"identities": [{"issuer": ISSUER}]}}),
        json!({"certificate": {"cert": {"expression": "''"}}}),
    ] {
        let cosign = merged(signer, inline.clone());
        let policy = image_policy(json!({"cosign": cosign}), IS_SIGNED);
        assert_fails(&world.judge(&policy), "");
    }
}
