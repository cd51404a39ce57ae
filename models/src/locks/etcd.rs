//! etcd's side of each request, and the judgement of every write as it lands.

use tenure::backend::kv::{Compare, Entry, LeaseId, Read, Revision, Txn, Write};
use tenure::locks::machine::client::Step;
use tenure::locks::machine::fence::Verdict;
use tenure::locks::machine::{Layout, Ticket};

use super::key::{ID, Key};
use super::model::{
    BROKEN, FENCED, NO_DOUBLE_CREATE, ONLY_THE_STALE_ONE, PUBLISHED, UNLOCKED, WRITE_REFUSED,
};
use super::setup::{CLIENTS, ClientKind, CollectorKind, Locks, Weakening, Work};
use super::state::{Answer, Call, Caller, State};
use crate::{Actor, NOW, TICK, World};

impl Locks {
    pub fn answer(&self, world: &mut World<Self>, actor: Actor, call: &Call) -> Answer {
        let state = &mut world.state;
        match call {
            Call::Grant => {
                let lease = unused_lease(world, actor);
                world.state.etcd.grant(lease);
                Answer::Granted(lease)
            }
            Call::Queue(ticket, step, txn) => self.queue(world, actor, *ticket, *step, txn),
            Call::Watch(..) => Answer::Deleted,
            Call::Sweep(lease) => state
                .etcd
                .leased_keys(*lease)
                .map_or(Answer::NoLease, Answer::Keys),
            Call::Fenced(_, key, token, txn) => self.fenced(world, *key, *token, txn),
            Call::List => Answer::Listed(state.etcd.entries().cloned().collect()),
            Call::Break(txn) => self.break_lock(world, actor, txn),
        }
    }

    fn queue(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        ticket: Ticket,
        step: Step,
        txn: &Txn<Key, u8>,
    ) -> Answer {
        let target = target(&world.state, txn).filter(|_| step == Step::Leave);
        let in_use = target
            .as_ref()
            .is_some_and(|entry| self.is_in_use(&world.state, entry));
        let Ok(mut reply) = world.state.etcd.txn(txn) else {
            return Answer::NoLease;
        };
        if let Some(entry) = target.filter(|_| reply.succeeded) {
            world.mark(UNLOCKED);
            // That neighbour's late unlocks hit its own acquisitions, which nobody else can prevent.
            let judged = self.clients[actor.index()] != ClientKind::ForgetsFailedUnlocks;
            if (judged && in_use) || entry.lease != Some(ticket.lease) {
                world.mark(ONLY_THE_STALE_ONE);
                world.say("etcd", |_| {
                    format!(
                        "has deleted {}, which a later acquisition is using",
                        entry.key
                    )
                });
            }
        }
        let Some(Read::Newest { prefix, .. }) = &txn.read else {
            return Answer::Queue(reply, None);
        };
        if self.weakened(Weakening::ClientIgnoresNesting) {
            reply
                .found
                .take_if(|ahead| ahead.key.folder != prefix.folder);
        }
        Answer::Queue(reply, world.state.owning(Key::join(prefix, ticket)))
    }

    /// Whether a caller holds this very key, or waits with it after putting it.
    fn is_in_use(&self, state: &State, entry: &Entry<Key, u8>) -> bool {
        state.callers.iter().enumerate().any(|(who, caller)| {
            self.key_of(state, who) == Some(entry.key)
                && !matches!(caller, Caller::Waiting(id) if id.0 != u64::from(entry.value))
        })
    }

    fn fenced(
        &self,
        world: &mut World<Self>,
        key: Key,
        token: Revision,
        txn: &Txn<Key, u8>,
    ) -> Answer {
        let state = &mut world.state;
        let mut txn = txn.clone();
        if let Some(entry) = state
            .etcd
            .get(&key)
            .filter(|_| self.weakened(Weakening::FenceByName))
        {
            txn.when[0] = Compare::Created(key, entry.created);
        }
        let owns = state.owning(key) == Some(token);
        let published = state.etcd.get(&ID).is_some();
        let reply = state
            .etcd
            .txn(&txn)
            .expect("a holder writes under no lease");
        state.etcd.forget_age(&ID);
        if !txn.writes.is_empty() {
            world.mark(if reply.succeeded {
                PUBLISHED
            } else {
                WRITE_REFUSED
            });
            if reply.succeeded && !owns {
                world.mark(FENCED);
                world.say("etcd", |_| {
                    format!("has taken a write from {key}, which does not own the lock")
                });
            }
            // Every write carries an ID of its own.
            if reply.succeeded && published {
                world.mark(NO_DOUBLE_CREATE);
                world.say("etcd", |_| "has published a second ID over the first");
            }
        }
        let truth = match (owns, published && self.work == Work::Create) {
            (false, _) => Verdict::Lost,
            (true, true) => Verdict::Exists,
            (true, false) => Verdict::Done,
        };
        Answer::Fenced(reply, truth)
    }

