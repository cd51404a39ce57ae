//! The decisions of the create protocol: one machine reconciles an object, and one judges a
//! tagged resource for the sweep.
//!
//! `I` is the provider's ID for a resource, and `P` the parameters of a create.

pub mod reconcile;
pub mod sweep;

use super::Policy;
use crate::machine::Time;
use crate::{Uid, Version};

/// Numbers an object's attempts from one. Zero stands for none.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Attempt(pub u64);

/// Whose resource this is. The token, the name and the tags all derive from it.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Stamp {
    pub uid: Uid,
    pub attempt: Attempt,
}

/// All that the protocol stores on an object.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Record<I, P> {
    pub attempt: Attempt,
    pub stage: Stage<I, P>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Stage<I, P> {
    /// The attempt created nothing, and never will.
    Closed,
    /// Create may have been sent `sends` times, the last of them no earlier than `at`.
    Open {
        sends: u32,
        at: Time,
        /// A provider honours a token only with the parameters that it first came with.
        frozen: Option<P>,
    },
    /// The resource is `id`. It existed by `at`, and no send was recorded after that.
    Bound {
        id: I,
        at: Time,
        /// The decision to delete it has been committed.
        condemned: bool,
    },
}

/// An object as a reconcile or the sweep sees it.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct View<I, P> {
    pub uid: Uid,
    pub version: Version,
    pub deleting: bool,
    pub finalizer: bool,
    pub paused: bool,
    pub policy: Policy,
    pub record: Record<I, P>,
    /// The external name: a copy of the recorded ID, or else a person's word.
    pub named: Option<I>,
    /// A person's word that the current attempt has no resource.
    pub confirmed_absent: bool,
}

/// What a read of one resource showed. It may be out of date.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Sight {
    Absent,
    Tagged,
    Untagged,
}
