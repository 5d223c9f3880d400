//! Events on Endpoints and their Services. They are deduplicated, rate-limited, and dropped rather than waited for.

use super::{Client, Resource};
use crate::{
    core::{
        engine::{FailureKind, Subjects},
        mirror::{Reason, Warning},
        model::Key,
        queue::RateLimit,
    },
    telemetry::logs::Outage,
};
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
    jiff::Timestamp,
};
use prometheus::IntCounter;
use std::{
    collections::HashMap,
    convert::Infallible,
    time::{Duration, Instant},
};
use tokio::sync::mpsc;

const EVENTS: Resource = Resource::new("", "events");
pub const COMPONENT: &str = "endpoint-slice-mirroring-controller";
const BACKLOG: usize = 256;
const SEND_INTERVAL: Duration = Duration::from_millis(200);
const SEND_BURST: u32 = 25;
/// The same Warning is not repeated within this time.
const REPEAT_AFTER: Duration = Duration::from_secs(600);
/// A Warning whose text keeps changing gets a few Events, and then one a minute.
const REWORD_INTERVAL: Duration = Duration::from_secs(60);
const REWORD_BURST: u32 = 3;

pub struct PendingEvent {
    key: Key,
    subjects: Subjects,
    warning: Warning,
}

pub struct EventSink {
    sender: mpsc::Sender<PendingEvent>,
    recent: HashMap<(Key, Reason), Recent>,
    dropped: IntCounter,
}

/// The last Event for one Service and reason.
struct Recent {
    subjects: Subjects,
    message: String,
    sent: Instant,
    limit: RateLimit,
}

impl EventSink {
    pub fn new(dropped: IntCounter) -> (Self, mpsc::Receiver<PendingEvent>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        let sink = Self {
            sender,
            recent: HashMap::new(),
            dropped,
        };
        (sink, receiver)
    }

    /// Returns false if the Warning is held back as a repeat.
    pub fn publish(&mut self, key: &Key, subjects: Subjects, warning: &Warning, now: Instant) -> bool {
        let recent = self
            .recent
            .entry((key.clone(), warning.reason))
            .or_insert_with(|| Recent {
                subjects: Subjects::default(),
                message: String::new(),
                sent: now,
                limit: RateLimit::new(REWORD_INTERVAL, REWORD_BURST),
            });
        let is_same = recent.subjects == subjects && recent.message == warning.message;
        if is_same && now < recent.sent + REPEAT_AFTER {
            return false;
        }
        if !recent.limit.admit(now) {
            return false;
        }
        let event = PendingEvent {
            key: key.clone(),
            subjects: subjects.clone(),
            warning: warning.clone(),
        };
        if self.sender.try_send(event).is_ok() {
            recent.subjects = subjects;
            recent.message = warning.message.clone();
            recent.sent = now;
        } else {
            self.dropped.inc();
        }
        self.forget_opposite(key, warning.reason);
        true
    }

    /// A failure after a recovery is news even if its words are the same, and so is the next recovery.
    fn forget_opposite(&mut self, key: &Key, reason: Reason) {
        for &opposite in reason.opposites() {
            if let Some(recent) = self.recent.get_mut(&(key.clone(), opposite)) {
                recent.message.clear();
            }
        }
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.recent.retain(|_, recent| now < recent.sent + REPEAT_AFTER);
    }
}

pub async fn send_events(client: Client, mut pending: mpsc::Receiver<PendingEvent>, dropped: IntCounter) -> Infallible {
    let mut limit = RateLimit::new(SEND_INTERVAL, SEND_BURST);
    let outage = Outage::new(EVENTS.plural);
    while let Some(event) = pending.recv().await {
        tokio::time::sleep(limit.reserve(Instant::now())).await;
        for object in event.objects() {
            match client.send(EVENTS.create(event.key.namespace(), &object)).await {
                Ok(_) => outage.end(),
                Err(failure) if failure.kind == FailureKind::NamespaceTerminating => {}
                Err(failure) => {
                    dropped.inc();
                    outage.report(&failure.message);
                }
            }
        }
    }
    std::future::pending().await
}

impl PendingEvent {
    /// The built-in's Events are about the Endpoints, but people look at the Service.
    fn objects(&self) -> Vec<Event> {
        let mut events: Vec<Event> = Vec::new();
        if let Some(uid) = &self.subjects.endpoints {
            events.push(self.about("Endpoints", uid));
        }
        if let Some(uid) = &self.subjects.service {
            events.push(self.about("Service", uid));
        }
        events
    }

    fn about(&self, kind: &str, uid: &str) -> Event {
        let now = Timestamp::now();
        let event_type = if self.warning.reason.is_recovery() {
            "Normal"
        } else {
            "Warning"
        };
        Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{:x}", self.key.name(), now.as_nanosecond())),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some("v1".into()),
                kind: Some(kind.into()),
                namespace: Some(self.key.namespace().into()),
                name: Some(self.key.name().into()),
                uid: Some(uid.into()),
                ..ObjectReference::default()
            },
            type_: Some(event_type.into()),
            reason: Some(self.warning.reason.name()),
            message: Some(self.warning.message.clone()),
            source: Some(EventSource {
                component: Some(COMPONENT.into()),
                host: None,
            }),
            reporting_component: Some(COMPONENT.into()),
            count: Some(1),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            ..Event::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn publish(sink: &mut EventSink, name: &str, message: &str, now: Instant) -> bool {
        let warning = Warning {
            reason: Reason::SliceRefused,
            message: message.into(),
        };
        sink.publish(&Key::new("ns", name), Subjects::default(), &warning, now)
    }

    #[test]
    fn repeats_and_rewordings_are_limited() {
        let ((mut sink, events), now) = (EventSink::new(IntCounter::new("dropped", "-").unwrap()), Instant::now());
        let news = ["a", "a", "b", "c", "d"].map(|message| publish(&mut sink, "db", message, now));
        assert_eq!(news, [true, false, true, true, false]);
        assert!(publish(&mut sink, "db", "c", now + REPEAT_AFTER));
        assert_eq!(events.len(), 4);
    }

    #[test]
    fn a_full_backlog_drops_and_counts() {
        let dropped = IntCounter::new("dropped", "-").unwrap();
        let (mut sink, events) = EventSink::new(dropped.clone());
        for index in 0..BACKLOG + 5 {
            publish(&mut sink, &index.to_string(), "a", Instant::now());
        }
        assert_eq!((events.len(), dropped.get()), (BACKLOG, 5));
    }
}
