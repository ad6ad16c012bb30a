use crate::{Document, PolicySet, Reads, ResourceType};

fn compile(documents: &[&str]) -> PolicySet {
    let mut builder = PolicySet::builder();
    for text in documents {
        builder
            .add(Document::from_yaml(text).unwrap().value())
            .unwrap();
    }
    builder.build()
}

fn classic_policy(kind: &str, rule: &str) -> String {
    format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, spec: {{rules: [
          {{name: r, match: {{resources: {{kinds: [{kind}]}}}}, {rule}}}]}}}}"
    )
}

fn cel_policy(plural: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {{name: p}}, spec: {{
          matchConstraints: {{resourceRules: [
            {{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [{plural}]}}]}},
          {spec}}}}}"
    )
}

/// The fields that count whole, each with its literals.
fn whole_fields(reads: &Reads) -> Vec<String> {
    let whole = reads.fields().iter().filter(|field| field.whole);
    let with_literals = whole.map(|field| {
        let literals = field.literals.iter().map(|it| format!(" {}", it.value()));
        format!("{field}{}", literals.collect::<String>())
    });
    with_literals.collect()
}

fn classic_reads(rule: &str) -> Vec<String> {
    whole_fields(compile(&[&classic_policy("Pod", rule)]).rules()[0].reads())
}

fn cel_reads(spec: &str) -> Vec<String> {
    let set = compile(&[&cel_policy("pods", spec)]);
    whole_fields(&set.rules()[0].reads_of(&ResourceType::guess("v1", "Pod")))
}

#[test]
fn a_pattern_reads_its_leaves() {
    assert_eq!(
        classic_reads(
            "validate: {message: '{{ request.object.metadata.name }}', pattern: {
              metadata: {labels: {'app/*': '?*'}},
              spec: {=(containers): [{image: '!*:latest'}], X(hostPID): null}}}"
        ),
        [
            r#"metadata.labels.* "?*""#,
            "metadata.name",
            r#"spec.containers[].image "!*:latest""#,
            "spec.hostPID"
        ]
    );
}

#[test]
fn elements_and_context_variables_are_followed() {
    assert_eq!(
        classic_reads(
            "context: [{name: pod, variable: {jmesPath: request.object.spec}}],
            validate: {foreach: [{list: 'pod.[containers, initContainers][]', foreach: [
              {list: 'element.ports || `[]`', deny: {conditions: [
                {key: '{{ element.hostPort }}', operator: AnyIn, value: [80, '{{ element0.name }}']}]}}]}]}"
        ),
        [
            "spec.containers[].name 80",
            "spec.containers[].ports[].hostPort 80",
            "spec.initContainers[].name 80",
            "spec.initContainers[].ports[].hostPort 80"
        ]
    );
}

#[test]
fn what_cannot_be_followed_counts_whole() {
    for (key, expected) in [
        ("{{ to_string(request.object.spec) }}", "spec"),
        ("{{ request.object.spec.{{ request.operation }} }}", "spec"),
        (
            "{{ request.object.spec.containers[{{ `0` }}].image }}",
            "spec.containers[].image",
        ),
        (
            "{{ request.oldObject.spec.volumes[?hostPath] }}",
            "spec.volumes[]",
        ),
        (
            "{{ map(&name, request.object.spec.volumes) }}",
            "spec.volumes[].name",
        ),
        ("{{ to_string(@) }}", ""),
        ("{{ {{ request.operation }} }}", ""),
    ] {
        let rule =
            format!("validate: {{deny: {{conditions: [{{key: '{key}', operator: Equals}}]}}}}");
        assert_eq!(classic_reads(&rule), [expected], "{key}");
    }
    let mutation = classic_reads("mutate: {patchStrategicMerge: {spec: {hostPID: false}}}");
    assert_eq!(mutation, ["", "spec.hostPID false"]);
}

