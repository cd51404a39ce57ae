//! The reads and writes of one holder.
//!
//! A key that is the oldest in its queue stays so until it is deleted. So an acquisition owns the
//! lock exactly while the key that it was granted with exists. The key's name is not enough: a late
//! put can create it again, at the back of the queue.

use crate::backend::kv::{Compare, Read, Reply, Revision, Txn, Write};
use crate::machine::{Failure, Visit};

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Fence<K> {
    key: K,
    token: Revision,
    /// A write has no definite answer. While the lock is held it can still land, on top of whatever
    /// the holder reads or writes next, so the holder gets no further transaction.
    in_doubt: bool,
}

/// What a reply means to the holder.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Verdict {
    Done,
    Lost,
    /// The lock is held, but a key that had to be absent exists.
    Exists,
}

impl<K: Clone> Fence<K> {
    pub fn new(key: K, token: Revision) -> Self {
        Self {
            key,
            token,
            in_doubt: false,
        }
    }

    pub fn key(&self) -> &K {
        &self.key
    }

    pub fn token(&self) -> Revision {
        self.token
    }

    /// `None` while a write is in doubt.
    pub fn read<V>(&self, key: K) -> Option<Txn<K, V>> {
        let mut txn = self.fenced()?;
        txn.read = Some(Read::Key(key));
        Some(txn)
    }

    /// `None` while a write is in doubt, as this one is until [`Fence::write_answered`].
    pub fn write<V>(&mut self, absent: Vec<K>, writes: Vec<Write<K, V>>) -> Option<Txn<K, V>> {
        let mut txn = self.fenced()?;
        txn.when.extend(absent.into_iter().map(Compare::Absent));
        txn.writes = writes;
        self.in_doubt = true;
        Some(txn)
    }

    pub fn write_answered(&mut self, failure: Option<Failure>) {
        self.in_doubt = failure == Some(Failure::Unknown);
    }

    pub fn verdict<V>(&self, reply: &Reply<K, V>) -> Verdict {
        if reply.succeeded {
            Verdict::Done
        } else if reply.found.as_ref().map(|own| own.created) == Some(self.token) {
            Verdict::Exists
        } else {
            Verdict::Lost
        }
    }

    fn fenced<V>(&self) -> Option<Txn<K, V>> {
        (!self.in_doubt).then(|| Txn {
            when: vec![Compare::Created(self.key.clone(), self.token)],
            read: None,
            writes: Vec::new(),
            otherwise: Some(Read::Key(self.key.clone())),
        })
    }
}
