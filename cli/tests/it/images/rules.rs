//! Which images a classic rule is for, what it does to them, and `imageRegistry`.

use serde_json::json;

use super::registry::{Front, Registry, digest_of};
use super::*;

fn rule_for(registry: &Registry, key: &str) -> Value {
    let attestor = key_attestor(&registry.key(key));
    rule_of(json!({"attestors": [{"entries": [attestor]}]}))
}

#[test]
fn no_registry_is_asked_without_the_flag_or_a_matching_image() {
    let registry = Registry::start();
    let front = Front::start(&registry, |_| None);
    let sandbox = Sandbox::new();
    sandbox.write("pod.json", pod_of("web", &front.image("app")).to_string());
    let rule = rule_for(&registry, "ours");
    let by_key = json!({"cosign": {"key": {"data": registry.key("ours")}}});
    let args = format!("apply policy.json -r pod.json {REPORT}");
    for policy in [policy_of(&[rule]), image_policy(by_key, IS_SIGNED)] {
        let text = policy.to_string();
        let run = run_in(sandbox.write("policy.json", &text), &args);
        assert_gap(&run, "pass --registry");
        sandbox.write("policy.json", text.replace("127.0.0.1:*", "other.test/*"));
        for flag in ["", "--registry"] {
            let run = run_in(&sandbox, &format!("{args} {flag}"));
            assert_eq!(run.code, 0, "{run}");
        }
    }
    assert_eq!(front.take_requests().len(), 0);
}

#[test]
fn the_switches_excuse_no_bad_signature() {
    let registry = Registry::start();
    registry.push_signed("ours", "signed");
    registry.push("unsigned");
    let with = |fields: Value, image: &str| {
        judge(
            &signed_by(key_attestor(&registry.key("ours")), fields),
            image,
        )
    };
    let signed = registry.image("signed");
    let unsigned = registry.image("unsigned");
    let unpinned = json!({"mutateDigest": false});
    assert_fails(&with(unpinned.clone(), &signed), "missing digest");
    let pinned = format!("{signed}@{}", digest_of(&registry.push("signed")));
    assert_passes(&with(unpinned, &pinned));
    let lenient = json!({"mutateDigest": false, "verifyDigest": false, "required": false});
    assert_passes(&with(lenient.clone(), &signed));
    assert_fails(&with(lenient, &unsigned), "no signatures");

    let run = with(json!({"skipImageReferences": ["*/unsigned:*"]}), &unsigned);
    let is_skip = |result: &String| result.starts_with("skip");
    let skips = messages(&run).into_iter().filter(is_skip).count();
    assert!(run.code == 0 && skips == 2, "{run}");
}

#[test]
fn required_follows_the_last_check_of_an_image() {
    let registry = Registry::start();
    registry.push_signed("ours", "app");
    let image = registry.image("app");
    let only_required = rule_of(json!({}));
    let run = judge(&policy_of(std::slice::from_ref(&only_required)), &image);
    assert_fails(&run, "unverified image");
    let [ours, theirs] = ["ours", "theirs"].map(|key| rule_for(&registry, key));
    assert_passes(&judge(&policy_of(&[only_required, ours.clone()]), &image));
    let results = messages(&judge(&policy_of(&[ours, theirs]), &image));
    let is_unverified = |result: &&String| result.starts_with("fail: unverified image");
    assert_eq!(results.iter().filter(is_unverified).count(), 2);
}

#[test]
fn pinning_hides_an_image_from_no_later_rule() {
    let registry = Registry::start();
    registry.push_signed("ours", "app");
    let [ours, mut theirs] = ["ours", "theirs"].map(|key| rule_for(&registry, key));
    theirs["verifyImages"][0]["imageReferences"] = json!(["*/app:v*"]);
    let run = judge(&policy_of(&[ours, theirs]), &registry.image("app"));
    assert_fails(&run, "invalid signature");
}

#[test]
fn every_validation_sees_the_pinned_digest() {
    let registry = Registry::start();
    registry.push_signed("ours", "app");
    let image = registry.image("app");
    let pinned = format!("{image}@{}", digest_of(&registry.push("app")));
    let earlier = json!({"validate": {"pattern": {"spec": {"containers": [{"image": pinned}]}}}});
    let policy = policy_of(&[earlier, rule_for(&registry, "ours")]);
    assert_passes(&judge(&policy, &image));
}

