//! Fenced reads and writes, and the signal for loss.

use std::time::Duration;

use tenure::backend::ErrorKind;
use tenure::backend::kv::Write;
use tenure::backend::memory::{Fault, KvStore, Verb};
use tenure::locks::{Batch, Error};
use tokio::time::{Instant, timeout};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_batch_lands_whole_or_not_at_all() {
    let store = KvStore::new();
    let mut held = client(&store, "a").0.lock("x", LONG).await.unwrap();
    held.write(Batch::new().create("one", "1").put("two", "2"))
        .await
        .unwrap();
    let clash = Batch::new().delete("two").create("one", "again");
    assert_eq!(held.write(clash).await, Err(Error::Exists));
    let twice = held
        .write(Batch::new().delete("two").put("two", "again"))
        .await;
    assert!(matches!(twice, Err(Error::Backend(error)) if error.kind() == ErrorKind::Invalid));
    assert_eq!(held.get("two").await, Ok(Some("2".into())));

    held.write(Batch::new().delete("two")).await.unwrap();
    assert_eq!(held.get("two").await, Ok(None));
    held.unlock().await.unwrap();
    pass(100).await;
    assert_eq!(keys(&store, ""), ["one"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_would_jam_the_lock_is_refused() {
    let store = KvStore::new();
    let mut held = client(&store, "a").0.lock("ids", LONG).await.unwrap();
    for key in ["ids/7", ""] {
        assert!(matches!(
            held.put(key, "web").await,
            Err(Error::BadName { .. })
        ));
    }
    assert!(matches!(held.get("").await, Err(Error::BadName { .. })));
    held.put("ids", "web").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_store_refuses_a_holder_that_has_not_heard_of_its_loss() {
    let store = KvStore::new();
    let ((a, link), (b, _)) = (client(&store, "a"), client(&store, "b"));
    link.faults().set_watch_lag(Duration::MAX);
    let mut paused = a.lock("x", LONG).await.unwrap();
    write(&store, Write::Delete(paused.key().into())).await;
    let mut next = b.lock("x", LONG).await.unwrap();
    next.put("data", "b").await.unwrap();

    assert!(!paused.is_lost());
    assert_eq!(paused.put("data", "a").await, Err(Error::Lost));
    assert!(paused.is_lost());
    assert_eq!(paused.unlock().await, Err(Error::Lost));
    assert_eq!(next.get("data").await, Ok(Some("b".into())));
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_ends_the_use_of_its_guard() {
    for cancelled in [false, true] {
        let store = KvStore::new();
        let (a, link) = client(&store, "a");
        let mut held = a.lock("x", LONG).await.unwrap();
        link.faults()
            .inject(Verb::Patch, 1, Fault::Reject(ErrorKind::Unavailable));
        assert!(held.put("id", "0").await.is_err());

        let fault = if cancelled {
            Fault::Delay
        } else {
            Fault::LandLate
        };
        link.faults().inject(Verb::Patch, 1, fault(seconds(5)));
        let first = timeout(seconds(1), held.put("id", "1")).await;
        assert!(matches!(first, Err(_) | Ok(Err(Error::Backend(_)))));
        assert_eq!(held.get("id").await, Err(Error::InDoubt));
        assert_eq!(held.put("id", "2").await, Err(Error::InDoubt));
        drop(held);

        let mut held = a.lock("x", LONG).await.unwrap();
        held.put("id", "2").await.unwrap();
        pass(10).await;
        assert_eq!(held.get("id").await, Ok(Some("2".into())));
    }
}

#[tokio::test(start_paused = true)]
async fn a_holder_hears_at_once_of_a_break_or_an_expiry() {
    let store = KvStore::new();
    let (a, _) = client(&store, "a");
    for expires in [false, true, true] {
        let held = a.lock("x", LONG).await.unwrap();
        assert!(timeout(seconds(101), held.lost()).await.is_err());
        match expires {
            true => store.expire(lease_of(&store, held.key())),
            false => write(&store, Write::Delete(held.key().into())).await,
        }
        timeout(Duration::from_millis(1), held.lost())
            .await
            .unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_is_cut_off_hears_before_the_lock_passes_on() {
    let store = KvStore::new();
    let ((a, link), (b, _)) = (client(&store, "a"), client(&store, "b"));
    link.faults().set_latency(seconds(2));
    let held = a.lock("x", LONG).await.unwrap();
    pass(30).await;
    link.faults().disconnect();
    let cut = Instant::now();
    let waiter = queue_for(&b, "x").await;
    held.lost().await;
    assert!(cut.elapsed() > seconds(14) && !waiter.is_finished());
    drop(waiter.await.unwrap().unwrap());

    link.faults().heal();
    drop(a.lock("x", seconds(20)).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_loses_no_lock() {
    let store = KvStore::new();
    let (a, link) = client(&store, "a");
    let mut held = a.lock("x", LONG).await.unwrap();
    link.faults().inject(Verb::Renew, 2, Fault::Hang);
    pass(60).await;
    link.faults().disconnect();
    pass(13).await;
    link.faults().heal();
    pass(60).await;
    held.put("data", "a").await.unwrap();
}
