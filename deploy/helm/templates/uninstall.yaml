{{- /*
`release` runs twice. Before anything is deleted, it gives the Services back while the controller still follows them,
and a failure leaves the release running. Once the controller has stopped and can claim nothing back, it removes the
labels that kept it away, and the Lease.
*/}}
{{- $hook := .Values.releaseOnUninstall }}
{{- if include "mirror.releasesOnUninstall" . }}
{{- $name := printf "%s-release" (include "mirror.name" . | trunc 50 | trimSuffix "-") }}
{{- $account := $hook.serviceAccountName | default $name }}
{{- /* Under another name, the pods match none of the controller's selectors. */}}
{{- $podLabels := dict "app.kubernetes.io/name" $name "app.kubernetes.io/instance" .Release.Name }}
{{- $support := dict "helm.sh/hook" "pre-delete,post-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- range $event, $suffix := dict "pre-delete" "" "post-delete" "-last" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ print $name $suffix | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "mirror.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $event }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  template:
    metadata:
      labels: {{ merge (dict) $podLabels $.Values.podLabels | toJson }}
      annotations: {{ $.Values.podAnnotations | default dict | toJson }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $account | quote }}
      {{- include "mirror.podFields" $ | trim | nindent 6 }}
      containers:
        - name: release
          {{- include "mirror.containerFields" $ | nindent 10 }}
          args:
            - release
            - --instance={{ $.Values.config.instance }}
            - {{ with $.Values.config.namespace }}--namespace={{ . }}{{ else }}--all-namespaces{{ end }}
            {{- range get $.Values.config "claim-namespaces" | default list }}
            - {{ print "--claim-namespaces=" . | toJson }}
            {{- end }}
            {{- with $.Values.config.master }}
            - {{ print "--master=" . | toJson }}
            {{- end }}
            - --leader-elect-resource-name={{ include "mirror.leaseName" $ }}
            - --leader-elect-resource-namespace={{ include "mirror.leaseNamespace" $ }}
            - --timeout={{ $hook.timeout }}
            {{- if $hook.force }}
            - --force
            {{- end }}
            {{- if eq $event "post-delete" }}
            - --delete-lease
            {{- end }}
{{- end }}

{{- if not $hook.serviceAccountName }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mirror.labels" . | nindent 4 }}
  annotations: {{ toJson $support }}
{{- $role := dict "root" . "suffix" "-release" "namespace" .Values.config.namespace "account" $name "annotations" $support }}
---
{{ include "mirror.role" $role }}
rules:
  - apiGroups: [""]
    resources: [services, endpoints]
    verbs: [get, list, patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, delete]
---
{{ include "mirror.binding" $role }}
{{- $role = dict "root" . "suffix" "-release-lease" "namespace" (include "mirror.leaseNamespace" .) "account" $name "annotations" $support }}
---
{{ include "mirror.role" $role }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "mirror.leaseName" . | quote }}]
    verbs: [get, delete]
---
{{ include "mirror.binding" $role }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mirror.labels" . | nindent 4 }}
  annotations: {{ toJson $support }}
spec:
  podSelector:
    matchLabels: {{ toJson $podLabels }}
  policyTypes: [Ingress, Egress]
  egress: {{ toJson .Values.networkPolicy.egress }}
{{- end }}
{{- end }}
