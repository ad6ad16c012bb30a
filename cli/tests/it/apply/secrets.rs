use insta::assert_snapshot;

use super::{policy, refusing};
use crate::sandbox::Sandbox;

/// `password` is `hunter2-now`, and was `hunter2-old`. `config` is `{"token":"hunter2-json"}`.
pub const SECRET: &str = r#"
apiVersion: v1
kind: Secret
metadata:
  name: db
  namespace: default
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"kind":"Secret","data":{"password":"aHVudGVyMi1vbGQ="}}'
data: {password: aHVudGVyMi1ub3c=, config: eyJ0b2tlbiI6Imh1bnRlcjItanNvbiJ9}
stringData: {key: "hunter2-first \"<line>\"\nhunter2-second\n", pin: "42"}
"#;

/// Fails if any output shows the data of [`SECRET`], plain or encoded.
pub fn assert_masked_everywhere(sandbox: &Sandbox, scan: &str) {
    let formats = [
        "json",
        "sarif",
        "junit",
        "csv",
        "markdown",
        "html",
        "prometheus",
    ];
    let reports = formats
        .map(|format| format!("--report {format}=report.{format}"))
        .join(" ");
    let flags = [
        "",
        "-t --detailed-results",
        "-p",
        "-i",
        "--show-diff",
        "--generate-exceptions -v 9",
        &reports,
    ];
    let run = |flags| {
        sandbox
            .run(&format!("{scan} --show-coverage --all-violations {flags}"))
            .to_string()
    };
    let printed = flags.map(run);
    for shown in printed
        .into_iter()
        .chain(formats.map(|format| sandbox.read(&format!("report.{format}"))))
    {
        let lower = shown.to_lowercase();
        assert!(
            !["hunt", "ahvudgvy", "eyj0b2tlbi"]
                .iter()
                .any(|data| lower.contains(data)),
            "{shown}"
        );
    }
}

