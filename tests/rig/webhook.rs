//! An admission webhook for the objects of one namespace.

use super::*;
use base64::{Engine, prelude::BASE64_STANDARD};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use std::sync::Arc;
use tokio::{net::TcpListener, task::JoinHandle};

/// A TLS server for 127.0.0.1, and its certificate as PEM.
pub fn self_signed() -> (tokio_rustls::TlsAcceptor, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    #[allow(deprecated, reason = "ring is the only provider here")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let config = config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
    (Arc::new(config).into(), identity.cert.pem())
}

pub struct Webhook {
    site: Site,
    listener: JoinHandle<()>,
}

impl Webhook {
    /// `decide` gives a JSON patch for a slice, or the reason for refusing it.
    pub fn install(site: &Site, decide: impl Fn(&Value) -> Result<Value, String> + Send + Sync + 'static) -> Self {
        Self::install_for(site, "endpointslices", decide)
    }

    pub fn install_for(
        site: &Site,
        resource: &str,
        decide: impl Fn(&Value) -> Result<Value, String> + Send + Sync + 'static,
    ) -> Self {
        let (acceptor, certificate) = self_signed();
        let socket = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}", socket.local_addr().unwrap());
        let decide = Arc::new(move |slice: &Value| {
            if name(slice) == "probe" {
                Err("installed".into())
            } else {
                decide(slice)
            }
        });
        let listener = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                let (handshake, decide) = (acceptor.accept(stream), decide.clone());
                tokio::spawn(async move {
                    let service = service_fn(|request| review(request, &*decide));
                    http1::Builder::new()
                        .serve_connection(TokioIo::new(handshake.await.ok()?), service)
                        .await
                        .ok()
                });
            }
        });
        let webhook = json!({
            "name": "test.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(certificate)},
            "namespaceSelector": {"matchLabels": {"site": site.namespace}},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]}],
        });
        let (api, configuration) = (
            &site.plane.api,
            json!({"metadata": {"name": site.namespace}, "webhooks": [webhook]}),
        );
        api.call("POST", &collection("mutatingwebhookconfigurations", ""), &configuration);
        let (path, probe) = (
            collection(resource, &site.namespace) + "?dryRun=All",
            json!({"metadata": {"name": "probe"}}),
        );
        eventually("the webhook", || {
            api.attempt("POST", &path, &probe)
                .is_err_and(|(_, reply)| reply.contains("installed"))
        });
        Self {
            site: site.clone(),
            listener,
        }
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        let path = format!(
            "{}/{}",
            collection("mutatingwebhookconfigurations", ""),
            self.site.namespace
        );
        let _ = self.site.plane.api.attempt("DELETE", &path, &Value::Null);
        self.listener.abort();
    }
}

async fn review(
    request: http::Request<Incoming>,
    decide: &impl Fn(&Value) -> Result<Value, String>,
) -> Result<http::Response<String>, hyper::Error> {
    let mut review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes()).unwrap();
    let request = review["request"].take();
    review["response"] = match decide(&request["object"]) {
        Ok(patch) => {
            json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
        }
        Err(message) => json!({"allowed": false, "status": {"message": message}}),
    };
    review["response"]["uid"] = request["uid"].clone();
    Ok(http::Response::builder()
        .header("content-type", "application/json")
        .body(review.to_string())
        .unwrap())
}
