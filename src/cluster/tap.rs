//! The client that kube-runtime's watcher is given. It adds deadlines and plain errors, and sees
//! what the watcher keeps to itself: a list's version, and that a quiet watch is alive.

use super::{Client, failure, resource::PageMetadata};
use crate::{engine::Failure, model::Version, telemetry::lock};
use http::{Request, Response};
use http_body_util::{BodyExt, Either, Full};
use kube::client::Body;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use std::sync::{Arc, Mutex};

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
}

impl Tap {
    pub fn new(client: Client, plural: &'static str, on_contact: impl Fn(Contact) + Send + Sync + 'static) -> Self {
        Self { client, plural, on_contact: Arc::new(on_contact), list_version: Arc::default() }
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

/// Reads a page only as far as its metadata, which comes before the megabytes of items.
fn page_version(page: &[u8]) -> Option<Version> {
    struct UpToMetadata<'a>(&'a mut Option<PageMetadata>);

    impl<'de> Visitor<'de> for UpToMetadata<'_> {
        type Value = ();

        fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            formatter.write_str("a list")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while fields.next_key::<String>()?.is_some_and(|field| field != "metadata") {
                fields.next_value::<IgnoredAny>()?;
            }
            *self.0 = Some(fields.next_value()?);
            Ok(())
        }
    }

    let mut metadata: Option<PageMetadata> = None;
    // Stopping early makes the parser complain about the rest.
    let _ = serde_json::Deserializer::from_slice(page).deserialize_map(UpToMetadata(&mut metadata));
    metadata?.resource_version.parse().ok()
}
