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
mod operators;
mod patience;
mod quirky;
mod simulation;
mod sweep;
mod whole_life;
