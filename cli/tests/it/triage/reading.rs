use insta::assert_snapshot;
use serde_json::json;

use super::{object, sandbox, workload};
use crate::sandbox::Run;
use crate::support::results;

const APPLY: &str = "apply policies.yaml -r app.yaml";

#[test]
fn policies_are_chosen_by_name_and_severity() {
    let sandbox = sandbox(&[object("prod", "Pod", "web", "web", None)]);
    let chosen = |flags: &str| {
        let run = sandbox.run(&format!("{APPLY} --report json {flags}"));
        format!(
            "{flags}: exit {} {:?}\n{}",
            run.code,
            results(&run),
            run.stderr
        )
    };
    let flags = [
        "--policy t?e*,tags",
        "--policy tags,taem",
        "--severity HIGH",
        "--severity low,none",
        "--severity info",
    ];
    assert_snapshot!(flags.map(chosen).concat(), @r#"
    --policy t?e*,tags: exit 1 ["fail tags/tag Pod prod/web", "fail tier/tier Pod prod/web"]
    --policy tags,taem: exit 2 ["fail tags/tag Pod prod/web"]
    incomplete: no policy matches --policy taem; did you mean team?
    --severity HIGH: exit 1 ["fail tags/tag Pod prod/web"]
    notice: --severity leaves out policies that have none: tier; put `none` in its list to run them
    --severity low,none: exit 1 ["fail team/team Pod prod/web", "fail tier/tier Pod prod/web"]
    --severity info: exit 2 []
    incomplete: no policy matches --severity; theirs are none, low, high
    "#);
}

#[test]
fn only_rated_failures_below_the_threshold_are_let_through() {
    let sandbox = sandbox(&[object("prod", "Pod", "web", "web", None)]);
    let status = |flags: &str| {
        let run = sandbox.run(&format!("{APPLY} --fail-on-severity {flags}"));
        format!("{flags}: exit {}\n{}", run.code, run.stderr)
    };
    let flags = [
        "high --policy tags,team",
        "critical --policy tags,team",
        "critical",
    ];
    assert_snapshot!(flags.map(status).concat(), @r"
    high --policy tags,team: exit 1
    notice: 1 failure(s) below severity high do not fail the run
    critical --policy tags,team: exit 0
    notice: 2 failure(s) below severity critical do not fail the run
    critical: exit 1
    notice: 2 failure(s) below severity critical do not fail the run
    notice: policies without a severity always fail the run: tier; annotate them with policies.kyverno.io/severity
    ");
}

#[test]
fn every_violation_is_listed() {
    let mut pod = object("prod", "Pod", "web", "web", None);
    pod["spec"]["containers"] = json!([{"name": "app", "image": "web"}, {"name": "ok", "image": "a:1"}, {"name": "proxy", "image": "envoy"}]);
    let sandbox = sandbox(&[pod]);
    let run = |flags| sandbox.run(&format!("{APPLY} --policy tags --all-violations {flags}"));
    assert_snapshot!(format!("{}{}", run(""), run("--table")), @r#"
    exit 1
    --- stdout

    Applying 3 policy rule(s) to 1 resource(s)...
    policy tags -> resource prod/Pod/web failed:
    1 - tag validation error: pin it. rule tag failed at path /spec/containers/0/image/
        - /spec/containers/0/image/ (container app): found "web", expected *:*
        - /spec/containers/2/image/ (container proxy): found "envoy", expected *:*


    pass: 0, fail: 1, warn: 0, error: 0, skip: 0 
    exit 1
    --- stdout

    Applying 3 policy rule(s) to 1 resource(s)...
    │────│────────│──────│──────────────│────────│──────────────────────────────────────────────────────────────────────────│
    │ ID │ POLICY │ RULE │ RESOURCE     │ RESULT │ REASON                                                                   │
    │────│────────│──────│──────────────│────────│──────────────────────────────────────────────────────────────────────────│
    │ 1  │ tags   │ tag  │ prod/Pod/web │ Fail   │ /spec/containers/0/image/ (container app): found "web", expected *:*     │
    │    │        │      │              │        │ /spec/containers/2/image/ (container proxy): found "envoy", expected *:* │
    │────│────────│──────│──────────────│────────│──────────────────────────────────────────────────────────────────────────│
    "#);
    assert_snapshot!(run("--report json").json()["results"][0]["properties"]["violations"].as_str().unwrap(), @r#"
    /spec/containers/0/image/ (container app): found "web", expected *:*
    /spec/containers/2/image/ (container proxy): found "envoy", expected *:*
    "#);
}

#[test]
fn violations_do_not_show_secret_data() {
    let policy = json!({
        "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "short"},
        "spec": {"rules": [{
            "name": "short", "match": {"any": [{"resources": {"kinds": ["Secret"]}}]},
            "validate": {"pattern": {"stringData": {"password": "?"}}},
        }]},
    });
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": "hunter2!"}});
    let sandbox = sandbox(&[secret]);
    sandbox.write("policies.yaml", policy.to_string());
    for flags in ["", "--table", "--report json", "--report yaml --by-owner"] {
        let shown = sandbox
            .run(&format!("{APPLY} --all-violations {flags}"))
            .to_string();
        assert!(
            shown.contains("/stringData/password/: found") && !shown.contains("hunter2"),
            "{shown}"
        );
    }
}

#[test]
fn results_fold_into_the_top_owner_and_a_drifted_pod_shows() {
    let mut objects = [
        workload("prod", "web", "1", "web"),
        workload("prod", "api", "1", "api:1"),
    ]
    .concat();
    objects[5]["spec"]["containers"][0]["image"] = "debug".into();
    objects.push(workload("prod", "lost", "1", "lost").remove(0));
    let sandbox = sandbox(&objects);
    assert_snapshot!(sandbox.run(&format!("{APPLY} --policy tags --by-owner")), @r"
    exit 1
    --- stdout

    Applying 3 policy rule(s) to 9 resource(s)...
    policy tags -> resource prod/Deployment/web failed:
    1 - tag validation error: pin it. rule autogen-tag failed at path /spec/template/spec/containers/0/image/
        (4 objects: Deployment, ReplicaSet, 2 × Pod)

    policy tags -> resource prod/Deployment/api failed:
    1 - tag validation error: pin it. rule tag failed at path /spec/containers/0/image/
        (1 object: Pod api-1-b; the Deployment itself passes)

    policy tags -> resource prod/ReplicaSet/lost-1 failed:
    1 - tag validation error: pin it. rule tag failed at path /spec/containers/0/image/
        (1 object: Pod lost-1-a)


    pass: 0, fail: 3, warn: 0, error: 0, skip: 0 
    --- stderr
    notice: some owners of kind ReplicaSet are not among the objects given, so they count as top owners
    ");

    let report = sandbox
        .run(&format!("{APPLY} --policy tags --by-owner --report json"))
        .json();
    assert_eq!(
        (
            &report["summary"]["fail"],
            report["results"].as_array().unwrap().len()
        ),
        (&json!(3), 3)
    );
    assert_eq!(report["results"][0]["properties"]["objects"], "4");
    let sarif = sandbox
        .run(&format!("{APPLY} --policy tags --by-owner --report sarif"))
        .json();
    let line = |index: usize| {
        &sarif["runs"][0]["results"][index]["locations"][0]["physicalLocation"]["region"]["startLine"]
    };
    assert_eq!([line(0), line(1), line(2)], [8, 12, 18]);
}

#[test]
fn a_name_that_autogen_cuts_short_is_still_one_rule() {
    let sandbox = sandbox(&workload("prod", "web", "1", "web"));
    let name = "tag-".repeat(14) + "end";
    sandbox.write(
        "policies.yaml",
        super::POLICIES.replace("name: tag\n", &format!("name: {name}\n")),
    );
    let run = sandbox.run(&format!("{APPLY} --policy tags --by-owner --report json"));
    assert_eq!(
        results(&run),
        [format!("fail tags/{name} Deployment prod/web")]
    );
}

#[test]
fn owners_in_a_circle_stand_alone() {
    let first = object("prod", "ReplicaSet", "first", "web", None);
    let second = object("prod", "ReplicaSet", "second", "web", Some(&first));
    let sandbox = sandbox(&[
        object("prod", "ReplicaSet", "first", "web", Some(&second)),
        second,
    ]);
    let run = sandbox.run(&format!("{APPLY} --policy tags --by-owner --report json"));
    assert_eq!(
        results(&run),
        [
            "fail tags/tag ReplicaSet prod/first",
            "fail tags/tag ReplicaSet prod/second"
        ]
    );
    assert!(run.stderr.contains("never end"), "{run}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_gets_an_overview() {
    let sandbox = sandbox(
        &[
            workload("prod", "web", "1", "web"),
            workload("dev", "api", "1", "api:1"),
        ]
        .concat(),
    );
    let command = format!(
        "{} {APPLY} --view full --remove-color 2>/dev/null",
        env!("CARGO_BIN_EXE_kyverno")
    );
    let mut script = std::process::Command::new("script");
    let screen = Run::of(
        script
            .args(["-qec", &command, "/dev/null"])
            .current_dir(sandbox.path("")),
        "",
    )
    .stdout;
    let overview = screen.rsplit_once('─').unwrap().1.replace('\r', "");
    let (before, after) = (
        overview.split_once(") in ").unwrap().0,
        overview.split_once(" s: ").unwrap().1,
    );
    assert_snapshot!(format!("{before}) in … s: {after}").trim(), @r"
    20 failures on 8 objects: 4 high, 8 low, 8 unrated

    Failing policies
      tags                          4  high     ■■■■■■■■■■
      team                          8  low      ■■■■■■■■■■■■■■■■■■■■
      tier                          8  unrated  ■■■■■■■■■■■■■■■■■■■■

    Failing namespaces
      prod                         12  4 high, 4 low, 4 unrated
      dev                           8  4 low, 4 unrated

    Failing workloads
      prod/Deployment/web           3  1 high, 1 low, 1 unrated
      prod/Deployment/web           3  1 high, 1 low, 1 unrated
      dev/Deployment/api            2  1 low, 1 unrated
      dev/Deployment/api            2  1 low, 1 unrated

    Scanned  8 objects (Pod, Deployment, ReplicaSet) in … s: complete
    Next     --view workloads       what to fix in each workload
             --policy tags          start with the worst
             --write-baseline FILE  then fail on new ones only
    ");
    assert!(!sandbox.run(APPLY).stdout.contains("Scanned"));
}

#[test]
fn denied_elements_and_cel_validations_are_violations_too() {
    let policies = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: registry}
spec:
  rules:
  - name: ours
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      message: Use our registry.
      foreach:
      - list: request.object.spec.containers
        deny: {conditions: {all: [{key: "{{ element.image }}", operator: NotEquals, value: ours/*}]}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: named}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations:
  - {expression: "object.metadata.name.size() > 5", message: too short}
  - {expression: "object.metadata.name.startsWith('x')", message: no prefix}
"#;
    let sandbox = sandbox(&[object("prod", "Pod", "web", "web", None)]);
    let run = sandbox
        .write("policies.yaml", policies)
        .run(&format!("{APPLY} --all-violations"));
    let violations: Vec<_> = run
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("    - "))
        .collect();
    let denied = r#"/spec/containers/0/ (container app): Use our registry. (found "web")"#;
    let too_short = "too short (`object.metadata.name.size() > 5` is false)";
    let no_prefix = "no prefix (`object.metadata.name.startsWith('x')` is false)";
    assert_eq!(violations, [denied, too_short, no_prefix], "{run}");
}

#[test]
fn a_literal_of_the_condition_is_never_the_value_found() {
    let sandbox = sandbox(&[object("prod", "Pod", "web", "web", None)]);
    for (key, value, shown) in [
        ("nginx", "{{ element.image }}", Some(r#"found "web""#)),
        (
            "{{ element.image || 'none' }}",
            "nginx",
            Some(r#"found "web""#),
        ),
        ("ALL", "{{ element.drop[] || '' }}", None),
        ("{{ element.absent || 'none' }}", "nginx", None),
        ("a", "b", None),
    ] {
        let condition = serde_json::json!({"key": key, "operator": "NotEquals", "value": value});
        let check = format!(
            "foreach: [{{list: request.object.spec.containers, deny: {{conditions: [{condition}]}}}}]"
        );
        let run = sandbox
            .write("policies.yaml", super::tightening::classic(&check))
            .run("apply policies.yaml -r app.yaml --all-violations");
        assert_eq!(
            (run.code, run.stdout.contains("found")),
            (1, shown.is_some()),
            "{run}"
        );
        assert!(run.stdout.contains(shown.unwrap_or_default()), "{run}");
    }
}
