use super::*;

fn matcher(constraints: &str) -> Bench {
    Bench::new(&[&document(
        "ValidatingPolicy",
        &format!("matchConstraints: {{{constraints}}}"),
    )])
}

fn rule(fields: &str) -> String {
    format!("[{{apiGroups: ['*'], apiVersions: ['*'], {fields}}}]")
}

#[test]
fn resource_rules() {
    for (fields, expected) in [
        ("operations: [CREATE], resources: [configmaps]", true),
        ("operations: ['*'], resources: ['*']", true),
        ("operations: ['*'], resources: ['*/*']", true),
        ("operations: ['*'], resources: ['configmaps/*']", true),
        ("operations: ['*'], resources: [configmaps/status]", false),
        ("operations: ['*'], resources: ['config*']", false),
        (
            "operations: [UPDATE, DELETE], resources: [configmaps]",
            false,
        ),
        ("resources: [configmaps]", false),
        (
            "operations: ['*'], resources: ['*'], scope: Namespaced",
            true,
        ),
        ("operations: ['*'], resources: ['*'], scope: Cluster", false),
        (
            "operations: ['*'], resources: ['*'], resourceNames: [b, a]",
            true,
        ),
        (
            "operations: ['*'], resources: ['*'], resourceNames: ['a*']",
            false,
        ),
    ] {
        let matched = |list: &str| {
            !matcher(&format!("{list}: {}", rule(fields)))
                .judge(CONFIG_MAP)
                .is_empty()
        };
        assert_eq!(matched("resourceRules"), expected, "{fields}");
        assert_eq!(matched("excludeResourceRules"), !expected, "{fields}");
    }
}

#[test]
fn selectors() {
    let shop = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {env: prod}}}";
    let matched =
        |selector: &str, object: &str| !matcher(selector).storing(&[shop]).judge(object).is_empty();
    assert!(matched(
        "objectSelector: {matchLabels: {tier: web}}",
        CONFIG_MAP
    ));
    assert!(!matched(
        "objectSelector: {matchLabels: {tier: db}}",
        CONFIG_MAP
    ));
    for object in [CONFIG_MAP, shop] {
        assert!(matched(
            "namespaceSelector: {matchLabels: {env: prod}}",
            object
        ));
        assert!(!matched(
            "namespaceSelector: {matchLabels: {env: dev}}",
            object
        ));
    }
    assert!(matched(
        "namespaceSelector: {matchLabels: {env: dev}}",
        "{apiVersion: v1, kind: Node, metadata: {name: a}}"
    ));
}

#[test]
fn an_unknown_namespace_has_its_name_as_a_label() {
    let by_name = |name| {
        matcher(&format!(
            "namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}"
        ))
    };
    assert_eq!(by_name("shop").judge(CONFIG_MAP), "Pass [] success");
    assert_eq!(by_name("other").judge(CONFIG_MAP), "");
}

#[test]
fn a_namespace_is_fetched_only_when_it_decides() {
    let on_pods = rule("operations: ['*'], resources: [pods]");
    let mut bench = matcher(&format!(
        "resourceRules: {on_pods}, namespaceSelector: {{matchLabels: {{env: prod}}}}"
    ));
    bench.store.unavailable = true;
    assert_eq!(bench.judge(CONFIG_MAP), "");
    assert_eq!(*bench.store.asked.lock().unwrap(), 0);
    assert_eq!(bench.judge(POD), "Unchecked [] forbidden");
    assert_eq!(
        bench.policies.rules()[0].needs,
        [crate::Need::own_namespace()]
    );
}

#[test]
fn a_policy_that_no_create_reaches_is_admission_only() {
    let is_admission_only = |operations: &str| {
        let rules = rule(&format!("operations: [{operations}], resources: [pods]"));
        matcher(&format!("resourceRules: {rules}")).policies.rules()[0].admission_only
    };
    assert!(is_admission_only("UPDATE, DELETE"));
    assert!(!is_admission_only("CREATE, DELETE"));
}

#[test]
fn a_namespaced_policy_keeps_to_its_namespace() {
    let judge = |namespace: &str| {
        let policy = policy("NamespacedValidatingPolicy", "")
            .replace("name: p", &format!("name: p, namespace: '{namespace}'"));
        Bench::new(&[&policy]).judge(CONFIG_MAP)
    };
    assert_eq!(
        [judge("shop"), judge(""), judge("other")],
        ["Pass [] success", "Pass [] success", ""]
    );
}

#[test]
fn autogen_aims_expressions_and_messages_at_the_template() {
    let validations =
        "validations: [{expression: 'size(object.spec.containers) > 1', message: see object.spec}]";
    let bench = Bench::new(&[&document(
        "ValidatingPolicy",
        &format!("{ON_PODS}, {validations}"),
    )]);
    assert_eq!(bench.judge(POD), "Pass [] success");
    assert_eq!(
        bench.judge(DEPLOYMENT),
        "Fail [] see object.spec.template.spec"
    );
    assert_eq!(
        bench.judge(CRON_JOB),
        "Fail [] see object.spec.jobTemplate.spec.template.spec"
    );
}

#[test]
fn autogen_covers_the_chosen_controllers_of_an_unfiltered_policy() {
    let plurals = |spec: &str| {
        let bench = Bench::new(&[&document("ValidatingPolicy", spec)]);
        bench.policies.rules()[0]
            .targets
            .iter()
            .map(|target| target.plural.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let choosing =
        |list| format!("{ON_PODS}, autogen: {{podControllers: {{controllers: {list}}}}}");
    assert_eq!(
        plurals(ON_PODS),
        "pods daemonsets deployments replicasets statefulsets jobs cronjobs"
    );
    assert_eq!(plurals(&choosing("[jobs, Deployment]")), "pods jobs");
    assert_eq!(plurals(&choosing("[]")), "pods");
    assert_eq!(
        plurals(&ON_PODS.replace(
            "{resourceRules",
            "{objectSelector: {matchLabels: {a: b}}, resourceRules"
        )),
        "pods"
    );
    assert_eq!(
        plurals(&ON_PODS.replace("[pods]", "[pods], resourceNames: [a]")),
        "pods"
    );
}
