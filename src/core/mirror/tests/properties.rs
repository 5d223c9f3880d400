//! What holds for any input, starting from the slices of any other input.

use super::{oracle::*, *};
use crate::core::{mirror::samples::random_endpoints, model::Family};
use fastrand::Rng;
use std::collections::{BTreeSet, HashSet};

fn for_all(check: impl Fn(&mut Rng, Bench, Value) + std::panic::RefUnwindSafe) {
    for seed in 0..800 {
        let outcome = std::panic::catch_unwind(|| {
            let rng = &mut Rng::with_seed(seed);
            let mut bench = Bench::default();
            for _ in 0..rng.usize(..3) {
                bench.rules.max_endpoints_per_slice = rng.choice([1, 2, 3, 1000]).unwrap();
                bench.sync(&random_endpoints(rng, "db", true));
            }
            if let Some(original) = bench.slices.first().cloned().filter(|_| rng.bool()) {
                bench.insert("duplicate", &original.content);
            }
            bench.rules.max_endpoints_per_slice = rng.choice([1, 2, 3, 1000]).unwrap();
            bench.rules.keep_foreign_metadata = rng.bool();
            bench.rules.full_conditions = rng.bool();
            let input = random_endpoints(rng, "db", true);
            check(rng, bench, input);
        });
        assert!(outcome.is_ok(), "seed {seed}");
    }
}

#[test]
fn each_address_and_port_appears_once_with_its_readiness() {
    for_all(|_, mut bench, input| {
        bench.sync(&input);
        let endpoints = decode_endpoints(input, "uid");
        assert_eq!(
            routes(bench.slices.iter().map(|slice| &**slice)),
            wanted_routes(&endpoints)
        );
        let mirrored = bench
            .slices
            .iter()
            .flat_map(|slice| &slice.content.endpoints)
            .map(|endpoint| endpoint.address.id());
        let given = endpoints
            .addresses()
            .map(|address| address.id())
            .filter(|(ip, _)| ip.is_some());
        assert_eq!(
            BTreeSet::from_iter(mirrored),
            BTreeSet::from_iter(given),
            "also those without ports"
        );
    });
}

#[test]
fn every_slice_is_valid() {
    for_all(|_, mut bench, input| {
        for write in bench.plan(&input) {
            match &write {
                Write::Create { name, .. } => assert!(bench.slices.iter().all(|slice| slice.key.name() != name)),
                Write::Update { slice, content } => assert_eq!(slice.content.family, content.family, "it is immutable"),
                Write::Delete { .. } => {}
            }
            bench.apply(&write);
        }
        for Content {
            family,
            ports,
            endpoints,
            ..
        } in bench.slices.iter().map(|slice| &slice.content)
        {
            assert!((1..=bench.rules.max_endpoints_per_slice).contains(&endpoints.len()));
            assert_eq!(
                ports.iter().map(|port| &port.name).collect::<HashSet<_>>().len(),
                ports.len()
            );
            for address in endpoints.iter().map(|endpoint| &endpoint.address) {
                let ip: std::net::IpAddr = address.ip_text().parse().unwrap();
                assert_eq!(
                    (Family::of(ip), ip.to_canonical().to_string().as_str()),
                    (*family, address.ip_text())
                );
            }
        }
    });
}

#[test]
fn a_second_plan_is_empty() {
    for_all(|_, mut bench, input| {
        bench.sync(&input);
        assert_eq!(bench.plan(&input), []);
    });
}

#[test]
fn the_order_of_the_input_does_not_matter() {
    for_all(|rng, mut bench, input| {
        let mut shuffled = input.clone();
        let subsets = shuffled["subsets"].as_array_mut().unwrap();
        rng.shuffle(subsets);
        for list in subsets
            .iter_mut()
            .flat_map(|subset| subset.as_object_mut().unwrap().values_mut())
        {
            rng.shuffle(list.as_array_mut().unwrap());
        }
        let plan = bench.plan(&input);
        rng.shuffle(&mut bench.slices);
        assert_eq!(bench.plan(&shuffled), plan);
    });
}

#[test]
fn no_prefix_of_a_plan_drops_a_route() {
    for_all(|_, mut bench, input| {
        let kept = &bench.routes() & &with_ips(wanted_routes(&decode_endpoints(input.clone(), "uid")));
        for write in bench.plan(&input) {
            bench.apply(&write);
            assert_eq!(&kept - &bench.routes(), BTreeSet::new(), "after {write:?}");
        }
    });
}

#[test]
fn no_route_is_dropped_whichever_writes_fail() {
    for_all(|rng, mut bench, input| {
        let kept = &bench.routes() & &with_ips(wanted_routes(&decode_endpoints(input.clone(), "uid")));
        let (writes, mut coverage) = bench.plan_with(&input, |wanted, writes| {
            Coverage::new(wanted, bench.slices.iter().map(|slice| &**slice), writes)
        });
        for write in writes {
            match rng.u8(..6) {
                _ if !coverage.allows(&write) => {}
                0 => {}
                unknown @ (1 | 2) => {
                    coverage.release(&write);
                    (unknown == 1).then(|| bench.apply(&write));
                }
                _ => {
                    coverage.apply(&write);
                    bench.apply(&write);
                }
            }
            assert_eq!(&kept - &bench.routes(), BTreeSet::new(), "after {write:?}");
        }
        bench.sync(&input);
        assert_eq!(bench.plan(&input), []);
    });
}

#[test]
fn writes_alone_count_on_no_slice_that_has_vanished() {
    for_all(|rng, mut bench, input| {
        let (writes, mut coverage) = bench.plan_with(&input, Coverage::of_writes_alone);
        let names = BTreeSet::from_iter(bench.slices.iter().map(|slice| slice.key.name().to_string()));
        let vanished = rng.choice(names);
        bench
            .slices
            .retain(|slice| Some(slice.key.name()) != vanished.as_deref());
        let kept = &bench.routes() & &with_ips(wanted_routes(&decode_endpoints(input, "uid")));
        for write in writes {
            let succeeds = Some(write.slice_name()) != vanished.as_deref() && rng.u8(..4) > 0;
            if succeeds && coverage.apply_if_allowed(&write) {
                bench.apply(&write);
            }
            assert_eq!(&kept - &bench.routes(), BTreeSet::new(), "after {write:?}");
        }
    });
}

#[test]
fn a_slice_is_replaced_only_if_updating_it_would_drop_a_route() {
    for_all(|_, mut bench, input| {
        let writes = bench.plan(&input);
        let families = |verb: &str| -> HashSet<Family> {
            let matching = writes.iter().filter(|write| write.verb() == verb);
            matching
                .map(|write| write.after().or(write.before()).unwrap().family)
                .collect()
        };
        if families("create").is_disjoint(&families("delete")) {
            return;
        }
        // Then some create must take over what one of the old slices held.
        let addresses =
            |content: &Content| -> HashSet<_> { content.endpoints.iter().map(|one| one.address.ip()).collect() };
        let old: HashSet<_> = std::mem::take(&mut bench.slices)
            .iter()
            .flat_map(|slice| addresses(&slice.content))
            .collect();
        let mut created = writes
            .iter()
            .filter(|write| write.verb() == "create")
            .filter_map(Write::after);
        assert!(
            created.any(|content| !addresses(content).is_disjoint(&old)),
            "{writes:?}"
        );
    });
}
