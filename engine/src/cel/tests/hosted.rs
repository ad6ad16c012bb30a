//! What expressions ask of their host.

use super::*;
use crate::{Compat, Need};

/// Checks lines of `expression => the host's call`.
fn check_calls(env: &Env, table: &str) {
    for (source, expected) in table
        .trim()
        .lines()
        .map(|line| line.trim().split_once(" => ").unwrap())
    {
        assert_eq!(run(env, source).1, [expected], "{source}");
    }
}

#[test]
fn functions_become_queries() {
    check_calls(
        &env(Dialect::Kyverno),
        r#"
        resource.Get('v1', 'pods', 'a', 'b') => Get { api_version: v1, resource: pods, namespace: a, name: b }
        resource.Get(resource.ToGVR('v1', 'Pod'), 'a', 'b') => Get { api_version: v1, resource: pods, namespace: a, name: b }
        resource.List('v1', 'pods', '', {'k': 'v'}) => List { api_version: v1, resource: pods, namespace: , selector: k=v }
        resource.Post('g/v1', 'reviews', {'k': 1}) => Api { path: /apis/g/v1/reviews, body: Some({k:1}) }
        resource.Post('v1', 'reviews', 'a', {}) => Api { path: /api/v1/namespaces/a/reviews, body: Some({}) }
        globalContext.Get('a', 'b') => GlobalContext { name: a, projection: b }
        ['a'].map(image, image.GetMetadata(image)) => Image { reference: a }
        http.Get('u', {'k': 'v'}) => Http { url: u, headers: [(k, v)], body: None, ca_bundle:  }
        http.Client('ca').Post('u', [1]) => Http { url: u, headers: [], body: Some([1]), ca_bundle: ca }
        generator.Apply('a', [{'kind': object.data.word}]) => Generate a [{"kind":"abc"}]
        "#,
    );
}

#[test]
fn both_names_of_a_function_make_the_same_query() {
    let env = env(Dialect::Kyverno);
    for (newer, older) in [
        (
            "resource.get(resource.toGVR('v1', 'Pod'), 'a', 'b')",
            "resource.Get(resource.ToGVR('v1', 'Pod'), 'a', 'b')",
        ),
        (
            "resource.list('v1', 'pods', '')",
            "resource.List('v1', 'pods', '')",
        ),
        (
            "resource.post('v1', 'reviews', {})",
            "resource.Post('v1', 'reviews', {})",
        ),
        ("globalContext.get('a')", "globalContext.Get('a')"),
        ("image.getMetadata('a')", "image.GetMetadata('a')"),
        ("http.get('u')", "http.Get('u')"),
        ("http.post('u', 1)", "http.Post('u', 1)"),
        ("http.client('ca').get('u')", "http.Client('ca').Get('u')"),
        (
            "http.client('ca').post('u', 1)",
            "http.Client('ca').Post('u', 1)",
        ),
        ("generator.apply('a', [{}])", "generator.Apply('a', [{}])"),
    ] {
        assert_eq!(run(&env, newer).1.len(), 1, "{newer}");
        assert_eq!(run(&env, newer), run(&env, older));
        assert_eq!(
            env.compile(newer).unwrap().needs(),
            env.compile(older).unwrap().needs()
        );
    }
}

#[test]
fn an_http_answer_carries_its_status_from_1_19() {
    check_table(
        &env(Dialect::Kyverno),
        "
        [http.get('u').n, http.get('u').statusCode] == [1, 200] => true
        http.get('missing').statusCode == 404 && http.get('missing').body == null => true
        http.get('unknown') => unchecked: forbidden
        ",
    );
    check_table(
        &env(Dialect::Kyverno).with_compat(Compat::V1_17),
        "
        has(http.get('u').statusCode) => false
        http.get('missing') => error: request failed: not found
        ",
    );
}

