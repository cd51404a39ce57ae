//! etcd's rules as a pure type: revisions, leases, transactions, watches and compaction. The
//! models and the memory backend both run on it, and a live test holds it to a real etcd.
//!
//! It has no clock: a lease expires when its owner calls [`Server::revoke`].
#![allow(missing_docs)]

use std::collections::{BTreeMap, BTreeSet};

use super::{Compare, Entry, LeaseId, Read, Reply, Revision, Txn, Write};
use crate::machine::Visit;

/// etcd's default for `--max-txn-ops`.
const MAX_OPERATIONS: usize = 128;

/// A key. Those that start with a prefix sort together, directly after it.
pub trait Path: Clone + Ord {
    fn is_under(&self, prefix: &Self) -> bool;
}

impl Path for Vec<u8> {
    fn is_under(&self, prefix: &Self) -> bool {
        self.starts_with(prefix)
    }
}

/// The values of a map whose keys start with `prefix`.
pub fn under<'a, K: Path, T>(
    map: &'a BTreeMap<K, T>,
    prefix: &K,
) -> impl Iterator<Item = &'a T> + use<'a, K, T> {
    let prefix = prefix.clone();
    map.range(prefix.clone()..)
        .map_while(move |(key, value)| key.is_under(&prefix).then_some(value))
}

/// A definite no.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the lease has ended")]
    NoLease,
    #[error("a key that is put appears twice in the transaction")]
    DuplicateKey,
    #[error("the transaction has more than {MAX_OPERATIONS} conditions or operations")]
    TooLarge,
    #[error("the revision has been compacted away")]
    Compacted,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Server<K, V> {
    entries: BTreeMap<K, Entry<K, V>>,
    #[visit(skip)]
    leases: BTreeSet<LeaseId>,
    #[visit(counter = Version)]
    next_revision: u64,
    /// No watch can start before this revision.
    #[visit(cursor = Version)]
    compacted: u64,
}

impl<K, V> Default for Server<K, V> {
    fn default() -> Self {
        Self {
            entries: BTreeMap::new(),
            leases: BTreeSet::new(),
            next_revision: 2,
            compacted: 0,
        }
    }
}

impl<K: Path, V: Clone> Server<K, V> {
    pub fn revision(&self) -> Revision {
        Revision::new(self.next_revision - 1)
    }

    pub fn get(&self, key: &K) -> Option<&Entry<K, V>> {
        self.entries.get(key)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry<K, V>> {
        self.entries.values()
    }

    pub fn list<'a>(&'a self, prefix: &K) -> impl Iterator<Item = &'a Entry<K, V>> + use<'a, K, V> {
        under(&self.entries, prefix)
    }

    pub fn txn(&mut self, txn: &Txn<K, V>) -> Result<Reply<K, V>, Refusal> {
        well_formed(txn)?;
        let succeeded = txn.when.iter().all(|compare| self.holds(compare));
        let read = if succeeded { &txn.read } else { &txn.otherwise };
        let found = read.as_ref().and_then(|read| self.read(read)).cloned();
        if succeeded {
            self.write(&txn.writes)?;
        }
        Ok(Reply {
            succeeded,
            revision: self.revision(),
            found,
        })
    }

    pub fn leases(&self) -> impl Iterator<Item = LeaseId> {
        self.leases.iter().copied()
    }

    pub fn has_lease(&self, lease: LeaseId) -> bool {
        self.leases.contains(&lease)
    }

    /// Starts a lease. The caller picks an ID that has never been used.
    pub fn grant(&mut self, lease: LeaseId) {
        self.leases.insert(lease);
    }

    /// Ends a lease, and deletes its keys in one revision.
    pub fn revoke(&mut self, lease: LeaseId) -> Result<(), Refusal> {
        let keys = self.leased_keys(lease)?;
        self.leases.remove(&lease);
        self.write(&keys.into_iter().map(Write::Delete).collect::<Vec<_>>())
    }

    pub fn leased_keys(&self, lease: LeaseId) -> Result<Vec<K>, Refusal> {
        if !self.has_lease(lease) {
            return Err(Refusal::NoLease);
        }
        let leased = self.entries().filter(|entry| entry.lease == Some(lease));
        Ok(leased.map(|entry| entry.key.clone()).collect())
    }

    /// Whether a watch can start at a revision. Once it has caught up, compaction leaves it alone.
    pub fn open_watch(&self, seen: Revision) -> Result<(), Refusal> {
        if seen.get() < self.compacted {
            return Err(Refusal::Compacted);
        }
        Ok(())
    }

    /// Whether a watch on a key that existed at `seen` has a deletion to report. That needs no
    /// history: either the key is gone, or it is younger than `seen`.
    pub fn deleted_since(&self, key: &K, seen: Revision) -> bool {
        self.get(key).is_none_or(|entry| entry.created > seen)
    }

    /// Forgets every revision before the current one.
    pub fn compact(&mut self) {
        self.compacted = self.revision().get();
    }

    /// Zeroes the revisions of a key whose age nothing reads, which saves a model many states.
    pub fn forget_age(&mut self, key: &K) {
        if let Some(entry) = self.entries.get_mut(key) {
            (entry.created, entry.modified) = (Revision::new(0), Revision::new(0));
        }
    }

    pub fn holds(&self, compare: &Compare<K>) -> bool {
        match compare {
            Compare::Absent(key) => self.get(key).is_none(),
            Compare::Created(key, at) => self.get(key).is_some_and(|entry| entry.created == *at),
            Compare::Modified(key, at) => self.get(key).is_some_and(|entry| entry.modified == *at),
        }
    }

    fn read(&self, read: &Read<K>) -> Option<&Entry<K, V>> {
        match read {
            Read::Key(key) => self.get(key),
            Read::Newest { prefix, before } => self
                .list(prefix)
                .filter(|entry| before.is_none_or(|before| entry.created < before))
                .max_by_key(|entry| entry.created),
        }
    }

    fn write(&mut self, writes: &[Write<K, V>]) -> Result<(), Refusal> {
        let lacks_lease =
            |write: &_| matches!(write, Write::Put(.., Some(lease)) if !self.has_lease(*lease));
        if writes.iter().any(lacks_lease) {
            return Err(Refusal::NoLease);
        }
        let next = Revision::new(self.next_revision);
        for write in writes {
            match write {
                Write::Put(key, value, lease) => {
                    let entry = Entry {
                        key: key.clone(),
                        value: value.clone(),
                        created: self.get(key).map_or(next, |old| old.created),
                        modified: next,
                        lease: *lease,
                    };
                    self.entries.insert(key.clone(), entry);
                    self.next_revision = next.get() + 1;
                }
                Write::Delete(key) => {
                    if self.entries.remove(key).is_some() {
                        self.next_revision = next.get() + 1;
                    }
                }
            }
        }
        Ok(())
    }
}

fn well_formed<K: Path, V>(txn: &Txn<K, V>) -> Result<(), Refusal> {
    let operations = txn.writes.len() + usize::from(txn.read.is_some());
    if operations.max(txn.when.len()) > MAX_OPERATIONS {
        return Err(Refusal::TooLarge);
    }
    let uses = |key| txn.writes.iter().filter(|write| write.key() == key).count();
    let mut writes = txn.writes.iter();
    if writes.any(|write| matches!(write, Write::Put(key, ..) if uses(key) > 1)) {
        return Err(Refusal::DuplicateKey);
    }
    Ok(())
}
