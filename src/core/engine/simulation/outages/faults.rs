//! What goes wrong around the controller: backends, DNS, its own network, its slices and its writes.

use super::{
    EVENTS, Outages,
    judge::{self, TAKEOVER},
    known::Known,
    setup::{self, DeclaredName, HOLD, Mode},
};
use crate::core::{
    engine::simulation::{
        network::{Breakage, Dns, TTL},
        replica::{CHECK_SOCKETS, Replica},
    },
    model::{Address, AddressFields, Endpoint, Key, Slice, well_known::BACKEND_RECORD},
};
use serde_json::json;
use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

impl Outages {
    /// It has more hanging backends than there are sockets, in our namespace's neighbour.
    pub(super) fn add_tenant(&mut self) {
        self.note(|| "a tenant's backends hang".into());
        let hanging = Vec::from_iter((1..=CHECK_SOCKETS as u8).map(|host| SocketAddr::from(([10, 2, 0, host], 80))));
        self.server
            .network
            .broken
            .extend(hanging.iter().map(|&address| (address, Breakage::Hangs)));
        self.set_service(&Key::new("tenant", "hanging"), setup::hanging_service(&hanging));
        self.has_tenant = true;
    }

    pub(super) fn set_backend(&mut self, address: SocketAddr, breakage: Option<Breakage>) {
        self.note(|| format!("{address}: {breakage:?}"));
        self.allow_for_lack_of_witness(address, breakage);
        if breakage == Some(Breakage::Hangs) {
            self.judge.note_hang(&self.setup, self.now);
        }
        match breakage {
            Some(breakage) => self.server.network.broken.insert(address, breakage),
            None => self.server.network.broken.remove(&address),
        };
        self.known.forget(address);
        self.judge
            .note_backend(address, self.now + self.setup.bound(breakage.is_none()));
    }

    /// If all that answer have only just begun to, our own network may have been down. The others then get a few
    /// seconds to answer too.
    fn allow_for_lack_of_witness(&mut self, changing: SocketAddr, breakage: Option<Breakage>) {
        let network = &self.server.network;
        let is_mute = |it: &SocketAddr| network.broken.get(it).is_some_and(|it| *it != Breakage::Fails);
        let is_settled = |it: &SocketAddr| self.judge.is_settled_at(*it, self.now);
        let family = Vec::from_iter(
            self.routes()
                .into_keys()
                .filter(|it| it.is_ipv4() == changing.is_ipv4()),
        );
        let witnesses = Vec::from_iter(family.iter().copied().filter(|it| !is_mute(it) && is_settled(it)));
        // A failure that is settled has been confirmed by the witness that now goes.
        let loses_the_last = witnesses == [changing] && breakage.is_some_and(|it| it != Breakage::Fails);
        let mut unconfirmed = family;
        unconfirmed
            .retain(|it| *it != changing && is_mute(it) && (witnesses.is_empty() || loses_the_last && !is_settled(it)));
        let grace = Duration::from_secs((3 + self.setup.timeout).into());
        for address in unconfirmed {
            self.judge
                .extend_deadline(address, self.now + self.setup.bound(true) + grace);
        }
    }

    pub(super) fn flip_backend(&mut self) {
        let address = self
            .rng
            .choice(self.setup.wanted(&self.server.network))
            .unwrap()
            .address;
        let mut breakage = self
            .rng
            .choice([Breakage::Fails, Breakage::Refuses, Breakage::NoRoute, Breakage::Hangs]);
        if self.server.network.broken.contains_key(&address) && self.rng.u8(..4) > 0 {
            breakage = None;
        }
        self.set_backend(address, breakage);
    }

    /// With DNS down and the slices damaged, nobody could know the addresses.
    pub(super) fn take_over(&mut self) {
        if self.server.network.dns != Dns::Up && self.now < self.judge.disturbed_until {
            return;
        }
        self.note(|| "the leader is killed".into());
        self.leader = Replica::new(&self.rules, &mut self.rng);
        self.watched_version = None;
        self.remote = Default::default();
        self.leader.lead(self.now);
        self.show_lease();
        self.judge.note_takeover(&self.setup, self.now);
        if self.setup.name == DeclaredName::Held && self.now < self.judge.disturbed_until {
            self.judge.note_disturbance(self.now + HOLD + TTL + TAKEOVER);
        }
    }

