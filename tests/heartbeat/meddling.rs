//! Someone else deletes or edits what a live holder relies on.

use std::time::Duration;

use tenure::backend::memory::{Fault, Verb};
use tenure::backend::{ErrorKind, Patch, Propagation};
use tenure::heartbeat::{Config, Guard, HOLDER_LABEL, Health, Holder};
use tenure::{Object, Resource};
use tokio::time::{Instant, sleep, timeout};

use crate::fixture::*;

const CHECK: Duration = Duration::from_mins(5);

/// A holder on a connection of its own, whose cache has seen its reference.
async fn holding(link: &Link) -> (Link, Holder<Resource>, Guard<Resource>) {
    let process = link.connect();
    let holder = process.holder("a");
    let guard = holder.acquire(key("blue")).await.unwrap();
    sleep(SECOND).await;
    (process, holder, guard)
}

fn delete_leases(link: &Link) {
    let leases = link.leases.direct();
    for lease in leases.list().unwrap() {
        leases
            .delete(&lease.key(), Propagation::Unspecified)
            .unwrap();
    }
}

fn delete_pool(link: &Link) {
    (link
        .pools
        .direct()
        .delete(&key("blue"), Propagation::Unspecified))
    .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_deleted_reference_is_written_again_and_no_guard_is_given_until_then() {
    let link = Link::new();
    let _collector = link.collector_builder().start().unwrap();
    let (process, holder, guard) = holding(&link).await;
    (process.leases.faults()).inject(Verb::Create, 1, Fault::Delay(10 * SECOND));
    delete_leases(&link);
    sleep(SECOND / 100).await;
    drop(holder.acquire(key("blue")).await.unwrap());
    assert_eq!(link.targets(), [key("blue")]);

    sleep(AGES).await;
    assert_eq!(link.uid(&key("blue")), Some(guard.uid()));
    assert_eq!(guard.health(), Health::Confirmed);
    drop(guard);
    sleep(AGES).await;
    link.assert_empty();
}

#[tokio::test(start_paused = true)]
async fn a_reference_that_loses_its_label_or_its_target_gets_them_back() {
    for edit in [
        Patch::default().label(HOLDER_LABEL, None),
        Patch::default().annotation("tenure.dev/holds", None),
        Patch::default().annotation("tenure.dev/holds", Some("red")),
    ] {
        let mut link = Link::new();
        let all = link.leases.direct();
        link.leases = link.leases.with_labels(&format!("{HOLDER_LABEL}=a"));
        let _guard = link.holder("a").acquire(key("blue")).await.unwrap();
        sleep(SECOND).await;
        all.patch(&all.list().unwrap()[0].key(), &edit).unwrap();
        sleep(2 * SECOND).await;
        assert_eq!(link.targets(), [key("blue")], "{edit:?}");
        assert_eq!(all.list().unwrap()[0].label(HOLDER_LABEL), Some("a"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_watch_only_delays_the_repair_whatever_the_timeout() {
    for limit in [10 * SECOND, TIMEOUT] {
        let (link, config) = (Link::new(), Config::default().with_timeout(limit));
        let config = config.with_interval(limit / 10);
        let _collector = link
            .connect()
            .collector_builder()
            .config(config.clone())
            .start()
            .unwrap();
        link.faults().set_watch_lag(Duration::MAX);
        link.faults().inject(Verb::List, usize::MAX, Fault::Hang);
        let holder = link.holder_builder("a").config(config).start().unwrap();
        let guard = holder.acquire(key("blue")).await.unwrap();
        delete_leases(&link);
        sleep(5 * limit).await;
        assert_eq!(link.uid(&key("blue")), Some(guard.uid()));
        assert_eq!(link.targets(), [key("blue")]);
    }
}

#[tokio::test(start_paused = true)]
async fn guards_learn_that_the_reference_cannot_be_written_and_what_came_of_it() {
    for (outage, health) in [(MINUTE, Health::Confirmed), (AGES, Health::Lost)] {
        let link = Link::new();
        let _collector = link.collector_builder().start().unwrap();
        let (process, holder, guard) = holding(&link).await;
        let refusal = Fault::Reject(ErrorKind::Forbidden);
        process
            .leases
            .faults()
            .inject(Verb::Create, usize::MAX, refusal);
        delete_leases(&link);
        let warned = timeout(SECOND, guard.health_changed(Health::Confirmed)).await;
        assert_eq!(warned, Ok(Health::InDoubt));
        let error = holder.acquire(key("blue")).await.unwrap_err();
        assert_eq!(backend_error(&error), ErrorKind::Forbidden);

        sleep(outage).await;
        process.faults().heal();
        assert_eq!(guard.health_changed(Health::InDoubt).await, health);
    }
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_is_cut_off_doubts_and_then_confirms_without_a_write() {
    let link = Link::new();
    let (process, _holder, guard) = holding(&link).await;
    let writes = process.cluster.requests().writes();
    process.faults().disconnect();
    sleep(CHECK).await;
    assert_eq!(guard.health(), Health::InDoubt);
    process.faults().heal();
    sleep(MINUTE).await;
    assert_eq!(guard.health(), Health::Confirmed);
    assert_eq!(process.cluster.requests().writes(), writes);
}

/// As Kubernetes does with the dependents of a Pod that is gone, while its process runs on.
#[tokio::test(start_paused = true)]
async fn a_reference_that_is_deleted_again_and_again_is_written_ever_more_slowly() {
    let link = Link::new();
    let _collector = link.collector_builder().start().unwrap();
    let (process, _holder, guard) = holding(&link).await;
    let start = Instant::now();
    while start.elapsed() < 2 * TIMEOUT {
        delete_leases(&link);
        sleep(SECOND / 2).await;
    }
    assert_eq!(link.uid(&key("blue")), Some(guard.uid()));
    let creates = process.leases.requests().count(Verb::Create);
    assert!((100..300).contains(&creates), "{creates} in an hour");
}

#[tokio::test(start_paused = true)]
async fn guards_learn_that_each_new_reference_goes_before_it_is_of_use() {
    let link = Link::new();
    let (process, _holder, guard) = holding(&link).await;
    process.pools.faults().set_latency(2 * SECOND);
    for _ in 0..60 {
        delete_leases(&link);
        sleep(SECOND / 2).await;
    }
    assert_eq!(guard.health(), Health::InDoubt);
    sleep(MINUTE).await;
    assert_eq!(guard.health(), Health::Confirmed);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_object_is_made_again_past_a_failed_create_and_its_guard_is_lost() {
    for fault in [Fault::LoseRequest, Fault::Reject(ErrorKind::Forbidden)] {
        let link = Link::new();
        let (process, holder, old) = holding(&link).await;
        process.pools.faults().inject(Verb::Create, 1, fault);
        delete_pool(&link);
        sleep(CHECK + MINUTE).await;
        assert_eq!(old.health(), Health::Lost);
        let made = link.uid(&key("blue")).unwrap();

        let new = holder.acquire(key("blue")).await.unwrap();
        assert_eq!((new.uid(), new.health()), (made, Health::Confirmed));
        assert_eq!(old.health(), Health::Lost);
        drop((old, new));
        sleep(MINUTE).await;
        assert_eq!(link.targets(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn an_acquire_never_returns_a_guard_to_what_was_deleted_before_it() {
    let replace = |link: &Link| {
        delete_pool(link);
        link.add_pool(&key("blue"));
    };
    let finalize = |link: &Link| {
        link.set_finalizers(&key("blue"), &["example.com/drain"]);
        delete_pool(link);
    };
    for meddle in [delete_pool, replace, finalize] {
        let link = Link::new();
        let (_, holder, old) = holding(&link).await;
        meddle(&link);
        let (new, ()) = tokio::join!(holder.acquire(key("blue")), async {
            sleep(SECOND).await;
            assert_eq!(old.health(), Health::Lost);
            link.set_finalizers(&key("blue"), &[]);
        });
        let new = new.unwrap();
        assert_ne!(new.uid(), old.uid());
        assert_eq!(link.uid(&key("blue")), Some(new.uid()));
    }
}
