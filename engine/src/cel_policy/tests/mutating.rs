use super::*;
use crate::Effect;

fn configuration(expression: &str) -> String {
    format!("{{patchType: ApplyConfiguration, applyConfiguration: {{expression: '{expression}'}}}}")
}

fn json_patch(operations: &str) -> String {
    format!("{{patchType: JSONPatch, jsonPatch: {{expression: '[{operations}]'}}}}")
}

fn mutating(constraints: &str, mutations: &[&str]) -> Bench {
    Bench::new(&[&document(
        "MutatingPolicy",
        &format!("{constraints}, mutations: [{}]", mutations.join(", ")),
    )])
}

fn pod_spec(fields: &str) -> Bench {
    mutating(
        ON_PODS,
        &[&configuration(&format!(
            "Object{{spec: Object.spec{{{fields}}}}}"
        ))],
    )
}

#[test]
fn keyed_lists_merge_in_the_order_of_server_side_apply() {
    for (patch, expected) in [
        ("new", "app log new"),
        ("new log last", "app new log last"),
        ("log new app", "log new app"),
    ] {
        let items: Vec<_> = patch
            .split(' ')
            .map(|name| format!("Object.spec.containers{{name: \"{name}\"}}"))
            .collect();
        pod_spec(&format!("containers: [{}]", items.join(", "))).inspect(POD, |evaluation| {
            let names = evaluation
                .object
                .at(&["spec", "containers"])
                .items()
                .iter()
                .map(|item| item.str_at(&["name"]));
            assert_eq!(names.collect::<Vec<_>>().join(" "), expected);
        });
    }
}

#[test]
fn a_port_is_keyed_by_its_number_and_protocol() {
    let port =
        |fields: &str| format!("Object.spec.containers.ports{{containerPort: 80, {fields}}}");
    let ports = format!(
        "{}, {}",
        port("protocol: \"TCP\", name: \"web\""),
        port("protocol: \"UDP\"")
    );
    let bench = pod_spec(&format!(
        "containers: [Object.spec.containers{{name: \"app\", ports: [{ports}]}}]"
    ));
    let expected = "[{name: app, ports: [{containerPort: 80, protocol: TCP, name: web}, {containerPort: 80, protocol: UDP}]}, {name: log}]";
    assert_eq!(
        yaml(&bench.mutated(POD, &["spec", "containers"])).value(),
        yaml(expected).value()
    );
}

#[test]
fn atomic_fields_and_duplicate_keys_are_refused() {
    let app = "Object.spec.containers{name: \"app\"}";
    for (fields, ending) in [
        (
            "nodeSelector: {\"a\": \"b\"}",
            "may not mutate atomic arrays, maps or structs: .spec.nodeSelector",
        ),
        (
            "containers: [Object.spec.containers{name: \"app\", args: [\"x\"]}]",
            "structs: .spec.containers[0].args",
        ),
        (
            &format!("containers: [{app}, {app}]"),
            ".spec.containers: duplicate entries for key [name=\"app\"]",
        ),
    ] {
        let verdict = pod_spec(fields).judge(POD);
        assert!(
            verdict.starts_with("Error [evaluation] failed to evaluate policy: ")
                && verdict.ends_with(ending),
            "{verdict}"
        );
    }
}

#[test]
fn each_mutation_sees_the_one_before_and_an_error_undoes_them_all() {
    let count =
        |key: &str| configuration(&format!("Object{{data: {{\"{key}\": variables.count}}}}"));
    let counting = format!(
        "{ON_CONFIG_MAPS}, variables: [{{name: count, expression: string(size(object.data))}}]"
    );
    assert_eq!(
        mutating(&counting, &[&count("a"), &count("b")]).mutated(CONFIG_MAP, &["data"]),
        r#"{"k":"v","a":"1","b":"2"}"#
    );
    let broken = configuration("Object{data: object.nope}");
    assert_eq!(
        mutating(&counting, &[&count("a"), &broken]).mutated(CONFIG_MAP, &["data"]),
        r#"{"k":"v"}"#
    );
}

