apiVersion: v2
name: endpointslice-mirror
description: A standalone replacement for Kubernetes' EndpointSlice mirroring controller
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
