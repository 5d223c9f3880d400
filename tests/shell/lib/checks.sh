# shellcheck shell=bash
# Named checks and their tally. `set -e` does not reach into a check, so each chains its steps with &&.

# shellcheck source=hack/lib/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../../hack/lib/tools.sh"
# shellcheck source=hack/lib/binary.sh
source "$repository/hack/lib/binary.sh"
# shellcheck source=hack/lib/cluster.sh
source "$repository/hack/lib/cluster.sh"

passed=0
failed=0

# check DESCRIPTION COMMAND...
check() {
  if "${@:2}" >"$scratch/check-output" 2>&1; then
    passed=$((passed + 1))
    echo "ok      $1"
  else
    failed=$((failed + 1))
    echo "FAILED  $1"
    tail -n 40 "$scratch/check-output" | sed 's/^/        /'
  fi
}

# finish [PROCESS...] prints the tally, after these processes' logs if anything failed.
# shellcheck disable=SC2120 # The names are optional.
finish() {
  local name
  if ((failed > 0)); then
    for name in "$@"; do
      show_log "$name"
    done
  fi
  echo "$passed passed, $failed failed"
  ((failed == 0))
}

# prints TEXT COMMAND...: the command succeeds and its standard output is exactly this.
prints() {
  local output
  output=$("${@:2}") || { say "failed, printing: $output" && return 1; }
  [[ $output == "$1" ]] || { say "expected: $1" && say "found: $output" && return 1; }
}

# prints_line PATTERN COMMAND...: the command succeeds and a line of its output matches.
prints_line() {
  local output
  output=$("${@:2}") || { say "failed, printing: $output" && return 1; }
  grep -Eq -- "$1" <<<"$output" || { say "no line matches $1 in: $output" && return 1; }
}

# fails_with TEXT COMMAND...: the command fails and says this.
fails_with() {
  local output
  if output=$("${@:2}" 2>&1); then
    say "succeeded, printing: $output"
    return 1
  fi
  [[ $output == *"$1"* ]] || { say "failed without saying '$1': $output" && return 1; }
}

# exits_with STATUS COMMAND...
exits_with() {
  local status=0
  "${@:2}" || status=$?
  ((status == $1)) || { say "exited with $status, not $1" && return 1; }
}

# curl without the user's proxy or configuration: everything here is local.
local_curl() {
  curl --disable --silent --show-error --noproxy '*' --max-time 5 "$@"
}

# serve_directory NAME ADDRESS PORT DIRECTORY [WRAPPER...] uses kubectl as the web server that is already here.
serve_directory() {
  start "$1" "${@:5}" env KUBECONFIG=/dev/null kubectl proxy --address="$2" --port="$3" \
    --api-prefix=/unused/ --www-prefix=/ --www="$4"
  await "$1" local_curl --fail "http://$2:$3/"
}
