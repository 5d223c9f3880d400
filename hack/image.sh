#!/usr/bin/env bash
# Builds the container image.

usage="usage: hack/image.sh [IMAGE [BUILD_ARGUMENT...]]

IMAGE defaults to endpointslice-mirror:VERSION. Further arguments go to the engine's build
command, such as --build-arg BUILDER_IMAGE=NAME or --platform linux/arm64.
CONTAINER_ENGINE picks docker, podman or buildah; the default is the first that works."

case ${1:-} in
  -h | --help) echo "$usage" && exit ;;
  -*) echo "$usage" >&2 && exit 2 ;;
esac

# shellcheck source=hack/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"

# A docker client is often installed with no engine behind it.
working_engine() {
  local engine
  for engine in docker podman buildah; do
    if "$engine" info >/dev/null 2>&1; then
      echo "$engine"
      return
    fi
  done
  die "found no working container engine: install docker, podman or buildah"
}

engine=${CONTAINER_ENGINE:-$(working_engine)}
image=${1:-endpointslice-mirror:$(crate_version)}
"$engine" build --tag "$image" --build-arg VERSION="$(crate_version)" \
  --build-arg REVISION="$(git -C "$repository" rev-parse HEAD 2>/dev/null || true)" \
  "${@:2}" "$repository"
say "Built $image with $engine"
