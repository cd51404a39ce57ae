//! The callers, and what a driver does for a client machine.

use tenure::backend::kv::{Reply, Revision, Txn, Write};
use tenure::locks::machine::client::{Client, Effect, Input, News, Step};
use tenure::locks::machine::{AcquisitionId, Layout, Ticket};
use tenure::machine::{Failure, Machine};

use super::key::{ID, Key};
use super::model::{ACQUIRED, NO_NEEDLESS_REQUEST, TOLD_LOST, TRUE_NEWS};
use super::setup::{CLIENTS, ClientKind, Locks, Weakening, Work};
use super::state::{Answer, Call, Caller, Locker, Process};
use super::upstream::GoMutex;
use crate::{NOW, World};

impl Locks {
    pub fn process(&self, client: usize) -> Process {
        Process {
            machine: match self.clients[client] {
                ClientKind::Ours | ClientKind::OursWithSharedKeys => Locker::Ours(Client::new(0)),
                ClientKind::ForgetsFailedUnlocks => Locker::Go(GoMutex::new(false)),
                ClientKind::RetriesUnlocksByName => Locker::Go(GoMutex::new(true)),
            },
            kept: None,
            doubt: false,
            locks_called: 0,
        }
    }

    pub fn lock(&self, world: &mut World<Self>, who: usize) {
        let (client, name) = self.callers[who];
        world.say(CLIENTS[client], |_| format!("wants the lock {name}"));
        let called = &mut world.state.clients[client].locks_called;
        *called += 1;
        let id = AcquisitionId((*called).into());
        world.state.callers[who] = Caller::Waiting(id);
        self.feed(world, client, Input::Lock(id, self.queue_of(who)));
    }

    pub fn release(&self, world: &mut World<Self>, who: usize) {
        let client = self.callers[who].0;
        let caller = &mut world.state.callers[who];
        let id = caller.id().expect("it waits or holds");
        let waits = matches!(
            std::mem::replace(caller, Caller::Leaving(id)),
            Caller::Waiting(_)
        );
        world.say(CLIENTS[client], |_| {
            if waits { "gives up waiting" } else { "unlocks" }
        });
        world.abandon(
            CLIENTS[client],
            |call| matches!(call, Call::Fenced(by, ..) if *by == who),
        );
        if waits && self.weakened(Weakening::SilentCancel) {
            world.state.callers[who] = Caller::Idle;
        } else {
            self.feed(world, client, Input::Release(id));
        }
    }

    /// Unlike a crash, it leaves the callers and the lease to the machine.
    pub fn shut_down(&self, world: &mut World<Self>, client: usize) {
        world.say(CLIENTS[client], |_| "shuts down, and starts again");
        self.feed(world, client, Input::Close);
        world.abandon(CLIENTS[client], |call| !matches!(call, Call::Fenced(..)));
        let process = &mut world.state.clients[client];
        *process = Process {
            kept: process.kept,
            ..self.process(client)
        };
    }

    pub fn client_hears(
        &self,
        world: &mut World<Self>,
        client: usize,
        call: Call,
        outcome: Result<Answer, Failure>,
    ) {
        let (input, owning) = match (call, outcome) {
            (Call::Grant, Ok(Answer::Granted(lease))) => (Input::Granted(Some(lease)), None),
            (Call::Grant, _) => (Input::Granted(None), None),
            (Call::Watch(ticket, ..), _) => (Input::WatchEnded(ticket), None),
            (Call::Sweep(lease), Ok(Answer::Keys(keys))) => (Input::Swept(lease, keys), None),
            (Call::Sweep(lease), _) => (Input::Swept(lease, Vec::new()), None),
            (Call::Queue(ticket, step, _), Ok(Answer::Queue(reply, owning))) => {
                (Input::Answered(ticket, step, Ok(reply)), owning)
            }
            (Call::Queue(ticket, step, _), outcome) => (
                self.failed(world, client, ticket, step, outcome.err()),
                None,
            ),
            (Call::Fenced(who, .., txn), outcome) => {
                return self.holder_hears(world, who, &txn, outcome);
            }
            (Call::List | Call::Break(_), _) => unreachable!("only collectors send these"),
        };
        self.run(world, client, input, owning);
    }

