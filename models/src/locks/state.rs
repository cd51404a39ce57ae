//! What a state holds, and what travels between the processes and etcd.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use tenure::backend::kv::server::Server;
use tenure::backend::kv::{Entry, LeaseId, Reply, Revision, Txn};
use tenure::locks::machine::client::{Client, Step};
use tenure::locks::machine::collector::Collector;
use tenure::locks::machine::fence::{Fence, Verdict};
use tenure::locks::machine::{AcquisitionId, Ticket};
use tenure::machine::{Time, Visit, Visitor};

use super::key::Key;
use super::upstream::{CiliumOperator, GoMutex};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct State {
    /// The value of a lock's key is the number of the acquisition that put it.
    pub etcd: Server<Key, u8>,
    pub clients: SmallVec<[Process; 2]>,
    pub callers: SmallVec<[Caller; 2]>,
    /// Each collector's machines, by what they are shown: one machine, unless it is weakened.
    pub collectors: SmallVec<[BTreeMap<Key, Judge>; 1]>,
    /// Since when each owner has really owned its lock. It is kept only if something collects.
    pub owners: SmallVec<[(Revision, Time); 2]>,
    /// Among clients that are alike, the first to put a key is called A. The others wait for that.
    pub all_may_lock: bool,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Process {
    pub machine: Locker,
    /// The lease that it renews.
    pub kept: Option<LeaseId>,
    /// Whether a put under that lease has gone unanswered.
    pub doubt: bool,
    pub locks_called: u8,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Locker {
    Ours(Client<Key, u8>),
    Go(GoMutex),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Judge {
    Ours(Collector<Key, u8>),
    Cilium(CiliumOperator),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Caller {
    Idle,
    Waiting(AcquisitionId),
    Holding(AcquisitionId, Fence<Key>),
    /// It has been told of the loss, but was paused in mid-work and carries on.
    Deposed(Fence<Key>),
    Leaving(AcquisitionId),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Call {
    Grant,
    Queue(Ticket, Step, Txn<Key, u8>),
    Watch(Ticket, Key, Revision),
    Sweep(LeaseId),
    /// A caller's read or write, under the acquisition with this key and token.
    Fenced(usize, Key, Revision, Txn<Key, u8>),
    List,
    Break(Txn<Key, u8>),
}

/// Some answers carry the truth beside what etcd says, for the properties alone.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Answer {
    Granted(LeaseId),
    NoLease,
    /// With the revision of the ticket's key, if that key owns the lock.
    Queue(Reply<Key, u8>, Option<Revision>),
    Deleted,
    Keys(Vec<Key>),
    Fenced(Reply<Key, u8>, Verdict),
    Listed(Vec<Entry<Key, u8>>),
    Broke(bool),
}

impl State {
    /// The oldest key under the whole prefix.
    pub fn owner(&self, queue: Key) -> Option<&Entry<Key, u8>> {
        self.etcd.list(&queue).min_by_key(|entry| entry.created)
    }

    /// The create revision of a key, if it owns the lock that it is named after.
    pub fn owning(&self, key: Key) -> Option<Revision> {
        let owner = self.owner(key.queue()).filter(|owner| owner.key == key);
        owner.map(|owner| owner.created)
    }

    pub fn exists(&self, fence: &Fence<Key>) -> bool {
        (self.etcd.get(fence.key())).is_some_and(|entry| entry.created == fence.token())
    }

    pub fn lock_keys(&self) -> impl Iterator<Item = &Entry<Key, u8>> {
        self.etcd.entries().filter(|entry| entry.lease.is_some())
    }
}

impl Caller {
    pub fn id(&self) -> Option<AcquisitionId> {
        match self {
            Self::Waiting(id) | Self::Holding(id, _) | Self::Leaving(id) => Some(*id),
            Self::Idle | Self::Deposed(_) => None,
        }
    }

    pub fn fence(&mut self) -> Option<&mut Fence<Key>> {
        match self {
            Self::Holding(_, fence) | Self::Deposed(fence) => Some(fence),
            _ => None,
        }
    }
}

impl Visit for State {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.etcd.visit(visitor);
        for process in &mut self.clients {
            match &mut process.machine {
                Locker::Ours(machine) => machine.visit(visitor),
                Locker::Go(machine) => machine.visit(visitor),
            }
        }
        for fence in self.callers.iter_mut().filter_map(Caller::fence) {
            fence.visit(visitor);
        }
        for judge in self.collectors.iter_mut().flat_map(BTreeMap::values_mut) {
            match judge {
                Judge::Ours(machine) => machine.visit(visitor),
                Judge::Cilium(machine) => machine.visit(visitor),
            }
        }
        self.owners.visit(visitor);
    }
}

impl Visit for Call {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::Queue(.., txn) | Self::Break(txn) => txn.visit(visitor),
            Self::Watch(.., seen) => seen.visit(visitor),
            Self::Fenced(_, _, token, txn) => {
                token.visit(visitor);
                txn.visit(visitor);
            }
            Self::Grant | Self::Sweep(_) | Self::List => {}
        }
    }
}

impl Visit for Answer {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::Queue(reply, owning) => {
                reply.visit(visitor);
                owning.visit(visitor);
            }
            Self::Fenced(reply, _) => reply.visit(visitor),
            Self::Listed(entries) => entries.visit(visitor),
            _ => {}
        }
    }
}
