//! What can happen in a storm, and how often.

use super::{
    replica::RESOURCES,
    server::{INSTANCE_NAME, Resource},
};
use crate::core::mirror::Rules;
use fastrand::Rng;
use wildmatch::WildMatch;

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Work,
    Feed(Resource),
    CatchUp,
    Deliver,
    DelayReply,
    Wait,
    Edit,
    EditNode,
    EditDns,
    BreakNetwork,
    CheckBackends,
    Tamper,
    BuiltIn,
    Reject,
    LoseReply,
    Abandon,
    /// The role loses or regains a verb.
    Forbid,
    TerminateNamespace,
    Stall,
    InterruptFeed,
    BreakFeed,
    Crash,
    Depose,
    FlapAndCrash,
    Overtake,
    Restore,
}

pub fn random_rules(rng: &mut Rng) -> Rules {
    let [is_named, node_zones, declared_addresses, probes] = [(); 4].map(|()| rng.u8(..4) == 0);
    let mut rules = Rules {
        max_endpoints_per_slice: rng.choice([1, 2, 3, 1000]).unwrap(),
        instance: is_named.then(|| INSTANCE_NAME.into()),
        claim_namespaces: Vec::from_iter((is_named && rng.bool()).then(|| WildMatch::new("*"))),
        keep_claims: is_named && rng.bool(),
        node_zones,
        declared_addresses,
        probes,
        ..Rules::default()
    };
    rules.address_policy.everywhere.allow = ["10.0.0.0/8", "2001:db8::/32"]
        .map(|range| range.parse().unwrap())
        .into();
    rules
}

/// Each action as many times as its weight. A rare order of events needs a few faults often and the
/// others hardly at all, so most are absent from any one storm, and some watches lag far behind.
pub fn random_mix(rules: &Rules, rng: &mut Rng) -> Vec<Action> {
    let mut mix: Vec<Action> = Vec::new();
    let mut add = |action: Action, weights: &[usize]| mix.extend(vec![action; *rng.choice(weights).unwrap()]);
    let only = |applies: bool, weights: &'static [usize]| if applies { weights } else { &[0] };
    add(Action::Work, &[160]);
    add(Action::Deliver, &[100, 250, 250]);
    RESOURCES
        .into_iter()
        .for_each(|resource| add(Action::Feed(resource), &[5, 30, 100]));
    add(Action::CatchUp, &[0, 10, 60]);
    add(Action::DelayReply, &[0, 0, 20]);
    add(Action::Wait, &[20]);
    add(Action::Edit, &[0, 8, 20, 40]);
    add(Action::EditNode, only(rules.node_zones, &[4]));
    add(Action::EditDns, only(rules.declared_addresses, &[3]));
    add(
        Action::CheckBackends,
        only(rules.declared_addresses || rules.probes, &[5, 25]),
    );
    add(Action::BreakNetwork, only(rules.reads_annotations(), &[0, 10]));
    add(Action::BuiltIn, only(rules.instance.is_some(), &[0, 4, 20]));
    add(Action::Tamper, &[0, 0, 10, 40]);
    for fault in [Action::Reject, Action::LoseReply, Action::Abandon] {
        add(fault, &[0, 0, 0, 8, 30]);
    }
    add(Action::Stall, &[0, 4, 10]);
    for fault in [
        Action::Forbid,
        Action::InterruptFeed,
        Action::BreakFeed,
        Action::Crash,
        Action::Depose,
        Action::Restore,
    ] {
        add(fault, &[0, 0, 0, 0, 3, 8]);
    }
    add(Action::FlapAndCrash, &[0, 0, 0, 0, 0, 0, 0, 3]);
    add(
        Action::Overtake,
        only(
            rules.instance.is_none() && !rules.reads_annotations(),
            &[0, 0, 0, 0, 0, 3],
        ),
    );
    add(Action::TerminateNamespace, &[0, 0, 0, 0, 0, 0, 0, 5]);
    mix
}
