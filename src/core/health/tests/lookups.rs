//! When names are looked up, and which records are kept.

use super::*;
use crate::core::model::{DnsRecord, DnsReply, LookupFailure, LookupHint, Presence};

fn query(hold: u32) -> Query {
    Query {
        name: "db.example".into(),
        types: &[RecordType::A],
        hold: SECOND * hold,
    }
}

fn record(host: u32) -> DnsRecord {
    DnsRecord::Address(address(host).ip())
}

fn checks(query: &Query, hints: &[u32]) -> Checks {
    let hint = LookupHint {
        records: hints.iter().copied().map(record).collect(),
        missing_since: None,
    };
    Checks {
        queries: [(query.clone(), hint)].into(),
        ..Checks::default()
    }
}

/// Each answer lists hosts, or is `none` for NXDOMAIN or `down`. They come a TTL of 10 s apart.
/// The result has the hosts after each answer, with `!` if the name is missing and `x` if it is deleted.
fn follow_name(hold: u32, hints: &[u32], answers: &[&str]) -> Vec<String> {
    let (service, mut now) = (Key::new("ns", "db"), Instant::now());
    let query = query(hold);
    let mut health = leader(64);
    health.require(&service, checks(&query, hints), true, now);
    let mut states = Vec::new();
    let mut time = Timestamp::UNIX_EPOCH;
    for &given in answers {
        let [CheckOrder::LookUp { slot, .. }] = health.poll_orders(now)[..] else {
            panic!("no lookup is due")
        };
        let reply = DnsReply {
            name_exists: given != "none",
            records: given
                .split(' ')
                .filter_map(|host| host.parse().ok())
                .map(record)
                .collect(),
            ttl: Some(SECOND * 10),
        };
        let answer = if given == "down" { Err("down".into()) } else { Ok(reply) };
        health.handle_result(slot, CheckResult::Lookup(vec![(RecordType::A, answer)], time), now);
        let resolution = health.resolution(&service, &query).unwrap();
        assert_eq!(resolution.failure == Some(LookupFailure::NoSuchName), given == "none");
        let hosts = (1..10)
            .filter(|&host| resolution.records.contains(&record(host)) || resolution.held.contains(&record(host)));
        let mark = match resolution.presence {
            Presence::Present => "",
            Presence::Missing => "!",
            Presence::Deleted => "x",
        };
        states.push(format!(
            "{mark}{}",
            String::from_iter(hosts.map(|host| host.to_string()))
        ));
        now += SECOND * 10;
        time += SECOND * 10;
    }
    states
}

#[test]
fn a_name_keeps_its_last_records_through_failures() {
    let answers = ["down", "1 2", "down", "none", "down", "3"];
    assert_eq!(follow_name(0, &[9], &answers), ["9", "12", "12", "!12", "!12", "3"]);
}

#[test]
fn hold_keeps_a_rotating_pool_and_a_former_leaders_part_of_it() {
    let answers = ["1", "2", "1", "3", "none", "none", "none"];
    assert_eq!(
        follow_name(25, &[9], &answers),
        ["19", "129", "129", "123", "13", "3", "!3"]
    );
}

#[test]
fn the_services_of_a_namespace_share_a_lookup_until_the_last_one_leaves() {
    let (mut health, now) = (leader(64), Instant::now());
    let checks = checks(&query(0), &[]);
    let services = [Key::new("a", "first"), Key::new("a", "second"), Key::new("b", "first")];
    for service in &services {
        health.require(service, checks.clone(), false, now);
    }
    let told = health.poll_orders(now).into_iter().map(|order| {
        let CheckOrder::LookUp { slot, .. } = order else {
            panic!("{order:?}")
        };
        health.handle_result(
            slot,
            CheckResult::Lookup(vec![(RecordType::A, Err("down".into()))], Timestamp::UNIX_EPOCH),
            now,
        )
    });
    assert_eq!(Vec::from_iter(told), [&services[..2], &services[2..]]);
    for service in services.iter().rev() {
        assert!(health.poll_timeout().is_some());
        health.require(service, Checks::default(), false, now);
    }
    assert_eq!(health.poll_timeout(), None);
}

#[test]
fn a_name_is_deleted_by_an_answer_five_minutes_after_its_first_without_a_record() {
    let answers = [&["1", "none"][..], &["down"; 31], &["none", "down", "2"]].concat();
    let states = follow_name(0, &[], &answers);
    assert_eq!(states[32..], ["!1", "x1", "x1", "2"]);
    let answers = [&["none"; 30][..], &["1"], &["none"; 31]].concat();
    assert_eq!(
        follow_name(0, &[9], &answers).iter().position(|it| it.starts_with('x')),
        Some(61)
    );
}

#[test]
fn services_share_a_names_answers_but_not_their_hints() {
    let now = Instant::now();
    let query = query(60);
    let hosts_of = |health: &Health, name: &str| {
        let service = Key::new("ns", name);
        let known = health.resolution(&service, &query).unwrap();
        let has = |it: DnsRecord| {
            (known.records.contains(&it) || known.held.contains(&it)) && known.counts_for(&service, &it)
        };
        Vec::from_iter((1..10).filter(|&host| has(record(host))))
    };
    let mut health = leader(64);
    for (name, hints) in [("a", &[2, 9][..]), ("b", &[1, 2]), ("c", &[8])] {
        health.require(&Key::new("ns", name), checks(&query, hints), true, now);
    }
    health.forget_hints(&Key::new("ns", "c"), now);
    health.require(&Key::new("ns", "c"), checks(&query, &[]), true, now);
    let all = |health: &Health| ["a", "b", "c"].map(|name| hosts_of(health, name));
    assert_eq!(all(&health), [vec![2, 9], vec![1, 2], vec![]]);

    let [CheckOrder::LookUp { slot, .. }] = health.poll_orders(now)[..] else {
        panic!("one lookup is due")
    };
    let reply = DnsReply {
        name_exists: true,
        records: [2, 3].into_iter().map(record).collect(),
        ttl: None,
    };
    let result = CheckResult::Lookup(vec![(RecordType::A, Ok(reply))], Timestamp::UNIX_EPOCH);
    health.handle_result(slot, result, now);
    assert_eq!(all(&health), [vec![2, 3, 9], vec![1, 2, 3], vec![2, 3]]);
}
