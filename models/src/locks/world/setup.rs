//! Who is in a world, what can go wrong in it, and what is taken away from the machines.

use super::key::{Folder, Key};
use crate::locks::weaken::{self, Wrapper};
use crate::{Actor, Fault};

pub(in crate::locks) const CLIENTS: [Actor; 3] = [
    Actor::new(0, "client A"),
    Actor::new(1, "client B"),
    Actor::new(2, "client C"),
];
pub(in crate::locks) const COLLECTORS: [Actor; 2] = [
    Actor::new(3, "the collector"),
    Actor::new(4, "the second collector"),
];

#[derive(Clone, Debug)]
pub(in crate::locks) struct Locks {
    pub clients: Vec<ClientKind>,
    /// Each caller's client, and the lock that it takes.
    pub callers: Vec<(usize, Folder)>,
    pub collectors: Vec<CollectorKind>,
    /// How many ticks an owner is allowed.
    pub limit: u8,
    /// How many calls of `lock` there are in all.
    pub locks: u8,
    pub work: Work,
    pub faults: u8,
    pub kinds: &'static [Fault],
    /// Whether faults strike only unlocks.
    pub only_unlocks_fail: bool,
    /// Whether a fault can end a lease that is being renewed, or make its client give it up.
    pub leases_fail: bool,
    pub cancels: Cancels,
    /// Whether there is a key that is named like a lock, but is none.
    pub lookalike: bool,
    /// Whether answers travel, and those that the machine no longer needs arrive all the same.
    /// Otherwise they come at once, and are dropped as the driver drops them.
    pub slow_answers: bool,
    pub wrapper: Wrapper,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(in crate::locks) enum ClientKind {
    Ours,
    /// Ours, but with one key for all the acquisitions of a lease.
    OursWithSharedKeys,
    ForgetsFailedUnlocks,
    RetriesUnlocksByName,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(in crate::locks) enum CollectorKind {
    Ours,
    DryRun,
    Cilium,
}

/// Whether a caller can give up in the middle of a wait or a write.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(in crate::locks) enum Cancels {
    Never,
    AsAFault,
    Freely,
}

/// What a holder does before it unlocks.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(in crate::locks) enum Work {
    Nothing,
    /// It reads the ID, and publishes a new one if there is none.
    Allocate,
    /// It publishes a new ID on the condition that there is none.
    Create,
}

impl Locks {
    /// So many of our clients, with a caller each for the lock `a`, in a world where nothing fails.
    pub fn calm(clients: usize, locks: u8) -> Self {
        Self {
            clients: vec![ClientKind::Ours; clients],
            callers: (0..clients).map(|client| (client, Folder::A)).collect(),
            collectors: Vec::new(),
            limit: 1,
            locks,
            work: Work::Nothing,
            faults: 0,
            kinds: &[],
            only_unlocks_fail: false,
            leases_fail: false,
            cancels: Cancels::Never,
            lookalike: false,
            slow_answers: false,
            wrapper: weaken::NOTHING,
        }
    }

    /// The same, with every fault and with cancellations.
    pub fn hostile(clients: usize, locks: u8, faults: u8) -> Self {
        Self {
            leases_fail: faults > 0,
            cancels: Cancels::AsAFault,
            ..Self::calm(clients, locks).failing(faults, Fault::USUAL)
        }
    }

    pub fn failing(self, faults: u8, kinds: &'static [Fault]) -> Self {
        Self {
            faults,
            kinds,
            ..self
        }
    }

    pub fn cancelling_freely(self) -> Self {
        Self {
            cancels: Cancels::Freely,
            ..self
        }
    }

    pub fn first_client(mut self, kind: ClientKind) -> Self {
        self.clients[0] = kind;
        self
    }

    pub fn collected_by(mut self, kind: CollectorKind) -> Self {
        self.collectors.push(kind);
        self
    }

    pub fn doing(self, work: Work) -> Self {
        Self { work, ..self }
    }

    /// The second caller takes the lock `a/b`.
    pub fn nested(mut self) -> Self {
        self.callers[1].1 = Folder::AB;
        self
    }

    pub fn wrapped_in(self, wrapper: Wrapper) -> Self {
        Self { wrapper, ..self }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn queue_of(&self, caller: usize) -> Key {
        let (client, folder) = self.callers[caller];
        match self.clients[client] {
            ClientKind::Ours => Key::prefix(folder),
            _ => Key::prefix_of_shared_keys(folder),
        }
    }

    pub fn callers_of(&self, client: usize) -> impl Iterator<Item = usize> {
        (0..self.callers.len()).filter(move |caller| self.callers[*caller].0 == client)
    }

    /// Whether every caller has a client of its own, and any could stand for any other.
    pub fn has_twins(&self) -> bool {
        self.clients.iter().all(|kind| *kind == ClientKind::Ours)
            && (self.callers.iter().enumerate()).all(|(who, caller)| *caller == (who, Folder::A))
    }

    /// Whether the client runs the production machine.
    pub fn is_ours(&self, client: usize) -> bool {
        matches!(
            self.clients[client],
            ClientKind::Ours | ClientKind::OursWithSharedKeys
        )
    }
}
