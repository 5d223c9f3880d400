use super::*;

const NOW: Duration = Duration::ZERO;
const SECOND: Duration = Duration::from_secs(1);

fn start() -> (Queue, Instant) {
    (Queue::new(fastrand::Rng::with_seed(1)), Instant::now())
}

fn key(name: &str) -> Key {
    Key::new("ns", name)
}

fn drain(queue: &mut Queue, now: Instant) -> Vec<String> {
    std::iter::from_fn(|| queue.pop(now))
        .map(|ticket| ticket.key.name().to_string())
        .collect()
}

#[test]
fn repeats_merge_and_keep_the_higher_priority() {
    let (mut queue, now) = start();
    for (name, priority) in [
        ("a", Priority::Backlog),
        ("b", Priority::Backlog),
        ("b", Priority::Live),
        ("c", Priority::Live),
        ("b", Priority::Backlog),
    ] {
        queue.add(key(name), priority, NOW, now);
    }
    assert_eq!(queue.take_counts().adds, 3);
    assert_eq!(drain(&mut queue, now), ["b", "c", "a"]);
}

#[test]
fn a_running_key_waits_for_its_worker() {
    let (mut queue, now) = start();
    queue.add(key("a"), Priority::Live, NOW, now);
    let ticket = queue.pop(now).unwrap();
    queue.add(key("a"), Priority::Live, NOW, now);
    assert!(queue.pop(now).is_none());
    queue.done(ticket, now);
    assert_eq!(drain(&mut queue, now), ["a"]);
}

#[test]
fn later_changes_do_not_extend_a_batch_period() {
    let (mut queue, now) = start();
    queue.add(key("a"), Priority::Live, SECOND, now);
    queue.add(key("a"), Priority::Live, SECOND, now + SECOND / 2);
    assert!(queue.pop(now + SECOND / 2).is_none());
    assert_eq!(queue.pop(now + SECOND).unwrap().since, now);
}

#[test]
fn retries_back_off_to_a_cap_and_never_stop() {
    let (mut queue, first) = start();
    let (mut now, mut delays) = (first, Vec::new());
    queue.add(key("a"), Priority::Live, NOW, now);
    for _ in 0..200 {
        let ticket = queue.pop(now).unwrap();
        queue.retry(ticket, NOW, now);
        delays.push(queue.next_due().unwrap() - now);
        now = queue.next_due().unwrap();
    }
    assert!(delays[0] <= RETRY.first);
    assert!(
        delays[20..]
            .iter()
            .all(|delay| (RETRY.cap / 2..=RETRY.cap).contains(delay))
    );
    assert_ne!(delays[20], delays[21]);
    assert_eq!(queue.oldest(), Some(first));
}

#[test]
fn a_change_cuts_a_backoff_short_but_not_a_retry_after() {
    for (retry_after, expected) in [(NOW, 1), (SECOND, 0)] {
        let (mut queue, now) = start();
        queue.add(key("a"), Priority::Live, NOW, now);
        let ticket = queue.pop(now).unwrap();
        queue.retry(ticket, retry_after, now);
        queue.add(key("a"), Priority::Live, NOW, now);
        assert_eq!(drain(&mut queue, now).len(), expected);
        assert_eq!(drain(&mut queue, now + SECOND).len(), 1 - expected);
    }
}

#[test]
fn churn_does_not_starve_the_backlog() {
    let (mut queue, now) = start();
    queue.add(key("old"), Priority::Backlog, NOW, now);
    (0..100).for_each(|index| queue.add(key(&index.to_string()), Priority::Live, NOW, now));
    assert_eq!(drain(&mut queue, now)[7], "old");
}

#[test]
fn namespaces_take_turns_within_a_priority() {
    let (mut queue, now) = start();
    for index in 0..1700 {
        queue.add(Key::new("tenant", &index.to_string()), Priority::Live, NOW, now);
    }
    assert_eq!(queue.pop(now).unwrap().key.name(), "0");
    for (namespace, name) in [("web", "w1"), ("web", "w2"), ("db", "d1"), ("db", "d2")] {
        queue.add(Key::new(namespace, name), Priority::Live, NOW, now);
    }
    let order = drain(&mut queue, now);
    assert_eq!(order[..7], ["w1", "d1", "1", "w2", "d2", "2", "3"]);
    assert_eq!(order.len(), 1703);
}

#[test]
fn a_rate_limit_allows_its_burst_and_then_its_rate() {
    let (mut limit, now) = (RateLimit::new(SECOND, 3), Instant::now());
    assert_eq!([(); 4].map(|()| limit.admit(now)), [true, true, true, false]);
    assert_eq!([(); 2].map(|()| limit.reserve(now)), [SECOND, SECOND * 2]);
    assert!(limit.admit(now + SECOND * 3));
}
