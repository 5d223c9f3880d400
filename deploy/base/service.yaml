# For finding the replicas to scrape. One that is not ready has the metrics that say why.
apiVersion: v1
kind: Service
metadata:
  name: endpointslice-mirror
  namespace: kube-system
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: endpointslice-mirror
    app.kubernetes.io/instance: endpointslice-mirror
  ports:
    - name: https
      port: 10257
      targetPort: https
