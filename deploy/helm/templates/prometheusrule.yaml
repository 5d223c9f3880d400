{{- if .Values.prometheusRule.enabled }}
{{- /* The Operator labels a ServiceMonitor's targets with the Service's name and namespace. */}}
{{- $selector := printf "job=%q, namespace=%q" (include "mirror.name" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "mirror.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "job=\"endpointslice-mirror\"" $selector | trim | nindent 2 }}
{{- end }}
