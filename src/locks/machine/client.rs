//! A client: one lease, and any number of acquisitions under it.
//!
//! An acquisition puts a key into the lock's queue, watches the key ahead of its own until there is
//! none, holds, and deletes its key. Every request is answered once, by a reply or a failure, and
//! every failure is retried. The driver spaces the retries.

use std::collections::BTreeMap;

use super::fence::Fence;
use super::{AcquisitionId, Layout, Ticket};
use crate::backend::kv::{Compare, LeaseId, Read, Reply, Revision, Txn, Write};
use crate::machine::{Failure, Machine, Time, Visit};

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Client<K, V> {
    /// The value of its keys.
    holder: V,
    session: Session,
    acquisitions: BTreeMap<AcquisitionId, Acquisition<K>>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
enum Session {
    None,
    Granting,
    Live {
        lease: LeaseId,
        /// A put under this lease went unanswered. It can land at any time, even after its key was
        /// deleted, so the lease's keys are swept for as long as the lease lives.
        sweeping: bool,
    },
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
struct Acquisition<K> {
    queue: K,
    stage: Stage,
}

/// A revision here is the one at which the acquisition's key was created.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
enum Stage {
    /// Its put is in flight, or is sent as soon as there is a lease.
    Joining,
    /// Its caller gave up while the put was in flight. The answer says what there is to delete.
    Cancelled,
    /// It watches the key ahead, and looks at the queue again whenever that watch ends.
    Waiting(Revision),
    /// It watches its own key, and looks at the queue again whenever that watch ends.
    Holding(Revision),
    /// Its delete is sent until one is answered.
    Leaving(Option<Revision>),
}

/// What a transaction is for.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
pub enum Step {
    Join,
    Look,
    Leave,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Input<K, V> {
    /// A caller wants the lock with this queue.
    Lock(AcquisitionId, K),
    /// The caller unlocked, dropped its guard, or gave up waiting.
    Release(AcquisitionId),
    /// The last input.
    Close,
    /// The answer to [`Effect::Grant`], or `None` if it failed.
    Granted(Option<LeaseId>),
    /// etcd says that the lease has ended, or has confirmed no renewal for as long as it lasts.
    LeaseLost(LeaseId),
    Answered(Ticket, Step, Result<Reply<K, V>, Failure>),
    /// The key was deleted, or the watch was compacted away, cut, or quiet for too long.
    WatchEnded(Ticket),
    /// The answer to [`Effect::Sweep`], which is empty if it failed.
    Swept(LeaseId, Vec<K>),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Effect<K, V> {
    Grant,
    /// Renew the lease until it is lost.
    Keep(LeaseId),
    /// Stop renewing the lease, and try once to revoke it.
    Abandon(LeaseId),
    Send(Ticket, Step, Txn<K, V>),
    /// Wait for the deletion of a key that existed at this revision.
    Watch(Ticket, K, Revision),
    /// After a pause, read the keys under the lease.
    Sweep(LeaseId),
    Tell(AcquisitionId, News<K>),
}

/// What a caller is told.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum News<K> {
    Acquired(Fence<K>),
    /// The acquisition is over: its key is gone, or goes with a lease that nobody renews.
    Lost,
    /// The acquisition is over, as its caller asked.
    Released,
}

type Effects<K, V> = Vec<Effect<K, V>>;

impl<K: Layout, V: Clone> Machine for Client<K, V> {
    type Input = Input<K, V>;
    type Effect = Effect<K, V>;

    fn handle(&mut self, _: Time, input: Input<K, V>, effects: &mut Effects<K, V>) {
        match input {
            Input::Lock(id, queue) => self.lock(id, queue, effects),
            Input::Release(id) => self.release(id, effects),
            Input::Close => self.close(effects),
            Input::Granted(lease) => self.granted(lease, effects),
            Input::LeaseLost(lease) if self.lease() == Some(lease) => {
                self.lease_lost(lease, effects);
            }
            Input::Answered(ticket, step, answer) => self.answered(ticket, step, answer, effects),
            Input::WatchEnded(ticket) => {
                if let Some(stage @ (Stage::Waiting(_) | Stage::Holding(_))) = self.stage(ticket) {
                    self.enter(ticket, stage, effects);
                }
            }
            Input::Swept(lease, keys) if self.lease() == Some(lease) => {
                self.swept(lease, &keys, effects);
            }
            Input::LeaseLost(_) | Input::Swept(..) => {}
        }
    }
}

impl<K: Layout, V: Clone> Client<K, V> {
    pub fn new(holder: V) -> Self {
        Self {
            holder,
            session: Session::None,
            acquisitions: BTreeMap::new(),
        }
    }

    fn lease(&self) -> Option<LeaseId> {
        match self.session {
            Session::Live { lease, .. } => Some(lease),
            Session::None | Session::Granting => None,
        }
    }

    /// `None` for a ticket that is over: what still arrives for it is ignored.
    fn stage(&self, ticket: Ticket) -> Option<Stage> {
        let acquisition = self.acquisitions.get(&ticket.id)?;
        (self.lease() == Some(ticket.lease)).then_some(acquisition.stage)
    }

    fn lock(&mut self, id: AcquisitionId, queue: K, effects: &mut Effects<K, V>) {
        let stage = Stage::Joining;
        self.acquisitions.insert(id, Acquisition { queue, stage });
        match self.session {
            Session::None => self.seek_lease(effects),
            Session::Granting => {}
            Session::Live { lease, .. } => self.enter(Ticket { lease, id }, stage, effects),
        }
    }

    fn release(&mut self, id: AcquisitionId, effects: &mut Effects<K, V>) {
        let lease = self.lease();
        let Some(acquisition) = self.acquisitions.get_mut(&id) else {
            return;
        };
        match (lease, acquisition.stage) {
            (None, _) => self.end(id, News::Released, effects),
            (Some(_), Stage::Joining) => acquisition.stage = Stage::Cancelled,
            (Some(lease), Stage::Waiting(created) | Stage::Holding(created)) => {
                self.enter(Ticket { lease, id }, Stage::Leaving(Some(created)), effects);
            }
            (Some(_), Stage::Cancelled | Stage::Leaving(_)) => {}
        }
    }

    /// Holders hear of the loss before the lease is revoked.
    fn close(&mut self, effects: &mut Effects<K, V>) {
        let ids = std::mem::take(&mut self.acquisitions).into_keys();
        effects.extend(ids.map(|id| Effect::Tell(id, News::Lost)));
        effects.extend(self.lease().map(Effect::Abandon));
        self.session = Session::None;
    }

    fn seek_lease(&mut self, effects: &mut Effects<K, V>) {
        self.session = Session::None;
        if !self.acquisitions.is_empty() {
            self.session = Session::Granting;
            effects.push(Effect::Grant);
        }
    }

    fn granted(&mut self, lease: Option<LeaseId>, effects: &mut Effects<K, V>) {
        let Some(lease) = lease else {
            return self.seek_lease(effects);
        };
        let sweeping = false;
        self.session = Session::Live { lease, sweeping };
        effects.push(Effect::Keep(lease));
        for id in self.acquisitions.keys().copied().collect::<Vec<_>>() {
            self.enter(Ticket { lease, id }, Stage::Joining, effects);
        }
    }

    /// Waiters join their queues again, under a new lease.
    fn lease_lost(&mut self, lease: LeaseId, effects: &mut Effects<K, V>) {
        self.acquisitions.retain(|id, acquisition| {
            let waits = matches!(acquisition.stage, Stage::Joining | Stage::Waiting(_));
            acquisition.stage = Stage::Joining;
            effects.extend((!waits).then_some(Effect::Tell(*id, News::Lost)));
            waits
        });
        effects.push(Effect::Abandon(lease));
        self.seek_lease(effects);
    }

    fn answered(
        &mut self,
        ticket: Ticket,
        step: Step,
        answer: Result<Reply<K, V>, Failure>,
        effects: &mut Effects<K, V>,
    ) {
        let Some(stage) = self.stage(ticket).filter(|stage| stage.step() == step) else {
            return;
        };
        if step == Step::Join && matches!(answer, Err(Failure::Unknown)) {
            self.start_sweeping(effects);
        }
        match (stage, answer) {
            (Stage::Joining, Ok(reply)) if reply.succeeded => {
                self.queued(ticket, reply.revision, reply, effects);
            }
            // An earlier send has landed.
            (
                Stage::Joining,
                Ok(Reply {
                    found: Some(own), ..
                }),
            ) => {
                self.enter(ticket, Stage::Waiting(own.created), effects);
            }
            (Stage::Cancelled, Err(Failure::Rejected)) | (Stage::Leaving(_), Ok(_)) => {
                self.end(ticket.id, News::Released, effects);
            }
            (Stage::Cancelled, _) => self.enter(ticket, Stage::Leaving(None), effects),
            (Stage::Waiting(created) | Stage::Holding(created), Ok(reply)) if reply.succeeded => {
                self.queued(ticket, created, reply, effects);
            }
            // Its key is gone. If a waiter joined again here, slow waiters could be broken in turn
            // for ever, each before it learns that it owns the lock.
            (Stage::Waiting(_) | Stage::Holding(_), Ok(_)) => {
                self.end(ticket.id, News::Lost, effects);
            }
            (stage, _) => self.enter(ticket, stage, effects),
        }
    }

    /// The reply shows, at one revision, that the ticket's key exists and which key is ahead of it.
    fn queued(
        &mut self,
        ticket: Ticket,
        created: Revision,
        reply: Reply<K, V>,
        effects: &mut Effects<K, V>,
    ) {
        let Some(acquisition) = self.acquisitions.get_mut(&ticket.id) else {
            return;
        };
        if let Some(ahead) = reply.found {
            acquisition.stage = Stage::Waiting(created);
            return effects.push(Effect::Watch(ticket, ahead.key, reply.revision));
        }
        let key = K::join(&acquisition.queue, ticket);
        if acquisition.stage != Stage::Holding(created) {
            acquisition.stage = Stage::Holding(created);
            let fence = Fence::new(key.clone(), created);
            effects.push(Effect::Tell(ticket.id, News::Acquired(fence)));
        }
        effects.push(Effect::Watch(ticket, key, reply.revision));
    }

    fn start_sweeping(&mut self, effects: &mut Effects<K, V>) {
        if let Session::Live { lease, sweeping } = &mut self.session
            && !std::mem::replace(sweeping, true)
        {
            effects.push(Effect::Sweep(*lease));
        }
    }

    /// An acquisition that is over is never wanted again, so the list may be of any age.
    fn swept(&mut self, lease: LeaseId, keys: &[K], effects: &mut Effects<K, V>) {
        for parts in keys.iter().filter_map(K::split) {
            if let Some(id) = parts.id
                && !self.acquisitions.contains_key(&id)
            {
                let (queue, stage) = (parts.queue, Stage::Leaving(None));
                self.acquisitions.insert(id, Acquisition { queue, stage });
                self.enter(Ticket { lease, id }, stage, effects);
            }
        }
        effects.push(Effect::Sweep(lease));
    }

    /// Moves an acquisition to a stage, and sends that stage's transaction.
    fn enter(&mut self, ticket: Ticket, stage: Stage, effects: &mut Effects<K, V>) {
        let Some(acquisition) = self.acquisitions.get_mut(&ticket.id) else {
            return;
        };
        acquisition.stage = stage;
        let key = K::join(&acquisition.queue, ticket);
        let ahead = |before| {
            let prefix = acquisition.queue.clone();
            Some(Read::Newest { prefix, before })
        };
        let own = |created| Compare::Created(key.clone(), created);
        let mut txn = Txn::default();
        match stage {
            Stage::Joining | Stage::Cancelled => {
                txn.when.push(Compare::Absent(key.clone()));
                txn.read = ahead(None);
                txn.otherwise = Some(Read::Key(key.clone()));
                let holder = self.holder.clone();
                txn.writes.push(Write::Put(key, holder, Some(ticket.lease)));
            }
            Stage::Waiting(created) | Stage::Holding(created) => {
                txn.when.push(own(created));
                txn.read = ahead(Some(created));
            }
            Stage::Leaving(created) => {
                txn.when.extend(created.map(own));
                txn.writes.push(Write::Delete(key));
            }
        }
        effects.push(Effect::Send(ticket, stage.step(), txn));
    }

    fn end(&mut self, id: AcquisitionId, news: News<K>, effects: &mut Effects<K, V>) {
        self.acquisitions.remove(&id);
        effects.push(Effect::Tell(id, news));
    }
}

impl Stage {
    fn step(self) -> Step {
        match self {
            Self::Joining | Self::Cancelled => Step::Join,
            Self::Waiting(_) | Self::Holding(_) => Step::Look,
            Self::Leaving(_) => Step::Leave,
        }
    }
}
