//! The less obvious ways by which Secret data could reach the output, and the words that must stay.

use super::secrets::{SECRET, assert_masked_everywhere, first_message};
use super::{policy, refusing};
use crate::sandbox::Sandbox;

/// The JMESPath of `hunter2-now`.
const PASSWORD: &str = "base64_decode(request.object.data.password)";

const SCAN: &str = "apply policy.yaml -r secret.yaml";

fn sandbox(policy: &str, secret: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("policy.yaml", policy)
        .write("secret.yaml", secret);
    sandbox
}

/// A ValidatingPolicy on Secrets with one validation, which is in flow style.
fn cel_policy(validation: &str) -> String {
    format!(
        "apiVersion: policies.kyverno.io/v1\nkind: ValidatingPolicy\nmetadata: {{name: cel}}\nspec:\n  \
         matchConstraints:\n    resourceRules:\n    \
         - {{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}}\n  \
         validations: [{validation}]\n"
    )
}

#[test]
fn data_cannot_be_spelt_out_with_words_that_the_policy_has() {
    let letters = format!("split({PASSWORD}, '''')");
    for (variables, masked) in [
        (format!("{{{{ join('' '', {letters}) }}}}"), "***"),
        (format!("{{{{ reverse({PASSWORD}) }}}}"), "***"),
        (format!("{{{{ sha256({PASSWORD}) }}}}"), "***"),
        (
            format!("{{{{ {letters}[0] }}}} {{{{ {letters}[6] }}}}"),
            "*** ***",
        ),
        (
            format!("x{{{{ {letters}[1] }}}}y{{{{ {letters}[0] }}}}"),
            "***",
        ),
        (
            "{{ to_string(add(to_number(request.object.stringData.pin), `1`)) }}".into(),
            "***",
        ),
        (
            format!("{{{{ to_upper(''{{{{ {PASSWORD} }}}}'') }}}}"),
            "***",
        ),
    ] {
        let alphabet = "# h u n t e r 2 o w\n";
        let spelling = refusing("Secret", &variables).replace(
            "{name: refuse}",
            &format!("{{name: refuse, annotations: {{words: {alphabet:?}}}}}"),
        );
        assert_eq!(
            first_message(&sandbox(&spelling, SECRET), SCAN),
            masked,
            "{variables}"
        );
    }
}

#[test]
fn cel_shows_the_rest_of_a_message_around_the_data() {
    let password = "string(base64.decode(object.data.password))";
    for (expression, masked) in [
        (
            format!("object.metadata.name + ' has ' + {password}.upperAscii()"),
            "db has ***",
        ),
        (
            format!("'%s has %s in it'.format([object.metadata.name, {password}])"),
            "db has *** in it",
        ),
        (format!("'%s %x'.format([{password}, {password}])"), "***"),
        (format!("{password}.split('').join(' ')"), "***"),
        (
            format!("{password}.charAt(1) + {password}.charAt(0)"),
            "***",
        ),
        (
            "'is ' + string(int(object.stringData.pin) * 1000)".into(),
            "is ***",
        ),
        (
            format!("'has ' + string(size({password})) + ' letters'"),
            "has 11 letters",
        ),
    ] {
        let validation = format!("{{expression: 'false', messageExpression: {expression:?}}}");
        assert_eq!(
            first_message(&sandbox(&cel_policy(&validation), SECRET), SCAN),
            masked,
            "{expression}"
        );
    }
}

#[test]
fn paths_keys_and_names_made_from_data_are_masked() {
    let upper = format!("'{{{{ to_upper({PASSWORD}) }}}}'");
    let policies = [
        policy(
            "path",
            "Secret",
            &format!("validate: {{pattern: {{metadata: {{{upper}: a}}}}}}"),
        ),
        policy(
            "key",
            "Secret",
            &format!(
                "mutate: {{patchStrategicMerge: {{metadata: {{labels: {{{upper}: a}}}}, data: {{{upper}: YQ==}}}}}}"
            ),
        ),
        policy(
            "name",
            "Secret",
            &format!(
                "generate: {{apiVersion: v1, kind: ConfigMap, name: {upper}, namespace: {upper}, data: {{data: {{a: b}}}}}}"
            ),
        ),
        policy(
            "rename",
            "Secret",
            &format!("mutate: {{patchStrategicMerge: {{metadata: {{name: {upper}}}}}}}"),
        ),
    ];
    let sandbox = sandbox(&policies.concat(), SECRET);
    let run = sandbox.run(&format!("{SCAN} --show-diff"));
    assert!(run.stdout.contains("at path /metadata/***/"), "{run}");
    assert!(run.stdout.contains("generate ***/ConfigMap/***"), "{run}");
    assert_masked_everywhere(&sandbox, SCAN);
}

