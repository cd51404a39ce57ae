//! etcd's side of each request.

use tenure::backend::kv::{Compare, LeaseId, Read, Txn, Write};
use tenure::locks::machine::Layout;
use tenure::locks::machine::client::{Effect, Step};
use tenure::locks::machine::fence::Verdict;

use super::witnesses::*;
use super::{Answer, CLIENTS, Call, ID, Key, Locks, Work};
use crate::locks::spec::{Event, State};
use crate::{Actor, NOW, World};

impl Locks {
    pub(super) fn answer(&self, world: &mut World<Self>, actor: Actor, call: &Call) -> Answer {
        let etcd = &world.state.etcd;
        match call {
            Call::Client(Effect::Send(.., txn)) | Call::Fenced(.., txn) | Call::Break(txn) => {
                self.foretell(world, actor, call, txn);
                self.transact(&mut world.state, call, txn)
            }
            Call::Client(Effect::Grant) => {
                let lease = unused_lease(world, actor);
                world.state.etcd.grant(lease);
                Answer::Granted(lease)
            }
            Call::Client(Effect::Sweep(lease)) => etcd
                .leased_keys(*lease)
                .map_or(Answer::NoLease, Answer::Keys),
            Call::Client(_) => Answer::Deleted,
            Call::List => Answer::Listed(etcd.entries().cloned().collect()),
        }
    }

    /// Shows the properties what a transaction is about to change.
    fn foretell(&self, world: &mut World<Self>, actor: Actor, call: &Call, txn: &Txn<Key, u8>) {
        let etcd = &world.state.etcd;
        let succeeds = txn.when.iter().all(|compare| etcd.holds(compare));
        let deleted = match txn.writes.first() {
            Some(Write::Delete(key)) if succeeds => etcd.get(key).cloned(),
            Some(_) => None,
            None => return,
        };
        let who = actor.index();
        let (witness, event) = match (call, &deleted) {
            (Call::Client(Effect::Send(ticket, ..)), Some(entry)) => {
                (UNLOCKED, Event::Unlock(who, ticket.lease, entry))
            }
            (Call::Break(_), Some(entry)) => (BROKEN, Event::Break(who - CLIENTS.len(), entry)),
            (&Call::Fenced(_, key, token, _), _) if succeeds => {
                (PUBLISHED, Event::Write { key, token })
            }
            (Call::Fenced(..), _) => return world.mark(WRITE_REFUSED),
            _ => return,
        };
        world.mark(witness);
        self.observe(world, actor, event);
    }

    fn transact(&self, state: &mut State, call: &Call, txn: &Txn<Key, u8>) -> Answer {
        let published = state.etcd.get(&ID).is_some();
        let Ok(reply) = state.etcd.txn(txn) else {
            return Answer::NoLease;
        };
        state.etcd.forget_age(&ID);
        match (call, &txn.read) {
            (Call::Client(Effect::Send(ticket, ..)), Some(Read::Newest { prefix, .. })) => {
                Answer::Queue(reply, state.owning(Key::join(prefix, *ticket)))
            }
            (&Call::Fenced(_, key, token, _), _) => {
                let truth = match state.owning(key) == Some(token) {
                    false => Verdict::Lost,
                    true if published && self.work == Work::Create => Verdict::Exists,
                    true => Verdict::Done,
                };
                Answer::Fenced(reply, truth)
            }
            (Call::Break(_), _) => Answer::Broke(reply.succeeded),
            _ => Answer::Queue(reply, None),
        }
    }

    /// Notes who owns what, and forgets what can no longer matter.
    pub(super) fn keep_books(&self, world: &mut World<Self>) {
        world.discard_abandoned(|state, call| match call {
            Call::Client(Effect::Send(ticket, Step::Join, _)) => {
                !state.etcd.has_lease(ticket.lease)
            }
            Call::Client(Effect::Send(.., txn)) | Call::Fenced(.., txn) | Call::Break(txn) => {
                // A revision never comes back.
                let has_passed =
                    |when| !matches!(when, &Compare::Absent(_)) && !state.etcd.holds(when);
                txn.when.iter().any(has_passed)
            }
            _ => false,
        });
        let state = &world.state;
        let idle = |lease: &LeaseId| {
            let joins = |call: &Call| call.is(Step::Join) && call.lease() == Some(*lease);
            state
                .clients
                .iter()
                .all(|client| client.kept != Some(*lease))
                && state.lock_keys().all(|entry| entry.lease != Some(*lease))
                && !world.flights().iter().any(|flight| joins(flight.call()))
        };
        for lease in world.state.etcd.leases().filter(idle).collect::<Vec<_>>() {
            world.state.etcd.revoke(lease).expect("the lease exists");
        }
        let has_key = world.state.lock_keys().next().is_some();
        world.state.all_may_lock |= has_key;
        if !self.collectors.is_empty() {
            let state = &world.state;
            let owners = state
                .lock_keys()
                .filter_map(|entry| state.owning(entry.key));
            let since = |token| (token, state.owner_since(token).unwrap_or(NOW));
            world.state.owners = owners.map(since).collect();
        }
    }
}

/// etcd never grants an ID twice. One that nothing names any longer is as good as new.
fn unused_lease(world: &World<Locks>, actor: Actor) -> LeaseId {
    let in_flight = world
        .flights()
        .iter()
        .filter_map(|flight| flight.call().lease());
    let named: Vec<_> = in_flight.chain(world.state.etcd.leases()).collect();
    let mut own = (0xa1 + 0x10 * actor.index() as u64..).map(LeaseId::new);
    own.find(|lease| !named.contains(lease))
        .expect("the range has no end")
}
