//! Heartbeat GC's drivers, on the memory backend and tokio's paused clock.

mod collector;
mod config;
mod failures;
mod fixture;
mod formats;
mod holder;
mod incidents;
#[path = "../support/log.rs"]
mod log;
mod meddling;
mod operation;
mod simulation;
mod users;