    fn break_lock(&self, world: &mut World<Self>, actor: Actor, txn: &Txn<Key, u8>) -> Answer {
        let state = &mut world.state;
        let target = target(state, txn);
        let reply = state.etcd.txn(txn).expect("a delete needs no lease");
        let Some(entry) = target.filter(|_| reply.succeeded) else {
            return Answer::Broke(false);
        };
        let owner = state.owners.iter().find(|owner| owner.0 == entry.created);
        let wrong = match owner {
            _ if self.collectors[actor.index() - CLIENTS.len()] == CollectorKind::DryRun => {
                Some("in a dry run")
            }
            None if entry.lease.is_none() => Some("which is not a lock"),
            None => Some("which was only waiting"),
            Some((_, since)) if NOW.since(*since) < TICK * self.limit.into() => {
                Some("which had owned the lock for less than the limit")
            }
            Some(_) => None,
        };
        world.mark(BROKEN);
        if let Some(wrong) = wrong {
            world.mark(ONLY_THE_STALE_ONE);
            world.say(actor, |_| format!("has removed {}, {wrong}", entry.key));
        }
        Answer::Broke(true)
    }

    /// Notes who owns what, and forgets what can no longer matter.
    pub fn keep_books(&self, world: &mut World<Self>) {
        if !self.weakened(Weakening::FenceByName) {
            world.discard_abandoned(|state, call| match call {
                Call::Queue(ticket, Step::Join, _) => !state.etcd.has_lease(ticket.lease),
                Call::Queue(.., txn) | Call::Fenced(.., txn) | Call::Break(txn) => {
                    txn.when.iter().any(|compare| has_passed(state, compare))
                }
                _ => false,
            });
        }
        let idle = |lease: &LeaseId| {
            let joins = |call: &Call| matches!(call, Call::Queue(ticket, Step::Join, _) if ticket.lease == *lease);
            world
                .state
                .clients
                .iter()
                .all(|client| client.kept != Some(*lease))
                && world
                    .state
                    .lock_keys()
                    .all(|entry| entry.lease != Some(*lease))
                && !world.flights().iter().any(|flight| joins(flight.call()))
        };
        for lease in world.state.etcd.leases().filter(idle).collect::<Vec<_>>() {
            world.state.etcd.revoke(lease).expect("the lease exists");
        }
        let has_key = world.state.lock_keys().next().is_some();
        world.state.all_may_lock |= has_key;
        if !self.collectors.is_empty() {
            let state = &world.state;
            let since = |created| {
                state
                    .owners
                    .iter()
                    .find(|owner| owner.0 == created)
                    .copied()
            };
            let owners = state
                .lock_keys()
                .filter_map(|entry| state.owning(entry.key));
            world.state.owners = owners.map(|at| since(at).unwrap_or((at, NOW))).collect();
        }
    }
}

/// etcd never grants an ID twice. One that nothing names any longer is as good as new.
fn unused_lease(world: &World<Locks>, actor: Actor) -> LeaseId {
    let of_key = |key: &Key| key.split().map(|parts| parts.lease);
    let in_flight = world
        .flights()
        .iter()
        .filter_map(|flight| match flight.call() {
            Call::Queue(ticket, ..) | Call::Watch(ticket, ..) => Some(ticket.lease),
            Call::Sweep(lease) => Some(*lease),
            Call::Fenced(_, key, ..) => of_key(key),
            Call::Break(txn) => of_key(txn.writes[0].key()),
            Call::Grant | Call::List => None,
        });
    let named: Vec<_> = in_flight.chain(world.state.etcd.leases()).collect();
    let mut own = (0xa1 + 0x10 * actor.index() as u64..).map(LeaseId::new);
    own.find(|lease| !named.contains(lease))
        .expect("the range has no end")
}

/// What a transaction would delete.
fn target(state: &State, txn: &Txn<Key, u8>) -> Option<Entry<Key, u8>> {
    let Some(Write::Delete(key)) = txn.writes.first() else {
        return None;
    };
    state.etcd.get(key).cloned()
}

/// A revision never comes back.
fn has_passed(state: &State, compare: &Compare<Key>) -> bool {
    match compare {
        Compare::Created(key, at) => state.etcd.get(key).is_none_or(|entry| entry.created != *at),
        Compare::Modified(key, at) => state
            .etcd
            .get(key)
            .is_none_or(|entry| entry.modified != *at),
        Compare::Absent(_) => false,
    }
}
