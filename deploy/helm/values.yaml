image:
  # No image is published: build one with hack/image.sh and name it here.
  repository: endpointslice-mirror
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The controller's config file: its keys are the long flag names. RBAC follows from it.
#
#   config:
#     topology: true
#     zone-cidr: {192.0.2.0/24: zone-a}
#     exclude-annotations: [renewTime]
config: {}

replicas: 2
# HTTPS, for probes and metrics.
port: 10257
priorityClassName: system-cluster-critical
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
# For files that `config` names, such as tls-cert-file.
extraVolumes: []
extraVolumeMounts: []

rbac:
  # False leaves out the cluster-wide roles for guarding /metrics. With config.namespace and
  # without config.topology, the release then has no cluster-scoped object.
  metrics: true

# These two need the Prometheus Operator's resource definitions.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # Empty skips verification, as the default certificate is self-signed at each start.
  tlsConfig: {}
prometheusRule:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # Peers that may reach `port`. Empty means anyone.
  from: []
  # Egress rules. The API server's address differs by cluster, so the default names only ports.
  egress:
    - ports:
        - {port: 443, protocol: TCP}
        - {port: 6443, protocol: TCP}
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
