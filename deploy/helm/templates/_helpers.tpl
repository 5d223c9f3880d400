{{- define "mirror.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/* Roles can be outside the release's namespace, where another release may have the same name. */}}
{{- define "mirror.roleName" -}}
{{- include "mirror.name" . }}{{ if ne .Release.Namespace "kube-system" }}:{{ .Release.Namespace }}{{ end -}}
{{- end }}

{{- define "mirror.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "mirror.metadata" -}}
name: {{ include "mirror.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "mirror.labels" . | nindent 2 }}
{{- end }}

{{/* The next two repeat the controller's defaults, so that RBAC names the Lease it will use. */}}
{{- define "mirror.leaseName" -}}
{{- $default := list "endpointslice-mirror" .Values.config.instance | compact | join "-" -}}
{{- get .Values.config "leader-elect-resource-name" | default $default -}}
{{- end }}

{{- define "mirror.leaseNamespace" -}}
{{- coalesce (get .Values.config "leader-elect-resource-namespace") .Values.config.namespace .Release.Namespace -}}
{{- end }}

{{/* The head of a Role, or of a ClusterRole when there is no namespace. Takes root, suffix and namespace. */}}
{{- define "mirror.role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not .namespace }}Cluster{{ end }}Role
{{ include "mirror.roleMetadata" . }}
{{- end }}

{{/* Binds that role to the ServiceAccount. */}}
{{- define "mirror.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not .namespace }}Cluster{{ end }}RoleBinding
{{ include "mirror.roleMetadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ if not .namespace }}Cluster{{ end }}Role
  name: {{ print (include "mirror.roleName" .root) .suffix | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "mirror.name" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- define "mirror.roleMetadata" -}}
metadata:
  name: {{ print (include "mirror.roleName" .root) .suffix | quote }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "mirror.labels" .root | nindent 4 }}
{{- end }}
