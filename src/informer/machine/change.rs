use crate::machine::Visit;

/// What is left of a deleted object.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Tombstone<V> {
    pub last: V,
    /// The final state was not received, so `last` is the newest one that was.
    pub inferred: bool,
}

/// What became of one key.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Change<V> {
    Added(V),
    Updated {
        old: V,
        new: V,
    },
    Deleted(Tombstone<V>),
    /// The name was reused. This is one change, so that the key is never missing from the store.
    Replaced(Tombstone<V>, V),
}

/// What every subscriber is to be told.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum News<V> {
    Changed(Change<V>),
    Synced,
}

/// One event, as a subscriber gets it.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Notice<V> {
    Added(V),
    Updated { old: V, new: V },
    Deleted(Tombstone<V>),
    Synced,
}

impl<V> Change<V> {
    /// What the key holds afterwards.
    pub fn outcome(&self) -> Option<&V> {
        match self {
            Self::Added(new) | Self::Updated { new, .. } | Self::Replaced(_, new) => Some(new),
            Self::Deleted(_) => None,
        }
    }

    /// An object that has the key in question.
    pub fn subject(&self) -> &V {
        match self {
            Self::Added(new) | Self::Updated { new, .. } | Self::Replaced(_, new) => new,
            Self::Deleted(tombstone) => &tombstone.last,
        }
    }

    /// The one change that does the work of both, or `None` if they cancel.
    pub(super) fn then(self, later: Self) -> Option<Self> {
        match (self, later) {
            (Self::Added(_), later) => later.into_outcome().map(Self::Added),
            (Self::Updated { old, .. }, Self::Updated { new, .. }) => {
                Some(Self::Updated { old, new })
            }
            (Self::Updated { .. }, later) => Some(later),
            (Self::Deleted(tombstone) | Self::Replaced(tombstone, _), later) => {
                Some(match later.into_outcome() {
                    Some(new) => Self::Replaced(tombstone, new),
                    None => Self::Deleted(tombstone),
                })
            }
        }
    }

    /// The first event of this change, and what is left of it.
    pub fn split(self) -> (Notice<V>, Option<Self>) {
        match self {
            Self::Added(new) => (Notice::Added(new), None),
            Self::Updated { old, new } => (Notice::Updated { old, new }, None),
            Self::Deleted(tombstone) => (Notice::Deleted(tombstone), None),
            Self::Replaced(tombstone, new) => (Notice::Deleted(tombstone), Some(Self::Added(new))),
        }
    }

    fn into_outcome(self) -> Option<V> {
        match self {
            Self::Added(new) | Self::Updated { new, .. } | Self::Replaced(_, new) => Some(new),
            Self::Deleted(_) => None,
        }
    }
}
