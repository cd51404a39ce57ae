//! The keys of the model's etcd, in three bytes each. Production code spells and parses them.

use std::fmt;
use std::sync::LazyLock;

use tenure::backend::kv::LeaseId;
use tenure::backend::kv::server::Path;
use tenure::locks::machine::{AcquisitionId, Layout, Parts, Ticket, wire};
use tenure::machine::Visit;

/// Where a key lives. `a/b/` lies under `a/`.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
pub(in crate::locks) enum Folder {
    A,
    AB,
    Other,
}

/// With no lease it is a prefix. With no sequence number it is in the layout of etcd's clients.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
pub(in crate::locks) struct Key {
    pub folder: Folder,
    lease: u8,
    sequence: u8,
}

/// Where the allocated ID is published.
pub(in crate::locks) const ID: Key = Key::prefix(Folder::Other);

/// It is named like a lock, but is under no lease.
pub(in crate::locks) const LOOKALIKE: Key = Key {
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
    /// As production spells it, which [`parse`] makes sure of, or else as etcd's own clients do.
    fn join(queue: &Self, ticket: Ticket) -> Self {
        let shared = *queue == Self::prefix_of_shared_keys(queue.folder);
        Self {
            folder: queue.folder,
            lease: ticket.lease.get() as u8,
            sequence: if shared { 0 } else { ticket.id.0 as u8 },
        }
    }

    fn split(&self) -> Option<Parts<Self>> {
        let (lease, sequence) = (usize::from(self.lease), usize::from(self.sequence));
        PARSED[self.folder as usize][lease][sequence].clone()
    }
}

const FOLDERS: [Folder; 3] = [Folder::A, Folder::AB, Folder::Other];

type BySequence = [Option<Parts<Key>>; 8];

/// What the wire translation makes of each key, by folder, lease and sequence number.
static PARSED: LazyLock<[Vec<BySequence>; 3]> = LazyLock::new(|| {
    FOLDERS.map(|folder| {
        let under = |lease| {
            std::array::from_fn(|sequence| {
                parse(Key {
                    folder,
                    lease,
                    sequence: sequence as u8,
                })
            })
        };
        (0..=u8::MAX).map(under).collect()
    })
});

fn parse(key: Key) -> Option<Parts<Key>> {
    let queue_of = |folder: Folder| wire::queue(folder.to_string().as_bytes());
    let bytes = key.to_string().into_bytes();
    if key.lease != 0 && key.sequence != 0 {
        let (lease, id) = (
            LeaseId::new(key.lease.into()),
            AcquisitionId(key.sequence.into()),
        );
        let spelled = Layout::join(&queue_of(key.folder), Ticket { lease, id });
        assert!(spelled == bytes, "production does not spell {key} so");
    }
    let Parts { queue, lease, id } = Layout::split(&bytes)?;
    let folder = FOLDERS
        .into_iter()
        .find(|folder| queue_of(*folder) == queue);
    let queue = Key::prefix(folder.expect("a key's queue is that of some lock"));
    Some(Parts { queue, lease, id })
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
