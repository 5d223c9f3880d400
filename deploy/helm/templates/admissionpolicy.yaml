{{- if .Values.admissionPolicy.enabled }}
{{- $isStable := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- $apiVersion := print "admissionregistration.k8s.io/" (ternary "v1" "v1beta1" $isStable) }}
{{- $name := printf "%s.%s" (include "mirror.name" .) .Release.Namespace }}
{{- $instance := .Values.config.instance }}
# Keeps the instance's two labels on Endpoints that had both. It never overrules a value that the writer gives,
# which is how `release` gets past it: that empties the instance label before it removes it.
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "mirror.labels" . | nindent 4 }}
spec:
  # A fault here must not keep a program from updating its addresses.
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [endpoints], operations: [UPDATE]}
    objectSelector:
      matchLabels: {endpointslice-mirror/instance: {{ quote $instance }}}
    {{- with .Values.config.namespace }}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote . }}}
    {{- end }}
  matchConditions:
    - name: was-adopted
      expression: >-
        oldObject.metadata.?labels["endpointslice-mirror/instance"].orValue("") == {{ quote $instance }} &&
        oldObject.metadata.?labels["endpointslice.kubernetes.io/skip-mirror"].orValue("") == "true"
    - name: is-not-reassigned
      expression: >-
        object.metadata.?labels["endpointslice-mirror/instance"].orValue({{ quote $instance }}) == {{ quote $instance }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.metadata.labels) ? [] : [JSONPatch{op: "add", path: "/metadata/labels", value: {}}]) + [
            JSONPatch{op: "add", path: "/metadata/labels/endpointslice-mirror~1instance", value: {{ quote $instance }}},
            JSONPatch{op: "add", path: "/metadata/labels/endpointslice.kubernetes.io~1skip-mirror",
              value: object.metadata.?labels["endpointslice.kubernetes.io/skip-mirror"].orValue("true")}
          ]
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "mirror.labels" . | nindent 4 }}
spec:
  policyName: {{ $name | quote }}
{{- end }}
