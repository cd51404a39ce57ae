//! The collector: it breaks a lock whose owner it has seen owning for too long.
//!
//! An owner stays the owner until its key is deleted, so an old list cannot mislead: the delete
//! names the revision, and finds either that same owner or nothing. A delete that fails is sent
//! again after the next list.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use super::Layout;
use crate::backend::kv::server::under;
use crate::backend::kv::{Compare, Entry, Revision, Txn, Write};
use crate::machine::{Machine, Time, Visit};

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Collector<K, V> {
    max_hold: Duration,
    dry_run: bool,
    /// Each owner in the last list: its revision, and when it was first seen owning.
    owners: BTreeMap<K, (Revision, Time)>,
    values: PhantomData<V>,
}

/// What is to become of one key. A duration is how long it has been seen owning.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Decision<K, V> {
    NotALock,
    Waiting,
    Young(Duration),
    WouldBreak(Duration),
    Break(Duration, Txn<K, V>),
}

impl<K, V> Collector<K, V> {
    pub fn new(max_hold: Duration, dry_run: bool) -> Self {
        Self {
            max_hold,
            dry_run,
            owners: BTreeMap::new(),
            values: PhantomData,
        }
    }
}

impl<K: Layout, V> Machine for Collector<K, V> {
    /// Whole queues as of one revision, given at a time after the list was answered.
    type Input = Vec<Entry<K, V>>;
    type Effect = (Entry<K, V>, Decision<K, V>);

    fn handle(&mut self, now: Time, list: Self::Input, effects: &mut Vec<Self::Effect>) {
        let created = (list.iter().map(|entry| (entry.key.clone(), entry.created))).collect();
        let mut oldest_in_queue = BTreeMap::new();
        let earlier = std::mem::take(&mut self.owners);
        for entry in list {
            let parts = entry.key.split();
            let Some(parts) = parts.filter(|parts| entry.lease == Some(parts.lease)) else {
                effects.push((entry, Decision::NotALock));
                continue;
            };
            // The whole prefix counts: the keys of the lock `a/b` are in the queue of `a` too.
            let oldest = oldest_in_queue
                .entry(parts.queue)
                .or_insert_with_key(|queue| under(&created, queue).min().copied());
            if *oldest != Some(entry.created) {
                effects.push((entry, Decision::Waiting));
                continue;
            }
            let since = match earlier.get(&entry.key) {
                Some(&(revision, since)) if revision == entry.modified => since,
                _ => now,
            };
            self.owners
                .insert(entry.key.clone(), (entry.modified, since));
            let decision = self.judge(&entry, now.since(since));
            effects.push((entry, decision));
        }
    }
}

impl<K: Layout, V> Collector<K, V> {
    fn judge(&self, owner: &Entry<K, V>, age: Duration) -> Decision<K, V> {
        if age < self.max_hold {
            return Decision::Young(age);
        }
        if self.dry_run {
            return Decision::WouldBreak(age);
        }
        let mut txn = Txn::default();
        txn.when
            .push(Compare::Modified(owner.key.clone(), owner.modified));
        txn.writes.push(Write::Delete(owner.key.clone()));
        Decision::Break(age, txn)
    }
}
