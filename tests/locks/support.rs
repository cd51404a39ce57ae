use std::time::Duration;

use tenure::backend::kv::{LeaseId, Store, Txn, Write};
use tenure::backend::memory::KvStore;
use tenure::locks::{Config, Error, Guard, Locker};
use tokio::task::JoinHandle;

pub const LONG: Duration = Duration::from_secs(3600);

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub async fn pass(count: u64) {
    tokio::time::sleep(seconds(count)).await;
}

/// A locker on a connection of its own, and that connection.
pub fn client(store: &KvStore, holder: &str) -> (Locker<KvStore>, KvStore) {
    client_with(store, holder, Config::default())
}

pub fn client_with(store: &KvStore, holder: &str, config: Config) -> (Locker<KvStore>, KvStore) {
    let link = store.connect();
    let locker = Locker::builder(link.clone(), holder).config(config);
    (locker.start().unwrap(), link)
}

/// Calls `lock` in a task, and gives it a second to join the queue.
pub async fn queue_for(
    locker: &Locker<KvStore>,
    name: &'static str,
) -> JoinHandle<Result<Guard<KvStore>, Error>> {
    let locker = locker.clone();
    let waiter = tokio::spawn(async move { locker.lock(name, LONG).await });
    pass(1).await;
    waiter
}

pub fn keys(store: &KvStore, prefix: &str) -> Vec<String> {
    let entries = store.entries(prefix).into_iter();
    entries
        .map(|entry| String::from_utf8(entry.key).unwrap())
        .collect()
}

pub async fn write(store: &KvStore, write: Write) {
    let writes = vec![write];
    store
        .txn(Txn {
            writes,
            ..Txn::default()
        })
        .await
        .unwrap();
}

/// The lock of a client that forgets it, in etcd's own layout, under a lease that lives on.
pub async fn leak(store: &KvStore, name: &str) -> (String, LeaseId) {
    let lease = store.grant(LONG * 1000).await.unwrap();
    let key = format!("{name}/{lease}");
    write(
        store,
        Write::Put(key.clone().into(), Vec::new(), Some(lease)),
    )
    .await;
    (key, lease)
}

pub fn lease_of(store: &KvStore, prefix: impl AsRef<[u8]>) -> LeaseId {
    store.entries(prefix)[0].lease.unwrap()
}
