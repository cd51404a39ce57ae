use std::fmt;

use super::{Error, ExternalId, Reason};
use crate::Key;

crate::runtime::report! {
    /// What one round of the sweep did with each tagged resource. It prints as
    /// `3 resources: 1 deleted (duplicate), 2 kept (recorded)`.
    "resource", id, |id: &ExternalId| id
}

/// One resource in a [`Report`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The resource.
    pub id: ExternalId,
    /// The object that its tags name.
    pub owner: Option<Key>,
    /// What became of it.
    pub outcome: Outcome,
    /// Why it [failed](Outcome::Failed).
    pub error: Option<Error>,
}

/// What a round did with a resource.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// The provider accepted its delete.
    Deleted(Reason),
    /// This is a dry run, and a real one would have deleted it.
    WouldDelete(Reason),
    /// It stays.
    Kept(Reason),
    /// A request failed, or its owner's record cannot be trusted. The next round looks afresh.
    Failed,
}

impl Report {
    /// The resources that no object records, and that the sweep will not delete. Each needs a
    /// person to give it an object, remove its tags, or delete it.
    pub fn strays(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| match entry.outcome {
            Outcome::Kept(reason) => reason.needs_a_person(),
            _ => false,
        })
    }
}

impl Outcome {
    pub(super) fn rank(self) -> (&'static str, &'static str) {
        match self {
            Self::Deleted(reason) => ("deleted", reason.label()),
            Self::WouldDelete(reason) => ("would-delete", reason.label()),
            Self::Kept(reason) => ("kept", reason.label()),
            Self::Failed => ("failed", "error"),
        }
    }
}

/// Words such as `deleted (duplicate)`.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (outcome, reason) = self.rank();
        write!(f, "{outcome} ({reason})")
    }
}
