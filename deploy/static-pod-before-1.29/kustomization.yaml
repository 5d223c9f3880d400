# deploy/static-pod for servers that do not have FlowSchema v1 yet.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../static-pod
patches:
  - target:
      kind: FlowSchema
    patch: |-
      - op: replace
        path: /apiVersion
        value: flowcontrol.apiserver.k8s.io/v1beta2
