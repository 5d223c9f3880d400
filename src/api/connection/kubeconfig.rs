//! Finds the cluster: `--kubeconfig`, else KUBECONFIG, the home file, and the pod's ServiceAccount.

use super::{
    Cluster,
    credentials::Credentials,
    fields::{decode, given},
    pki::{Authorities, AuthoritySource},
    proxy,
    verifier::Verifier,
};
use anyhow::{Context, Result, anyhow, bail};
use http::Uri;
use kube::{
    Config,
    config::{AuthInfo, Cluster as Server, Kubeconfig, KubeconfigError},
};
use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// The server, user and namespace that a kubeconfig's context names.
#[derive(Default)]
struct Selection {
    server: Server,
    user: AuthInfo,
    namespace: Option<String>,
}

/// `master` replaces the address of the server, wherever the rest comes from.
pub fn load(path: Option<&Path>, context: Option<&str>, master: Option<&Uri>) -> Result<Cluster> {
    let paths: Vec<PathBuf> = match path {
        Some(path) => vec![path.into()],
        None => default_paths()?,
    };
    if !paths.is_empty() {
        let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
        let cluster = select(merge(&paths)?, context).and_then(|selection| selection.into_cluster(master));
        return cluster.with_context(|| format!("kubeconfig {}", names.join(", ")));
    }
    if context.is_some() {
        bail!("--context needs a kubeconfig, and none was found");
    }
    if env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
        return service_account()?.into_cluster(master);
    }
    if master.is_none() {
        bail!("no cluster to talk to: pass --kubeconfig, set KUBECONFIG, or run in a pod");
    }
    Selection::default().into_cluster(master)
}

/// Parses the address of an API server. One without a scheme means HTTPS.
pub fn server_url(text: &str) -> Option<Uri> {
    let default_scheme = if text.contains("://") { "" } else { "https://" };
    let url: Uri = format!("{default_scheme}{text}").parse().ok()?;
    if !matches!(url.scheme_str()?, "http" | "https") || url.host()?.is_empty() {
        return None;
    }
    Some(url)
}

pub fn pod_namespace() -> Option<String> {
    let namespace = std::fs::read_to_string(POD_NAMESPACE_FILE).ok()?;
    Some(namespace.trim().to_string()).filter(|namespace| !namespace.is_empty())
}

/// Like kubectl, this passes over entries of KUBECONFIG that do not exist.
fn default_paths() -> Result<Vec<PathBuf>> {
    let Some(list) = env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
        return match env::home_dir().map(|home| home.join(".kube/config")) {
            Some(path) if path.exists() => Ok(vec![path]),
            _ => Ok(Vec::new()),
        };
    };
    let paths: Vec<PathBuf> = env::split_paths(&list).filter(|path| path.exists()).collect();
    if paths.is_empty() {
        bail!("KUBECONFIG is {list:?}, and there is no such file");
    }
    Ok(paths)
}

fn merge(paths: &[PathBuf]) -> Result<Kubeconfig> {
    let mut merged = Kubeconfig::default();
    for path in paths {
        let name = || format!("kubeconfig {}", path.display());
        let mut next = Kubeconfig::read_from(path).map_err(explain).with_context(name)?;
        // kubectl writes `current-context: ""` into a new file, and kube would let that hide a later file's.
        if given(&next.current_context).is_none() {
            next.current_context = None;
        }
        merged = merged.merge(next).map_err(explain).with_context(name)?;
    }
    Ok(merged)
}

fn select(file: Kubeconfig, context: Option<&str>) -> Result<Selection> {
    let name = context
        .or(given(&file.current_context))
        .context("it has no current-context; pass --context")?;
    let context = file
        .contexts
        .into_iter()
        .find(|entry| entry.name == name)
        .and_then(|entry| entry.context);
    let context = context.with_context(|| format!("there is no context {name:?}"))?;
    let server = file
        .clusters
        .into_iter()
        .find(|entry| entry.name == context.cluster)
        .and_then(|entry| entry.cluster);
    let server = server.with_context(|| format!("there is no cluster {:?}", context.cluster))?;
    let user = file
        .auth_infos
        .into_iter()
        .find(|entry| Some(&entry.name) == context.user.as_ref());
    let mut user = user.and_then(|entry| entry.auth_info).unwrap_or_default();
    if let Some(plugin) = &mut user.exec
        && plugin.provide_cluster_info
    {
        plugin.cluster = Some((&server).try_into().map_err(explain)?);
    }
    Ok(Selection {
        server,
        user,
        namespace: context.namespace,
    })
}

