apiVersion: v1
kind: Service
metadata:
  {{- include "mirror.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "mirror.selector" . | nindent 4 }}
  ports:
    - name: https
      port: {{ .Values.port }}
      targetPort: https
