# What release 0.1.0 printed for `create scan-role team.yaml --name released`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: released
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - pods
  - replicationcontrollers
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - daemonsets
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - list
- apiGroups:
  - batch
  resources:
  - cronjobs
  - jobs
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: released
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: released
subjects:
- kind: ServiceAccount
  name: released
  namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: released
  namespace: default
rules:
- apiGroups:
  - ""
  resourceNames:
  - teams
  resources:
  - configmaps
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: released
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: released
subjects:
- kind: ServiceAccount
  name: released
  namespace: default
