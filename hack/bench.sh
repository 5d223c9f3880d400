#!/usr/bin/env bash
# Measures this controller beside the built-in one on a real API server. See --help.

# shellcheck source=hack/lib/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/tools.sh"

require cargo "install Rust with rustup"
for argument in "$@"; do
  case $argument in
    --instructions) require valgrind "apt-get install valgrind" ;;
    --probed | --probed=*)
      for program in dnsmasq haproxy ip; do
        PATH=$PATH:/usr/sbin:/sbin require "$program" "apt-get install dnsmasq-base haproxy iproute2"
      done
      ;;
    --) break ;;
  esac
done
# The etcd of current clusters, which lets the API server answer lists from its cache.
export ETCD_VERSION=${ETCD_VERSION:-3.5}
use_tools etcd kube-apiserver kube-controller-manager
cargo build --locked --release --manifest-path "$repository/Cargo.toml" --bins --example bench || exit
built=${CARGO_TARGET_DIR:-$repository/target}/release
exec "$built/examples/bench" --binary "${ENDPOINTSLICE_MIRROR_BIN:-$built/endpointslice-mirror}" "$@"
