# The name of a policy, and its one rule. A rule without `match` is for Pods.
wildcards:
  validate: {pattern: {spec: {containers: [{image: 'eu.test/* | *.eu.test/app-?:*'}]}}}
negated-wildcard:
  validate: {pattern: {spec: {containers: [{image: '!*:latest'}]}}}
quantities:
  validate: {pattern: {spec: {containers: [{resources: {limits: {memory: '<=2Gi & >=64Mi'}}}]}}}
range:
  validate: {pattern: {spec: {containers: [{=(ports): [{containerPort: 8000-8999}]}]}}}
equality-anchor:
  validate: {pattern: {spec: {=(hostNetwork): false}}}
negation-anchor:
  validate: {pattern: {spec: {=(volumes): [{X(hostPath): 'null'}]}}}
conditional-anchor:
  validate: {pattern: {spec: {containers: [{(image): '*:latest', imagePullPolicy: Always}]}}}
existence-anchor:
  validate: {pattern: {spec: {^(containers): [{name: proxy}]}}}
global-anchor:
  validate: {pattern: {spec: {containers: [{<(image): 'eu.test/*'}], imagePullSecrets: [{name: eu}]}}}
wildcard-key:
  validate: {pattern: {=(metadata): {=(annotations): {=(profile.test/*): default}}}}
any-pattern:
  validate:
    anyPattern:
    - spec: {securityContext: {runAsNonRoot: true}}
    - spec: {containers: [{securityContext: {runAsNonRoot: true}}]}
preconditions:
  preconditions:
    any:
    - {key: "{{ request.object.metadata.labels.tier || '' }}", operator: Equals, value: web}
    - {key: "{{ request.object.spec.hostPID || `false` }}", operator: Equals, value: true}
  validate: {pattern: {spec: {priorityClassName: '?*'}}}
projection:
  validate:
    deny:
      conditions:
        any:
        - key: "{{ request.object.spec.[initContainers, containers][].securityContext.capabilities.add[] }}"
          operator: AnyNotIn
          value: [CHOWN, KILL]
filter-and-function:
  validate:
    deny:
      conditions:
        all:
        - key: "{{ length(request.object.spec.containers[?starts_with(name, 'debug')]) }}"
          operator: GreaterThan
          value: 0
variable:
  context:
  - {name: grace, variable: {jmesPath: request.object.spec.terminationGracePeriodSeconds, default: 30}}
  validate:
    message: '{{ grace }} seconds is too long'
    deny: {conditions: {all: [{key: '{{ grace }}', operator: GreaterThan, value: 60}]}}
nested-loops:
  validate:
    foreach:
    - list: request.object.spec.containers
      foreach:
      - list: element.ports
        deny: {conditions: {all: [{key: '{{ element.containerPort }}', operator: Equals, value: 22}]}}
images:
  validate:
    foreach:
    - list: request.object.spec.containers
      deny:
        conditions:
          all:
          - {key: '{{ images.containers."{{ element.name }}".registry }}', operator: Equals, value: docker.io}
pod-security:
  validate:
    podSecurity:
      level: baseline
      version: latest
      exclude: [{controlName: Capabilities, images: ['eu.test/*']}]
written-in-cel:
  validate: {cel: {expressions: [{expression: "object.spec.restartPolicy == 'Never'"}]}}
duration-in-cel:
  validate:
    cel: {expressions: [{expression: "duration(object.metadata.?annotations.?ttl.orValue('1h')) < duration('8h')"}]}
out-of-autogens-reach:
  validate:
    deny: {conditions: {all: [{key: "{{ request.\"object\".metadata.labels.tier || '' }}", operator: Equals, value: web}]}}
arithmetic:
  validate:
    deny: {conditions: {all: [{key: "{{ add(length(request.object.spec.containers), `1`) }}", operator: Equals, value: 3}]}}
merged-maps:
  validate:
    deny:
      conditions:
      - key: "{{ merge(request.object.metadata.labels || `{}`, {team: 'a'}) | length(@) }}"
        operator: GreaterThan
        value: 1
      - {key: "{{ request.object.metadata.labels.tier || '' }}", operator: NotEquals, value: web}
range-as-text:
  validate: {pattern: {metadata: {annotations: {weight: 1-5}}}}
selectors:
  match:
    any:
    - resources: {kinds: [Service], selector: {matchLabels: {reach: internal}}}
    - resources: {kinds: [Service], names: ['internal-*']}
  exclude: {any: [{resources: {namespaces: [kube-system]}}]}
  validate: {pattern: {spec: {type: ClusterIP}}}