    /// With no `failure`, etcd has said that the lease is gone.
    fn failed(
        &self,
        world: &mut World<Self>,
        client: usize,
        ticket: Ticket,
        step: Step,
        failure: Option<Failure>,
    ) -> Input<Key, u8> {
        let process = &mut world.state.clients[client];
        process.doubt |= (step, failure, process.kept)
            == (Step::Join, Some(Failure::Unknown), Some(ticket.lease));
        let answer = match failure {
            Some(_) if step == Step::Leave && self.weakened(Weakening::UnlockOnce) => Ok(Reply {
                succeeded: true,
                revision: world.state.etcd.revision(),
                found: None,
            }),
            Some(failure) => Err(failure),
            None if self.weakened(Weakening::LeaseNotReplaced) => Err(Failure::Rejected),
            None => return Input::LeaseLost(ticket.lease),
        };
        Input::Answered(ticket, step, answer)
    }

    pub fn feed(&self, world: &mut World<Self>, client: usize, input: Input<Key, u8>) {
        self.run(world, client, input, None);
    }

    /// `owning` is the truth that came with the input, if that is a reply.
    fn run(
        &self,
        world: &mut World<Self>,
        client: usize,
        input: Input<Key, u8>,
        owning: Option<Revision>,
    ) {
        let closing = input == Input::Close;
        let mut effects = Vec::new();
        match &mut world.state.clients[client].machine {
            Locker::Ours(machine) => machine.handle(NOW, input, &mut effects),
            Locker::Go(machine) => machine.handle(NOW, input, &mut effects),
        }
        let abandons = effects
            .iter()
            .any(|effect| matches!(effect, Effect::Abandon(_)));
        for effect in effects {
            let process = &mut world.state.clients[client];
            match effect {
                Effect::Keep(lease) => process.kept = Some(lease),
                // A revoke that may or may not land is the same as a lease that expires at any step.
                Effect::Abandon(lease) if process.kept == Some(lease) => {
                    (process.kept, process.doubt) = (None, false);
                    self.drop_requests(world, client, |call| !matches!(call, Call::Fenced(..)));
                }
                Effect::Abandon(_) => world.mark(NO_NEEDLESS_REQUEST),
                Effect::Grant => self.ask(world, client, Call::Grant),
                Effect::Sweep(_) if self.weakened(Weakening::NoSweep) => {}
                Effect::Sweep(lease) => self.ask(world, client, Call::Sweep(lease)),
                Effect::Watch(ticket, key, _)
                    if self.weakened(Weakening::HolderDoesNotWatch)
                        && key == Key::join(&key.queue(), ticket) => {}
                Effect::Watch(ticket, key, seen) => {
                    // Any revision within the key's life makes the same watch, so take the first.
                    let created = world.state.etcd.get(&key).map(|entry| entry.created);
                    let seen = created.map_or(seen, |created| created.min(seen));
                    self.ask(world, client, Call::Watch(ticket, key, seen));
                }
                Effect::Send(ticket, step, txn) => {
                    self.ask(
                        world,
                        client,
                        Call::Queue(ticket, step, self.as_sent(ticket, step, txn)),
                    );
                }
                Effect::Tell(id, news) => {
                    let told = |who: &usize| world.state.callers[*who].id() == Some(id);
                    let Some(who) = self.callers_of(client).find(told) else {
                        continue;
                    };
                    let is_true = match (&news, &world.state.callers[who]) {
                        (News::Acquired(fence), Caller::Waiting(_)) => {
                            owning == Some(fence.token())
                        }
                        (News::Lost, Caller::Holding(_, fence)) => {
                            abandons || !world.state.exists(fence)
                        }
                        (News::Lost, Caller::Leaving(_)) => abandons,
                        // In doubt, a late put may have created its key again.
                        (News::Lost, _) => {
                            closing
                                || !self.is_ours(client)
                                || world.state.clients[client].doubt
                                || (!abandons && self.key_of(&world.state, who).is_none())
                        }
                        (news, caller) => *news == News::Released && *caller == Caller::Leaving(id),
                    };
                    self.tell(world, who, id, news);
                    if !is_true {
                        world.mark(TRUE_NEWS);
                        world.say(CLIENTS[client], |_| "is mistaken");
                    }
                }
            }
        }
    }

    fn as_sent(&self, ticket: Ticket, step: Step, mut txn: Txn<Key, u8>) -> Txn<Key, u8> {
        if let Some(Write::Put(_, value, _)) = txn.writes.first_mut() {
            *value = ticket.id.0 as u8;
        }
        if (step == Step::Look && self.weakened(Weakening::UnconfirmedWaiter))
            || (step == Step::Leave && self.weakened(Weakening::UnconditionalUnlock))
        {
            txn.when.clear();
        }
        txn
    }

