//! `migrate --write` loses no address and no edit, wherever it is stopped. strace stops it at each system call.

use crate::run::*;
use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    process::{Command, Stdio},
};

const IPS: [&str; 4] = ["192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4"];

/// Two files that each hold the Endpoints of the other's Service, and two environments of a third Service.
fn repository() -> Repository {
    let service = |name: &str| service(&format!("name: {name}"), "ports: [{port: 80}]");
    let endpoints = |name: &str, ip: &str| endpoints(&format!("name: {name}"), &ONE_ADDRESS.replace(IPS[0], ip));
    Repository::of(&[
        ("a.yaml", service("a") + &endpoints("b", IPS[0])),
        ("b.yaml", service("b") + &endpoints("a", IPS[1])),
        ("prod/endpoints.yaml", endpoints("db", IPS[2])),
        ("prod/service.yaml", service("db")),
        ("staging/endpoints.yaml", endpoints("db", IPS[3])),
        ("staging/service.yaml", service("db")),
    ])
}

/// Every file, hidden ones included, with its text.
fn contents(repository: &Repository) -> BTreeMap<String, String> {
    let mut contents = BTreeMap::new();
    for directory in ["", "prod/", "staging/"] {
        for entry in fs::read_dir(repository.0.path().join(directory))
            .unwrap()
            .map(Result::unwrap)
        {
            if entry.path().is_file() {
                let name = format!("{directory}{}", entry.file_name().display());
                contents.insert(name.clone(), repository.text(&name));
            }
        }
    }
    contents
}

/// Runs `migrate --write` with a fault at the `number`th of some calls. Returns whether it got that far.
fn migrate_with_fault(repository: &Repository, target: &str, calls: &str, fault: &str, number: usize) -> bool {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut strace = Command::new("strace");
    strace.current_dir(&repository.0).arg("-o").arg(log.path());
    strace.args([
        format!("--trace={calls}"),
        format!("--inject={calls}:{fault}:when={number}"),
    ]);
    strace.args([
        env!("CARGO_BIN_EXE_endpointslice-mirror"),
        "migrate",
        ".",
        "--write",
        target,
    ]);
    let output = strace.output().expect("this test needs strace: apt-get install strace");
    let log = fs::read_to_string(log.path()).unwrap();
    assert!(!log.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    log.lines().filter(|line| !line.starts_with(['+', '-'])).count() >= number
}

#[test]
fn stopped_at_any_point_it_keeps_every_address_and_a_second_run_finishes() {
    for target in ["--to=annotations", "--to=slices"] {
        let undisturbed = repository();
        undisturbed.migrate(&[target]).printed();
        for (calls, fault) in [
            ("/^rename", "signal=KILL"),
            ("fsync", "signal=KILL"),
            ("/^rename", "signal=INT"),
            ("/^rename", "error=EIO"),
        ] {
            for number in 1.. {
                let repository = repository();
                if !migrate_with_fault(&repository, target, calls, fault, number) {
                    assert!(number > 4, "{calls} was called only {number} times");
                    break;
                }
                let context = format!("{target} with {fault} at {calls} {number}");
                let (manifests, drafts): (BTreeMap<_, _>, BTreeMap<_, _>) = contents(&repository)
                    .into_iter()
                    .partition(|(name, _)| name.ends_with(".yaml"));
                for ip in IPS {
                    assert!(
                        manifests.values().any(|text| text.contains(ip)),
                        "{context}: {ip} is lost"
                    );
                }
                assert!(fault == "signal=KILL" || drafts.is_empty(), "{context}: {drafts:?}");
                repository.migrate(&[target]).printed();
                assert_eq!(contents(&repository), contents(&undisturbed), "{context}");
            }
        }
    }
}

#[test]
fn a_file_that_is_edited_while_the_diff_is_shown_is_not_overwritten() {
    // A diff that does not fit into a pipe holds the command up, as a pager does.
    let comments = format!("#{}\n", "x".repeat(1000)).repeat(100);
    let long = endpoints("name: db", ONE_ADDRESS).replace("subsets:", &format!("{comments}subsets:"));
    let repository = Repository::of(&[("a.yaml", long.clone()), ("b.yaml", healthy_pair().replace("db", "b"))]);
    let mut command = repository.command(&["migrate", ".", "--write"]);
    let mut running = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    running.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

    let edited = repository.text("b.yaml").replace("192.0.2.1", "192.0.2.9");
    fs::write(repository.0.path().join("b.yaml"), &edited).unwrap();
    let output = running.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        stderr.contains("no file was changed: ./b.yaml has changed since it was read"),
        "{stderr}"
    );
    assert_eq!(output.status.code(), Some(2));
    assert_eq!([repository.text("a.yaml"), repository.text("b.yaml")], [long, edited]);
    assert_eq!(fs::read_dir(&repository.0).unwrap().count(), 2);
}

#[test]
fn what_is_no_regular_file_is_passed_over() {
    let repository = Repository::of(&[("a.yaml", healthy_pair())]);
    repository.make_fifo("pipe.yaml");
    let outcome = repository.run(&["migrate", ".", "pipe.yaml", "--write"]);
    outcome
        .saying("pipe.yaml is no regular file")
        .saying("Converted 1")
        .printed();
}
