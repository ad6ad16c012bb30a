//! `kyverno explain`, the clauses in `--all-violations`, and `kyverno cel`.

use insta::assert_snapshot;
use serde_json::json;

use crate::sandbox::Sandbox;
use crate::support::{ApiServer, pod};

const POD: &str = "\
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop, labels: {tier: front}}
spec:
  containers:
  - {name: app, image: 'app:1'}
  - {name: log, image: 'log:latest'}
";

const CLASSIC: &str = "\
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: labels}
spec:
  rules:
  - name: team
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      message: name a team
      pattern:
        metadata:
          labels:
            team: '?*'
  - name: production
    match:
      any:
      - resources:
          kinds: [Pod]
          namespaces: ['prod-*']
    validate: {deny: {}}
  - name: backend
    match: {any: [{resources: {kinds: [Pod]}}]}
    preconditions:
      all:
      - {key: '{{ request.object.metadata.labels.tier }}', operator: Equals, value: back}
    validate: {deny: {}}
";

const EXCEPTION: &str = "\
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: legacy, namespace: shop}
spec:
  exceptions: [{policyName: labels, ruleNames: [team]}]
  match: {any: [{resources: {kinds: [Pod], names: ['web-*']}}]}
";

const CEL: &str = "\
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: images}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
  - message: pin every image
    expression: object.spec.containers.all(c, c.image.contains(':') && !c.image.endsWith(':latest'))
";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("pod.yaml", POD);
    sandbox.write("labels.yaml", CLASSIC);
    sandbox.write("legacy.yaml", EXCEPTION);
    sandbox.write("images.yaml", CEL);
    sandbox
}

