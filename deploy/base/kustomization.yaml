apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - serviceaccount.yaml
  - rbac
  - deployment.yaml
  - poddisruptionbudget.yaml
  - service.yaml
labels:
  - pairs:
      app.kubernetes.io/name: endpointslice-mirror
      app.kubernetes.io/instance: endpointslice-mirror
images:
  # No image is published: build one with hack/image.sh and put its name and tag here.
  - name: endpointslice-mirror
    newName: endpointslice-mirror
    newTag: 0.2.0
