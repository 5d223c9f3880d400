# `hack/release.sh assets` fills in the names between @ signs.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: endpointslice-mirror
spec:
  version: v@VERSION@
  homepage: "@URL@"
  shortDescription: Diagnose Services that have no selector
  description: |
    Finds the Services without a selector that send traffic nowhere, explains
    how their Endpoints are mirrored into EndpointSlices, converts Endpoints
    manifests, and moves Services between mirroring controllers.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      uri: "@URL@/releases/download/v@VERSION@/endpointslice-mirror-@VERSION@-linux-amd64.tar.gz"
      sha256: "@SHA256_amd64@"
      bin: endpointslice-mirror
    - selector:
        matchLabels: {os: linux, arch: arm64}
      uri: "@URL@/releases/download/v@VERSION@/endpointslice-mirror-@VERSION@-linux-arm64.tar.gz"
      sha256: "@SHA256_arm64@"
      bin: endpointslice-mirror