#[test]
fn each_rule_shows_what_decided_and_where_it_is_written() {
    assert_snapshot!(sandbox().run("explain labels.yaml images.yaml -e legacy.yaml -r pod.yaml"), @r#"
    exit 0
    --- stdout
    shop/Pod/web

      fail: labels/team  (labels.yaml:6)
        message: validation error: name a team. rule team failed at path /metadata/labels/team/
        match is true: {"kinds":["Pod"]}  (labels.yaml:7)
        exception legacy is false: names: ["web-*"]  (legacy.yaml:6)
          name = "web"
        validation is false: ?*  (labels.yaml:13)
          /metadata/labels/team/ is absent

      not matched: labels/production  (labels.yaml:14)
        match is false: namespaces: ["prod-*"]  (labels.yaml:19)
          namespace = "shop"

      skip: labels/backend  (labels.yaml:21)
        message: preconditions not met
        match is true: {"kinds":["Pod"]}  (labels.yaml:22)
        precondition is false: {{ request.object.metadata.labels.tier }} Equals back  (labels.yaml:25)
          key = "front"

      fail: images  (images.yaml:4)
        message: pin every image
        match is true: resourceRules: [{"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resources":["pods"]}]  (images.yaml:6)
          resource = "v1/pods"
        validation is false: !c.image.endsWith(':latest')  (images.yaml:10)
          c.name = "log"
          c.image = "log:latest"
    "#);
}

#[test]
fn json_has_the_same_checks() {
    assert_snapshot!(sandbox().pipe("explain - -r pod.yaml --output-format json", CEL), @r#"
    exit 0
    --- stdout
    {
      "complete": true,
      "gaps": [],
      "objects": [
        {
          "apiVersion": "v1",
          "kind": "Pod",
          "name": "web",
          "namespace": "shop",
          "rules": [
            {
              "checks": [
                {
                  "check": "match",
                  "field": "spec.matchConstraints.resourceRules",
                  "holds": true,
                  "location": {
                    "column": 5,
                    "file": "<stdin>",
                    "line": 6
                  },
                  "seen": [
                    {
                      "name": "resource",
                      "value": "v1/pods"
                    }
                  ],
                  "text": "resourceRules: [{\"apiGroups\":[\"\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\"],\"resources\":[\"pods\"]}]"
                },
                {
                  "check": "validation",
                  "field": "spec.validations[0].expression",
                  "holds": false,
                  "location": {
                    "column": 5,
                    "file": "<stdin>",
                    "line": 10
                  },
                  "seen": [
                    {
                      "name": "c.name",
                      "value": "log"
                    },
                    {
                      "name": "c.image",
                      "value": "log:latest"
                    }
                  ],
                  "text": "!c.image.endsWith(':latest')"
                }
              ],
              "field": "spec",
              "location": {
                "column": 1,
                "file": "<stdin>",
                "line": 4
              },
              "messages": [
                "pin every image"
              ],
              "policy": "images",
              "result": "fail",
              "rule": ""
            }
          ]
        }
      ]
    }
    "#);
}

#[test]
fn all_violations_names_the_clause_and_the_container() {
    assert_snapshot!(sandbox().run("apply images.yaml -r pod.yaml --all-violations"), @r"
    exit 1
    --- stdout

    Applying 1 policy rule(s) to 1 resource(s)...
    policy images -> resource shop/Pod/web failed:
    1 -  pin every image
        - /spec/containers/1/ (container log): expected pin every image (`!c.image.endsWith(':latest')` is false)


    pass: 0, fail: 1, warn: 0, error: 0, skip: 0
    ");
}

#[test]
fn what_cannot_be_checked_exits_2() {
    let sandbox = sandbox();
    let unsupported = CLASSIC.replace("{deny: {}}", "{assert: {object: {kind: Pod}}}");
    sandbox.write("unsupported.yaml", unsupported.replace("prod-*", "shop"));
    let run = sandbox.run("explain unsupported.yaml -r pod.yaml");
    assert_eq!(run.code, 2, "{run}");
    assert!(run.stdout.contains("unchecked: labels/production"), "{run}");
    sandbox.write("empty.yaml", "");
    assert_eq!(sandbox.run("explain images.yaml -r empty.yaml").code, 2);
}

#[test]
fn no_value_of_a_secret_is_shown() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "secret.yaml",
        r#"{apiVersion: v1, kind: Secret, data: {password: aHVudGVyMg==}, metadata: {name: db, annotations:
            {kubectl.kubernetes.io/last-applied-configuration: '{"stringData":{"password":"hunter2"}}'}}}"#,
    );
    sandbox.write(
        "policies.yaml",
        "apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: classic}
spec:
  rules:
  - name: derived
    match: {any: [{resources: {kinds: [Secret]}}]}
    validate: {deny: {conditions: {any: [
      {key: '{{ to_upper(base64_decode(request.object.data.password)) }}', operator: NotEquals, value: x}]}}}
  - name: annotated
    match: {any: [{resources: {kinds: [Secret], annotations: {a: b}}}]}
    validate: {deny: {}}
  - name: pattern
    match: {any: [{resources: {kinds: [Secret]}}]}
    validate: {pattern: {data: {password: x}}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: cel}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  variables: [{name: tail, expression: 'object.data.password.substring(2)'}]
  validations: [{expression: \"object.data.all(key, false && variables.tail == '') || size(object.metadata) == 0\"}]
",
    );
    for format in ["text", "json"] {
        let run = sandbox.run(&format!(
            "explain policies.yaml -r secret.yaml --output-format {format}"
        ));
        assert_eq!(run.code, 0, "{run}");
        assert!(run.stdout.contains("***"), "{run}");
        let shown = run.to_string().to_lowercase();
        assert!(
            !shown.contains("hunter") && !shown.contains("vudgvy"),
            "{run}"
        );
    }
}

#[test]
fn a_live_object_is_explained_with_its_namespace() {
    let server = ApiServer::shared();
    server.create_namespace("explain", json!({"stage": "test"}));
    server.create(&pod("explain", "web", json!({})));
    server.create(&pod("explain", "other", json!({})));
    let sandbox = server.sandbox();
    let selector = "  matchConstraints:\n    namespaceSelector: {matchLabels: {stage: live}}\n";
    sandbox.write(
        "images.yaml",
        CEL.replace("  matchConstraints:\n", selector),
    );
    let run = sandbox.run("explain images.yaml --cluster -n explain -r web --output-format json");
    assert_eq!(run.code, 0, "{run}");
    let report = run.json();
    assert_eq!(report["objects"].as_array().unwrap().len(), 1, "{run}");
    let rule = &report["objects"][0]["rules"][0];
    assert_eq!(rule["result"], "not matched");
    assert_eq!(rule["checks"][0]["location"]["line"], 6);
    assert_eq!(rule["checks"][0]["seen"][0]["value"]["stage"], "test");
}

#[test]
fn cel_prints_each_value() {
    let arguments = "cel -i pod.yaml -cu object.spec.containers.map(c,c.name) request.name quantity('1Gi') object.?x";
    assert_snapshot!(sandbox().run(arguments), @r#"
    exit 0
    --- stdout
    # object.spec.containers.map(c,c.name)
    ["app","log"]
    # request.name
    web
    # quantity('1Gi')
    1Gi
    # object.?x
    null
    "#);
}

#[test]
fn cel_says_why_there_is_no_value() {
    let sandbox = sandbox();
    assert_snapshot!(sandbox.pipe("cel object.spec.hostPID", POD), @r"
    exit 1
    --- stderr
    error: `object.spec.hostPID` fails: no such key: hostPID
    ");
    assert_snapshot!(sandbox.pipe("cel 1+objetc", POD), @r"
    exit 1
    --- stderr
    error: `1+objetc` does not compile: at character 3: undeclared reference to 'objetc'
    ");
    assert_snapshot!(sandbox.pipe("cel resource.List('v1','pods','shop')", POD), @r"
    exit 1
    --- stderr
    error: `resource.List('v1','pods','shop')` fails: failed to list resource: there is no cluster to ask
    ");
}
