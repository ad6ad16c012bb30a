use insta::assert_snapshot;
use serde_json::{Value, json};

use super::baseline::standing;
use super::{POLICIES, object, workload};
use crate::support::{ApiServer, Proxy, results, scan};

const TAGS: &str = "policies.yaml --policy tags";

fn populate(namespace: &str, objects: &[Value]) -> &'static ApiServer {
    let server = ApiServer::shared();
    server.create_namespace(namespace, json!({}));
    objects
        .iter()
        .for_each(|object| drop(server.create(object)));
    server
}

#[test]
fn top_owners_are_found_through_kinds_that_are_not_scanned() {
    let namespace = "triage-owners";
    ApiServer::shared().define("triage.example.com", "Stack", &["v1"], true);
    let metadata = json!({"namespace": namespace, "name": "shop"});
    let stack =
        json!({"apiVersion": "triage.example.com/v1", "kind": "Stack", "metadata": metadata});
    let database = object(namespace, "StatefulSet", "db", "db", Some(&stack));
    let cron = object(namespace, "CronJob", "backup", "tar", None);
    let job = object(namespace, "Job", "backup-1", "tar", Some(&cron));
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}});
    let pods = [
        ("db-0", &database),
        ("backup-1-a", &job),
        ("etcd-n1", &node),
    ]
    .map(|(name, owner)| object(namespace, "Pod", name, "app", Some(owner)));
    let webs = [
        workload(namespace, "web", "1", "web"),
        workload(namespace, "web", "2", "web")[..3].to_vec(),
    ]
    .concat();
    let proxy = Proxy::start(
        populate(
            namespace,
            &[webs, pods.into(), vec![stack, database, cron, job]].concat(),
        ),
        [],
    );
    let sandbox = proxy.sandbox();
    sandbox.write("policies.yaml", POLICIES);

    let run = scan(
        &sandbox,
        &format!("{TAGS} -n {namespace} --kind Pod --by-owner"),
    );
    let owners = [
        "CronJob triage-owners/backup",
        "Deployment triage-owners/web",
        "Pod triage-owners/etcd-n1",
        "Stack triage-owners/shop",
    ];
    assert_eq!(
        results(&run),
        owners.map(|owner| format!("fail tags/tag {owner}")),
        "{run}"
    );
    assert_eq!(proxy.requests_to("/replicasets").len(), 1);
    assert_snapshot!(sandbox.run(&format!("apply --cluster {TAGS} -n {namespace} --by-owner")), @r"
    exit 1
    --- stdout

    Applying 3 policy rule(s) to 13 resource(s)...
    policy tags -> resource triage-owners/CronJob/backup failed:
    1 - tag validation error: pin it. rule autogen-cronjob-tag failed at path /spec/jobTemplate/spec/template/spec/containers/0/image/
        (3 objects: CronJob, Job, Pod)

    policy tags -> resource triage-owners/Deployment/web failed:
    1 - tag validation error: pin it. rule autogen-tag failed at path /spec/template/spec/containers/0/image/
        (7 objects: Deployment, 2 × ReplicaSet, 4 × Pod)

    policy tags -> resource triage-owners/Pod/etcd-n1 failed:
    1 - tag validation error: pin it. rule tag failed at path /spec/containers/0/image/

    policy tags -> resource triage-owners/Stack/shop failed:
    1 - tag validation error: pin it. rule autogen-tag failed at path /spec/template/spec/containers/0/image/
        (2 objects: StatefulSet, Pod; shown for StatefulSet db)


    pass: 0, fail: 4, warn: 0, error: 0, skip: 0
    ");
}