pub fn first_message(sandbox: &Sandbox, scan: &str) -> String {
    sandbox.run(&format!("{scan} --report json")).json()["results"][0]["message"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_message_that_quotes_the_judged_secret_is_masked() {
    let quotes = [
        "request.object.data.password",
        "base64_decode(request.object.data.password)",
        "parse_json(base64_decode(request.object.data.config)).token",
        "request.object.stringData.key",
        "base64_encode(request.object.stringData.key)",
        "request.object.stringData.pin",
        "request.object.metadata.annotations",
        "request.object.stringData",
    ];
    let sandbox = Sandbox::new();
    let message = quotes.map(|quote| format!("{{{{ {quote} }}}}")).join(" | ") + " | 1420";
    sandbox
        .write("quoting.yaml", refusing("Secret", &message))
        .write("secret.yaml", SECRET);
    assert_snapshot!(first_message(&sandbox, "apply quoting.yaml -r secret.yaml"), @r#"
    *** | *** | *** | ***
     | *** | *** | {"kubectl.kubernetes.io/last-applied-configuration":"***"} | {"key":"***\n","pin":"***"} | 1420
    "#);
    assert_masked_everywhere(&sandbox, "apply quoting.yaml -r secret.yaml");
}

#[test]
fn an_error_that_quotes_it_is_masked() {
    let sandbox = Sandbox::new();
    let condition = "{key: '{{ time_to_cron(base64_decode(request.object.data.password)) }}', operator: Equals, value: x}";
    sandbox.write(
        "failing.yaml",
        policy(
            "failing",
            "Secret",
            &format!("validate: {{deny: {{conditions: {{all: [{condition}]}}}}}}"),
        ),
    );
    sandbox.write("secret.yaml", SECRET);
    assert!(first_message(&sandbox, "apply failing.yaml -r secret.yaml").contains("***"));
    assert_masked_everywhere(&sandbox, "apply failing.yaml -r secret.yaml");
}

#[test]
fn what_a_policy_makes_of_secret_data_is_masked_and_the_rest_stays() {
    let password = "base64_decode(request.object.data.password)";
    let message = format!(
        "{{{{ request.object.metadata.name }}}} has {{{{ length(request.object.data) }}}} keys: \
         {{{{ to_upper({password}) }}}}, {{{{ truncate({password}, `5`) }}}}, {{{{ split({password}, ''-'')[0] }}}}"
    );
    let sandbox = Sandbox::new();
    sandbox
        .write("classic.yaml", refusing("Secret", &message))
        .write("secret.yaml", SECRET);
    assert_eq!(
        first_message(&sandbox, "apply classic.yaml -r secret.yaml"),
        "db has 2 keys: ***, ***, ***"
    );

    let cel = "
        apiVersion: policies.kyverno.io/v1
        kind: ValidatingPolicy
        metadata: {name: cel}
        spec:
          matchConstraints:
            resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
          validations: [{expression: 'false', messageExpression: '\"starts \" + object.stringData.key.substring(0, 5)'}]";
    assert_eq!(
        first_message(
            sandbox.write("cel.yaml", cel),
            "apply cel.yaml -r secret.yaml"
        ),
        "starts ***"
    );

    let hint = format!("{{hint: '{{{{ to_upper({password}) }}}}'}}");
    let patch = format!("mutate: {{patchStrategicMerge: {{metadata: {{labels: {hint}}}}}}}");
    let copy = format!(
        "generate: {{apiVersion: v1, kind: ConfigMap, name: c, namespace: ns, data: {{data: {hint}}}}}"
    );
    sandbox.write(
        "effects.yaml",
        policy("patch", "Secret", &patch) + &policy("copy", "Secret", &copy),
    );
    assert_eq!(
        sandbox
            .run("apply effects.yaml -r secret.yaml --show-diff")
            .stdout
            .matches("  hint: '***'")
            .count(),
        2
    );
    assert_masked_everywhere(
        &sandbox,
        "apply classic.yaml cel.yaml effects.yaml -r secret.yaml",
    );
}

#[test]
fn violations_and_properties_are_masked() {
    let rule = "reportProperties: {seen: '{{ request.object.data.password }}', of: '{{ request.object.kind }}'}, \
                validate: {pattern: {data: {password: other, config: '{{ request.object.stringData.key }}'}}}";
    let sandbox = Sandbox::new();
    sandbox
        .write("policy.yaml", policy("pattern", "Secret", rule))
        .write("secret.yaml", SECRET);
    let scan = "apply policy.yaml -r secret.yaml";
    let properties =
        &sandbox.run(&format!("{scan} --report json")).json()["results"][0]["properties"];
    assert_eq!([&properties["seen"], &properties["of"]], ["***", "Secret"]);
    let run = sandbox.run(&format!("{scan} --all-violations"));
    assert!(
        run.stdout
            .contains("validation error: rule check failed at path /data/"),
        "{run}"
    );
    assert!(
        run.stdout
            .contains(r#"/data/password/: found "***", expected other"#),
        "{run}"
    );
    assert!(
        run.stdout
            .contains(r#"/data/config/: found "***", expected ***"#),
        "{run}"
    );
    assert_masked_everywhere(&sandbox, scan);
}

#[test]
fn data_that_is_no_map_and_copies_in_annotations_are_masked_too() {
    let sandbox = Sandbox::new();
    let copy = "{openshift.io/token-secret.value: hunter3}";
    let secret = |data| {
        format!(
            "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: db, annotations: {copy}}}, {data}}}\n"
        )
    };
    sandbox.write(
        "secret.yaml",
        ["data: hunter2", "stringData: [hunter2]"]
            .map(secret)
            .concat(),
    );
    sandbox.write(
        "label.yaml",
        policy(
            "label",
            "Secret",
            "mutate: {patchStrategicMerge: {metadata: {labels: {a: b}}}}",
        ),
    );
    assert_eq!(
        sandbox
            .run("apply label.yaml -r secret.yaml")
            .stdout
            .matches("ata: '***'")
            .count(),
        2
    );
    assert_masked_everywhere(&sandbox, "apply label.yaml -r secret.yaml");
}
