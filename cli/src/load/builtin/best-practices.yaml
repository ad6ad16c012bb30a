# What keeps workloads running and contained, beyond the Pod Security Standards.
# `.orValue(null) == null` is true of an absent field, and of one that Helm left without a value.
# With the annotation lists-manifests, a scan of files answers resource.List from those files.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: best-practices-requests
  annotations:
    policies.kyverno.io/title: Resource requests
    policies.kyverno.io/category: Best Practices
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      The scheduler places a Pod by its requests. Without them it overfills nodes, and the Pod is
      the first to be evicted. A limit counts, since the request defaults to it.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  variables:
    - name: containers
      expression: >-
        object.spec.containers
        + (object.spec.?initContainers.orValue(null) == null ? [] : object.spec.initContainers)
    - name: offenders
      expression: >-
        variables.containers.filter(container,
          ['cpu', 'memory'].exists(name,
            container.?resources.?requests[?name].orValue(null) == null
            && container.?resources.?limits[?name].orValue(null) == null))
  validations:
    - expression: >-
        size(variables.offenders) == 0
      messageExpression: >-
        'Set resources.requests.cpu and resources.requests.memory in '
        + variables.offenders.map(container, container.name).join(', ') + '.'
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: best-practices-limits
  annotations:
    policies.kyverno.io/title: Memory limits
    policies.kyverno.io/category: Best Practices
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      A container without a memory limit can take all of its node's memory. No CPU limit is asked
      for, since the kernel shares out CPU by the requests.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  variables:
    - name: containers
      expression: >-
        object.spec.containers
        + (object.spec.?initContainers.orValue(null) == null ? [] : object.spec.initContainers)
    - name: offenders
      expression: >-
        variables.containers.filter(container,
          container.?resources.?limits.?memory.orValue(null) == null)
  validations:
    - expression: >-
        size(variables.offenders) == 0
      messageExpression: >-
        'Set resources.limits.memory in '
        + variables.offenders.map(container, container.name).join(', ') + '.'
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: best-practices-probes
  annotations:
    policies.kyverno.io/title: Readiness and liveness probes
    policies.kyverno.io/category: Best Practices
    policies.kyverno.io/severity: low
    policies.kyverno.io/description: >-
      Without probes, a container gets traffic before it can serve it, and is not restarted when
      it hangs. Pods that run to completion need none.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  matchConditions:
    - name: runs-for-good
      expression: >-
        !(object.spec.?restartPolicy.orValue('Always') in ['Never', 'OnFailure'])
  variables:
    - name: offenders
      expression: >-
        object.spec.containers.filter(container,
          container.?readinessProbe.orValue(null) == null
          || container.?livenessProbe.orValue(null) == null)
  validations:
    - expression: >-
        size(variables.offenders) == 0
      messageExpression: >-
        'Add a readinessProbe and a livenessProbe to '
        + variables.offenders.map(container, container.name).join(', ') + '.'
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: best-practices-image-tags
  annotations:
    policies.kyverno.io/title: Image tags
    policies.kyverno.io/category: Best Practices
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      An image without a tag, or tagged latest, can change at each restart, and cannot be rolled
      back.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  variables:
    - name: containers
      expression: >-
        object.spec.containers
        + (object.spec.?initContainers.orValue(null) == null ? [] : object.spec.initContainers)
    - name: offenders
      expression: >-
        variables.containers.filter(container,
          !container.image.contains('@')
          && (!container.image.matches(':[^/]+$') || container.image.endsWith(':latest')))
  validations:
    - expression: >-
        size(variables.offenders) == 0
      messageExpression: >-
        'Use a version tag or a digest, not latest, for the image of '
        + variables.offenders.map(container, container.name).join(', ') + '.'
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: best-practices-read-only-root
  annotations:
    policies.kyverno.io/title: Read-only root file system
    policies.kyverno.io/category: Best Practices
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      An intruder who can write to a container's root file system can replace its programs.
      Windows does not have the setting.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  matchConditions:
    - name: is-not-windows
      expression: >-
        object.spec.?os.?name.orValue('linux') != 'windows'
  variables:
    - name: containers
      expression: >-
        object.spec.containers
        + (object.spec.?initContainers.orValue(null) == null ? [] : object.spec.initContainers)
    - name: offenders
      expression: >-
        variables.containers.filter(container,
          container.?securityContext.?readOnlyRootFilesystem.orValue(false) != true)
  validations:
    - expression: >-
        size(variables.offenders) == 0
      messageExpression: >-
        'Mount an emptyDir where files are written, and set securityContext.readOnlyRootFilesystem to true in '
        + variables.offenders.map(container, container.name).join(', ') + '.'
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: best-practices-default-namespace
  annotations:
    policies.kyverno.io/title: The default namespace
    policies.kyverno.io/category: Best Practices
    policies.kyverno.io/severity: low
    policies.kyverno.io/description: >-
      Quotas, network policies and roles are set by namespace, and default belongs to no team.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [daemonsets, deployments, statefulsets]
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [cronjobs, jobs]
  validations:
    - expression: >-
        object.metadata.?namespace.orValue('default') != 'default'
      message: >-
        Move the workload to a namespace of its own.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: best-practices-service-account-token
  annotations:
    policies.kyverno.io/title: Mounted service account tokens
    policies.kyverno.io/category: Best Practices
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      Every Pod gets credentials for the API server unless it declines them, and few Pods need
      any. The same setting on the ServiceAccount is not looked up.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  validations:
    - expression: >-
        object.spec.?automountServiceAccountToken.orValue(true) == false
      message: >-
        Set automountServiceAccountToken to false in the Pod, or make an exception if it calls the
        API server.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: best-practices-replicas
  annotations:
    policies.kyverno.io/title: Single replicas
    policies.kyverno.io/category: Best Practices
    policies.kyverno.io/severity: low
    policies.kyverno.io/description: >-
      A workload with one replica is down whenever its node is drained or fails. One that leaves
      replicas unset gets one.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets]
  validations:
    - expression: >-
        object.spec.?replicas.orValue(null) != null && object.spec.replicas != 1
      message: >-
        Set replicas, or the minReplicas of its autoscaler, to 2 or more.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: best-practices-service-selector
  annotations:
    kyverno-rs/lists-manifests: "true"
    policies.kyverno.io/title: Services that select nothing
    policies.kyverno.io/category: Best Practices
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      A Service whose selector matches no Pod, and no workload's Pod template, has nothing to send
      traffic to.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
  matchConditions:
    - name: has-a-selector
      expression: >-
        object.?spec.?selector.orValue(null) != null && size(object.spec.selector) > 0
        && object.spec.?type.orValue('') != 'ExternalName'
  variables:
    - name: selector
      expression: >-
        object.spec.selector
  validations:
    - expression: >-
        dyn(resource.List('v1', 'pods', object.metadata.namespace)).items
          .exists(pod, variables.selector.all(key,
            pod.metadata.?labels[?key].orValue(null) == variables.selector[key]))
        || dyn(resource.List('apps/v1', 'deployments', object.metadata.namespace)).items
          .exists(workload, variables.selector.all(key,
            workload.spec.template.?metadata.?labels[?key].orValue(null) == variables.selector[key]))
        || dyn(resource.List('apps/v1', 'statefulsets', object.metadata.namespace)).items
          .exists(workload, variables.selector.all(key,
            workload.spec.template.?metadata.?labels[?key].orValue(null) == variables.selector[key]))
        || dyn(resource.List('apps/v1', 'daemonsets', object.metadata.namespace)).items
          .exists(workload, variables.selector.all(key,
            workload.spec.template.?metadata.?labels[?key].orValue(null) == variables.selector[key]))
      message: >-
        Make the selector match the labels of a workload's Pods in this namespace, or delete the
        Service.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: best-practices-disruption-budget
  annotations:
    kyverno-rs/lists-manifests: "true"
    policies.kyverno.io/title: Workloads without a PodDisruptionBudget
    policies.kyverno.io/category: Best Practices
    policies.kyverno.io/severity: low
    policies.kyverno.io/description: >-
      Without a budget, draining nodes may take down all of a workload's Pods at once.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets]
  matchConditions:
    - name: is-not-scaled-to-zero
      expression: >-
        object.spec.?replicas.orValue(1) != 0
  variables:
    - name: labels
      expression: >-
        object.spec.template.?metadata.?labels.orValue({})
    - name: selectors
      expression: >-
        dyn(resource.List('policy/v1', 'poddisruptionbudgets', object.metadata.namespace)).items
          .filter(budget, budget.?spec.?selector.orValue(null) != null)
          .map(budget, budget.spec.selector)
  validations:
    - expression: >-
        variables.selectors.exists(selector,
          selector.?matchLabels.orValue({}).all(key,
            variables.labels[?key].orValue(null) == selector.matchLabels[key])
          && selector.?matchExpressions.orValue([]).all(term,
            term.operator == 'Exists' ? term.key in variables.labels
            : term.operator == 'DoesNotExist' ? !(term.key in variables.labels)
            : (variables.labels[?term.key].orValue(null) in term.values) == (term.operator == 'In')))
      message: >-
        Add a PodDisruptionBudget whose selector matches this workload's Pods.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: best-practices-network-policy
  annotations:
    kyverno-rs/lists-manifests: "true"
    policies.kyverno.io/title: Namespaces without a NetworkPolicy
    policies.kyverno.io/category: Best Practices
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      Until a NetworkPolicy selects a Pod, every other Pod in the cluster can reach it.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces]
  validations:
    - expression: >-
        size(dyn(resource.List('networking.k8s.io/v1', 'networkpolicies', object.metadata.name)).items) > 0
      message: >-
        Add a NetworkPolicy to the namespace, starting with one that denies all ingress.
