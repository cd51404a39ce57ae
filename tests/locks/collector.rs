//! Breaking stale locks, and the stored format.

use std::sync::{Arc, Mutex};

use serde::Deserialize;
use tenure::backend::kv::{self, LeaseId, Revision, Store, Write};
use tenure::backend::memory::{Fault, KvStore, Verb};
use tenure::backend::{self, ErrorKind};
use tenure::locks::{Collector, Config, Error, Outcome, Reason};

use crate::support::*;

fn collector(store: &KvStore, prefix: &str) -> Collector<KvStore> {
    Collector::builder(store.clone(), prefix).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_owner_gets_twice_the_lease_from_when_it_is_first_seen_owning() {
    let store = KvStore::new();
    let (stale, lease) = leak(&store, "locks/x").await;
    let waiter = queue_for(&client(&store, "node-2").0, "locks/x").await;
    pass(500).await;
    let collector = collector(&store, "locks/");
    for pause in [49, 1] {
        let report = collector.round().await.unwrap();
        assert_eq!(report.to_string(), "2 keys: 1 too-young, 1 waiting");
        pass(pause).await;
    }
    let report = collector.round().await.unwrap();
    assert_eq!(report.outcome(&stale), Some(Outcome::Deleted));
    let entry = &report.entries()[0];
    assert_eq!(
        (entry.age, entry.lease, &entry.holder),
        (Some(seconds(50)), Some(lease), &None)
    );

    let next = waiter.await.unwrap().unwrap();
    let report = collector.round().await.unwrap();
    assert_eq!(
        report.outcome(next.key()),
        Some(Outcome::Kept(Reason::TooYoung))
    );
    assert_eq!(report.entries()[0].age, Some(seconds(0)));
    assert_eq!(report.entries()[0].holder.as_deref(), Some("node-2"));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_behind_a_longer_name_and_all_outside_the_prefix_are_spared() {
    let store = KvStore::new();
    let (inner, _) = leak(&store, "locks/x/y").await;
    let (outer, _) = leak(&store, "locks/x").await;
    let (neighbour, _) = leak(&store, "locks-2/x").await;
    let collector = collector(&store, "locks");
    collector.round().await.unwrap();
    pass(60).await;
    let report = collector.round().await.unwrap();
    assert_eq!(report.outcome(inner), Some(Outcome::Deleted));
    assert_eq!(report.outcome(&outer), Some(Outcome::Kept(Reason::Waiting)));
    assert_eq!(keys(&store, ""), [neighbour, outer]);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_writes_nothing() {
    let store = KvStore::new();
    let (stale, _) = leak(&store, "locks/x").await;
    let (link, config) = (store.connect(), Config::default().with_dry_run(true));
    let collector = Collector::builder(link.clone(), "locks/")
        .config(config)
        .start()
        .unwrap();
    pass(500).await;
    assert_eq!(
        collector.round().await.unwrap().outcome(stale),
        Some(Outcome::WouldDelete)
    );
    assert_eq!(link.requests().writes(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_failure_costs_no_other_lock_its_turn_and_is_retried() {
    let store = KvStore::new();
    leak(&store, "locks/x").await;
    leak(&store, "locks/y").await;
    let collector = collector(&store, "locks/");
    collector.round().await.unwrap();
    pass(60).await;
    store
        .faults()
        .inject(Verb::List, 1, Fault::Reject(ErrorKind::Forbidden));
    assert!(matches!(collector.round().await, Err(Error::Backend(_))));
    store.faults().inject(Verb::Delete, 1, Fault::Hang);
    let report = collector.round().await.unwrap();
    assert_eq!(report.to_string(), "2 keys: 1 deleted, 1 failed");
    assert!(report.entries()[0].error.is_some());
    assert_eq!(
        collector.round().await.unwrap().to_string(),
        "1 key: 1 deleted"
    );
}

#[tokio::test(start_paused = true)]
async fn rounds_go_on_after_a_panic_and_end_at_a_shutdown() {
    let store = KvStore::new();
    leak(&store, "locks/x").await;
    let deleted = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&deleted);
    let collector = Collector::builder(store.clone(), "locks/").on_round(move |round| {
        log.lock()
            .unwrap()
            .push(round.as_ref().unwrap().count(Outcome::Deleted));
        panic!("a bug in the observer");
    });
    let collector = collector.start().unwrap();
    pass(65).await;
    store.faults().inject(Verb::List, 1, Fault::Hang);
    pass(6).await;
    collector.shutdown().await;
    pass(100).await;
    assert_eq!(*deleted.lock().unwrap(), [0, 0, 0, 0, 0, 1, 0]);
    assert_eq!(collector.round().await.unwrap_err(), Error::ShutDown);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_collector_stops_it() {
    let store = KvStore::new();
    let (stale, _) = leak(&store, "locks/x").await;
    let collector = Collector::builder(store.clone(), "locks/").start().unwrap();
    pass(45).await;
    drop(collector);
    pass(500).await;
    assert_eq!(keys(&store, ""), [stale]);
}

#[tokio::test]
async fn an_empty_prefix_is_refused() {
    let collector = Collector::builder(KvStore::new(), "").build();
    assert_eq!(collector.unwrap_err().field(), "prefix");
}

#[derive(Deserialize)]
struct Stored {
    about: String,
    key: String,
    lease: Option<String>,
    value: String,
    outcome: String,
    holder: Option<String>,
}

fn fixture() -> Vec<Stored> {
    serde_json::from_str(include_str!("../fixtures/locks/keys.json")).unwrap()
}

/// Lists the fixture, whose lease IDs the memory store would never grant, and confirms any delete.
#[derive(Clone)]
struct Recorded;

impl Store for Recorded {
    async fn list(&self, _: &[u8]) -> Result<Vec<kv::Entry>, backend::Error> {
        let lease = |hex: String| LeaseId::new(u64::from_str_radix(&hex, 16).unwrap());
        let entries = fixture()
            .into_iter()
            .zip(2..)
            .map(|(stored, revision)| kv::Entry {
                key: stored.key.into(),
                value: stored.value.into(),
                created: Revision::new(revision),
                modified: Revision::new(revision),
                lease: stored.lease.map(lease),
            });
        let mut entries: Vec<_> = entries.collect();
        entries.sort();
        Ok(entries)
    }

    async fn txn(&self, txn: kv::Txn) -> Result<kv::Reply, backend::Error> {
        assert!(matches!(txn.writes[..], [Write::Delete(_)]));
        Ok(kv::Reply {
            succeeded: true,
            revision: Revision::new(100),
            found: None,
        })
    }

    async fn deleted(&self, _: &[u8], _: Revision) -> Result<(), backend::Error> {
        unreachable!("a collector does not watch")
    }

    async fn grant(&self, _: std::time::Duration) -> Result<LeaseId, backend::Error> {
        unreachable!("a collector touches no lease")
    }

    async fn renew(&self, _: LeaseId) -> Result<(), backend::Error> {
        unreachable!("a collector touches no lease")
    }

    async fn revoke(&self, _: LeaseId) -> Result<(), backend::Error> {
        unreachable!("a collector touches no lease")
    }

    async fn leased_keys(&self, _: LeaseId) -> Result<Vec<Vec<u8>>, backend::Error> {
        unreachable!("a collector touches no lease")
    }
}

#[tokio::test(start_paused = true)]
async fn the_stored_formats_are_read() {
    let collector = Collector::builder(Recorded, "locks/").build().unwrap();
    collector.round().await.unwrap();
    pass(50).await;
    let report = collector.round().await.unwrap();
    for stored in fixture() {
        let mut entries = report.entries().iter();
        let entry = entries
            .find(|entry| entry.key == stored.key.as_bytes())
            .unwrap();
        let found = (entry.outcome.to_string(), &entry.holder);
        assert_eq!(found, (stored.outcome, &stored.holder), "{}", stored.about);
    }
}

#[tokio::test(start_paused = true)]
async fn the_stored_format_is_written() {
    let store = KvStore::new();
    for _ in 1..0x1a {
        store.grant(LONG).await.unwrap();
    }
    let _held = client(&store, "node-1")
        .0
        .lock("locks/ours", LONG)
        .await
        .unwrap();
    let (written, stored) = (store.entries("").remove(0), fixture().remove(0));
    assert_eq!(
        (written.key, written.value),
        (stored.key.into(), stored.value.into())
    );
    assert_eq!(written.lease.map(|lease| lease.to_string()), stored.lease);
}
