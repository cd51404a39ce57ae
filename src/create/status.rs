use std::fmt;
use std::time::Duration;

use super::{Error, ExternalId, Halt};

/// The result of one [`reconcile`](super::Creator::reconcile).
#[derive(Clone, Debug)]
#[must_use = "reconcile again after `requeue_after`"]
#[non_exhaustive]
pub struct Status<R> {
    /// Where the object stands.
    pub state: State<R>,
    /// When to reconcile again. `None` means only when the object changes.
    pub requeue_after: Option<Duration>,
}

impl<R> Status<R> {
    pub(super) fn new(state: State<R>, requeue_after: Option<Duration>) -> Self {
        Self {
            state,
            requeue_after,
        }
    }
}

/// The result of one [`reconcile_to`](super::Creator::reconcile_to).
#[derive(Clone, Debug)]
#[must_use = "reconcile again after `requeue_after`"]
#[non_exhaustive]
pub struct Reconciled<K, R> {
    /// The object as this reconcile last wrote or read it. Go on from this one, so that the next
    /// slot's reconcile or a write of the status does not conflict.
    pub object: K,
    /// Where the object stands.
    pub state: State<R>,
    /// When to reconcile again. `None` means only when the object changes.
    pub requeue_after: Option<Duration>,
}

/// Where an object and its resource stand.
///
/// [`reason`](Self::reason) and `Display` give the reason and the message of a condition.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum State<R> {
    /// A create was sent, and the provider does not show its resource yet.
    Creating,
    /// The resource exists, and the provider is still at work on it.
    #[non_exhaustive]
    Pending {
        /// Its ID.
        id: ExternalId,
    },
    /// The resource is recorded, and the provider shows it ready.
    #[non_exhaustive]
    Ready {
        /// Its ID.
        id: ExternalId,
        /// What [`Provider::read`](super::Provider::read) gave.
        resource: R,
    },
    /// The object is being deleted, and waits for its resource.
    Deleting,
    /// The object is being deleted, and this protocol no longer holds it.
    Finalized,
    /// The object has the pause annotation.
    Paused,
    /// A person must look.
    Halted(Halt),
    /// The object has changed since it was read. Leave its status as it is.
    Stale,
    /// This reconcile failed, and a later one carries on.
    Failed(Error),
}

impl<R> State<R> {
    /// One word in upper camel case, such as `Ready` or `UnknownOutcome`.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Creating => "Creating",
            Self::Pending { .. } => "Pending",
            Self::Ready { .. } => "Ready",
            Self::Deleting => "Deleting",
            Self::Finalized => "Finalized",
            Self::Paused => "Paused",
            Self::Halted(halt) => halt.reason(),
            Self::Stale => "Stale",
            Self::Failed(_) => "Failed",
        }
    }
}

impl<R> fmt::Display for State<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Creating => f.write_str("waiting for the provider to show the resource"),
            Self::Pending { id } => write!(f, "the provider is still at work on {id}"),
            Self::Ready { id, .. } => write!(f, "{id} exists"),
            Self::Deleting => f.write_str("waiting for the resource to be deleted or released"),
            Self::Finalized => f.write_str("the finalizer has been removed"),
            Self::Paused => f.write_str("paused by an annotation"),
            Self::Halted(halt) => halt.fmt(f),
            Self::Stale => f.write_str("the object has changed since it was read"),
            Self::Failed(error) => error.fmt(f),
        }
    }
}
