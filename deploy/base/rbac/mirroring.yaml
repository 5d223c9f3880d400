apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: endpointslice-mirror
rules:
  - apiGroups: [""]
    resources: [services, endpoints]
    verbs: [get, list, watch]
  # OwnerReferencesPermissionEnforcement asks for this of whoever sets blockOwnerDeletion.
  - apiGroups: [""]
    resources: [endpoints/finalizers]
    verbs: [update]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, create, update, delete]
  # OpenShift asks for this of whoever writes addresses of the cluster's own ranges.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices/restricted]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: endpointslice-mirror
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: endpointslice-mirror
subjects:
  - kind: ServiceAccount
    name: endpointslice-mirror
    namespace: kube-system
