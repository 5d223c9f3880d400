apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "mirror.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "mirror.selector" . | nindent 6 }}
