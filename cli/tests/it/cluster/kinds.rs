//! Choosing types: groups, versions and the names that kubectl takes.

use serde_json::json;

use super::world::{self, judging, object};
use super::{assert_notice, assert_one_gap};
use crate::sandbox::Run;
use crate::support::wire::{Request, Response};
use crate::support::{Action, ApiServer, Proxy, objects, policy, results, scan};

fn run(kinds: &[&str], filters: &str) -> Run {
    scan(
        &judging(world::server().sandbox(), kinds),
        &format!("policy.json {filters}"),
    )
}

fn api_versions(run: &Run) -> Vec<String> {
    let report = run.json();
    let results = report["results"].as_array().unwrap().iter();
    results
        .map(|result| {
            result["resources"][0]["apiVersion"]
                .as_str()
                .unwrap()
                .to_owned()
        })
        .collect()
}

#[test]
fn kinds_are_spelt_as_for_kubectl() {
    for kind in [
        "Deployment",
        "deployment",
        "deploy",
        "deployments.apps",
        "deployments.v1.apps",
        "apps/v1/Deployment",
    ] {
        let run = run(&["Pod", "Deployment"], &format!("--kind {kind}"));
        assert_eq!(objects(&run), ["Deployment default/nginx-2"], "{kind}");
    }
    assert_one_gap(
        &run(&["Deployment"], "--kind apps/v2/Deployment"),
        "did you mean apps/v1/Deployment?",
    );
    assert_notice(&run(&["Pod"], "--kind Node"), "no rule matches Node");
    assert_one_gap(
        &run(&["Pod"], "-r configmap/absent"),
        "is named configmap/absent",
    );
}

#[test]
fn one_kind_in_two_groups() {
    let both = ["Widget team/northern", "Widget team/southern"];
    assert_eq!(objects(&run(&["Widget"], "")), both);
    assert_eq!(objects(&run(&["Widget"], "--kind widgets")), both);
    assert_eq!(
        objects(&run(&["Widget"], "--kind widgets.north.test")),
        both[..1]
    );
    assert_eq!(objects(&run(&["south.test/v1/Widget"], "")), both[1..]);
}

#[test]
fn a_type_with_three_versions_is_read_once_in_the_version_asked_for() {
    for (kinds, filters, version) in [
        (&["Gadget"][..], "", "v2"),
        (&["north.test/v1beta1/Gadget"], "", "v1beta1"),
        (
            &["north.test/v1beta1/Gadget", "north.test/v1/Gadget"],
            "--batch-size 1",
            "v1",
        ),
        (&["Gadget"], "--kind north.test/v1/Gadget", "v1"),
    ] {
        let run = run(kinds, filters);
        assert_eq!(
            objects(&run),
            ["Gadget team-a/second", "Gadget team/first"],
            "{kinds:?}"
        );
        assert_eq!(api_versions(&run), vec![format!("north.test/{version}"); 2]);
    }
}

#[test]
fn the_version_that_serves_all_rules_wins_and_a_rule_left_out_is_a_gap() {
    let sandbox = judging(world::server().sandbox(), &["Gadget"]);
    sandbox.write(
        "old.json",
        policy("old", &["north.test/v1beta1/Gadget"]).to_string(),
    );
    sandbox.write(
        "new.json",
        policy("new", &["north.test/v2/Gadget"]).to_string(),
    );
    let run = scan(&sandbox, "policy.json old.json -n team");
    assert_eq!(
        (run.code, api_versions(&run)),
        (1, vec!["north.test/v1beta1".to_owned(); 2])
    );

    let run = scan(&sandbox, "old.json new.json -n team");
    assert_eq!(results(&run), ["fail new/ok Gadget team/first"]);
    assert_one_gap(&run, "scan again with --kind north.test/v1beta1/Gadget");
    let again = scan(
        &sandbox,
        "old.json new.json -n team --kind north.test/v1beta1/Gadget",
    );
    assert_eq!(
        (again.code, results(&again)),
        (1, vec!["fail old/ok Gadget team/first".into()])
    );
}

#[test]
fn events_are_read_once_though_two_groups_serve_them() {
    assert_eq!(api_versions(&run(&["Event"], "-n team")), ["v1"]);
    assert_eq!(
        api_versions(&run(&["events.k8s.io/v1/Event"], "-n team")),
        ["events.k8s.io/v1"]
    );
}

#[test]
fn a_wildcard_reads_every_listable_kind() {
    let run = run(&["*"], "-n team-a");
    assert_eq!(
        (run.code, objects(&run)),
        (
            1,
            vec!["Pod team-a/api".into(), "Gadget team-a/second".into()]
        )
    );
}

/// Returns a CEL policy that matches one resource in some groups.
fn cel_policy(group: &str, resource: &str) -> String {
    let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": ["*"]});
    let policy = json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": "cel"},
        "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true"}]},
    });
    policy.to_string()
}

