//! Cilium's agent and operator, reduced to what they do with one identity.
//!
//! Their caches are copies that catch up at any moment, rather than places in the history, since
//! the history of an identity that is made anew for ever has no bound.

pub(super) mod agent;
pub(super) mod operator;

pub(super) use agent::{Agent, Keeps};
pub(super) use operator::{Operator, ReferenceCache};

/// The one key of a scenario with these machines.
const IDENTITY: super::api::Key = 0;
