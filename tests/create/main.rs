//! The create protocol's drivers, on the memory backend and tokio's paused clock.

mod contract;
mod crossplane;
mod failures;
mod fixture;
mod formats;
mod incidents;
mod lifecycle;
#[path = "../support/log.rs"]
mod log;
mod operation;
mod simulation;
mod sweep;
