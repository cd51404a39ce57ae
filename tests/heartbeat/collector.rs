use std::time::Duration;

use tenure::backend::memory::{Fault, Verb};
use tenure::backend::{ErrorKind, Kind, Propagation};
use tenure::heartbeat::{self, Collector, Config, Error, Outcome, Reason};
use tenure::{Clock, Key, Object, Resource};
use tokio::time::{Instant, sleep, timeout};

use crate::fixture::*;

/// A pool in each condition, named after it.
fn one_of_each() -> Link {
    let link = Link::new();
    for name in ["deleting", "overdue", "reprieved"] {
        link.add_overdue_pool(&key(name));
    }
    for name in ["unused", "used", "young"] {
        link.add_pool(&key(name));
    }
    link.set_mark(&key("young"), &link.cluster.clock().now().to_string());
    link.add_lease("first", &key("used"));
    link.add_lease("second", &key("reprieved"));
    link.add_lease("dangling", &key("absent"));
    link.set_finalizers(&key("deleting"), &["example.com/drain"]);
    let pools = link.pools.direct();
    (pools.delete(&key("deleting"), Propagation::Unspecified)).unwrap();
    link
}

fn overdue(count: usize) -> Link {
    let link = Link::new();
    for pool in 0..count {
        link.add_overdue_pool(&key(pool));
    }
    link
}

