//! Lists one resource, then watches it for ever. A watch that ends is resumed where it was.

use super::{
    ListProgress,
    condition::{Condition, Setback},
};
use crate::{
    api::{
        Client, Scope, Watched,
        list::{List, Listed, Source, current_version},
        resource::decode,
        wire::{self, Event, Reader},
    },
    core::{
        cache::{Change, Observation},
        engine::{Failure, FailureKind},
        model::{Encoded, Key, Object, Version},
    },
    telemetry::Telemetry,
};
use kube::core::params::WatchParams;
use std::{
    convert::Infallible,
    marker::PhantomData,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{
    sync::{Notify, mpsc},
    time::{sleep, timeout},
};

/// The server ends a watch after this many seconds, which bounds a silence that pings do not reveal.
pub const WATCH_SECONDS: u32 = 110;
/// A server may accept a watch and then fail it. One counts as delivering once it brings news, or is this old.
const PROBATION: Duration = Duration::from_secs(1);
/// A failure after a watch that lasted this long is no repeat of the failure before it.
const STABLE: Duration = Duration::from_secs(10);
/// From this many failures in a row on, a list comes before each watch, so that changes are at least seen late.
const FAILURES_BEFORE_LIST: u32 = 3;

pub struct Informer {
    pub client: Client,
    pub scope: Scope,
    pub observations: mpsc::Sender<Observation>,
    pub telemetry: Arc<Telemetry>,
    /// The list that our first one stays behind.
    pub after: ListProgress,
    /// Follows the first list, and opens if that is forbidden, so that every missing right is reported.
    pub listed: ListProgress,
    pub relist: Arc<Notify>,
}

impl Informer {
    pub async fn run<T: Watched>(self) -> Infallible {
        let condition = Condition::new(&self.telemetry, T::RESOURCE.plural);
        let mut reflector = Reflector::<T> {
            informer: &self,
            condition,
            position: None,
            resource: PhantomData,
        };
        self.after.wait_past(&Key::new("", "")).await;
        loop {
            tokio::select! {
                biased;
                () = self.relist.notified() => reflector.position = None,
                () = reflector.cycle() => {}
            }
        }
    }
}

struct Reflector<'a, T> {
    informer: &'a Informer,
    condition: Condition,
    /// Everything up to this version has been delivered. `None` if a list is due.
    position: Option<Version>,
    resource: PhantomData<fn() -> T>,
}

