//! From options to what the controller and the subcommands run with, checking what spans several options.

use super::options::Options;
use crate::{
    admin::TlsFiles,
    api::{Client, Cluster, Throttle, kubeconfig},
    core::{engine::WorkerSettings, mirror::Rules, model::Key},
    election::Timing,
    telemetry::metrics::RestMetrics,
};
use anyhow::{Context, Result, bail, ensure};
use std::{net::SocketAddr, path::PathBuf, time::Duration};

/// All that the controller runs with.
pub struct Settings {
    pub cluster: Cluster,
    pub throttle: Option<Throttle>,
    pub rules: Rules,
    pub namespace: Option<String>,
    pub workers: WorkerSettings,
    pub max_emptied_percent: Option<u8>,
    pub dns_server: Option<SocketAddr>,
    pub lease: Key,
    pub published_options: String,
    /// `None` without leader election.
    pub election: Option<Timing>,
    pub secure_serving: Option<SecureServing>,
    pub plain_address: Option<SocketAddr>,
}

pub struct SecureServing {
    pub address: SocketAddr,
    pub files: TlsFiles,
    pub authentication: Cluster,
    pub authorization: Cluster,
    pub open_paths: Vec<String>,
}

/// As with kube-controller-manager, an empty path is none.
fn path(option: &Option<String>) -> Option<PathBuf> {
    option.as_deref().filter(|path| !path.is_empty()).map(Into::into)
}

impl Options {
    pub fn rules(&self) -> Result<Rules> {
        self.rules.to_rules()
    }

    pub async fn cluster_config(&self) -> Result<Cluster> {
        let cluster = &self.cluster;
        let (file, context) = (path(&cluster.kubeconfig), cluster.context.as_deref());
        let mut loaded = kubeconfig::load(file.as_deref(), context, cluster.master.as_ref()).await?;
        loaded.impersonate(cluster.as_user.as_deref(), &cluster.as_group)?;
        Ok(Cluster { encoding: cluster.kube_api_content_type, ..loaded })
    }

    /// For a subcommand, which serves no metrics.
    pub fn client(&self, cluster: &Cluster) -> Result<Client> {
        Client::new(cluster, self.throttle(), RestMetrics::new(&prometheus::Registry::new())?)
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
                coalesce_period: self.workers.coalesce_period,
            },
            max_emptied_percent: self.workers.max_emptied_percent,
            dns_server: self.workers.dns_server,
            lease: self.lease(),
            published_options: self.rules.published(),
            election,
        })
    }

    /// Controllers that mirror different objects must not share a Lease, or only one of them would run.
    pub fn lease(&self) -> Key {
        let election = &self.election;
        let namespace = election.leader_elect_resource_namespace.clone().or_else(|| self.cluster.namespace.clone());
        let name =
            election.leader_elect_resource_name.clone().unwrap_or_else(|| match &self.rules.mirroring.instance {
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

    async fn secure_serving(&self, files: TlsFiles, main: &Cluster) -> Result<Option<SecureServing>> {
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
