//! The flags that override a kubeconfig, and what is said when the server says no.

use serde_json::json;

use super::connection::{SCAN, SECRET, admin, assert_refused, assert_scanned, sandbox};
use super::world::{self, judging};
use super::{assert_notice, assert_one_gap};
use crate::sandbox::Sandbox;
use crate::support::wire::Response;
use crate::support::{Action, Proxy, kubeconfig, scan};

#[test]
fn flags_alone_are_enough_to_connect() {
    let server = world::server();
    let sandbox = judging(Sandbox::new(), &["Pod"]);
    let run = |flags: &str| {
        let token = &server.admin_token;
        sandbox.run(&format!(
            "{SCAN} --server {} --token {token} {flags}",
            server.url
        ))
    };
    let authority = format!("--certificate-authority {}", server.certificate.display());
    assert_scanned(&run(&authority));
    assert_scanned(&run("--insecure-skip-tls-verify=true"));
    assert_refused(&run(""), "TLS");
    assert_refused(
        &run(&format!("{authority} --insecure-skip-tls-verify")),
        "contradict each other",
    );
}

#[test]
fn flags_override_the_kubeconfigs_user() {
    let server = world::server();
    let sandbox = sandbox(server.cluster(), json!({"tokenFile": "stale"}));
    sandbox.write(".kube/stale", SECRET);
    assert_scanned(&sandbox.run(&format!("{SCAN} --token {}", server.admin_token)));
    assert_refused(&sandbox.run(&format!("{SCAN} --token {SECRET}")), "401");
    assert_refused(
        &sandbox.run(&format!("{SCAN} --token {SECRET}\u{1}")),
        "cannot be sent in a header",
    );
    assert_refused(
        &sandbox.run(&format!("{SCAN} --token {SECRET} --all-contexts")),
        "--server and --token are for one cluster",
    );

    let mut config: serde_json::Value =
        serde_json::from_str(&kubeconfig("test", server.cluster(), json!({}))).unwrap();
    config["users"] = json!([{"name": "test", "user": {}}, {"name": "admin", "user": admin()}]);
    sandbox.write(".kube/config", config.to_string());
    assert_scanned(&sandbox.run(&format!("{SCAN} --user admin")));
    assert_refused(
        &sandbox.run(&format!("{SCAN} --user admn")),
        "the kubeconfig has no user admn; did you mean admin?",
    );
}

#[test]
fn a_user_a_group_and_a_uid_can_be_impersonated() {
    let server = world::server();
    let sandbox = sandbox(server.cluster(), admin());
    let run = |flags: &str| sandbox.run(&format!("{SCAN} {flags}"));
    assert_scanned(&run("--as bob --as-group a --as-group system:masters"));
    assert_refused(&run("--as-group system:masters"), "add --as");

    let unbound = run("--as bob");
    assert_refused(&unbound, "forbidden; bind a Role there with the rule");
    let words = r#"User "bob" cannot list resource "pods" in API group "" in the namespace "team""#;
    assert!(unbound.stderr.contains(words), "{unbound}");

    let rule = json!([{"apiGroups": [""], "resources": ["users"], "verbs": ["impersonate"]}]);
    let token = server.user("impersonator", "", rule);
    let refused = run(&format!("--token {token} --as bob --as-uid 42"));
    assert_refused(&refused, r#"cannot impersonate resource "uids""#);
    assert!(!refused.stderr.contains("with the rule"), "{refused}");
}

#[test]
fn no_rule_is_offered_unless_rbac_refused() {
    let anonymous = sandbox(world::server().cluster(), json!({})).run(SCAN);
    assert_one_gap(&anonymous, r#"User "system:anonymous" cannot get path"#);
    assert!(anonymous.stderr.contains("; log in"), "{anonymous}");

    let gateway = Action::reply(|| Response::new(403, "Your address is not on the list\n"));
    let proxy = Proxy::start(world::server(), [gateway.on("/pods")]);
    assert_one_gap(
        &judging(proxy.sandbox(), &["Pod"]).run(SCAN),
        "forbidden: Your address is not on the list; ask the cluster's administrator",
    );
}

#[test]
fn each_warning_of_the_server_is_shown_once() {
    let sandbox = judging(world::server().sandbox(), &["Endpoints"]);
    let run = scan(&sandbox, "policy.json -n team,team-a,default");
    assert_notice(&run, "the API server warns: v1 Endpoints is deprecated");
    assert_eq!(run.stderr.matches("warns").count(), 1, "{run}");
}
