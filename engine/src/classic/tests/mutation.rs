//! Mutate rules: loops, cascades, autogen and targets.

use super::store::Store;
use super::{POD, Trial, compile, judge, policy};
use crate::{Effect, LookupError, Verdict};

/// The verdict, with the field `out` of what the rule patched.
fn show(verdict: &Verdict<'_>) -> String {
    match verdict.effects {
        [Effect::Patch { after, .. } | Effect::PatchTarget { after, .. }] => {
            format!("{}: {}", verdict.message, after.at(&["out"]))
        }
        _ => format!("{:?}: {}", verdict.outcome, verdict.message),
    }
}

/// A policy with a rule for each of `rules`.
fn cascade(rules: &[&str]) -> String {
    let named = rules.iter().enumerate().map(|(at, rule)| {
        format!("{{name: r{at}, match: {{resources: {{kinds: [Pod]}}}}, {rule}}}")
    });
    let rules = named.collect::<Vec<_>>().join(", ");
    format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, spec: {{rules: [{rules}]}}}}"
    )
}

/// What the last of `rules` says of `POD`.
fn last_of(rules: &[&str]) -> String {
    let lines = Trial {
        show,
        ..Trial::default()
    }
    .run(&[&cascade(rules)], POD);
    lines
        .lines()
        .last()
        .unwrap()
        .replace("mutated Pod/web in namespace shop: ", "")
}

const CONTAINERS: &str = "list: request.object.spec.containers";

