apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: endpointslice-mirror
  namespace: kube-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: endpointslice-mirror
      app.kubernetes.io/instance: endpointslice-mirror
