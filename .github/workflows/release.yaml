# Publishes a release for a tag that is v and the version. hack/release.sh does the work, so each step can be run by hand.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  binary:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: hack/release.sh check-tag "$GITHUB_REF_NAME"
      - run: |
          toolchain=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install --profile=minimal "$toolchain"
          RUSTUP_TOOLCHAIN=$toolchain hack/release.sh binary
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist
  publish:
    needs: binary
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {path: target/dist, merge-multiple: true}
      - run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - run: hack/release.sh image "$IMAGE"
      - run: hack/release.sh assets "$IMAGE" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          buildah login --username="$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          tagged=$IMAGE:${GITHUB_REF_NAME#v}
          buildah manifest push --all "$tagged" "docker://$tagged"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes target/dist/assets/*
