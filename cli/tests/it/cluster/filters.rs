//! Choosing objects by namespace, name and label.

use serde_json::json;

use super::world::{self, judging};
use super::{assert_notice, assert_one_gap};
use crate::sandbox::{Run, Sandbox};
use crate::support::{Action, Proxy, objects, pod, policy, scan};

const TEAMS: [&str; 3] = ["Pod team-a/api", "Pod team/a-api", "Pod team/db"];

fn run_in(sandbox: Sandbox, filters: &str) -> Run {
    scan(
        &judging(sandbox, &["Pod", "Node"]),
        &format!("policy.json {filters}"),
    )
}

fn run(filters: &str) -> Run {
    run_in(world::server().sandbox(), filters)
}

#[track_caller]
fn assert_selects(filters: &str, expected: &[&str]) {
    let run = run(filters);
    assert!(run.code < 2, "{filters}\n{run}");
    assert_eq!(objects(&run), expected, "{filters}");
}

#[test]
fn without_a_filter_everything_is_scanned_whatever_the_contexts_namespace() {
    let demo = [
        "Node worker",
        "Pod default/metrics",
        "Pod default/nginx",
        "Pod default/nginx-valid",
        "Pod staging/nginx",
    ];
    for filters in [
        "",
        "-A",
        "-A --cluster-wide-resources",
        "--batch-size 1 --concurrent 1",
        "--namespace=",
    ] {
        assert_selects(filters, &[&demo[..], &TEAMS].concat());
    }
}

#[test]
fn namespaces_are_chosen_by_name_list_or_glob() {
    assert_selects("-n team", &TEAMS[1..]);
    assert_selects("-n team-a", &TEAMS[..1]);
    assert_selects("-n team-empty", &[]);
    assert_selects("-n team-e*", &[]);
    for filters in [
        "-n team,team-a",
        "-n team-a -n team -n team",
        "-n team*",
        "-n te?m,team-*,team",
    ] {
        assert_selects(filters, &TEAMS);
    }
}

#[test]
fn namespaces_are_excluded_by_name_or_glob() {
    assert_selects(
        "--exclude-namespace default,staging,nowhere",
        &[&["Node worker"][..], &TEAMS].concat(),
    );
    assert_selects(
        "--exclude-namespace team*,default",
        &["Node worker", "Pod staging/nginx"],
    );
    assert_selects("-n team* --exclude-namespace team", &TEAMS[..1]);
    assert_selects("-n team --exclude-namespace team", &[]);
}

#[test]
fn cluster_scoped_kinds_come_alone_or_beside_namespaces() {
    assert_selects("--cluster-wide-resources", &["Node worker"]);
    assert_selects(
        "--cluster-wide-resources -n team-a",
        &["Node worker", "Pod team-a/api"],
    );
    assert_notice(
        &run("--cluster-wide-resources --kind Pod"),
        "--cluster-wide-resources alone leaves out Pod",
    );
}

#[test]
fn names_are_exact_unless_they_are_globs() {
    assert_selects("-r api", &["Pod team-a/api"]);
    assert_selects("-r nginx", &["Pod default/nginx", "Pod staging/nginx"]);
    assert_selects("-r *api", &TEAMS[..2]);
    assert_selects(
        "-r api,worker -r db",
        &["Node worker", "Pod team-a/api", "Pod team/db"],
    );
    assert_selects("-r db,d*b", &["Pod team/db"]);
}

#[test]
fn a_name_can_carry_its_kind() {
    let sandbox = judging(world::server().sandbox(), &["Pod", "ConfigMap"]);
    let selected =
        |names: &str| objects(&scan(&sandbox, &format!("policy.json -n team -r {names}")));
    assert_eq!(selected("db"), ["ConfigMap team/db", "Pod team/db"]);
    assert_eq!(selected("cm/db"), ["ConfigMap team/db"]);
    assert_eq!(
        selected("v1/Pod/a-*,configmaps/db"),
        ["ConfigMap team/db", "Pod team/a-api"]
    );
}

#[test]
fn one_selector_is_an_and_and_several_are_an_or() {
    assert_selects("-l tier=web", &TEAMS[..2]);
    assert_selects("-l tier=web,!ok", &TEAMS[..1]);
    assert_selects("-l tier=db -l ok -l ok=yes", &TEAMS[1..]);
    let refused = run("-l tier=*");
    assert!(
        refused.code == 2 && refused.stderr.contains("cannot read `tier=*`"),
        "{refused}"
    );
}

#[test]
fn filters_combine_with_and() {
    assert_selects(
        "-n team* -l tier=web --kind po -r a*i --exclude-namespace team-a",
        &["Pod team/a-api"],
    );
    assert_selects("-n team,staging -r nginx", &["Pod staging/nginx"]);
    assert_selects("-n default -l tier", &[]);
}

