# For /etc/kubernetes/manifests on each kubeadm control plane node: see docs/install.md.
apiVersion: v1
kind: Pod
metadata:
  name: endpointslice-mirror
  namespace: kube-system
  labels:
    app.kubernetes.io/name: endpointslice-mirror
    component: endpointslice-mirror
    tier: control-plane
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  # The kubelet reads the number; it does not look the class up.
  priority: 2000001000
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: controller
      # No image is published: build one with hack/image.sh and put its name here.
      image: endpointslice-mirror:0.2.0
      args:
        - --kubeconfig=/etc/kubernetes/endpointslice-mirror.conf
        - --leader-elect=true
        - --leader-elect-resource-namespace=kube-system
        - --bind-address=127.0.0.1
        # kube-controller-manager has 10257 on this host.
        - --secure-port=10267
      livenessProbe:
        httpGet: {host: 127.0.0.1, path: /livez, port: 10267, scheme: HTTPS}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {host: 127.0.0.1, path: /readyz, port: 10267, scheme: HTTPS}
        timeoutSeconds: 5
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 256Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - name: kubeconfig
          mountPath: /etc/kubernetes/endpointslice-mirror.conf
          readOnly: true
  volumes:
    - name: kubeconfig
      hostPath:
        path: /etc/kubernetes/endpointslice-mirror.conf
        type: File
