#!/usr/bin/env bash
# `cargo install --locked` gives a binary that mirrors, from a git URL and from the packaged crate.
# Both are made from the last commit, in debug builds that share the compiled dependencies.

# shellcheck source=tests/shell/lib/checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../tests/shell/lib/checks.sh"
# shellcheck source=tests/shell/lib/objects.sh
source "$repository/tests/shell/lib/objects.sh"

require cargo "install Rust with rustup"
require git "install it with your package manager"
use_tools etcd kube-apiserver kubectl
target=${CARGO_TARGET_DIR:-$repository/target}
crate=endpointslice-mirror-$(crate_version)

# install_as NAME SOURCE_OPTION...
# Cargo cannot tell the unpacked crate from the work tree. A setting of its own keeps their builds apart.
install_as() {
  cargo install --locked --debug --target-dir="$target" --root="$scratch/$1" \
    --config=profile.dev.package.endpointslice-mirror.debug-assertions=false "${@:2}"
}

install_packaged_crate() {
  cargo package --locked --no-verify --manifest-path="$scratch/clone/Cargo.toml" --target-dir="$scratch/packaged" &&
    tar --touch -xzf "$scratch/packaged/package/$crate.crate" -C "$scratch" &&
    install_as package --path="$scratch/$crate"
}

installed_binary_mirrors() {
  local status=0
  start "$1" "$scratch/$1/bin/endpointslice-mirror" --namespace="$1" --leader-elect=false --secure-port=0
  mirrors_example "$1" || status=1
  stop "$1" && return "$status"
}

git clone --quiet "$repository" "$scratch/clone"
check "it installs from a git URL" install_as git --git="file://$scratch/clone"
check "it installs from the packaged crate" install_packaged_crate
start_cluster
for source in git package; do
  check "the $source binary tells its version" \
    prints_line "$(crate_version)" "$scratch/$source/bin/endpointslice-mirror" --version
  check "the $source binary mirrors" installed_binary_mirrors "$source"
done
finish git package
