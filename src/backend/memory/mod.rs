//! An API server in this process, with faults on demand.
//!
//! A [`Cluster`] stores objects of any kind as JSON. An [`Api`] is a typed view of one kind, on
//! which every protocol runs. [`Faults`] make one connection lag, fail or lose replies, and
//! [`Direct`] lets a test set objects up and inspect them, untouched by any fault. All delays follow
//! tokio's clock, so they cost no time when it is paused.
//!
//! ```
//! use tenure::backend::memory::{Cluster, Fault, Verb};
//! use tenure::backend::{Api as _, ErrorKind, Kind};
//! use tenure::{Key, Resource};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), tenure::backend::Error> {
//! let cluster = Cluster::new();
//! let widgets = cluster.api::<Resource>(&Kind::namespaced("example.com/v1", "Widget"));
//! let key = Key::namespaced("default", "first");
//!
//! widgets.faults().inject(Verb::Create, 1, Fault::LoseReply);
//! let error = widgets.create(&Resource::new(&key, ())).await.unwrap_err();
//!
//! // The caller cannot tell, but the write has landed.
//! assert_eq!(error.kind(), ErrorKind::Unknown);
//! assert!(widgets.direct().get(&key)?.is_some());
//! assert_eq!(cluster.requests().writes(), 1);
//! # Ok(())
//! # }
//! ```
//!
//! It has no schemas, admission or controllers: namespaces need not exist, and nothing collects
//! dependents. Every kind counts `metadata.generation` as a custom resource does. A create or a
//! merge patch may write `status` too, unless the kind has [`Cluster::separate_status`].
//!
//! A [`KvStore`] stands in for etcd in the same way, for [`locks`](crate::locks).

mod api;
mod change;
mod cluster;
mod connection;
mod direct;
mod discovery;
mod faults;
mod kv;
mod selector;
mod table;
mod watch;
mod wire;

pub use api::Api;
pub use change::Change;
pub use cluster::Cluster;
pub use connection::{Requests, Verb};
pub use direct::Direct;
pub use faults::{Fault, Faults};
pub use kv::KvStore;
