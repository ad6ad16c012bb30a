# Known failures, for `kyverno apply --baseline`. Written by `kyverno apply --write-baseline`.
version: 2
failures:
- {namespace: prod, owner: Deployment.apps/web, policy: tags, rule: tag, fields: ["spec.containers[app].image"], files: [app.yaml], reason: "the vendor's image, see #12", expires: "2999-01-31"}
- {cluster: east, namespace: prod, owner: CronJob.batch/backup, policy: tags, rule: tag, fields: ["*"], kinds: [CronJob.batch, Pod]}
- {cluster: east, namespace: prod, owner: Deployment.apps/api, policy: tags, rule: tag, below: ["spec.containers[proxy].image"], kinds: [Pod]}
