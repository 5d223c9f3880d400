//! Every option. Those that kube-controller-manager has are spelled as it spells them.

use super::values::{self, GoBool};
use crate::{
    core::mirror::{Ranges, Rules, ZoneRange},
    telemetry::logs,
};
use clap::{Args, value_parser};
use ipnet::IpNet;
use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

const WORKERS: &str = "Workers";
const ELECTION: &str = "Leader election";
const SERVING: &str = "Serving";
const LOGGING: &str = "Logging";
pub const CONTROLLER_HEADINGS: [&str; 4] = [WORKERS, ELECTION, SERVING, LOGGING];

#[derive(Args)]
pub struct Options {
    /// A YAML file with any of these options, by their long names. Flags win over it
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Cluster")]
    pub cluster: ClusterOptions,
    #[command(flatten, next_help_heading = "Mirroring")]
    pub mirroring: MirroringOptions,
    #[command(flatten, next_help_heading = "Additions to slices")]
    pub additions: AdditionOptions,
    #[command(flatten, next_help_heading = WORKERS)]
    pub workers: WorkerOptions,
    #[command(flatten, next_help_heading = ELECTION)]
    pub election: ElectionOptions,
    #[command(flatten, next_help_heading = SERVING)]
    pub serving: ServingOptions,
    #[command(flatten, next_help_heading = LOGGING)]
    pub logging: LoggingOptions,
    /// Only the config file can set these.
    #[arg(skip)]
    pub namespace_policies: BTreeMap<String, Ranges>,
}

#[derive(Args)]
pub struct ClusterOptions {
    /// The kubeconfig [default: KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<String>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The API server's address, in place of the kubeconfig's
    #[arg(long, value_name = "URL", value_parser = values::server_url)]
    pub master: Option<http::Uri>,
    /// Confine everything to one namespace
    #[arg(long, short, value_name = "NS", value_parser = values::namespace)]
    pub namespace: Option<String>,
    /// Requests a second to the API server; 0 or less sets no limit
    #[arg(long, value_name = "N", default_value = "0", allow_negative_numbers = true, value_parser = values::rate)]
    pub kube_api_qps: f64,
    /// Requests that may be sent at once under --kube-api-qps
    #[arg(long, value_name = "N", default_value_t = 30)]
    pub kube_api_burst: u32,
}

#[derive(Args)]
pub struct MirroringOptions {
    /// The most endpoints in one slice, 1 to 1000. More go into further slices
    #[arg(long, value_name = "N", default_value_t = Rules::MAX_ENDPOINTS_PER_SLICE)]
    #[arg(value_parser = value_parser!(u16).range(1..=i64::from(Rules::MAX_ENDPOINTS_PER_SLICE)))]
    pub mirroring_max_endpoints_per_subset: u16,
    /// A Service that would need more slices keeps those it has, and gets a Warning
    #[arg(long, value_name = "N", default_value_t = Rules::DEFAULT_MAX_SLICES, value_parser = value_parser!(u32).range(1..))]
    pub max_slices_per_service: u32,
    /// Mirror only Endpoints labelled endpointslice-mirror/instance=NAME, into slices of this instance's own
    #[arg(long, value_name = "NAME", value_parser = values::instance)]
    pub instance: Option<String>,
    /// Mirror only addresses in these ranges (repeatable)
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = values::cidr)]
    pub allow_cidr: Vec<IpNet>,
    /// Never mirror addresses in these ranges (repeatable; wins over --allow-cidr)
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = values::cidr)]
    pub deny_cidr: Vec<IpNet>,
    /// Labels of the Endpoints to leave off slices
    #[arg(long, value_name = "GLOB,...", value_delimiter = ',')]
    pub exclude_labels: Vec<String>,
    /// Annotations of the Endpoints to leave off slices
    #[arg(long, value_name = "GLOB,...", value_delimiter = ',')]
    pub exclude_annotations: Vec<String>,
    /// Leave alone the labels and annotations that others put on slices
    #[arg(long, go_bool = false)]
    pub keep_foreign_metadata: bool,
}

