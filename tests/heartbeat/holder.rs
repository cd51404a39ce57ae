use std::time::Duration;

use futures_util::future::join_all;
use tenure::backend::memory::{Fault, Verb};
use tenure::backend::{ErrorKind, Kind, Propagation};
use tenure::heartbeat::{self, Collector, Config, Error, HOLDER_LABEL, Holder, Outcome, Reason};
use tenure::{Key, Object, Resource};
use tokio::time::{Instant, sleep, timeout};

use crate::fixture::*;

#[tokio::test(start_paused = true)]
async fn holders_share_one_object_until_the_last_guard_goes() {
    let (link, blue) = (Link::new(), key("blue"));
    let _collector = link.collector_builder().start().unwrap();
    let (a, b) = (link.holder("a"), link.holder("b"));
    let (first, second) = tokio::join!(a.acquire(blue.clone()), b.acquire(blue.clone()));
    let (first, second) = (first.unwrap(), second.unwrap());
    assert_eq!((first.key(), first.uid()), (&blue, second.uid()));
    assert_eq!(first.object().key(), blue);

    drop(first);
    sleep(AGES).await;
    assert_eq!(link.uid(&blue), Some(second.uid()));
    assert_eq!((link.mark(&blue), link.targets()), (None, vec![blue]));

    drop(second);
    sleep(AGES).await;
    link.assert_empty();
}

#[tokio::test(start_paused = true)]
async fn callers_who_wait_together_share_their_requests() {
    let link = Link::new();
    let holder = link.holder("a");
    let twenty = || join_all((0..20).map(|_| holder.acquire(key("blue"))));
    let mut guards = twenty().await;
    assert_eq!(link.pools.requests().total(), 2, "a read and a create");
    guards.extend(twenty().await);
    assert_eq!(link.pools.requests().total(), 3, "and one read");
    assert!(guards.iter().all(Result::is_ok));
    guards.truncate(1);
    sleep(60 * MINUTE + SECOND).await;
    assert_eq!(link.pools.requests().total(), 3 + 12, "and one a check");
    assert_eq!(link.leases.requests().writes(), 1);
    assert_eq!(link.targets(), [key("blue")]);
}

#[tokio::test(start_paused = true)]
async fn a_name_without_a_namespace_takes_that_of_the_references() {
    let link = Link::new();
    let start = |link: &Link| {
        let leases = link.leases.clone().in_namespace("shop");
        let holder = Holder::builder(key("a"), link.pools.clone(), blank, leases, blank);
        holder.start().unwrap()
    };
    let doomed = link.connect();
    let left = start(&doomed).acquire(key("left")).await.unwrap();
    doomed.crash(left);

    let holder = start(&link);
    (link.leases.faults()).inject(Verb::Create, 1, Fault::LoseReply);
    let guard = holder.acquire(key("blue")).await.unwrap();
    sleep(MINUTE).await;
    assert_eq!(link.targets(), [key("blue")]);
    drop(guard);
    sleep(MINUTE).await;
    assert_eq!(link.targets(), []);
}

#[tokio::test(start_paused = true)]
async fn names_as_long_as_a_pods_work_and_stay_apart() {
    let (link, mut guards) = (Link::new(), Vec::new());
    let dotted = format!("{}.{}", "a".repeat(29), "b".repeat(40));
    let names = [63, 64, 252, 253].map(|length| "a".repeat(length));
    for name in names.iter().chain([&dotted]) {
        let selector = format!("{HOLDER_LABEL}={}", heartbeat::holder_label(name));
        let (me, own) = (
            Key::namespaced("default", name),
            link.leases.clone().with_labels(&selector),
        );
        let holder = Holder::builder(me, link.pools.clone(), blank, own, blank);
        guards.push(holder.start().unwrap().acquire(key("blue")).await.unwrap());
    }
    let leases = link.leases.direct().list().unwrap();
    assert_eq!(leases.len(), 5);
    for lease in leases {
        let label = lease.label(HOLDER_LABEL).unwrap();
        assert!(
            label.len() <= 63 && lease.name().len() <= 253 && !label.contains(".-"),
            "{label}"
        );
    }
    drop(guards);
    sleep(MINUTE).await;
    assert_eq!(link.targets(), []);
}

