# Known failures, for `kyverno apply --baseline`. Written by `kyverno apply --write-baseline`.
version: 1
failures:
- {namespace: default, owner: Namespace/shop, policy: refuse, rule: check, files: [shop.yaml]}
