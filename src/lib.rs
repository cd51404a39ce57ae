//! Lifecycle protocols for Kubernetes controllers that neither leak, nor create twice, nor
//! delete what is in use.
//!
//! | you need | module | start with |
//! | --- | --- | --- |
//! | A cache and events that miss no delete | [`informer`] | [`informer::Informer`] |
//! | An object that many share, and that goes when none does | [`heartbeat`] | [`heartbeat::Holder`] |
//! | One cloud resource for each object | [`create`] | [`create::Creator`] |
//! | Dependents that go with their owners | [`owners`] | [`owners::Collector`] |
//! | A lock in etcd that cannot leak | [`locks`] | [`locks::Locker`] |
//! | To model-check and run logic of your own | [`controller`] | [`controller::Controller`] |
//!
//! Each module's page has its guarantees, its assumptions and an example.
//!
//! # What they have in common
//!
//! - `builder(..)` takes what is required. `start()` spawns tasks on the current tokio runtime, and
//!   `build()` is for a type that has none. Both refuse a bad setting with a [`ConfigError`] that
//!   names the field.
//! - Each `Config` has defaults, `with_*` setters and serde, with durations such as `"1m30s"`.
//! - Handles are cheap to clone, and `shutdown()` stops one gracefully.
//! - Whatever deletes garbage is a `Collector`, and its `Report` gives a `Reason` for each decision.
//! - Each create and delete is a `tracing` event, and metrics go through the `metrics` facade.
//! - A [`Panic`] in a callback of yours is reported, and stops only the object that it was about.
//!
//! # Backends
//!
//! | backend | feature | for |
//! | --- | --- | --- |
//! | [`backend::memory`] | none | Tests and embedding, with lag and faults on demand |
//! | `backend::kube` | `kube` | A real API server, through kube-rs |
//! | `backend::etcd` | `etcd` | [`locks`] on a real etcd. It needs `protoc` to build. |
//!
//! # What is checked
//!
//! A protocol's decisions are a pure [`machine`], and its driver only performs them. The crate
//! `tenure-models` puts those same machines in a world of stale caches, crashes, and writes that
//! land late, and visits every state that its bounds allow. That is no proof for all sizes.
#![cfg_attr(
    not(test),
    warn(
        clippy::disallowed_types,
        clippy::expect_used,
        clippy::panic,
        clippy::unwrap_used
    )
)]

// `#[derive(Visit)]` names this crate.
extern crate self as tenure;

pub mod backend;
pub mod controller;
pub mod create;
pub mod heartbeat;
pub mod informer;
pub mod locks;
pub mod machine;
pub mod owners;

mod object;
mod runtime;
mod sync;

pub use object::{Key, Metadata, Object, OwnerReference, Resource, Uid, Version};
pub use runtime::{Backoff, Clock, ConfigError, Panic, parse_duration};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
