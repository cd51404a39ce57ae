use std::sync::Arc;

use super::cached::Cached;
use super::machine::Notice;

/// What a subscriber is told. For each key, events come as `Added`, any number of `Updated`,
/// `Deleted`, and so on, with one UID from an `Added` to its `Deleted`.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Event<K> {
    /// The object is new to this subscriber.
    Added(Arc<K>),
    /// The object changed. After a resync `old` and `new` are the same object.
    Updated {
        /// The state that this subscriber was last told.
        old: Arc<K>,
        /// The state that replaces it.
        new: Arc<K>,
    },
    /// The object was deleted, or left the selector.
    Deleted {
        /// Its last known state, which may be newer than any that this subscriber was told.
        object: Arc<K>,
        /// Its final state never arrived, as when a relist finds it missing. `object` is then the
        /// newest state that did.
        inferred: bool,
    },
    /// Every object of the first list has been delivered or superseded. It comes once.
    Synced,
}

impl<K> Event<K> {
    /// The newest state in this event, or `None` for [`Event::Synced`].
    pub fn object(&self) -> Option<&Arc<K>> {
        match self {
            Self::Added(object)
            | Self::Updated { new: object, .. }
            | Self::Deleted { object, .. } => Some(object),
            Self::Synced => None,
        }
    }

    pub(super) fn from_notice(notice: Notice<Cached<K>>) -> Self {
        match notice {
            Notice::Added(new) => Self::Added(new.object),
            Notice::Updated { old, new } => Self::Updated {
                old: old.object,
                new: new.object,
            },
            Notice::Deleted(tombstone) => Self::Deleted {
                object: tombstone.last.object,
                inferred: tombstone.inferred,
            },
            Notice::Synced => Self::Synced,
        }
    }
}
