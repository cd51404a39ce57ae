//! The keys of the model's etcd, in three bytes each.

use std::fmt;

use tenure::backend::kv::LeaseId;
use tenure::backend::kv::server::Path;
use tenure::locks::machine::{AcquisitionId, Layout, Parts, Ticket};

/// Where a key lives. `a/b/` lies under `a/`.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) enum Folder {
    A,
    AB,
    Other,
}

/// With no lease it is a prefix. With no sequence number it is in the layout of etcd's clients.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) struct Key {
    pub folder: Folder,
    lease: u8,
    sequence: u8,
}

/// Where the allocated ID is published.
pub(super) const ID: Key = Key::prefix(Folder::Other);

/// It is named like a lock, but is under no lease.
pub(super) const LOOKALIKE: Key = Key {
    lease: 0xff,
    ..Key::prefix(Folder::Other)
};

impl Key {
    pub const fn prefix(folder: Folder) -> Self {
        Self {
            folder,
            lease: 0,
            sequence: 0,
        }
    }

    /// A prefix under which all the acquisitions of one lease get the same key.
    pub const fn prefix_of_shared_keys(folder: Folder) -> Self {
        Self {
            sequence: 1,
            ..Self::prefix(folder)
        }
    }

    pub fn queue(self) -> Self {
        Self::prefix(self.folder)
    }
}

impl Path for Key {
    fn is_under(&self, prefix: &Self) -> bool {
        self.folder == prefix.folder || (prefix.folder, self.folder) == (Folder::A, Folder::AB)
    }
}

impl Layout for Key {
    fn join(queue: &Self, ticket: Ticket) -> Self {
        let shared = *queue == Self::prefix_of_shared_keys(queue.folder);
        Self {
            folder: queue.folder,
            lease: ticket.lease.get() as u8,
            sequence: if shared { 0 } else { ticket.id.0 as u8 },
        }
    }

    fn split(&self) -> Option<Parts<Self>> {
        (self.lease != 0).then(|| Parts {
            queue: self.queue(),
            lease: LeaseId::new(self.lease.into()),
            id: (self.sequence != 0).then(|| AcquisitionId(self.sequence.into())),
        })
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::A => "a",
            Self::AB => "a/b",
            Self::Other => "c",
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.folder, self.lease, self.sequence) {
            (Folder::Other, 0, _) => f.write_str("the ID"),
            (folder, 0, _) => write!(f, "{folder}/"),
            (folder, lease, 0) => write!(f, "{folder}/{lease:x}"),
            (folder, lease, sequence) => write!(f, "{folder}/{lease:x}-{sequence}"),
        }
    }
}
