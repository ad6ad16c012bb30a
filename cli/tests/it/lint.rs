//! `kyverno lint`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox};
use crate::support::{ApiServer, pod, policy, wait_until};

const FAULTY: &str = "\
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: host-access
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validationActions: [Denny]
  validations:
  - expression: '!has(object.spec.hostNetwrok)'
  - expression: >-
      object.spec.containers.all(c,
        c.securityContext.?privileged.orValue(false) == false)
";

const WIDGET_POLICY: &str = "\
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: widgets
  annotations: {kyverno-rs/lint-ignore: deprecated-type}
spec:
  rules:
  - name: small
    match: {any: [{resources: {kinds: [lint.example.com/v1/Widget]}}]}
    validate: {pattern: {spec: {sise: '<5'}}}
";

const WIDGET_CRD: &str = "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.lint.example.com}
spec:
  group: lint.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {size: {type: integer}}}
";

/// An exception to the policy `labels`, for one Pod.
fn exception(name: &str, pod: &str, namespace: &str) -> String {
    format!(
        "---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {{name: {name}}}
spec:
  exceptions: [{{policyName: labels, ruleNames: [ok]}}]
  match: {{any: [{{resources: {{kinds: [Pod], names: [{pod}], namespaces: [{namespace}]}}}}]}}
"
    )
}