    /// Sometimes it is done so often that repairs back off, and sometimes the leader dies before it has seen it.
    pub(super) fn tamper(&mut self) {
        if self.is_mistyped {
            self.write_service();
        }
        for _ in 1..self.rng.choice([1, 1, 1, 9]).unwrap() {
            self.damage_slices(true);
            self.run_until(self.now + self.shortest_bound());
        }
        let deletes = self.rng.bool() || self.server.network.dns != Dns::Up;
        self.damage_slices(deletes);
        if self.rng.bool() {
            self.take_over();
        }
    }

    fn damage_slices(&mut self, deletes: bool) {
        self.known = Known::default();
        self.note(|| format!("the slices are {}", if deletes { "deleted" } else { "forged" }));
        // Only the slices remember another cluster's addresses for a leader that has never reached it.
        if self.setup.name == DeclaredName::Service {
            self.server.network.dns = Dns::Up;
        }
        for mut slice in Vec::from_iter(self.server.slices_of(&self.key).cloned()) {
            if deletes {
                slice.terminating = true;
            } else {
                self.forge(&mut slice);
            }
            self.server.put_slice(slice);
        }
        self.judge
            .note_disturbance(self.now + self.longest_bound().max(TAKEOVER));
        if !deletes {
            self.judge.forged_until = self.now + self.longest_bound() * 2 + TAKEOVER * EVENTS as u32;
        }
    }

    /// Gives the addresses random conditions and a false record, which may add others to the name.
    fn forge(&mut self, slice: &mut Slice) {
        let mut endpoints = slice.content.endpoints.to_vec();
        let mut failing = json!({});
        for endpoint in &mut endpoints {
            endpoint.conditions.ready = Some(self.rng.bool());
            if self.rng.bool() {
                failing[endpoint.address.ip_text()] = "forged".into();
            }
        }
        let mut invented: Vec<IpAddr> = Vec::new();
        if self.setup.name == DeclaredName::Plain
            && endpoints[0].address.ip().unwrap().is_ipv4()
            && self.rng.u8(..4) == 0
        {
            invented.extend((1..=20).map(|host| IpAddr::from([10, 3, 0, host])));
        }
        for ip in &invented {
            let address = Address::verbatim(AddressFields {
                ip: ip.to_string().into(),
                ..AddressFields::default()
            });
            endpoints.push(Endpoint {
                address,
                ..endpoints[0].clone()
            });
        }
        let record = json!({"failing": failing, "names": {"db.example": invented}}).to_string();
        slice.content.annotations = [(BACKEND_RECORD, record.as_str())].into_iter().collect();
        slice.content.endpoints = endpoints.into();
    }

    pub(super) fn change_dns(&mut self) {
        let was_calm =
            judge::has_named_address(&self.routes()) && self.judge.is_settled(self.now) && self.failing_writes == 0;
        self.server.network.dns = Dns::Up;
        setup::rewrite_dns(&mut self.server.network, &mut self.rng);
        self.note(|| format!("DNS has {:?}", self.server.network.srv));
        let mut wanted = self.setup.wanted(&self.server.network);
        // While new targets resolve, the former ones stay, with their priorities.
        wanted.retain(|it| self.setup.name != DeclaredName::Srv || self.setup.listed.contains(it));
        self.known.note_edit(&wanted);
        let retry = Duration::from_secs(15);
        self.judge
            .note_disturbance(self.now + retry + HOLD + self.longest_bound());
        if was_calm && self.setup.name == DeclaredName::Srv {
            let end = self.now + TTL * 2;
            while self.now < end {
                self.run_until(self.now + Duration::from_millis(100));
                assert!(
                    judge::has_named_address(&self.routes()),
                    "the name's addresses had a gap"
                );
            }
        }
    }

