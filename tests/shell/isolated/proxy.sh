#!/usr/bin/env bash
# Real kube-proxy routes requests by our slices, in a cutover, under a writer that replaces its Endpoints, and by zone.

# shellcheck source=tests/shell/lib/node.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib/node.sh"
# shellcheck source=tests/shell/lib/objects.sh
source "$repository/tests/shell/lib/objects.sh"

start_ours() {
  start ours "$ENDPOINTSLICE_MIRROR_BIN" run --kubeconfig="$scratch/ours.kubeconfig" --secure-port=0 "$@"
  await ours prints_line . lease_holder kube-system endpointslice-mirror
}

start_built_in() {
  start built-in kube-controller-manager --kubeconfig="$KUBECONFIG" --controllers=endpointslicemirroring \
    --leader-elect=false --secure-port=0
}

# endpoints ADDRESS..., each a backend's name or BACKEND@NODE.
endpoints() {
  local entry addresses=''
  for entry in "$@"; do
    addresses+="{ip: ${backend_ip[${entry%@*}]}"
    [[ $entry != *@* ]] || addresses+=", nodeName: ${entry#*@}"
    addresses+='}, '
  done
  cat <<YAML
apiVersion: v1
kind: Endpoints
metadata: {name: web}
subsets: [{addresses: [$addresses], ports: [{name: http, port: 8080}]}]
YAML
}

set_addresses() {
  endpoints "$@" | kubectl apply --filename=-
}

# As a program does: whole, without the labels that others have added.
replace_endpoints() {
  trap - EXIT TERM
  while true; do
    endpoints "$@" | kubectl replace --filename=- || true
    sleep 0.5
  done
}

moves_to() {
  set_addresses "$@" && reaches "$@"
}

no_request_failed() {
  ! grep -v '^[abc]$' "$scratch/logs/requests" && prints 'a b c' backends_in_log
}

backends_in_log() {
  sort -u "$scratch/logs/requests" | paste -sd ' ' -
}

slice_field() {
  kubectl get endpointslices --selector=kubernetes.io/service-name=web --output=jsonpath="{.items[*].$1}"
}

managers() {
  slice_field 'metadata.labels.endpointslice\.kubernetes\.io/managed-by'
}

# The gauge counts a slice once its Service has been worked on.
adopts_without_a_write() {
  within 30 prints_line '_num_endpoint_slices 1$' local_curl http://127.0.0.1:8081/metrics &&
    prints "$1" slice_field metadata.resourceVersion
}

apply_large_service() {
  local number addresses=''
  for ((number = 1; number <= 1200; number++)); do
    addresses+="{ip: '2001:db8::$number'}, "
  done
  kubectl create --filename=- <<YAML
{apiVersion: v1, kind: List, items: [
  {apiVersion: v1, kind: Service, metadata: {name: large}, spec: {clusterIP: None}},
  {apiVersion: v1, kind: Endpoints, metadata: {name: large}, subsets: [{addresses: [$addresses], ports: [{port: 80}]}]}]}
YAML
}

large_service_size() {
  mirrored_addresses default large | wc -w
}

make_network
start_cluster --enable-admission-plugins=OwnerReferencesPermissionEnforcement
kubectl apply --kustomize="$repository/deploy/base" >/dev/null
kubectl apply --filename=- >/dev/null <<YAML
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: here, labels: {topology.kubernetes.io/zone: near}}
    status: {addresses: [{type: InternalIP, address: 192.0.2.1}]}
  - apiVersion: v1
    kind: Node
    metadata: {name: there, labels: {topology.kubernetes.io/zone: far}}
  - apiVersion: v1
    kind: Service
    metadata: {name: web}
    spec: {clusterIP: $service_ip, ports: [{name: http, port: 80}]}
YAML
set_addresses a >/dev/null 2>&1
service_account_kubeconfig "$scratch/ours.kubeconfig" kube-system endpointslice-mirror
start_kube_proxy

echo "# Cutover from the built-in, and back"
check "with no controller, the ClusterIP leads nowhere" fails_with curl request
start_built_in
check "the built-in routes" moves_to a b
slice=$(slice_field metadata.uid)
start requests send_requests
check "diff finds nothing to change" exits_with 0 "$ENDPOINTSLICE_MIRROR_BIN" diff
stop built-in || true
version=$(slice_field metadata.resourceVersion)
start_ours --metrics-bind-address=127.0.0.1:8081
check "ours takes over without a write" adopts_without_a_write "$version"
check "ours moves the traffic" moves_to b c
apply_large_service >/dev/null 2>&1
check "ours mirrors all of 1200 addresses" within 30 prints 1200 large_service_size
check "diff finds nothing afterwards" exits_with 0 "$ENDPOINTSLICE_MIRROR_BIN" diff
stop ours || true
set_addresses a c >/dev/null 2>&1
check "diff sees a change that nobody mirrored" exits_with 1 "$ENDPOINTSLICE_MIRROR_BIN" diff
start_built_in
check "the built-in takes back, and catches up" reaches a c
check "at the cost of cutting the large Service to 1000" within 30 prints 1000 large_service_size
stop requests || true
check "it was one slice all along" prints "$slice" slice_field metadata.uid
check "none of $(wc -l <"$scratch/logs/requests") requests failed" no_request_failed

echo "# A named instance beside the built-in, under a writer that replaces its Endpoints"
kubectl delete service large >/dev/null
start requests send_requests
start writer replace_endpoints a b
check "the built-in follows the writer" reaches a b
start east "$ENDPOINTSLICE_MIRROR_BIN" run --instance=east --keep-claims --secure-port=0
check "adopt succeeds" "$ENDPOINTSLICE_MIRROR_BIN" adopt --instance=east web
check "the instance notices the writer" within 60 prints_line ClaimLabelsRemoved kubectl get events
stop writer || true
check "and ends up alone" within 90 prints east.endpointslice-mirror managers
start writer replace_endpoints b c
check "traffic follows the writer" reaches b c
check "release succeeds" "$ENDPOINTSLICE_MIRROR_BIN" release --instance=east web
stop east || true
check "so does the last one of an uninstall" "$ENDPOINTSLICE_MIRROR_BIN" release --instance=east -A --delete-lease
stop writer || true
check "the built-in is alone again" prints endpointslicemirroring-controller.k8s.io managers
check "and moves the traffic" moves_to a c
stop requests || true
check "none of $(wc -l <"$scratch/logs/requests") requests failed" no_request_failed

echo "# Zones"
kubectl patch service web --patch='{"spec": {"trafficDistribution": "PreferClose"}}' >/dev/null 2>&1
set_addresses a@here b@there >/dev/null 2>&1
check "under the built-in, PreferClose still crosses zones" reaches a b
stop built-in || true
kubectl patch clusterrole endpointslice-mirror --type=json >/dev/null \
  --patch='[{"op": "add", "path": "/rules/-", "value": {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}}]'
start_ours --topology --zone-cidr="${backend_ip[c]}/32=near"
check "--topology keeps traffic in the node's zone" reaches a
set_addresses b@there c >/dev/null 2>&1
check "--zone-cidr does so for an address with no Node" reaches c
kubectl label node there --overwrite topology.kubernetes.io/zone=near >/dev/null
check "a Node that joins the zone gets its share" reaches b c
kubectl label node there --overwrite topology.kubernetes.io/zone=far >/dev/null
check "and loses it on leaving" reaches c
stop ours || true
start_ours
check "without the flags, traffic spreads again" reaches b c
finish ours east built-in kube-proxy
