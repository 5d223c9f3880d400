//! Lists and watches one resource for ever, with kube-runtime's watcher.

use super::{
    ListProgress,
    tap::{Contact, Tap, WATCH_SECONDS},
    wire::Wire,
};
use crate::{
    api::{Client, Scope, Watched, failure, resource::PAGE_SIZE},
    core::{
        cache::{Change, Observation},
        engine::{Failure, FailureKind},
        model::Key,
        queue::Backoff,
    },
    telemetry::{Telemetry, health::Mark, logs::Outage, metrics::WatchMetrics},
};
use futures::StreamExt;
use kube::Api;
use kube_runtime::watcher::{self, Event};
use std::{
    convert::Infallible,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{
    sync::{Notify, mpsc},
    time::sleep,
};

const BACKOFF: Backoff = Backoff { first: Duration::from_millis(200), cap: Duration::from_secs(5) };
/// A watch that lasted this long was no repeat of the failure before it.
const STABLE: Duration = Duration::from_secs(10);

pub struct Informer {
    pub client: Client,
    pub scope: Scope,
    pub observations: mpsc::Sender<Observation>,
    pub telemetry: Arc<Telemetry>,
    pub after: ListProgress,
    /// Follows the first list, and opens if that is forbidden, so that every missing right is reported.
    pub listed: ListProgress,
    pub relist: Arc<Notify>,
}

/// Tells health, metrics and the log how one resource's requests fare.
struct Condition {
    failing_since: Mark,
    metrics: WatchMetrics,
    outage: Outage,
}

impl Condition {
    fn record_contact(&self, contact: Contact) {
        self.metrics.record_contact();
        if contact == Contact::Watching {
            self.failing_since.clear();
            self.outage.end();
        }
    }
}

/// The failures in a row.
struct Streak {
    condition: Arc<Condition>,
    failures: u32,
    last_try: Instant,
}

impl Informer {
    pub async fn run<T: Watched>(self) -> Infallible {
        let plural = T::RESOURCE.plural;
        let condition = Arc::new(Condition {
            failing_since: self.telemetry.health.watch(plural),
            metrics: self.telemetry.metrics.watch(plural),
            outage: Outage::new(plural),
        });
        let mut streak = Streak { condition: condition.clone(), failures: 0, last_try: Instant::now() };
        let tap = Tap::new(self.client.clone(), plural, move |contact| condition.record_contact(contact));
        self.after.wait_past(&Key::new("", "")).await;
        loop {
            let failure = tokio::select! {
                failure = self.follow::<T>(&tap, &mut streak) => failure,
                () = self.relist.notified() => continue,
            };
            self.send::<T>(Change::Reset).await;
            self.pause(&failure, &mut streak).await;
        }
    }

    async fn pause(&self, failure: &Failure, streak: &mut Streak) {
        let Condition { failing_since, metrics, outage } = &*streak.condition;
        let had_recovered = streak.last_try.elapsed() > STABLE && !failing_since.is_set();
        streak.failures = if had_recovered { 0 } else { streak.failures.saturating_add(1) };
        failing_since.set();
        metrics.restarts.inc();
        outage.report(&failure.message);
        if failure.kind == FailureKind::Forbidden {
            self.listed.open();
        }
        sleep(BACKOFF.jittered(streak.failures, &mut fastrand::Rng::new()).max(failure.retry_after)).await;
        streak.last_try = Instant::now();
    }

    /// Returns when the watch breaks. It is not resumed then: after a restore of etcd, a server
    /// accepts the old resourceVersion and silently skips the changes below it.
    async fn follow<T: Watched>(&self, tap: &Tap, streak: &mut Streak) -> Failure {
        let api: Api<Wire<T>> = match &self.scope.namespace {
            Some(namespace) => Api::namespaced_with(tap.kube_client(), namespace, &()),
            None => Api::all(tap.kube_client()),
        };
        let config = watcher::Config { label_selector: self.scope.labels.clone(), ..watcher::Config::default() };
        let mut events = pin!(watcher::watcher(api, config.page_size(PAGE_SIZE).timeout(WATCH_SECONDS)));
        while let Some(event) = events.next().await {
            let change = match event {
                Ok(Event::Init) => Some(Change::Reset),
                Ok(Event::InitApply(wire)) => wire.into_object().map(Change::Listed),
                Ok(Event::InitDone) => Some(Change::ListEnd(tap.list_version())),
                Ok(Event::Apply(wire)) => wire.into_object().map(Change::Applied),
                Ok(Event::Delete(wire)) => wire.into_object().map(|object| Change::Deleted(object.key, object.version)),
                Err(error) => {
                    let at_start = matches!(error, watcher::Error::WatchStartFailed(_));
                    let failure = explain(error, T::RESOURCE.plural);
                    // A server that turns a watch away has not lost its history, and is not helped by a list.
                    if !(at_start && matches!(failure.kind, FailureKind::Throttled | FailureKind::Forbidden)) {
                        return failure;
                    }
                    self.pause(&failure, streak).await;
                    None
                }
            };
            match change {
                Some(Change::Listed(object)) => {
                    let key = object.key.clone();
                    self.after.wait_past(&key).await;
                    self.send(Change::Listed(object)).await;
                    self.listed.advance(key);
                }
                Some(end @ Change::ListEnd(_)) => {
                    self.send(end).await;
                    self.listed.open();
                }
                Some(other) => self.send(other).await,
                None => {}
            }
        }
        Failure::new(FailureKind::Unanswered, "the watcher ended")
    }

    async fn send<T: Watched>(&self, change: Change<T>) {
        // The receiver goes only when the process is ending.
        let _ = self.observations.send(T::OBSERVE(change)).await;
    }
}

pub fn explain(error: watcher::Error, plural: &str) -> Failure {
    let action = format!("watch {plural}");
    match error {
        watcher::Error::WatchError(status) => failure::from_status(&action, &status),
        watcher::Error::InitialListFailed(kube::Error::Service(error))
        | watcher::Error::WatchStartFailed(kube::Error::Service(error)) => {
            error.downcast().map_or_else(|error| failure::garbled(&action, error), |failure| *failure)
        }
        other => Failure::new(FailureKind::Unanswered, format!("cannot {action}: {}", failure::root_cause(&other))),
    }
}
