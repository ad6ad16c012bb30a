# The baseline level of the Kubernetes Pod Security Standards (1.35), a policy for each control.
# The annotation null-is-absent makes a policy read `securityContext:` without a value as the API
# server does. Kyverno ignores it, and never sees such a field in a cluster.
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-host-process
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Windows HostProcess containers
    policies.kyverno.io/category: Pod Security Standards (Baseline)
    policies.kyverno.io/severity: high
    policies.kyverno.io/description: >-
      A HostProcess container runs directly on a Windows node, with access to all of it.
spec:
  rules:
    - name: no-host-process
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Remove securityContext.windowsOptions.hostProcess, or set it to false.
        pattern:
          spec:
            =(securityContext): &context
              =(windowsOptions):
                =(hostProcess): false
            containers: &containers
              - =(securityContext): *context
            =(initContainers): *containers
            =(ephemeralContainers): *containers
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-host-namespaces
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Host namespaces
    policies.kyverno.io/category: Pod Security Standards (Baseline)
    policies.kyverno.io/severity: high
    policies.kyverno.io/description: >-
      A Pod that shares the node's network, process or IPC namespace can watch and disturb everything else on
      the node.
spec:
  rules:
    - name: no-host-namespaces
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Remove hostNetwork, hostPID and hostIPC, or set them to false.
        pattern:
          spec:
            =(hostNetwork): false
            =(hostPID): false
            =(hostIPC): false
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-privileged
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Privileged containers
    policies.kyverno.io/category: Pod Security Standards (Baseline)
    policies.kyverno.io/severity: high
    policies.kyverno.io/description: >-
      A privileged container has every capability and every device of its node.
spec:
  rules:
    - name: not-privileged
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Remove securityContext.privileged, or set it to false.
        pattern:
          spec:
            containers: &containers
              - =(securityContext):
                  =(privileged): false
            =(initContainers): *containers
            =(ephemeralContainers): *containers
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-capabilities
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Capabilities beyond the default set
    policies.kyverno.io/category: Pod Security Standards (Baseline)
    policies.kyverno.io/severity: high
    policies.kyverno.io/description: >-
      Capabilities that a container runtime does not grant by default give power over the node's kernel.
spec:
  rules:
    - name: default-capabilities-only
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Remove from securityContext.capabilities.add whatever is not in the runtime's default set.
        pattern:
          spec:
            containers: &containers
              - =(securityContext):
                  =(capabilities):
                    =(add):
                      - >-
                        AUDIT_WRITE | CHOWN | DAC_OVERRIDE | FOWNER | FSETID | KILL | MKNOD | NET_BIND_SERVICE
                        | SETFCAP | SETGID | SETPCAP | SETUID | SYS_CHROOT
            =(initContainers): *containers
            =(ephemeralContainers): *containers
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-host-path
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: HostPath volumes
    policies.kyverno.io/category: Pod Security Standards (Baseline)
    policies.kyverno.io/severity: high
    policies.kyverno.io/description: >-
      A hostPath volume opens the node's own files to the Pod.
spec:
  rules:
    - name: no-host-path
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Replace the hostPath volume with another kind, such as emptyDir or persistentVolumeClaim.
        pattern:
          spec:
            =(volumes):
              - X(hostPath): "null"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-host-ports
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Host ports
    policies.kyverno.io/category: Pod Security Standards (Baseline)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      A host port listens on the node's address, where network policies may not reach.
spec:
  rules:
    - name: no-host-ports
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Remove hostPort, and expose the port through a Service.
        pattern:
          spec:
            containers: &containers
              - =(ports):
                  - =(hostPort): 0
            =(initContainers): *containers
            =(ephemeralContainers): *containers
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-host-probes
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Hosts in probes and lifecycle hooks
    policies.kyverno.io/category: Pod Security Standards (Baseline)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      A probe or hook that names a host makes the kubelet send requests there, from the node.
spec:
  rules:
    - name: no-probe-host
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Remove host from the probe or lifecycle hook, so that it reaches the Pod's own address.
        pattern:
          spec:
            containers: &containers
              - =(livenessProbe): &handler
                  =(httpGet):
                    =(host): ""
                  =(tcpSocket):
                    =(host): ""
                =(readinessProbe): *handler
                =(startupProbe): *handler
                =(lifecycle):
                  =(postStart): *handler
                  =(preStop): *handler
            =(initContainers): *containers
            =(ephemeralContainers): *containers
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-apparmor
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: AppArmor
    policies.kyverno.io/category: Pod Security Standards (Baseline)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      The runtime's AppArmor profile may be replaced by one from the node, but not turned off.
