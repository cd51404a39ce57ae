//! Refusals, bad records, bad keys and panics.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tenure::backend::memory::{Fault, Verb};
use tenure::backend::{ErrorKind, Patch};
use tenure::heartbeat::{self, Collector, Config, Error, Holder, Outcome, Reason};
use tenure::{Key, Resource};
use tokio::time::{Instant, sleep};

use crate::fixture::*;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
struct Spec {
    size: Option<u32>,
}

type Typed = Resource<Spec>;

fn spoil() -> Patch {
    Patch::merge(json!({"size": "large"}))
}

#[tokio::test(start_paused = true)]
async fn a_list_that_fails_on_any_page_writes_nothing() {
    for fault in [
        Fault::Reject(ErrorKind::Forbidden),
        Fault::Reject(ErrorKind::Expired),
        Fault::LoseReply,
        Fault::Hang,
    ] {
        for good_pages in 0..4 {
            let link = Link::new();
            for name in ["blue", "red"] {
                link.add_overdue_pool(&key(name));
                link.add_lease(name, &key(name));
            }
            (link.faults()).inject(Verb::List, good_pages, Fault::Delay(SECOND));
            link.faults().inject(Verb::List, 1, fault);
            let collector = link.collector(Config::default().with_page_size(1));
            // A list whose token expires is read again in one reply, within the round.
            if !matches!(fault, Fault::Reject(ErrorKind::Expired)) || good_pages % 2 == 0 {
                backend_error(&collector.round().await.unwrap_err());
                assert_eq!(link.cluster.requests().writes(), 0);
            }
            let report = collector.round().await.unwrap();
            assert_eq!(report.to_string(), "2 objects: 2 referenced");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_kind_is_named_and_is_not_an_empty_list() {
    let link = Link::new();
    link.add_overdue_pool(&key("blue"));
    link.cluster.remove_kind(&lease_kind());
    let round = link.collector(Config::default()).round().await;
    let acquire = link.holder("a").acquire(key("blue")).await;
    for error in [round.unwrap_err(), acquire.unwrap_err()] {
        assert_eq!(backend_error(&error), ErrorKind::NotServed);
        assert!(error.to_string().contains("PoolLease"), "{error}");
    }
    assert_eq!(link.pool_keys(), [key("blue")]);
}

#[tokio::test(start_paused = true)]
async fn a_round_is_retried_soon_after_an_outage_and_at_the_interval_after_a_refusal() {
    for (fault, earliest, latest) in [
        (Fault::LoseReply, SECOND / 4, SECOND),
        (Fault::Throttle(MINUTE), MINUTE, MINUTE),
        (Fault::Reject(ErrorKind::Forbidden), INTERVAL, INTERVAL),
    ] {
        let (link, start, rounds) = (Link::new(), Instant::now(), Seen::new());
        link.faults().inject(Verb::List, 1, fault);
        let note = rounds.clone();
        let collector = link.collector_builder();
        let collector = collector.on_round(move |it| note.push((it.is_ok(), start.elapsed())));
        let _collector = collector.start().unwrap();
        sleep(AGES).await;
        let [(false, _), (true, retried), ..] = rounds.all()[..] else {
            panic!("{fault:?}: {:?}", rounds.all());
        };
        assert!((earliest..=latest).contains(&retried), "{retried:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_is_only_that_objects_outcome() {
    let link = Link::new();
    for pool in 0..3 {
        link.add_overdue_pool(&key(pool));
    }
    (link.faults()).inject(Verb::Delete, 1, Fault::Reject(ErrorKind::Forbidden));
    let report = link.collector(Config::default()).round().await.unwrap();
    assert_eq!(report.to_string(), "3 objects: 2 deleted, 1 failed");
    let error = report.entries()[0].error.as_ref().unwrap();
    assert_eq!(backend_error(error), ErrorKind::Forbidden);
    assert_eq!(link.pool_keys(), [key(0)]);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_round_waits_as_long_as_the_server_asks() {
    let (link, start) = (Link::new(), Instant::now());
    for pool in 0..3 {
        link.add_overdue_pool(&key(pool));
    }
    (link.faults()).inject(Verb::Delete, 1, Fault::Throttle(MINUTE));
    let collector = link.collector(Config::default().with_concurrency(1));
    assert_eq!(collector.round().await.unwrap().count(Outcome::Deleted), 2);
    assert_eq!(start.elapsed(), MINUTE);
}

#[tokio::test(start_paused = true)]
async fn a_mark_that_is_no_time_or_lies_ahead_is_written_afresh() {
    for mark in [
        "",
        "soon",
        "1700000000",
        "2020-01-01",
        "9999-01-01T00:00:00Z",
    ] {
        let (link, blue) = (Link::new(), key("blue"));
        link.add_pool(&blue);
        link.set_mark(&blue, mark);
        let report = link.collector(Config::default()).round().await.unwrap();
        assert_eq!(report.to_string(), "1 object: 1 marked", "{mark:?}");
        let now = link.cluster.clock().now();
        assert_eq!(link.mark(&blue), Some(now.to_string()));

        link.set_mark(&blue, mark);
        let _guard = link.holder("a").acquire(blue.clone()).await.unwrap();
        assert_eq!(link.mark(&blue), None);
    }
}

#[tokio::test(start_paused = true)]
async fn an_undecodable_object_stays_and_stops_no_other() {
    let link = Link::new();
    link.add_overdue_pool(&key("bad"));
    link.add_overdue_pool(&key("good"));
    link.pools.direct().patch(&key("bad"), &spoil()).unwrap();
    let typed = link.cluster.api::<Typed>(&pool_kind());
    let collector = Collector::builder(typed.clone(), link.leases.clone(), heartbeat::target);
    let report = collector.build().unwrap().round().await.unwrap();
    let entry = &report.entries()[0];
    assert_eq!(entry.outcome, Outcome::Kept(Reason::Undecodable));
    let error = entry.error.as_ref().unwrap().to_string();
    assert!(
        error.contains("Pool bad") && error.contains("large"),
        "{error}"
    );
    assert_eq!(link.pool_keys(), [key("bad")]);

    let (me, new) = (Key::namespaced("default", "a"), |_: &Key| Typed::default());
    let holder = Holder::builder(me, typed, new, link.leases.clone(), blank);
    let error = holder.start().unwrap().acquire(key("bad")).await;
    assert_eq!(backend_error(&error.unwrap_err()), ErrorKind::Undecodable);
    assert_eq!(link.pools.requests().count(Verb::Create), 0);
}

#[tokio::test(start_paused = true)]
async fn an_undecodable_reference_might_name_anything_so_nothing_goes() {
    let link = Link::new();
    link.add_overdue_pool(&key("blue"));
    link.add_lease("bad", &key("blue"));
    let bad = Key::namespaced("default", "bad");
    link.leases.direct().patch(&bad, &spoil()).unwrap();
    let typed = link.cluster.api::<Typed>(&lease_kind());
    let collector = Collector::builder(link.pools.clone(), typed, heartbeat::target);
    let error = collector.build().unwrap().round().await.unwrap_err();
    assert!(matches!(error, Error::Undecodable { .. }));
    assert!(
        error.to_string().contains("PoolLease default/bad"),
        "{error}"
    );
    assert_eq!(link.cluster.requests().writes(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_refused_acquire_fails_leaves_nothing_and_can_be_tried_again() {
    for (verb, passes) in [(Verb::Create, 0), (Verb::Get, 0), (Verb::Create, 1)] {
        let link = Link::new();
        link.faults().inject(verb, passes, Fault::Delay(SECOND));
        (link.faults()).inject(verb, 1, Fault::Reject(ErrorKind::Forbidden));
        let holder = link.holder("a");
        let error = holder.acquire(key("blue")).await.unwrap_err();
        assert_eq!(backend_error(&error), ErrorKind::Forbidden);
        sleep(MINUTE).await;
        link.assert_empty();
        let guard = holder.acquire(key("blue")).await.unwrap();
        assert_eq!(link.uid(&key("blue")), Some(guard.uid()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_no_object_can_have_is_refused_and_leaves_nothing() {
    let link = Link::new();
    let holder = link.holder("a");
    for bad in [key(""), key("a/b"), key(".."), Key::namespaced("a", "b")] {
        let error = holder.acquire(bad.clone()).await.unwrap_err().to_string();
        assert!(error.contains(&bad.to_string()), "{error}");
    }
    sleep(MINUTE).await;
    link.assert_empty();
}

#[tokio::test(start_paused = true)]
async fn a_templates_panic_fails_that_key_alone() {
    let link = Link::new();
    let panics_for = |name: &'static str| {
        move |key: &Key| {
            assert!(key.name() != name, "no template for {name}");
            Resource::default()
        }
    };
    let (pools, leases) = (link.pools.clone(), link.leases.clone());
    let me = Key::namespaced("default", "a");
    let holder = Holder::builder(me, pools, panics_for("red"), leases, panics_for("green"));
    let holder = holder.start().unwrap();
    let [red, green, blue] = ["red", "green", "blue"].map(|name| holder.acquire(key(name)));
    let (red, green, blue) = tokio::join!(red, green, blue);
    assert_eq!(
        [red, green].map(|failed| failed.unwrap_err().to_string()),
        [
            "object template panicked: no template for red",
            "reference template panicked: no template for green",
        ]
    );
    sleep(MINUTE).await;
    assert_eq!(link.uid(&key("blue")), Some(blue.as_ref().unwrap().uid()));
    assert_eq!(link.targets(), [key("blue")]);
}

#[tokio::test(start_paused = true)]
async fn a_panic_over_a_reference_fails_the_round_before_any_write() {
    let link = Link::new();
    link.add_overdue_pool(&key("blue"));
    link.add_lease("odd", &key("blue"));
    let targets = |_: &Resource| -> Option<Key> { panic!("an odd lease") };
    let collector = Collector::builder(link.pools.clone(), link.leases.clone(), targets);
    let error = collector.build().unwrap().round().await.unwrap_err();
    assert_eq!(error.to_string(), "targets panicked: an odd lease");
    assert!(crate::log::take().contains("reference=default/odd"));
    assert_eq!(link.cluster.requests().writes(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_clean_ups_panic_is_in_that_objects_entry() {
    let (link, cleaned) = (Link::new(), Seen::new());
    link.add_overdue_pool(&key("blue"));
    link.add_overdue_pool(&key("red"));
    let note = cleaned.clone();
    let collector = link.collector_builder().on_deleted(move |key, _| {
        assert!(key.name() != "blue", "not blue");
        note.push(key);
        async {}
    });
    let report = collector.build().unwrap().round().await.unwrap();
    let errors = report.entries().iter().map(|entry| entry.error.as_ref());
    assert_eq!(
        Vec::from_iter(errors.map(|error| error.map(Error::to_string))),
        [Some("on_deleted panicked: not blue".to_owned()), None]
    );
    assert_eq!(report.count(Outcome::Deleted), 2);
    assert_eq!(cleaned.all(), [key("red")]);
}

#[tokio::test(start_paused = true)]
async fn a_clean_up_that_hangs_runs_again_in_the_next_round() {
    let (link, cleaned) = (Link::new(), Seen::new());
    link.add_overdue_pool(&key("blue"));
    let (note, hangs) = (cleaned.clone(), AtomicBool::new(true));
    let collector = link.collector_builder().on_deleted(move |key, _| {
        let (note, hangs) = (note.clone(), hangs.swap(false, Ordering::Relaxed));
        async move {
            if hangs {
                std::future::pending::<()>().await;
            }
            note.push(key);
        }
    });
    let _collector = collector.start().unwrap();
    sleep(AGES).await;
    assert_eq!(cleaned.all(), [key("blue")]);
}

#[tokio::test(start_paused = true)]
async fn an_observers_panic_stops_no_round() {
    let link = Link::new();
    link.add_pool(&key("blue"));
    let collector = link.collector_builder().on_round(|_| panic!("no thanks"));
    let _collector = collector.start().unwrap();
    sleep(4 * INTERVAL).await;
    link.assert_empty();
    assert!(crate::log::take().contains("on_round panicked: no thanks"));
}