#[test]
fn images_are_found_in_controllers_and_by_extractors() {
    let registry = Registry::start();
    registry.push_signed("ours", "signed");
    registry.push("unsigned");
    let rule = rule_for(&registry, "ours");
    let spec = json!({
        "containers": [{"name": "app", "image": registry.image("signed")}],
        "initContainers": [{"name": "setup", "image": registry.image("unsigned")}],
    });
    let cron_job = json!({
        "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"},
        "spec": {"jobTemplate": {"spec": {"template": {"spec": spec}}}},
    });
    let sandbox = Sandbox::new();
    let run = judge_object(&sandbox, &policy_of(std::slice::from_ref(&rule)), &cron_job);
    assert_fails(&run, "/unsigned:v1");

    let extractor =
        json!({"path": "/spec/steps/*/source", "jmesPath": "trim_prefix(@, 'docker://')"});
    let for_tasks = json!({
        "match": {"any": [{"resources": {"kinds": ["Task"]}}]}, "imageExtractors": {"Task": [extractor]},
    });
    let mut rule = merged(rule, for_tasks);
    rule["verifyImages"][0]["mutateDigest"] = json!(false);
    rule["verifyImages"][0]["verifyDigest"] = json!(false);
    let policy = policy_of(&[rule]);
    let task_with = |name: &str| {
        let steps = json!([{"source": format!("docker://{}", registry.image(name))}]);
        let task = json!({"apiVersion": "example.test/v1", "kind": "Task", "metadata": {"name": "build"}, "spec": {"steps": steps}});
        judge_object(&sandbox, &policy, &task)
    };
    assert_passes(&task_with("signed"));
    assert_fails(&task_with("unsigned"), "no signatures");
}

/// A policy that reads the image's configuration, and refuses one that runs as root.
pub fn not_as_root() -> Value {
    let reference = "{{ request.object.spec.containers[0].image }}";
    let is_root =
        json!({"key": "{{ found.configData.config.User }}", "operator": "Equals", "value": "0"});
    policy_of(&[json!({
        "context": [{"name": "found", "imageRegistry": {"reference": reference}}],
        "validate": {"message": "{{ found.resolvedImage }}", "deny": {"conditions": {"all": [is_root]}}},
    })])
}

#[test]
fn image_registry_gives_the_configuration_for_amd64() {
    let registry = Registry::start();
    registry.push_index("multi");
    let root = registry.push_as("root", "v1", "0");
    let policy = not_as_root();
    assert_passes(&judge(&policy, &registry.image("multi")));
    let resolved = format!("{}/root@{}", registry.host, digest_of(&root));
    assert_fails(&judge(&policy, &registry.image("root")), &resolved);
    let run = judge(&policy, &registry.image("absent"));
    assert!(
        run.code == 1 && messages(&run)[0].starts_with("error"),
        "{run}"
    );
}

#[test]
fn a_test_manifest_can_expect_what_a_signature_gives() {
    let registry = Registry::start();
    registry.push_signed("ours", "signed");
    registry.push("unsigned");
    let pods = ["signed", "unsigned"].map(|name| pod_of(name, &registry.image(name)).to_string());
    let expecting = |name: &str, result: &str| json!({"policy": "images", "rule": "rule-0", "kind": "Pod", "resources": [name], "result": result});
    let manifest = json!({
        "apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Test", "metadata": {"name": "images"},
        "policies": ["policy.json"], "resources": ["pods.yaml"],
        "results": [expecting("signed", "pass"), expecting("unsigned", "fail")],
    });
    let sandbox = Sandbox::new();
    sandbox
        .write(
            "policy.json",
            policy_of(&[rule_for(&registry, "ours")]).to_string(),
        )
        .write("pods.yaml", pods.join("\n---\n"))
        .write("kyverno-test.yaml", manifest.to_string());
    for (flags, status) in [("--strict --registry", 0), ("", 2)] {
        let run = run_in(&sandbox, &format!("test . {flags}"));
        assert_eq!(run.code, status, "{run}");
    }
}
