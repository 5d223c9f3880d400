{{- $role := dict "root" . "suffix" "" "namespace" .Values.config.namespace }}
{{ include "mirror.role" $role }}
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
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
{{ include "mirror.binding" $role }}
