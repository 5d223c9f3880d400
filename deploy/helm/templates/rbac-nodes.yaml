{{- if and .Values.rbac.create .Values.config.topology }}
{{- $role := dict "root" . "suffix" "-nodes" }}
{{ include "mirror.role" $role }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
{{ include "mirror.binding" $role }}
{{- end }}
