//! Counts under locks, now and then so slowly that a collector breaks the lock first.

use std::time::Duration;

use serde_json::{Value, json};
use tenure::backend::etcd::Etcd;
use tenure::locks::{Collector, Config, Error, Locker};

use super::{Orders, REQUEST_TIMEOUT, backoff, millis, pause_up_to};
use crate::places::{COUNTERS, Journal, LOCK_NAMES, LOCKS};

pub async fn run(orders: &Orders, journal: &Journal) {
    let config = Config::default()
        .with_lease(Duration::from_secs(2))
        .with_recheck(Duration::from_secs(1))
        .with_max_hold(millis(700))
        .with_request_timeout(REQUEST_TIMEOUT)
        .with_backoff(backoff());
    let etcd = orders.etcd().await;
    let collector = Collector::builder(etcd.clone(), LOCKS).config(config.clone());
    let _collector = collector.start().unwrap();
    let locker = Locker::builder(etcd.clone(), &orders.name).config(config);
    let locker = locker.start().unwrap();

    let unfenced = orders.is_planted().then_some(&etcd);
    let work = async || {
        loop {
            pause_up_to(200).await;
            if journal.is_time_to_work().await
                && let Err(error) = count(&locker, unfenced).await
            {
                tracing::info!(%error, "did not count");
            }
        }
    };
    tokio::join!(work(), work());
}

async fn count(locker: &Locker<Etcd>, unfenced: Option<&Etcd>) -> Result<(), Error> {
    let name = fastrand::choice(LOCK_NAMES).unwrap();
    let patience = millis(fastrand::u64(1..2000));
    let mut guard = locker.lock(format!("{LOCKS}{name}"), patience).await?;
    let key = format!("{COUNTERS}{name}");
    let old = guard.get(&*key).await?.unwrap_or_else(|| b"{}".into());
    let old: Value = serde_json::from_slice(&old).unwrap();
    pause_up_to(if fastrand::u8(..15) == 0 { 2000 } else { 50 }).await;

    let token: Value = guard.token().to_string().parse().unwrap();
    let new = json!({"count": old["count"].as_u64().unwrap_or(0) + 1, "token": token});
    match unfenced {
        // The planted bug: a write that goes past the guard.
        Some(etcd) => _ = etcd.client().put(key, new.to_string(), None).await,
        None => guard.put(key, new.to_string()).await?,
    }
    match fastrand::bool() {
        true => guard.unlock().await,
        false => Ok(()),
    }
}