impl<T: Watched> Reflector<'_, T> {
    /// One watch, with the list or the check before it, and the pause after it if anything fails.
    async fn cycle(&mut self) {
        let result = self.list_and_watch().await;
        self.send(Change::Interrupted).await;
        let Err(setback) = result else {
            return self.condition.reset_backoff();
        };
        let (kind, pause) = (setback.failure().kind, self.condition.record_failure(&setback));
        // An overloaded server is not helped by a list.
        let list_may_help = matches!(setback, Setback::Watch(_)) && kind != FailureKind::Throttled;
        if list_may_help && self.condition.failures() >= FAILURES_BEFORE_LIST {
            self.position = None;
        }
        if kind == FailureKind::Forbidden {
            self.informer.listed.open();
        }
        sleep(pause).await;
    }

    async fn list_and_watch(&mut self) -> Result<(), Setback> {
        let from = match self.position {
            Some(position) if self.server_has_reached(position).await.map_err(Setback::ReadVersion)? => position,
            _ => self.list().await?,
        };
        self.watch(from).await.map_err(Setback::Watch)
    }

    /// After a restore of etcd, a server accepts a watch from a version that it has not reached, and skips the
    /// changes below it. This cannot tell once the restored etcd has overtaken all that we have seen.
    async fn server_has_reached(&self, position: Version) -> Result<bool, Failure> {
        let (Informer { client, scope, .. }, resource) = (self.informer, T::RESOURCE.plural);
        let seen = position.max(client.newest_version(resource));
        let current = current_version::<T>(&client.for_watches(), scope).await?;
        if current < seen {
            tracing::warn!(
                resource,
                seen = seen.0,
                current = current.0,
                "etcd has gone back in time, listing again"
            );
        }
        Ok(current >= seen)
    }

    async fn list(&mut self) -> Result<Version, Setback> {
        let Informer { client, scope, .. } = self.informer;
        self.position = None;
        self.send(Change::Reset).await;
        client.forget_version(T::RESOURCE.plural);
        let source = Source::choose::<T>(client, scope).await.map_err(Setback::ReadVersion)?;
        let version = self.deliver_list(source).await.map_err(Setback::List)?;
        self.position = Some(version);
        self.condition.record_list();
        self.send(Change::ListEnd(version)).await;
        self.informer.listed.open();
        Ok(version)
    }

    async fn deliver_list(&self, source: Source) -> Result<Version, Failure> {
        let Informer {
            client,
            scope,
            after,
            listed,
            ..
        } = self.informer;
        let mut list = List::begin::<T>(client, scope, source).await?;
        loop {
            let object = match list.next::<T>().await? {
                Listed::Item(item) => decode_or_report::<T>("list", &item),
                Listed::End(version) => return Ok(version),
            };
            let Some(object) = object else { continue };
            let key = object.key.clone();
            after.wait_past(&key).await;
            self.send(Change::Listed(object)).await;
            listed.advance(key);
        }
    }

    /// Servers, proxies and load balancers end watches all the time, so that is no failure of one that delivered.
    async fn watch(&mut self, from: Version) -> Result<(), Failure> {
        let Informer { client, scope, .. } = self.informer;
        let parameters = WatchParams {
            label_selector: scope.labels.clone(),
            ..WatchParams::default()
        };
        let call = T::RESOURCE.watch(scope.namespace.as_deref(), &parameters.timeout(WATCH_SECONDS), from);
        let mut reader = client
            .for_watches()
            .stream(call, Duration::from_secs(WATCH_SECONDS.into()))
            .await?;
        let opened = Instant::now();
        if let Ok(ended) = timeout(PROBATION, self.deliver_until_news(&mut reader, from)).await {
            ended?;
        }
        self.condition.record_delivering();
        self.send(Change::Resumed).await;
        let failure = loop {
            match self.deliver_event(&mut reader).await {
                Ok(true) => self.condition.record_contact(),
                Ok(false) => return Ok(()),
                Err(failure) if failure.kind == FailureKind::Unanswered => {
                    tracing::debug!(cause = failure.message, "a watch broke");
                    return Ok(());
                }
                Err(failure) => break failure,
            }
        };
        if opened.elapsed() >= STABLE {
            self.condition.reset_backoff();
        }
        Err(failure)
    }

    async fn deliver_until_news(&mut self, reader: &mut Reader, from: Version) -> Result<(), Failure> {
        while self.position == Some(from) {
            if !self.deliver_event(reader).await? {
                return Err(reader.garbled("it ended at once"));
            }
        }
        Ok(())
    }

    /// False when the watch has ended. Nothing is lost if this is cancelled: it does not wait once it has an event.
    async fn deliver_event(&mut self, reader: &mut Reader) -> Result<bool, Failure> {
        let slot = self.informer.observations.reserve().await;
        let decode = |object: Encoded| decode_or_report::<T>("watch", &object);
        let news = match wire::next_event(reader).await? {
            Some(Event::Applied(object)) => decode(object).map(|object| (object.version, Change::Applied(object))),
            Some(Event::Deleted(object)) => {
                decode(object).map(|object| (object.version, Change::Deleted(object.key, object.version)))
            }
            Some(Event::Bookmark(version)) => Some((version, Change::Bookmark(version))),
            Some(Event::Expired(failure)) => {
                self.position = None;
                return Err(failure);
            }
            Some(Event::Failed(failure)) => return Err(failure),
            None => return Ok(false),
        };
        if let (Some((version, change)), Ok(slot)) = (news, slot) {
            slot.send(T::OBSERVE(change));
            self.position = self.position.max(Some(version));
        }
        Ok(true)
    }

    async fn send(&self, change: Change<T>) {
        // The receiver goes only when the process is ending.
        let _ = self.informer.observations.send(T::OBSERVE(change)).await;
    }
}

/// One object without even a name must not stop the others.
fn decode_or_report<T: Watched>(verb: &str, object: &Encoded) -> Option<Object<T>> {
    let report = |failure: Failure| tracing::warn!(cause = failure.message, "passing over an object without a name");
    decode(verb, object).map_err(report).ok()
}
