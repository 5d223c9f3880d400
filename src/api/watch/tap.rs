//! The client that kube-runtime's watcher is given. It adds deadlines and plain errors, and sees
//! what the watcher keeps to itself: a list's version, and that a quiet watch is alive.

use crate::{
    api::{Client, failure},
    core::{
        engine::{Failure, FailureKind},
        model::{Version, metadata_fields},
    },
    telemetry::lock,
};
use http::{Request, Response};
use http_body_util::{BodyExt, Either, Full};
use kube::client::Body;
use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

/// The server ends a watch after this many seconds, which bounds a silence that pings do not reveal.
pub const WATCH_SECONDS: u32 = 110;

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
    watch_opened: Arc<Mutex<Option<Instant>>>,
}

impl Tap {
    pub fn new(client: Client, plural: &'static str, on_contact: impl Fn(Contact) + Send + Sync + 'static) -> Self {
        Self {
            client,
            plural,
            on_contact: Arc::new(on_contact),
            list_version: Arc::default(),
            watch_opened: Arc::default(),
        }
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
            let action = format!("watch {}", self.plural);
            // The watcher resumes in silence however a watch ends, but only one that ran its time has lost nothing.
            let lasted = lock(&self.watch_opened).take().map(|opened| opened.elapsed().as_secs());
            if let Some(seconds) = lasted.filter(|seconds| seconds.abs_diff(WATCH_SECONDS.into()) > 3) {
                return Err(Failure::new(
                    FailureKind::Unanswered,
                    format!("cannot {action}: the watch broke after {seconds} s"),
                ));
            }
            let response = self.client.open_stream(&action, request).await?;
            *lock(&self.watch_opened) = Some(Instant::now());
            (self.on_contact)(Contact::Watching);
            let note_contact = move |frame| {
                (self.on_contact)(Contact::Watching);
                frame
            };
            return Ok(response.map(|body| Either::Left(body.map_frame(note_contact))));
        }
        let action = format!("list {}", self.plural);
        *lock(&self.watch_opened) = None;
        self.client.wait_for_turn(request.method()).await;
        let body = self.client.send_now(&action, request).await?;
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
