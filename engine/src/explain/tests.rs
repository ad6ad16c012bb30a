use crate::{Arena, Document, PolicySet, Reason, Request, ResourceType};

const POD: &str = "
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop, labels: {team: cart}}
spec:
  containers:
  - {name: app, image: 'app:1', ports: [{containerPort: 80}]}
  - {name: log, image: 'log:latest'}
";
const PODS: &str = "match: {any: [{resources: {kinds: [Pod]}}]}";
const DENY_ALL: &str = "validate: {deny: {}}";

fn classic(rule: &str) -> String {
    format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}},
          spec: {{rules: [{{name: r, {rule}}}]}}}}"
    )
}

fn cel(constraints: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {{name: p}}, spec: {{
          matchConstraints: {{{constraints} resourceRules: [
            {{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}}]}},
          {spec}}}}}"
    )
}

fn validation(expression: &str) -> String {
    cel(
        "",
        &format!("validations: [{{message: bad, expression: \"{expression}\"}}]"),
    )
}

fn compile(documents: &[&str]) -> PolicySet {
    let mut builder = PolicySet::builder();
    for text in documents {
        builder
            .add(Document::from_yaml(text).unwrap().value())
            .unwrap();
    }
    builder.build()
}

fn describe(reason: &Reason) -> String {
    let holds = reason.holds.map_or("error".to_owned(), |it| it.to_string());
    let mut line = format!("{:?} {holds}: {}", reason.check, reason.text);
    for seen in &reason.seen {
        let value = seen.value.as_ref().map(|it| it.value().to_string());
        line += &format!(
            " | {} = {}",
            seen.label,
            value.as_deref().unwrap_or("absent")
        );
    }
    line
}

/// Returns the reasons of every rule, after checking that explaining changes no verdict.
fn reasons_for(documents: &[&str], object: &str) -> Vec<String> {
    let policies = compile(documents);
    let object = Document::from_yaml(object).unwrap();
    let object = object.value();
    let resource_type =
        ResourceType::guess(object.str_at(&["apiVersion"]), object.str_at(&["kind"]));
    let request = Request::new(object, &resource_type);
    let arena = Arena::new();
    let explanations = policies.explain(&arena, request);
    let explained = explanations.iter().flat_map(|it| &it.verdicts);
    let judged = policies.evaluate(&arena, request).verdicts.iter();
    assert_eq!(
        explained
            .map(|it| (it.outcome, it.message))
            .collect::<Vec<_>>(),
        judged
            .map(|it| (it.outcome, it.message))
            .collect::<Vec<_>>()
    );
    explanations
        .iter()
        .flat_map(|it| &it.reasons)
        .map(describe)
        .collect()
}

fn last_reason(documents: &[&str]) -> String {
    reasons_for(documents, POD).pop().unwrap()
}

#[test]
fn a_rule_that_does_not_match_names_the_criterion() {
    let cases = [
        (
            "kinds: [Service]",
            r#"Match false: kinds: ["Service"] | kind = "v1/Pod""#,
        ),
        (
            "kinds: [Pod], names: [db]",
            r#"Match false: names: ["db"] | name = "web""#,
        ),
        (
            "kinds: [Pod], namespaces: [a]",
            r#"Match false: namespaces: ["a"] | namespace = "shop""#,
        ),
        (
            "kinds: [Pod], selector: {matchLabels: {team: x}}",
            r#"Match false: selector: {"matchLabels":{"team":"x"}} | labels = {"team":"cart"}"#,
        ),
    ];
    for (resources, expected) in cases {
        let rule = format!("match: {{any: [{{resources: {{{resources}}}}}]}}, {DENY_ALL}");
        assert_eq!(reasons_for(&[&classic(&rule)], POD), [expected]);
    }
}

#[test]
fn an_exclusion_and_a_precondition_say_what_they_saw() {
    let excluded =
        format!("{PODS}, exclude: {{any: [{{resources: {{namespaces: ['sh*']}}}}]}}, {DENY_ALL}");
    assert_eq!(
        last_reason(&[&classic(&excluded)]),
        r#"Exclude true: {"namespaces":["sh*"]}"#
    );
    let condition =
        "{key: '{{ request.object.metadata.labels.team }}', operator: Equals, value: pay}";
    let skipped = format!("{PODS}, preconditions: {{all: [{condition}]}}, {DENY_ALL}");
    assert_eq!(
        last_reason(&[&classic(&skipped)]),
        r#"Precondition false: {{ request.object.metadata.labels.team }} Equals pay | key = "cart""#
    );
}

#[test]
fn a_condition_in_a_loop_names_its_element() {
    let rule = format!(
        "{PODS}, validate: {{foreach: [{{list: request.object.spec.containers, deny: {{conditions: {{any: [
           {{key: '{{{{ element.image }}}}', operator: Equals, value: '*:latest'}}]}}}}}}]}}"
    );
    assert_eq!(
        last_reason(&[&classic(&rule)]),
        r#"Deny true: {{ element.image }} Equals *:latest | element.name = "log" | key = "log:latest""#
    );
}

