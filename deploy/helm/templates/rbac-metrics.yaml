{{- if and .Values.rbac.create .Values.rbac.metrics }}
{{- $role := dict "root" . "suffix" "-reviews" }}
{{ include "mirror.role" $role }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # The authorities of scrapers' client certificates.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [extension-apiserver-authentication]
    verbs: [get]
---
{{ include "mirror.binding" $role }}
---
{{ include "mirror.role" (dict "root" . "suffix" "-metrics-reader") }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- end }}
