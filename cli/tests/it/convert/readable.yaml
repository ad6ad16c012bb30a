apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: no-node-ports
  annotations:
    policies.kyverno.io/severity: medium
spec:
  rules:
  - name: type
    match: {any: [{resources: {kinds: [Service]}}]}
    validate:
      message: Use a LoadBalancer or an Ingress.
      pattern:
        spec:
          =(type): "!NodePort"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: own-images
spec:
  rules:
  - name: registry
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: Images must come from our registry.
      pattern:
        spec:
          containers:
          - image: registry.test/*
          =(initContainers):
          - image: registry.test/*
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: default-team
spec:
  rules:
  - name: label
    match: {any: [{resources: {kinds: [ConfigMap]}}]}
    mutate:
      patchStrategicMerge:
        metadata:
          labels:
            +(team): none