#[test]
fn json_patches() {
    let add = r#"JSONPatch{op: "add", path: "/data/new", value: "1"}"#;
    let test =
        |value| format!(r#"JSONPatch{{op: "test", path: "/data/k", value: "{value}"}}, {add}"#);
    for (operations, outcome, data) in [
        (test("v").as_str(), "Pass", r#"{"k":"v","new":"1"}"#),
        (&test("other"), "Pass", r#"{"k":"v"}"#),
        (
            &add.replace("add", "replace"),
            "Pass",
            r#"{"k":"v","new":"1"}"#,
        ),
        (&add.replace("/new", "/no/parent"), "Error", r#"{"k":"v"}"#),
        (
            r#"JSONPatch{op: "remove", path: "/data/gone"}"#,
            "Error",
            r#"{"k":"v"}"#,
        ),
    ] {
        let bench = mutating(ON_CONFIG_MAPS, &[&json_patch(operations)]);
        assert!(bench.judge(CONFIG_MAP).starts_with(outcome), "{operations}");
        assert_eq!(bench.mutated(CONFIG_MAP, &["data"]), data, "{operations}");
    }
}

#[test]
fn autogen_reads_the_templates_labels_but_the_controllers_name() {
    let tier_and_name = "object.metadata.labels.tier + object.metadata.name";
    let mutation = configuration(&format!(
        "Object{{spec: Object.spec{{hostname: {tier_and_name}}}}}"
    ));
    let condition =
        format!("matchConditions: [{{name: a, expression: \"{tier_and_name} == 'weba'\"}}]");
    let bench = mutating(&format!("{ON_PODS}, {condition}"), &[&mutation]);
    let hostname = ["spec", "template", "spec", "hostname"];
    assert_eq!(bench.mutated(DEPLOYMENT, &hostname), "\"weba\"");
}

#[test]
fn autogen_moves_a_configuration_into_the_template() {
    let bench = pod_spec("hostname: object.spec.containers[0].name");
    assert_eq!(
        bench.mutated(DEPLOYMENT, &["spec", "template", "spec", "hostname"]),
        "\"app\""
    );
    assert_eq!(
        bench.mutated(
            CRON_JOB,
            &[
                "spec",
                "jobTemplate",
                "spec",
                "template",
                "spec",
                "hostname"
            ]
        ),
        "\"app\""
    );
    let labelling = mutating(
        ON_PODS,
        &[&configuration(
            "Object{metadata: Object.metadata{labels: {\"a\": \"b\"}}}",
        )],
    );
    assert!(
        labelling
            .judge(DEPLOYMENT)
            .contains("type mismatch: unexpected type name \"Object.metadata\"")
    );
}

#[test]
fn validation_sees_the_mutation_of_a_file_but_not_of_a_live_object() {
    let fixing = policy(
        "MutatingPolicy",
        &format!(
            "mutations: [{}]",
            configuration("Object{data: {\"owner\": \"me\"}}")
        ),
    );
    let checking = policy(
        "ValidatingPolicy",
        "validations: [{expression: has(object.data.owner), message: no owner}]",
    );
    let bench = Bench::new(&[&checking, &fixing]);
    assert_eq!(bench.judge(CONFIG_MAP), "Pass [] success\nPass [] success");
    assert_eq!(
        bench.in_mode(Mode::Live).judge(CONFIG_MAP),
        "Pass [] success\nFail [] no owner"
    );
}

#[test]
fn targets_are_changed_instead_of_the_trigger() {
    let secret = |name| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, namespace: shop}}}}")
    };
    for targets in [
        "resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [secrets], resourceNames: [one]}]",
        "expression: 'resource.Get(\"v1\", \"secrets\", object.metadata.namespace, \"one\")'",
    ] {
        let constraints = format!("{ON_CONFIG_MAPS}, targetMatchConstraints: {{{targets}}}");
        let bench = mutating(
            &constraints,
            &[&configuration("Object{type: object.metadata.name}")],
        );
        bench
            .storing(&[&secret("one"), &secret("two")])
            .inspect(CONFIG_MAP, |evaluation| {
                let [Effect::PatchTarget { after, .. }] = evaluation.verdicts[0].effects else {
                    panic!("{evaluation:?}")
                };
                assert_eq!(
                    (after.str_at(&["type"]), evaluation.object.get("type")),
                    ("one", None)
                );
            });
    }
}
