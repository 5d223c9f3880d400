use super::*;
use crate::core::model::{Content, Family, Subset, well_known::BUILT_IN_MANAGER};

fn db() -> Key {
    Key::new("ns", "db")
}

fn object<T>(key: Key, version: u64, body: T) -> Object<T> {
    Object {
        key,
        version: Version(version),
        body,
    }
}

fn service(version: u64, has_selector: bool) -> Object<Service> {
    object(
        db(),
        version,
        Service {
            has_selector,
            ..Service::default()
        },
    )
}

/// Its uid tells which one the cache holds.
fn endpoints(version: u64, uid: &str) -> Object<Deferred<Endpoints>> {
    let body = Endpoints {
        uid: uid.into(),
        subsets: Box::new([Subset::default()]),
        ..Endpoints::default()
    };
    object(db(), version, Deferred::Decoded(body))
}

fn slice(name: &str, version: u64) -> Slice {
    Slice {
        key: db().sibling(name),
        uid: name.into(),
        version: Version(version),
        service: db(),
        manager: BUILT_IN_MANAGER.into(),
        terminating: false,
        finalizers: Box::default(),
        content: Content::default(),
        sent: None,
        defect: None,
    }
}

fn watched(slice: Slice) -> Observation {
    Observation::Slice(Change::Applied(Object {
        key: slice.key.clone(),
        version: slice.version,
        body: Deferred::Decoded(slice),
    }))
}

/// Listed at version 10, with one Service and its Endpoints.
fn synced() -> Cache {
    let mut cache = Cache::new(Arc::default());
    for observation in [
        Observation::Service(Change::Listed(service(1, false))),
        Observation::Service(Change::ListEnd(Version(10))),
        Observation::Endpoints(Change::Listed(endpoints(2, "first"))),
        Observation::Endpoints(Change::ListEnd(Version(10))),
    ] {
        cache.observe(observation);
    }
    assert!(!cache.has_synced());
    cache.observe(Observation::Slice(Change::ListEnd(Version(10))));
    assert!(cache.has_synced());
    cache
}

fn endpoints_uid(cache: &Cache) -> Option<String> {
    cache.load(&db()).endpoints.map(|endpoints| endpoints.uid.to_string())
}

fn slice_names(cache: &Cache) -> Vec<String> {
    cache
        .slices(&db())
        .iter()
        .map(|slice| slice.key.name().into())
        .collect()
}

#[test]
fn a_watch_that_lags_behind_a_read_does_not_turn_it_back() {
    let mut cache = synced();
    assert_eq!(
        cache.record_endpoints(&db(), Some(endpoints(15, "read")), cache.snapshot(&db())),
        Ok(true)
    );
    assert_eq!(
        cache.observe(Observation::Endpoints(Change::Applied(endpoints(12, "older")))),
        []
    );
    assert_eq!(
        cache.observe(Observation::Endpoints(Change::Deleted(db(), Version(13)))),
        []
    );
    assert_eq!(endpoints_uid(&cache).as_deref(), Some("read"));
}

#[test]
fn not_found_does_not_remove_what_the_watch_brought_meanwhile() {
    let mut cache = synced();
    let sent = cache.snapshot(&db());
    cache.observe(Observation::Endpoints(Change::Applied(endpoints(12, "new"))));
    assert_eq!(cache.record_endpoints(&db(), None, sent), Ok(false));
    assert_eq!(endpoints_uid(&cache).as_deref(), Some("new"));
    assert_eq!(cache.record_endpoints(&db(), None, cache.snapshot(&db())), Ok(true));
    assert_eq!(endpoints_uid(&cache), None);
}

#[test]
fn a_relist_removes_nothing_until_it_is_complete_and_takes_lower_versions() {
    let mut cache = synced();
    cache.observe(watched(slice("gone", 11)));
    cache.observe(watched(slice("restored", 12)));
    let sent = cache.snapshot(&db());
    cache.observe(Observation::Slice(Change::Reset));
    assert!(!cache.is_current(sent) && !cache.slices_are_live());
    cache.observe(Observation::Slice(Change::Listed(
        object(db().sibling("restored"), 3, slice("restored", 3)).map(Deferred::Decoded),
    )));
    assert_eq!(slice_names(&cache), ["gone", "restored"]);
    assert_eq!(cache.observe(Observation::Slice(Change::ListEnd(Version(4)))), [db()]);
    assert_eq!(cache.slices(&db()), [Arc::new(slice("restored", 3))]);
}

