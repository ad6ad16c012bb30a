# What release 0.1.0 published for the namespace of `Fixture::new("upgraded")`.
apiVersion: wgpolicyk8s.io/v1alpha2
kind: PolicyReport
metadata:
  annotations:
    kyverno-rs/passes: '{"version":1,"rules":[["ok","ok"]],"rows":[{"group":"","kind":"Pod","passed":[0],"objects":["6320f087243b7109","7340a4635038d9be"]}]}'
  creationTimestamp: "2026-12-29T06:29:18Z"
  generation: 1
  labels:
    app.kubernetes.io/managed-by: kyverno-rs
  name: polr-ns-upgraded
  namespace: upgraded
  resourceVersion: "211"
  uid: a719ded0-6f13-48c9-96c0-7f946418bf46
results:
- message: 'validation error: not ok. rule ok failed at path /metadata/labels/'
  policy: ok
  resources:
  - apiVersion: v1
    kind: ConfigMap
    name: settings
    namespace: upgraded
    uid: 578d4117-d4cf-4786-ad76-a6a5d6db6c27
  result: fail
  rule: ok
  scored: true
  source: kyverno
  timestamp:
    nanos: 0
    seconds: 1798525757
- message: 'validation error: not ok. rule ok failed at path /metadata/labels/ok/'
  policy: ok
  resources:
  - apiVersion: v1
    kind: Pod
    name: bad
    namespace: upgraded
    uid: e7c5cdf3-55a2-4ec5-80cb-47c759dbb485
  result: fail
  rule: ok
  scored: true
  source: kyverno
  timestamp:
    nanos: 0
    seconds: 1798525757
scope:
  apiVersion: v1
  kind: Namespace
  name: upgraded
summary:
  error: 0
  fail: 2
  pass: 2
  skip: 0
  warn: 0
