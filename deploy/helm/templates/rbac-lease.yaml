{{- if .Values.rbac.create }}
{{- $role := dict "root" . "suffix" "-lease" "namespace" (include "mirror.leaseNamespace" .) }}
{{ include "mirror.role" $role }}
rules:
  # RBAC cannot confine a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "mirror.leaseName" . | quote }}]
    verbs: [get, list, watch, update]
---
{{ include "mirror.binding" $role }}
{{- end }}
