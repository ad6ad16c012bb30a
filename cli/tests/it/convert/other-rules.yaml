# The name of a policy, and its one rule. A rule without `match` is for Pods.
add-if-absent:
  mutate: {patchStrategicMerge: {metadata: {labels: {+(team): none}}}}
selected-items:
  mutate: {patchStrategicMerge: {spec: {containers: [{(image): '*:latest', imagePullPolicy: Always}]}}}
merged-by-key:
  preconditions: {all: [{key: "{{ request.object.metadata.labels.logs || '' }}", operator: Equals, value: shipped}]}
  mutate: {patchStrategicMerge: {spec: {containers: [{name: shipper, image: 'shipper:1'}]}}}
flag-into-a-label:
  preconditions: {all: [{key: "{{ request.object.spec.hostPID || `false` }}", operator: Equals, value: true}]}
  mutate: {patchStrategicMerge: {metadata: {labels: {risky: true}}}}
json-patch:
  mutate:
    patchesJson6902: |-
      - {op: remove, path: /spec/nodeSelector}
patch-in-a-loop:
  mutate:
    foreach:
    - list: request.object.spec.containers
      preconditions: {all: [{key: '{{ element.name }}', operator: Equals, value: app}]}
      patchesJson6902: |-
        - op: add
          path: /spec/containers/{{ elementIndex }}/securityContext/privileged
          value: false
data:
  match: {any: [{resources: {kinds: [Namespace], names: ['team-*']}}]}
  generate:
    apiVersion: v1
    kind: ConfigMap
    name: owner
    namespace: '{{ request.object.metadata.name }}'
    data: {data: {owner: '{{ request.object.metadata.name }}'}}
pull-secret:
  mutate: {patchStrategicMerge: {spec: {imagePullSecrets: [{name: registry}]}}}
finalizer:
  mutate: {patchStrategicMerge: {metadata: {finalizers: [example.test/keep]}}}
