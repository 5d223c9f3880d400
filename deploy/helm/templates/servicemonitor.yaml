{{- if .Values.serviceMonitor.enabled }}
{{- $scraper := printf "%s-scraper" (include "mirror.name" .) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "mirror.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "mirror.selector" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      # The labels namespace and service name a backend's Service, and must not be replaced by our own.
      honorLabels: true
      interval: {{ .Values.serviceMonitor.interval | quote }}
      authorization:
        credentials: {{ .Values.serviceMonitor.credentials | default (dict "name" $scraper "key" "token") | toJson }}
      tlsConfig:
        {{- .Values.serviceMonitor.tlsConfig | default (dict "insecureSkipVerify" true) | toYaml | nindent 8 }}
{{- if not .Values.serviceMonitor.credentials }}
---
# Prometheus scrapes as this account, which may do nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $scraper | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mirror.labels" . | nindent 4 }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $scraper | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mirror.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $scraper | quote }}
{{- if and .Values.rbac.create .Values.rbac.metrics }}
---
{{ include "mirror.binding" (dict "root" . "suffix" "-metrics-reader" "account" $scraper) }}
{{- end }}
{{- end }}
{{- end }}
