# The name of a policy, and its one rule for Pods. Each fails the Pods of `closed` and passes those of `open`.
config-map:
  context: [{name: settings, configMap: {name: settings, namespace: '{{ request.namespace }}'}}]
  validate: {deny: {conditions: {all: [{key: '{{ settings.data.state }}', operator: Equals, value: closed}]}}}
get:
  context:
  - name: state
    apiCall: {urlPath: '/api/v1/namespaces/{{ request.namespace }}', jmesPath: "metadata.labels.state || ''"}
  validate: {deny: {conditions: {all: [{key: '{{ state }}', operator: Equals, value: closed}]}}}
list:
  context:
  - name: count
    apiCall:
      urlPath: /api/v1/namespaces/{{ request.namespace }}/configmaps
      jmesPath: items[?data.state == 'closed'] | length(@)
  validate: {deny: {conditions: {all: [{key: '{{ count }}', operator: GreaterThan, value: 0}]}}}
list-by-label:
  context:
  - name: names
    apiCall: {urlPath: '/api/v1/namespaces?labelSelector=state=closed', jmesPath: 'items[].metadata.name'}
  validate: {deny: {conditions: {all: [{key: '{{ request.namespace }}', operator: AnyIn, value: '{{ names }}'}]}}}
global-context:
  context: [{name: namespaces, globalReference: {name: namespaces}}]
  validate:
    deny:
      conditions:
        all:
        - key: '{{ request.namespace }}'
          operator: AnyIn
          value: "{{ namespaces[?metadata.labels.state == 'closed'].metadata.name }}"
namespace-selector:
  match: {any: [{resources: {kinds: [Pod], namespaceSelector: {matchLabels: {state: 'clo*'}}}}]}
  validate: {deny: {}}
service:
  context: [{name: answer, apiCall: {service: {url: SERVICE}}}]
  validate: {deny: {conditions: {all: [{key: '{{ request.namespace }}', operator: Equals, value: '{{ answer.closed }}'}]}}}
