use std::fmt;

use super::{Error, Outcome, Reason};
use crate::{Key, Uid};

crate::runtime::report! {
    /// What one round did with each object. It prints as `3 objects: 1 deleted, 2 referenced`.
    "object", key, |key: &Key| key
}

/// One object in a [`Report`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// Where the object lives.
    pub key: Key,
    /// Its UID when it was listed.
    pub uid: Uid,
    /// What became of it.
    pub outcome: Outcome,
    /// Why it could not be decoded or written.
    pub error: Option<Error>,
}

impl Outcome {
    pub(super) const ALL: [Self; 11] = [
        Self::Deleted,
        Self::WouldDelete,
        Self::Gone,
        Self::Failed,
        Self::Kept(Reason::Referenced),
        Self::Kept(Reason::Marked),
        Self::Kept(Reason::WouldMark),
        Self::Kept(Reason::MarkTooYoung),
        Self::Kept(Reason::Changed),
        Self::Kept(Reason::Deleting),
        Self::Kept(Reason::Undecodable),
    ];

    fn rank(self) -> Option<usize> {
        Self::ALL.iter().position(|outcome| *outcome == self)
    }
}

/// The word that logs and metrics use, such as `deleted` or `mark-too-young`.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Deleted => "deleted",
            Self::WouldDelete => "would-delete",
            Self::Gone => "gone",
            Self::Failed => "failed",
            Self::Kept(Reason::Referenced) => "referenced",
            Self::Kept(Reason::Marked) => "marked",
            Self::Kept(Reason::WouldMark) => "would-mark",
            Self::Kept(Reason::MarkTooYoung) => "mark-too-young",
            Self::Kept(Reason::Changed) => "changed",
            Self::Kept(Reason::Deleting) => "deleting",
            Self::Kept(Reason::Undecodable) => "undecodable",
        })
    }
}
