#!/usr/bin/env bash
# Tells whether endpointslice-mirror, and not the built-in, mirrors in the cluster that kubectl points at.

usage="usage: hack/verify-cutover.sh [NAMESPACE [ADDRESS [SECONDS]]]

Makes two headless Services in NAMESPACE (default), watches their slices for SECONDS (15), and
deletes them. Their ADDRESS (192.0.2.1) gets no traffic, but your address policy must allow it.
Exits 0 if only endpointslice-mirror mirrors, 1 if the built-in or nobody does, and 2 for an error."

case ${1:-} in
  -h | --help) echo "$usage" && exit ;;
  -*) echo "$usage" >&2 && exit 2 ;;
esac

set -euo pipefail
namespace=${1:-default} address=${2:-192.0.2.1} seconds=${3:-15}
name=cutover-check-$RANDOM
slices=/apis/discovery.k8s.io/v1/namespaces/$namespace/endpointslices
selector=labelSelector=$name,endpointslice.kubernetes.io/managed-by=endpointslicemirroring-controller.k8s.io

# pair NAME ANNOTATIONS
pair() {
  cat <<YAML
---
apiVersion: v1
kind: Service
metadata: {name: $1, labels: {$name: ""}}
spec: {clusterIP: None}
---
apiVersion: v1
kind: Endpoints
metadata: {name: $1, labels: {$name: ""}, annotations: {$2}}
subsets: [{addresses: [{ip: "$address"}], ports: [{port: 9}]}]
YAML
}

trap 'exit 2' ERR
version=$(kubectl get --raw="$slices?$selector" | sed -n 's/.*"resourceVersion": *"\([0-9]*\)".*/\1/p')
trap 'kubectl delete services,endpoints --namespace="$namespace" --selector="$name" >/dev/null 2>&1' EXIT
# Only the built-in ignores skip-mirror as an annotation. Ours deletes that slice at once, so it takes a watch to see.
{ pair "$name-skipped" 'endpointslice.kubernetes.io/skip-mirror: "true"' && pair "$name-plain" ''; } |
  kubectl create --namespace="$namespace" --filename=- >/dev/null
seen=$(kubectl get --raw="$slices?$selector&watch=true&resourceVersion=$version&timeoutSeconds=$seconds")

if [[ $seen == *"$name-skipped"* ]]; then
  echo "The built-in is still on: it mirrored Endpoints that endpointslice-mirror passes over."
  exit 1
elif [[ $seen != *"$name-plain"* ]]; then
  echo "Nobody mirrored within $seconds s. Is endpointslice-mirror running, and does it allow $address?"
  exit 1
fi
echo "endpointslice-mirror mirrors, and the built-in does not."
