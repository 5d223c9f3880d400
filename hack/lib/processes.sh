# shellcheck shell=bash
# A scratch directory and named background processes, none of which outlives the script.

# shellcheck source=hack/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

scratch=$(mktemp -d "${TMPDIR:-/tmp}/endpointslice-mirror.XXXXXX")
mkdir "$scratch/pids" "$scratch/logs" "$scratch/ports"
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 141' PIPE
trap 'exit 143' TERM

clean_up() {
  local file
  trap '' HUP INT PIPE TERM
  # Their data is thrown away, and kube-apiserver can take a minute to leave politely.
  for file in "$scratch"/pids/*; do
    [[ ! -e $file ]] || stop "${file##*/}" KILL || true
  done
  rm -rf "$scratch"
}

# start NAME PROGRAM ARGUMENT...
start() {
  local name=$1
  shift
  "$@" >"$scratch/logs/$name" 2>&1 </dev/null &
  echo $! >"$scratch/pids/$name"
}

# stop NAME [SIGNAL] returns the process's exit status.
stop() {
  local pid
  pid=$(<"$scratch/pids/$1")
  rm "$scratch/pids/$1"
  {
    kill -s "${2:-TERM}" "$pid" || true
    wait "$pid"
  } 2>/dev/null
}

running() {
  kill -0 "$(<"$scratch/pids/$1")" 2>/dev/null
}

show_log() {
  say "--- the end of $1's log"
  tail -n 15 "$scratch/logs/$1" | cut -c 1-400 >&2
}

# within SECONDS COMMAND... repeats the command until it succeeds, and prints its last output if it never does.
within() {
  local deadline=$((SECONDS + $1)) output
  shift
  until output=$("$@" 2>&1); do
    if ((SECONDS >= deadline)); then
      say "$output"
      return 1
    fi
    sleep 0.1
  done
}

# await NAME COMMAND... waits for the command to succeed, giving up as soon as the process exits.
await() {
  local name=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" >/dev/null 2>&1; do
    if ! running "$name" || ((SECONDS >= deadline)); then
      show_log "$name"
      die "$name did not become ready"
    fi
    sleep 0.2
  done
}

# Picks below the ephemeral range, where no outgoing connection can take the port before it is bound.
free_port() {
  local port
  while true; do
    port=$((20000 + RANDOM % 12000))
    if ! grep -qs ":$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6 &&
      mkdir "$scratch/ports/$port" 2>/dev/null; then
      echo "$port"
      return
    fi
  done
}

# Keeps buildah's images in the scratch directory, with settings that work inside another container.
use_own_image_store() {
  export BUILDAH_ISOLATION=chroot CONTAINERS_STORAGE_CONF=$scratch/storage.conf
  printf '[storage]\ndriver = "vfs"\ngraphroot = "%s"\nrunroot = "%s"\n' "$scratch/store" "$scratch/run" \
    >"$CONTAINERS_STORAGE_CONF"
}
