# Every optional part of the chart, with text that YAML would like to read as something else.
config:
  instance: "007"
  namespace: team
  keep-claims: true
  topology: true
  zone-cidr: {192.0.2.0/24: zone-a}
  full-conditions: true
  proxy-labels: true
  keep-foreign-metadata: true
  exclude-labels: ["internal.*"]
  exclude-annotations: [renewTime]
  additional-labels: {flag: "no", octal: "010", float: "1e3"}
  additional-annotations: {note: "a: b, c=d # {{ e }} é"}
  allow-cidr: [192.0.2.0/24]
  namespace-policies:
    team: {deny-cidr: [192.0.2.11/32]}
  mirroring-endpointslice-updates-batch-period: 10ms
  kube-api-qps: 1000000
  v: 2
image: {repository: example/mirror, tag: "1.10"}
extraArgs: [--exclude-labels=private]
extraEnv: [{name: GREETING, value: "1"}]
serviceAccount: {annotations: {owner: "1"}}
imagePullSecrets: [{name: pull}]
podLabels: {enabled: "true"}
podAnnotations: {port: "10257"}
tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 1
        preference:
          matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
extraVolumes: [{name: tls, secret: {secretName: tls}}]
extraVolumeMounts: [{name: tls, mountPath: /tls}]
serviceMonitor: {enabled: true, labels: {release: "1"}}
prometheusRule: {enabled: true, labels: {release: "1"}}
networkPolicy:
  enabled: true
  from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
