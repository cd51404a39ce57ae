use std::fmt;

use crate::machine::Visit;

/// A point in a store's history. Every transaction that changes something gets a higher one.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
pub struct Revision(#[visit(number = Version)] u64);

impl Revision {
    /// Wraps a store's number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The store's number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names a lease. It prints in hexadecimal, as in `etcdctl`.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
// Keys hold lease IDs, so a model picks those from a fixed set and does not renumber them.
pub struct LeaseId(u64);

impl LeaseId {
    /// Wraps a store's number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The store's number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for LeaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

/// A key as the store holds it.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
pub struct Entry<K = Vec<u8>, V = Vec<u8>> {
    /// The key.
    #[visit(skip)]
    pub key: K,
    /// Its value.
    #[visit(skip)]
    pub value: V,
    /// When it was created. A key that is deleted and put again has a new one.
    pub created: Revision,
    /// When it was last put.
    pub modified: Revision,
    /// The lease that it ends with.
    pub lease: Option<LeaseId>,
}

/// A condition of a [`Txn`].
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
pub enum Compare<K = Vec<u8>> {
    /// The key does not exist.
    Absent(#[visit(skip)] K),
    /// The key exists, and was created at this revision.
    Created(#[visit(skip)] K, Revision),
    /// The key exists, and was last put at this revision.
    Modified(#[visit(skip)] K, Revision),
}

/// A search for one entry.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
pub enum Read<K = Vec<u8>> {
    /// The entry with this key.
    Key(#[visit(skip)] K),
    /// The entry under a prefix that was created last.
    Newest {
        /// What its key starts with.
        #[visit(skip)]
        prefix: K,
        /// Leaves out the entries created at this revision or later.
        before: Option<Revision>,
    },
}

/// A change to one key.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Write<K = Vec<u8>, V = Vec<u8>> {
    /// Sets the key's value and its lease.
    Put(K, V, Option<LeaseId>),
    /// Deletes the key, if it exists.
    Delete(K),
}

impl<K, V> Write<K, V> {
    /// The key that it changes.
    pub fn key(&self) -> &K {
        let (Self::Put(key, ..) | Self::Delete(key)) = self;
        key
    }
}

/// A transaction: if every condition holds, a read and then the writes, and otherwise another read.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
pub struct Txn<K = Vec<u8>, V = Vec<u8>> {
    /// The conditions.
    pub when: Vec<Compare<K>>,
    /// What to read if they hold. It does not see the writes.
    pub read: Option<Read<K>>,
    /// What to write if they hold. A key that is put may appear only once.
    #[visit(skip)]
    pub writes: Vec<Write<K, V>>,
    /// What to read if they do not hold.
    pub otherwise: Option<Read<K>>,
}

impl<K, V> Default for Txn<K, V> {
    fn default() -> Self {
        Self {
            when: Vec::new(),
            read: None,
            writes: Vec::new(),
            otherwise: None,
        }
    }
}

/// The answer to a [`Txn`].
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
pub struct Reply<K = Vec<u8>, V = Vec<u8>> {
    /// Whether the conditions held.
    pub succeeded: bool,
    /// The store's revision after the transaction.
    pub revision: Revision,
    /// What its read found.
    pub found: Option<Entry<K, V>>,
}
