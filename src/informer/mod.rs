//! A cache of a collection that follows the server, and leaves no ghost behind a relist.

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
#[doc(hidden)]
pub mod machine;
mod plumbing;
mod shared;
mod table;

pub use builder::Builder;
pub use config::Config;
pub use delta_queue::DeltaQueue;
pub use error::Error;
pub use event::Event;
pub use handle::{Informer, Subscription};
