use std::fmt;

use crate::machine::{Series, Visit, Visitor};

/// A point in a store's history. Every transaction that changes something gets a higher one.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Revision(u64);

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
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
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
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Entry<K = Vec<u8>, V = Vec<u8>> {
    /// The key.
    pub key: K,
    /// Its value.
    pub value: V,
    /// When it was created. A key that is deleted and put again has a new one.
    pub created: Revision,
    /// When it was last put.
    pub modified: Revision,
    /// The lease that it ends with.
    pub lease: Option<LeaseId>,
}

/// A condition of a [`Txn`].
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Compare<K = Vec<u8>> {
    /// The key does not exist.
    Absent(K),
    /// The key exists, and was created at this revision.
    Created(K, Revision),
    /// The key exists, and was last put at this revision.
    Modified(K, Revision),
}

/// A search for one entry.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Read<K = Vec<u8>> {
    /// The entry with this key.
    Key(K),
    /// The entry under a prefix that was created last.
    Newest {
        /// What its key starts with.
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
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Txn<K = Vec<u8>, V = Vec<u8>> {
    /// The conditions.
    pub when: Vec<Compare<K>>,
    /// What to read if they hold. It does not see the writes.
    pub read: Option<Read<K>>,
    /// What to write if they hold. A key that is put may appear only once.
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
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Reply<K = Vec<u8>, V = Vec<u8>> {
    /// Whether the conditions held.
    pub succeeded: bool,
    /// The store's revision after the transaction.
    pub revision: Revision,
    /// What its read found.
    pub found: Option<Entry<K, V>>,
}

// Keys hold lease IDs, so a model picks those from a fixed set and only revisions are renumbered.

impl Visit for Revision {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        visitor.number(Series::Version, &mut self.0);
    }
}

impl<K, V> Visit for Entry<K, V> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.created.visit(visitor);
        self.modified.visit(visitor);
    }
}

impl<K, V> Visit for Txn<K, V> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        for compare in &mut self.when {
            if let Compare::Created(_, revision) | Compare::Modified(_, revision) = compare {
                revision.visit(visitor);
            }
        }
        for read in self.read.iter_mut().chain(&mut self.otherwise) {
            if let Read::Newest { before, .. } = read {
                before.visit(visitor);
            }
        }
    }
}

impl<K, V> Visit for Reply<K, V> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.revision.visit(visitor);
        self.found.visit(visitor);
    }
}
