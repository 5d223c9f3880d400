//! The guarantees of docs/guarantees.md. The judge sees the server, and not what a controller believes.
//!
//! A controller may lag, so a write is right if one state that the Service has really been in asks for
//! it, and that state is no older than the one that the slices already followed.

use super::{
    excuses::{Excuse, Excuses},
    intent::{Claim, FLAKY_ADDRESS, Intent, declared_port, is_steady},
    server::Server,
};
use crate::core::{
    mirror::{
        Rules, Write,
        tests::oracle::{Route, routes},
    },
    model::{Key, Owner, Slice, Version, well_known::ADDRESSES},
};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

const MAX_HANDOVER: Duration = Duration::from_secs(30);

pub struct Judge {
    pub excuses: Excuses,
    rules: Arc<Rules>,
    histories: HashMap<Key, History>,
    /// The revisions of slices that the leader wrote while it was waiting for the reply.
    timely: HashSet<(Box<str>, Version)>,
    /// Each replica with a slice that it knows it has deleted, by its Service and UID.
    deleted: HashSet<(u64, Key, Box<str>)>,
}

#[derive(Default)]
struct History {
    intents: Vec<(Instant, Intent)>,
    /// The oldest of them that the slices can be following.
    followed: usize,
    /// The last replica that deleted a slice, and the state that it must have read for that.
    read_before_delete: Option<(u64, usize)>,
    /// What others have taken out of slices. No read can rule out that this happens just after it.
    taken: Vec<(Instant, BTreeSet<Route>)>,
    /// What others have taken out since the slices were last right, unless we have dropped it too.
    restorable: HashSet<IpAddr>,
    ever_ready: HashSet<IpAddr>,
}

/// A request that the server has just applied, as its sender knew it.
pub struct Applied<'a> {
    pub sender: u64,
    pub key: &'a Key,
    pub reconcile_started: Instant,
    pub known_slices: &'a [Arc<Slice>],
    /// A watch of the inputs has been down since before the reconcile.
    pub inputs_were_unwatched: bool,
    pub before: &'a [Slice],
    pub now: Instant,
}

