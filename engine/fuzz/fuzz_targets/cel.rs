//! Any CEL expression is refused or evaluated. It is a variable, so that it may have any type.
#![no_main]

use std::sync::LazyLock;

use kyverno_engine::{Arena, Document, PolicySet, Value};

const POLICY: &str = "
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: fuzz}
spec:
  autogen: {podControllers: {controllers: []}}
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
    - expression: dyn(variables.input) != dyn(variables.input)
      messageExpression: \"'%s'.format([variables.input])\"
";

libfuzzer_sys::fuzz_target!(|source: &str| {
    static TEMPLATE: LazyLock<Document> = LazyLock::new(|| Document::from_yaml(POLICY).unwrap());
    let arena = Arena::new();
    let with_variable = |expression| {
        let variable = arena.map(&[
            ("name", Value::Str("input")),
            ("expression", Value::Str(expression)),
        ]);
        arena.with(
            TEMPLATE.value(),
            &["spec", "variables"],
            arena.list(&[variable]),
        )
    };
    let mut builder = PolicySet::builder();
    match builder.add(with_variable(source)) {
        Ok(_) => kyverno_fuzz::judge(&builder.build(), kyverno_fuzz::pod()),
        Err(error) => assert_ne!(
            source, "true",
            "the policy around the expression is invalid: {error}"
        ),
    }
});
