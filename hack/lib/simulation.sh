# shellcheck shell=bash
# run_simulation runs SCHEDULES of them, from FIRST_SEED on, in the crate of the current directory.

# shellcheck source=hack/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

run_simulation() {
  local package flags=()
  # Optimizing only these crates takes a fraction of a release build, and pays off for all but a single schedule.
  if ((SCHEDULES > 1)); then
    for package in endpointslice-mirror borsh granit-parser serde-saphyr serde_json; do
      flags+=(--config "profile.dev.package.$package.opt-level=2" --config "profile.dev.package.$package.debug-assertions=false")
    done
  fi
  cargo test --locked --quiet --lib "${flags[@]}" every_schedule -- --nocapture
}
