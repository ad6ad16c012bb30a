apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  creationTimestamp: "2024-02-29T23:59:59Z"
  labels: {app: web, app.kubernetes.io/version: 1.2.3-rc.1}
  annotations: {note: "héllo, 世界", ttl: 1h30m, url: "https://example.com:8443/a?b=c", empty: ""}
spec:
  hostNetwork: false
  nodeName: null
  priority: -9223372036854775808
  activeDeadlineSeconds: 9223372036854775807
  ratio: 0.5
  containers:
    - name: web
      image: example.com/shop/web:1.2
      args: [--port, "8080"]
      ports: [{containerPort: 8080, hostIP: 10.0.0.1}]
      resources: {limits: {cpu: 500m, memory: 1Gi}}
    - name: log
      image: busybox
      securityContext: {privileged: true}
  volumes: []
