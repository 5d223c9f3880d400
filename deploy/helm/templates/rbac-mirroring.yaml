{{- if .Values.rbac.create }}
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
  {{- if .Values.rbac.restrictedAddresses }}
  # OpenShift asks for this of whoever writes addresses of the cluster's own ranges.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices/restricted]
    verbs: [create]
  {{- end }}
  {{- if get .Values.config "keep-claims" }}
  - apiGroups: [""]
    resources: [endpoints]
    verbs: [patch]
  {{- end }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
{{ include "mirror.binding" $role }}
{{- end }}
