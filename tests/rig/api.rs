//! A plain HTTP client that shares no code with the product's.

use super::RUNTIME;
use bytes::Bytes;
use http::{HeaderMap, Request, Response, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use kube::client::ConfigExt;
use serde_json::Value;

#[derive(Clone)]
pub struct Api {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    pub url: String,
    token: String,
}

pub fn collection(kind: &str, namespace: &str) -> String {
    let group = match kind {
        "endpointslices" => "/apis/discovery.k8s.io/v1",
        "leases" => "/apis/coordination.k8s.io/v1",
        "roles" | "rolebindings" | "clusterroles" | "clusterrolebindings" => "/apis/rbac.authorization.k8s.io/v1",
        "mutatingwebhookconfigurations" => "/apis/admissionregistration.k8s.io/v1",
        _ => "/api/v1",
    };
    if namespace.is_empty() {
        format!("{group}/{kind}")
    } else {
        format!("{group}/namespaces/{namespace}/{kind}")
    }
}

impl Api {
    pub fn new(url: &str, token: &str) -> Self {
        let mut config = kube::Config::new(url.parse().unwrap());
        (config.accept_invalid_certs, config.root_cert) = (true, Some(Vec::new()));
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = HttpsConnectorBuilder::new()
            .with_tls_config(config.rustls_client_config().unwrap())
            .https_or_http();
        let client = Client::builder(TokioExecutor::new()).build(tls.enable_all_versions().wrap_connector(tcp));
        Self {
            client,
            url: url.into(),
            token: token.into(),
        }
    }

    pub async fn open(&self, method: &str, path: &str, body: Bytes) -> Result<Response<Incoming>, String> {
        let content_type = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        self.open_with(
            method,
            path,
            HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]),
            body,
        )
        .await
    }

    pub async fn open_with(
        &self,
        method: &str,
        path: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, String> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        *request.headers_mut().unwrap() = headers;
        if !self.token.is_empty() {
            request = request.header("authorization", format!("Bearer {}", self.token));
        }
        self.client
            .request(request.body(Full::new(body)).unwrap())
            .await
            .map_err(|error| format!("{error:?}"))
    }

    /// The code is 0 if there is no answer.
    pub async fn send(&self, method: &str, path: &str, body: String) -> (u16, String) {
        let exchange = async {
            let (head, body) = self.open(method, path, body.into()).await?.into_parts();
            let bytes = body.collect().await.map_err(|error| error.to_string())?.to_bytes();
            Ok((head.status.as_u16(), String::from_utf8_lossy(&bytes).into()))
        };
        exchange.await.unwrap_or_else(|error| (0, error))
    }

    pub fn text(&self, path: &str) -> (u16, String) {
        RUNTIME.block_on(self.send("GET", path, String::new()))
    }

    pub fn attempt(&self, method: &str, path: &str, body: &Value) -> Result<Value, (u16, String)> {
        match RUNTIME.block_on(self.send(
            method,
            path,
            if body.is_null() {
                String::new()
            } else {
                body.to_string()
            },
        )) {
            (200..300, text) => Ok(serde_json::from_str(&text).unwrap()),
            failure => Err(failure),
        }
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        match self.attempt(method, path, body) {
            Ok(reply) => reply,
            Err(failure) => panic!("{method} {path}: {failure:?}"),
        }
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.call("GET", path, &Value::Null)["items"]
            .as_array()
            .cloned()
            .expect("a list")
    }
}
