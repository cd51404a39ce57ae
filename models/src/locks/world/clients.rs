//! The callers, and what a driver does for a client machine.

use tenure::backend::kv::{Revision, Txn, Write};
use tenure::backend::{Error, ErrorKind};
use tenure::locks::machine::AcquisitionId;
use tenure::locks::machine::client::{self, Effect, Input, News, Step};
use tenure::locks::machine::wire::{self, Supersedes};
use tenure::machine::{Failure, Machine};

use super::witnesses::*;
use super::{Answer, CLIENTS, Call, ClientKind, ID, Key, Locker, Locks, Work, awaited};
use crate::locks::spec::{Caller, Cause, Client, Event};
use crate::locks::upstream::GoMutex;
use crate::locks::words;
use crate::{NOW, World};

impl Locks {
    pub(super) fn client(&self, client: usize) -> Client {
        Client {
            machine: match self.clients[client] {
                ClientKind::Ours | ClientKind::OursWithSharedKeys => {
                    Locker::Ours(client::Client::new(0))
                }
                ClientKind::ForgetsFailedUnlocks => Locker::Go(GoMutex::new(false)),
                ClientKind::RetriesUnlocksByName => Locker::Go(GoMutex::new(true)),
            },
            kept: None,
            doubt: false,
            locks_called: 0,
        }
    }

    pub(super) fn lock(&self, world: &mut World<Self>, who: usize) {
        let (client, name) = self.callers[who];
        world.say(CLIENTS[client], |_| format!("wants the lock {name}"));
        let called = &mut world.state.clients[client].locks_called;
        *called += 1;
        let id = AcquisitionId((*called).into());
        world.state.callers[who] = Caller::Waiting(id);
        self.feed(world, client, Input::Lock(id, self.queue_of(who)), None);
    }

    pub(super) fn release(&self, world: &mut World<Self>, who: usize) {
        let client = self.callers[who].0;
        let id = world.state.callers[who].id().expect("it waits or holds");
        world.say(CLIENTS[client], |state| match state.callers[who] {
            Caller::Waiting(_) => "gives up waiting",
            _ => "unlocks",
        });
        world.abandon(CLIENTS[client], |call| call.is_work_of(who));
        let input = (self.wrapper.input)(&world.state, Input::Release(id));
        world.state.callers[who] = Caller::Idle;
        if let Some(input) = input {
            world.state.callers[who] = Caller::Leaving(id);
            self.feed(world, client, input, None);
        }
    }

    /// Unlike a crash, it leaves the callers and the lease to the machine.
    pub(super) fn shut_down(&self, world: &mut World<Self>, client: usize) {
        world.say(CLIENTS[client], |_| "shuts down, and starts again");
        self.feed(world, client, Input::Close, None);
        world.abandon(CLIENTS[client], |call| matches!(call, Call::Client(_)));
        let process = &mut world.state.clients[client];
        *process = Client {
            kept: process.kept,
            ..self.client(client)
        };
    }

    pub(super) fn client_hears(
        &self,
        world: &mut World<Self>,
        client: usize,
        request: Effect<Key, u8>,
        outcome: Result<Answer, Failure>,
    ) {
        let error = |outcome| {
            let kind = match outcome {
                Ok(_) => ErrorKind::NotFound,
                Err(Failure::Rejected) => ErrorKind::Unavailable,
                Err(Failure::Unknown) => ErrorKind::Unknown,
            };
            Error::new(kind, "")
        };
        let mut owned_with = None;
        let input = match (request, outcome) {
            (Effect::Grant, Ok(Answer::Granted(lease))) => Input::Granted(Some(lease)),
            (Effect::Grant, _) => Input::Granted(None),
            (Effect::Watch(ticket, ..), _) => Input::WatchEnded(ticket),
            (Effect::Sweep(lease), Ok(Answer::Keys(keys))) => wire::swept(lease, Ok(keys)),
            (Effect::Sweep(lease), outcome) => wire::swept(lease, Err(error(outcome))),
            (Effect::Send(ticket, step, _), Ok(Answer::Queue(reply, owning))) => {
                owned_with = owning;
                wire::answered(ticket, step, Ok(reply))
            }
            (Effect::Send(ticket, step, _), outcome) => {
                let process = &mut world.state.clients[client];
                process.doubt |= (step, &outcome, process.kept)
                    == (Step::Join, &Err(Failure::Unknown), Some(ticket.lease));
                wire::answered(ticket, step, Err(error(outcome)))
            }
            (effect, _) => unreachable!("{effect:?} is no request"),
        };
        if matches!(input, Input::LeaseLost(_)) {
            world.mark(FOUND_ENDED);
        }
        self.feed(world, client, input, owned_with);
    }