#[test]
fn an_error_that_quotes_a_piece_of_the_data_is_masked() {
    for key in [
        format!("parse_json({PASSWORD})"),
        format!("time_parse(''2006'', {PASSWORD})"),
        format!("regex_match(join('''', [{PASSWORD}, ''('']), ''a'')"),
        format!("request.object.{{{{ split({PASSWORD}, ''-'')[0] }}}}"),
    ] {
        let deny = format!("{{all: [{{key: '{{{{ {key} }}}}', operator: Equals, value: x}}]}}");
        let rule = format!("validate: {{deny: {{conditions: {deny}}}}}");
        let sandbox = sandbox(&policy("failing", "Secret", &rule), SECRET);
        let message = first_message(&sandbox, SCAN);
        assert!(message.starts_with("failed to check deny"), "{message}");
        assert!(
            !message.contains("hunt") && !message.contains("'h'"),
            "{message}"
        );
    }
    let index = "{expression: 'object.metadata[object.stringData.key.upperAscii()] == 1'}";
    let message = first_message(&sandbox(&cel_policy(index), SECRET), SCAN);
    assert!(message.contains("no such key: ***"), "{message}");
}

#[test]
fn our_own_words_stay_even_where_the_data_repeats_them() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: x}, \
                  stringData: {password: password, a: failed, b: path, c: zero}}";
    let pattern = "validate: {message: a weak password, pattern: {stringData: {password: other}}}";
    assert_eq!(
        first_message(&sandbox(&policy("p", "Secret", pattern), secret), SCAN),
        "validation error: a weak password. rule check failed at path /stringData/password/"
    );
    let deny = "validate: {message: a weak password, deny: {conditions: {all: \
                [{key: '{{ request.object.stringData.password }}', operator: Equals, value: password}]}}}";
    assert_eq!(
        first_message(&sandbox(&policy("p", "Secret", deny), secret), SCAN),
        "a weak password"
    );
    for (divisor, secret) in [("metadata.name) - 1", secret), ("data) - 2", SECRET)] {
        let dividing = cel_policy(&format!(
            "{{expression: '1 / (size(object.{divisor}) == 1'}}"
        ));
        let message = first_message(&sandbox(&dividing, secret), SCAN);
        assert!(message.contains("division by zero"), "{message}");
    }
}

#[test]
fn a_secret_inside_another_object_is_masked() {
    let template = "{apiVersion: template.openshift.io/v1, kind: Template, metadata: {name: t}, objects: \
                    [{apiVersion: v1, kind: Secret, data: {password: aHVudGVyMi1ub3c=}}]}";
    let quote = "{{ request.object.objects[0].data }} {{ base64_decode(request.object.objects[0].data.password) }}";
    let label = "mutate: {patchStrategicMerge: {metadata: {labels: {a: b}}}}";
    let sandbox = sandbox(&refusing("Template", quote), template);
    assert_eq!(first_message(&sandbox, SCAN), r#"{"password":"***"} ***"#);
    sandbox.write("label.yaml", policy("label", "Template", label));
    assert_masked_everywhere(&sandbox, "apply policy.yaml label.yaml -r secret.yaml");
}

#[test]
fn no_fault_quotes_a_file_that_may_hold_a_secret() {
    for faulty in [
        "{\n  \"apiVersion\": \"v1\",\n  \"data\": {\n    \"password\": \"hunter2",
        "apiVersion: v1\ndata:\n  password: \"hunter2",
        "data: {password: hunter2}",
        "{data: {password: hunter2}, apiVersion: v1, kind: Sec",
        "kind: List\napiVersion: v1\nitems:\n- data: {password: 'hunter2",
        "apiVersion: v1\nkind: Secret\nstringData: {password: *hunter2}",
        "apiVersion: v1\nkind: Secret\nstringData: {password: !!int hunter2}",
        "apiVersion: v1\nkind: Secret\nstringData:\n  password: !hunter2!x y",
        "apiVersion: v1\nkind: Secret\nstringData: {[hunter2]: a}",
        "apiVersion: v1\nkind: Secret\nstringData: hunter2: a",
    ] {
        let run = sandbox(&refusing("Secret", "no"), faulty).run(SCAN);
        assert!(
            run.code == 2 && !run.to_string().contains("hunter2"),
            "{faulty}\n{run}"
        );
    }
}
