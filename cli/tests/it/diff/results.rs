//! Differences in results, how policies pair, and the forms of output.

use insta::assert_snapshot;
use serde_json::json;

use super::{cel, changes, classic, diff, sandbox};

const HAS_TEAM: &str = "object.metadata.?labels.?team.orValue('') != ''";

#[test]
fn what_starts_and_stops_failing_is_listed_in_every_format() {
    let sandbox = sandbox(
        &[classic("labels", "team", "Audit")],
        &[classic("labels", "owner", "Enforce")],
    );
    assert_snapshot!(sandbox.run("diff old.yaml new.yaml -r pods.yaml"), @r"
    exit 1
    --- stdout
    labels: newly failing (1)
      shop/Pod/team (pods.yaml, would be refused)
        old: pass: validation rule 'label' passed.
        new: fail: validation error: set owner. rule label failed at path /metadata/labels/owner/

    labels: no longer failing (1)
      shop/Pod/owner (pods.yaml)
        old: fail: validation error: set team. rule label failed at path /metadata/labels/team/
        new: pass: validation rule 'label' passed.

    On 3 object(s), by policy and top owner: 1 newly failing, 1 no longer failing.
    ");
    assert_snapshot!(sandbox.run("diff old.yaml new.yaml -r pods.yaml --output-format markdown"), @r"
    exit 1
    --- stdout
    ## Policy diff

    On 3 object(s), by policy and top owner: 1 newly failing, 1 no longer failing.

    ### labels: newly failing (1)

    | Top owner | Old | New | Remarks |
    |---|---|---|---|
    | shop/Pod/team | pass: validation rule 'label' passed. | fail: validation error: set owner. rule label failed at path /metadata/labels/owner/ | pods.yaml, would be refused |

    ### labels: no longer failing (1)

    | Top owner | Old | New | Remarks |
    |---|---|---|---|
    | shop/Pod/owner | fail: validation error: set team. rule label failed at path /metadata/labels/team/ | pass: validation rule 'label' passed. | pods.yaml |
    ");
    assert_snapshot!(diff(&sandbox, ""), @r#"
    exit 1
    --- stdout
    {
      "complete": true,
      "gaps": [],
      "objects": 3,
      "differences": [
        {
          "policy": "labels",
          "change": "newly-failing",
          "old": {
            "result": "pass",
            "message": "validation rule 'label' passed."
          },
          "new": {
            "result": "fail",
            "message": "validation error: set owner. rule label failed at path /metadata/labels/owner/"
          },
          "owner": {
            "namespace": "shop",
            "kind": "Pod",
            "name": "team",
            "apiVersion": "v1"
          },
          "objects": 1,
          "file": "pods.yaml",
          "refused": true
        },
        {
          "policy": "labels",
          "change": "no-longer-failing",
          "old": {
            "result": "fail",
            "message": "validation error: set team. rule label failed at path /metadata/labels/team/"
          },
          "new": {
            "result": "pass",
            "message": "validation rule 'label' passed."
          },
          "owner": {
            "namespace": "shop",
            "kind": "Pod",
            "name": "owner",
            "apiVersion": "v1"
          },
          "objects": 1,
          "file": "pods.yaml",
          "refused": false
        }
      ]
    }
    "#);
}

#[test]
fn a_set_does_not_differ_from_itself() {
    let run = sandbox(&[], &[]).run("diff builtin:restricted builtin:restricted -r pods.yaml");
    assert_eq!(
        (run.code, run.stdout.as_str()),
        (0, "No difference on 3 object(s).\n"),
        "{run}"
    );
}

#[test]
fn policies_pair_by_name_by_annotation_or_as_what_is_left() {
    let old = [
        classic("labels", "team", "Audit"),
        classic("owners", "owner", "Audit"),
    ];
    let mut converted = cel("labels-in-cel", HAS_TEAM);
    converted["metadata"]["annotations"] = json!({"kyverno-rs/converted-from": "labels"});
    for successor in [
        cel("labels", HAS_TEAM),
        converted.clone(),
        cel("renamed", HAS_TEAM),
    ] {
        let run = diff(&sandbox(&old, &[old[1].clone(), successor]), "");
        assert_eq!((run.code, changes(&run)), (0, vec![]), "{run}");
    }
    // The annotation keeps a converted policy out of what is left, where its failure would hide another.
    let run = diff(
        &sandbox(&old[..1], &[converted, cel("added", HAS_TEAM)]),
        "",
    );
    assert_eq!(changes(&run), ["added newly-failing owner"]);
}

#[test]
fn a_removed_policy_leaves_objects_unchecked_and_an_added_one_counts_only_where_it_fails() {
    let one = [classic("labels", "team", "Audit")];
    let two = [one[0].clone(), classic("owners", "owner", "Audit")];
    let unchecked =
        ["both", "owner", "team"].map(|name| format!("owners no-longer-checked {name}"));
    assert_eq!(changes(&diff(&sandbox(&two, &one), "")), unchecked);
    assert_eq!(
        changes(&diff(&sandbox(&one, &two), "")),
        ["owners newly-failing team"]
    );
    assert_eq!(diff(&sandbox(&one, &two), "--policy owners").code, 1);
    assert_eq!(diff(&sandbox(&one, &two), "--policy labels").code, 0);
    assert_eq!(diff(&sandbox(&one, &two), "--policy absent").code, 2);
}

#[test]
fn errors_come_and_go() {
    let guarded = [cel("labels", HAS_TEAM)];
    let unguarded = [cel("labels", "object.metadata.labels.team != ''")];
    assert_eq!(
        changes(&diff(&sandbox(&guarded, &unguarded), "")),
        ["labels new-error owner"]
    );
    assert_eq!(
        changes(&diff(&sandbox(&unguarded, &guarded), "")),
        ["labels error-gone owner"]
    );
}

#[test]
fn an_error_on_both_sides_hides_no_failure() {
    let with_error = |label: &str| {
        let mut policy = classic("labels", label, "Audit");
        let errs = json!({
            "name": "errs", "match": {"resources": {"kinds": ["Pod"]}},
            "validate": {"pattern": {"metadata": {"name": "{{ request.object.absent }}"}}},
        });
        policy["spec"]["rules"]
            .as_array_mut()
            .unwrap()
            .insert(0, errs);
        [policy]
    };
    let changed = diff(&sandbox(&with_error("team"), &with_error("owner")), "");
    assert_eq!(
        changes(&changed),
        [
            "labels newly-failing team",
            "labels no-longer-failing owner"
        ]
    );
    assert_eq!(changed.json()["differences"][0]["new"]["result"], "fail");
    let same = sandbox(&with_error("team"), &with_error("team"));
    assert_eq!(diff(&same, "").code, 0);
    assert_eq!(
        changes(&diff(&same, "--enforce labels")),
        ["labels newly-enforced owner refused"]
    );
}

#[test]
fn enforce_previews_the_switch_and_respects_overrides() {
    let mut overridden = classic("lenient", "team", "Audit");
    overridden["spec"]["rules"][0]["validate"]["failureActionOverrides"] =
        json!([{"action": "Audit", "namespaces": ["shop"]}]);
    let sandbox = sandbox(
        &[
            classic("labels", "team", "Audit"),
            cel("lax", HAS_TEAM),
            overridden,
        ],
        &[],
    );
    let run = sandbox.run("diff old.yaml --enforce l* -r pods.yaml --output-format json");
    assert_eq!(
        changes(&run),
        [
            "labels newly-enforced owner refused",
            "lax newly-enforced owner refused"
        ]
    );

    let misspelt = sandbox.run("diff old.yaml --enforce lables -r pods.yaml");
    assert_eq!(misspelt.code, 2);
    assert!(
        misspelt
            .stderr
            .contains("--enforce lables; did you mean labels?"),
        "{misspelt}"
    );
}

#[test]
fn what_cannot_be_compared_is_no_agreement() {
    let sandbox = sandbox(&[classic("labels", "team", "Audit")], &[]);
    let empty_side = diff(&sandbox, "");
    assert_eq!(
        (empty_side.code, &empty_side.json()["complete"]),
        (2, &json!(false))
    );
    assert!(
        empty_side
            .stderr
            .contains("no policy was loaded from new.yaml"),
        "{empty_side}"
    );
    for (arguments, cause) in [
        ("old.yaml", "<NEW>"),
        ("installed old.yaml", "needs --cluster"),
    ] {
        let run = sandbox.run(&format!("diff {arguments} -r pods.yaml"));
        assert!(run.code == 2 && run.stderr.contains(cause), "{run}");
    }
}
