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
//! | property | statement |
//! | --- | --- |
//! | never two | An object has at most one live resource. |
//! | no leak | In the end every live resource is recorded on a live object, or was retained on purpose. |
//! | gone means gone | Once the finalizer is removed no resource exists or can still appear, unless retained. |
//! | never the recorded one | Clean-up never deletes a resource that a live object records. |
//! | retained means kept | A resource that was orphaned on purpose is never deleted. |
//! | converges | Once faults stop, a deleted object goes, and a live one has its resource or halts because that was removed from outside. |
//!
//! Which of them hold depends on the provider's [`Abilities`]. *D* bounds the time from recording
//! an intent to its send landing, with pauses and clock skew. *L* bounds the lag of reads.
//!
//! | abilities | what holds | assuming |
//! | --- | --- | --- |
//! | [token](Abilities::with_token) | all six | The token is remembered, even after a delete. *D* + *L* ≤ grace for gone means gone, and *L* ≤ grace to recreate. |
//! | [name](Abilities::with_name) | all six | *D* + *L* ≤ grace |
//! | [tags](Abilities::with_tags) | all six | *D* + *L* ≤ grace |
//! | tags, with no bound on time | no leak, never the recorded one, converges | A [`Collector`] runs, and the setting is [`OnMissing::Halt`]. |
//! | [none](Abilities::NONE) | never two; it halts after an unknown outcome | *L* ≤ grace |

mod collector;
mod config;
pub mod contract;
mod creator;
mod driver;
mod error;
#[cfg(all(test, tenure_loom))]
mod loom_tests;
#[doc(hidden)]
pub mod machine;
pub mod memory;
mod provider;
mod report;
mod scope;
mod slots;
mod status;
mod stored;
mod visit;

pub use collector::{Collector, CollectorBuilder};
pub use config::{Config, OnMissing, Policy};
pub use creator::{Creator, CreatorBuilder};
pub use error::{Error, ProviderError};
pub use provider::{Abilities, ExternalId, Found, Provider, Request, Tags};
pub use report::{Entry, Outcome, Reason, Report};
pub use scope::Scope;
pub use status::{Halt, State, Status};
