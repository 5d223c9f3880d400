# In kube-system, API Priority and Fairness gives its Lease requests the leader-election level.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: endpointslice-mirror
  namespace: kube-system
