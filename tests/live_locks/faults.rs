//! Lost unlocks, broken locks, expiry, restarts and compaction.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tenure::backend::kv::{Entry, LeaseId, Reply, Revision, Store, Txn};
use tenure::backend::{self, ErrorKind, etcd};
use tenure::locks::{Collector, Config, Error, Locker};
use tenure_testbed::{Etcd, Process, eventually};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::support::*;

/// A real etcd whose watches are opened only when the test says so, as in a paused process.
#[derive(Clone)]
struct Gated {
    etcd: etcd::Etcd,
    watches: Arc<Semaphore>,
    asked: Arc<AtomicUsize>,
    compacted: Arc<AtomicUsize>,
}

impl Gated {
    async fn connect(url: &str) -> Self {
        Self {
            etcd: connect(url).await,
            watches: Arc::new(Semaphore::new(0)),
            asked: Arc::default(),
            compacted: Arc::default(),
        }
    }
}

impl Store for Gated {
    async fn deleted(&self, key: &[u8], seen: Revision) -> Result<(), backend::Error> {
        self.asked.fetch_add(1, Ordering::SeqCst);
        self.watches.acquire().await.unwrap().forget();
        let result = self.etcd.deleted(key, seen).await;
        if result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Expired)
        {
            self.compacted.fetch_add(1, Ordering::SeqCst);
        }
        result
    }

    async fn txn(&self, txn: Txn) -> Result<Reply, backend::Error> {
        self.etcd.txn(txn).await
    }

    async fn list(&self, prefix: &[u8]) -> Result<Vec<Entry>, backend::Error> {
        self.etcd.list(prefix).await
    }

    async fn grant(&self, ttl: Duration) -> Result<LeaseId, backend::Error> {
        self.etcd.grant(ttl).await
    }

    async fn renew(&self, lease: LeaseId) -> Result<(), backend::Error> {
        self.etcd.renew(lease).await
    }

    async fn revoke(&self, lease: LeaseId) -> Result<(), backend::Error> {
        self.etcd.revoke(lease).await
    }

    async fn leased_keys(&self, lease: LeaseId) -> Result<Vec<Vec<u8>>, backend::Error> {
        self.etcd.leased_keys(lease).await
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn an_unlock_is_lost_while_the_lease_lives_and_the_waiter_gets_the_lock() {
    let server = Etcd::start().await;
    let (proxy, store) = (server.proxy(), connect(&server.url()).await);
    let a = locker(&proxy.url(), "a", patient()).await;
    let (held, mut other) = (
        a.lock("x", LONG).await.unwrap(),
        a.lock("y", LONG).await.unwrap(),
    );
    let waiter = queue_for(&locker(&server.url(), "b", patient()).await, "x", &store).await;

    proxy.black_hole();
    assert!(timeout(seconds(1), held.unlock()).await.is_err());
    proxy.cut();
    let connections = proxy.connections();
    eventually("it has tried again", async || {
        proxy.connections() > connections + 2
    })
    .await;
    assert_eq!(keys(&store, "x/").await.len(), 2);

    proxy.restore();
    waiter
        .await
        .unwrap()
        .unwrap()
        .put("data", "b")
        .await
        .unwrap();
    other.put("more", "the lease lives on").await.unwrap();
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_paused_holders_write_is_refused_after_its_lock_was_broken() {
    let server = Etcd::start().await;
    let (gated, store) = (
        Gated::connect(&server.url()).await,
        connect(&server.url()).await,
    );
    let a = Locker::builder(gated, "a")
        .config(patient())
        .start()
        .unwrap();
    let mut paused = a.lock("locks/x", LONG).await.unwrap();
    assert_eq!(paused.get("id").await, Ok(None));

    let config = Config::default().with_max_hold(seconds(1));
    let collector = Collector::builder(store.clone(), "locks/")
        .config(config)
        .start()
        .unwrap();
    queue_reaches(&store, "locks/x", 0).await;
    collector.shutdown().await;
    let b = locker(&server.url(), "b", patient()).await;
    let mut next = b.lock("locks/x", LONG).await.unwrap();
    next.put("id", "2").await.unwrap();

    assert!(!paused.is_lost() && paused.token() < next.token());
    assert_eq!(paused.put("id", "1").await, Err(Error::Lost));
    assert_eq!(next.get("id").await, Ok(Some("2".into())));
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn we_and_etcdctl_exclude_each_other() {
    let server = Etcd::start().await;
    let store = connect(&server.url()).await;
    let ours = locker(&server.url(), "ours", patient()).await;
    let held = ours.lock("x", LONG).await.unwrap();
    let mut theirs = Process::spawn(server.etcdctl().args(["lock", "x"]));
    queue_reaches(&store, "x", 2).await;
    assert!(timeout(seconds(1), theirs.next_line()).await.is_err());

    held.unlock().await.unwrap();
    let key = timeout(LONG, theirs.next_line()).await.unwrap().unwrap();
    assert_eq!(keys(&store, "x/").await, [key]);
    let mut waiter = queue_for(&ours, "x", &store).await;
    assert!(timeout(seconds(1), &mut waiter).await.is_err());
    theirs.signal("INT");
    waiter.await.unwrap().unwrap().unlock().await.unwrap();
    assert_eq!(keys(&store, "").await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_lease_expires_under_a_holder_and_a_waiter() {
    let server = Etcd::start().await;
    let (proxy, store) = (server.proxy(), connect(&server.url()).await);
    let a = locker(&proxy.url(), "a", Config::default().with_lease(seconds(4))).await;
    let b = locker(&server.url(), "b", patient()).await;
    let mut held_by_a = a.lock("x", LONG).await.unwrap();
    let held_by_b = b.lock("y", LONG).await.unwrap();
    let (b_waits, a_waits) = (
        queue_for(&b, "x", &store).await,
        queue_for(&a, "y", &store).await,
    );
    assert!(
        timeout(seconds(6), held_by_a.lost()).await.is_err(),
        "the lease is renewed"
    );

    proxy.cut();
    let _next = b_waits.await.unwrap().unwrap();
    timeout(LONG, held_by_a.lost()).await.unwrap();
    assert_eq!(held_by_a.put("data", "a").await, Err(Error::Lost));
    queue_reaches(&store, "y", 1).await;

    proxy.restore();
    queue_reaches(&store, "y", 2).await;
    assert!(!a_waits.is_finished());
    drop(held_by_b);
    a_waits
        .await
        .unwrap()
        .unwrap()
        .put("data", "a")
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn etcd_restarts_under_holders_and_waiters() {
    let mut server = Etcd::start().await;
    let (url, store) = (server.url(), connect(&server.url()).await);
    let (a, b) = (
        locker(&url, "a", patient()).await,
        locker(&url, "b", patient()).await,
    );
    let (mut kept, dropped) = (
        a.lock("x", LONG).await.unwrap(),
        a.lock("y", LONG).await.unwrap(),
    );
    let (for_kept, for_dropped) = (
        queue_for(&b, "x", &store).await,
        queue_for(&b, "y", &store).await,
    );

    server.stop();
    drop(dropped);
    let is_refused =
        |error| matches!(error, Error::Backend(error) if error.kind() == ErrorKind::Unavailable);
    eventually("its connection is refused", async || {
        kept.get("data").await.is_err_and(is_refused)
    })
    .await;
    // This write was never sent, so it leaves the guard usable.
    assert!(kept.put("data", "early").await.is_err_and(is_refused));
    server.restart().await;
    for_dropped.await.unwrap().unwrap().unlock().await.unwrap();
    eventually("it has reconnected", async || {
        kept.get("data").await.is_ok()
    })
    .await;
    kept.put("data", "a").await.unwrap();
    assert!(!for_kept.is_finished());
    kept.unlock().await.unwrap();
    for_kept.await.unwrap().unwrap().unlock().await.unwrap();
    assert_eq!(keys(&store, "").await, ["data"]);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn an_unlock_gets_past_a_connection_that_has_silently_died() {
    let server = Etcd::start().await;
    let (proxy, store) = (server.proxy(), connect(&server.url()).await);
    let a = locker(&proxy.url(), "a", patient()).await;
    let held = a.lock("x", LONG).await.unwrap();
    proxy.silence_connections();
    timeout(LONG, held.unlock()).await.unwrap().unwrap();
    assert_eq!(keys(&store, "").await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_waiters_watch_is_compacted_away() {
    let server = Etcd::start().await;
    let gated = Gated::connect(&server.url()).await;
    let held = locker(&server.url(), "a", patient())
        .await
        .lock("x", LONG)
        .await
        .unwrap();
    let b = Locker::builder(gated.clone(), "b")
        .config(patient())
        .start()
        .unwrap();
    let waiter = tokio::spawn(async move { b.lock("x", LONG).await });
    eventually("it asks for a watch", async || {
        gated.asked.load(Ordering::SeqCst) == 1
    })
    .await;

    held.unlock().await.unwrap();
    server.compact().await;
    gated.watches.add_permits(1);
    waiter
        .await
        .unwrap()
        .unwrap()
        .put("data", "b")
        .await
        .unwrap();
    assert_eq!(gated.compacted.load(Ordering::SeqCst), 1);
}