#[test]
fn a_derived_rule_reads_the_template() {
    let rule = "validate: {deny: {conditions: [{key: '{{ images.containers.*.tag }}', operator: Equals}]}}";
    let set = compile(&[&classic_policy("Pod", rule)]);
    let derived = &set.rules()[2];
    assert_eq!(derived.name, "autogen-cronjob-r");
    assert_eq!(derived.derived_from.as_deref(), Some("r"));
    let image = "spec.jobTemplate.spec.template.spec.containers[].image";
    assert!(
        whole_fields(derived.reads())
            .iter()
            .any(|field| field == image)
    );
    assert!(!derived.reads().may_read(&["spec", "containers"]));
}

#[test]
fn cel_variables_and_comprehensions_are_followed() {
    assert_eq!(
        cel_reads(
            r#"variables: [{name: all, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}],
            validations: [
              {expression: "variables.all.filter(c, has(c.resources.limits)).all(c, quantity(c.resources.limits['memory']).isLessThan(quantity('1Gi')))"},
              {expression: "cel.bind(m, object.metadata, m.labels[m.name] in ['a', 'b'])"}]"#
        ),
        [
            r#"metadata.labels.* "a" "b""#,
            "metadata.name",
            r#"spec.containers[].resources.limits.memory "1Gi""#,
            r#"spec.initContainers[].resources.limits.memory "1Gi""#
        ]
    );
}

#[test]
fn a_cel_policy_for_pods_reads_more_of_their_controllers() {
    let spec = r#"validations: [{expression: "has(object.metadata.labels.team)"}]"#;
    let set = compile(&[&cel_policy("pods", spec)]);
    let rule = &set.rules()[0];
    assert!(
        rule.reads_of(&ResourceType::guess("v1", "Pod"))
            .is_metadata_only()
    );
    assert!(!rule.reads().is_metadata_only());
    let of_deployments = rule.reads_of(&ResourceType::guess("apps/v1", "Deployment"));
    assert!(of_deployments.may_read(&["spec", "template", "metadata", "labels"]));
    assert!(!of_deployments.may_read(&["spec", "jobTemplate"]));
}

#[test]
fn a_secrets_data_is_read_only_by_what_can_reach_it() {
    for (expression, is_read) in [
        ("object.metadata.name != 'object.data'", false),
        ("object != null && object.type == 'Opaque'", false),
        ("has(object.data)", true),
        ("object.exists(key, key == 'a')", true),
        ("object[object.type] == 1", true),
        ("[object].all(o, size(o.data) > 0)", true),
        ("{'a': object}.a.data.b == ''", true),
        ("object == oldObject", true),
    ] {
        let spec = format!(r#"validations: [{{expression: "{expression}"}}]"#);
        let set = compile(&[&cel_policy("secrets", &spec)]);
        assert_eq!(
            set.rules()[0].reads().may_read(&["data"]),
            is_read,
            "{expression}"
        );
    }
}

#[test]
fn an_exception_adds_what_it_reads() {
    let policy = classic_policy("Secret", "validate: {pattern: {metadata: {name: a}}}");
    let exception =
        "{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e}, spec: {
        exceptions: [{policyName: p, ruleNames: ['*']}], match: {resources: {kinds: [Secret]}},
        conditions: {all: [{key: '{{ request.object.data.a }}', operator: Equals, value: b}]}}}";
    assert!(compile(&[&policy]).rules()[0].reads().is_metadata_only());
    assert!(
        compile(&[exception, &policy]).rules()[0]
            .reads()
            .may_read(&["data"])
    );
}

#[test]
fn variables_that_double_at_every_step_end_as_a_whole_read() {
    let mut variables = vec!["{name: v0, expression: object.spec}".to_owned()];
    for step in 1..60 {
        let last = format!("variables.v{}", step - 1);
        variables.push(format!(
            r#"{{name: v{step}, expression: "[{last}[0].a, {last}[0].b]"}}"#
        ));
    }
    let spec = format!(
        "variables: [{}], validations: [{{expression: 'true'}}]",
        variables.join(",")
    );
    assert!((1..1000).contains(&cel_reads(&spec).len()));
}