#[test]
fn a_merge_loops_backwards_and_a_json_patch_forwards() {
    let merge = "patchStrategicMerge: {out: '{{element.name}}{{elementIndex}}'}";
    let append = "patchesJson6902: '- {op: add, path: /out/-, value: {{element.name}} }'";
    for (fields, expected) in [
        (merge.to_owned(), r#""a0""#),
        (format!("order: Ascending, {merge}"), r#""b1""#),
        (append.to_owned(), r#"["a","b"]"#),
        (format!("order: Descending, {append}"), r#"["b","a"]"#),
        (
            format!(
                "preconditions: [{{key: '{{{{element.name}}}}', operator: Equals, value: z}}], {merge}"
            ),
            "Skip: 0 elements processed",
        ),
        (
            format!(
                "foreach: [{{{CONTAINERS}, {}}}]",
                append.replace("{{e", "{{element0.name}}{{e")
            ),
            r#"["aa","ab","ba","bb"]"#,
        ),
    ] {
        assert_eq!(
            last_of(&[&format!(
                "mutate: {{foreach: [{{{CONTAINERS}, {fields}}}]}}"
            )]),
            expected
        );
    }
}

#[test]
fn a_loop_sees_earlier_loops_except_through_context_that_is_already_loaded() {
    let rule = "context: [{name: early, variable: {jmesPath: \"request.object.x || 'old'\"}},
            {name: late, variable: {jmesPath: \"request.object.x || 'old'\"}}],
        preconditions: [{key: '{{early}}', operator: Equals, value: old}],
        mutate: {foreach: [{list: '`[1]`', patchStrategicMerge: {x: new}},
            {list: '`[1]`', patchStrategicMerge: {out: '{{request.object.x}} {{early}} {{late}}'}}]}";
    assert_eq!(last_of(&[rule]), r#""new old new""#);
}

#[test]
fn rules_cascade_but_images_stay_as_the_policy_found_them() {
    let first =
        "mutate: {patchStrategicMerge: {spec: {containers: [{name: a, image: 'mirror/{{ @ }}'}]}}}";
    let second = "mutate: {patchStrategicMerge: {out: '{{request.object.spec.containers[0].image}} {{images.containers.a.path}}'}}";
    assert_eq!(last_of(&[first, second]), r#""mirror/nginx:1 nginx""#);
    let validation = "validate: {pattern: {spec: {^(containers): [{image: 'mirror/*'}]}}}";
    assert_eq!(
        last_of(&[validation, first]),
        "Pass: validation rule 'r0' passed."
    );
}

#[test]
fn a_failed_patch_ends_the_policy_and_a_failed_precondition_does_not() {
    let unknown = "'{{request.object.nope}}'";
    let next = "mutate: {patchStrategicMerge: {out: 1}}";
    let condition = format!("{{key: {unknown}, operator: Equals, value: 1}}");
    let cause = "JMESPath query failed: Unknown key \"nope\" in path";
    let unresolved = |path| {
        format!(
            "Error: variable substitution failed: failed to resolve request.object.nope at path {path}: {cause}"
        )
    };
    assert_eq!(
        last_of(&[&format!("preconditions: [{condition}], {next}"), next]),
        "1"
    );
    assert_eq!(
        last_of(&[
            &format!("mutate: {{patchStrategicMerge: {{x: {unknown}}}}}"),
            next
        ]),
        unresolved("/mutate/patchStrategicMerge/x")
    );
    assert_eq!(
        last_of(&[&format!(
            "preconditions: {{any: [{{key: 1, operator: Equals, value: 1}}, {condition}]}}, {next}"
        )]),
        unresolved("/preconditions/any/1/key")
    );
    assert_eq!(
        last_of(&["mutate: {foreach: [{list: request.object.nope, patchStrategicMerge: {x: 1}}]}"]),
        format!("Error: failed to evaluate list request.object.nope: {cause}: {cause}")
    );
}

#[test]
fn autogen_patches_the_pod_template_by_its_merge_keys() {
    let show = |verdict: &Verdict<'_>| match verdict.effects {
        [Effect::Patch { after, .. }] => format!("{} {}", verdict.rule.name, after.at(&["spec"])),
        _ => verdict.message.to_owned(),
    };
    let rule = policy("mutate: {patchStrategicMerge: {spec: {containers: [{name: b}]}}}");
    let job = "{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: a}]}}}}}}";
    assert_eq!(
        Trial {
            show,
            ..Trial::default()
        }
        .run(&[&rule], job),
        r#"autogen-cronjob-r {"jobTemplate":{"spec":{"template":{"spec":{"containers":[{"name":"b"},{"name":"a"}]}}}}}"#
    );
}

fn targeting(target: &str) -> String {
    let patch = "{out: '{{target.data.k}} for {{request.object.metadata.name}}'}";
    format!(
        "mutate: {{targets: [{{apiVersion: v1, kind: ConfigMap, {target}}}], patchStrategicMerge: {patch}}}"
    )
}

#[test]
fn each_target_has_its_own_verdict() {
    let trial = Trial {
        show,
        lookup: &Store(None),
        ..Trial::default()
    };
    let one = r#"mutated ConfigMap/one in namespace shop: "a for web""#;
    let two = r#"mutated ConfigMap/two in namespace shop: "b for web""#;
    let abroad = r#"mutated ConfigMap/one in namespace base: "c for web""#;
    for (target, expected) in [
        ("namespace: '{{request.namespace}}', name: two", vec![two]),
        ("namespace: shop", vec![one, two]),
        ("namespace: '*', name: 'o?e'", vec![one, abroad]),
        (
            "selector: {matchLabels: {app: '{{request.object.metadata.labels.app}}'}}",
            vec![one],
        ),
        ("name: 'none*'", vec![]),
        ("namespace: shop, name: none", vec!["Error: : not found"]),
        (
            "namespace: shop, context: [{name: k, variable: {jmesPath: target.data.k}}],
                preconditions: [{key: '{{k}}', operator: Equals, value: b}]",
            vec!["Skip: preconditions not met", two],
        ),
    ] {
        assert_eq!(
            trial.run(&[&policy(&targeting(target))], POD),
            expected.join("\n"),
            "{target}"
        );
    }
    let namespaced = policy(&targeting("name: one")).replace(
        "ClusterPolicy, metadata: {",
        "Policy, metadata: {namespace: shop, ",
    );
    assert_eq!(trial.run(&[&namespaced], POD), one);
}

#[test]
fn targets_that_cannot_be_read_never_pass() {
    let rule = targeting("namespace: shop");
    let forbidden = Store(Some(LookupError::Unavailable("forbidden".into())));
    assert_eq!(
        Trial {
            lookup: &forbidden,
            ..Trial::default()
        }
        .run(&[&policy(&rule)], POD),
        "Unchecked: forbidden"
    );
    assert!(judge(&rule, POD).starts_with("Error: failed to load targets: there is no cluster"));
    assert!(
        judge(&rule.replace("ConfigMap", "Deployment/scale"), POD)
            .starts_with("Unchecked: a target of kind")
    );
}

#[test]
fn a_target_is_among_the_needs() {
    for (target, expected) in [
        (
            "namespace: shop, name: '{{request.name}}'",
            r#"namespace: "shop", name: "*" }]"#,
        ),
        (
            "namespace: shop, name: 'o*'",
            r#"namespace: "shop", name: "" }]"#,
        ),
        ("name: one", r#"namespace: "", name: "" }]"#),
    ] {
        let needs = format!(
            "{:?}",
            compile(&[&policy(&targeting(target))]).unwrap().rules()[0].needs
        );
        assert_eq!(
            needs,
            format!(r#"[Objects {{ api_version: "v1", resource: "ConfigMap", {expected}"#)
        );
    }
}
