//! Notary's signatures.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::json;

use super::attestations::clean_scan;
use super::authority::{Authority, BRIEF, LASTING, SIGNS};
use super::registry::Registry;
use super::sigstore::base64;
use super::*;

const SIGNATURE: &str = "application/vnd.cncf.notary.signature";
const JWS: &str = "application/jose+json";

/// Returns the JWS in which `signer` signs `target`. `headers` are added to the protected ones.
fn envelope(authority: &Authority, signer: &str, target: &Value, headers: Value) -> Value {
    let scheme = "io.cncf.notary.signingScheme";
    let protected = json!({
        "alg": "PS256", "cty": "application/vnd.cncf.notary.payload.v1+json",
        "crit": [scheme], scheme: "notary.x509",
    });
    let protected = BASE64_URL_SAFE_NO_PAD.encode(merged(protected, headers).to_string());
    let payload = BASE64_URL_SAFE_NO_PAD.encode(json!({"targetArtifact": target}).to_string());
    let pss = "-sha256 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest";
    let signature = authority.sign_with(signer, pss, format!("{protected}.{payload}").as_bytes());
    let chain = [signer, "root"].map(|name| base64(authority.certificate_der(name)));
    json!({
        "protected": protected, "payload": payload, "header": {"x5c": chain},
        "signature": BASE64_URL_SAFE_NO_PAD.encode(signature),
    })
}

fn attach(registry: &Registry, subject: &Value, media_type: &str, envelope: &Value) {
    let layer = registry.put_blob("app", media_type, envelope.to_string().as_bytes());
    registry.refer("app", subject, SIGNATURE, layer);
}

#[test]
fn anyone_under_the_certificate_may_sign() {
    let registry = Registry::start();
    let image = registry.push("app");
    let authority = Authority::new();
    authority.certify("rsa", "root", SIGNS, LASTING);
    let root = authority.certificate("root");
    let policy = signed_by(
        json!({"certificates": {"cert": root}}),
        json!({"type": "Notary"}),
    );
    let with = |media_type: &str, envelope: Value| {
        attach(&registry, &image, media_type, &envelope);
        judge(&policy, &registry.image("app"))
    };
    let by_rsa = |headers: Value| envelope(&authority, "rsa", &image, headers);
    let sound = by_rsa(json!({}));
    assert_passes(&with(JWS, sound.clone()));
    let in_cel = image_policy(json!({"notary": {"certs": {"value": root}}}), IS_SIGNED);
    assert_passes(&judge(&in_cel, &registry.image("app")));

    let for_other = envelope(&authority, "rsa", &registry.push("other"), json!({}));
    let forged = merged(for_other.clone(), json!({"payload": sound["payload"]}));
    assert_fails(&with(JWS, for_other), "another image");
    assert_fails(&with(JWS, forged), "invalid signature");
    assert_fails(&judge(&in_cel, &registry.image("app")), "");
    assert_fails(&with(JWS, by_rsa(json!({"alg": "none"}))), "algorithm");
    let lapsed = by_rsa(json!({"io.cncf.notary.expiry": "2024-06-01T00:00:00Z"}));
    assert_fails(&with(JWS, lapsed), "signature has expired");
    assert_gap(&with(JWS, by_rsa(json!({"crit": ["example"]}))), "plugin");
    assert_gap(&with("application/cose", sound), "COSE");

    authority.certify("rsa", "rsa", SIGNS, LASTING);
    assert_fails(&with(JWS, by_rsa(json!({}))), "not trusted");
    authority.certify("rsa", "root", SIGNS, BRIEF);
    assert_fails(&with(JWS, by_rsa(json!({}))), "certificate has expired");
    let revocable = format!("{SIGNS}crlDistributionPoints=URI:http://list.invalid");
    authority.certify("rsa", "root", &revocable, LASTING);
    assert_gap(&with(JWS, by_rsa(json!({}))), "revoked");
}

#[test]
fn a_signed_referrer_is_an_attestation() {
    let registry = Registry::start();
    let image = registry.push("app");
    let authority = Authority::new();
    authority.certify("rsa", "root", SIGNS, LASTING);
    let attestor = json!({"certificates": {"cert": authority.certificate("root")}});
    let attestation = merged(clean_scan(attestor), json!({"type": "example/scan"}));
    let policy = policy_of(&[rule_of(
        json!({"type": "Notary", "attestations": [attestation]}),
    )]);
    let refer = |findings: u32| {
        let report = json!({"findings": findings}).to_string();
        let layer = registry.put_blob("app", "application/json", report.as_bytes());
        registry.refer("app", &image, "example/scan", layer)
    };
    let sign = |it: &Value| {
        attach(
            &registry,
            it,
            JWS,
            &envelope(&authority, "rsa", it, json!({})),
        )
    };
    let clean = refer(0);
    assert_fails(&judge(&policy, &registry.image("app")), "no signature");
    sign(&clean);
    assert_passes(&judge(&policy, &registry.image("app")));
    sign(&refer(3));
    assert_fails(&judge(&policy, &registry.image("app")), "checks failed");
}
