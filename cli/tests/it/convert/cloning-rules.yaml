# The name of a policy, and its one rule. Each reads the ConfigMap `open/settings`.
clone:
  match: {any: [{resources: {kinds: [Namespace]}}]}
  generate:
    apiVersion: v1
    kind: ConfigMap
    name: copy
    namespace: '{{ request.object.metadata.name }}'
    clone: {namespace: open, name: settings}
clone-list:
  match: {any: [{resources: {kinds: [Namespace]}}]}
  generate:
    namespace: '{{ request.object.metadata.name }}'
    cloneList: {namespace: open, kinds: [v1/ConfigMap]}
target:
  match: {any: [{resources: {kinds: [Namespace]}}]}
  mutate:
    targets: [{apiVersion: v1, kind: ConfigMap, namespace: open, name: settings}]
    patchStrategicMerge: {metadata: {labels: {state: seen}}}