#[test]
fn an_owner_that_cannot_be_read_is_a_notice_and_with_a_baseline_a_gap() {
    let namespace = "triage-forbidden";
    let server = populate(namespace, &workload(namespace, "web", "1", "web"));
    let token = server.user(
        "pods-only",
        namespace,
        json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]),
    );
    let sandbox = server.sandbox_as(&token);
    sandbox.write("policies.yaml", POLICIES);
    let apply = |flags| {
        sandbox.run(&format!(
            "apply --cluster {TAGS} -n {namespace} --kind Pod {flags}"
        ))
    };
    assert_snapshot!(apply("--by-owner"), @r#"
    exit 1
    --- stdout

    Applying 3 policy rule(s) to 2 resource(s)...
    policy tags -> resource triage-forbidden/ReplicaSet/web-1 failed:
    1 - tag validation error: pin it. rule tag failed at path /spec/containers/0/image/
        (2 objects: 2 × Pod; shown for Pod web-1-a)


    pass: 0, fail: 1, warn: 0, error: 0, skip: 0 
    --- stderr
    notice: owners of kind ReplicaSet count as top owners: cannot list replicasets.apps: forbidden; bind a ClusterRole with the rule {apiGroups: ["apps"], resources: ["replicasets"], verbs: ["list"]}
    "#);
    assert_eq!(apply("--write-baseline known.yaml").code, 2);
}

#[test]
fn only_a_scan_that_covers_a_failure_calls_it_fixed() {
    let namespace = "triage-baseline";
    populate(
        "triage-baseline-other",
        &[object("triage-baseline-other", "Pod", "fine", "a:1", None)],
    );
    let mut objects = workload(namespace, "web", "1", "web");
    objects.push(object(namespace, "Pod", "fine", "a:1", None));
    let server = populate(namespace, &objects);
    let sandbox = server.sandbox();
    sandbox.write("policies.yaml", POLICIES);
    let apply = |flags: &str| sandbox.run(&format!("apply --cluster policies.yaml {flags}"));
    let whole = "--policy tags -n triage-baseline";
    apply(&format!("{whole} --write-baseline known.yaml"));
    let before = sandbox.read("known.yaml");
    assert_snapshot!(before, @r#"
    # Known failures, for `kyverno apply --baseline`. Written by `kyverno apply --write-baseline`.
    version: 2
    failures:
    - {namespace: triage-baseline, owner: Deployment.apps/web, policy: tags, rule: tag, fields: ["spec.containers[app].image"], kinds: [Deployment.apps, Pod, ReplicaSet.apps]}
    "#);
    let pods_only = apply(&format!(
        "{whole} --kind Pod --baseline known.yaml --write-baseline known.yaml"
    ));
    assert_eq!(
        (pods_only.code, standing(&pods_only).as_str()),
        (0, "0 new, 1 known, 0 fixed, 0 not checked")
    );
    assert_eq!(sandbox.read("known.yaml"), before);

    for path in ["pods/web-1-a", "pods/web-1-b"] {
        server.delete(&format!("/api/v1/namespaces/{namespace}/{path}"));
    }
    for path in ["replicasets/web-1", "deployments/web"] {
        server.delete(&format!("/apis/apps/v1/namespaces/{namespace}/{path}"));
    }
    workload(namespace, "web", "2", "web:2")
        .iter()
        .for_each(|object| drop(server.create(object)));
    let partial = [
        "--policy tags -n triage-baseline-other",
        "--policy tags -n triage-baseline* --exclude-namespace triage-baseline",
        "--policy tags -n triage-baseline --kind Pod",
        "--policy tags -n triage-baseline -r deploy/web",
        "--policy tags -n triage-baseline -r fine",
        "--policy tags -n triage-baseline -l app=any",
        "--policy team -n triage-baseline",
        "--severity low -n triage-baseline",
    ];
    let fixed = |flags: &str| {
        standing(&apply(&format!("{flags} --baseline known.yaml")))
            .ends_with("1 fixed, 0 not checked")
    };
    partial
        .iter()
        .for_each(|flags| assert!(!fixed(flags), "{flags}"));
    assert_ne!(
        fixed(&format!("{whole} --shard 0/2")),
        fixed(&format!("{whole} --shard 1/2"))
    );
    let run = apply(&format!(
        "{whole} --baseline known.yaml --write-baseline known.yaml"
    ));
    assert_eq!(
        (run.code, standing(&run).as_str()),
        (0, "0 new, 0 known, 1 fixed, 0 not checked")
    );
    assert!(sandbox.read("known.yaml").ends_with("failures: []\n"));
}
