//! kube-controller-manager's command line.

use super::refused;
use crate::rig::*;
use std::process::Command;

#[test]
fn kubeadms_command_line_starts_the_controller() {
    let site = Site::shared();
    let (kubeconfig, ca) = (
        site.plane.kubeconfig("ours"),
        site.plane.scratch.path("certs/apiserver.crt"),
    );
    let port = free_port();
    let flags = format!(
        "--allocate-node-cidrs=true --authentication-kubeconfig={kubeconfig} --authorization-kubeconfig={kubeconfig} \
         --bind-address=127.0.0.1 --client-ca-file={ca} --cluster-cidr=10.244.0.0/16 --cluster-name=kubernetes \
         --cluster-signing-cert-file=/absent/ca.crt --cluster-signing-key-file=/absent/ca.key \
         --controllers=*,bootstrapsigner,tokencleaner --kubeconfig={kubeconfig} --leader-elect=true \
         --requestheader-client-ca-file={ca} --root-ca-file={ca} --service-account-private-key-file=/absent/sa.key \
         --service-cluster-ip-range=10.96.0.0/12 --use-service-account-credentials=true \
         --controllers -ttl --profiling --secure-port={port}"
    );
    let controller = site.start(&Vec::from_iter(flags.split(' ')));
    site.settle(&controller);
    assert_eq!(
        Api::new(&format!("https://127.0.0.1:{port}"), "admin")
            .text("/metrics")
            .0,
        200
    );
    let log = controller.log();
    let [line] = Vec::from_iter(log.lines().filter(|line| line.contains("--cluster-name")))
        .try_into()
        .unwrap();
    for expected in [
        "--controllers",
        "--profiling",
        "--use-service-account-credentials",
        "kubeconfig's own user",
    ] {
        assert!(line.contains(expected), "{line}");
    }
    assert!(
        !line.contains("--requestheader") && !line.contains("--feature-gates"),
        "{line}"
    );
}

#[test]
fn every_flag_and_cipher_suite_of_the_built_in_is_accepted() {
    let help = Run::of(Command::new(program("kube-controller-manager")).arg("--help")).stdout;
    let ours = run(&["--help"]).stdout;
    let declarations = help
        .lines()
        .filter_map(|line| line.strip_prefix("      --")?.split("  ").next());
    let mut arguments: Vec<String> = Vec::new();
    for declaration in declarations {
        let (name, kind) = declaration.split_once(' ').unwrap_or((declaration, ""));
        if !ours
            .split([' ', '[', '\n'])
            .any(|word| word.strip_prefix("--") == Some(name))
        {
            arguments.push(format!("--{name}"));
            arguments.extend((!kind.is_empty()).then(|| "1".into()));
        }
    }
    let suites = Vec::from_iter(
        help.split([' ', ',', '.', '\n'])
            .filter(|word| word.starts_with("TLS_")),
    );
    assert!(arguments.len() > 150 && suites.len() > 20, "{help}");
    arguments.extend([format!("--tls-cipher-suites={}", suites.join(",")), "version".into()]);
    let run = run(&Vec::from_iter(arguments.iter().map(String::as_str)));
    assert_eq!((run.code, run.stderr.as_str()), (0, ""));
}

#[test]
fn a_misspelt_flag_is_an_error() {
    for flag in [
        "--cluster-nmae=a",
        "--controller=*",
        "--profiling=no",
        "--tls-min-version=1.3",
        "--tls-cipher-suites=AES",
    ] {
        refused(&["--cluster-name=a", flag], &[flag.split('=').next().unwrap()]);
    }
}
