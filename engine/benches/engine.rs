//! What the engine's hot paths take for one Pod: `cargo bench -p kyverno-engine`.
#![expect(
    clippy::unwrap_used,
    reason = "the inputs are fixed, and a benchmark that fails should stop"
)]

use divan::{Bencher, black_box};
use kyverno_engine::jmespath::Expression;
use kyverno_engine::{Arena, Document, Outcome, PolicySet, Request, ResourceType, Value, yaml};

const POD: &str = r#"{"apiVersion": "v1", "kind": "Pod",
    "metadata": {"name": "checkout", "namespace": "shop", "labels": {"app": "checkout", "team": "payments"}},
    "spec": {"containers": [
        {"name": "app", "image": "registry.example/shop/checkout:1.4.2", "ports": [{"containerPort": 8080}],
         "resources": {"requests": {"cpu": "200m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}}},
        {"name": "proxy", "image": "registry.example/shop/proxy:2.0", "ports": [{"containerPort": 8443}],
         "resources": {"requests": {"cpu": "50m", "memory": "32Mi"}, "limits": {"memory": "64Mi"}}}]}}"#;

const PATTERN_POLICY: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: limits}
spec:
  rules:
  - name: limits
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      pattern:
        spec:
          containers:
          - {image: 'registry.example/*', resources: {limits: {memory: '<=1Gi'}}}
";

const CEL_POLICY: &str = "
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: limits}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
  - expression: >-
      object.spec.containers.all(c, c.image.startsWith('registry.example/')
        && quantity(c.resources.limits.memory).compareTo(quantity('1Gi')) <= 0)
";

fn main() {
    divan::main();
}

/// Times `work` with an arena that is reused, as in a scan.
fn with_arena(bencher: Bencher, work: impl Fn(&Arena)) {
    let mut arena = Arena::new();
    bencher.bench_local(|| {
        arena.reset();
        work(&arena);
    });
}

fn compile(policy: &str) -> PolicySet {
    let mut builder = PolicySet::builder();
    builder
        .add(Document::from_yaml(policy).unwrap().value())
        .unwrap();
    builder.build()
}

fn evaluate(bencher: Bencher, policy: &str) {
    let (policies, pod, pods) = (
        compile(policy),
        Document::from_json(POD).unwrap(),
        ResourceType::guess("v1", "Pod"),
    );
    with_arena(bencher, |arena| {
        let evaluation = policies.evaluate(arena, Request::new(black_box(pod.value()), &pods));
        assert_eq!(evaluation.verdicts[0].outcome, Outcome::Pass);
    });
}

#[divan::bench]
fn parse_json(bencher: Bencher) {
    with_arena(bencher, |arena| {
        _ = black_box(Value::from_json(arena, black_box(POD)).unwrap())
    });
}

#[divan::bench]
fn parse_yaml(bencher: Bencher) {
    let text = yaml::to_string(Document::from_json(POD).unwrap().value());
    with_arena(bencher, |arena| {
        _ = black_box(yaml::read(arena, black_box(&text)).unwrap())
    });
}

#[divan::bench]
fn jmespath(bencher: Bencher) {
    let pod = Document::from_json(POD).unwrap();
    let query =
        Expression::compile("spec.[initContainers, containers][].ports[?containerPort > `1024`][]")
            .unwrap();
    with_arena(bencher, |arena| {
        _ = black_box(query.search(arena, black_box(pod.value())).unwrap())
    });
}

#[divan::bench]
fn pattern(bencher: Bencher) {
    evaluate(bencher, PATTERN_POLICY);
}

#[divan::bench]
fn cel(bencher: Bencher) {
    evaluate(bencher, CEL_POLICY);
}

#[divan::bench]
fn compile_pattern_policy() -> PolicySet {
    compile(black_box(PATTERN_POLICY))
}

#[divan::bench]
fn compile_cel_policy() -> PolicySet {
    compile(black_box(CEL_POLICY))
}