spec:
  rules:
    - name: confined-profile
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Set securityContext.appArmorProfile.type to RuntimeDefault or Localhost, or remove it.
        pattern:
          spec:
            =(securityContext): &context
              =(appArmorProfile):
                =(type): RuntimeDefault | Localhost
            containers: &containers
              - =(securityContext): *context
            =(initContainers): *containers
            =(ephemeralContainers): *containers
    - name: confined-annotation
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Set each container.apparmor.security.beta.kubernetes.io annotation to runtime/default or
          localhost/NAME, or remove it.
        deny:
          conditions:
            all:
              - key: >-
                  {{ length(items(request.object.metadata.annotations || `{}`, 'key', 'value')[?value
                  && starts_with(key, 'container.apparmor.security.beta.kubernetes.io/')
                  && value != 'runtime/default' && !starts_with(value, 'localhost/')]) }}
                operator: GreaterThan
                value: 0
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-selinux
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: SELinux
    policies.kyverno.io/category: Pod Security Standards (Baseline)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      An SELinux user, role or type other than those made for containers can escape their confinement.
spec:
  rules:
    - name: container-labels-only
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Remove user and role from securityContext.seLinuxOptions, and use no type but container_t,
          container_init_t, container_kvm_t or container_engine_t.
        pattern:
          spec:
            =(securityContext): &context
              =(seLinuxOptions):
                # The last alternative is the empty string, which the API server drops.
                =(type): "container_t | container_init_t | container_kvm_t | container_engine_t |"
                =(user): ""
                =(role): ""
            containers: &containers
              - =(securityContext): *context
            =(initContainers): *containers
            =(ephemeralContainers): *containers
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-proc-mount
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: The /proc mount
    policies.kyverno.io/category: Pod Security Standards (Baseline)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      The runtime masks the parts of /proc that expose or control the node's kernel.
      A Pod with its own user namespace (hostUsers: false) may unmask them.
spec:
  rules:
    - name: masked-proc
      match: {any: [{resources: {kinds: [Pod]}}]}
      preconditions:
        all:
          - key: "{{ request.object.spec.hostUsers == `false` }}"
            operator: Equals
            value: false
      validate:
        message: >-
          Remove securityContext.procMount, or set it to Default.
        pattern:
          spec:
            containers: &containers
              - =(securityContext):
                  =(procMount): Default
            =(initContainers): *containers
            =(ephemeralContainers): *containers
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-seccomp
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Seccomp turned off
    policies.kyverno.io/category: Pod Security Standards (Baseline)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      An unconfined container may make every system call.
spec:
  rules:
    - name: not-unconfined
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Set securityContext.seccompProfile.type to RuntimeDefault or Localhost, or remove it.
        pattern:
          spec:
            =(securityContext): &context
              =(seccompProfile):
                =(type): RuntimeDefault | Localhost
            containers: &containers
              - =(securityContext): *context
            =(initContainers): *containers
            =(ephemeralContainers): *containers
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: baseline-sysctls
  annotations:
    kyverno-rs/null-is-absent: "true"
    policies.kyverno.io/title: Unsafe sysctls
    policies.kyverno.io/category: Pod Security Standards (Baseline)
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      Only a few sysctls are isolated well enough not to affect other Pods on the node.
spec:
  rules:
    - name: safe-sysctls-only
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: >-
          Remove from securityContext.sysctls whatever Kubernetes does not list as safe.
        pattern:
          spec:
            =(securityContext):
              =(sysctls):
                - name: >-
                    kernel.shm_rmid_forced | net.ipv4.ip_local_port_range | net.ipv4.ip_local_reserved_ports |
                    net.ipv4.ip_unprivileged_port_start | net.ipv4.ping_group_range | net.ipv4.tcp_fin_timeout
                    | net.ipv4.tcp_keepalive_intvl | net.ipv4.tcp_keepalive_probes |
                    net.ipv4.tcp_keepalive_time | net.ipv4.tcp_rmem | net.ipv4.tcp_syncookies |
                    net.ipv4.tcp_wmem
