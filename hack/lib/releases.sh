# shellcheck shell=bash
# Downloads a program from its project's own releases, checked against the published SHA-256.

# download_release NAME VERSION DIRECTORY leaves the program at DIRECTORY/NAME.
download_release() {
  local name=$1 version=$2 directory=$3 machine arch base file sums member=''
  case $(uname -sm) in
    'Linux x86_64') machine=x86_64 arch=amd64 ;;
    'Linux aarch64') machine=aarch64 arch=arm64 ;;
    *) say "release downloads are for Linux on x86_64 and aarch64, not $(uname -sm)" && return 1 ;;
  esac
  case $name in
    kube*)
      base=dl.k8s.io/release/v$version/bin/linux/$arch
      file=$name sums=$name.sha256
      ;;
    etcd | etcdctl | etcdutl)
      base=github.com/etcd-io/etcd/releases/download/v$version
      member=etcd-v$version-linux-$arch
      file=$member.tar.gz sums=SHA256SUMS
      ;;
    prometheus | promtool)
      base=github.com/prometheus/prometheus/releases/download/v$version
      member=prometheus-$version.linux-$arch
      file=$member.tar.gz sums=sha256sums.txt
      ;;
    helm)
      base=get.helm.sh member=linux-$arch
      file=helm-v$version-linux-$arch.tar.gz sums=$file.sha256sum
      ;;
    cargo-deny)
      base=github.com/EmbarkStudios/cargo-deny/releases/download/$version
      member=cargo-deny-$version-$machine-unknown-linux-musl
      file=$member.tar.gz sums=$file.sha256
      ;;
    *) return 1 ;;
  esac

  say "Downloading $name $version"
  download "$base/$sums" "$directory/$sums" --silent --show-error || return 1
  download "$base/$file" "$directory/$file" --progress-bar || return 1
  verify_checksum "$directory/$file" "$directory/$sums" || return 1
  if [[ -n $member ]]; then
    tar -xzf "$directory/$file" -C "$directory" --strip-components=1 "$member/$name" || return 1
  fi
  chmod +x "$directory/$name"
}

# download HOST/PATH FILE CURL_OPTION...
download() {
  local url=https://$1 file=$2
  [[ -z ${DOWNLOAD_MIRROR:-} ]] || url=${DOWNLOAD_MIRROR%/}/$1
  shift 2
  require curl "install it with your package manager"
  curl --fail --location --proto-redir =https --retry 2 --connect-timeout 20 "$@" --output "$file" "$url" ||
    { say "could not download $url" && return 1; }
}

# verify_checksum FILE SUMS, where SUMS holds a bare digest or lines of "DIGEST NAME".
verify_checksum() {
  local name=${1##*/} published actual
  published=$(awk -v name="$name" 'NF == 1 || $2 == name || $2 == "*" name { print $1; exit }' "$2")
  actual=$(sha256sum <"$1")
  actual=${actual%% *}
  [[ $actual == "$published" ]] ||
    { say "checksum mismatch for $name: published ${published:-none}, downloaded $actual" && return 1; }
}
