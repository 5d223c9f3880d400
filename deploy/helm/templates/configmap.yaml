{{- if .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "mirror.metadata" . | nindent 2 }}
data:
  config.yaml: {{ printf "%s\n" (toYaml .Values.config) | toJson }}
{{- end }}