#[test]
fn a_namespaced_policy_stays_in_its_namespace() {
    let mut env = env(Dialect::Kyverno);
    env.namespaced();
    check_calls(
        &env,
        "
        resource.Get('v1', 'pods', 'b') => Get { api_version: v1, resource: pods, namespace: own, name: b }
        resource.List('v1', 'pods') => List { api_version: v1, resource: pods, namespace: own, selector:  }
        generator.Apply([{}]) => Generate own [{}]
        ",
    );
    assert!(
        env.compile("resource.Get('v1', 'pods', 'other', 'b')")
            .is_err()
    );
    assert!(run(&env, "generator.Apply('other', [{}])").1.is_empty());
}

#[test]
fn the_authorizer_posts_a_review() {
    for (check, spec) in [
        (
            "path('/livez')",
            "nonResourceAttributes:{path:/livez,verb:get},user:me",
        ),
        (
            "requestResource",
            "resourceAttributes:{group:,name:it,namespace:,resource:pods,subresource:,verb:get},user:me",
        ),
        (
            "serviceAccount('a', 'b').group('g').resource('r').labelSelector('k')",
            "groups:[system:serviceaccounts,system:serviceaccounts:a],resourceAttributes:{group:g,\
             labelSelector:{rawSelector:k},resource:r,verb:get},user:system:serviceaccount:a:b",
        ),
    ] {
        let (result, calls) = run(
            &env(Dialect::Kubernetes),
            &format!("authorizer.{check}.check('get').allowed()"),
        );
        assert_eq!(result, "true");
        assert!(
            calls[0].contains(&format!("kind:SubjectAccessReview,spec:{{{spec}}}")),
            "{calls:?}"
        );
    }
}

#[test]
fn an_unknown_answer_is_dropped_only_where_it_cannot_matter() {
    check_table(
        &env(Dialect::Kyverno),
        "
        globalContext.Get('missing') => error: failed to get global reference: not found
        globalContext.Get('unknown').?a.orValue(true) => unchecked: forbidden
        globalContext.Get('unknown') || true => true
        globalContext.Get('unknown') || false => unchecked: forbidden
        object.none || globalContext.Get('unknown') => unchecked: forbidden
        ['missing', 'unknown'].all(name, globalContext.Get(name)) => unchecked: forbidden
        authorizer.path('/unknown').check('get').errored() => unchecked: forbidden
        ",
    );
}

#[test]
fn variables_are_lazy_and_evaluated_once() {
    let mut env = env(Dialect::Kyverno);
    env.define("broken", "object.none").unwrap();
    env.define("unused", "globalContext.Get('unused')").unwrap();
    env.define("used", "globalContext.Get('used').n").unwrap();
    let (result, calls) = run(
        &env,
        "[variables.used, variables.?used.value(), has(variables.used) ? 1 : 0]",
    );
    assert_eq!((result.as_str(), calls.len()), ("[1,1,1]", 1));
    check_table(
        &env,
        "variables.broken || true => true\nvariables.broken => error: no such key: none",
    );
}

#[test]
fn kubernetes_names_the_variable_that_fails() {
    let mut env = env(Dialect::Kubernetes);
    env.define("broken", "object.none").unwrap();
    let expected = r#"error: composited variable "broken" fails to evaluate: no such key: none"#;
    assert_eq!(run(&env, "variables.broken").0, expected);
}

#[test]
fn needs_follow_the_variables_that_are_read() {
    let mut env = env(Dialect::Kyverno);
    env.define(
        "settings",
        "resource.Get('v1', 'configmaps', namespaceObject.metadata.name, 'settings')",
    )
    .unwrap();
    env.define("unused", "http.Get('u')").unwrap();
    let expression = env
        .compile("variables.settings == globalContext.Get('entry')")
        .unwrap();
    let api_version = "v1".into();
    let resource = "configmaps".into();
    let namespace = "*".into();
    let name = "settings".into();
    let settings = Need::Objects {
        api_version,
        resource,
        namespace,
        name,
    };
    assert_eq!(
        expression.needs(),
        [
            Need::own_namespace(),
            settings,
            Need::GlobalContext("entry".into())
        ]
    );
}
