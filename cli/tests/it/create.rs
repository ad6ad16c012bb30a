//! `kyverno create` and `kyverno completion`.

use insta::assert_snapshot;

use crate::files::{apply, sandbox};
use crate::support::results;

#[test]
fn a_created_test_runs_with_created_values() {
    let sandbox = sandbox();
    sandbox.run("create values -g a=no -n default,stage=live --rule team,label,b=1 --resource team,bad,c=2 -o v.yaml");
    assert_snapshot!(sandbox.read("v.yaml"), @r#"
    apiVersion: cli.kyverno.io/v1alpha1
    globalValues:
      a: "no"
    kind: Values
    namespaceSelector:
    - labels:
        stage: live
      name: default
    policies:
    - name: team
      resources:
      - name: bad
        values:
          c: "2"
      rules:
      - name: label
        values:
          b: "1"
    "#);
    let results = "--pass team,label,good,default,Pod --fail team,label,bad,,Pod";
    sandbox.run(&format!(
        "create test -p policy.yaml -r pods.yaml -f v.yaml {results} -o kyverno-test.yaml"
    ));
    let run = sandbox.run("test . --strict");
    assert!(
        run.code == 0 && run.stdout.contains("2 tests passed"),
        "{run}"
    );
}

#[test]
fn a_created_exception_excuses_what_it_names() {
    let sandbox = sandbox();
    sandbox.run("create exception e --policy-rules team,label --any kind=Pod,name=b* -o e.yaml");
    let run = apply(&sandbox, "policy.yaml -r pods.yaml -e e.yaml");
    assert_eq!(
        results(&run),
        [
            "pass team/label Pod default/good",
            "skip team/label Pod default/bad"
        ]
    );
}

#[test]
fn a_malformed_flag_is_a_usage_error() {
    for args in [
        "test --pass a,b",
        "values --rule a=b",
        "exception e --policy-rules p --any kind=Pod",
    ] {
        let run = sandbox().run(&format!("create {args}"));
        assert_eq!((run.code, run.stdout.as_str()), (2, ""), "{args}");
    }
}

#[test]
fn each_shells_completion_knows_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let run = sandbox().run(&format!("completion {shell}"));
        assert!(
            run.code == 0 && run.stdout.contains("test-case-selector"),
            "{shell}"
        );
    }
}
