//! The informer on the memory backend and tokio's paused clock.

mod cache;
mod delta_queue;
mod faults;
mod incidents;
mod odd_sources;
mod simulation;
mod subscribers;
mod support;
#[cfg(feature = "kube")]
mod triggers;
