#!/usr/bin/env bash
# Makes what a release consists of. It publishes nothing.

usage="usage: hack/release.sh COMMAND

  check-tag TAG     fails unless TAG is v and the crate's version
  binary            builds this machine's static binary, into DIST/linux-ARCH
  image IMAGE       makes the multi-arch image IMAGE:VERSION with buildah
  assets IMAGE URL  writes archives, chart, SBOM, krew manifest and checksums to DIST/assets

The last two need the binaries of amd64 and arm64. IMAGE has no tag, and URL is the
repository's page on GitHub. DIST defaults to target/dist."

lib=$(dirname "${BASH_SOURCE[0]}")/lib
# shellcheck source=hack/lib/tools.sh
source "$lib/tools.sh"
# shellcheck source=hack/lib/processes.sh
source "$lib/processes.sh"

name=endpointslice-mirror
version=$(crate_version)
dist=${DIST:-$repository/target/dist}
assets=$dist/assets
architectures=(amd64 arm64)

build_binary() {
  local target arch
  require cargo "install Rust with rustup"
  target=$(rustc --print host-tuple)
  case $target in
    x86_64-*-linux-*) arch=amd64 ;;
    aarch64-*-linux-*) arch=arm64 ;;
    *) die "releases are for Linux on amd64 and arm64, not $target" ;;
  esac
  # As in the Dockerfile.
  RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release --bin "$name" --target "$target" \
    --manifest-path "$repository/Cargo.toml" --target-dir "$repository/target"
  install -D "$repository/target/$target/release/$name" "$dist/linux-$arch/$name"
}

require_binaries() {
  local arch
  for arch in "${architectures[@]}"; do
    [[ -f $dist/linux-$arch/$name ]] || die "$dist/linux-$arch/$name is missing: run 'hack/release.sh binary' on $arch"
    # The mode does not survive the way between a workflow's jobs.
    chmod 0755 "$dist/linux-$arch/$name"
  done
}

# Each binary stands in for the Dockerfile's build stage, so nothing is pulled or emulated.
build_image() {
  local list=$1:$version arch
  require buildah "apt-get install buildah"
  buildah manifest rm "$list" >/dev/null 2>&1 || true
  buildah manifest create "$list" >/dev/null
  for arch in "${architectures[@]}"; do
    CONTAINER_ENGINE=buildah "$repository/hack/image.sh" "$list-$arch" --pull-never --platform "linux/$arch" \
      --build-arg BUILDER_IMAGE=scratch --build-context "build=$dist/linux-$arch" --manifest "$list"
  done
}

package_chart() {
  cp -r "$repository/deploy/helm" "$scratch/chart"
  sed -i "/# No image is published/d; s|^  repository: .*|  repository: $1|" "$scratch/chart/values.yaml"
  helm package "$scratch/chart" --destination "$assets" >/dev/null
}

package_plugin() {
  local arch archive edits="/^#/d; s|@URL@|$1|g; s|@VERSION@|$version|g"
  for arch in "${architectures[@]}"; do
    archive=$assets/$name-$version-linux-$arch.tar.gz
    tar -czf "$archive" --owner=0 --group=0 -C "$dist/linux-$arch" "$name" -C "$repository" LICENSE
    edits+="; s|@SHA256_$arch@|$(sha256sum <"$archive" | cut -d ' ' -f 1)|"
  done
  sed "$edits" "$repository/deploy/krew/$name.yaml" >"$assets/$name.krew.yaml"
}

package_assets() {
  use_tools helm syft
  rm -rf "$assets"
  mkdir "$assets"
  package_chart "$1"
  package_plugin "$2"
  SYFT_CHECK_FOR_APP_UPDATE=false syft scan --quiet "file:$repository/Cargo.lock" --source-name="$name" \
    --source-version="$version" --output="spdx-json=$assets/$name-$version.spdx.json"
  (cd "$assets" && sha256sum -- *) >"$scratch/sums"
  mv "$scratch/sums" "$assets/SHA256SUMS"
}

case ${1:-}:$# in
  check-tag:2) [[ $2 == "v$version" ]] || die "the tag is $2, but the crate's version is $version" ;;
  binary:1) build_binary ;;
  image:2) require_binaries; build_image "$2" ;;
  assets:3) require_binaries; package_assets "$2" "$3" ;;
  -h:1 | --help:1) echo "$usage" ;;
  *) say "$usage" && exit 2 ;;
esac
