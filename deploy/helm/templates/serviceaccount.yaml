apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "mirror.metadata" . | nindent 2 }}
