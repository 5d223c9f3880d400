//! The decisions of the watch loop: where to resume, when to list again and how, and how long to wait. It does no I/O.

use crate::{
    api::{Watched, resource::decode, wire::Event},
    core::{
        cache::Change,
        engine::{Failure, FailureKind},
        model::{Encoded, Object, Version},
        queue::Backoff,
    },
};
use std::time::Duration;

/// Reading a version is no burden, and the sooner a server is found to be back the better.
const VERSION_BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(200),
    cap: Duration::from_secs(5),
};
/// With its jitter, the wait after lists and watches that fail ends up between 30 and 60 s, as client-go's does.
const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(400),
    cap: Duration::from_secs(60),
};
/// From this many failures in a row on, a list comes before each watch, so that changes are at least seen late.
const FAILURES_BEFORE_LIST: u32 = 3;

/// The kinds of request that the loop makes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    ReadVersion,
    List,
    Watch,
}

#[derive(Default)]
pub struct WatchState {
    /// Everything up to this version has been delivered. It is `None` if a list is due.
    pub position: Option<Version>,
    /// A list has broken off, so later ones are read in the way that suits a slow link.
    pub needs_compressed_lists: bool,
    /// The reads of a version that have failed since a watch last went well.
    failed_reads: u32,
    /// The lists and watches that have failed since then.
    failures: u32,
}

impl WatchState {
    /// Moves the position past an event, and returns what the cache is to hear of it.
    pub fn record_event<T: Watched>(&mut self, event: Event) -> Result<Option<Change<T>>, Failure> {
        let (version, change) = match event {
            Event::Applied(object) => match decode_or_report::<T>("watch", &object) {
                Some(object) => (object.version, Change::Applied(object)),
                None => return Ok(None),
            },
            Event::Deleted(object) => match decode_or_report::<T>("watch", &object) {
                Some(object) => (object.version, Change::Deleted(object.key, object.version)),
                None => return Ok(None),
            },
            Event::Bookmark(version) => (version, Change::Bookmark(version)),
            Event::Expired(failure) => {
                self.position = None;
                return Err(failure);
            }
            Event::Failed(failure) => return Err(failure),
        };
        self.position = self.position.max(Some(version));
        Ok(Some(change))
    }

    /// Returns how long to wait before the next attempt.
    pub fn record_failure(&mut self, stage: Stage, failure: &Failure, rng: &mut fastrand::Rng) -> Duration {
        let delay = if stage == Stage::ReadVersion {
            self.failed_reads = self.failed_reads.saturating_add(1);
            VERSION_BACKOFF.jittered(self.failed_reads - 1, rng)
        } else {
            self.failures = self.failures.saturating_add(1);
            BACKOFF.jittered(self.failures - 1, rng)
        };
        if stage == Stage::List && matches!(failure.kind, FailureKind::Unanswered | FailureKind::ServerError) {
            self.needs_compressed_lists = true;
        }
        // An overloaded server is not helped by a list.
        let is_overloaded = failure.kind == FailureKind::Throttled;
        if stage == Stage::Watch && self.failures >= FAILURES_BEFORE_LIST && !is_overloaded {
            self.position = None;
        }
        delay.max(failure.retry_after)
    }

    pub fn reset_backoff(&mut self) {
        self.failed_reads = 0;
        self.failures = 0;
    }
}

/// One object without even a name must not stop the others.
pub fn decode_or_report<T: Watched>(verb: &str, object: &Encoded) -> Option<Object<T>> {
    match decode(verb, object) {
        Ok(object) => Some(object),
        Err(failure) => {
            tracing::warn!(cause = failure.message, "passing over an object without a name");
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::model::Service;
    use FailureKind::{Forbidden, ServerError, Throttled, Unanswered};
    use Stage::{List, ReadVersion, Watch};

    fn at_version_5() -> WatchState {
        WatchState {
            position: Some(Version(5)),
            ..WatchState::default()
        }
    }

    fn fail(state: &mut WatchState, stage: Stage, kind: FailureKind) -> Duration {
        state.record_failure(stage, &Failure::new(kind, ""), &mut fastrand::Rng::with_seed(1))
    }

    #[test]
    fn an_event_moves_the_position_forward_and_only_expiry_clears_it() {
        let object = |version: u64| {
            Encoded::Json(format!(r#"{{"metadata":{{"name":"db","resourceVersion":"{version}"}}}}"#).into())
        };
        let failure = || Failure::new(ServerError, "");
        for (event, expected, position) in [
            (Event::Applied(object(7)), "Ok(Some(Applied", Some(7)),
            (Event::Applied(object(3)), "Ok(Some(Applied", Some(5)),
            (Event::Deleted(object(8)), "Ok(Some(Deleted", Some(8)),
            (Event::Bookmark(Version(9)), "Ok(Some(Bookmark", Some(9)),
            (Event::Applied(Encoded::Json("{}".into())), "Ok(None", Some(5)),
            (Event::Failed(failure()), "Err", Some(5)),
            (Event::Expired(failure()), "Err", None),
        ] {
            let mut state = at_version_5();
            let result = format!("{:?}", state.record_event::<Service>(event));
            assert!(result.starts_with(expected), "{result}");
            assert_eq!(state.position, position.map(Version), "{result}");
        }
    }

    #[test]
    fn failures_decide_whether_and_how_to_list() {
        for (stage, kind, times, resumes, compresses) in [
            (Watch, ServerError, 2, true, false),
            (Watch, ServerError, 3, false, false),
            (Watch, Forbidden, 3, false, false),
            (Watch, Throttled, 50, true, false),
            (ReadVersion, Unanswered, 50, true, false),
            (List, Unanswered, 1, true, true),
            (List, ServerError, 1, true, true),
            (List, Forbidden, 5, true, false),
            (List, Throttled, 5, true, false),
        ] {
            let mut state = at_version_5();
            for _ in 0..times {
                fail(&mut state, stage, kind);
            }
            let decided = (state.position.is_some(), state.needs_compressed_lists);
            assert_eq!(decided, (resumes, compresses), "{times} times {kind:?} in {stage:?}");
        }
    }

    #[test]
    fn the_wait_doubles_up_to_a_cap_and_starts_over_after_a_good_watch() {
        for (stage, times, longest_ms) in [
            (ReadVersion, 1, 200),
            (ReadVersion, 50, 5_000),
            (List, 1, 400),
            (Watch, 3, 1_600),
            (Watch, 50, 60_000),
        ] {
            let mut state = at_version_5();
            let wait = (0..times).map(|_| fail(&mut state, stage, ServerError)).max().unwrap();
            assert!(
                (longest_ms / 2..=longest_ms).contains(&wait.as_millis()),
                "{stage:?}: {wait:?}"
            );
            state.reset_backoff();
            assert!(fail(&mut state, stage, ServerError) <= BACKOFF.first);
        }
    }

    #[test]
    fn the_server_can_ask_for_a_longer_wait() {
        let mut failure = Failure::new(Throttled, "");
        failure.retry_after = Duration::from_secs(90);
        let wait = at_version_5().record_failure(Watch, &failure, &mut fastrand::Rng::with_seed(1));
        assert_eq!(wait, failure.retry_after);
    }
}
