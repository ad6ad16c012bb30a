use super::*;

#[test]
fn an_unknown_field_is_found_through_variables_and_loops() {
    for (expression, remedy) in [
        (
            "!has(object.spec.hostNetwrok)",
            "did you mean `hostNetwork`?",
        ),
        (
            "!('hostNetwrok' in object.spec)",
            "did you mean `hostNetwork`?",
        ),
        ("object.spec['hostPid'] == true", "did you mean `hostPID`?"),
        (
            "object.spec.containers.all(c, c.?imag.orValue('') != '')",
            "did you mean `image`?",
        ),
        (
            "object.spec.containers.map(c, c.resources).all(r, has(r.limit))",
            "did you mean `limits`?",
        ),
        (
            "has(object.spec.runAsUser)",
            "did you mean `spec.securityContext.runAsUser`?",
        ),
        (
            "has(object.spec.template)",
            "`kubectl explain` lists the fields",
        ),
        (
            "has(object.spec.containers.image)",
            "look for it in the list's items",
        ),
        ("has(object.metadata.name.first)", "use the value itself"),
    ] {
        let found = errors(&cel(expression));
        assert_eq!(found.len(), 1, "{expression}: {found:?}");
        assert!(found[0].ends_with(remedy), "{expression}: {found:?}");
    }
    let pattern = format!("{PODS}, validate: {{pattern: {{spec: {{=(hostNetwrok): false}}}}}}");
    let path = "spec.rules[0].validate.pattern.spec.=(hostNetwrok)";
    assert_eq!(
        errors(&classic(&[&pattern])),
        [format!("{path}: did you mean `hostNetwork`?")]
    );
    let each = format!(
        "{PODS}, validate: {{foreach: [{{list: 'request.object.spec.[containers, initContainers][]',
          deny: {{conditions: [{{key: '{{{{ element.imgae }}}}', operator: Equals, value: a}}]}}}}]}}"
    );
    assert_eq!(codes(&classic(&[&each])), "unknown-field");
}

#[test]
fn a_field_that_some_matched_kind_or_value_may_have_is_no_error() {
    let spec = |expression: &str| format!("validations: [{{expression: \"{expression}\"}}]");
    for (resources, expression) in [
        (
            "pods, deployments",
            "has(object.spec.template) || has(object.spec.containers)",
        ),
        ("pods", "object.?spec.?template.hasValue()"),
        ("pods", "object.metadata.?labels.?anything.hasValue()"),
        ("pods", "has(request.userInfo.anything)"),
        (
            "pods",
            "has(object.metadata.finalizers) && 'anything' in object.metadata.finalizers",
        ),
        (
            "pods",
            "has((has(object.spec.os) ? object.spec : dyn(namespaceObject)).anything)",
        ),
        ("pods/exec", "object.command[0] != 'sh'"),
        ("deployments/scale", "object.spec.?replicas.orValue(0) < 9"),
        ("'*'", "has(object.anything)"),
    ] {
        assert_eq!(
            codes(&cel_for(resources, &spec(expression))),
            "",
            "{expression}"
        );
    }
    assert_eq!(
        codes(&cel_for("'*'", &spec("has(object.metadata.lables)"))),
        "unknown-field"
    );
}

#[test]
fn a_kind_without_a_schema_is_unchecked_only_beyond_its_metadata() {
    let widgets = "match: {any: [{resources: {kinds: [example.com/v1/Widget]}}]}";
    let rule = |pattern: &str| classic(&[&format!("{widgets}, validate: {{pattern: {pattern}}}")]);
    assert_eq!(codes(&rule("{spec: {size: 1}}")), "no-schema");
    assert_eq!(codes(&rule("{metadata: {name: a}}")), "");
}

#[test]
fn an_optional_field_needs_a_guard() {
    for (expression, is_guarded) in [
        ("object.spec.hostNetwork == false", false),
        ("object.spec.restartPolicy == 'Never'", true),
        (
            "!has(object.spec.hostNetwork) || !object.spec.hostNetwork",
            true,
        ),
        (
            "!object.spec.hostNetwork || !has(object.spec.hostNetwork)",
            true,
        ),
        (
            "has(object.spec.hostNetwork) || !object.spec.hostNetwork",
            false,
        ),
        ("has(object.spec.hostPID) && object.spec.hostNetwork", false),
        (
            "has(object.spec.os) ? object.spec.os.name == 'linux' : true",
            true,
        ),
        (
            "has(object.spec.hostPID) ? object.spec.os.name == 'linux' : true",
            false,
        ),
        ("has(object.spec.securityContext.runAsUser)", false),
        (
            "object.spec.?securityContext.runAsUser.orValue(1) > 0",
            true,
        ),
        (
            "has(object.metadata.labels) && object.metadata.labels['a'] == 'b'",
            false,
        ),
        (
            "has(object.metadata.labels) && 'a' in object.metadata.labels && object.metadata.labels.a == 'b'",
            true,
        ),
        (
            "object.spec.?volumes.orValue([]).filter(v, has(v.nfs)).all(v, v.nfs.path == '/')",
            true,
        ),
        (
            "object.spec.?volumes.orValue([]).all(v, v.nfs.path == '/')",
            false,
        ),
    ] {
        let expected = if is_guarded { "" } else { "unguarded-field" };
        assert_eq!(codes(&cel(expression)), expected, "{expression}");
    }
}

#[test]
fn conditions_and_earlier_validations_guard_what_follows() {
    let variable = "variables: [{name: os, expression: object.spec.os.name}]";
    let check = "{expression: \"variables.os == 'linux'\"}";
    for (rest, expected) in [
        (format!("validations: [{check}]"), "unguarded-field"),
        (
            format!("validations: [{{expression: has(object.spec.os)}}, {check}]"),
            "",
        ),
        (
            format!(
                "matchConditions: [{{name: a, expression: has(object.spec.os)}}], validations: [{check}]"
            ),
            "",
        ),
    ] {
        assert_eq!(
            codes(&cel_for("pods", &format!("{variable}, {rest}"))),
            expected,
            "{rest}"
        );
    }
}

#[test]
fn a_loop_hides_a_missing_field_only_where_the_release_does() {
    let condition = "[{key: '{{ element.nfs.path }}', operator: Equals, value: /}]";
    let policy = |body: &str| {
        classic(&[&format!(
            "{PODS}, validate: {{foreach: [{{list: request.object.spec.volumes, {body}}}]}}"
        )])
    };
    let in_deny = policy(&format!("deny: {{conditions: {condition}}}"));
    assert_eq!(codes(&in_deny), "");
    let older = Linter::new(Compat::V1_17).check(document(&in_deny).value());
    assert_eq!(codes_of(&older), "hidden-error");
    assert_eq!(
        codes(&policy(&format!(
            "preconditions: {{all: {condition}}}, deny: {{}}"
        ))),
        "hidden-error"
    );
}

#[test]
fn a_misspelt_field_of_the_request_is_named() {
    let denying = |key: &str| {
        let deny = format!(
            "deny: {{conditions: [{{key: '{{{{ {key} }}}}', operator: Equals, value: a}}]}}"
        );
        classic(&[&format!("{PODS}, validate: {{{deny}}}")])
    };
    let plain = errors(&denying("request.objetc.kind"));
    assert!(
        plain[0].ends_with("did you mean `request.object`?"),
        "{plain:?}"
    );
    assert!(codes(&denying("request.objetc.kind || `1`")).contains("null-variable"));

    let from_a_values_file = denying("request.mode");
    assert!(errors(&from_a_values_file).is_empty());
    assert!(codes(&from_a_values_file).contains("null-variable"));
}
