//! Shared objects that stay while they are in use, and go when they are not.
//!
//! Many processes share one object, as Cilium's agents share an identity. Each [`Holder`] publishes
//! a reference to what it uses, and a [`Collector`] marks, and later deletes, what no reference
//! names.
//!
//! - **In use means present.** While a [`Guard`] lives, its object exists with the guard's UID.
//!   This rests on no clock, and on no leader election.
//! - **No leak.** What nobody wants goes in the end, and its references too, however an acquire was
//!   cancelled or a process crashed.
//! - **One per key.** The holders of a key share one object.
//! - **Acquire finishes**, once faults stop.
//!
//! These assume that one live process uses a holder's name, and that nobody else deletes its
//! references or the objects. A collector also works with references that others publish, such as
//! Cilium's endpoints. If those take an object first and publish afterwards, the timeout must
//! exceed the mark's delay, the clock skew, their cache's lag and their delay in publishing, all
//! together.
//!
//! ```
//! use std::time::Duration;
//!
//! use tenure::backend::{Kind, memory::Cluster};
//! use tenure::heartbeat::{self, Collector, Holder};
//! use tenure::{Key, Resource};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let cluster = Cluster::new();
//! let pools = cluster.api::<Resource>(&Kind::cluster("example.com/v1", "Pool"));
//! let leases = cluster.api::<Resource>(&Kind::namespaced("example.com/v1", "PoolLease"));
//!
//! let blank = |_: &Key| Resource::default();
//! let me = Key::namespaced("default", "worker-0");
//! let holder = Holder::builder(me, pools.clone(), blank, leases.clone(), blank).start()?;
//! let collector = Collector::builder(pools.clone(), leases, heartbeat::target).start()?;
//!
//! let blue = Key::cluster("blue");
//! let guard = holder.acquire(blue.clone()).await?;
//! tokio::time::sleep(Duration::from_hours(24)).await;
//! assert!(pools.direct().get(&blue)?.is_some());
//!
//! drop(guard);
//! tokio::time::sleep(Duration::from_hours(2)).await;
//! assert!(pools.direct().get(&blue)?.is_none());
//! # holder.shutdown().await;
//! # collector.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod collector;
mod config;
mod error;
mod holder;
#[cfg(all(test, tenure_loom))]
mod loom_tests;
#[doc(hidden)]
pub mod machine;
mod record;
mod report;

pub use collector::{Collector, CollectorBuilder};
pub use config::Config;
pub use error::Error;
pub use holder::{Guard, Holder, HolderBuilder};
pub use record::{HOLDER_LABEL, target};
pub use report::{Entry, Outcome, Reason, Report};
