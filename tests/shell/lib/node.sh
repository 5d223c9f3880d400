# shellcheck shell=bash
# A node with real kube-proxy and three web servers, for tests that have namespaces of their own.

# shellcheck source=tests/shell/lib/checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/checks.sh"

(($$ == 1)) || die "this changes its network and mounts: run it through hack/test-proxy.sh"

service_ip=10.96.0.80
declare -A backend_ip=([a]=192.0.2.10 [b]=192.0.2.11 [c]=192.0.2.12)

# This namespace is the node. The backends are in a second one, across a veth pair.
make_network() {
  local name
  mount -t tmpfs tmpfs /var/run
  ip link set lo up
  ip netns add backends
  ip link add node type veth peer name backends netns backends
  ip address add 192.0.2.1/24 dev node
  ip link set node up
  ip -netns backends link set backends up
  ip route add 10.96.0.0/12 dev node
  for name in "${!backend_ip[@]}"; do
    ip -netns backends address add "${backend_ip[$name]}/24" dev backends
    mkdir "$scratch/$name"
    echo "$name" >"$scratch/$name/name"
    start_backend "$name"
  done
}

start_backend() {
  serve_directory "backend-$1" "${backend_ip[$1]}" 8080 "$scratch/$1" ip netns exec backends
}

# The Node is called here, and the Service must exist.
start_kube_proxy() {
  start kube-proxy kube-proxy --kubeconfig="$KUBECONFIG" --proxy-mode=nftables --hostname-override=here \
    --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 \
    --healthz-bind-address=127.0.0.1:10256 --metrics-bind-address=127.0.0.1:10249
  await kube-proxy prints_line "$service_ip" nft list ruleset
}

request() {
  local_curl --fail --max-time 2 "http://$service_ip/name"
}

# Forty connections miss one of two backends once in 2^39 runs.
answering_backends() {
  local count
  for ((count = 0; count < 40; count++)); do
    request || return 1
  done | sort -u | paste -sd ' ' -
}

reaches() {
  within 30 prints "$*" answering_backends
}

# timed WHAT COMMAND... says how long it takes until the command succeeds.
timed() {
  local started=${EPOCHREALTIME/[.,]/}
  within 60 "${@:2}" || die "waited in vain until $1"
  echo "        $1 after $(((${EPOCHREALTIME/[.,]/} - started) / 1000)) ms"
}

send_requests() {
  trap - EXIT TERM
  while true; do
    request || echo failed
  done
}
