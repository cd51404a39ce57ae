use std::collections::BTreeMap;
use std::fmt;

use super::{Error, ExternalId};
use crate::Key;

/// What one round of the sweep did with each tagged resource.
#[derive(Clone, Debug, Default)]
pub struct Report {
    entries: Vec<Entry>,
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

/// Why a round kept or deleted a resource.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Reason {
    /// Kept: an object records it.
    Recorded,
    /// Kept: its owner may yet record it.
    Adoptable,
    /// Kept: its owner is paused.
    Paused,
    /// Kept: on a second look it had been retained or deleted.
    NoLongerTagged,
    /// Kept: its tags do not name an owner and an attempt.
    MalformedTags,
    /// Deleted: its owner has recorded another resource, or closed the attempt.
    Duplicate,
    /// Deleted: its owner no longer exists.
    OwnerGone,
}

impl Report {
    pub(super) fn new(mut entries: Vec<Entry>) -> Self {
        entries.sort_by(|left, right| left.id.cmp(&right.id));
        Self { entries }
    }

    /// Every resource that the round listed, in order of ID.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// What became of one resource, or `None` if the round did not list it.
    pub fn outcome(&self, id: &ExternalId) -> Option<Outcome> {
        let found = self.entries.binary_search_by(|entry| entry.id.cmp(id));
        found.ok().map(|index| self.entries[index].outcome)
    }

    /// How many resources had this outcome.
    pub fn count(&self, outcome: Outcome) -> usize {
        self.entries
            .iter()
            .filter(|entry| entry.outcome == outcome)
            .count()
    }

    pub(super) fn tally(&self) -> BTreeMap<(&'static str, &'static str), u64> {
        let mut tally = BTreeMap::new();
        for entry in &self.entries {
            *tally.entry(entry.outcome.labels()).or_default() += 1;
        }
        tally
    }
}

/// A line such as `3 resources: 1 deleted (duplicate), 2 kept (recorded)`.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.entries.len();
        write!(f, "{total} resource{}", if total == 1 { "" } else { "s" })?;
        let mut separator = ':';
        for ((outcome, reason), count) in self.tally() {
            write!(f, "{separator} {count} {outcome} ({reason})")?;
            separator = ',';
        }
        Ok(())
    }
}

impl Outcome {
    fn labels(self) -> (&'static str, &'static str) {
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
        let (outcome, reason) = self.labels();
        write!(f, "{outcome} ({reason})")
    }
}

impl Reason {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Recorded => "recorded",
            Self::Adoptable => "adoptable",
            Self::Paused => "paused",
            Self::NoLongerTagged => "no-longer-tagged",
            Self::MalformedTags => "malformed-tags",
            Self::Duplicate => "duplicate",
            Self::OwnerGone => "owner-gone",
        }
    }
}

/// The word that logs and metrics use, such as `owner-gone`.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.label())
    }
}
