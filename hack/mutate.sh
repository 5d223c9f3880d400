#!/usr/bin/env bash
# Shows how strict the simulation is. It switches off one safeguard at a time, in a copy of the
# source, and fails unless a schedule notices.

usage="usage: hack/mutate.sh [--search SCHEDULES] [SAFEGUARD...]

Each safeguard is tried with its seed from hack/mutate-seeds.txt. A change to the simulation or to the engine can
change what a seed does. --search then tries that many schedules for each that is missed, and updates the file.
The seed 'scenes' stands for the orders of events that are too rare for a seed, and are played on purpose."

# shellcheck source=hack/lib/processes.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/processes.sh"
# shellcheck source=hack/lib/simulation.sh
source "$repository/hack/lib/simulation.sh"

search=0
if [[ ${1:-} == --search && ${2:-} =~ ^[1-9][0-9]*$ ]]; then
  search=$2 && shift 2
elif [[ ${1:-} == -* ]]; then
  say "$usage" && exit 2
fi
cp -R "$repository"/{Cargo.toml,Cargo.lock,src,tests} "$scratch"
cd "$scratch" || exit
# Cargo would otherwise take this build for the real one, as they share the target directory.
sed -i '/^name = "endpointslice-mirror"$/{n;s/"$/-mutated"/}' Cargo.toml Cargo.lock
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
safeguard read-inputs-after-takeover engine/freshness.rs 'input.inherited_epoch.is_some()' false
safeguard read-slices-after-takeover engine/freshness.rs '!self.trusts_slices(input.cache, input.inherited_epoch)' false
safeguard read-while-watch-is-down engine/freshness.rs '!cache.inputs_are_live()' false
safeguard read-slices-counted-on engine/freshness.rs 'plan.counts_on_unwritten_slice' false
safeguard read-after-new-source engine/freshness.rs 'self.planned_source != self.source' false
safeguard read-what-came-back engine/freshness.rs 'self.endpoints_not_found && objects.endpoints.is_some()' false
safeguard ignore-late-replies cache/slices.rs 'self.table.admits_reply(&slice.key, slice.version)' true
safeguard ignore-outdated-news cache/slices.rs 'self.is_outdated(&slice)' false
safeguard ignore-replies-from-before-relist cache/mod.rs 'snapshot.epochs == self.epochs()' true
safeguard wait-for-complete-lists engine/mod.rs 'self.work_state == WorkState::Elected && self.cache.has_synced()' 'self.work_state == WorkState::Elected'
safeguard write-in-safe-order mirror/plan.rs 'writes.len() <= 1 && !desired.owning.terminating' true
safeguard hold-back-after-refusal engine/writes.rs 'self.coverage.allows(write)' true
safeguard remember-what-was-sent engine/replies.rs 'slice.content != content' false
safeguard notice-changes-meanwhile engine/finish.rs 'same_revisions(&left, &held)' true
safeguard wait-for-handover handover/controller.rs 'others_have_our_routes(snapshot, lookups, others, rules)' true
safeguard mirror-during-release handover/controller.rs 'missing.is_empty()' true
safeguard wait-for-successor-to-see-labels handover/successor.rs 'slices.iter().all(is_up_to_date)' true
safeguard tell-releases-apart handover/successor.rs 'slice.content.annotations.get(RELEASE_ID) == release_id' true
safeguard keep-claim-until-covered handover/release.rs '!self.needs_successor(state)' true
safeguard freeze-before-deleting handover/release.rs 'freeze::copy(state, &ours)' 'Vec::new()'
safeguard thaw-only-what-is-held handover/adopt.rs 'self.declared_shortfall(state, &former, ours, context.now)' None
safeguard label-only-when-probed engine/claims.rs 'report.pending > 0' false
safeguard label-only-when-written engine/reconcile.rs 'self.outcome.failure.is_none()' true
safeguard read-the-service-after-not-found engine/replies.rs 'may_declare.then_some(service.version)' None
safeguard keep-addresses-of-a-name source/entries/dns.rs 'drops && presence != Presence::Present' 'presence != Presence::Present'
safeguard keep-hints-in-health source/entries/dns.rs 'recorded.iter().cloned().collect()' 'Vec::new()'
safeguard share-no-hints source/entries/dns.rs 'known.counts_for(context.key, record)' true
safeguard replace-hints-from-a-stale-cache engine/reconcile.rs 'is_inherited && !trusts_slices' false
safeguard answer-outranks-record source/entries/dns.rs 'known.is_answered' false
safeguard keep-srv-targets-meanwhile source/entries/srv.rs 'is_pending || all_are_unresolved || all_are_unusable' false
safeguard remember-another-clusters-addresses source/entries/referenced.rs 'conditions.get(&ip).copied()' None
safeguard drop-a-deleted-name health/names.rs 'time.duration_since(since) >= DELETED_AFTER' false
safeguard inherit-the-clock-of-a-missing-name health/names.rs 'hint.missing_since' None
safeguard keep-what-passes-of-a-deleted-name mirror/backends/selection.rs 'is_healthy || state.is_some_and(ProbeState::may_be_our_fault)' false
safeguard keep-the-last-valid-annotations source/snapshot.rs 'self.last_valid(&present, memory)' 'None::<(BackendAnnotations, Config)>'
safeguard copy-annotations-to-the-slices source/snapshot.rs 'last_valid::encode(annotations, hides_probe)' None
safeguard near-miss-is-a-mistake source/config.rs 'resembled(key)' 'None::<&str>'
safeguard misspelt-drain-still-drains source/snapshot.rs 'present.values.get(DRAIN).is_none() && mentions(present, DRAIN)' false
safeguard role-needs-a-probe source/config.rs 'role.is_some()' false
safeguard verdict-belongs-to-its-probe source/probes/mod.rs 'ProbeId(hasher.finish())' 'ProbeId(0)'
safeguard verdict-outranks-record mirror/backends/evidence.rs 'lookups.verdict(self.input.key, id, target)' 'lookups.verdict(self.input.key, id, target).filter(|_| recorded.is_none())'
safeguard presume-what-was-serving mirror/backends/evidence.rs 'hint.map_or(lookups.presumes_passes(), |hint| hint.is_serving)' false
safeguard not-ready-before-a-pass mirror/backends/readiness.rs 'config.drops_when_all_fail || config.role.is_some()' false
safeguard suspect-own-network mirror/backends/readiness.rs '(is_confirmed && one_passes)' one_passes
safeguard believe-answers-under-a-role mirror/backends/readiness.rs '(config.role.is_none() || is_silent)' true
safeguard leave-an-address-ready mirror/backends/readiness.rs 'member.is_ready_now && is_tolerated' false
safeguard never-fail-open-to-a-known-failure mirror/backends/readiness.rs 'member.state.may_be_our_fault()' true
safeguard forget-a-failure-of-our-own mirror/backends/assessment.rs 'hint.is_some_and(Hint::is_known_to_fail)' true
safeguard one-primary mirror/backends/readiness.rs 'config.role == Some(Role::Primary)' false
safeguard backup-waits-after-our-outage mirror/backends/readiness.rs '!select(&may_return).is_empty()' false
safeguard take-the-former-primary-out-first mirror/backends/assessment.rs 'may_promote(address)' true
safeguard keep-frozen-slices-during-a-release mirror/frozen.rs 'is_releasing || desired.owning.terminating' false
safeguard keep-the-built-in-from-failing-addresses handover/release.rs 'self.fallback == Fallback::Force || state.endpoints_claim() != Some(self.instance)' true
safeguard order-a-switchover mirror/switchover.rs 'before.is_disjoint(after)' false
safeguard order-a-switchover-to-a-drained-address mirror/switchover.rs 'moves(family, *it, wanted, slices)' 'moves(family, Endpoint::is_ready, wanted, slices)'
safeguard halt-a-failed-switchover engine/writes.rs '!all_succeeded && self.switchover.comes_last(write)' false
safeguard repeat-quickly-after-takeover health/probes/service.rs 'is_takeover || target.is_serving.is_some()' false
safeguard decide-in-time-after-takeover health/probes/service.rs 'repeat + now.saturating_duration_since(sent) > first_sent + TAKEOVER_TIME' false
safeguard reconcile-when-a-failure-is-confirmed health/probes/service.rs 'has_changed || has_confirmed' has_changed
safeguard distrust-misses-from-our-outage health/probes/service.rs 'failure.last_sent >= from' true
safeguard distrust-answers-from-before-a-failure health/probes/service.rs 'witness.sent >= Some(until)' true
safeguard prefer-a-steady-witness health/probes/service.rs 'self.probe.timeout + MAX_LATENESS' Duration::ZERO
safeguard give-time-after-our-outage health/probes/service.rs 'now + grace' now
safeguard wait-for-a-second-opinion health/probes/doubt.rs 'self.is_waiting' false
safeguard believe-a-standbys-pass health/opinions/asker.rs 'known.clone().map(|(opinion, _)| *opinion).max().unwrap_or_default()' 'Opinion::Misses'
safeguard renew-opinions-in-use health/opinions/asker.rs 'given.iter().any(|opinion| opinion.shows_answer())' false
safeguard stop-waiting-for-a-frozen-standby health/probes/service.rs 'failure.reached + MAX_WAIT' 'failure.reached + MAX_WAIT * 10'
safeguard take-slots-from-hanging-checks health/slots/mod.rs 'self.capacity / 2' self.capacity
safeguard limit-backoff-by-the-probe engine/checks.rs 'backoff.min(limit)' backoff
safeguard limit-retries-by-the-probe engine/finish.rs 'Fault::of_failure(&failure).passes_by_itself()' false