#[test]
fn a_read_from_before_what_is_known_shows_a_restore() {
    let mut cache = synced();
    let sent = cache.snapshot(&db());
    assert_eq!(
        cache.record_endpoints(&db(), Some(endpoints(1, "old")), sent),
        Err(Restored)
    );
    assert_eq!(
        cache.record_slice_list(&db(), Vec::new(), Version(9), sent),
        Err(Restored)
    );
    assert_eq!(
        cache.record_endpoints(&db(), Some(endpoints(2, "first")), sent),
        Ok(false)
    );
}

#[test]
fn a_server_that_is_behind_the_watch_or_a_reply_shows_a_restore() {
    let mut cache = synced();
    let resuming = |version: u64| Observation::Slice(Change::Resuming(Version(version)));
    cache.observe(Observation::Slice(Change::Interrupted));
    assert!(cache.shows_restore(&resuming(9)) && !cache.shows_restore(&resuming(10)));

    // A write that is answered meanwhile may be newer than the read of the server's version.
    cache.record_slice(&slice("a", 15));
    assert!(!cache.shows_restore(&resuming(12)));
    cache.observe(Observation::Slice(Change::Interrupted));
    assert!(cache.shows_restore(&resuming(14)) && !cache.shows_restore(&resuming(15)));

    cache.observe(Observation::Slice(Change::Reset));
    cache.observe(Observation::Slice(Change::ListEnd(Version(3))));
    cache.observe(Observation::Slice(Change::Interrupted));
    assert!(!cache.shows_restore(&resuming(3)));
}

#[test]
fn a_version_that_a_restored_etcd_issues_again_can_have_other_labels() {
    let mut cache = synced();
    cache.observe(watched(slice("a", 11)));
    assert_eq!(slice_names(&cache), ["a"]);

    cache.observe(Observation::Slice(Change::Reset));
    let moved = Slice {
        service: db().sibling("other"),
        ..slice("a", 11)
    };
    let listed = object(moved.key.clone(), 11, Deferred::Decoded(moved));
    cache.observe(Observation::Slice(Change::Listed(listed)));
    cache.observe(Observation::Slice(Change::ListEnd(Version(11))));
    assert_eq!(slice_names(&cache), [""; 0]);
}

#[test]
fn a_deleted_slice_is_revived_neither_by_old_news_nor_by_a_late_reply() {
    let mut cache = synced();
    cache.record_slice(&slice("a", 11));
    cache.record_slice_gone(&db().sibling("a"), Version(11));
    cache.observe(watched(slice("a", 11)));
    assert_eq!(slice_names(&cache), [""; 0]);

    cache.observe(watched(slice("b", 12)));
    cache.observe(Observation::Slice(Change::Deleted(db().sibling("b"), Version(13))));
    cache.record_slice(&slice("b", 12));
    assert_eq!(slice_names(&cache), [""; 0]);
}

#[test]
fn the_echo_of_our_write_is_no_news_and_keeps_what_was_sent() {
    let mut cache = synced();
    let sent = Some(Box::new(Content {
        family: Family::IPv6,
        ..Content::default()
    }));
    assert_eq!(
        cache.record_slice(&Slice {
            sent: sent.clone(),
            ..slice("a", 11)
        }),
        [db()]
    );
    assert_eq!(cache.observe(watched(slice("a", 11))), []);
    assert_eq!(cache.slices(&db())[0].sent, sent);
}

#[test]
fn a_relabelled_slice_is_news_for_both_services() {
    let mut cache = synced();
    let other = Key::new("ns", "other");
    cache.observe(watched(slice("a", 11)));
    assert_eq!(
        cache.observe(watched(Slice {
            service: other.clone(),
            ..slice("a", 12)
        })),
        [db(), other.clone()]
    );
    assert_eq!((cache.slices(&db()).len(), cache.slices(&other).len()), (0, 1));
}

#[test]
fn endpoints_are_not_kept_under_a_selector_and_are_missed_once_it_goes() {
    let mut cache = synced();
    cache.observe(Observation::Service(Change::Applied(service(11, true))));
    assert_eq!((endpoints_uid(&cache), cache.concerns_us(&db())), (None, false));
    cache.observe(Observation::Service(Change::Applied(service(12, false))));
    assert!(cache.lacks_endpoints(&db()) && cache.concerns_us(&db()));
}

#[test]
fn an_interrupted_watch_is_not_live() {
    let mut cache = synced();
    cache.observe(Observation::Endpoints(Change::Interrupted));
    assert!(!cache.inputs_are_live());
    cache.observe(Observation::Endpoints(Change::Resumed));
    assert!(cache.inputs_are_live());
}
