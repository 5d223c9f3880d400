#!/usr/bin/env bash
# Shows how strict the simulation is. It switches off one safeguard at a time, in a copy of the
# source, and reports the first random schedule that notices.

usage="usage: hack/mutate.sh [SCHEDULES [SAFEGUARD...]]

The default is 1000 schedules, as in the tests, for each safeguard. 0 only checks that the source still has them all."

# shellcheck source=hack/lib/processes.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/processes.sh"
# shellcheck source=hack/lib/simulation.sh
source "$repository/hack/lib/simulation.sh"

schedules=${1:-1000}
[[ $schedules =~ ^[0-9]+$ ]] || { say "$usage" && exit 2; }
cp -R "$repository"/{Cargo.toml,Cargo.lock,src,tests} "$scratch"
cd "$scratch" || exit
# A switch at run time spares a build for each safeguard.
sed -i 's/^#!\[allow(/&unused_parens, /' src/lib.rs
cat >>src/lib.rs <<'RUST'
fn off(safeguard: &str) -> bool {
    static OFF: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| std::env::var("OFF").unwrap_or_default());
    *OFF == safeguard
}
RUST

safeguards=()

# safeguard NAME FILE EXPRESSION VALUE: when it is off, the expression has this value.
safeguard() {
  local file=src/core/$2 text
  text=$(<"$file")
  [[ $text == *"$3"* ]] || die "$file no longer has: $3"
  printf '%s\n' "${text/"$3"/"(if crate::off(\"$1\") { $4 } else { $3 })"}" >"$file"
  safeguards+=("$1")
}

safeguard read-after-unknown-outcome engine/freshness.rs 'self.slices == SlicesKnown::Uncertain' false
safeguard read-endpoints-not-kept cache/mod.rs 'self.inputs.lacks_endpoints(key)' false
safeguard read-before-delete engine/freshness.rs 'plan.deletes' false
safeguard read-before-repair engine/freshness.rs '!follows_own_work' false
safeguard read-inputs-after-takeover engine/freshness.rs 'basis.inherited_epoch.is_some()' false
safeguard read-slices-after-takeover engine/freshness.rs '!is_trusted' false
safeguard read-while-watch-is-down engine/freshness.rs '!cache.inputs_are_live()' false
safeguard read-slices-counted-on engine/freshness.rs 'plan.counts_on_unwritten_slice' false
safeguard read-after-new-source engine/freshness.rs 'self.planned_source != self.source' false
safeguard read-what-came-back engine/freshness.rs 'self.endpoints_not_found && facts.endpoints.is_some()' false
safeguard ignore-late-replies cache/slices.rs 'self.table.admits_reply(&slice.key, slice.version)' true
safeguard ignore-outdated-news cache/slices.rs 'self.is_outdated(&slice)' false
safeguard ignore-replies-from-before-relist cache/mod.rs 'snapshot.epochs == self.epochs()' true
safeguard wait-for-complete-lists engine/mod.rs 'self.work_state == WorkState::Elected && self.cache.has_synced()' 'self.work_state == WorkState::Elected'
safeguard write-in-safe-order mirror/plan.rs 'writes.len() <= 1 && !desired.owning.terminating' true
safeguard hold-back-after-refusal engine/writes.rs 'self.coverage.allows(write)' true
safeguard remember-what-was-sent engine/replies.rs 'slice.content != content' false
safeguard notice-changes-meanwhile engine/outcome.rs 'same_revisions(&left, &held)' true
safeguard wait-for-handover handover/controller.rs 'others_have_our_routes(facts, others, rules)' true
safeguard mirror-during-release handover/controller.rs 'missing.is_empty()' true
safeguard wait-for-successor-to-see-labels handover/successor.rs 'slices.iter().all(is_up_to_date)' true
safeguard tell-releases-apart handover/successor.rs 'slice.content.annotations.get(RELEASE_ID) == release_id' true
safeguard keep-claim-until-covered handover/release.rs '!self.needs_successor(state)' true
safeguard freeze-before-deleting handover/release.rs 'freeze::copy(state, &ours)' 'Vec::new()'
safeguard thaw-only-what-is-held handover/adopt.rs 'self.declared_shortfall(declared, &former, ours, situation.now)' None
safeguard label-only-when-probed engine/claims.rs 'report.pending > 0' false
safeguard label-only-when-written engine/reconcile.rs 'self.outcome.failure.is_none()' true
safeguard keep-addresses-of-a-name mirror/backends/resolve.rs 'entry.drops_when_missing && resolution.is_some_and(|resolution| resolution.is_missing)' 'resolution.is_some_and(|it| it.is_missing)'
safeguard keep-hints-in-health mirror/backends/resolve.rs 'resolution.is_none()' false
safeguard answer-outranks-record mirror/backends/resolve.rs 'resolution.is_answered' false
safeguard bound-the-record mirror/backends/resolve.rs '*count < limit' true
safeguard keep-srv-targets-meanwhile mirror/backends/resolve.rs 'is_pending || all_are_unresolved || all_are_unusable' false
safeguard verdict-outranks-record mirror/backends/assessment.rs 'self.input.lookups.verdict(self.input.key, address)' 'self.input.lookups.verdict(self.input.key, address).filter(|_| hint.is_none_or(|it| it.failure.is_none()))'
safeguard presume-what-was-serving mirror/backends/assessment.rs 'is_serving == Some(true)' false
safeguard not-ready-before-a-pass mirror/backends/readiness.rs 'self.drops_when_all_fail || self.role.is_some()' false
safeguard suspect-own-network mirror/backends/readiness.rs '(is_confirmed && one_passes)' one_passes
safeguard believe-answers-under-a-role mirror/backends/readiness.rs '(self.role.is_none() || is_unreachable)' true
safeguard leave-an-address-ready mirror/backends/readiness.rs 'select(&|_| true)' 'Vec::new()'
safeguard one-primary mirror/backends/readiness.rs 'options.role == Some(Role::Primary)' false
safeguard order-a-switchover mirror/switchover.rs 'before.is_disjoint(&after)' false
safeguard halt-a-failed-switchover engine/writes.rs '!all_succeeded && self.switchover.comes_last(write)' false
safeguard repeat-quickly-after-takeover health/probes/mod.rs 'is_takeover || target.is_serving.is_some()' false
safeguard decide-in-time-after-takeover health/probes/mod.rs 'repeat_would_end > first_sent + TAKEOVER_TIME' false
safeguard reconcile-when-a-failure-is-confirmed health/probes/mod.rs 'self.last_pass[family] < self.last_failure[family]' false
safeguard take-slots-from-hanging-checks health/slots/mod.rs 'self.capacity / 2' self.capacity
safeguard limit-backoff-by-the-probe engine/checks.rs 'backoff.min(limit)' backoff
safeguard limit-retries-by-the-probe engine/outcome.rs 'Fault::of_failure(&failure).passes_by_itself()' false

((schedules > 0)) || exit 0
(($# <= 1)) || safeguards=("${@:2}")
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target} SCHEDULES=$schedules RUST_BACKTRACE=0
simulate() {
  OFF=$1 run_simulation 2>&1
}

output=$(simulate none) || die "the simulation fails with every safeguard on: $output"
caught=0
for name in "${safeguards[@]}"; do
  if output=$(simulate "$name"); then
    echo "MISSED  $name"
  else
    seed=$(grep -o 'seed [0-9]*' <<<"$output") || die "$output"
    echo "caught  $name, by $seed"
    caught=$((caught + 1))
  fi
done
echo "$schedules schedules catch $caught of ${#safeguards[@]}"
