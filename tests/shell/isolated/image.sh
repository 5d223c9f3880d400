#!/usr/bin/env bash
# Checks the image named by the argument, and mirrors with the binary inside it.

# shellcheck source=tests/shell/lib/checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib/checks.sh"
# shellcheck source=tests/shell/lib/objects.sh
source "$repository/tests/shell/lib/objects.sh"

(($$ == 1)) || die "this changes its network and mounts: run it through hack/test-image.sh"

image=$1

image_field() {
  buildah inspect --type=image --format="{{.OCIv1.Config.$1}}" "$image"
}

image_files() {
  find "$image_root" ! -type d -printf '%P\n' | LC_ALL=C sort | paste -sd ' ' -
}

# mirrors_through HOST runs the image's entry point, as the image's user.
mirrors_through() {
  local name=through-${1//./-}
  write_kubeconfig "$scratch/$name.kubeconfig" "$token" "$1"
  chmod a+r "$scratch/$name.kubeconfig"
  start "$name" buildah run --volume "$scratch/$name.kubeconfig:/kubeconfig:ro" --volume "$cluster_ca:$cluster_ca:ro" \
    "$(buildah from --pull-never "$image")" -- "$(image_field Entrypoint | tr -d '[]')" \
    --kubeconfig=/kubeconfig --namespace="$name" --leader-elect=false --secure-port="$(free_port)"
  mirrors_example "$name" || { show_log "$name" && return 1; }
}

image_root=$(buildah mount "$(buildah from --pull-never "$image")")
size=$(du --summarize --bytes "$image_root" | cut -f 1)
check "it is under 20 MB unpacked ($size bytes)" test "$size" -lt 20000000
check "it holds the binary and the licence, and no shell" prints 'LICENSE endpointslice-mirror' image_files
check "its user is not root" prints 65532:65532 image_field User
check "its OCI labels give the version" prints_line "org.opencontainers.image.version:$(crate_version)" image_field Labels

# A static binary cannot load the C library's resolver modules, so both ways to find a name are tried.
# Containers inherit these files. Both names are in kube-apiserver's self-signed certificate.
ip link set lo up
echo '127.0.0.1 localhost kubernetes.default' >"$scratch/hosts"
ip address add 192.0.2.53/32 dev lo # buildah drops name servers that have loopback addresses.
echo 'nameserver 192.0.2.53' >"$scratch/resolv.conf"
mount --bind "$scratch/hosts" /etc/hosts
mount --bind "$scratch/resolv.conf" /etc/resolv.conf
start dns dnsmasq --no-daemon --conf-file=/dev/null --no-hosts --no-resolv --listen-address=192.0.2.53 \
  --local=/svc/ --host-record=kubernetes.default.svc,127.0.0.1
await dns getent hosts kubernetes.default.svc

start_cluster
kubectl apply --kustomize="$repository/deploy/base" >/dev/null
token=$(kubectl create token endpointslice-mirror --namespace=kube-system)
check "it mirrors, reaching the server by IP" mirrors_through 127.0.0.1
check "it mirrors, reaching the server by a name in /etc/hosts" mirrors_through kubernetes.default
check "it mirrors, reaching the server by a name in DNS" mirrors_through kubernetes.default.svc
finish