fn codes(run: &Run) -> Vec<String> {
    let problems = run.json()["problems"].as_array().unwrap().clone();
    problems
        .iter()
        .map(|it| it["code"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn every_problem_of_a_file_is_shown_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("policy.yaml", format!("{FAULTY}---\nkind: [\n"));
    assert_snapshot!(sandbox.run("lint policy.yaml"), @r"
    exit 1
    --- stdout
    policy.yaml:9:23: error[invalid-policy]: unknown value `Denny`
      9 |   validationActions: [Denny]
        |                       ^
      in ValidatingPolicy host-access, at spec.validationActions[0]
      help: did you mean `Deny`?

    policy.yaml:11:35: error[unknown-field]: `spec` of Pod has no field `hostNetwrok`
      11 |   - expression: '!has(object.spec.hostNetwrok)'
         |                                   ^
      in ValidatingPolicy host-access, at spec.validations[0].expression
      help: did you mean `hostNetwork`?

    policy.yaml:13:19: warning[init-containers]: the policy checks containers, but not init containers
      13 |       object.spec.containers.all(c,
         |                   ^
      in ValidatingPolicy host-access, at spec.validations[1].expression
      help: check `initContainers` too, or they are a way around it

    policy.yaml:14:11: warning[unguarded-field]: `spec.containers[].securityContext` may be absent, and then the expression fails
      14 |         c.securityContext.?privileged.orValue(false) == false)
         |           ^
      in ValidatingPolicy host-access, at spec.validations[1].expression
      help: test for it with `has(…)`, or write `.?securityContext` and `.orValue(…)`

    policy.yaml:16:7: error[invalid-policy]: invalid YAML: unclosed bracket '['
      16 | kind: [
         |       ^
      help: correct the YAML

    1 document: 3 errors, 2 warnings
    ");
}

#[test]
fn json_and_sarif_carry_the_code_and_the_position() {
    let sandbox = Sandbox::new();
    sandbox.write("my policies/a.yaml", FAULTY.replace("Denny", "Deny"));
    let flags = "--ignore unguarded-field,init-containers --output-format";
    assert_snapshot!(sandbox.run(&format!("lint . {flags} json")), @r#"
    exit 1
    --- stdout
    {
      "complete": true,
      "exceptions": [],
      "gaps": [],
      "problems": [
        {
          "code": "unknown-field",
          "document": {
            "kind": "ValidatingPolicy",
            "name": "host-access"
          },
          "field": "spec.validations[0].expression",
          "level": "error",
          "location": {
            "column": 35,
            "file": "my policies/a.yaml",
            "line": 11
          },
          "message": "`spec` of Pod has no field `hostNetwrok`",
          "remedy": "did you mean `hostNetwork`?"
        }
      ],
      "summary": {
        "documents": 1,
        "errors": 1,
        "unchecked": 0,
        "warnings": 0
      }
    }
    "#);
    let sarif = sandbox.run(&format!("lint . {flags} sarif")).json();
    let results = &sarif["runs"][0]["results"];
    assert_eq!(results[0]["ruleId"], "unknown-field");
    assert_eq!(results[0]["level"], "error");
    assert_eq!(
        results[0]["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "my%20policies/a.yaml"}, "region": {"startLine": 11, "startColumn": 35}})
    );
}

#[test]
fn the_status_follows_the_gravest_problem() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "warns.yaml",
        FAULTY
            .replace("Denny", "Deny")
            .replace("Netwrok", "Network"),
    );
    sandbox
        .write("widgets.yaml", WIDGET_POLICY)
        .write("crd.yaml", WIDGET_CRD);
    sandbox.write(
        "all.yaml",
        FAULTY.replace("Denny", "Deny") + "---\n" + WIDGET_POLICY,
    );
    for (arguments, status) in [
        ("warns.yaml", 0),
        ("warns.yaml --strict", 1),
        (
            "warns.yaml --strict --ignore unguarded-field,init-containers",
            0,
        ),
        ("widgets.yaml", 2),
        ("widgets.yaml --ignore no-schema", 0),
        ("widgets.yaml --crd-paths crd.yaml", 1),
        ("all.yaml --policy host-access", 1),
        ("warns.yaml missing.yaml", 2),
        ("crd.yaml", 2),
        ("warns.yaml --ignore no-such-code", 2),
        ("builtin:restricted", 0),
        ("--list-codes", 0),
        ("", 2),
    ] {
        let run = sandbox.run(&format!("lint {arguments}"));
        assert_eq!(run.code, status, "{arguments}\n{run}");
    }
}

#[test]
fn the_manual_describes_every_code() {
    let manual = include_str!("../../../docs/lint.md");
    for line in Sandbox::new().run("lint --list-codes").stdout.lines() {
        let code = line.split(' ').next().unwrap();
        assert!(manual.contains(&format!("| `{code}` |")), "{code}");
    }
}

#[test]
fn a_secret_beside_a_faulty_policy_is_not_quoted() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.yaml",
        "kind: Secret\nstringData: {password: hunter2 }}\n",
    );
    let run = sandbox.run("lint a.yaml");
    assert_eq!(run.code, 1, "{run}");
    assert!(!run.to_string().contains("hunter2"), "{run}");
}

#[test]
fn with_objects_each_exception_is_counted() {
    let sandbox = Sandbox::new();
    let pods = [
        pod("a", "bad-1", json!({})),
        pod("a", "bad-2", json!({})),
        pod("a", "good", json!({"ok": "yes"})),
    ];
    sandbox.write("pods.json", Value::from(pods.to_vec()).to_string());
    sandbox.write("policy.json", policy("labels", &["Pod"]).to_string());
    sandbox.write(
        "exceptions.yaml",
        exception("needed", "'bad-*'", "a") + &exception("stale", "good", "a"),
    );
    let run = sandbox.run("lint policy.json exceptions.yaml -r pods.json --ignore deprecated-type");
    assert_snapshot!(run, @r"
    exit 0
    --- stdout
    exceptions.yaml:11:12: warning[unused-exception]: the exception excuses no failure of the objects that were judged
      11 | metadata: {name: stale}
         |            ^
      in PolicyException stale, at metadata.name
      help: delete it, unless it is for objects that are yet to come

    PolicyException needed excuses 2 failures
    PolicyException stale excuses 0 failures

    3 documents: 0 errors, 1 warning
    ");
}

#[test]
fn a_cluster_gives_the_schemas_the_kinds_the_namespaces_and_the_objects() {
    let server = ApiServer::shared();
    server.create_yaml(WIDGET_CRD);
    server.create_namespace("lint", json!({}));
    server.create(&pod("lint", "bad", json!({})));
    let sandbox = server.sandbox();
    sandbox.write("widgets.yaml", WIDGET_POLICY);
    let lint = |arguments: &str| {
        sandbox.run(&format!(
            "lint --cluster --output-format json --ignore deprecated-type {arguments}"
        ))
    };
    wait_until("the server describes the custom resource", || {
        codes(&lint("widgets.yaml")) == ["unknown-field"]
    });

    sandbox.write(
        "gadgets.yaml",
        WIDGET_POLICY.replace("v1/Widget", "v1/Gadget"),
    );
    assert_eq!(codes(&lint("gadgets.yaml")), ["unknown-kind"]);
    sandbox.write("faulty.yaml", FAULTY);
    let offline = sandbox.run("lint faulty.yaml --output-format json");
    assert_eq!(lint("faulty.yaml").stdout, offline.stdout);

    sandbox.write("policy.json", policy("labels", &["Pod"]).to_string());
    sandbox.write(
        "exceptions.yaml",
        exception("needed", "bad", "lint") + &exception("lost", "bad", "lint-gone"),
    );
    let run = lint("policy.json exceptions.yaml -n lint");
    assert_eq!(
        codes(&run),
        ["unused-exception", "unknown-namespace"],
        "{run}"
    );
    assert_eq!(run.json()["exceptions"][0]["excused"], 1);
    assert_eq!(run.code, 0);
}

/// Every change of one valid policy or binding is refused by both or by neither.
#[test]
fn the_api_server_refuses_what_lint_does() {
    let server = ApiServer::shared();
    let sandbox = Sandbox::new();
    let policy = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: lint},
        spec: {matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
          variables: [{name: v, expression: 'true'}], matchConditions: [{name: a, expression: '1 == 1'}],
          validations: [{expression: 'true', message: m}]}}";
    let binding = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: lint},
        spec: {policyName: lint, validationActions: [Deny], paramRef: {name: a, parameterNotFoundAction: Deny}}}";
    let changes = [
        (policy, "name: lint", "name: lint"),
        (policy, "name: lint", "name: Lint_"),
        (policy, "operations: [CREATE], ", ""),
        (policy, "[CREATE]", "[CREATE, '*']"),
        (policy, "apiGroups: [''], ", ""),
        (policy, "name: a, ", ""),
        (
            policy,
            "'1 == 1'}",
            "'true'}, {name: a, expression: 'true'}",
        ),
        (policy, "'1 == 1'", "variables.v"),
        (policy, "message: m", "message: \"a\\nb\""),
        (policy, "message: m", "messageExpression: '1 +'"),
        (policy, "[{expression: 'true', message: m}]", "[]"),
        (
            policy,
            "resourceRules",
            "objectSelector: {matchExpressions: [{key: a, operator: In}]}, resourceRules",
        ),
        (binding, "name: lint", "name: lint"),
        (binding, "[Deny]", "[]"),
        (binding, "[Deny]", "[Deny, Warn]"),
        (binding, ", parameterNotFoundAction: Deny", ""),
        (binding, "name: a", "name: a, selector: {}"),
    ];
    for (original, from, to) in changes {
        let changed: Value = serde_yaml::from_str(&original.replace(from, to)).unwrap();
        let plural = if original == policy {
            "policies"
        } else {
            "policybindings"
        };
        let path =
            format!("/apis/admissionregistration.k8s.io/v1/validatingadmission{plural}?dryRun=All");
        let mut request = crate::support::wire::Request::new("POST", &path);
        request.body = changed.to_string().into();
        let is_refused = server.forward(&request).status == 422;
        let run = sandbox.pipe("lint -", changed.to_string());
        assert_eq!(run.code, i32::from(is_refused), "{from} to {to}\n{run}");
    }
}
