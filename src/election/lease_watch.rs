//! Tells a standby that the Lease has changed.

use super::LEASES;
use crate::{
    api::{
        Client,
        watch::{
            informer,
            tap::{Tap, WATCH_SECONDS},
        },
    },
    core::{engine::FailureKind, model::Key},
    telemetry::logs::Outage,
};
use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube_runtime::watcher::{self, Event};
use std::{convert::Infallible, pin::pin, time::Duration};
use tokio::{sync::Notify, time::sleep};

/// Only wakes a standby early. The election is right without it.
pub async fn watch_lease(client: Client, key: Key, pause: Duration, changed: &Notify) -> Infallible {
    let tap = Tap::new(client, LEASES.plural, |_| {});
    let outage = Outage::new(LEASES.plural);
    loop {
        let api: Api<Lease> = Api::namespaced(tap.kube_client(), key.namespace());
        let config = watcher::Config::default().timeout(WATCH_SECONDS).fields(&format!("metadata.name={}", key.name()));
        let mut events = pin!(watcher::watcher(api, config));
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => {}
                Ok(_) => changed.notify_one(),
                Err(error) => {
                    let failure = informer::explain(error, LEASES.plural);
                    if failure.kind == FailureKind::Forbidden {
                        outage.report(&failure.message);
                    }
                    break;
                }
            }
        }
        sleep(pause).await;
    }
}