#[derive(Args)]
pub struct AdditionOptions {
    /// Give addresses the zone of their Node, and hints from the Service's trafficDistribution
    #[arg(long, go_bool = false)]
    pub topology: bool,
    /// The zone of addresses that get none from a Node (repeatable; the longest prefix wins)
    #[arg(long, value_name = "CIDR=ZONE", value_delimiter = ',', value_parser = values::zone_range)]
    pub zone_cidr: Vec<ZoneRange>,
    /// Set the conditions serving and terminating as well as ready
    #[arg(long, go_bool = false)]
    pub full_conditions: bool,
    /// Add the headless and service-proxy-name labels that proxies filter on
    #[arg(long, go_bool = false)]
    pub proxy_labels: bool,
    /// Labels for every slice
    #[arg(long, value_name = "KEY=VALUE,...", value_delimiter = ',')]
    pub additional_labels: Vec<String>,
    /// Annotations for every slice
    #[arg(long, value_name = "KEY=VALUE,...", value_delimiter = ',')]
    pub additional_annotations: Vec<String>,
}

#[derive(Args)]
pub struct WorkerOptions {
    /// Services that are synced at once, 1 to 50
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = value_parser!(u8).range(1..=50))]
    pub mirroring_concurrent_service_endpoint_syncs: u8,
    /// How long a change waits for others, to be written with them
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = values::duration)]
    pub mirroring_endpointslice_updates_batch_period: Duration,
}

#[derive(Args)]
pub struct ElectionOptions {
    /// Write only while holding a Lease, so that several replicas can run
    #[arg(long, go_bool = true)]
    pub leader_elect: bool,
    /// How long standbys wait for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = values::duration)]
    pub leader_elect_lease_duration: Duration,
    /// How long a leader goes on without a renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::duration)]
    pub leader_elect_renew_deadline: Duration,
    /// The time between attempts to take or renew the Lease
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = values::duration)]
    pub leader_elect_retry_period: Duration,
    /// The kind of lock
    #[arg(long, value_name = "KIND", default_value = "leases", value_parser = ["leases"])]
    pub leader_elect_resource_lock: String,
    /// The Lease's name [default: endpointslice-mirror, or endpointslice-mirror-NAME for an instance]
    #[arg(long, value_name = "NAME", value_parser = values::object_name)]
    pub leader_elect_resource_name: Option<String>,
    /// The Lease's namespace [default: --namespace, the pod's, or kube-system]
    #[arg(long, value_name = "NS", value_parser = values::namespace)]
    pub leader_elect_resource_namespace: Option<String>,
}

#[derive(Args)]
pub struct ServingOptions {
    /// The HTTPS port for metrics and health; 0 turns it off
    #[arg(long, value_name = "PORT", default_value_t = 10257)]
    pub secure_port: u16,
    /// The address of --secure-port
    #[arg(long, value_name = "IP", default_value = "0.0.0.0")]
    pub bind_address: IpAddr,
    /// The serving certificate, reloaded when it changes [default: a self-signed one]
    #[arg(long, value_name = "FILE")]
    pub tls_cert_file: Option<String>,
    /// The key of --tls-cert-file
    #[arg(long, value_name = "FILE")]
    pub tls_private_key_file: Option<String>,
    /// Where to keep the self-signed certificate [default: in memory]
    #[arg(long, value_name = "DIR")]
    pub cert_dir: Option<String>,
    /// Identify callers by client certificates from these authorities
    #[arg(long, value_name = "FILE")]
    pub client_ca_file: Option<String>,
    /// The cluster that reviews callers' tokens [default: the main one]
    #[arg(long, value_name = "FILE")]
    pub authentication_kubeconfig: Option<String>,
    /// The cluster that reviews callers' access [default: the main one]
    #[arg(long, value_name = "FILE")]
    pub authorization_kubeconfig: Option<String>,
    /// Paths that anyone may read; the health paths always are
    #[arg(long, value_name = "PATH,...", value_delimiter = ',', default_value = "/healthz,/readyz,/livez")]
    pub authorization_always_allow_paths: Vec<String>,
    /// Also serve plain HTTP, with no access control
    #[arg(long, value_name = "[IP]:PORT", value_parser = values::listen_address)]
    pub metrics_bind_address: Option<SocketAddr>,
}

#[derive(Args)]
pub struct LoggingOptions {
    /// 2 logs each write, 4 each request
    #[arg(long, short, value_name = "LEVEL", default_value_t = 0)]
    pub v: u32,
    /// The format of the log on stderr
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub logging_format: logs::Format,
}