#[test]
fn an_exception_that_just_misses_says_why() {
    let policy = classic(&format!("{PODS}, {DENY_ALL}"));
    let exception =
        "{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: shop},
        spec: {exceptions: [{policyName: p, ruleNames: [r]}],
               match: {any: [{resources: {kinds: [Pod], names: [wbe]}}]}}}";
    let reasons = reasons_for(&[&policy, exception], POD);
    assert_eq!(
        reasons[1],
        r#"Exception false: names: ["wbe"] | name = "web""#
    );
    assert_eq!(reasons[2], "Deny true: it has no conditions");
}

#[test]
fn a_controller_is_explained_by_the_derived_rule_alone() {
    let policy = classic(&format!(
        "{PODS}, validate: {{pattern: {{spec: {{containers: [{{image: '!*:latest'}}]}}}}}}"
    ));
    let deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web},
        spec: {template: {spec: {containers: [{name: log, image: 'log:latest'}]}}}}";
    let reasons = reasons_for(&[&policy], deployment);
    assert_eq!(reasons.len(), 2, "{reasons:?}");
    assert!(
        reasons[1].ends_with(r#"containers/0/image/ = "log:latest""#),
        "{reasons:?}"
    );
}

#[test]
fn a_cel_expression_is_narrowed_to_the_false_clause() {
    let cases = [
        (
            "object.metadata.name == 'web' && size(object.spec.containers[0].ports) > 1",
            r#"false: size(object.spec.containers[0].ports) > 1 | object.spec.containers[0].ports = [{"containerPort":80}]"#,
        ),
        (
            "object.spec.containers.all(c, c.name != '' && !c.image.endsWith(':latest'))",
            r#"false: !c.image.endsWith(':latest') | c.name = "log" | c.image = "log:latest""#,
        ),
        (
            "!object.spec.containers.exists(c, c.image.endsWith(':latest'))",
            r#"false: !c.image.endsWith(':latest') | c.name = "log" | c.image = "log:latest""#,
        ),
        (
            "object.spec.containers.all(c, c.ports.all(p, p.containerPort == 80))",
            r#"error: c.ports.all(p, p.containerPort == 80) | c.name = "log" | c.ports = absent"#,
        ),
        (
            "has(object.spec.hostPID) ? true : object.metadata.name == 'db'",
            r#"false: object.metadata.name == 'db' | object.metadata.name = "web""#,
        ),
    ];
    for (expression, expected) in cases {
        assert_eq!(
            last_reason(&[&validation(expression)]),
            format!("Validation {expected}")
        );
    }
}

#[test]
fn a_cel_variable_is_followed_into_its_definition() {
    let policy = cel(
        "",
        "variables: [{name: ok, expression: \"true && object.metadata.name == 'db'\"}],
         validations: [{expression: variables.ok}]",
    );
    assert_eq!(
        last_reason(&[&policy]),
        r#"Validation false: object.metadata.name == 'db' | object.metadata.name = "web""#
    );
}

#[test]
fn a_cel_policy_names_the_selector_or_condition_that_left_the_object_out() {
    let validations = "validations: [{expression: 'false'}]";
    let selected = cel("objectSelector: {matchLabels: {team: x}},", validations);
    assert_eq!(
        reasons_for(&[&selected], POD),
        [r#"Match false: objectSelector: {"matchLabels":{"team":"x"}} | labels = {"team":"cart"}"#]
    );
    let condition = "{name: c, expression: \"object.metadata.name == 'db'\"}";
    assert_eq!(
        last_reason(&[&cel(
            "",
            &format!("matchConditions: [{condition}], {validations}")
        )]),
        r#"MatchCondition false: object.metadata.name == 'db' | object.metadata.name = "web""#
    );
}

#[test]
fn every_violation_of_a_cel_policy_has_its_clause_and_element() {
    let policies = compile(&[&validation(
        "object.spec.containers.all(c, has(c.resources))",
    )]);
    let pod = Document::from_yaml(POD).unwrap();
    let pods = ResourceType::guess("v1", "Pod");
    let mut request = Request::new(pod.value(), &pods);
    request.all_violations = true;
    let arena = Arena::new();
    let violations = policies.evaluate(&arena, request).verdicts[0].violations;
    let found: Vec<_> = violations
        .iter()
        .map(|it| (it.path, it.container, it.expected))
        .collect();
    let expected = "bad (`has(c.resources)` is false)";
    assert_eq!(
        found,
        [
            ("/spec/containers/0/", "app", expected),
            ("/spec/containers/1/", "log", expected)
        ]
    );
}