#[tokio::test(start_paused = true)]
async fn an_acquire_beats_a_delete_that_is_on_its_way() {
    let (link, blue) = (Link::new(), key("blue"));
    let uid = link.add_overdue_pool(&blue);
    let slow = link.connect();
    (slow.faults()).inject(Verb::Delete, 1, Fault::Delay(10 * SECOND));
    let (holder, (collector, cleaned)) = (link.holder("a"), cleaning(&slow));
    let (report, guard) = tokio::join!(collector.round(), async {
        sleep(SECOND).await;
        holder.acquire(blue.clone()).await.unwrap()
    });
    let changed = Outcome::Kept(Reason::Changed);
    assert_eq!(report.unwrap().outcome(&blue), Some(changed));
    assert_eq!((link.uid(&blue), guard.uid()), (Some(uid.clone()), uid));
    assert_eq!((link.mark(&blue), cleaned.all()), (None, vec![]));
}

#[tokio::test(start_paused = true)]
async fn an_acquire_that_loses_to_a_delete_makes_a_new_object() {
    let (link, blue) = (Link::new(), key("blue"));
    let old = link.add_overdue_pool(&blue);
    let slow = link.connect();
    (slow.faults()).inject(Verb::Delete, 1, Fault::Delay(10 * SECOND));
    (link.pools.faults()).inject(Verb::Patch, 1, Fault::Delay(20 * SECOND));
    let (holder, collector) = (link.holder("a"), slow.collector(Config::default()));
    let (report, guard) = tokio::join!(collector.round(), async {
        sleep(SECOND).await;
        holder.acquire(blue.clone()).await.unwrap()
    });
    assert_eq!(report.unwrap().outcome(&blue), Some(Outcome::Deleted));
    assert_ne!(guard.uid(), old);
    assert_eq!(link.uid(&blue), Some(guard.uid()));
}

#[tokio::test(start_paused = true)]
async fn an_acquire_waits_out_an_object_that_is_being_deleted() {
    let (link, blue) = (Link::new(), key("blue"));
    let old = link.add_pool(&blue);
    link.set_finalizers(&blue, &["example.com/drain"]);
    (link.pools.direct().delete(&blue, Propagation::Unspecified)).unwrap();
    let holder = link.holder("a");
    let (guard, ()) = tokio::join!(holder.acquire(blue.clone()), async {
        sleep(10 * MINUTE).await;
        link.set_finalizers(&blue, &[]);
    });
    let new = guard.unwrap().uid();
    assert_ne!(new, old);
    assert_eq!(link.uid(&blue), Some(new));
}

#[tokio::test(start_paused = true)]
async fn a_late_release_does_not_take_the_next_guards_reference() {
    let (link, blue) = (Link::new(), key("blue"));
    let _collector = link.connect().collector_builder().start().unwrap();
    let holder = link.holder("a");
    (link.leases.faults()).inject(Verb::Delete, 1, Fault::LandLate(MINUTE));
    drop(holder.acquire(blue.clone()).await.unwrap());
    let guard = holder.acquire(blue.clone()).await.unwrap();
    sleep(AGES).await;
    assert_eq!(link.leases.requests().count(Verb::Delete), 1);
    assert_eq!(link.uid(&blue), Some(guard.uid()));
    assert_eq!(link.targets(), [blue]);
}

#[tokio::test(start_paused = true)]
async fn a_reference_that_lands_after_its_cancellation_is_removed() {
    let link = Link::new();
    let holder = link.holder("a");
    (link.leases.faults()).inject(Verb::Create, 1, Fault::LandLate(MINUTE));
    assert!((timeout(SECOND / 10, holder.acquire(key("blue"))).await).is_err());
    sleep(2 * MINUTE).await;
    assert_eq!(link.leases.requests().count(Verb::Delete), 1);
    link.assert_empty();
}

#[tokio::test(start_paused = true)]
async fn a_restarted_holder_removes_its_own_leftovers_and_no_others() {
    let link = Link::new();
    let other = link.holder("b");
    let _theirs = other.acquire(key("green")).await.unwrap();
    let doomed = link.connect();
    let holder = doomed.holder("a");
    let blue = holder.acquire(key("blue")).await.unwrap();
    let red = holder.acquire(key("red")).await.unwrap();
    let uid = red.uid();
    doomed.crash((holder, blue, red));
    sleep(AGES).await;
    assert_eq!(link.targets(), ["blue", "green", "red"].map(key));

    let holder = link.holder("a");
    let red = holder.acquire(key("red")).await.unwrap();
    sleep(MINUTE).await;
    assert_eq!(red.uid(), uid);
    assert_eq!(link.targets(), ["green", "red"].map(key));
}

