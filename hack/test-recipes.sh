#!/usr/bin/env bash
# Runs each recipe of docs/backend-recipes.md with the real programs, under traffic through kube-proxy. Needs root.

lib=$(dirname "${BASH_SOURCE[0]}")/lib
# shellcheck source=hack/lib/tools.sh
source "$lib/tools.sh"
# shellcheck source=hack/lib/binary.sh
source "$lib/binary.sh"

require_root "make network namespaces"
# Prometheus must be Debian 13's or the project's own. conda-forge's and Debian 12's cannot read EndpointSlices.
for program in ip nft conntrack curl patroni pg_config psql prometheus; do
  require "$program" "apt-get install iproute2 nftables conntrack curl patroni python3-etcd postgresql prometheus"
done
export KUBERNETES_VERSION=${KUBERNETES_VERSION:-1.34}
use_tools etcd kube-apiserver kube-controller-manager kube-proxy kubectl consul coredns
use_binary
isolated "$repository/tests/shell/isolated/recipes.sh"
isolated "$repository/tests/shell/isolated/patroni.sh"
