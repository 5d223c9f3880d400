//! The client that kube-runtime's watcher is given. It adds deadlines and plain errors, and sees
//! what the watcher keeps to itself: a list's version, and that a quiet watch is alive.

use super::{Client, failure};
use crate::{
    engine::Failure,
    model::{Version, metadata_fields},
    queue::RateLimit,
    telemetry::lock,
};
use http::{Request, Response};
use http_body_util::{BodyExt, Either, Full};
use kube::client::Body;
use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Contact {
    Listed,
    Watching,
}

#[derive(Clone)]
pub struct Tap {
    client: Client,
    plural: &'static str,
    on_contact: Arc<dyn Fn(Contact) + Send + Sync>,
    list_version: Arc<Mutex<Version>>,
    /// The watcher starts again at once when a watch ends, even if each ends as it begins.
    watch_starts: Arc<Mutex<RateLimit>>,
}

impl Tap {
    pub fn new(client: Client, plural: &'static str, on_contact: impl Fn(Contact) + Send + Sync + 'static) -> Self {
        let watch_starts = Arc::new(Mutex::new(RateLimit::new(Duration::from_secs(1), 5)));
        Self { client, plural, on_contact: Arc::new(on_contact), list_version: Arc::default(), watch_starts }
    }

    /// Its errors are `kube::Error::Service`, holding a `Failure`.
    pub fn kube_client(&self) -> kube::Client {
        let tap = self.clone();
        kube::Client::new(tower::service_fn(move |request| tap.clone().forward(request)), "")
    }

    /// The version of the last page that was fetched.
    pub fn list_version(&self) -> Version {
        *lock(&self.list_version)
    }

    async fn forward(
        self,
        request: Request<Body>,
    ) -> Result<Response<impl hyper::body::Body<Data = bytes::Bytes, Error = tower::BoxError>>, Failure> {
        if request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true")) {
            let wait = lock(&self.watch_starts).reserve(Instant::now());
            tokio::time::sleep(wait).await;
            let response = self.client.open_stream(&format!("watch {}", self.plural), request).await?;
            (self.on_contact)(Contact::Watching);
            let note_contact = move |frame| {
                (self.on_contact)(Contact::Watching);
                frame
            };
            return Ok(response.map(|body| Either::Left(body.map_frame(note_contact))));
        }
        let action = format!("list {}", self.plural);
        self.client.wait_for_turn(request.method()).await;
        let body = self.client.send(&action, request).await?;
        *lock(&self.list_version) =
            page_version(&body).ok_or_else(|| failure::garbled(&action, "no resourceVersion"))?;
        (self.on_contact)(Contact::Listed);
        Ok(Response::new(Either::Right(Full::new(body))))
    }
}

fn page_version(page: &[u8]) -> Option<Version> {
    let [version] = metadata_fields(str::from_utf8(page).ok()?, ["resourceVersion"])?;
    version.parse().ok()
}