/// ComponentStatus is the one such kind that a bare server has. PodMetrics is another.
#[test]
fn a_kind_that_cannot_be_watched_is_listed_only_if_a_rule_names_it() {
    for (policy, is_listed) in [
        (policy("any", &["Component*"]).to_string(), false),
        (cel_policy("*", "componentstatuses"), false),
        (policy("named", &["ComponentStatus"]).to_string(), true),
        (cel_policy("", "componentstatuses"), true),
    ] {
        // The real server would probe the scheduler and the controller manager.
        let empty = Action::reply(|| Response::new(200, r#"{"items": []}"#));
        let proxy = Proxy::start(world::server(), [empty.on("/componentstatuses")]);
        scan(proxy.sandbox().write("policy.json", &policy), "policy.json");
        assert_eq!(proxy.strikes(), usize::from(is_listed), "{policy}");
    }
}

#[test]
fn a_suggestion_is_near_and_fits_where_it_would_stand() {
    let sandbox = world::server().sandbox();
    for (resource, end) in [
        ("Deployment", "serve; did you mean apps/v1/deployments?\n"),
        ("deploymnets", "serve; did you mean deployments?\n"),
        ("databases", "serve\n"),
    ] {
        sandbox.write("policy.json", cel_policy("apps", resource));
        let run = scan(&sandbox, "policy.json");
        assert!(run.stderr.contains(end), "{run}");
    }
}

#[test]
fn what_is_never_stored_gets_a_notice() {
    assert_notice(
        &run(&["TokenReview"], ""),
        "matches TokenReview, which exists only during admission",
    );
    assert_notice(&run(&["Pod/exec"], ""), "admission");
}

#[test]
fn a_server_without_aggregated_discovery_gives_the_same_results() {
    let kinds = ["Gadget", "Widget", "Pod", "Event"];
    let proxy = Proxy::start(
        world::server(),
        [
            Action::Status(500).on("/south.test/v1").times(2),
            Action::plain_discovery().on(""),
        ],
    );
    let plain = scan(&judging(proxy.sandbox(), &kinds), "policy.json -n team");
    let aggregated = run(&kinds, "-n team");
    assert_eq!(
        (plain.code, results(&plain), api_versions(&plain)),
        (1, results(&aggregated), api_versions(&aggregated))
    );
    assert_eq!(proxy.requests_to("/apis/south.test/v1").len(), 3);
}

#[test]
fn an_unavailable_group_is_a_gap_only_if_a_rule_could_match_it() {
    let server = ApiServer::start();
    let mut service = object(
        "apiregistration.k8s.io/v1",
        "APIService",
        "",
        "v1.broken.test",
    );
    service["spec"] = json!({
        "group": "broken.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": "default", "name": "absent"},
    });
    server.create(&service);
    server.await_discovery("broken.test", "v1", |version| {
        version["freshness"] == "Stale"
    });
    server.create(&object("v1", "ConfigMap", "default", "settings"));
    let plain = Proxy::start(&server, [Action::plain_discovery().on("")]);
    for sandbox in [server.sandbox(), plain.sandbox()] {
        let run = |kind: &str| {
            let policy = policy("labelled", &["ConfigMap", kind]).to_string();
            sandbox.write("policy.json", policy);
            scan(&sandbox, "policy.json -n default --retry-timeout 1s")
        };
        let unrelated = run("Pod");
        assert_eq!((unrelated.code, unrelated.stderr.as_str()), (1, ""));
        for kind in ["broken.test/v1/Thing", "Conf*", "Deploymnet"] {
            let run = run(kind);
            assert_one_gap(&run, "the API group broken.test/v1 is unavailable");
            assert_eq!(objects(&run), ["ConfigMap default/settings"]);
            let named = "policy labelled matches Deploymnet, which no available API group serves; \
                         did you mean Deployment?";
            assert_eq!(run.stderr.contains(named), kind == "Deploymnet", "{run}");
        }
    }
}

#[test]
fn an_object_that_is_nested_too_deeply_does_not_hide_its_neighbours() {
    let server = ApiServer::shared();
    server.create_namespace("deep", json!({}));
    server.define("deep.test", "Nest", &["v1"], true);
    for name in ["a", "b", "c"] {
        let depth = if name == "b" { 200 } else { 1 };
        let mut nest = object("deep.test/v1", "Nest", "deep", name);
        nest["spec"] = (0..depth).fold(json!(1), |inner, _| json!([inner]));
        let mut request = Request::new("POST", "/apis/deep.test/v1/namespaces/deep/nests");
        request.body = nest.to_string().into();
        assert_eq!(server.forward(&request).status, 201);
    }
    let mut reads_spec = crate::support::policy("nested", &["Nest"]);
    reads_spec["spec"]["rules"][0]["validate"]["pattern"] = json!({"spec": "*"});
    let sandbox = server.sandbox();
    let run = scan(
        sandbox.write("policy.json", reads_spec.to_string()),
        "policy.json",
    );
    assert_eq!(objects(&run), ["Nest deep/a", "Nest deep/c"]);
    assert_one_gap(&run, "Nest b cannot be read");
}