fn service_account() -> Result<Selection> {
    let pod = Config::incluster().map_err(|error| anyhow!("cannot use the pod's ServiceAccount: {error}"))?;
    let server = Server {
        server: Some(pod.cluster_url.to_string()),
        certificate_authority: pod.root_cert_file.map(|path| path.display().to_string()),
        ..Server::default()
    };
    Ok(Selection {
        server,
        user: pod.auth_info,
        namespace: pod_namespace(),
    })
}

impl Selection {
    fn into_cluster(self, master: Option<&Uri>) -> Result<Cluster> {
        let url = self.url(master)?;
        let proxy = proxy::choose(&url, given(&self.server.proxy_url), |name| env::var(name).ok())?;
        let verifier = self.verifier(is_https(&url) || proxy.as_ref().is_some_and(is_https))?;
        // As in client-go, no credential is read for a server that would get it in clear text.
        let user = if is_https(&url) {
            self.user
        } else {
            without_credentials(self.user)
        };
        let mut config = Config::new(url);
        config.proxy_url = proxy;
        config.tls_server_name = given(&self.server.tls_server_name).map(Into::into);
        config.default_namespace = given(&self.namespace).unwrap_or("default").into();
        config.disable_compression = self.server.disable_compression == Some(true);
        config.auth_info = user.clone();
        Ok(Cluster {
            config,
            verifier: Arc::new(verifier),
            credentials: Arc::new(Credentials::new(user)),
            encoding: None,
        })
    }

    fn url(&self, master: Option<&Uri>) -> Result<Uri> {
        if let Some(master) = master {
            return Ok(master.clone());
        }
        let address = given(&self.server.server).unwrap_or_default();
        server_url(address).with_context(|| format!("the server {address:?} is not an http or https URL"))
    }

    fn verifier(&self, uses_tls: bool) -> Result<Verifier> {
        if self.server.insecure_skip_tls_verify == Some(true) {
            return Ok(Verifier::Insecure);
        }
        // An image without a CA bundle has no authorities to load.
        if !uses_tls {
            return Ok(Verifier::Trusting(AuthoritySource::fixed(Authorities::default())));
        }
        Ok(Verifier::Trusting(self.authorities()?))
    }

    fn authorities(&self) -> Result<AuthoritySource> {
        if let Some(data) = given(&self.server.certificate_authority_data) {
            let pem = decode(data).context("certificate-authority-data")?;
            let authorities = Authorities::from_pem(&pem).context("certificate-authority-data")?;
            return Ok(AuthoritySource::fixed(authorities));
        }
        if let Some(path) = given(&self.server.certificate_authority) {
            return AuthoritySource::file(path.as_ref());
        }
        Ok(AuthoritySource::fixed(Authorities::of_the_system()?))
    }
}

fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

/// Keeps only whom the user impersonates.
fn without_credentials(user: AuthInfo) -> AuthInfo {
    AuthInfo {
        impersonate: user.impersonate,
        impersonate_uid: user.impersonate_uid,
        impersonate_groups: user.impersonate_groups,
        impersonate_user_extra: user.impersonate_user_extra,
        ..AuthInfo::default()
    }
}

fn explain(error: KubeconfigError) -> anyhow::Error {
    match error {
        // The parser's own message quotes the lines around the mistake, which may hold a token.
        KubeconfigError::Parse(error) => match error.location() {
            Some(place) => anyhow!(
                "not a valid kubeconfig at line {}, column {}",
                place.line(),
                place.column()
            ),
            None => anyhow!("not a valid kubeconfig"),
        },
        KubeconfigError::ReadConfig(error, _) => anyhow!("{error}"),
        other => anyhow!("{other}"),
    }
}