seeds_file=$repository/hack/mutate-seeds.txt
declare -A seeds
while read -r name seed; do
  seeds[$name]=$seed
done <"$seeds_file"

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target} RUST_BACKTRACE=0
simulation=$(SCHEDULES=$search build_simulation) || die "the build failed"

# first_failure SAFEGUARD FIRST_SEED SCHEDULES prints the seed that fails with the safeguard off, if there is one.
first_failure() {
  local output
  if [[ $2 == scenes ]]; then
    OFF=$1 "$simulation" --quiet simulation::scenes >/dev/null 2>&1 || echo scenes
    return
  fi
  output=$(OFF=$1 FIRST_SEED=$2 SCHEDULES=$3 run_simulation "$simulation" 2>&1) && return
  sed -n 's/^seed \([0-9]*\) failed.*/\1/p' <<<"$output" | grep . || die "$output"
}

(($# > 0)) || set -- "${safeguards[@]}"
missed=()
for name; do
  seed=$(first_failure "$name" "${seeds[$name]:-0}" 1)
  [[ -n $seed ]] || ((search == 0)) || seed=$(first_failure "$name" 0 "$search")
  [[ -n $seed ]] || ((search == 0)) || seed=$(first_failure "$name" scenes 1)
  if [[ -z $seed ]]; then
    echo "MISSED  $name"
    missed+=("$name")
    continue
  fi
  [[ -z $(first_failure none "$seed" 1) ]] || die "seed $seed fails with every safeguard on"
  echo "caught  $name, by seed $seed"
  seeds[$name]=$seed
done
if ((search > 0)); then
  for name in "${safeguards[@]}"; do
    echo "$name ${seeds[$name]:-0}"
  done >"$seeds_file"
fi
((${#missed[@]} == 0)) || die "${#missed[@]} of $# went unnoticed. Try: hack/mutate.sh --search 20000 ${missed[*]}"
echo "The simulation catches all $#"
