//! The commands of one release work with the controller of the other.

use super::*;
use std::path::Path;

#[test]
fn the_new_commands_work_with_the_last_controller() {
    there_and_back(BINARY.as_ref(), &program("endpointslice-mirror-last"));
}

#[test]
fn the_last_commands_work_with_the_new_controller() {
    there_and_back(&program("endpointslice-mirror-last"), BINARY.as_ref());
}

fn there_and_back(commands: &Path, controller: &Path) {
    let site = managed_site();
    let kubeconfig = site.plane.kubeconfig("ours");
    let common = ["--instance=east", "--kubeconfig", &kubeconfig, "-n", &site.namespace];
    // With this flag, the last controller puts back the label that `release` removes.
    let east = Process::spawn(
        controller,
        [&["run", "--keep-claims", "--secure-port=0"][..], &common].concat(),
    );
    east.await_log("caches are synced");
    site.add_backend("db");
    site.await_managers("db", &[MANAGER]);
    let mut watch = RouteWatch::start(&site);
    for (command, manager) in [("adopt", EAST), ("release", MANAGER)] {
        let run = Run::of(Command::new(commands).arg(command).args(common));
        assert_eq!(run.code, 0, "{}{}", run.stdout, run.stderr);
        site.await_managers("db", &[manager]);
    }
    assert!(watch.assert_no_gap() >= 4);
    eventually_eq(|| site.traces(), NONE);
}
