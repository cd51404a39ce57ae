//! Lifecycle protocols for Kubernetes controllers that neither leak, nor create twice, nor
//! delete what is in use.
#![cfg_attr(
    not(test),
    warn(
        clippy::disallowed_types,
        clippy::expect_used,
        clippy::panic,
        clippy::unwrap_used
    )
)]

pub mod backend;

pub mod controller;

pub mod create;

pub mod heartbeat;

pub mod informer;

pub mod locks;

pub mod owners;

pub mod machine;
mod object;
#[allow(dead_code, unused_imports)]
mod runtime;
#[allow(dead_code, unused_imports)]
mod sync;

pub use object::{Key, Metadata, Object, OwnerReference, Resource, Uid, Version};
pub use runtime::{Backoff, Clock, ConfigError, Panic, parse_duration};
