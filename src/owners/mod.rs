//! Deletes each object whose owners are all gone, where kube-controller-manager does not run: on
//! a bare API server, in a control plane of your own, or on the memory backend.
//!
//! Kubernetes' own collector once deleted objects whose owners were alive. A copy of a dependent,
//! in another namespace, still named the owner's UID. The owner was not found there, its absence
//! was cached by UID alone, and the real dependents hit that entry.
//!
//! A [`Collector`] follows Kubernetes' rules for background, foreground and orphan deletion. It is
//! model-checked to keep what is owned and to leak nothing; `docs/owners.md` states each guarantee
//! and assumption. A controller takes over an existing object with [`adopt`].
//!
//! ```
//! use std::time::Duration;
//!
//! use tenure::backend::{Kind, Propagation, memory};
//! use tenure::owners::Collector;
//! use tenure::{Key, Object, OwnerReference, Resource};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let cluster = memory::Cluster::new(); // or a `kube::Client`
//! let collector = Collector::start(cluster.clone())?;
//!
//! let maps = cluster.api::<Resource>(&Kind::namespaced("v1", "ConfigMap")).direct();
//! let parent = maps.create(&Resource::new(&Key::namespaced("shop", "parent"), ()))?;
//! let mut child = Resource::new(&Key::namespaced("shop", "child"), ());
//! let owner = OwnerReference::new("v1", "ConfigMap", "parent", parent.uid());
//! child.metadata.owner_references.push(owner.blocking());
//! maps.create(&child)?;
//!
//! maps.delete(&parent.key(), Propagation::Foreground)?;
//! tokio::time::sleep(Duration::from_secs(5)).await;
//! assert!(maps.list()?.is_empty());
//!
//! collector.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod adopt;
mod census;
mod config;
mod driver;
mod error;
mod graph;
mod handle;
mod ignore;
#[cfg(all(test, tenure_loom))]
mod loom_tests;
#[doc(hidden)]
pub mod machine;
mod report;
mod requests;
mod status;

pub use adopt::{OwnerApi, adopt};
pub use config::Config;
pub use error::Error;
pub use graph::Graph;
pub use handle::{Collector, CollectorBuilder};
pub use machine::wire::Adoption;
pub use report::{Outcome, Reason, Report};

#[cfg(doctest)]
#[doc = include_str!("../../docs/owners.md")]
struct Page;
