//! Finds the cluster: `--kubeconfig`, else KUBECONFIG, the home file, and the pod's ServiceAccount.

use super::Cluster;
use anyhow::{Context, Result, anyhow, bail};
use http::Uri;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use std::{
    env,
    path::{Path, PathBuf},
};

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

pub async fn load(path: Option<&Path>, context: Option<&str>, master: Option<&Uri>) -> Result<Cluster> {
    let paths: Vec<PathBuf> = path.map_or_else(default_paths, |path| Ok(vec![path.into()]))?;
    let mut config = match (paths.is_empty(), master) {
        (false, _) => from_files(&paths, context).await?,
        (true, _) if context.is_some() => bail!("--context needs a kubeconfig, and none was found"),
        (true, _) if env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
            Config::incluster().map_err(|error| anyhow!("cannot use the pod's ServiceAccount: {error}"))?
        }
        (true, Some(master)) => Config::new(master.clone()),
        (true, None) => bail!("no cluster to talk to: pass --kubeconfig, set KUBECONFIG, or run in a pod"),
    };
    if let Some(master) = master {
        config.cluster_url = master.clone();
    }
    if !is_server_url(&config.cluster_url) {
        bail!("the server {:?} is not an http or https URL", config.cluster_url.to_string());
    }
    Ok(Cluster { config, encoding: None })
}

pub fn is_server_url(url: &Uri) -> bool {
    matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|host| !host.is_empty())
}

pub fn pod_namespace() -> Option<String> {
    let namespace = std::fs::read_to_string(POD_NAMESPACE_FILE).ok()?;
    Some(namespace.trim().to_string()).filter(|namespace| !namespace.is_empty())
}

/// Like kubectl, this passes over entries of KUBECONFIG that do not exist.
fn default_paths() -> Result<Vec<PathBuf>> {
    let Some(list) = env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
        return Ok(Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists())));
    };
    let paths: Vec<PathBuf> = env::split_paths(&list).filter(|path| path.exists()).collect();
    if paths.is_empty() {
        bail!("KUBECONFIG is {list:?}, and there is no such file");
    }
    Ok(paths)
}

async fn from_files(paths: &[PathBuf], context: Option<&str>) -> Result<Config> {
    let mut merged = Kubeconfig::default();
    for path in paths {
        let next = Kubeconfig::read_from(path).and_then(|next| merged.merge(next));
        merged = next.map_err(explain).with_context(|| format!("kubeconfig {}", path.display()))?;
    }
    let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
    let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
    let config = Config::from_custom_kubeconfig(merged, &options).await;
    config.map_err(explain).with_context(|| format!("kubeconfig {}", names.join(", ")))
}

fn explain(error: KubeconfigError) -> anyhow::Error {
    match error {
        // The parser's own message quotes the lines around the mistake, which may hold a token.
        KubeconfigError::Parse(error) => match error.location() {
            Some(place) => anyhow!("not a valid kubeconfig at line {}, column {}", place.line(), place.column()),
            None => anyhow!("not a valid kubeconfig"),
        },
        KubeconfigError::ReadConfig(error, _) => anyhow!("{error}"),
        KubeconfigError::LoadContext(name) => anyhow!("there is no context {name:?}"),
        KubeconfigError::CurrentContextNotSet => anyhow!("it has no current-context; pass --context"),
        other => anyhow!("{other}"),
    }
}
