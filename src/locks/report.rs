use std::fmt;
use std::time::Duration;

use super::Error;
use crate::backend::kv::LeaseId;

crate::runtime::report! {
    /// What one round did with each key under the prefix. It prints as `3 keys: 1 deleted, 2 waiting`.
    "key", key, |key: impl AsRef<[u8]>| key.as_ref()
}

/// One key in a [`Report`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The key. Its last `/` ends the name of the lock.
    pub key: Vec<u8>,
    /// The lease that it is under.
    pub lease: Option<LeaseId>,
    /// Who took the lock. etcd's own clients do not say, and a key that is no lock has no holder.
    pub holder: Option<String>,
    /// How long this collector has seen it owning the lock, or `None` if it does not own one.
    pub age: Option<Duration>,
    /// What became of it.
    pub outcome: Outcome,
    /// Why its delete failed.
    pub error: Option<Error>,
}

/// What a round did with a key.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// It had owned its lock for too long, and the store confirmed its delete.
    Deleted,
    /// This is a dry run, and a real one would have deleted it.
    WouldDelete,
    /// It stays.
    Kept(Reason),
    /// Its delete was refused or got no answer. The next round looks at it again.
    Failed,
}

/// Why a round did not delete a key.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Reason {
    /// It has not been seen owning its lock for as long as `max_hold`.
    TooYoung,
    /// An older key is ahead of it.
    Waiting,
    /// It was deleted or put again during the round.
    Changed,
    /// It has no lease, or is not named after its lease as the key of a lock is.
    NotALock,
}

impl Outcome {
    pub(super) const ALL: [Self; 7] = [
        Self::Deleted,
        Self::WouldDelete,
        Self::Failed,
        Self::Kept(Reason::TooYoung),
        Self::Kept(Reason::Waiting),
        Self::Kept(Reason::Changed),
        Self::Kept(Reason::NotALock),
    ];

    fn rank(self) -> Option<usize> {
        Self::ALL.iter().position(|outcome| *outcome == self)
    }

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::WouldDelete => "would-delete",
            Self::Failed => "failed",
            Self::Kept(Reason::TooYoung) => "too-young",
            Self::Kept(Reason::Waiting) => "waiting",
            Self::Kept(Reason::Changed) => "changed",
            Self::Kept(Reason::NotALock) => "not-a-lock",
        }
    }
}

/// The word that logs and metrics use, such as `deleted` or `too-young`.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.label())
    }
}
