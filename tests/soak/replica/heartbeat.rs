//! Takes and drops pools, says when it held each, and collects the unused ones.

use std::time::Duration;

use serde_json::json;
use tenure::heartbeat::{self, Collector, Config, Guard, HOLDER_LABEL, Holder};
use tenure::{Key, Resource};
use tokio::time::{sleep, timeout};

use super::{
    Document, Orders, PAGE_SIZE, REQUEST_TIMEOUT, WATCH_TIMEOUT, api, backoff, client, millis,
    pause_up_to,
};
use crate::places::{CLAIMS, Journal, KEPT_POOL, NAMESPACE, POOLS};

pub async fn run(orders: &Orders, journal: &Journal) {
    // The timeout is shorter than any fault, so that safety cannot rest on it.
    let config = Config::default()
        .with_interval(millis(300))
        .with_timeout(millis(1))
        .with_rate_limit(1, millis(50))
        .with_page_size(PAGE_SIZE)
        .with_request_timeout(REQUEST_TIMEOUT)
        .with_watch_timeout(WATCH_TIMEOUT)
        .with_backoff(backoff());
    let client = client().await;
    let (pools, claims) = (api(&client, POOLS), api(&client, CLAIMS));
    let own = (claims.clone()).with_labels(&format!("{HOLDER_LABEL}={}", orders.name));

    // The planted bug: a collector whose selector misses the references.
    let counted = match orders.is_planted() {
        true => claims.with_labels(&format!("!{HOLDER_LABEL}")),
        false => claims,
    };
    let collector = Collector::builder(pools.clone(), counted, heartbeat::target);
    let _collector = collector.config(config.clone()).start().unwrap();

    let blank = |key: &Key| Resource::new(key, json!({}));
    let name = Key::namespaced(NAMESPACE, &orders.name);
    let holder = Holder::builder(name, pools, blank, own, blank).config(config);
    let holder = holder.start().unwrap();

    let keep = async {
        let guard = holder.acquire(Key::namespaced(NAMESPACE, KEPT_POOL)).await;
        let guard = guard.unwrap();
        loop {
            testify(&guard, journal).await;
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::join!(keep, churn(&holder, journal), churn(&holder, journal));
}

async fn churn(holder: &Holder<Document>, journal: &Journal) {
    loop {
        pause_up_to(600).await;
        if !journal.is_time_to_work().await {
            continue;
        }
        let key = Key::namespaced(NAMESPACE, &format!("pool-{}", fastrand::u8(..4)));
        let patience = if fastrand::u8(..4) == 0 { 30 } else { 4000 };
        if let Ok(guard) = timeout(millis(fastrand::u64(..patience)), holder.acquire(key)).await {
            let guard = guard.unwrap();
            pause_up_to(600).await;
            testify(&guard, journal).await;
        }
    }
}

/// The statement may land after the guard is dropped, so it names a revision from before.
async fn testify(guard: &Guard<Document>, journal: &Journal) {
    if let Some((revision, _)) = journal.now().await {
        let statement = json!({"uid": guard.uid().to_string(), "at": revision});
        journal.say("held", statement).await;
    }
}
