use std::fmt;

use super::Error;
use crate::{Key, Uid};

/// What one round did with each object.
#[derive(Clone, Debug, Default)]
pub struct Report {
    entries: Vec<Entry>,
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

/// What a round did with an object.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// The server confirmed its delete. Its finalizers, if any, have yet to run.
    Deleted,
    /// This is a dry run, and a real one would have deleted it.
    WouldDelete,
    /// Someone else deleted it during the round.
    Gone,
    /// It stays.
    Kept(Reason),
    /// A write to it was refused or got no answer. The next round looks at it afresh.
    Failed,
}

/// Why a round kept an object.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Reason {
    /// A reference names it. Any mark was cleared, unless this is a dry run.
    Referenced,
    /// No reference names it, and this round marked it.
    Marked,
    /// This is a dry run, and a real one would have marked it.
    WouldMark,
    /// No reference names it, but its mark is no older than the timeout.
    MarkTooYoung,
    /// It changed during the round, as when a holder acquires it or another replica marks it.
    Changed,
    /// It was deleted earlier, and waits for its finalizers.
    Deleting,
    /// It does not fit its Rust type.
    Undecodable,
}

impl Report {
    pub(super) fn new(mut entries: Vec<Entry>) -> Self {
        entries.sort_by(|left, right| left.key.cmp(&right.key));
        Self { entries }
    }

    /// Every object that the round listed, in order of key.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// What became of one object, or `None` if the round did not list it.
    pub fn outcome(&self, key: &Key) -> Option<Outcome> {
        let found = self.entries.binary_search_by(|entry| entry.key.cmp(key));
        found.ok().map(|index| self.entries[index].outcome)
    }

    /// How many objects had this outcome.
    pub fn count(&self, outcome: Outcome) -> usize {
        let matching = self.entries.iter().filter(|entry| entry.outcome == outcome);
        matching.count()
    }

    /// Every outcome and its count, zeros too.
    pub(super) fn tally(&self) -> impl Iterator<Item = (Outcome, usize)> {
        let counts = Outcome::ALL.map(|outcome| (outcome, self.count(outcome)));
        counts.into_iter()
    }
}

/// A line such as `3 objects: 1 deleted, 2 referenced`.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.entries.len();
        write!(f, "{total} object{}", if total == 1 { "" } else { "s" })?;
        let mut separator = ':';
        for (outcome, count) in self.tally().filter(|(_, count)| *count > 0) {
            write!(f, "{separator} {count} {outcome}")?;
            separator = ',';
        }
        Ok(())
    }
}

impl Outcome {
    const ALL: [Self; 11] = [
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

    pub(super) fn label(self) -> &'static str {
        match self {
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
        }
    }
}

/// The word that logs and metrics use, such as `deleted` or `mark-too-young`.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.label())
    }
}