    pub(super) fn break_dns(&mut self) {
        self.settle();
        self.server.network.dns = self.rng.choice([Dns::Silent, Dns::Empty]).unwrap();
        self.note(|| format!("DNS is {:?}", self.server.network.dns));
        // The next leader then knows the addresses only from slices that are gone.
        if self.rng.bool() && !self.is_mistyped {
            self.take_over();
            self.pause();
            self.damage_slices(true);
        }
    }

    /// Our own pod loses its network for a while. Some probes then fail at once, and others time out.
    /// Afterwards the addresses come back one by one.
    pub(super) fn black_out(&mut self) {
        // If the probes of one round start at different times, a single miss cannot tell this from a real failure.
        if self.setup.mode == Mode::Drop || self.has_tenant {
            return;
        }
        self.settle();
        self.run_until(self.now + self.longest_bound());
        // Under a role a refusal is believed, so a firewall that rejects takes the primary out for a while.
        let rejects = self.setup.mode != Mode::Replica && self.rng.u8(..3) == 0;
        self.note(|| format!("our network is down, and rejects: {rejects}"));
        let ready = judge::ready(&self.routes());
        if rejects && self.setup.mode == Mode::Primary {
            self.known = Known::default();
        } else {
            self.judge.ready_before_blackout = Some(ready.clone());
        }
        let mut addresses = Vec::from_iter(self.routes().into_keys());
        for &address in &addresses {
            let silence = self.rng.choice([Breakage::NoRoute, Breakage::Hangs]).unwrap();
            self.server
                .network
                .cut_off
                .insert(address, if rejects { Breakage::Refuses } else { silence });
        }
        self.cut_off_standby_too();
        let duration = self.longest_bound().mul_f32(self.rng.f32() * 2.0);
        self.run_until(self.now + duration);

        self.note(|| "our network is back".into());
        // With a threshold of 1, the user has asked for every miss to count.
        let step = if self.setup.failure_threshold > 1 { 80 } else { 0 };
        self.rng.shuffle(&mut addresses);
        for address in addresses {
            self.server.network.cut_off.remove(&address);
            self.cut_off_standby_too();
            self.judge.note_disturbance(self.now + self.longest_bound() * 2);
            if step > 0 {
                self.run_until(self.now + Duration::from_millis(step));
            }
        }
        self.settle();
        self.judge.ready_before_blackout = None;
        let wanted = self.setup.wanted(&self.server.network);
        for former in wanted.iter().filter(|it| ready.contains(&it.address) && !it.is_backup) {
            let is_up = !self.server.network.broken.contains_key(&former.address);
            let ready = judge::ready(&self.routes());
            let is_rival = |it: &&setup::Wanted| it.is_backup && it.address.is_ipv4() == former.address.is_ipv4();
            let backup = wanted.iter().filter(is_rival).find(|it| ready.contains(&it.address));
            assert!(
                !is_up || backup.is_none(),
                "an outage of ours has moved traffic to {backup:?}"
            );
        }
    }

    fn cut_off_standby_too(&mut self) {
        if let Some(standby) = &mut self.standby {
            standby.cut_off = self.server.network.cut_off.clone();
        }
    }

    /// The guarantee does not count the time for which the API server fails.
    pub(super) fn fail_writes(&mut self) {
        self.note(|| "writes fail".into());
        self.failing_writes = self.rng.choice([1, 1, 12]).unwrap();
        if self.rng.bool() {
            self.flip_backend();
        } else {
            self.break_a_ready_backend(Breakage::Fails);
        }
    }

    /// The next leader has to find that out, and each of its probes takes a whole timeout.
    pub(super) fn hang_and_take_over(&mut self) {
        self.break_a_ready_backend(Breakage::Hangs);
        self.take_over();
    }

    fn break_a_ready_backend(&mut self, breakage: Breakage) {
        if let Some(address) = self.rng.choice(judge::ready(&self.routes())) {
            self.set_backend(address, Some(breakage));
        }
    }
}
