//! Shared objects that stay while they are in use, and go when they are not.
//!
//! Many processes share one object, as Cilium's agents share an identity. Each [`Holder`] publishes
//! a reference to what it uses, and a [`Collector`] marks, and later deletes, what no reference
//! names.
//!
//! While a [`Guard`] lives, no collector deletes its object, and what nobody wants goes in the end,
//! however an acquire was cancelled or a process crashed. That rests on no clock and no leader
//! election, only on one live process using each holder's name. Time matters where someone else
//! deletes a holder's reference, which it then writes again, and where others publish the
//! references, as Cilium's agents do. `docs/heartbeat.md` has each guarantee and assumption.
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
mod report;

pub use collector::{Collector, CollectorBuilder};
pub use config::Config;
pub use error::Error;
pub use holder::{Guard, Holder, HolderBuilder};
pub use machine::holder::Health;
pub use machine::outcome::{Outcome, Reason};
pub use machine::wire::{HOLDER_LABEL, holder_label, target};
pub use report::{Entry, Report};

#[cfg(all(doctest, feature = "kube"))]
#[doc = include_str!("../../docs/heartbeat.md")]
struct Manual;
