#!/usr/bin/env bash
# Real kube-proxy routes requests to declared backends, which a real DNS server names and probes check.
# The times that it prints are for reading: the checks wait on conditions.

# shellcheck source=tests/shell/lib/node.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib/node.sh"

set_records() {
  local name
  for name in "$@"; do
    echo "${backend_ip[$name]} web.example"
  done >"$scratch/hosts"
}

ready_backends() {
  kubectl get endpointslices --selector=kubernetes.io/service-name=web \
    --output=jsonpath='{range .items[*].endpoints[?(@.conditions.ready==true)]}{.addresses[0]}{"\n"}{end}' |
    sort | paste -sd ' ' -
}

routes_to() {
  [[ $(nft list ruleset) == *"dnat to $1:"* ]]
}

not() {
  ! "$@"
}

warns() {
  within 60 prints_line "$1" kubectl describe service web
}

start_ours() {
  start ours "$ENDPOINTSLICE_MIRROR_BIN" run --declared-addresses --probes --allow-cidr=192.0.2.0/24 \
    --dns-server=127.0.0.1:5353 --secure-port=0 --metrics-bind-address=127.0.0.1:8081
}

make_network
set_records a b
start dns dnsmasq --no-daemon --conf-file=/dev/null --port=5353 --listen-address=127.0.0.1 --bind-interfaces \
  --no-resolv --no-hosts --local=/example/ --local-ttl=2 --addn-hosts="$scratch/hosts"
start_cluster
kubectl apply --filename=- >/dev/null <<YAML
apiVersion: v1
kind: Node
metadata: {name: here}
status: {addresses: [{type: InternalIP, address: 192.0.2.1}]}
---
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    endpointslice-mirror/addresses: web.example
    endpointslice-mirror/probe: "{httpGet: {port: http, path: /name}, periodSeconds: 1, failureThreshold: 2}"
spec: {clusterIP: $service_ip, ports: [{name: http, port: 80, targetPort: 8080}]}
YAML
start_kube_proxy
start_ours
check "a declared name leads to its backends" reaches a b

echo "# A backend is killed, with a period of 1 s and a threshold of 2"
stop backend-b KILL || true
timed "kube-proxy dropped it" not routes_to "${backend_ip[b]}"
check "traffic leaves it" reaches a
check "a Warning says why" warns "ProbeFailed.*${backend_ip[b]}: connection refused"
start_backend b
check "and traffic returns with it" reaches a b

echo "# The name changes its addresses, with a TTL of 2 s"
start requests send_requests
set_records b c
kill -s HUP "$(<"$scratch/pids/dns")"
timed "kube-proxy had the new one" routes_to "${backend_ip[c]}"
check "traffic follows" reaches b c

echo "# The DNS server stops"
stop dns || true
check "a Warning says so" warns "LookupFailed.*web.example"
stop ours || true
start_ours
check "a new leader cannot resolve the name either" \
  within 60 prints_line '_failing_names 1$' local_curl http://127.0.0.1:8081/metrics
check "the addresses stay" prints "${backend_ip[b]} ${backend_ip[c]}" ready_backends
stop requests || true
check "none of $(wc -l <"$scratch/logs/requests") requests failed" not grep -v '^[abc]$' "$scratch/logs/requests"
finish ours kube-proxy dns
