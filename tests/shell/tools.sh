#!/usr/bin/env bash
# Where use_tools takes programs from, with a loopback server in place of the release sites.

# shellcheck source=tests/shell/lib/checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/checks.sh"

use_tools kubectl
unset ETCD_VERSION

machine=$(uname -m)
arch=${machine/x86_64/amd64}
arch=${arch/aarch64/arm64}
site=$scratch/site
kubernetes=$site/dl.k8s.io/release

# program FILE TEXT writes a program that prints the text.
program() {
  mkdir -p "$(dirname "$1")"
  printf '#!/bin/sh\necho "%s"\n' "$2" >"$1"
  chmod +x "$1"
}

# publish_kubernetes VERSION NAME
publish_kubernetes() {
  local file=$kubernetes/v$1/bin/linux/$arch/$2
  program "$file" "downloaded $2 v$1"
  sha256sum <"$file" | cut -d ' ' -f 1 | tr -d '\n' >"$file.sha256"
}

# publish_archive DIRECTORY ARCHIVE SUMS FOLDER NAME...
publish_archive() {
  local name
  for name in "${@:5}"; do
    program "$scratch/archives/$4/$name" "downloaded $name"
  done
  mkdir -p "$site/$1"
  tar -czf "$site/$1/$2" -C "$scratch/archives" "$4"
  (cd "$site/$1" && printf '%064d  other.zip\n' 0 && sha256sum "$2") >"$site/$1/$3"
}

# run_tool CACHE NAME [VARIABLE=VALUE...] runs a tool on a machine that has only the basic programs.
# shellcheck disable=SC2016 # The inner shell expands these.
run_tool() {
  env -i HOME="$scratch/homes/$1" PATH="$scratch/basic" DOWNLOAD_MIRROR="http://127.0.0.1:$port" "${@:3}" \
    "$BASH" -c 'source "$1/hack/lib/tools.sh"; use_tools "$2"; "$2"' - "$repository" "$2"
}

cached_files() {
  find "$scratch/homes/$1" ! -type d
}

mkdir "$scratch/basic"
for name in awk chmod curl dirname gzip ln mkdir mktemp mv rm sha256sum tar uname; do
  ln -s "$(command -v "$name")" "$scratch/basic/$name"
done

etcd_release=github.com/etcd-io/etcd/releases/download/v$(tool_version etcd)
folder=etcd-v$(tool_version etcd)-linux-$arch
publish_archive "$etcd_release" "$folder.tar.gz" SHA256SUMS "$folder" etcd etcdctl
folder=etcd-v3.6.4-linux-$arch
publish_archive github.com/etcd-io/etcd/releases/download/v3.6.4 "$folder.tar.gz" SHA256SUMS "$folder" etcd etcdutl
version=$(tool_version prometheus)
folder=prometheus-$version.linux-$arch
publish_archive "github.com/prometheus/prometheus/releases/download/v$version" "$folder.tar.gz" sha256sums.txt \
  "$folder" prometheus promtool
archive=helm-v$(tool_version helm)-linux-$arch.tar.gz
publish_archive get.helm.sh "$archive" "$archive.sha256sum" "linux-$arch" helm
version=$(tool_version cargo-deny)
folder=cargo-deny-$version-$machine-unknown-linux-musl
publish_archive "github.com/EmbarkStudios/cargo-deny/releases/download/$version" "$folder.tar.gz" \
  "$folder.tar.gz.sha256" "$folder" cargo-deny
publish_kubernetes 1.34.3 kube-apiserver
publish_kubernetes 1.25.3 kube-apiserver
publish_kubernetes 1.34.3 kubectl

port=$(free_port)
serve_directory site 127.0.0.1 "$port" "$site"

check "a Kubernetes program is downloaded" prints "downloaded kube-apiserver v1.34.3" run_tool good kube-apiserver
for name in etcd etcdctl prometheus promtool helm cargo-deny; do
  check "$name is downloaded and unpacked" prints "downloaded $name" run_tool good "$name"
done
check "a home directory may have spaces" prints "downloaded etcd" run_tool "with some spaces" etcd

program "$scratch/path/kube-apiserver" "Kubernetes v1.25.30"
program "$scratch/assets/kube-apiserver" "Kubernetes v1.25.3"
on_path=PATH=$scratch/path:$scratch/basic
assets=KUBEBUILDER_ASSETS=$scratch/assets
check "PATH comes before the cache" prints "Kubernetes v1.25.30" run_tool good kube-apiserver "$on_path"
check "KUBEBUILDER_ASSETS comes before PATH" prints "Kubernetes v1.25.3" run_tool good kube-apiserver "$on_path" "$assets"
check "an asked version is taken from there if it matches" \
  prints "Kubernetes v1.25.3" run_tool good kube-apiserver "$assets" KUBERNETES_VERSION=1.25
check "another version on PATH is passed over" \
  prints "downloaded kube-apiserver v1.25.3" run_tool good kube-apiserver "$on_path" KUBERNETES_VERSION=1.25
check "another version in KUBEBUILDER_ASSETS is passed over" \
  prints "downloaded kube-apiserver v1.34.3" run_tool good kube-apiserver "$assets" KUBERNETES_VERSION=1.34
check "an unknown version is refused" fails_with "give 1.25, 1.29" run_tool good kube-apiserver KUBERNETES_VERSION=latest

program "$scratch/path/etcd" "etcd Version: 3.5.16"
check "an asked etcd is taken from PATH if it matches" \
  prints "etcd Version: 3.5.16" run_tool good etcd "$on_path" ETCD_VERSION=3.5
for name in etcd etcdutl; do
  check "another $name is downloaded" prints "downloaded $name" run_tool good "$name" "$on_path" ETCD_VERSION=3.6.4
done
check "an unknown etcd is refused" fails_with "give 3.4, 3.5" run_tool good etcd ETCD_VERSION=new

program "$scratch/conda/micromamba" "no such package"
check "a conda that delivers nothing falls back to the download" \
  prints "downloaded etcd" run_tool conda etcd PATH="$scratch/conda:$scratch/basic"

echo tampered >>"$kubernetes/v1.34.3/bin/linux/$arch/kube-apiserver"
check "a program with a wrong checksum is refused" fails_with "checksum mismatch" run_tool bad kube-apiserver
echo tampered >>"$site/get.helm.sh/$archive"
check "an archive with a wrong checksum is refused" fails_with "checksum mismatch" run_tool bad helm
sed -i /etcd/d "$site/$etcd_release/SHA256SUMS"
check "an archive that the checksums do not list is refused" fails_with "published none" run_tool bad etcd
rm "$kubernetes/v1.34.3/bin/linux/$arch/kubectl.sha256"
check "a program with no checksum is refused, with the remedy" fails_with "put it on PATH" run_tool bad kubectl
check "nothing that was refused is kept" prints "" cached_files bad

stop site || true
check "the cache serves with the site gone" prints "downloaded kube-apiserver v1.34.3" run_tool good kube-apiserver
finish
