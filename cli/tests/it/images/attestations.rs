//! Attestations that cosign makes with a key, and their conditions.

use serde_json::json;

use super::registry::Registry;
use super::*;

/// Pushes an image, and attests that a scan of it had some findings.
pub fn attest(registry: &Registry, flags: &str, name: &str, findings: u32) -> Value {
    let image = registry.push(name);
    let predicate = json!({"findings": findings}).to_string();
    registry.folder.write("predicate.json", predicate);
    let command = format!("attest --type {SCAN} --predicate predicate.json {flags}");
    registry.sign_with(&command, "ours", name);
    image
}

/// The attestation of a scan without findings, by one attestor.
pub fn clean_scan(attestor: Value) -> Value {
    let condition = json!({"key": "{{ findings }}", "operator": "Equals", "value": 0});
    json!({"type": SCAN, "attestors": [{"entries": [attestor]}], "conditions": [{"all": [condition]}]})
}

pub fn wanting(attestation: Value) -> Value {
    policy_of(&[rule_of(json!({"attestations": [attestation]}))])
}

#[test]
fn every_statement_must_meet_the_conditions() {
    let registry = Registry::start();
    for (name, findings) in [("clean", 0), ("faulty", 3), ("mixed", 0), ("mixed", 3)] {
        attest(&registry, "", name, findings);
    }
    registry.push_signed("ours", "signed");
    let scan = clean_scan(key_attestor(&registry.key("ours")));
    let policy = wanting(scan.clone());
    assert_passes(&judge(&policy, &registry.image("clean")));
    for (name, reason) in [
        ("faulty", "attestation checks failed"),
        ("mixed", "attestation checks failed"),
        ("signed", "attestations not found"),
    ] {
        assert_fails(&judge(&policy, &registry.image(name)), reason);
    }
    let annotated = json!({"annotations": {"stage": "prod"}});
    let annotated = merged(key_attestor(&registry.key("ours")), annotated);
    for (attestation, reason) in [
        (clean_scan(key_attestor(&registry.key("theirs"))), "invalid"),
        (clean_scan(annotated), "annotations mismatch"),
        (merged(scan, json!({"type": "other"})), "not found"),
    ] {
        let run = judge(&wanting(attestation), &registry.image("clean"));
        assert_fails(&run, reason);
    }
}

#[test]
fn an_attestation_cannot_be_passed_off_as_a_signature() {
    let registry = Registry::start();
    let image = attest(&registry, "", "app", 3);
    let layers = registry.attached("app", &image, "att");
    registry.attach("app", &image, "sig", &layers);
    let policy = signed_by(key_attestor(&registry.key("ours")), json!({}));
    let run = judge(&policy, &registry.image("app"));
    assert_fails(&run, "no matching signatures");
}

#[test]
fn an_attestation_cannot_be_copied_to_another_image() {
    let registry = Registry::start();
    let clean = attest(&registry, "", "app", 0);
    let other = registry.push_as("app", "v1", "0");
    let layers = registry.attached("app", &clean, "att");
    registry.attach("app", &other, "att", &layers);
    let policy = wanting(clean_scan(key_attestor(&registry.key("ours"))));
    assert_fails(&judge(&policy, &registry.image("app")), "another image");
}

#[test]
fn validate_reads_named_attestations() {
    let registry = Registry::start();
    attest(&registry, "", "clean", 0);
    attest(&registry, "", "faulty", 3);
    let scan = clean_scan(key_attestor(&registry.key("ours")));
    let condition = json!({"key": "{{ scan.findings }}", "operator": "GreaterThan", "value": 0});
    let policy = policy_of(&[rule_of(json!({
        "attestations": [merged(scan, json!({"name": "scan", "conditions": []}))],
        "validate": {"message": "{{ scan.findings }} findings", "deny": {"conditions": {"any": [condition]}}},
    }))]);
    assert_passes(&judge(&policy, &registry.image("clean")));
    assert_fails(&judge(&policy, &registry.image("faulty")), "3 findings");
}
