# The rights and priority for pod.yaml, which goes on the nodes and is not applied.
# A static pod cannot have a ServiceAccount, so the roles are bound to a user.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base/rbac
  - flowschemas.yaml
patches:
  - target:
      kind: (Cluster)?RoleBinding
    patch: |-
      - op: replace
        path: /subjects
        value:
          - apiGroup: rbac.authorization.k8s.io
            kind: User
            name: endpointslice-mirror
