apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - mirroring.yaml
  - lease.yaml
  - reviews.yaml
  - metrics-reader.yaml
