# Roles and bindings that give more than they seem to. A wildcard counts as all that it stands for.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: rbac-wildcards
  annotations:
    policies.kyverno.io/title: Wildcards in roles
    policies.kyverno.io/category: RBAC
    policies.kyverno.io/severity: high
    policies.kyverno.io/description: >-
      A wildcard also grants the verbs, resources and API groups that are added later.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [clusterroles, roles]
  variables:
    - name: rules
      expression: >-
        object.?rules.orValue(null) == null ? [] : object.rules
  validations:
    - expression: >-
        !variables.rules.exists(rule,
          '*' in rule.?apiGroups.orValue([])
          || '*' in rule.?resources.orValue([])
          || '*' in rule.?verbs.orValue([]))
      message: >-
        Replace each * with the API groups, resources and verbs that are needed.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: rbac-cluster-admin
  annotations:
    policies.kyverno.io/title: Bindings to cluster-admin
    policies.kyverno.io/category: RBAC
    policies.kyverno.io/severity: critical
    policies.kyverno.io/description: >-
      cluster-admin may do anything: in one namespace through a RoleBinding, and everywhere
      through a ClusterRoleBinding.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [clusterrolebindings, rolebindings]
  validations:
    - expression: >-
        !(object.roleRef.kind == 'ClusterRole' && object.roleRef.name == 'cluster-admin')
      message: >-
        Bind a role that grants only what is needed, in place of cluster-admin.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: rbac-anonymous
  annotations:
    policies.kyverno.io/title: Anonymous subjects
    policies.kyverno.io/category: RBAC
    policies.kyverno.io/severity: critical
    policies.kyverno.io/description: >-
      What is granted to these subjects is granted to anyone who can reach the API server.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [clusterrolebindings, rolebindings]
  variables:
    - name: subjects
      expression: >-
        object.?subjects.orValue(null) == null ? [] : object.subjects
  validations:
    - expression: >-
        !variables.subjects.exists(subject, subject.name in ['system:anonymous', 'system:unauthenticated'])
      message: >-
        Remove system:anonymous and system:unauthenticated from the subjects.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: rbac-escalate-and-bind
  annotations:
    policies.kyverno.io/title: The verbs escalate and bind
    policies.kyverno.io/category: RBAC
    policies.kyverno.io/severity: high
    policies.kyverno.io/description: >-
      With escalate a subject can add any permission to a role, and with bind it can give itself a
      role that it does not have.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [clusterroles, roles]
  variables:
    - name: rules
      expression: >-
        object.?rules.orValue(null) == null ? [] : object.rules
  validations:
    - expression: >-
        !variables.rules.exists(rule,
          rule.?apiGroups.orValue([]).exists(group, group in ['rbac.authorization.k8s.io', '*'])
          && rule.?resources.orValue([]).exists(name, name in ['roles', 'clusterroles', '*'])
          && rule.?verbs.orValue([]).exists(verb, verb in ['escalate', 'bind', '*']))
      message: >-
        Remove escalate and bind, and any * that stands for them, from the rules on roles.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: rbac-impersonate
  annotations:
    policies.kyverno.io/title: The verb impersonate
    policies.kyverno.io/category: RBAC
    policies.kyverno.io/severity: high
    policies.kyverno.io/description: >-
      A subject that may impersonate another has all of that one's permissions.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [clusterroles, roles]
  variables:
    - name: rules
      expression: >-
        object.?rules.orValue(null) == null ? [] : object.rules
  validations:
    - expression: >-
        !variables.rules.exists(rule,
          'impersonate' in rule.?verbs.orValue([])
          || ('*' in rule.?verbs.orValue([])
            && rule.?apiGroups.orValue([]).exists(group, group in ['', '*'])
            && rule.?resources.orValue([]).exists(name, name in ['users', 'groups', 'serviceaccounts', '*'])))
      message: >-
        Remove impersonate, and any * that stands for it, from the rules.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: rbac-read-secrets
  annotations:
    policies.kyverno.io/title: Reading Secrets
    policies.kyverno.io/category: RBAC
    policies.kyverno.io/severity: high
    policies.kyverno.io/description: >-
      Secrets hold other subjects' credentials, and list and watch show their data just as get
      does. A rule that names its Secrets passes.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [clusterroles, roles]
  variables:
    - name: rules
      expression: >-
        object.?rules.orValue(null) == null ? [] : object.rules
  validations:
    - expression: >-
        !variables.rules.exists(rule,
          rule.?apiGroups.orValue([]).exists(group, group in ['', '*'])
          && rule.?resources.orValue([]).exists(name, name in ['secrets', '*'])
          && rule.?verbs.orValue([]).exists(verb, verb in ['get', 'list', 'watch', '*'])
          && (rule.?resourceNames.orValue(null) == null || size(rule.resourceNames) == 0))
      message: >-
        Name the Secrets that are needed in resourceNames, or remove get, list and watch on secrets.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: rbac-pod-exec
  annotations:
    policies.kyverno.io/title: Running commands in Pods
    policies.kyverno.io/category: RBAC
    policies.kyverno.io/severity: high
    policies.kyverno.io/description: >-
      Whoever can exec into a Pod, or attach to it, has its Secrets and its service account. Over
      a WebSocket, get can be enough.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [clusterroles, roles]
  variables:
    - name: rules
      expression: >-
        object.?rules.orValue(null) == null ? [] : object.rules
  validations:
    - expression: >-
        !variables.rules.exists(rule,
          rule.?apiGroups.orValue([]).exists(group, group in ['', '*'])
          && rule.?resources.orValue([]).exists(name,
            name in ['pods/exec', 'pods/attach', '*/exec', '*/attach', '*'])
          && rule.?verbs.orValue([]).exists(verb, verb in ['create', 'get', '*']))
      message: >-
        Remove pods/exec and pods/attach from the role, and grant them only for as long as someone
        debugs.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: rbac-node-proxy
  annotations:
    policies.kyverno.io/title: The kubelet's API
    policies.kyverno.io/category: RBAC
    policies.kyverno.io/severity: high
    policies.kyverno.io/description: >-
      nodes/proxy reaches the kubelet's API, which runs commands in any Pod of the node, past
      admission control. Even get allows that.
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [clusterroles, roles]
  variables:
    - name: rules
      expression: >-
        object.?rules.orValue(null) == null ? [] : object.rules
  validations:
    - expression: >-
        !variables.rules.exists(rule,
          rule.?apiGroups.orValue([]).exists(group, group in ['', '*'])
          && rule.?resources.orValue([]).exists(name, name in ['nodes/proxy', '*/proxy', '*'])
          && rule.?verbs.orValue([]).exists(verb, verb in ['create', 'get', '*']))
      message: >-
        Remove nodes/proxy from the role. For monitoring, nodes/metrics and nodes/stats are enough.