#[tokio::test(start_paused = true)]
async fn a_report_says_what_became_of_each_object_and_why() {
    let link = one_of_each();
    let uid = link.uid(&key("overdue"));
    let report = link.collector(Config::default()).round().await.unwrap();
    let entries = report.entries().iter();
    assert_eq!(
        Vec::from_iter(entries.map(|entry| (entry.key.name(), entry.outcome))),
        [
            ("deleting", Outcome::Kept(Reason::Deleting)),
            ("overdue", Outcome::Deleted),
            ("reprieved", Outcome::Kept(Reason::Referenced)),
            ("unused", Outcome::Kept(Reason::Marked)),
            ("used", Outcome::Kept(Reason::Referenced)),
            ("young", Outcome::Kept(Reason::MarkTooYoung)),
        ]
    );
    assert_eq!(Some(report.entries()[1].uid.clone()), uid);
    assert_eq!(report.outcome(&key("absent")), None);
    assert_eq!(
        report.to_string(),
        "6 objects: 1 deleted, 2 referenced, 1 marked, 1 mark-too-young, 1 deleting"
    );
    assert_eq!(link.uid(&key("overdue")), None);
    assert_eq!(link.mark(&key("reprieved")), None);
    assert!(link.mark(&key("unused")).is_some());
    assert_eq!(link.cluster.requests().writes(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_reports_and_writes_nothing() {
    let link = one_of_each();
    let collector = link.collector(Config::default().with_dry_run(true));
    assert_eq!(
        collector.round().await.unwrap().to_string(),
        "6 objects: 1 would-delete, 2 referenced, 1 would-mark, 1 mark-too-young, 1 deleting"
    );
    assert_eq!(link.cluster.requests().writes(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_object_gets_the_whole_timeout_after_each_use() {
    let (link, blue) = (Link::new(), key("blue"));
    link.add_pool(&blue);
    let collector = link.collector(Config::default());
    let round = async || collector.round().await.unwrap().outcome(&blue).unwrap();
    assert_eq!(round().await, Outcome::Kept(Reason::Marked));
    sleep(TIMEOUT).await;
    drop(link.holder("a").acquire(blue.clone()).await.unwrap());
    sleep(SECOND).await;

    assert_eq!(round().await, Outcome::Kept(Reason::Marked));
    sleep(TIMEOUT).await;
    assert_eq!(round().await, Outcome::Kept(Reason::MarkTooYoung));
    sleep(Duration::from_millis(1)).await;
    assert_eq!(round().await, Outcome::Deleted);
}

#[tokio::test(start_paused = true)]
async fn requests_follow_the_pages_and_the_garbage() {
    let link = overdue(100);
    (0..970).for_each(|lease| link.add_lease(&format!("lease-{lease}"), &key(lease % 97)));
    let collector = link.collector(Config::default().with_page_size(50));
    collector.round().await.unwrap();
    let before = link.cluster.requests();
    assert_eq!(before.count(Verb::Delete), 3);
    assert_eq!(before.total(), (2 + 20) + 97 + 3);

    collector.round().await.unwrap();
    assert_eq!(link.cluster.requests().total() - before.total(), 2 + 20);
}

#[tokio::test(start_paused = true)]
async fn a_reference_in_any_source_keeps_an_object() {
    let link = overdue(4);
    link.add_lease("first", &key(0));
    let slices = (link.cluster).api::<Json>(&Kind::cluster("example.com/v1", "Slice"));
    let slice = Json::new(&key("slice"), serde_json::json!({"pools": [1, 2]}));
    slices.direct().create(&slice).unwrap();
    let listed =
        |slice: &Json| Vec::from_iter(slice.body["pools"].as_array().unwrap().iter().map(key));
    let collector = link.collector_builder().references(slices, listed);
    collector.build().unwrap().round().await.unwrap();
    assert_eq!(link.pool_keys(), [0, 1, 2].map(key));
}

#[tokio::test(start_paused = true)]
async fn objects_outside_the_selector_are_left_alone() {
    let link = overdue(1);
    let mut ours = Resource::new(&key("ours"), ());
    ours.metadata.labels.insert("shared".into(), "yes".into());
    link.pools.direct().create(&ours).unwrap();
    let selected = link.pools.clone().with_labels("shared");
    let collector = Collector::builder(selected, link.leases.clone(), heartbeat::target);
    let _collector = collector.start().unwrap();
    sleep(AGES).await;
    assert_eq!(link.pool_keys(), [key(0)]);
}

#[tokio::test(start_paused = true)]
async fn deletes_keep_to_the_rate_limit_across_rounds_and_hold_up_no_mark() {
    let (link, start) = (overdue(5), Instant::now());
    link.add_pool(&key("unused"));
    let writes = Seen::new();
    let note = writes.clone();
    link.cluster.on_change(move |change| {
        if change.after::<Resource>().is_none() || change.key().name() == "unused" {
            note.push(start.elapsed().as_secs());
        }
    });
    let collector = link.collector(Config::default().with_rate_limit(2, MINUTE));
    collector.round().await.unwrap();
    for pool in 5..7 {
        link.add_overdue_pool(&key(pool));
    }
    collector.round().await.unwrap();
    assert_eq!(writes.all(), [0, 0, 0, 60, 60, 120, 120, 180]);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_comes_into_use_while_its_delete_waits_stays() {
    let link = overdue(4);
    let collector = link.collector(Config::default().with_rate_limit(1, MINUTE));
    let (report, ()) = tokio::join!(collector.round(), async {
        for (pool, pause) in [(1, MINUTE - SECOND), (3, MINUTE)] {
            sleep(pause).await;
            link.add_lease(&format!("late-{pool}"), &key(pool));
        }
    });
    assert_eq!(
        report.unwrap().to_string(),
        "4 objects: 2 deleted, 2 referenced"
    );
    assert_eq!(link.pool_keys(), [1, 3].map(key));
    assert_eq!(link.mark(&key(1)), None);
}

#[tokio::test(start_paused = true)]
async fn deletes_stop_if_the_references_cannot_be_read_again() {
    let link = overdue(3);
    (link.leases.faults()).inject(Verb::List, 1, Fault::Delay(Duration::ZERO));
    link.leases.faults().inject(Verb::List, 1, Fault::LoseReply);
    let collector = link.collector(Config::default().with_rate_limit(1, MINUTE));
    let report = collector.round().await.unwrap();
    assert_eq!(report.to_string(), "3 objects: 1 deleted, 2 failed");
    backend_error(report.entries()[2].error.as_ref().unwrap());
    assert_eq!(link.pool_keys(), [1, 2].map(key));
}

#[tokio::test(start_paused = true)]
async fn reading_again_takes_at_most_half_of_a_long_round() {
    let (link, start) = (overdue(60), Instant::now());
    link.leases.faults().set_latency(10 * SECOND);
    link.pools.faults().set_latency(SECOND);
    let collector = link.collector(Config::default().with_concurrency(1));
    assert_eq!(collector.round().await.unwrap().count(Outcome::Deleted), 60);
    assert_eq!(link.leases.requests().count(Verb::List), 6);
    assert_eq!(start.elapsed().as_secs(), 1 + 60 + 6 * 10);
}

#[tokio::test(start_paused = true)]
async fn optional_sources_count_while_they_are_served_and_one_must_be() {
    let (link, slice_kind) = (overdue(2), Kind::cluster("example.com/v1", "Slice"));
    let slices = link.cluster.api::<Resource>(&slice_kind);
    let collector = link
        .collector_builder()
        .references(slices.clone(), |it| [it.key()]);
    let collector = collector.optional_sources().build().unwrap();
    link.cluster.remove_kind(&lease_kind());
    link.cluster.remove_kind(&slice_kind);
    let error = collector.round().await.unwrap_err();
    assert_eq!(backend_error(&error), ErrorKind::NotServed);

    link.cluster.add_kind(&slice_kind);
    slices.direct().create(&Resource::new(&key(0), ())).unwrap();
    (link.leases.faults()).inject(Verb::List, 1, Fault::Reject(ErrorKind::Forbidden));
    collector.round().await.unwrap_err();
    assert_eq!(link.pool_keys(), [0, 1].map(key));
    collector.round().await.unwrap();
    assert_eq!(link.pool_keys(), [key(0)]);
}

#[tokio::test(start_paused = true)]
async fn writes_in_flight_are_bounded() {
    let (link, start) = (overdue(20), Instant::now());
    link.pools.faults().set_latency(SECOND);
    let collector = link.collector(Config::default().with_concurrency(4));
    assert_eq!(collector.round().await.unwrap().count(Outcome::Deleted), 20);
    assert_eq!(start.elapsed().as_secs(), 1 + 20 / 4);
}

#[tokio::test(start_paused = true)]
async fn of_two_replicas_one_deletes_and_the_other_finds_it_gone() {
    let link = overdue(1);
    let slow = link.connect();
    slow.faults().inject(Verb::Delete, 1, Fault::Delay(SECOND));
    let [first, second] = [&link, &slow].map(|link| link.collector(Config::default()));
    let (first, second) = tokio::join!(first.round(), second.round());
    assert_eq!(first.unwrap().to_string(), "1 object: 1 deleted");
    assert_eq!(second.unwrap().to_string(), "1 object: 1 gone");
}

#[tokio::test(start_paused = true)]
async fn replicas_whose_clocks_disagree_keep_what_is_held_and_collect_the_rest() {
    let link = Link::new();
    let (now, day) = (link.cluster.clock().now(), Duration::from_hours(24));
    let guard = link.holder("a").acquire(key("held")).await.unwrap();
    link.add_pool(&key("unused"));
    let _replicas = [now - day, now + day].map(|time| {
        let skewed = link.cluster.connect().with_clock(Clock::starting_at(time));
        Link::over(skewed).collector_builder().start().unwrap()
    });
    sleep(AGES).await;
    assert_eq!(link.pool_keys(), [key("held")]);
    assert_eq!(link.uid(&key("held")), Some(guard.uid()));
}

#[tokio::test(start_paused = true)]
async fn rounds_start_at_once_follow_the_interval_and_end_with_the_handle() {
    let (link, start, rounds) = (Link::new(), Instant::now(), Seen::new());
    let note = rounds.clone();
    let collector = link.collector_builder();
    let collector = collector.on_round(move |_| note.push(start.elapsed()));
    let collector = collector.start().unwrap();
    sleep(2 * INTERVAL + SECOND).await;
    drop(collector);
    sleep(AGES).await;
    assert_eq!(rounds.all(), [0, 1, 2].map(|round| round * INTERVAL));
}

#[tokio::test(start_paused = true)]
async fn a_clean_up_runs_once_its_delete_is_known_to_have_landed() {
    for (fault, rounds_until_known) in [
        (Fault::Delay(SECOND), 1),
        (Fault::LoseReply, 2),
        (Fault::LandLate(SECOND), 2),
        (Fault::LoseRequest, 2),
    ] {
        let (link, blue) = (Link::new(), key("blue"));
        let uid = link.add_overdue_pool(&blue);
        link.faults().inject(Verb::Delete, 1, fault);
        let (collector, cleaned) = cleaning(&link);
        for round in 1..=3 {
            collector.round().await.unwrap();
            let due = (round >= rounds_until_known).then(|| (blue.clone(), uid.clone()));
            assert_eq!(cleaned.all(), Vec::from_iter(due), "{fault:?}");
            sleep(MINUTE).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_round_cancelled_at_any_moment_loses_no_clean_up() {
    for millis in (0..60).step_by(3) {
        let (link, cleaned) = (overdue(3), Seen::<Key>::new());
        link.faults().set_latency(Duration::from_millis(10));
        let note = cleaned.clone();
        let collector = link.collector_builder().on_deleted(move |key, _| {
            let note = note.clone();
            async move {
                sleep(Duration::from_millis(10)).await;
                note.push(key);
            }
        });
        let config = Config::default().with_concurrency(2);
        let collector = collector.config(config).build().unwrap();
        let cancelled = timeout(Duration::from_millis(millis), collector.round()).await;
        assert!(cancelled.is_err());
        collector.round().await.unwrap();
        let mut cleaned = cleaned.all();
        cleaned.sort();
        assert_eq!(cleaned, [0, 1, 2].map(key), "cancelled at {millis} ms");
        link.assert_empty();
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_the_write_in_flight_and_not_for_the_rate_limit() {
    let (link, start, cleaned) = (overdue(3), Instant::now(), Seen::new());
    (link.faults()).inject(Verb::Delete, 1, Fault::Delay(5 * SECOND));
    let note = cleaned.clone();
    let collector = link.collector_builder().on_deleted(move |key, _| {
        note.push(key);
        async {}
    });
    let config = Config::default().with_rate_limit(1, MINUTE);
    let collector = collector.config(config).start().unwrap();
    sleep(SECOND).await;
    collector.shutdown().await;
    assert_eq!((start.elapsed(), cleaned.all()), (5 * SECOND, vec![key(0)]));
    assert_eq!(collector.round().await.unwrap_err(), Error::ShutDown);
    sleep(AGES).await;
    assert_eq!(link.pool_keys(), [1, 2].map(key));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_does_not_wait_for_a_list() {
    let (link, start) = (overdue(1), Instant::now());
    link.leases.faults().inject(Verb::List, 1, Fault::Hang);
    let collector = link.collector_builder().start().unwrap();
    sleep(SECOND).await;
    collector.shutdown().await;
    assert_eq!((start.elapsed(), link.pool_keys()), (SECOND, vec![key(0)]));
}

#[tokio::test(start_paused = true)]
async fn a_delete_leaves_finalizers_to_their_owner() {
    let link = overdue(1);
    link.set_finalizers(&key(0), &["example.com/drain"]);
    let _collector = link.collector_builder().start().unwrap();
    sleep(AGES).await;
    let pool = link.pools.direct().get(&key(0)).unwrap().unwrap();
    assert!(pool.is_deleting());
    assert_eq!(pool.finalizers(), ["example.com/drain"]);
    assert_eq!(link.cluster.requests().writes(), 1);
}
