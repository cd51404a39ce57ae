//! Leased locks in etcd that do not leak, with writes that are fenced.
//!
//! A Cilium agent's unlock once timed out while its lease lived on. The agent forgot the lock, kept
//! renewing the lease, and every other agent waited for ever. Here a [`Locker`] retries each unlock
//! until it is confirmed, and a [`Collector`] breaks the locks that other clients leak. Breaking a
//! lock is safe because what is written through a [`Guard`] lands only while it owns the lock.
//!
//! A lock that no caller holds is in the end removed, an unlock or a collector removes only the
//! acquisition that it meant, and a holder that loses its lock is told. `cargo verify list
//! locks/allocate` states each guarantee, and `docs/locks.md` is the manual.
//!
//! These locks exclude, and are excluded by, those of `etcdctl lock` and etcd's Go client.
//!
//! # One ID for each key
//!
//! ```
//! use std::time::Duration;
//!
//! use tenure::backend::kv::Store;
//! use tenure::backend::memory::{Fault, KvStore, Verb};
//! use tenure::locks::{Batch, Error, Locker};
//!
//! /// After an error, call it again: the next holder sees whether the write landed.
//! async fn allocate(locker: &Locker<impl Store>, key: &str) -> Result<Vec<u8>, Error> {
//!     let mut guard = locker.lock(format!("locks/{key}"), Duration::from_secs(30)).await?;
//!     let published = format!("id-of/{key}");
//!     if let Some(id) = guard.get(&*published).await? {
//!         return Ok(id);
//!     }
//!     loop {
//!         // The lock covers only this key, so `create` keeps other keys off the same ID.
//!         let id = fastrand::u32(..).to_string();
//!         let batch = Batch::new().create(format!("key-of/{id}"), key).put(&*published, &*id);
//!         match guard.write(batch).await {
//!             Err(Error::Exists) => continue,
//!             result => return result.map(|()| id.into_bytes()),
//!         }
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = KvStore::new();
//! let first = Locker::builder(store.clone(), "node-1").start()?;
//! let second = Locker::builder(store.connect(), "node-2").start()?;
//!
//! // The first node's write lands, but the reply is lost, and so is its unlock.
//! store.faults().inject(Verb::Patch, 1, Fault::LoseReply);
//! store.faults().inject(Verb::Delete, 1, Fault::LoseRequest);
//! assert!(allocate(&first, "app=web").await.is_err());
//!
//! assert_eq!(allocate(&second, "app=web").await?, allocate(&first, "app=web").await?);
//! assert_eq!(store.entries("key-of/").len(), 1);
//! # Ok(())
//! # }
//! ```

mod collector;
mod config;
mod desk;
mod driver;
mod error;
mod guard;
mod locker;
#[cfg(all(test, tenure_loom))]
mod loom_tests;
#[doc(hidden)]
pub mod machine;
mod report;
mod text;

pub use collector::{Collector, CollectorBuilder};
pub use config::Config;
pub use error::Error;
pub use guard::{Batch, Guard};
pub use locker::{Locker, LockerBuilder};
pub use report::{Entry, Outcome, Reason, Report};

#[cfg(all(doctest, feature = "etcd"))]
#[doc = include_str!("../../docs/locks.md")]
struct Manual;
