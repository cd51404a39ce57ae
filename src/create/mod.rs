//! One external resource for each object: never two, and none left behind.
//!
//! A controller that calls a cloud's Create can read a stale cache, be told that a new resource
//! does not exist, lose the reply, or die. Each of these has made real controllers create twice and
//! leak. [`Creator::reconcile`] records its intent on the object before every send, believes "not
//! found" only after a grace period, and keeps the object until its resource is gone.
//!
//! Implement [`Provider`], check it with [`contract::check`], and call `reconcile` from your own
//! reconcile. If the provider has tags, run a [`Collector`] too.
//!
//! ```
//! use tenure::backend::Kind;
//! use tenure::backend::memory::{Cluster, Fault};
//! use tenure::create::memory::{Call, Cloud};
//! use tenure::create::{Abilities, Creator, Scope, State};
//! use tenure::{Key, Resource};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let tables = Cluster::new().api::<Resource>(&Kind::namespaced("example.com/v1", "Table"));
//! let cloud = Cloud::new(Abilities::NONE.with_tags());
//! let scope = Scope::new("my-cluster", "Table");
//! let creator = Creator::builder(tables.clone(), cloud.clone(), scope).build()?;
//!
//! let key = Key::namespaced("default", "private");
//! tables.direct().create(&Resource::new(&key, ()))?;
//! cloud.inject(Call::Create, 1, Fault::LoseReply);
//!
//! while let Some(table) = tables.direct().get(&key)? {
//!     let status = creator.reconcile(&table, "vpc-1".to_owned()).await;
//!     match (status.state, status.requeue_after) {
//!         (State::Ready { .. }, _) | (_, None) => break,
//!         (_, Some(delay)) => tokio::time::sleep(delay).await,
//!     }
//! }
//! assert_eq!(cloud.resources().len(), 1);
//! # Ok(())
//! # }
//! ```
//!
//! # Guarantees
//!
//! A resource that was ever reported ready is deleted only with the object that holds it, whatever
//! people do to that object. What else holds depends on the provider's [`Abilities`]:
//! `docs/create.md` has the table, and `cargo verify create` checks it.

mod builder;
mod census;
mod collector;
#[cfg(feature = "kube")]
mod condition;
mod config;
pub mod contract;
mod creator;
mod driver;
mod error;
mod halt;
#[cfg(all(test, tenure_loom))]
mod loom_tests;
#[doc(hidden)]
pub mod machine;
pub mod memory;
mod policy;
mod provider;
mod reason;
mod report;
mod request;
mod resource;
mod scope;
mod status;
mod turns;

pub use builder::CreatorBuilder;
pub use collector::{Collector, CollectorBuilder};
pub use config::Config;
pub use creator::Creator;
pub use error::{Error, ProviderError};
pub use halt::Halt;
pub use policy::{OnFailed, OnMissing, Policy, TagStyle};
pub use provider::Provider;
pub use reason::Reason;
pub use report::{Entry, Outcome, Report};
pub use request::{Desired, Receipt, Request, Secrets};
pub use resource::{Abilities, ExternalId, Found, Phase, Tags};
pub use scope::Scope;
pub use status::{Reconciled, State, Status};

#[cfg(all(doctest, feature = "kube"))]
#[doc = include_str!("../../docs/create.md")]
struct Manual;
