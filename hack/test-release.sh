#!/usr/bin/env bash
# Lints the release workflow, and packages a release from the debug binary, which stands in for both architectures.
# With --image it also makes the multi-arch image, which needs buildah and root.

# shellcheck source=tests/shell/lib/checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../tests/shell/lib/checks.sh"

use_tools actionlint helm syft
use_binary
export DIST=$scratch/dist
release=$repository/hack/release.sh
name=endpointslice-mirror
version=$(crate_version)
image=registry.example/mirror
url=https://forge.example/mirror

checksums_hold() {
  cd "$DIST/assets" && sha256sum --check SHA256SUMS | wc -l
}

# krew_field ARCH FIELD
krew_field() {
  sed -n "/arch: $1/,/bin:/s/^ *$2: //p" "$DIST/assets/$name.krew.yaml" | tr -d '"'
}

# As krew does it: check the archive, unpack it, and link the binary under the plugin's name.
install_plugin() {
  local uri archive
  uri=$(krew_field "$1" uri) && archive=$DIST/assets/${uri#"$url/releases/download/v$version/"} &&
    sha256sum --check <<<"$(krew_field "$1" sha256)  $archive" && mkdir "$scratch/$1" &&
    tar -xzf "$archive" -C "$scratch/$1" && prints "$1" tail -c 5 "$scratch/$1/$name" &&
    ln -s "$(krew_field "$1" bin)" "$scratch/$1/kubectl-endpointslice_mirror" &&
    "$scratch/$1/kubectl-endpointslice_mirror" --help
}

image_holds_its_binary() {
  local root
  root=$(buildah mount "$(buildah from --pull-never --platform "linux/$1" "$image:$version")") &&
    cmp "$root/$name" "$DIST/linux-$1/$name" && test -x "$root/$name"
}

check "the workflow lints" actionlint "$repository/.github/workflows/release.yaml"
check "the crate's version is a good tag" "$release" check-tag "v$version"
check "another is not" fails_with "the crate's version is" "$release" check-tag v0.0.0
check "a missing binary is named" fails_with "linux-amd64/$name is missing" "$release" assets "$image" "$url"
for arch in amd64 arm64; do
  mkdir -p "$DIST/linux-$arch"
  strip -o "$DIST/linux-$arch/$name" "$ENDPOINTSLICE_MIRROR_BIN"
  printf %s "$arch" >>"$DIST/linux-$arch/$name"
  chmod 0644 "$DIST/linux-$arch/$name"
done
check "it packages the assets" "$release" assets "$image" "$url"
check "each of the five has a checksum" prints 5 checksums_hold
check "the chart names the image" prints_line "image: \"$image:$version\"" helm template "$DIST/assets/$name-$version.tgz"
check "the SBOM lists the dependencies" grep -q 'pkg:cargo/kube@' "$DIST/assets/$name-$version.spdx.json"
for arch in amd64 arm64; do
  check "the krew manifest leads to the plugin for $arch" prints_line "kubectl $name" install_plugin "$arch"
done

if [[ ${1:-} == --image ]]; then
  use_own_image_store
  check "it makes the image" "$release" image "$image"
  for arch in amd64 arm64; do
    check "the image for $arch holds that binary" image_holds_its_binary "$arch"
  done
fi
finish