    pub(super) fn feed(
        &self,
        world: &mut World<Self>,
        client: usize,
        input: Input<Key, u8>,
        owned_with: Option<Revision>,
    ) {
        let Some(input) = (self.wrapper.input)(&world.state, input) else {
            return;
        };
        let (shuts_down, mut effects) = (input == Input::Close, Vec::new());
        match &mut world.state.clients[client].machine {
            Locker::Ours(machine) => machine.handle(NOW, input, &mut effects),
            Locker::Go(machine) => machine.handle(NOW, input, &mut effects),
        }
        let cause = Cause {
            owned_with,
            gives_up_lease: effects
                .iter()
                .any(|effect| matches!(effect, Effect::Abandon(_))),
            shuts_down,
        };
        for effect in effects {
            self.perform(world, client, effect, cause);
        }
    }

    fn perform(
        &self,
        world: &mut World<Self>,
        client: usize,
        mut effect: Effect<Key, u8>,
        cause: Cause,
    ) {
        match &mut effect {
            // Any revision within the key's life makes the same watch, so take the first.
            Effect::Watch(_, key, seen) => {
                *seen = (world.state.etcd.get(key)).map_or(*seen, |entry| entry.created.min(*seen));
            }
            Effect::Send(ticket, _, txn) => {
                if let Some(Write::Put(_, value, _)) = txn.writes.first_mut() {
                    *value = ticket.id.0 as u8;
                }
            }
            _ => {}
        }
        let actor = CLIENTS[client];
        let repeats = awaited(world, actor)
            .any(|call| matches!(call, Call::Client(older) if *older == effect));
        self.observe(world, actor, Event::Perform(client, &effect, repeats));
        if !self.slow_answers {
            let scope = wire::supersedes(&effect);
            world.abandon(actor, |call| {
                matches!(call, Call::Client(older) if scope == Supersedes::Everything || scope == wire::supersedes(older))
            });
        }
        let process = &mut world.state.clients[client];
        match effect {
            Effect::Keep(lease) => {
                process.kept = Some(lease);
                world.mark(GRANTED);
            }
            // A revoke that may or may not land is the same as a lease that expires at any step.
            Effect::Abandon(_) => (process.kept, process.doubt) = (None, false),
            Effect::Tell(id, news) => {
                let told = |who: &usize| world.state.callers[*who].id() == Some(id);
                if let Some(who) = self.callers_of(client).find(told) {
                    self.tell(world, who, id, news, cause);
                }
            }
            request => self.send(world, actor, Call::Client(request)),
        }
    }

    fn tell(
        &self,
        world: &mut World<Self>,
        who: usize,
        id: AcquisitionId,
        news: News<Key>,
        cause: Cause,
    ) {
        let actor = CLIENTS[self.callers[who].0];
        world.say(actor, |state| words::news(&news, &state.callers[who]));
        self.observe(world, actor, Event::Tell(who, &news, cause));
        let before = std::mem::replace(&mut world.state.callers[who], Caller::Idle);
        match (news, before) {
            (News::Acquired(fence), _) => {
                world.mark(ACQUIRED);
                world.state.callers[who] = Caller::Holding(id, fence);
                self.work(world, who, false, false);
            }
            (News::Lost, Caller::Holding(_, fence)) => {
                world.mark(TOLD_LOST);
                if self.is_working(world, who) {
                    world.state.callers[who] = Caller::Deposed(fence);
                }
            }
            _ => {}
        }
    }

    pub(super) fn is_working(&self, world: &World<Self>, who: usize) -> bool {
        awaited(world, CLIENTS[self.callers[who].0]).any(|call| call.is_work_of(who))
    }

    /// Sends the holder's next transaction, if its guard allows one.
    fn work(&self, world: &mut World<Self>, who: usize, found_no_id: bool, in_doubt: bool) {
        let actor = CLIENTS[self.callers[who].0];
        let fence = world.state.callers[who].fence();
        let put = || vec![Write::Put(ID, 0, None)];
        let txn = match self.work {
            Work::Nothing => return,
            Work::Create => fence.write(vec![ID], put()),
            Work::Allocate if found_no_id => fence.write(Vec::new(), put()),
            Work::Allocate => fence.read(ID),
        };
        let (key, token) = (*fence.key(), fence.token());
        match txn {
            Some(txn) => self.send(world, actor, Call::Fenced(who, key, token, txn)),
            None => self.observe(world, actor, Event::Refuse { in_doubt }),
        }
    }

    /// After a failure the holder starts its work over.
    pub(super) fn holder_hears(
        &self,
        world: &mut World<Self>,
        who: usize,
        txn: &Txn<Key, u8>,
        outcome: Result<Answer, Failure>,
    ) {
        let wrote = !txn.writes.is_empty();
        let fence = world.state.callers[who].fence();
        if wrote {
            fence.write_answered(outcome.as_ref().err().copied());
        }
        if let Ok(Answer::Fenced(reply, truth)) = outcome {
            let said = fence.verdict(&reply);
            self.observe(
                world,
                CLIENTS[self.callers[who].0],
                Event::Report { said, truth },
            );
            if !wrote && reply.succeeded && reply.found.is_none() {
                self.work(world, who, true, false);
            }
        } else {
            self.work(world, who, false, wrote && outcome == Err(Failure::Unknown));
        }
        if matches!(world.state.callers[who], Caller::Deposed(_)) && !self.is_working(world, who) {
            world.state.callers[who] = Caller::Idle;
        }
    }
}
