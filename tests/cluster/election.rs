use crate::rig::*;

const QUICK: [&str; 4] = [
    "--leader-elect",
    "--leader-elect-lease-duration=7s",
    "--leader-elect-renew-deadline=6s",
    "--leader-elect-retry-period=500ms",
];
/// Far beyond the tests' patience, so that only a release can explain a new leader.
const ETERNAL: [&str; 4] = [
    "--leader-elect",
    "--leader-elect-lease-duration=3h",
    "--leader-elect-renew-deadline=2h",
    "--leader-elect-retry-period=1h",
];

fn leader_and_standby(site: &Site, flags: &[&str]) -> (Controller, Controller) {
    let leader = site.start(flags);
    eventually("a leader", || leader.leads());
    let standby = site.start(flags);
    standby.await_log("standing by");
    (leader, standby)
}

#[test]
fn a_signal_hands_the_lease_to_a_warm_standby() {
    let site = Site::shared();
    let churn = Churn::start(&site);
    let (mut leader, mut standby) = leader_and_standby(&site, &ETERNAL);
    churn.await_changes(3);
    assert_eq!(standby.http.text("/readyz"), (200, "ok".into()));
    let idle = standby.metrics();
    assert_eq!(
        [
            idle.sum("endpoint_slice_mirroring_controller_"),
            idle.sum("workqueue_"),
            idle.sum("leader_election")
        ],
        [0.0; 3]
    );

    assert_eq!(leader.process.terminate().code(), Some(0));
    // Its next look at the Lease is 20 s away, so this is the watch at work.
    within(std::time::Duration::from_secs(12), "the standby to lead", || {
        standby.leads().then_some(()).ok_or(())
    });
    churn.converge_without_deletes();

    standby.signal("INT");
    assert_eq!(standby.process.wait().code(), Some(0));
    let lease = site.get("leases", "endpointslice-mirror")["spec"].take();
    assert_eq!(
        (&lease["holderIdentity"], &lease["leaseTransitions"]),
        (&json!(""), &json!(1))
    );
}

#[test]
fn a_standby_leads_when_a_killed_leaders_lease_has_run_out() {
    let site = Site::shared();
    let churn = Churn::start(&site);
    let (mut leader, standby) = leader_and_standby(&site, &QUICK);
    leader.process.kill();
    let time = |field: &str| {
        text(&site.get("leases", "endpointslice-mirror")["spec"][field])
            .parse::<k8s_openapi::jiff::Timestamp>()
            .unwrap()
    };
    let last_renewal = time("renewTime");
    eventually("the standby to lead", || standby.leads());
    assert!(time("acquireTime").duration_since(last_renewal).as_secs() >= 7);
    churn.converge_without_deletes();
}

#[test]
fn a_paused_leader_writes_nothing_when_it_wakes() {
    let site = Site::shared();
    site.grant(&["*"]);
    let mut leader = site.start(&[&QUICK[..], &["--kubeconfig", &site.plane.kubeconfig("limited")]].concat());
    site.settle(&leader);
    let standby = site.start(&QUICK);
    leader.signal("STOP");
    // These changes wait in the paused leader's sockets.
    let churn = Churn::start(&site);
    eventually("the standby to lead", || standby.leads());
    leader.signal("CONT");
    assert_eq!(leader.process.wait().code(), Some(1));
    assert!(leader.log().contains("lost the Lease"));
    churn.converge_without_deletes();
    assert_eq!(site.writes_by("limited"), NONE);
}

#[test]
fn a_leader_that_cannot_renew_exits() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    let mut leader = site.start(&[&QUICK[..], &["--master", &relay.url]].concat());
    eventually("a leader", || leader.leads());
    relay.rule(|request| {
        if request.contains("/leases") {
            Treatment::Hold
        } else {
            Treatment::Pass
        }
    });
    assert_eq!(leader.process.wait().code(), Some(1));
    assert!(leader.log().contains("not renewed within 6s"));
}

#[test]
fn a_deleted_lease_is_made_again_and_a_taken_one_ends_the_leader() {
    let site = Site::shared();
    let (mut leader, standby) = leader_and_standby(&site, &QUICK);
    let holder = || {
        site.plane
            .api
            .list(&collection("leases", &site.namespace))
            .pop()
            .map(|lease| lease["spec"]["holderIdentity"].clone())
    };
    let first = holder();
    site.delete("leases", "endpointslice-mirror");
    eventually_eq(holder, first);
    assert!(!standby.leads());
    site.patch(
        "leases",
        "endpointslice-mirror",
        json!({"spec": {"holderIdentity": "usurper"}}),
    );
    assert_eq!(leader.process.wait().code(), Some(1));
    assert!(leader.log().contains("usurper"));
}

#[test]
fn a_write_that_hangs_does_not_keep_the_lease() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    relay.rule(|request| {
        if request.starts_with("POST /apis/discovery") {
            Treatment::Hold
        } else {
            Treatment::Pass
        }
    });
    site.add("db", &[subset("10.0.0.1", "http:80")]);
    let mut leader = site.start(&[&ETERNAL[..], &["--master", &relay.url]].concat());
    eventually("the write to hang", || {
        leader.metrics().queue("longest_running_processor_seconds") > Some(0.5)
    });
    assert_eq!(leader.process.terminate().code(), Some(0));
    assert_eq!(site.get("leases", "endpointslice-mirror")["spec"]["holderIdentity"], "");
}

#[test]
fn a_standby_that_cannot_list_leaves_the_lease_to_others() {
    let site = Site::shared();
    site.grant(&["leases"]);
    let mut leader = site.start(&QUICK);
    let cold = site.launch(&[&QUICK[..], &["--kubeconfig", &site.plane.kubeconfig("limited")]].concat());
    cold.await_log("standing by");
    leader.process.terminate();
    let reads = || cold.metrics().sum("rest_client_requests_total{code=\"200\"");
    let before = reads();
    eventually("some looks at the free Lease", || reads() >= before + 4.0);
    assert!(!cold.leads());
    site.grant(&["*"]);
    eventually("it to lead", || cold.leads());
}

#[test]
fn a_replica_that_cannot_list_does_not_take_a_free_lease() {
    let site = Site::shared();
    site.grant(&["leases"]);
    let cold = site.launch(&[&QUICK[..], &["--kubeconfig", &site.plane.kubeconfig("limited")]].concat());
    let looks = || cold.metrics().sum_so_far("rest_client_requests_total{code=\"404\"");
    eventually("some looks at the missing Lease", || looks() >= Some(4.0));
    assert_eq!(
        site.plane.api.list(&collection("leases", &site.namespace)),
        [Value::Null; 0]
    );
    site.settle(&site.start(&QUICK));
}

#[test]
fn a_leader_that_can_no_longer_watch_hands_the_lease_to_one_that_can() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    let mut leader = site.start(&[&QUICK[..], &["--master", &relay.url]].concat());
    eventually("a leader", || leader.leads());
    let standby = site.start(&QUICK);
    relay.rule(|request| {
        if request.contains("/endpoints?") {
            Treatment::status(403, "Forbidden")
        } else {
            Treatment::Pass
        }
    });
    relay.end_watches();
    site.add("db", &[subset("10.0.0.1", "http:80")]);
    eventually("the standby to lead", || standby.leads());
    site.expect("db", ["10.0.0.1 @ http:80"]);
    assert!(leader.log().contains("the Lease is offered") && !leader.leads());
    assert_eq!(leader.process.status(), None);
}
