# What the restricted level of the Kubernetes Pod Security Standards (1.35) adds to the baseline.
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-volume-types
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Volume types
    policies.kyverno.io/category: Pod Security Standards (Restricted)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      Storage should come through the cluster, not from a driver or server that the Pod names itself.
spec:
  rules:
    - name: safe-volume-types-only
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Use only configMap, csi, downwardAPI, emptyDir, ephemeral, image, persistentVolumeClaim, projected
          and secret volumes.
        deny:
          conditions:
            all:
              - key: "{{ request.object.spec.volumes[].keys(@)[] || `[]` }}"
                operator: AnyNotIn
                value:
                  [name, configMap, csi, downwardAPI, emptyDir, ephemeral, image, persistentVolumeClaim, projected, secret]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-privilege-escalation
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Privilege escalation
    policies.kyverno.io/category: Pod Security Standards (Restricted)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      Unless it is forbidden, a process can gain privileges by running a setuid program.
spec:
  rules:
    - name: no-escalation
      match: {any: [{resources: {kinds: [Pod]}}]}
      preconditions:
        all:
          - key: "{{ request.object.spec.os.name || '' }}"
            operator: NotEquals
            value: windows
      validate:
        message: >-
          Set securityContext.allowPrivilegeEscalation to false in every container.
        pattern:
          spec:
            containers: &containers
              - securityContext:
                  allowPrivilegeEscalation: false
            =(initContainers): *containers
            =(ephemeralContainers): *containers
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-non-root
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Running as non-root
    policies.kyverno.io/category: Pod Security Standards (Restricted)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      The kubelet should refuse to start a container whose image would run as root.
      A Pod with its own user namespace (hostUsers: false) is exempt.
spec:
  rules:
    - name: run-as-non-root
      match: {any: [{resources: {kinds: [Pod]}}]}
      preconditions:
        all:
          - key: "{{ request.object.spec.hostUsers == `false` }}"
            operator: Equals
            value: false
      validate:
        message: >-
          Set securityContext.runAsNonRoot to true in the Pod or in every container, and to false nowhere.
        anyPattern:
          - spec:
              securityContext:
                runAsNonRoot: true
              containers: &inheriting
                - =(securityContext):
                    =(runAsNonRoot): true
              =(initContainers): *inheriting
              =(ephemeralContainers): *inheriting
          - spec:
              =(securityContext):
                =(runAsNonRoot): true
              containers: &explicit
                - securityContext:
                    runAsNonRoot: true
              =(initContainers): *explicit
              =(ephemeralContainers): *explicit
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-non-root-user
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Running as a non-root user
    policies.kyverno.io/category: Pod Security Standards (Restricted)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      User 0 in a container is root on the node, should the container be escaped.
      A Pod with its own user namespace (hostUsers: false) is exempt.
spec:
  rules:
    - name: not-user-zero
      match: {any: [{resources: {kinds: [Pod]}}]}
      preconditions:
        all:
          - key: "{{ request.object.spec.hostUsers == `false` }}"
            operator: Equals
            value: false
      validate:
        message: >-
          Set securityContext.runAsUser to a user other than 0, or remove it.
        pattern:
          spec:
            =(securityContext): &context
              =(runAsUser): ">0"
            containers: &containers
              - =(securityContext): *context
            =(initContainers): *containers
            =(ephemeralContainers): *containers
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-seccomp
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Seccomp required
    policies.kyverno.io/category: Pod Security Standards (Restricted)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      Without a seccomp profile, most nodes let a container make every system call.
spec:
  rules:
    - name: seccomp-profile
      match: {any: [{resources: {kinds: [Pod]}}]}
      preconditions:
        all:
          - key: "{{ request.object.spec.os.name || '' }}"
            operator: NotEquals
            value: windows
      validate:
        message: >-
          Set securityContext.seccompProfile.type to RuntimeDefault or Localhost in the Pod or in every
          container, and to Unconfined nowhere.
        anyPattern:
          - spec:
              securityContext:
                seccompProfile:
                  type: RuntimeDefault | Localhost
              containers: &inheriting
                - =(securityContext):
                    =(seccompProfile):
                      type: RuntimeDefault | Localhost
              =(initContainers): *inheriting
              =(ephemeralContainers): *inheriting
          - spec:
              =(securityContext):
                =(seccompProfile):
                  type: RuntimeDefault | Localhost
              containers: &explicit
                - securityContext:
                    seccompProfile:
                      type: RuntimeDefault | Localhost
              =(initContainers): *explicit
              =(ephemeralContainers): *explicit
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-capabilities
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: No capabilities
    policies.kyverno.io/category: Pod Security Standards (Restricted)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      A container should drop every capability, and take back only the one to bind low ports.
spec:
  rules:
    - name: drop-all
      match: {any: [{resources: {kinds: [Pod]}}]}
      preconditions:
        all:
          - key: "{{ request.object.spec.os.name || '' }}"
            operator: NotEquals
            value: windows
      validate:
        message: >-
          Put ALL in securityContext.capabilities.drop in every container.
        foreach:
          - list: request.object.spec.[initContainers, containers, ephemeralContainers][]
            deny:
              conditions:
                all:
                  - key: "{{ contains(element.securityContext.capabilities.drop || `[]`, 'ALL') }}"
                    operator: Equals
                    value: false
    - name: add-only-net-bind-service
      match: {any: [{resources: {kinds: [Pod]}}]}
      preconditions:
        all:
          - key: "{{ request.object.spec.os.name || '' }}"
            operator: NotEquals
            value: windows
      validate:
        message: >-
          Remove everything but NET_BIND_SERVICE from securityContext.capabilities.add.
        pattern:
          spec:
            containers: &containers
              - =(securityContext):
                  =(capabilities):
                    =(add): [NET_BIND_SERVICE]
            =(initContainers): *containers
            =(ephemeralContainers): *containers
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restricted-proc-mount
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: The /proc mount in a user namespace
    policies.kyverno.io/category: Pod Security Standards (Restricted)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      The baseline lets a Pod with its own user namespace unmask /proc. This level does not.
spec:
  rules:
    - name: masked-proc
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Remove securityContext.procMount, or set it to Default.
        deny:
          conditions:
            all:
              - key: "{{ request.object.spec.hostUsers == `false` }}"
                operator: Equals
                value: true
              - key: >-
                  {{ request.object.spec.[initContainers, containers, ephemeralContainers][].securityContext.procMount || `[]` }}
                operator: AnyNotIn
                value: [Default]
