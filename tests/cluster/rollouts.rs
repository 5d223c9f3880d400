use crate::rig::*;

#[test]
fn a_policy_that_would_empty_too_many_services_stalls_the_rollout() {
    let site = Site::shared();
    let guarded = |more: &[&str]| site.launch(&[&["--leader-elect", "--max-emptied-percent=25"], more].concat());
    for index in 0..8 {
        site.add(&format!("db-{index}"), &[subset(&format!("10.{index}.0.1"), "http:80")]);
    }
    let mut old = guarded(&[]);
    eventually_eq(|| site.select(MANAGED_BY).len(), 8);
    let mut watch = RouteWatch::start(&site);

    let bad = guarded(&["--deny-cidr=10.0.0.0/14,10.4.0.0/16"]);
    bad.await_log("would take the last address from 5 of 8 Services");
    let (code, checks) = bad.http.text("/readyz?verbose");
    assert!(code == 500 && checks.contains("addressPolicy"), "{code} {checks}");
    old.process.terminate();
    let reads = || bad.metrics().sum("rest_client_requests_total{code=\"200\"");
    let before = reads();
    eventually("some looks at the free Lease", || reads() >= before + 2.0);
    assert_eq!(site.get("leases", "endpointslice-mirror")["spec"]["holderIdentity"], "");
    assert_eq!(watch.replay(), []);

    // Four are half of all, but fewer than five.
    let narrower = guarded(&["--deny-cidr=10.0.0.0/14"]);
    narrower.await_metric("endpointslice_mirror_policy_emptied_services", 4.0);
    assert_eq!(site.select(MANAGED_BY).len(), 4);
}

#[test]
fn it_counts_the_services_that_keep_claims_would_take_from_the_built_in() {
    let site = Site::shared();
    (0..5).for_each(|index| _ = site.add(&format!("db-{index}"), &[subset("10.0.0.1", "http:80")]));
    let flags = [
        "--instance=a",
        "--claim-namespaces=*",
        "--keep-claims",
        "--max-emptied-percent=25",
        "--deny-cidr=10.0.0.0/8",
    ];
    site.launch(&flags)
        .await_log("would take the last address from 5 of 5 Services");
    assert_eq!(site.get("endpoints", "db-0")["metadata"]["labels"], Value::Null);
}
