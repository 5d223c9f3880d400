#!/usr/bin/env bash
# Installs, upgrades and removes the controller on a real kubelet, while a pod sends requests through kube-proxy.
# Needs root. The node has network, mount and process namespaces of its own, and ends with this script.

lib=$(dirname "${BASH_SOURCE[0]}")/lib
# shellcheck source=hack/lib/tools.sh
source "$lib/tools.sh"
# shellcheck source=hack/lib/binary.sh
source "$lib/binary.sh"

# Only unpacks the packages, so that no service is started on this machine.
unpack_container_runtime() (
  require apt-get "this test runs on Debian"
  staging=$(mktemp -d "$tools_cache/debian.XXXXXX")
  trap 'rm -rf "$staging"' EXIT
  cd "$staging"
  say "Unpacking containerd, runc, the CNI plugins and busybox into $tools_cache"
  apt-get download containerd runc containernetworking-plugins busybox-static >&2
  for package in ./*.deb; do
    dpkg -x "$package" root
  done
  mv root "$1"
)

require_root "run a kubelet"
for program in ip iptables nft conntrack curl dnsmasq git; do
  require "$program" "apt-get install iproute2 iptables nftables conntrack curl dnsmasq-base git"
done
# kube-proxy's nftables mode needs 1.31, so what happens to be on PATH will not do.
export KUBERNETES_VERSION=${KUBERNETES_VERSION:-1.34}
use_tools etcd kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubectl helm
export CONTAINER_RUNTIME_ROOT=$tools_cache/container-runtime
[[ -d $CONTAINER_RUNTIME_ROOT ]] || unpack_container_runtime "$CONTAINER_RUNTIME_ROOT"

use_last_release
use_binary
export STATIC_BINARY=${CARGO_TARGET_DIR:-$repository/target}/static/endpointslice-mirror
link_statically "$repository" "$STATIC_BINARY"
isolated --uts "$repository/tests/shell/isolated/pods.sh"
