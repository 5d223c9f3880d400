//! From options to what the controller and the subcommands run with, checking what spans several options.

use super::{options::Options, syntax::PairKind};
use crate::{
    admin::TlsFiles,
    api::{Client, Throttle, kubeconfig},
    core::{
        engine::WorkerSettings,
        mirror::{ANNOTATIONS_LIMIT, AddressPolicy, Ranges, Rules},
        model::{Key, Pairs},
    },
    election::Timing,
    run::{SecureServing, Settings},
    telemetry::metrics::RestMetrics,
};
use anyhow::{Context, Result, bail, ensure};
use kube::Config;
use std::{net::SocketAddr, path::PathBuf, time::Duration};
use wildmatch::WildMatch;

/// As with kube-controller-manager, an empty path is none.
fn path(option: &Option<String>) -> Option<PathBuf> {
    option.as_deref().filter(|path| !path.is_empty()).map(Into::into)
}

impl Options {
    pub fn rules(&self) -> Result<Rules> {
        let (mirroring, additions) = (&self.mirroring, &self.additions);
        let globs = |patterns: &[String]| patterns.iter().map(|pattern| WildMatch::new(pattern.trim())).collect();
        let pairs = |pairs: &[String]| -> Pairs { pairs.iter().filter_map(|pair| pair.split_once('=')).collect() };
        let problems = self.rule_problems();
        ensure!(problems.is_empty(), "{}", problems.join("\n       "));
        Ok(Rules {
            max_endpoints_per_slice: mirroring.mirroring_max_endpoints_per_subset.into(),
            max_slices_per_service: mirroring.max_slices_per_service as usize,
            instance: mirroring.instance.clone(),
            node_zones: additions.topology,
            zone_ranges: additions.zone_cidr.clone(),
            full_conditions: additions.full_conditions,
            proxy_labels: additions.proxy_labels,
            exclude_labels: globs(&mirroring.exclude_labels),
            exclude_annotations: globs(&mirroring.exclude_annotations),
            additional_labels: pairs(&additions.additional_labels),
            additional_annotations: pairs(&additions.additional_annotations),
            keep_foreign_metadata: mirroring.keep_foreign_metadata,
            address_policy: AddressPolicy {
                everywhere: Ranges { allow: mirroring.allow_cidr.clone(), deny: mirroring.deny_cidr.clone() },
                by_namespace: self.namespace_policies.clone(),
            },
        })
    }

    fn rule_problems(&self) -> Vec<String> {
        let additions = &self.additions;
        let mut problems: Vec<String> = Vec::new();
        for (kind, pairs) in
            PairKind::ALL.into_iter().zip([&additions.additional_labels, &additions.additional_annotations])
        {
            let found = pairs.iter().filter(|pair| !pair.is_empty()).flat_map(|pair| kind.problems(pair));
            problems.extend(found.map(|problem| format!("--{}: {problem}", kind.flag())));
        }
        if additions.additional_annotations.iter().map(|pair| pair.len().saturating_sub(1)).sum::<usize>()
            > ANNOTATIONS_LIMIT
        {
            problems.push("--additional-annotations: together they must be at most 256 KiB".into());
        }
        for (index, entry) in additions.zone_cidr.iter().enumerate() {
            if additions.zone_cidr[..index]
                .iter()
                .any(|earlier| earlier.range == entry.range && earlier.zone != entry.zone)
            {
                problems.push(format!("--zone-cidr: {} is given two zones", entry.range));
            }
        }
        problems
    }

    pub async fn cluster_config(&self) -> Result<Config> {
        let cluster = &self.cluster;
        kubeconfig::load(path(&cluster.kubeconfig).as_deref(), cluster.context.as_deref(), cluster.master.as_ref())
            .await
    }

    /// For a subcommand, which serves no metrics.
    pub fn client(&self, config: &Config) -> Result<Client> {
        Client::new(config, self.throttle(), RestMetrics::new(&prometheus::Registry::new())?)
    }

