#!/usr/bin/env bash
# Builds the image with buildah and mirrors with the binary inside it. Needs root and Debian.
# It pulls nothing: the builder image is made from Debian's packages and the local Rust toolchain.

lib=$(dirname "${BASH_SOURCE[0]}")/lib
# shellcheck source=hack/lib/tools.sh
source "$lib/tools.sh"
# shellcheck source=hack/lib/processes.sh
source "$lib/processes.sh"

require_root "run debootstrap and buildah"
for program in buildah debootstrap dnsmasq ip; do
  require "$program" "apt-get install buildah debootstrap dnsmasq-base iproute2"
done
require cargo "install Rust with rustup"
use_tools etcd kube-apiserver kubectl

use_own_image_store

make_builder_image() {
  local container root sysroot
  sysroot=$(rustc --print sysroot)
  container=$(buildah from scratch)
  root=$(buildah mount "$container")
  debootstrap --variant=minbase --include=gcc,libc6-dev bookworm "$root" >"$scratch/logs/debootstrap" ||
    { show_log debootstrap && die "debootstrap failed"; }
  mkdir "$root/rust" "$root/.cargo"
  cp -a "$sysroot/bin" "$sysroot/lib" "$root/rust"
  cargo vendor --quiet --locked --manifest-path "$repository/Cargo.toml" "$root/vendor" >/dev/null
  printf '[source.crates-io]\nreplace-with = "vendor"\n[source.vendor]\ndirectory = "/vendor"\n' \
    >"$root/.cargo/config.toml"
  buildah config --env PATH=/rust/bin:/usr/bin:/bin "$container"
  buildah commit --quiet --rm "$container" localhost/builder >/dev/null
}

say "Making the builder image"
make_builder_image
image=localhost/endpointslice-mirror:test
CONTAINER_ENGINE=buildah "$repository/hack/image.sh" "$image" --pull-never --build-arg BUILDER_IMAGE=localhost/builder
isolated "$repository/tests/shell/isolated/image.sh" "$image"
