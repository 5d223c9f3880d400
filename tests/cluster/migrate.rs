//! The steps of docs/render.md, with a garbage collector at work.

use crate::rig::*;

const SERVICE: &str = "apiVersion: v1
kind: Service
metadata:
  name: NAME
spec:
  ports:
  - {name: pg, port: 5432, targetPort: 6432}
";
const ENDPOINTS: &str = "apiVersion: v1
kind: Endpoints
metadata:
  name: NAME
subsets:
- addresses:
  - ip: 192.0.2.10 # primary
  - ip: 192.0.2.11
  ports:
  - {name: pg, port: 6432}
";
const COLUMNS: &str = "custom-columns=OWNER:metadata.ownerReferences[0].kind,ADDRESSES:endpoints[*].addresses[0]";

#[test]
fn a_repository_moves_without_losing_a_route() {
    let first = Site::alone();
    let kubeconfig = format!("--kubeconfig={}", first.plane.kubeconfig("built-in"));
    let flags = [
        &kubeconfig,
        "--controllers=garbagecollector",
        "--leader-elect=false",
        "--secure-port=0",
    ];
    let _collector = Process::spawn(&program("kube-controller-manager"), flags);
    let _controller = first.start(&["--declared-addresses", "--allow-cidr=192.0.2.0/24"]);
    // The collector is at work once it has taken an orphan.
    let owner = json!({"apiVersion": "v1", "kind": "Endpoints", "name": "gone", "uid": "gone"});
    let orphan = json!({"metadata": {"name": "orphan", "ownerReferences": [owner]}, "addressType": "IPv4"});
    first.create("endpointslices", orphan);
    eventually("the garbage collector", || first.select("").is_empty());

    for (target, owner) in [("slices", "<none>"), ("annotations", "Service")] {
        let (site, repository) = (first.neighbour(), Scratch::new());
        repository.write(
            "a.yaml",
            format!("{SERVICE}---\n{ENDPOINTS}")
                .replace("NAME", "a")
                .replace('\n', "\r\n"),
        );
        repository.write("b-service.yaml", SERVICE.replace("NAME", "b"));
        // These need the list form of the annotation.
        let own_fields = ENDPOINTS
            .replace("6432", "7432")
            .replace(".11\n", ".11\n    hostname: standby\n");
        repository.write("b-endpoints.yaml", own_fields.replace("NAME", "b"));
        let directory = repository.path("");
        let await_owners = |wanted: &str, only: bool| {
            for service in ["a", "b"] {
                eventually(wanted, || {
                    let table = site.kubectl(&[
                        "get",
                        "endpointslices",
                        "-l",
                        &format!("{SERVICE_NAME}={service}"),
                        "-o",
                        COLUMNS,
                    ]);
                    let rows: Vec<Vec<&str>> = table
                        .lines()
                        .skip(1)
                        .map(|row| row.split_whitespace().collect())
                        .collect();
                    rows.contains(&vec![wanted, "192.0.2.10,192.0.2.11"]) && (!only || rows.len() == 1)
                });
            }
        };
        site.kubectl(&["apply", "-R", "-f", &directory]);
        await_owners("Endpoints", true);
        let mut watch = RouteWatch::start(&site);
        let routes = watch.routes();

        let migration = run(&["migrate", &directory, "--write", "--to", target, "-n", &site.namespace]);
        assert_eq!(migration.code, 0, "{}", migration.stderr);
        site.kubectl(&["apply", "-R", "-f", &directory]);
        await_owners(owner, false);
        let deletion = migration
            .stderr
            .lines()
            .find_map(|line| line.strip_prefix("  kubectl "))
            .unwrap();
        // In the foreground, kubectl returns only after the collector has dealt with what they own.
        site.kubectl(&Vec::from_iter(deletion.split(' ').chain(["--cascade=foreground"])));
        await_owners(owner, true);
        assert_eq!(site.kubectl(&["get", "endpoints", "-o", "name"]), "");

        let states = watch.replay();
        assert!(routes.len() == 4 && !states.is_empty(), "{routes:?}");
        assert!(states.iter().all(|state| *state == routes), "{target}: {states:?}");
    }
}