    fn ask(&self, world: &mut World<Self>, client: usize, call: Call) {
        let (state, actor) = (&world.state, CLIENTS[client]);
        let process = &state.clients[client];
        let waits = |who: usize| matches!(state.callers[who], Caller::Waiting(_));
        let needed = match &call {
            Call::Grant => process.kept.is_none() && self.callers_of(client).any(waits),
            Call::Sweep(lease) => process.doubt && process.kept == Some(*lease),
            _ => ticket_of(&call).map(|ticket| ticket.lease) == process.kept,
        };
        let mut under_way = world
            .flights()
            .iter()
            .filter(|flight| !flight.is_abandoned());
        if !needed || under_way.any(|flight| flight.actor() == actor && *flight.call() == call) {
            world.mark(NO_NEEDLESS_REQUEST);
        }
        if let Some(ticket) = ticket_of(&call) {
            self.drop_requests(world, client, |older| ticket_of(older) == Some(ticket));
        }
        world.send(actor, call);
    }

    fn drop_requests(&self, world: &mut World<Self>, client: usize, which: impl Fn(&Call) -> bool) {
        if !self.slow_answers {
            world.abandon(CLIENTS[client], which);
        }
    }

    fn tell(&self, world: &mut World<Self>, who: usize, id: AcquisitionId, news: News<Key>) {
        let actor = CLIENTS[self.callers[who].0];
        let before = std::mem::replace(&mut world.state.callers[who], Caller::Idle);
        match (news, before) {
            (News::Acquired(fence), _) => {
                world.mark(ACQUIRED);
                world.say(actor, |_| {
                    format!(
                        "takes the lock as {}, with the token {}",
                        fence.key(),
                        fence.token()
                    )
                });
                world.state.callers[who] = Caller::Holding(id, fence);
                self.work(world, who, self.work == Work::Create);
            }
            (News::Lost, Caller::Holding(_, fence)) => {
                world.mark(TOLD_LOST);
                world.say(actor, |_| "learns that it has lost the lock");
                if Self::is_working(world, who) {
                    world.state.callers[who] = Caller::Deposed(fence);
                }
            }
            (News::Lost, Caller::Waiting(_)) => world.say(actor, |_| "fails its caller"),
            _ => world.say(actor, |_| "is done with that acquisition"),
        }
    }

    pub fn is_working(world: &World<Self>, who: usize) -> bool {
        let mut awaited = world
            .flights()
            .iter()
            .filter(|flight| !flight.is_abandoned());
        awaited.any(|flight| matches!(flight.call(), Call::Fenced(by, ..) if *by == who))
    }

    /// Sends the holder's next transaction, and says whether its guard allowed one.
    fn work(&self, world: &mut World<Self>, who: usize, writes: bool) -> bool {
        let fence = world.state.callers[who].fence().expect("it has a guard");
        let put = || vec![Write::Put(ID, 0, None)];
        let txn = match self.work {
            Work::Nothing => None,
            Work::Create => fence.write(vec![ID], put()),
            Work::Allocate if writes => fence.write(Vec::new(), put()),
            Work::Allocate => fence.read(ID),
        };
        let Some(mut txn) = txn else { return false };
        if self.weakened(Weakening::NoFence) {
            txn.when.clear();
        }
        let call = Call::Fenced(who, *fence.key(), fence.token(), txn);
        world.send(CLIENTS[self.callers[who].0], call);
        true
    }

    /// After a failure the holder starts its work over, if its guard lets it.
    fn holder_hears(
        &self,
        world: &mut World<Self>,
        who: usize,
        txn: &Txn<Key, u8>,
        outcome: Result<Answer, Failure>,
    ) {
        let wrote = !txn.writes.is_empty();
        let fence = world.state.callers[who].fence().expect("it has a guard");
        let mut failure = outcome.as_ref().err().copied();
        if self.weakened(Weakening::NoDoubt) {
            failure = failure.and(Some(Failure::Rejected));
        }
        if wrote {
            fence.write_answered(failure);
        }
        let is_true = match outcome {
            Ok(Answer::Fenced(reply, truth)) => {
                let is_true = fence.verdict(&reply) == truth;
                let must_publish = !wrote && reply.succeeded && reply.found.is_none();
                (!must_publish || self.work(world, who, true)) && is_true
            }
            _ => self.work(world, who, false) || (wrote && failure == Some(Failure::Unknown)),
        };
        if !is_true {
            world.mark(TRUE_NEWS);
            world.say(
                CLIENTS[self.callers[who].0],
                |_| "is misinformed by its guard",
            );
        }
        if matches!(world.state.callers[who], Caller::Deposed(_)) && !Self::is_working(world, who) {
            world.state.callers[who] = Caller::Idle;
        }
    }
}

fn ticket_of(call: &Call) -> Option<Ticket> {
    match call {
        Call::Queue(ticket, ..) | Call::Watch(ticket, ..) => Some(*ticket),
        _ => None,
    }
}
