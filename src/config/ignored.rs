//! The flags of kube-controller-manager that have no effect here. They are accepted, so that its command line starts us.

use super::values::GoBool;
use clap::Arg;
use std::ffi::OsString;

const SWITCHES: &str = "\
    add-dir-header allocate-node-cidrs allow-untagged-cloud alsologtostderr authentication-tolerate-lookup-failure
    configure-cloud-routes contention-profiling disable-attach-detach-reconcile-sync disable-force-detach-on-timeout
    disable-http2-serving enable-dynamic-provisioning enable-garbage-collector enable-hostpath-provisioner
    enable-leader-migration enable-taint-manager log-json-split-stream log-text-split-stream logtostderr one-output
    permit-address-sharing permit-port-sharing profiling skip-headers skip-log-headers use-service-account-credentials
    volume-host-allow-local-loopback";

const WITH_VALUES: &str = "\
    allow-metric-labels allow-metric-labels-manifest attach-detach-reconcile-sync-period
    authentication-token-webhook-cache-ttl authorization-webhook-cache-authorized-ttl
    authorization-webhook-cache-unauthorized-ttl cidr-allocator-type cloud-config cloud-provider cluster-cidr
    cluster-name cluster-signing-cert-file cluster-signing-duration cluster-signing-key-file
    cluster-signing-kube-apiserver-client-cert-file cluster-signing-kube-apiserver-client-key-file
    cluster-signing-kubelet-client-cert-file cluster-signing-kubelet-client-key-file
    cluster-signing-kubelet-serving-cert-file cluster-signing-kubelet-serving-key-file
    cluster-signing-legacy-unknown-cert-file cluster-signing-legacy-unknown-key-file concurrent-cron-job-syncs
    concurrent-daemonset-syncs concurrent-deployment-syncs concurrent-endpoint-syncs concurrent-ephemeralvolume-syncs
    concurrent-gc-syncs concurrent-horizontal-pod-autoscaler-syncs concurrent-job-syncs concurrent-namespace-syncs
    concurrent-rc-syncs concurrent-replicaset-syncs concurrent-resource-quota-syncs concurrent-service-endpoint-syncs
    concurrent-service-syncs concurrent-serviceaccount-token-syncs concurrent-statefulset-syncs
    concurrent-ttl-after-finished-syncs concurrent-validating-admission-policy-status-syncs controller-start-interval
    controllers disabled-metrics emulated-version endpoint-updates-batch-period endpointslice-updates-batch-period
    external-cloud-volume-plugin feature-gates flex-volume-plugin-dir
    horizontal-pod-autoscaler-cpu-initialization-period horizontal-pod-autoscaler-downscale-stabilization
    horizontal-pod-autoscaler-initial-readiness-delay horizontal-pod-autoscaler-sync-period
    horizontal-pod-autoscaler-tolerance http2-max-streams-per-connection large-cluster-size-threshold
    leader-migration-config legacy-service-account-token-clean-up-period log-backtrace-at log-dir log-file
    log-file-max-size log-flush-frequency log-json-info-buffer-size log-text-info-buffer-size max-endpoints-per-slice
    min-resync-period namespace-sync-period node-cidr-mask-size node-cidr-mask-size-ipv4 node-cidr-mask-size-ipv6
    node-eviction-rate node-monitor-grace-period node-monitor-period node-startup-grace-period pod-eviction-timeout
    pv-recycler-increment-timeout-nfs pv-recycler-minimum-timeout-hostpath pv-recycler-minimum-timeout-nfs
    pv-recycler-pod-template-filepath-hostpath pv-recycler-pod-template-filepath-nfs
    pv-recycler-timeout-increment-hostpath pvclaimbinder-sync-period resource-quota-sync-period root-ca-file
    route-reconciliation-period secondary-node-eviction-rate service-account-private-key-file service-cluster-ip-range
    show-hidden-metrics-for-version stderrthreshold terminated-pod-gc-threshold tls-sni-cert-key
    unhealthy-zone-threshold vmodule volume-host-cidr-denylist";

/// Returns the ignored flags that `arguments` name. Declaring no others keeps them out of completions, suggestions and
/// the config file.
pub fn flags_in(arguments: &[OsString]) -> Vec<Arg> {
    let named: Vec<&str> = arguments.iter().filter_map(flag_name).collect();
    let hidden = |name: &'static str| Arg::new(name).long(name).hide(true).global(true);
    let mut flags: Vec<Arg> = Vec::new();
    for name in SWITCHES.split_whitespace() {
        if named.contains(&name) {
            flags.push(hidden(name).go_bool(false));
        }
    }
    for name in WITH_VALUES.split_whitespace() {
        if named.contains(&name) {
            // A list of controllers may begin with a minus.
            flags.push(hidden(name).allow_hyphen_values(true));
        }
    }
    flags
}

/// Returns `name` for `--name` and for `--name=value`.
fn flag_name(argument: &OsString) -> Option<&str> {
    argument.to_str()?.strip_prefix("--")?.split('=').next()
}
