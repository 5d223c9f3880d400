# BUILDER_IMAGE needs Rust, a C compiler and the static C library.
ARG BUILDER_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILDER_IMAGE} AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
COPY src src
# Naming the target keeps static linking away from procedural macros, which cannot have it.
RUN target=$(rustc --print host-tuple) \
    && RUSTFLAGS='-C target-feature=+crt-static' \
       cargo build --locked --release --bin endpointslice-mirror --target "$target" \
    && install -m 0755 "target/$target/release/endpointslice-mirror" /endpointslice-mirror \
    && rm -rf target

FROM ${RUNTIME_IMAGE}
ARG VERSION
ARG REVISION
LABEL org.opencontainers.image.title="endpointslice-mirror" \
      org.opencontainers.image.description="Mirrors Kubernetes Endpoints into EndpointSlices" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}"
COPY LICENSE /LICENSE
COPY --from=build /endpointslice-mirror /endpointslice-mirror
USER 65532:65532
EXPOSE 10257
ENTRYPOINT ["/endpointslice-mirror"]