#[tokio::test(start_paused = true)]
async fn an_acquire_rides_out_every_passing_fault() {
    for fault in [
        Fault::LoseRequest,
        Fault::LoseReply,
        Fault::LandLate(5 * SECOND),
        Fault::Reject(ErrorKind::Unavailable),
        Fault::Throttle(MINUTE),
        Fault::Hang,
    ] {
        let link = Link::new();
        link.add_overdue_pool(&key("marked"));
        for verb in [Verb::Get, Verb::Create, Verb::Patch, Verb::Delete] {
            link.pools.faults().inject(verb, 2, fault);
            link.leases.faults().inject(verb, 2, fault);
        }
        let holder = link.holder("a");
        for pool in [key("marked"), key("absent")] {
            let guard = holder.acquire(pool.clone()).await.unwrap();
            assert_eq!(link.uid(&pool), Some(guard.uid()), "{fault:?}");
            assert_eq!(link.mark(&pool), None, "{fault:?}");
        }
        sleep(10 * MINUTE).await;
        assert_eq!(link.targets(), [], "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_acquire_waits_as_long_as_the_server_asks() {
    let (link, start) = (Link::new(), Instant::now());
    (link.faults()).inject(Verb::Create, 1, Fault::Throttle(5 * MINUTE));
    let _guard = link.holder("a").acquire(key("blue")).await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 300);
}

#[tokio::test(start_paused = true)]
async fn requests_in_flight_are_bounded() {
    let (link, start) = (Link::new(), Instant::now());
    link.faults().set_latency(SECOND);
    let config = Config::default().with_concurrency(4);
    let holder = link.holder_builder("a").config(config).start().unwrap();
    let guards = join_all((0..20).map(|pool| holder.acquire(key(pool)))).await;
    assert!(guards.iter().all(Result::is_ok));
    assert_eq!(start.elapsed().as_secs(), 20 * 3 / 4);
}

#[tokio::test(start_paused = true)]
async fn objects_of_one_name_in_two_namespaces_are_apart() {
    let link = Link::new();
    let quotas = (link.cluster).api::<Resource>(&Kind::namespaced("example.com/v1", "Quota"));
    let (me, leases) = (Key::namespaced("default", "a"), link.leases.clone());
    let holder = Holder::builder(me, quotas.clone(), blank, leases.clone(), blank);
    let holder = holder.start().unwrap();
    let collector = Collector::builder(quotas.clone(), leases, heartbeat::target);
    let _collector = collector.start().unwrap();
    let kept = holder.acquire(Key::namespaced("east", "x")).await.unwrap();
    drop(holder.acquire(Key::namespaced("west", "x")).await.unwrap());
    sleep(AGES).await;
    let left = quotas.direct().list().unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(Object::uid)), [kept.uid()]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_fails_waiters_and_finishes_releases() {
    let link = Link::new();
    link.faults().set_latency(2 * SECOND);
    let holder = link.holder("a");
    drop(holder.acquire(key("blue")).await.unwrap());
    let (waiter, ()) = tokio::join!(holder.acquire(key("red")), async {
        sleep(SECOND / 2).await;
        holder.shutdown().await;
    });
    assert_eq!(waiter.unwrap_err(), Error::ShutDown);
    assert_eq!(link.targets(), []);
    let later = holder.acquire(key("blue")).await;
    assert_eq!(later.unwrap_err(), Error::ShutDown);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_gives_up_on_a_dead_server() {
    let link = Link::new();
    let holder = link.holder("a");
    let guard = holder.acquire(key("blue")).await.unwrap();
    link.crash(guard);
    let start = Instant::now();
    holder.shutdown().await;
    assert_eq!(start.elapsed(), Duration::from_secs(30));
}

#[tokio::test(start_paused = true)]
async fn a_guard_outlives_its_holder_and_then_the_task_ends() {
    let (link, blue) = (Link::new(), key("blue"));
    let _collector = link.connect().collector_builder().start().unwrap();
    let holder = link.holder("a");
    let guard = holder.acquire(blue.clone()).await.unwrap();
    holder.shutdown().await;
    drop(holder);
    sleep(AGES).await;
    assert_eq!(link.uid(&blue), Some(guard.uid()));

    drop(guard);
    sleep(MINUTE).await;
    let requests = link.cluster.requests();
    sleep(AGES).await;
    assert_eq!(link.cluster.requests(), requests);
    link.assert_empty();
}
