use insta::assert_snapshot;

use super::{POLICIES, object, sandbox, stream, workload};
use crate::sandbox::{Run, Sandbox};
use crate::support::results;

pub const VERSION_1: &str = include_str!("baseline-v1.yaml");
pub const TAGS: &str = "apply policies.yaml --policy tags -r app.yaml";

/// Such as `0 new, 1 known, 0 fixed, 0 not checked`.
pub fn standing(run: &Run) -> String {
    let shown = run.to_string();
    shown
        .lines()
        .find_map(|line| line.strip_prefix("baseline, by rule and top owner: "))
        .expect(&shown)
        .into()
}

fn recorded() -> Sandbox {
    let sandbox = sandbox(&workload("prod", "web", "1", "web"));
    assert_eq!(
        sandbox
            .run("apply policies.yaml -r app.yaml --write-baseline known.yaml")
            .code,
        1
    );
    sandbox
}

#[test]
fn a_rollout_brings_up_nothing_new() {
    let sandbox = recorded();
    assert_snapshot!(sandbox.read("known.yaml"), @r#"
    # Known failures, for `kyverno apply --baseline`. Written by `kyverno apply --write-baseline`.
    version: 2
    failures:
    - {namespace: prod, owner: Deployment.apps/web, policy: tags, rule: tag, fields: ["spec.containers[app].image"], files: [app.yaml]}
    - {namespace: prod, owner: Deployment.apps/web, policy: team, rule: team, fields: [metadata.labels.team], files: [app.yaml]}
    - {namespace: prod, owner: Deployment.apps/web, policy: tier, rule: tier, fields: [metadata.labels.tier], files: [app.yaml]}
    "#);
    sandbox.write("app.yaml", stream(&workload("prod", "web", "2", "web")));
    assert_snapshot!(sandbox.run("apply policies.yaml -r app.yaml --baseline known.yaml"), @r"
    exit 0
    --- stdout

    Applying 9 policy rule(s) to 4 resource(s)...

    pass: 0, fail: 0, warn: 0, error: 0, skip: 0 
    baseline, by rule and top owner: 0 new, 3 known, 0 fixed, 0 not checked
    ");
}

#[test]
fn version_1_is_read_and_only_new_failures_show_in_any_format() {
    let sandbox = sandbox(
        &[
            workload("prod", "web", "1", "web"),
            vec![object("prod", "Pod", "fresh", "x", None)],
        ]
        .concat(),
    );
    sandbox.write("known.yaml", VERSION_1);
    assert_snapshot!(sandbox.run(&format!("{TAGS} --baseline known.yaml")), @r"
    exit 1
    --- stdout

    Applying 3 policy rule(s) to 5 resource(s)...
    policy tags -> resource prod/Pod/fresh failed:
    1 - tag validation error: pin it. rule tag failed at path /spec/containers/0/image/


    pass: 0, fail: 1, warn: 0, error: 0, skip: 0 
    baseline, by rule and top owner: 1 new, 1 known, 1 fixed, 1 not checked
    --- stderr
    notice: fixed since the baseline: tags/tag on prod/Pod/old
    ");
    for format in ["json", "yaml", "sarif", "junit", "csv", "markdown"] {
        let run = sandbox.run(&format!("{TAGS} --baseline known.yaml --report {format}"));
        assert!(
            run.code == 1 && run.stdout.contains("fresh") && !run.stdout.contains("web-1"),
            "{run}"
        );
        assert_eq!(standing(&run), "1 new, 1 known, 1 fixed, 1 not checked");
        assert!(run.stdout.contains("1 known"), "{run}");
    }
    let folded = sandbox.run(&format!(
        "{TAGS} --baseline known.yaml --by-owner --report json"
    ));
    assert_eq!(results(&folded), ["fail tags/tag Pod prod/fresh"]);
}

#[test]
fn what_was_not_checked_is_neither_fixed_nor_dropped() {
    let sandbox = recorded();
    let before = sandbox.read("known.yaml");
    sandbox.write(
        "other.yaml",
        stream(&[object("prod", "Pod", "other", "a:1", None)]),
    );
    let erring = POLICIES.replace(r#"image: "*:*""#, r#"image: "{{ request.object.absent }}""#);
    sandbox
        .write("erring.yaml", erring)
        .write("app.yaml", stream(&workload("prod", "web", "2", "web:2")));
    for scan in [
        "policies.yaml --policy tags -r other.yaml",
        "erring.yaml --policy tags -r app.yaml",
    ] {
        let run = sandbox.run(&format!(
            "apply {scan} --baseline known.yaml --write-baseline known.yaml"
        ));
        assert_eq!(standing(&run), "0 new, 0 known, 0 fixed, 3 not checked");
        assert_eq!(sandbox.read("known.yaml"), before);
    }
    let run = sandbox.run(&format!(
        "{TAGS} --baseline known.yaml --write-baseline known.yaml"
    ));
    assert_eq!(standing(&run), "0 new, 0 known, 1 fixed, 2 not checked");
    let kept: Vec<_> = before
        .lines()
        .filter(|line| !line.contains("tags"))
        .collect();
    assert_eq!(sandbox.read("known.yaml").lines().collect::<Vec<_>>(), kept);
}

#[test]
fn a_file_that_has_left_a_scanned_folder_is_fixed() {
    let sandbox = sandbox(&[]);
    sandbox.write(
        "apps/bad.yaml",
        stream(&[object("prod", "Pod", "no", "a", None)]),
    );
    sandbox.write(
        "apps/good.yaml",
        stream(&[object("prod", "Pod", "good", "a:1", None)]),
    );
    sandbox.run("apply policies.yaml --policy tags -r ./apps --write-baseline known.yaml");
    let scan = |path| {
        standing(&sandbox.run(&format!(
            "apply policies.yaml --policy tags -r {path} --baseline known.yaml"
        )))
    };
    assert_eq!(scan("apps"), "0 new, 1 known, 0 fixed, 0 not checked");
    std::fs::remove_file(sandbox.path("apps/bad.yaml")).unwrap();
    assert_eq!(
        scan("apps/good.yaml"),
        "0 new, 0 known, 0 fixed, 1 not checked"
    );
    assert_eq!(scan("apps/"), "0 new, 0 known, 1 fixed, 0 not checked");
}

#[test]
fn an_incomplete_scan_leaves_the_baseline_alone() {
    let sandbox = recorded();
    let before = sandbox.read("known.yaml");
    sandbox.write("app.yaml", stream(&workload("prod", "web", "2", "web:2")));
    let run = sandbox.run(&format!(
        "{TAGS},absent.yaml --baseline known.yaml --write-baseline known.yaml"
    ));
    assert_eq!(
        (run.code, standing(&run).as_str()),
        (2, "0 new, 0 known, 0 fixed, 3 not checked")
    );
    assert!(run.stderr.contains("known.yaml was not written"), "{run}");
    assert_eq!(sandbox.read("known.yaml"), before);
}

#[test]
fn a_file_that_is_no_baseline_of_ours_is_refused() {
    let sandbox = sandbox(&workload("prod", "web", "1", "web"));
    sandbox
        .write("newer.yaml", "version: 3\nentries: {}\n")
        .write("empty.yaml", "");
    sandbox.write(
        "misspelt.yaml",
        "version: 1\nfailures:\n- {owner: Pod/a, polcy: b}\n",
    );
    let flags = [
        "--baseline newer.yaml",
        "--write-baseline newer.yaml",
        "--baseline empty.yaml",
        "--baseline absent.yaml",
        "--baseline misspelt.yaml",
        "--write-baseline policies.yaml",
    ];
    let runs = flags.map(|flags| sandbox.run(&format!("{TAGS} {flags}")));
    assert!(
        runs.iter()
            .all(|run| run.code == 2 && run.stdout.is_empty())
    );
    assert_snapshot!(runs.map(|run| run.stderr).concat(), @r"
    error: newer.yaml is a baseline of version 3, and this program reads up to version 2; upgrade it
    error: newer.yaml is a baseline of version 3, and this program reads up to version 2; upgrade it
    error: empty.yaml is empty; write a baseline with --write-baseline
    error: there is no baseline absent.yaml; make it with --write-baseline absent.yaml
    error: misspelt.yaml:3:18: failures[0]: unknown field `polcy`, expected one of `cluster`, `rendered`, `namespace`, `owner`, `policy`, `rule`, `fields`, `below`, `kinds`, `files`, `reason`, `expires`
      3 | - {owner: Pod/a, polcy: b}
        |                  ^
    error: policies.yaml is not a baseline: it lacks `version: 2`
    ");
    assert_eq!(sandbox.read("policies.yaml"), POLICIES);
}

#[test]
fn entries_that_name_a_cluster_do_not_excuse_a_scan_that_names_none() {
    let sandbox = recorded();
    sandbox.write(
        "known.yaml",
        sandbox
            .read("known.yaml")
            .replace("- {", "- {cluster: east, "),
    );
    let run = sandbox.run(&format!("{TAGS} --baseline known.yaml"));
    assert_eq!(standing(&run), "1 new, 0 known, 0 fixed, 3 not checked");
    assert!(
        run.stderr.contains("no entry of the baseline applies"),
        "{run}"
    );
}
