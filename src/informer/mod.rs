//! A cache of a collection that follows the server, and leaves no ghost behind a relist.
//!
//! An object's add waits in a queue. The watch breaks, the object is deleted, and the relist comes
//! back without it. If the cache looks for vanished keys only in its store, the add lands
//! afterwards and the object haunts the cache. An [`Informer`] compares each list with everything
//! that it has received. So once changes and faults stop, the cache and every subscriber's own map
//! equal the server, and for each key a subscriber gets an add, updates and a delete, with one UID.
//! `docs/informer.md` lists every guarantee.
//!
//! ```
//! use futures_util::StreamExt;
//! use tenure::backend::memory::Cluster;
//! use tenure::backend::{Kind, Propagation};
//! use tenure::informer::{Event, Informer};
//! use tenure::{Key, Resource};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let cluster = Cluster::new();
//! let widgets = cluster.api::<Resource>(&Kind::namespaced("example.com/v1", "Widget"));
//! let key = Key::namespaced("default", "first");
//! widgets.direct().create(&Resource::new(&key, ()))?;
//!
//! let informer = Informer::builder(widgets.clone()).start()?;
//! let mut events = informer.subscribe();
//! assert!(matches!(events.next().await, Some(Event::Added(_))));
//! assert!(matches!(events.next().await, Some(Event::Synced)));
//!
//! // The object goes while the link is down, and the server forgets that it did.
//! widgets.faults().disconnect();
//! widgets.direct().delete(&key, Propagation::Background)?;
//! cluster.compact();
//! widgets.faults().heal();
//!
//! assert!(matches!(events.next().await, Some(Event::Deleted { inferred: true, .. })));
//! assert!(informer.get(&key).is_none());
//! # Ok(())
//! # }
//! ```
//!
//! With the feature `kube`, `Triggers` runs an existing kube-rs reconciler on informers.

mod builder;
mod cached;
mod callbacks;
mod config;
mod delta_queue;
mod driver;
mod error;
mod event;
mod handle;
mod index;
mod intake;
mod line;
#[cfg(all(test, tenure_loom))]
mod loom_tests;
#[doc(hidden)]
pub mod machine;
mod plumbing;
mod prefetch;
mod shared;
mod table;
#[cfg(feature = "kube")]
mod triggers;

pub use builder::InformerBuilder;
pub use config::Config;
pub use delta_queue::DeltaQueue;
pub use error::Error;
pub use event::Event;
pub use handle::{Informer, Subscription};
#[cfg(feature = "kube")]
pub use triggers::Triggers;

#[cfg(all(doctest, feature = "kube"))]
#[doc = include_str!("../../docs/informer.md")]
struct Manual;
