# shellcheck shell=bash
# What every script starts from: strict mode, the repository's root, and messages.

set -euo pipefail

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

say() {
  printf '%s\n' "$*" >&2
}

die() {
  say "error: $*"
  exit 1
}

# require PROGRAM REMEDY
require() {
  command -v "$1" >/dev/null || die "$1 is missing: $2"
}

require_root() {
  ((EUID == 0)) || die "this needs root to $1: run it with sudo --preserve-env env \"PATH=\$PATH\""
}

# isolated COMMAND... runs it with no network, mounts of its own, and processes that end with it.
isolated() {
  require unshare "apt-get install util-linux"
  unshare --net --mount --pid --mount-proc --fork --kill-child "$@"
}

crate_version() {
  sed -n 's/^version = "\(.*\)"$/\1/p' "$repository/Cargo.toml" | head -n 1
}
