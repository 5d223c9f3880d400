#!/usr/bin/env bash
# Runs more schedules of the simulation than the tests do, or one again.
set -euo pipefail

if [[ ! ${1:-} =~ ^[0-9]+$ || ! ${2:-0} =~ ^[0-9]+$ ]]; then
  echo "usage: hack/simulate.sh SCHEDULES [FIRST_SEED]    (one schedule is traced step by step)" >&2
  exit 2
fi
cd "$(dirname "${BASH_SOURCE[0]}")/.."
SCHEDULES=$1 FIRST_SEED=${2:-0} exec cargo test --locked --lib engine::simulation -- --nocapture
