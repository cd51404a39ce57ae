//! Runs a machine of your own, which `tenure-models` can check.
//!
//! Write a [`Machine`](crate::machine::Machine) that takes [`Input`]s and makes [`Request`]s. The
//! [`Controller`] feeds it and sends its requests, and decides nothing, so what the checker says
//! of the machine is true of the running program.
//!
//! ```
//! use tenure::backend::{Kind, memory};
//! use tenure::controller::{Controller, Document, Input, Outcome, Request};
//! use tenure::machine::{Machine, Time};
//! use tenure::{Key, Object};
//!
//! fn kind(name: &str) -> Kind {
//!     Kind::namespaced("example.com/v1", name)
//! }
//!
//! /// Answers each Ping with a Pong.
//! #[derive(Clone)]
//! struct Echo;
//!
//! impl Machine for Echo {
//!     type Input = Input;
//!     type Effect = Request;
//!
//!     fn handle(&mut self, _: Time, input: Input, requests: &mut Vec<Request>) {
//!         match input {
//!             Input::Applied(_, ping) => {
//!                 requests.push(Request::Create(kind("Pong"), Document::empty(&ping.key())));
//!             }
//!             Input::Answered(request, Outcome::Failed(_)) => requests.push(request),
//!             _ => {}
//!         }
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let cluster = memory::Cluster::new();
//! let (pings, pongs) = (cluster.api(&kind("Ping")), cluster.api(&kind("Pong")));
//! let controller = Controller::builder(Echo)
//!     .watch(kind("Ping"), pings.clone())
//!     .api(kind("Pong"), pongs.clone())
//!     .start()?;
//!
//! let key = Key::namespaced("default", "hello");
//! pings.direct().create(&Document::empty(&key))?;
//! tokio::time::sleep(std::time::Duration::from_secs(1)).await;
//! assert!(pongs.direct().get(&key)?.is_some());
//! controller.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod builder;
mod config;
mod driver;
mod endpoint;
mod messages;

pub use builder::{Controller, ControllerBuilder};
pub use config::Config;
pub use messages::{Document, Input, Outcome, Request};
