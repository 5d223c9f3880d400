//! One Service's verdicts, and when it needs a probe out of turn.
//!
//! A timeout or a refusal may be the fault of our own network. It is *confirmed* as the address's own by a *witness*:
//! another address of its family that has answered without a break from before the latest miss until after the
//! failure. Both are probed out of turn for that.

use super::{
    doubt::{Doubt, Hearing, MAX_WAIT, Opinion, Position},
    shared::QUICK_REPEAT,
    streak::{State, Streak},
};
use crate::core::model::{Miss, MissKind, Probe, ProbeId, ProbeResult, Target, Verdict};
use std::{
    cmp::Reverse,
    mem::take,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

/// A new leader has a verdict of its own within this time, if the probe's timeout allows.
const TAKEOVER_TIME: Duration = Duration::from_millis(4500);
/// After an outage of our network, the other addresses get at most this long to answer too.
const MAX_GRACE: Duration = Duration::from_secs(3);
/// A result may come this long after its timeout. A standby whose next one is later has no opinion.
const MAX_LATENESS: Duration = Duration::from_secs(1);

pub struct ProbedService {
    pub id: ProbeId,
    pub probe: Arc<Probe>,
    /// Rounds begin then, and after each period from then on.
    pub first_round: Instant,
    /// They are sorted by address.
    pub backends: Vec<ProbedAddress>,
    /// For IPv4 and for IPv6.
    witnesses: [Option<Witness>; 2],
}

#[derive(Clone, Copy)]
struct Witness {
    index: usize,
    /// When the latest probe was sent that it answered as the witness.
    sent: Option<Instant>,
}

pub struct ProbedAddress {
    pub address: SocketAddr,
    /// The index of its shared probe.
    pub shared: usize,
    /// Of the shared probes that are sent in turn, it counts the last one up to this time.
    pub turn: Option<Instant>,
    /// It also counts one that is sent at this time.
    pub out_of_turn: Option<Instant>,
    was_serving: bool,
    /// An earlier leader saw it reach its threshold, so a miss as the first result is enough.
    had_failed: bool,
    /// It is older than this leader's probes, and so gets its first verdict quickly.
    is_inherited: bool,
    first_sent: Option<Instant>,
    /// From when on its unbroken answers show that our network works.
    vouches_from: Option<Instant>,
    streak: Streak,
    doubt: Option<Box<Doubt>>,
}

impl ProbedAddress {
    /// Its index of a shared probe is still to be set.
    pub fn new(target: &Target, probe: &Probe, is_takeover: bool, now: Instant) -> Self {
        let is_inherited = is_takeover || target.is_serving.is_some();
        Self {
            address: target.address,
            shared: 0,
            turn: None,
            out_of_turn: Some(if is_inherited { now } else { now + probe.initial_delay }),
            was_serving: target.is_serving == Some(true),
            had_failed: target.has_failed,
            is_inherited,
            first_sent: None,
            vouches_from: None,
            streak: Streak::default(),
            doubt: None,
        }
    }

    pub fn is_new(&self) -> bool {
        self.first_sent.is_none()
    }

    pub fn verdict(&self) -> Option<Verdict> {
        match &self.doubt {
            Some(doubt) => doubt.verdict(self.own_verdict()),
            None => self.own_verdict(),
        }
    }

    /// What this replica tells a leader that asks. One that was frozen says nothing until it has probed again.
    pub fn opinion(&self, probe: &Probe, now: Instant) -> Opinion {
        if self.is_overdue(probe, now) {
            return Opinion::Unknown;
        }
        match self.streak.state() {
            State::Passing { .. } if self.streak.is_fallback() => Opinion::PassesAsFallback,
            State::Passing { .. } => Opinion::Passes,
            State::Failing(failure) => match failure.miss.kind {
                MissKind::Answered => Opinion::AnswersWithFailure,
                MissKind::Refused if failure.is_confirmed => Opinion::Refuses,
                MissKind::Silent if failure.is_confirmed => Opinion::IsSilent,
                MissKind::Refused => Opinion::MayRefuse,
                MissKind::Silent | MissKind::Login => Opinion::Misses,
            },
            State::Undecided if self.doubt.is_some() && self.streak.has_missed() => Opinion::Misses,
            State::Undecided => Opinion::Unknown,
        }
    }

    pub fn doubted_since(&self) -> Option<Instant> {
        self.doubt.as_ref().map(|doubt| doubt.since)
    }

    /// Returns until when its failure waits for further opinions.
    pub fn hear(&mut self, hearing: &Hearing, now: Instant) -> Option<Instant> {
        let doubt = self.doubt.as_mut()?;
        if doubt.opinion != hearing.best {
            doubt.opinion = hearing.best;
            doubt.heard = now;
        }
        let mut deadline: Option<Instant> = None;
        if let Some(failure) = self.streak.failure() {
            failure.is_confirmed |= hearing.best.confirms_failure();
            deadline = Some(failure.reached + MAX_WAIT);
        }
        doubt.is_waiting &= !hearing.is_complete && deadline.is_none_or(|deadline| now < deadline);
        deadline.filter(|_| doubt.is_waiting)
    }

    /// What a review of the doubts goes by.
    pub fn doubt_state(&self) -> Option<bool> {
        self.doubt
            .as_ref()
            .map(|_| matches!(self.streak.state(), State::Failing(_)))
    }

    fn is_overdue(&self, probe: &Probe, now: Instant) -> bool {
        // A probe that outlasts the period puts off the next one.
        let wait = probe.timeout.saturating_sub(probe.period) + probe.timeout + MAX_LATENESS;
        self.turn.is_some_and(|turn| now > turn + wait)
    }

    fn own_verdict(&self) -> Option<Verdict> {
        match self.streak.state() {
            State::Undecided if self.was_serving => None,
            State::Undecided => Some(Verdict::Pending),
            State::Passing {
                since,
                has_just_recovered,
            } => Some(Verdict::Passing {
                since: *since,
                has_missed: self.streak.has_missed(),
                has_just_recovered: *has_just_recovered,
                is_fallback: self.streak.is_fallback(),
            }),
            State::Failing(failure) => Some(Verdict::Failing {
                miss: Miss::clone(&failure.miss),
                is_confirmed: failure.is_confirmed,
            }),
        }
    }

    fn count(&mut self, result: &ProbeResult, probe: &Probe, sent: Instant, position: Position, now: Instant) {
        // A pass from before a freeze would otherwise stand until the misses reach their threshold.
        if position == Position::Standby && self.is_overdue(probe, now) {
            (self.streak, self.first_sent, self.vouches_from) = (Streak::default(), None, None);
        }
        let is_unanswered = matches!(result, ProbeResult::Miss(miss) if miss.kind != MissKind::Answered);
        if is_unanswered && self.doubt.is_none() {
            let mut former = self.own_verdict();
            if let Some(Verdict::Passing { has_missed, .. }) = &mut former {
                *has_missed = true;
            }
            self.doubt = Some(Box::new(Doubt {
                since: now,
                former,
                is_waiting: position == Position::LeaderWithStandbys,
                opinion: Opinion::Unknown,
                heard: now,
            }));
        }
        // A standby is asked only after the leader's miss, so even its first answer may be the end of an outage of both.
        let follows_miss = !self.is_new() || position == Position::Standby;
        let first_sent = *self.first_sent.get_or_insert(sent);
        let repeat = now + QUICK_REPEAT;
        let is_hurried = self.is_inherited && *self.streak.state() == State::Undecided;
        let is_last_chance = is_hurried && repeat + now.saturating_duration_since(sent) > first_sent + TAKEOVER_TIME;
        let goes_on_failing = take(&mut self.had_failed) && !result.passes();
        self.streak
            .count(result, probe, is_last_chance || goes_on_failing, sent, now);
        (self.turn, self.out_of_turn) = if is_hurried && *self.streak.state() == State::Undecided {
            (None, Some(repeat))
        } else {
            (Some(sent + probe.period), None)
        };
        let awaits_threshold = result.passes() && !matches!(self.streak.state(), State::Passing { .. });
        if !is_unanswered && !awaits_threshold {
            self.doubt = None;
        }
        if is_unanswered {
            self.vouches_from = None;
        } else if self.vouches_from.is_none() {
            let grace = probe.period.saturating_mul(probe.failure_threshold - 1).min(MAX_GRACE);
            self.vouches_from = Some(if follows_miss { now + grace } else { sent });
        }
    }

    /// Returns whether that is sooner than it had asked for.
    fn ask_for_probe_at(&mut self, time: Instant) -> bool {
        let is_sooner = self.out_of_turn.is_none_or(|asked| time < asked);
        if is_sooner {
            self.out_of_turn = Some(time);
        }
        is_sooner
    }
}

impl ProbedService {
    pub fn new(id: ProbeId, probe: Arc<Probe>, first_round: Instant) -> Self {
        Self {
            id,
            probe,
            first_round,
            backends: Vec::new(),
            witnesses: [None; 2],
        }
    }

    pub fn index_of(&self, address: SocketAddr) -> Option<usize> {
        self.backends.binary_search_by_key(&address, |it| it.address).ok()
    }

    /// A witness that is gone is replaced by the next address that answers.
    pub fn replace_backends(&mut self, backends: Vec<ProbedAddress>, earlier_witnesses: [Option<SocketAddr>; 2]) {
        self.backends = backends;
        for (family, address) in earlier_witnesses.into_iter().enumerate() {
            let index = address.and_then(|address| self.index_of(address));
            self.witnesses[family] = self.witnesses[family]
                .zip(index)
                .map(|(it, index)| Witness { index, ..it });
        }
    }

    pub fn witness_addresses(&self) -> [Option<SocketAddr>; 2] {
        self.witnesses
            .map(|witness| Some(self.backends[witness?.index].address))
    }

    /// Returns whether a verdict has changed. The addresses that now need a probe out of turn are added to `hurried`.
    pub fn record(
        &mut self,
        index: usize,
        result: &ProbeResult,
        sent: Instant,
        position: Position,
        hurried: &mut Vec<(usize, Instant)>,
        now: Instant,
    ) -> bool {
        let backend = &mut self.backends[index];
        let before = backend.verdict();
        backend.count(result, &self.probe, sent, position, now);
        let has_changed = backend.verdict() != before;

        let is_ipv6 = backend.address.is_ipv6();
        let has_answered = backend.vouches_from.is_some();
        let mut witness = self.witnesses[usize::from(is_ipv6)];
        let concerns_all = witness.is_none_or(|witness| witness.index == index);
        if concerns_all && has_answered {
            witness = Some(Witness {
                index,
                sent: Some(sent),
            });
        } else if concerns_all && witness.is_some() {
            witness = self.next_witness(is_ipv6, now);
        }
        self.witnesses[usize::from(is_ipv6)] = witness;
        let Some(witness) = witness else {
            return has_changed;
        };
        let concerned = if concerns_all {
            0..self.backends.len()
        } else {
            index..index + 1
        };
        let mut has_confirmed = false;
        for index in concerned {
            if self.backends[index].address.is_ipv6() == is_ipv6 {
                has_confirmed |= self.confirm(index, witness, hurried);
            }
        }
        has_changed || has_confirmed
    }

    /// One that has only just begun to answer comes last, as each miss from before that would have to be repeated.
    /// Addresses are probed in their order, so in an outage of ours the last of the others is the last to be replaced.
    fn next_witness(&self, is_ipv6: bool, now: Instant) -> Option<Witness> {
        let longest_probe = self.probe.timeout + MAX_LATENESS;
        let family = self.backends.iter().enumerate();
        let ranked = family
            .filter(|(_, it)| it.address.is_ipv6() == is_ipv6)
            .filter_map(|(index, it)| Some((Reverse(now.max(it.vouches_from? + longest_probe)), index)));
        ranked.max().map(|(_, index)| Witness { index, sent: None })
    }

    /// Confirms the address's failure, or asks for the probes that could. Returns whether it did the former.
    fn confirm(&mut self, index: usize, witness: Witness, hurried: &mut Vec<(usize, Instant)>) -> bool {
        let from = self.backends[witness.index].vouches_from;
        let (Some(from), Some(failure)) = (from, self.backends[index].streak.unconfirmed_failure()) else {
            return false;
        };
        let until = failure.reached.max(from);
        let has_missed_since = failure.last_sent >= from;
        let has_answered_since = witness.sent >= Some(until);
        if has_missed_since && has_answered_since {
            failure.is_confirmed = true;
            return true;
        }
        for (index, time, is_done) in [
            (index, from, has_missed_since),
            (witness.index, until, has_answered_since),
        ] {
            let backend = &mut self.backends[index];
            if !is_done && backend.ask_for_probe_at(time) {
                hurried.push((backend.shared, time));
            }
        }
        false
    }
}
