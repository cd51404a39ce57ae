use std::time::Duration;

use tenure::backend::etcd::Etcd;
use tenure::backend::etcd::client::ConnectOptions;
use tenure::backend::kv::{LeaseId, Store, Txn, Write};
use tenure::locks::{Config, Error, Guard, Locker};
use tenure_testbed::eventually;
use tokio::task::JoinHandle;

/// Longer than any test that passes.
pub const LONG: Duration = Duration::from_secs(120);

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub async fn connect(url: &str) -> Etcd {
    Etcd::connect(&[url], ConnectOptions::new()).await.unwrap()
}

/// Neither the lease nor a recheck runs out within a test, so neither can hide a fault.
pub fn patient() -> Config {
    Config::default()
        .with_lease(LONG * 5)
        .with_recheck(LONG * 5)
}

pub async fn locker(url: &str, holder: &str, config: Config) -> Locker<Etcd> {
    let builder = Locker::builder(connect(url).await, holder);
    builder.config(config).start().unwrap()
}

pub async fn keys(store: &Etcd, prefix: &str) -> Vec<String> {
    let entries = store.list(prefix.as_bytes()).await.unwrap().into_iter();
    entries
        .map(|entry| String::from_utf8(entry.key).unwrap())
        .collect()
}

pub async fn queue_reaches(store: &Etcd, name: &str, length: usize) {
    let (prefix, what) = (format!("{name}/"), format!("{name} has {length} keys"));
    let has_length = async || {
        store
            .list(prefix.as_bytes())
            .await
            .is_ok_and(|keys| keys.len() == length)
    };
    eventually(&what, has_length).await;
}

/// Calls `lock` in a task, and waits until `store` shows its key behind the holder's.
pub async fn queue_for(
    locker: &Locker<Etcd>,
    name: &'static str,
    store: &Etcd,
) -> JoinHandle<Result<Guard<Etcd>, Error>> {
    let locker = locker.clone();
    let waiter = tokio::spawn(async move { locker.lock(name, LONG).await });
    queue_reaches(store, name, 2).await;
    waiter
}

pub async fn write(store: &Etcd, write: Write) {
    let writes = vec![write];
    store
        .txn(Txn {
            writes,
            ..Txn::default()
        })
        .await
        .unwrap();
}

/// Locks through etcd's own lock service, which runs the Go client's mutex, and never unlocks.
pub async fn lock_as_etcd_does(store: &Etcd, name: &str) -> (String, LeaseId) {
    let lease = store.grant(LONG * 5).await.unwrap();
    let options =
        tenure::backend::etcd::client::LockOptions::new().with_lease(lease.get().cast_signed());
    let locked = store.client().lock(name, Some(options)).await.unwrap();
    (String::from_utf8(locked.key().into()).unwrap(), lease)
}
