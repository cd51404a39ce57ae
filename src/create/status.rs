use std::fmt;
use std::time::Duration;

use super::{Error, ExternalId};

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

/// Where an object and its resource stand.
///
/// [`reason`](Self::reason) and `Display` give the reason and the message of a condition.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum State<R> {
    /// A create was sent, and the provider does not show its resource yet.
    Creating,
    /// The resource is recorded, and the provider shows it.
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

/// Why an object halted. It prints as advice for a person.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Halt {
    /// A create got no answer, and the provider has no way to tell what came of it.
    #[non_exhaustive]
    UnknownOutcome {
        /// The attempt's number.
        attempt: u64,
        /// The annotation that takes the resource's ID.
        annotation: &'static str,
    },
    /// The resource was removed from outside.
    #[non_exhaustive]
    Missing {
        /// Its ID.
        id: ExternalId,
        /// The number of the attempt that made it, or zero if none did.
        attempt: u64,
    },
    /// The policy is to observe, and the object has no external name.
    #[non_exhaustive]
    Unnamed {
        /// The annotation that takes the resource's ID.
        annotation: &'static str,
    },
}

impl<R> State<R> {
    /// One word in upper camel case, such as `Ready` or `UnknownOutcome`.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Creating => "Creating",
            Self::Ready { .. } => "Ready",
            Self::Deleting => "Deleting",
            Self::Finalized => "Finalized",
            Self::Paused => "Paused",
            Self::Halted(Halt::UnknownOutcome { .. }) => "UnknownOutcome",
            Self::Halted(Halt::Missing { .. }) => "Missing",
            Self::Halted(Halt::Unnamed { .. }) => "Unnamed",
            Self::Stale => "Stale",
            Self::Failed(_) => "Failed",
        }
    }
}

impl<R> fmt::Display for State<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Creating => f.write_str("waiting for the provider to show the resource"),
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

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let confirm = super::stored::CONFIRM_ABSENT;
        match self {
            Self::UnknownOutcome {
                attempt,
                annotation,
            } => write!(
                f,
                "attempt {attempt} may have created a resource: look in the provider, then \
                 annotate the object with {annotation}=ID if it did, or {confirm}={attempt} if not"
            ),
            Self::Missing { id, attempt } => write!(
                f,
                "{id} does not exist: to create another, unless the policy is to observe, \
                 annotate the object with {confirm}={attempt}"
            ),
            Self::Unnamed { annotation } => {
                write!(
                    f,
                    "nothing to observe: annotate the object with {annotation}=ID"
                )
            }
        }
    }
}