    fn throttle(&self) -> Option<Throttle> {
        let (rate, burst) = (self.cluster.kube_api_qps, self.cluster.kube_api_burst);
        (rate > 0.0).then(|| Throttle { interval: Duration::from_secs_f64(rate.recip()), burst })
    }

    pub async fn settings(&self) -> Result<Settings> {
        let (rules, election, tls_files) = (self.rules()?, self.timing()?, self.tls_files()?);
        let cluster = self.cluster_config().await?;
        Ok(Settings {
            secure_serving: self.secure_serving(tls_files, &cluster).await?,
            plain_address: self.serving.metrics_bind_address,
            cluster,
            throttle: self.throttle(),
            rules,
            namespace: self.cluster.namespace.clone(),
            workers: WorkerSettings {
                workers: self.workers.mirroring_concurrent_service_endpoint_syncs.into(),
                batch_period: self.workers.mirroring_endpointslice_updates_batch_period,
            },
            lease: self.lease(),
            election,
        })
    }

    /// Controllers that mirror different objects must not share a Lease, or only one of them would run.
    fn lease(&self) -> Key {
        let election = &self.election;
        let namespace = election.leader_elect_resource_namespace.clone().or_else(|| self.cluster.namespace.clone());
        let name = election.leader_elect_resource_name.clone().unwrap_or_else(|| match &self.mirroring.instance {
            Some(instance) => format!("endpointslice-mirror-{instance}"),
            None => "endpointslice-mirror".into(),
        });
        Key::new(namespace.or_else(kubeconfig::pod_namespace).as_deref().unwrap_or("kube-system"), &name)
    }

    fn timing(&self) -> Result<Option<Timing>> {
        let election = &self.election;
        if !election.leader_elect {
            return Ok(None);
        }
        let (lease_duration, renew_deadline, retry_period) = (
            election.leader_elect_lease_duration,
            election.leader_elect_renew_deadline,
            election.leader_elect_retry_period,
        );
        ensure!(!retry_period.is_zero(), "--leader-elect-retry-period must be more than zero");
        ensure!(
            lease_duration > renew_deadline,
            "--leader-elect-lease-duration ({lease_duration:?}) must be longer than \
             --leader-elect-renew-deadline ({renew_deadline:?})"
        );
        ensure!(
            renew_deadline > retry_period.mul_f64(1.2),
            "--leader-elect-renew-deadline ({renew_deadline:?}) must be longer than 1.2 times \
             --leader-elect-retry-period ({retry_period:?})"
        );
        Ok(Some(Timing { lease_duration, renew_deadline, retry_period }))
    }

    fn tls_files(&self) -> Result<TlsFiles> {
        let serving = &self.serving;
        let cert_and_key = match (path(&serving.tls_cert_file), path(&serving.tls_private_key_file)) {
            (Some(cert), Some(key)) => Some((cert, key)),
            (None, None) => None,
            _ => bail!("--tls-cert-file and --tls-private-key-file must be given together"),
        };
        Ok(TlsFiles { cert_and_key, cert_dir: path(&serving.cert_dir), client_ca: path(&serving.client_ca_file) })
    }

    async fn secure_serving(&self, files: TlsFiles, main: &Config) -> Result<Option<SecureServing>> {
        let serving = &self.serving;
        if serving.secure_port == 0 {
            return Ok(None);
        }
        let reviewer = async |option: &Option<String>| match path(option) {
            Some(path) => kubeconfig::load(Some(&path), None, None).await,
            None => Ok(main.clone()),
        };
        Ok(Some(SecureServing {
            address: SocketAddr::new(serving.bind_address, serving.secure_port),
            files,
            authentication: reviewer(&serving.authentication_kubeconfig)
                .await
                .context("--authentication-kubeconfig")?,
            authorization: reviewer(&serving.authorization_kubeconfig).await.context("--authorization-kubeconfig")?,
            open_paths: serving.authorization_always_allow_paths.clone(),
        }))
    }
}
