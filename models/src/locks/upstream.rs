//! The algorithms of the incidents, as they stood. They take the same inputs as the production
//! machines, and run in the same world.

use std::collections::BTreeMap;
use std::time::Duration;

use tenure::backend::kv::{Compare, Entry, LeaseId, Read, Reply, Revision, Txn, Write};
use tenure::locks::machine::client::{Effect, Input, News, Step};
use tenure::locks::machine::collector::Decision;
use tenure::locks::machine::fence::Fence;
use tenure::locks::machine::{AcquisitionId, Layout, Ticket};
use tenure::machine::{Machine, Time, Visit};

use super::world::Key;

type Effects = Vec<Effect<Key, u8>>;

/// The mutex of etcd's Go client, which Cilium locks with. Its key is named after the lease alone,
/// it unlocks by name, and every failure goes to its caller.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(super) struct GoMutex {
    /// Whether its caller tries a failed unlock again, in the background.
    retries_unlock: bool,
    lease: Option<LeaseId>,
    current: Option<(AcquisitionId, Key)>,
    created: Option<Revision>,
}

impl GoMutex {
    pub fn new(retries_unlock: bool) -> Self {
        Self {
            retries_unlock,
            lease: None,
            current: None,
            created: None,
        }
    }

    fn send(&self, step: Step, effects: &mut Effects) {
        let (Some(lease), Some((id, prefix))) = (self.lease, self.current) else {
            return;
        };
        let ticket = Ticket { lease, id };
        let key = Key::join(&prefix, ticket);
        let before = self.created;
        let mut txn = Txn::default();
        match step {
            Step::Join => {
                txn.when.push(Compare::Absent(key));
                txn.read = Some(Read::Newest { prefix, before });
                txn.writes.push(Write::Put(key, 0, Some(lease)));
                txn.otherwise = Some(Read::Key(key));
            }
            Step::Look => {
                txn.when.extend(before.map(|at| Compare::Created(key, at)));
                txn.read = Some(Read::Newest { prefix, before });
            }
            Step::Leave => txn.writes.push(Write::Delete(key)),
        }
        effects.push(Effect::Send(ticket, step, txn));
    }

    fn queued(&mut self, ticket: Ticket, reply: Reply<Key, u8>, effects: &mut Effects) {
        let created = *self.created.get_or_insert(reply.revision);
        effects.extend(self.current.map(|(id, prefix)| match reply.found {
            Some(ahead) => Effect::Watch(ticket, ahead.key, reply.revision),
            None => {
                let fence = Fence::new(Key::join(&prefix, ticket), created);
                Effect::Tell(id, News::Acquired(fence))
            }
        }));
    }

    fn end(&mut self, news: News<Key>, effects: &mut Effects) {
        self.created = None;
        effects.extend(self.current.take().map(|(id, _)| Effect::Tell(id, news)));
    }

    fn is_current(&self, ticket: Ticket) -> bool {
        self.lease == Some(ticket.lease) && self.current.is_some_and(|(id, _)| id == ticket.id)
    }
}

impl Machine for GoMutex {
    type Input = Input<Key, u8>;
    type Effect = Effect<Key, u8>;

    fn handle(&mut self, _: Time, input: Self::Input, effects: &mut Effects) {
        match input {
            Input::Lock(id, prefix) => {
                self.current = Some((id, prefix));
                effects.extend(self.lease.is_none().then_some(Effect::Grant));
                self.send(Step::Join, effects);
            }
            Input::Granted(Some(lease)) => {
                self.lease = Some(lease);
                effects.push(Effect::Keep(lease));
                self.send(Step::Join, effects);
            }
            Input::Granted(None) => self.end(News::Lost, effects),
            Input::LeaseLost(lease) if self.lease == Some(lease) => {
                effects.extend(self.lease.take().map(Effect::Abandon));
                self.end(News::Lost, effects);
            }
            Input::Close => {
                effects.extend(self.lease.take().map(Effect::Abandon));
                self.end(News::Lost, effects);
            }
            Input::Release(_) => self.send(Step::Leave, effects),
            Input::WatchEnded(ticket) if self.is_current(ticket) => self.send(Step::Look, effects),
            Input::Answered(ticket, Step::Leave, answer) if self.is_current(ticket) => {
                if answer.is_err() && self.retries_unlock {
                    self.send(Step::Leave, effects);
                }
                self.end(News::Released, effects);
                // Its caller moves on first, and the retry outlives the acquisition.
                effects.reverse();
            }
            Input::Answered(ticket, _, answer) if self.is_current(ticket) => match answer {
                Ok(reply) if reply.succeeded => self.queued(ticket, reply, effects),
                Ok(Reply {
                    found: Some(own), ..
                }) => {
                    self.created = Some(own.created);
                    self.send(Step::Look, effects);
                }
                _ => self.end(News::Lost, effects),
            },
            _ => {}
        }
    }
}

/// Cilium's operator: it deletes, by name, each key that it finds unchanged an interval later.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(super) struct CiliumOperator {
    interval: Duration,
    seen: BTreeMap<Key, (Revision, Time)>,
}

impl CiliumOperator {
    pub fn new(interval: Duration) -> Self {
        let seen = BTreeMap::new();
        Self { interval, seen }
    }
}

impl Machine for CiliumOperator {
    type Input = Vec<Entry<Key, u8>>;
    type Effect = (Entry<Key, u8>, Decision<Key, u8>);

    fn handle(&mut self, now: Time, list: Self::Input, effects: &mut Vec<Self::Effect>) {
        let earlier = std::mem::take(&mut self.seen);
        for entry in list {
            let unchanged = earlier
                .get(&entry.key)
                .filter(|seen| seen.0 == entry.modified);
            let since = unchanged.map_or(now, |seen| seen.1);
            self.seen.insert(entry.key, (entry.modified, since));
            if now.since(since) >= self.interval {
                let mut txn = Txn::default();
                txn.writes.push(Write::Delete(entry.key));
                effects.push((entry, Decision::Break(now.since(since), txn)));
            }
        }
    }
}
