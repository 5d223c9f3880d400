# A user's requests share the global-default level with everyone's kubectl. These give the
# static pod the levels that a ServiceAccount in kube-system has.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: endpointslice-mirror-leader-election
spec:
  matchingPrecedence: 210
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: User, user: {name: endpointslice-mirror}}]
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: ["*"]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: endpointslice-mirror
spec:
  matchingPrecedence: 910
  priorityLevelConfiguration: {name: workload-high}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects: [{kind: User, user: {name: endpointslice-mirror}}]
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