impl Judge {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self {
            excuses: Excuses::default(),
            rules,
            histories: HashMap::new(),
            timely: HashSet::new(),
            deleted: HashSet::new(),
        }
    }

    pub fn note_inputs(&mut self, server: &Server, key: &Key, now: Instant) {
        self.histories
            .entry(key.clone())
            .or_default()
            .intents
            .push((now, Intent::of(server, key, &self.rules)));
    }

    pub fn describe(&self, key: &Key) -> String {
        let intents = &self.histories[key].intents;
        let Intent {
            claim,
            routes,
            has_name,
            is_probed,
        } = &intents.last().unwrap().1;
        let routes = Vec::from_iter(routes.iter().map(|(ip, _, port, ready)| format!("{ip} {port} {ready}")));
        format!(
            "state {}: {claim:?}, name: {has_name}, probed: {is_probed}, {routes:?}",
            intents.len() - 1
        )
    }

    /// For what users and other controllers do, and for the one kind of write that cannot be fenced:
    /// one that arrives after its sender has given up on it or lost the Lease.
    pub fn note_outsider(&mut self, server: &Server, key: &Key, before: &[Slice], now: Instant) {
        let after = server.all_slices_of(key);
        let changed = before.iter().filter(|slice| !after.contains(slice));
        let history = self.histories.entry(key.clone()).or_default();
        let taken = BTreeSet::from_iter(routes(changed));
        history.restorable.extend(taken.iter().map(|route| route.0));
        history.taken.push((now, taken));
        // A Service's first slice may be made from any state, also by a write that arrives late.
        if !before.iter().any(|slice| server.is_ours(slice)) {
            history.followed = 0;
        }
    }

    /// Someone else has made the slices follow the present state.
    pub fn note_up_to_date(&mut self, key: &Key) {
        let history = self.histories.get_mut(key).unwrap();
        history.followed = history.intents.len() - 1;
        history.restorable.clear();
    }

    /// The slices are old again, and so may follow any state.
    pub fn note_restore(&mut self, server: &Server, key: &Key, before: &[Slice], now: Instant) {
        // A plan that is under way cannot know which slices have come back.
        self.timely.clear();
        self.note_inputs(server, key, now);
        self.note_outsider(server, key, before, now);
        self.deleted.clear();
        let history = self.histories.entry(key.clone()).or_default();
        history.followed = 0;
        history.read_before_delete = None;
    }

    /// A replica has heard that its write succeeded.
    pub fn note_reply(&mut self, server: &Server, receiver: u64, write: &Write) {
        if let Write::Delete { slice } = write
            && slice.finalizers.is_empty()
            && server.slices.get(&slice.key).is_none()
        {
            self.deleted
                .insert((receiver, slice.service.clone(), slice.uid.clone()));
        }
    }

    /// A replica knows its own writes, however far its watch lags.
    pub fn check_request(&self, sender: u64, write: &Write) {
        if let Write::Update { slice, .. } | Write::Delete { slice } = write {
            let has_deleted_it = self
                .deleted
                .contains(&(sender, slice.service.clone(), slice.uid.clone()));
            assert!(!has_deleted_it, "wrote to a slice that it had deleted: {write:?}");
        }
    }

    pub fn check_write(&mut self, server: &Server, write: &Write, applied: &Applied<'_>) {
        let name = applied.key.sibling(write.slice_name());
        let (old, new) = (
            applied.before.iter().find(|slice| slice.key == name),
            server.slices.get(&name),
        );
        let is_foreign = write.before().is_some() && !old.is_some_and(|old| server.is_ours(old));
        assert!(!is_foreign, "wrote a foreign slice: {write:?}");
        self.check_routes(server, write, applied);
        let Some(new) = new.filter(|_| write.after().is_some()) else {
            return;
        };
        self.timely.insert((new.uid.clone(), new.version));
        // A plan may hold an address twice for a moment. It must not do so because it forgot a slice of its own.
        let is_forgotten = |other: &Slice| {
            self.timely.contains(&(other.uid.clone(), other.version))
                && !applied.known_slices.iter().any(|known| known.is_same_revision(other))
        };
        let mut others = server
            .slices_of(applied.key)
            .filter(|other| other.key != name && is_forgotten(other));
        let twin = others.find(|other| overlap(new, other) && !old.is_some_and(|old| overlap(old, other)));
        assert!(twin.is_none(), "made a duplicate: {new:?} beside {twin:?}");
    }

    fn check_routes(&mut self, server: &Server, write: &Write, applied: &Applied<'_>) {
        let steady = |slices: Vec<&Slice>| -> BTreeSet<Route> {
            routes(slices)
                .into_iter()
                .filter(|route| is_steady(route, &self.rules))
                .collect()
        };
        let history = self.histories.get_mut(applied.key).unwrap();
        let ours: Vec<&Slice> = applied.before.iter().filter(|slice| server.is_ours(slice)).collect();
        // A former leader's late create can arrive after the sender has found no slices.
        let is_overtaken = history.taken.iter().any(|(when, _)| *when >= applied.reconcile_started)
            || !ours
                .iter()
                .any(|it| self.timely.contains(&(it.uid.clone(), it.version)));
        let found_none = is_overtaken && applied.known_slices.is_empty();
        let had_slices = !ours.is_empty() && !found_none;
        let (before, after) = (steady(ours), steady(server.slices_of(applied.key).collect()));
        let anywhere = steady(server.all_slices_of(applied.key).iter().collect());
        let (gained, lost) = (
            &after - &before,
            &(&before - &after) - &history.taken_since(applied.reconcile_started),
        );

        let must_read = matches!(write, Write::Delete { .. }) || applied.inputs_were_unwatched;
        let read = if must_read {
            history.index_at(applied.reconcile_started)
        } else {
            0
        };
        let mut oldest = if had_slices { history.followed.max(read) } else { read };
        if let Some((sender, index)) = history.read_before_delete
            && sender == applied.sender
        {
            oldest = oldest.max(index);
        }
        if matches!(write, Write::Delete { .. }) {
            history.read_before_delete = Some((applied.sender, read));
        }
        // The watches lag apart, so the wait for a successor can begin with any change that is not followed yet.
        let mut unfollowed = history.intents[history.followed..].iter().enumerate();
        let has_waited = unfollowed.any(|(index, (since, intent))| {
            (index > 0 || intent.claim == Claim::Others) && applied.now >= *since + MAX_HANDOVER
        });
        // Until a name resolves, it stands for the addresses that were ready in the slices, on its own port.
        let taken = history.taken_since(applied.reconcile_started);
        let mut former = Vec::from_iter(taken.iter().map(|route| (route.0, route.3)));
        for slice in applied.before.iter().chain(applied.known_slices.iter().map(|it| &**it)) {
            former.extend(
                slice
                    .content
                    .endpoints
                    .iter()
                    .filter_map(|it| Some((it.address.ip()?, it.is_ready()))),
            );
        }
        history
            .ever_ready
            .extend(former.iter().filter(|it| it.1).map(|it| it.0));
        // A leader remembers those addresses, and puts them back if someone takes them out.
        let is_left_over = |route: &Route| {
            route.2 == declared_port()
                && history.ever_ready.contains(&route.0)
                && (former.iter().any(|it| it.0 == route.0) || history.restorable.contains(&route.0))
        };
        let adds_rightly = |intent: &Intent| {
            gained
                .iter()
                .all(|route| intent.routes.contains(route) || intent.has_name && is_left_over(route))
        };
        // That someone else's write has an address as ready does not outrank its probe.
        let is_outsiders = |slice: &Slice| !self.timely.contains(&(slice.uid.clone(), slice.version));
        let undoes_outsider = applied
            .before
            .iter()
            .any(|it| it.key.name() == write.slice_name() && is_outsiders(it));
        let held = routes(server.slices_of(applied.key));
        let drops_rightly = |intent: &Intent| {
            let is_unproven = |route: &Route| intent.is_probed && undoes_outsider && held.contains(&unready(route));
            let mut wanted = lost
                .iter()
                .filter(|route| intent.routes.contains(route) && !is_unproven(route));
            match intent.claim {
                Claim::Ours => wanted.next().is_none(),
                Claim::Others => has_waited || wanted.all(|route| is_carried(route, &anywhere)),
                Claim::Void => true,
            }
        };
        let mut candidates = history.intents.iter().enumerate().skip(oldest);
        let Some((index, (_, intent))) = candidates.find(|(_, (_, it))| adds_rightly(it) && drops_rightly(it)) else {
            let name = write.slice_name();
            panic!(
                "no state since {oldest} asks for the {} of {name}: adds {gained:?}, drops {lost:?}",
                write.verb()
            );
        };
        for dropped in before.iter().filter(|route| after.iter().all(|it| it.0 != route.0)) {
            history.restorable.remove(&dropped.0);
        }
        if intent.claim == Claim::Ours && lost.iter().any(|route| intent.routes.contains(route)) {
            self.excuses.count(Excuse::UnprovenByOutsider);
        }
        if found_none && applied.before.iter().any(|slice| server.is_ours(slice)) {
            self.excuses.count(Excuse::OvertakenByCreate);
        }
        // The reason for leaving a Service says nothing about how new its addresses are.
        if intent.claim == Claim::Ours && write.after().is_some() || !had_slices {
            history.followed = index;
        }
    }

    /// The Endpoints get skip-mirror only when our slices have every route.
    pub fn check_labelling(&self, server: &Server, applied: &Applied<'_>) {
        let history = &self.histories[applied.key];
        let recent = &history.intents[history.index_at(applied.reconcile_started)..];
        assert!(
            recent.iter().any(|(_, intent)| intent.claim == Claim::Ours),
            "labelled Endpoints that are not ours"
        );
        let (held, taken) = (
            routes(server.slices_of(applied.key)),
            history.taken_since(applied.reconcile_started),
        );
        // With probes, an address may be waiting for its first verdict.
        let is_held = |route: &Route| {
            held.iter()
                .chain(&taken)
                .any(|it| it == route || self.rules.probes && unready(it) == unready(route))
        };
        let missing = Intent::of(server, applied.key, &self.rules)
            .routes
            .into_iter()
            .find(|route| !is_held(route));
        assert_eq!(missing, None, "labelled the Endpoints of {} too early", applied.key);
    }

    /// In the calm, the flaky address fails.
    pub fn check_converged(&mut self, server: &Server, key: &Key) {
        self.note_up_to_date(key);
        let Intent {
            claim,
            routes: mut wanted,
            is_probed,
            ..
        } = Intent::of(server, key, &self.rules);
        if claim != Claim::Ours {
            let left = server
                .slices_of(key)
                .find(|slice| !slice.terminating || !slice.content.endpoints.is_empty());
            return assert_eq!(left, None, "{key} is not mirrored");
        }
        let held = routes(server.slices_of(key));
        let (service, endpoints) = (server.services.get(key).unwrap(), server.endpoints.get(key));
        let listed = endpoints
            .iter()
            .flat_map(|it| &it.subsets)
            .flat_map(|it| &it.ready)
            .filter_map(|it| it.ip());
        let mut ready = listed.chain(wanted.iter().filter(|it| it.3).map(|it| it.0));
        let one_passes = ready.any(|ip| ip.is_ipv4() && ip != FLAKY_ADDRESS);
        // Where it is the only address of its family, it stays as it was.
        let is_ready = held.iter().any(|route| route.0 == FLAKY_ADDRESS && route.3);
        for route in &mut wanted {
            if is_probed && (one_passes || !is_ready) && route.0 == FLAKY_ADDRESS {
                route.3 = false;
            }
        }
        assert_eq!(held, wanted, "{key} did not converge");

        let declares = service
            .backends
            .as_ref()
            .is_some_and(|backends| backends.values.get(ADDRESSES).is_some());
        let owner = match endpoints.filter(|_| !declares) {
            Some(endpoints) => Owner::Endpoints(endpoints.uid.clone()),
            None => Owner::service(key.name(), &service.uid),
        };
        assert!(
            server
                .slices_of(key)
                .all(|it| it.terminating || it.content.owner == owner),
            "{key} has a wrong owner"
        );
        for endpoint in server.slices_of(key).flat_map(|slice| &slice.content.endpoints) {
            let node = server.nodes.get(&Key::new("", endpoint.address.node_name()));
            let zone = endpoint
                .placement
                .as_ref()
                .and_then(|placement| placement.zone.as_ref());
            assert_eq!(zone, node.and_then(|node| node.zone.as_ref()), "{key} has a wrong zone");
        }
        assert!(
            !self.rules.keep_claims || endpoints.is_none_or(super::intent::skips),
            "{key} was not labelled"
        );
    }
}

impl History {
    fn index_at(&self, moment: Instant) -> usize {
        self.intents
            .iter()
            .rposition(|(since, _)| *since <= moment)
            .unwrap_or_default()
    }

    fn taken_since(&self, moment: Instant) -> BTreeSet<Route> {
        self.taken
            .iter()
            .filter(|(when, _)| *when >= moment)
            .flat_map(|(_, routes)| routes.clone())
            .collect()
    }
}

/// A successor has a route whatever its targetRef, and may have as ready one that is not.
fn is_carried((ip, _, port, ready): &Route, routes: &BTreeSet<Route>) -> bool {
    routes.iter().any(|it| it.0 == *ip && it.2 == *port && (it.3 || !ready))
}

fn unready(route: &Route) -> Route {
    (route.0, route.1.clone(), route.2.clone(), false)
}

fn overlap(left: &Slice, right: &Slice) -> bool {
    let shares = |id| {
        right
            .content
            .endpoints
            .iter()
            .any(|endpoint| endpoint.address.id() == id)
    };
    left.content.ports == right.content.ports
        && left
            .content
            .endpoints
            .iter()
            .any(|endpoint| shares(endpoint.address.id()))
}