#[test]
fn what_is_named_and_missing_is_a_gap_and_the_rest_is_reported() {
    for (filters, gap) in [
        (
            "-n team-a,stagign",
            "namespace stagign does not exist; did you mean staging?",
        ),
        ("-n team-a,../x", "namespace ../x does not exist"),
        ("-n team-a,prod-*", "no namespace matches prod-*"),
        (
            "-n team-a --kind Pod,Nod",
            "the cluster serves no kind Nod; did you mean Node?",
        ),
        ("-r api,apo", "is named apo"),
        ("-r api,x*", "is named x*"),
        ("-n team-a -r api,db", "is named db"),
        ("-r api,Pood/db", "the cluster serves no kind Pood"),
    ] {
        let run = run(filters);
        assert_one_gap(&run, gap);
        assert_eq!(objects(&run), ["Pod team-a/api"], "{filters}");
    }
}

#[test]
fn a_manifest_is_judged_instead_of_the_clusters_objects() {
    let sandbox = world::server().sandbox();
    sandbox.write("draft.json", pod("team", "draft", json!({})).to_string());
    assert_eq!(
        objects(&run_in(sandbox, "-r draft.json")),
        ["Pod team/draft"]
    );
}

#[test]
fn the_server_filters_and_no_other_objects_are_asked_for() {
    let sent = |filters: &str| {
        let proxy = Proxy::start(world::server(), []);
        run_in(proxy.sandbox(), filters);
        let mut targets: Vec<_> = proxy
            .requests()
            .iter()
            .map(|request| request.target())
            .collect();
        targets.retain(|target| target.starts_with("/api/v1/"));
        targets
    };
    assert_eq!(
        sent("-n team -l tier=db -r db"),
        [
            "/api/v1/namespaces/team/pods?limit=500&labelSelector=tier%3Ddb&fieldSelector=metadata.name%3Ddb"
        ]
    );
    assert_eq!(
        sent("--kind Pod --exclude-namespace team"),
        ["/api/v1/pods?limit=500&fieldSelector=metadata.namespace%21%3Dteam"]
    );
}

#[test]
fn a_namespaced_policy_lists_only_its_namespace() {
    let mut local = policy("local", &["Pod", "Node"]);
    local["kind"] = json!("Policy");
    local["metadata"]["namespace"] = json!("team-a");
    let proxy = Proxy::start(world::server(), []);
    let sandbox = proxy.sandbox();
    sandbox.write("local.json", local.to_string());
    assert_eq!(objects(&scan(&sandbox, "local.json")), ["Pod team-a/api"]);
    assert_eq!(objects(&scan(&sandbox, "local.json -n team")), [""; 0]);
    let lists = proxy
        .requests()
        .into_iter()
        .filter(|request| request.parameter("limit").is_some());
    assert_eq!(
        lists.map(|request| request.path).collect::<Vec<_>>(),
        ["/api/v1/namespaces/team-a/pods"]
    );
}

#[test]
fn a_role_in_one_namespace_is_enough_to_scan_it() {
    let server = world::server();
    let token = server.user(
        "developer",
        "team",
        json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]),
    );
    let run = |filters: &str| run_in(server.sandbox_as(&token), filters);
    let own = run("-n team");
    assert_eq!(
        (own.code, objects(&own)),
        (1, vec![TEAMS[1].into(), TEAMS[2].into()])
    );
    assert_eq!(
        run("-n team -l tier=none").code,
        0,
        "being forbidden to read the Namespace is no gap"
    );

    let wider = run("-n team,team-a");
    assert_eq!(objects(&wider), objects(&own));
    assert_one_gap(
        &wider,
        r#"cannot list pods in namespace team-a: forbidden; bind a Role there with the rule {apiGroups: [""], resources: ["pods"], verbs: ["list"]}"#,
    );
    assert_one_gap(
        &run("--kind Node"),
        r#"bind a ClusterRole with the rule {apiGroups: [""], resources: ["nodes"]"#,
    );
}

#[test]
fn a_glob_needs_no_right_to_list_namespaces() {
    let server = world::server();
    let token = server.user(
        "auditor",
        "",
        json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]),
    );
    let run = run_in(server.sandbox_as(&token), "-n team*,prod-*");
    assert_eq!(objects(&run), TEAMS);
    assert_one_gap(&run, "no namespace matches prod-*");
}

#[test]
fn a_glob_takes_one_list_unless_that_is_forbidden_or_long() {
    let of_each = [
        "namespaces/team-a",
        "namespaces/team-empty",
        "namespaces/team",
    ];
    let forbidden = Action::Status(403).on("/v1/pods");
    for (faults, flags, expected) in [
        (vec![], "", &[][..]),
        (vec![forbidden], "", &of_each),
        (vec![], "--batch-size 2", &of_each),
    ] {
        let proxy = Proxy::start(world::server(), faults);
        let run = run_in(proxy.sandbox(), &format!("-n team* --concurrent 1 {flags}"));
        assert_eq!(
            (run.code, objects(&run)),
            (1, TEAMS.map(String::from).into())
        );
        let requests = proxy.requests_to("/pods");
        let scopes = requests
            .iter()
            .filter_map(|request| request.path.strip_prefix("/api/v1/")?.strip_suffix("/pods"));
        assert_eq!(scopes.collect::<Vec<_>>(), expected, "{flags}");
    }
}
