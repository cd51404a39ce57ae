//! Each incident's faults, replayed on the real drivers.

use tenure::backend::kv::Write;
use tenure::backend::memory::{Fault, KvStore, Verb};
use tenure::locks::{Collector, Outcome, Reason};
use tokio::time::timeout;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_failed_unlock_is_retried_while_the_lease_lives_on() {
    let store = KvStore::new();
    let ((a, link), (b, _)) = (client(&store, "a"), client(&store, "b"));
    let (held, other) = (
        a.lock("x", LONG).await.unwrap(),
        a.lock("y", LONG).await.unwrap(),
    );
    let waiter = queue_for(&b, "x").await;
    link.faults().inject(Verb::Delete, 5, Fault::Hang);
    drop(held);
    pass(45).await;
    assert!(!waiter.is_finished());
    drop(
        timeout(seconds(20), waiter)
            .await
            .unwrap()
            .unwrap()
            .unwrap(),
    );
    assert!(!other.is_lost());
}

#[tokio::test(start_paused = true)]
async fn a_failed_unlock_that_its_client_forgot_is_collected() {
    let store = KvStore::new();
    leak(&store, "locks/x").await;
    let waiter = queue_for(&client(&store, "b").0, "locks/x").await;
    pass(1000).await;
    assert!(!waiter.is_finished());
    let _collector = Collector::builder(store.connect(), "locks/")
        .start()
        .unwrap();
    drop(
        timeout(seconds(51), waiter)
            .await
            .unwrap()
            .unwrap()
            .unwrap(),
    );
}

#[tokio::test(start_paused = true)]
async fn a_break_spares_an_owner_that_has_locked_again() {
    let store = KvStore::new();
    let (key, lease) = leak(&store, "locks/x").await;
    let link = store.connect();
    let collector = Collector::builder(link.clone(), "locks/").build().unwrap();
    collector.round().await.unwrap();
    pass(50).await;
    link.faults()
        .inject(Verb::Delete, 1, Fault::Delay(seconds(2)));
    let relock = async {
        pass(1).await;
        write(&store, Write::Delete(key.clone().into())).await;
        write(
            &store,
            Write::Put(key.clone().into(), Vec::new(), Some(lease)),
        )
        .await;
    };
    let (report, ()) = tokio::join!(collector.round(), relock);
    assert_eq!(
        report.unwrap().outcome(&key),
        Some(Outcome::Kept(Reason::Changed))
    );
    let report = collector.round().await.unwrap();
    assert_eq!(report.outcome(&key), Some(Outcome::Kept(Reason::TooYoung)));
}

#[tokio::test(start_paused = true)]
async fn a_retried_unlock_spares_the_next_acquisition() {
    let lost_then_slow = [Fault::LoseReply, Fault::Delay(seconds(5))];
    for faults in [&lost_then_slow[..], &[Fault::LandLate(seconds(5))]] {
        let store = KvStore::new();
        let (a, link) = client(&store, "a");
        let first = a.lock("x", LONG).await.unwrap();
        faults
            .iter()
            .for_each(|fault| link.faults().inject(Verb::Delete, 1, *fault));
        drop(first);
        let mut second = a.lock("x", seconds(1)).await.unwrap();
        pass(30).await;
        assert_eq!(link.requests().count(Verb::Delete), 2);
        second.put("data", "a").await.unwrap();
    }
}
