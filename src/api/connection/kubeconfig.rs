//! Finds the cluster: `--kubeconfig`, else KUBECONFIG, the home file, and the pod's ServiceAccount.

use super::{
    Cluster,
    credentials::Credentials,
    pki::{Authorities, AuthoritySource},
    proxy,
    verifier::Verifier,
};
use anyhow::{Context, Result, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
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

/// What a kubeconfig's context names. kube's own loader is not used, as it has other rules for proxies than Go.
#[derive(Default)]
struct Selection {
    server: Server,
    user: AuthInfo,
    namespace: Option<String>,
}

pub fn load(path: Option<&Path>, context: Option<&str>, master: Option<&Uri>) -> Result<Cluster> {
    let paths: Vec<PathBuf> = path.map_or_else(default_paths, |path| Ok(vec![path.into()]))?;
    if !paths.is_empty() {
        let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
        let cluster = select(merge(&paths)?, context).and_then(|selection| selection.into_cluster(master));
        return cluster.with_context(|| format!("kubeconfig {}", names.join(", ")));
    }
    match master {
        _ if context.is_some() => bail!("--context needs a kubeconfig, and none was found"),
        _ if env::var_os("KUBERNETES_SERVICE_HOST").is_some() => service_account()?.into_cluster(master),
        Some(_) => Selection::default().into_cluster(master),
        None => bail!("no cluster to talk to: pass --kubeconfig, set KUBECONFIG, or run in a pod"),
    }
}

/// An address without a scheme means HTTPS.
pub fn server_url(text: &str) -> Option<Uri> {
    let url: Uri = if text.contains("://") {
        text.parse()
    } else {
        format!("https://{text}").parse()
    }
    .ok()?;
    (matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|host| !host.is_empty()))
        .then_some(url)
}

pub fn pod_namespace() -> Option<String> {
    let namespace = std::fs::read_to_string(POD_NAMESPACE_FILE).ok()?;
    Some(namespace.trim().to_string()).filter(|namespace| !namespace.is_empty())
}

/// Like kubectl, this passes over entries of KUBECONFIG that do not exist.
fn default_paths() -> Result<Vec<PathBuf>> {
    let Some(list) = env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
        return Ok(Vec::from_iter(
            env::home_dir()
                .map(|home| home.join(".kube/config"))
                .filter(|path| path.exists()),
        ));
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
    if let Some(plugin) = user.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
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
        match (
            given(&self.server.certificate_authority_data),
            given(&self.server.certificate_authority),
        ) {
            (Some(data), _) => {
                let authorities = decode(data).and_then(|pem| Authorities::from_pem(&pem));
                authorities
                    .map(AuthoritySource::fixed)
                    .context("certificate-authority-data")
            }
            (None, Some(path)) => AuthoritySource::file(path.as_ref()),
            (None, None) => Authorities::of_the_system().map(AuthoritySource::fixed),
        }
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

/// To Go, an empty field is an absent one.
pub(super) fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

/// A `-data` field, which may be wrapped over several lines.
pub(super) fn decode(data: &str) -> Result<Vec<u8>> {
    BASE64_STANDARD
        .decode(data.split_whitespace().collect::<String>())
        .map_err(|_| anyhow!("the data is not base64"))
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
