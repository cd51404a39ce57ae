//! The properties, and every step that the world can take.

use smallvec::smallvec;
use tenure::backend::kv::server::Server;
use tenure::backend::kv::{LeaseId, Txn, Write};
use tenure::locks::machine::client::{Input, Step};
use tenure::locks::machine::{Layout, Ticket};
use tenure::machine::Failure;

use super::key::{Key, LOOKALIKE};
use super::setup::{CLIENTS, COLLECTORS, Cancels, CollectorKind, Locks, Weakening, Work};
use super::state::{Answer, Call, Caller, State};
use super::words;
use crate::{Actor, Bounds, Fault, Flight, Property, Route, Scenario, Steps, Way, World};

pub(super) const FENCED: &str = "fenced";
pub(super) const NO_DOUBLE_CREATE: &str = "no double create";
pub(super) const ONLY_THE_STALE_ONE: &str = "only the stale one";
pub(super) const NO_LEAK: &str = "no leak";
pub(super) const TRUE_NEWS: &str = "true news";
pub(super) const LOSS_IS_SIGNALLED: &str = "loss is signalled";
pub(super) const NO_NEEDLESS_REQUEST: &str = "no needless request";

pub(super) const WRITE_REFUSED: &str = "a deposed holder's write is refused";
pub(super) const PUBLISHED: &str = "an ID is published";
pub(super) const UNLOCKED: &str = "an unlock removes its key";
pub(super) const BROKEN: &str = "a collector breaks a lock";
pub(super) const WOULD_BREAK: &str = "a dry run reports a stale lock";
pub(super) const ACQUIRED: &str = "a caller gets the lock";
pub(super) const TOLD_LOST: &str = "a holder is told of a loss";

/// What can happen, besides what happens to requests and time.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Happening {
    Lock(usize),
    /// The caller unlocks, or gives up waiting.
    Release(usize),
    Expire(LeaseId),
    /// The client finds that its lease has ended, or stops believing that it has not.
    LoseLease(usize),
    ShutDown(usize),
}

impl Locks {
    fn statements(&self) -> Vec<Property<Self>> {
        let setup = self.clone();
        let collects = self
            .collectors
            .iter()
            .any(|kind| *kind != CollectorKind::DryRun);
        let mut stale = Property::never_marked(ONLY_THE_STALE_ONE)
            .stating(
                "An unlock or a collector removes only the acquisition that it meant; a collector \
                 spares waiters, and an owner younger than the limit",
            )
            .witness_marked(UNLOCKED);
        if !self.collectors.is_empty() {
            stale = stale.witness_marked(if collects { BROKEN } else { WOULD_BREAK });
        }
        let mut properties = Vec::new();
        if self.work != Work::Nothing {
            properties.extend([
                Property::never_marked(FENCED)
                    .stating("A write made under a lock lands only while that very acquisition owns the lock")
                    .witness_marked(WRITE_REFUSED),
                Property::never_marked(NO_DOUBLE_CREATE)
                    .stating("Clients that allocate an ID for one key under the lock publish one ID")
                    .witness_marked(PUBLISHED),
            ]);
        }
        properties.extend([
            stale,
            Property::settles(NO_LEAK, move |world| setup.at_rest(&world.state))
                .stating("A lock that no caller holds is in the end removed, and a waiter gets it or an error")
                .witness("a key outlives its caller's interest", {
                    let setup = self.clone();
                    move |world| setup.has_unwanted_key(&world.state)
                }),
            Property::never_marked(TRUE_NEWS)
                .stating(
                    "A caller gets the lock only if its key has owned it, and is told truly of a \
                     loss and of what became of a write",
                )
                .witness_marked(ACQUIRED),
            Property::settles(LOSS_IS_SIGNALLED, {
                let setup = self.clone();
                move |world| !setup.has_unwitting_holder(&world.state)
            })
            .stating("A holder whose key is gone is in the end told so")
            .witness_marked(TOLD_LOST),
            Property::never_marked(NO_NEEDLESS_REQUEST)
                .stating(
                    "A client asks for a lease only when it needs one, sweeps only after an \
                     unanswered put, and never has the same request under way twice",
                )
                .witness("a client has a lease", |world: &World<Self>| {
                    world.state.clients.iter().any(|client| client.kept.is_some())
                }),
        ]);
        properties
    }

    /// The key that stands for a caller that waits or holds.
    pub fn key_of(&self, state: &State, caller: usize) -> Option<Key> {
        match &state.callers[caller] {
            Caller::Waiting(id) => {
                let lease = state.clients[self.callers[caller].0].kept?;
                let key = Key::join(&self.queue_of(caller), Ticket { lease, id: *id });
                state.etcd.get(&key).map(|entry| entry.key)
            }
            Caller::Holding(_, fence) => state.exists(fence).then_some(*fence.key()),
            _ => None,
        }
    }

    fn has_unwanted_key(&self, state: &State) -> bool {
        let wanted = |key| (0..self.callers.len()).any(|who| self.key_of(state, who) == Some(key));
        !state.lock_keys().all(|entry| wanted(entry.key))
    }

    /// Every key is wanted, every waiter is queued behind another key, and no unlock is pending.
    /// Then the oldest key of each queue is held, or waits behind one that is.
    fn at_rest(&self, state: &State) -> bool {
        let rests = |(who, caller): (usize, &Caller)| match caller {
            Caller::Waiting(_) => self
                .key_of(state, who)
                .is_some_and(|key| state.owning(key).is_none()),
            Caller::Leaving(_) => false,
            _ => true,
        };
        state.callers.iter().enumerate().all(rests) && !self.has_unwanted_key(state)
    }

    fn has_unwitting_holder(&self, state: &State) -> bool {
        (state.callers.iter().zip(&self.callers)).any(|(caller, (client, _))| {
            self.is_ours(*client)
                && matches!(caller, Caller::Holding(_, fence) if !state.exists(fence))
        })
    }
}

impl Scenario for Locks {
    type State = State;
    type Call = Call;
    type Reply = Answer;
    type Step = Happening;

    fn bounds(&self) -> Bounds {
        let bounds = words::sizes(self)
            .into_iter()
            .fold(Bounds::new(), Bounds::size);
        let bounds = bounds
            .faults(self.faults, self.kinds)
            .user_actions(self.locks);
        if self.collectors.is_empty() {
            return bounds;
        }
        let mut bounds = bounds.horizon(self.limit);
        if !self.weakened(Weakening::NoFence) {
            bounds = bounds.assuming("every client under the collector's prefix fences its writes");
        }
        if !self.weakened(Weakening::FastClock) {
            bounds = bounds.assuming("the collector's clock does not run fast");
        }
        bounds
    }

    fn properties(&self) -> Vec<Property<Self>> {
        self.statements()
    }

    fn actors(&self) -> Vec<Actor> {
        [
            &CLIENTS[..self.clients.len()],
            &COLLECTORS[..self.collectors.len()],
        ]
        .concat()
    }

    fn initial(&self) -> Vec<State> {
        let mut etcd = Server::default();
        if self.lookalike {
            let mut txn = Txn::default();
            txn.writes.push(Write::Put(LOOKALIKE, 0, None));
            etcd.txn(&txn).expect("a put without a lease succeeds");
        }
        vec![State {
            etcd,
            clients: (0..self.clients.len())
                .map(|client| self.process(client))
                .collect(),
            callers: smallvec![Caller::Idle; self.callers.len()],
            collectors: smallvec![Default::default(); self.collectors.len()],
            owners: smallvec![],
            all_may_lock: !self.has_twins(),
        }]
    }

    fn start(&self, world: &mut World<Self>, actor: Actor) {
        if COLLECTORS.contains(&actor) {
            world.send(actor, Call::List);
        }
    }

    fn crash(&self, world: &mut World<Self>, actor: Actor) {
        let (state, client) = (&mut world.state, actor.index());
        if let Some(collector) = client.checked_sub(CLIENTS.len()) {
            return state.collectors[collector].clear();
        }
        state.clients[client] = self.process(client);
        self.callers_of(client)
            .for_each(|who| state.callers[who] = Caller::Idle);
    }

    fn steps(&self, world: &World<Self>, steps: &mut Steps<Happening>) {
        let state = &world.state;
        for (who, caller) in state.callers.iter().enumerate() {
            match caller {
                Caller::Idle if who == 0 || state.all_may_lock => steps.user(Happening::Lock(who)),
                Caller::Holding(..) if !Self::is_working(world, who) => {
                    steps.free(Happening::Release(who))
                }
                Caller::Waiting(_) | Caller::Holding(..) if self.is_ours(self.callers[who].0) => {
                    match self.cancels {
                        Cancels::Never => {}
                        Cancels::AsAFault => steps.fault(Happening::Release(who)),
                        Cancels::Freely => steps.free(Happening::Release(who)),
                    }
                }
                _ => {}
            }
        }
        for lease in state.etcd.leases() {
            if state
                .clients
                .iter()
                .all(|client| client.kept != Some(lease))
            {
                steps.fair(Happening::Expire(lease));
            }
        }
        for (client, process) in state.clients.iter().enumerate() {
            let Some(lease) = process.kept else { continue };
            if !state.etcd.has_lease(lease) {
                if !self.weakened(Weakening::LeaseNotReplaced) {
                    steps.fair(Happening::LoseLease(client));
                }
            } else if self.leases_fail {
                steps.fault(Happening::Expire(lease));
                steps.fault(Happening::LoseLease(client));
            }
            if self.kinds.contains(&Fault::Crash) {
                steps.fault(Happening::ShutDown(client));
            }
        }
    }

    fn take(&self, world: &mut World<Self>, step: Happening) {
        match step {
            Happening::Lock(who) => self.lock(world, who),
            Happening::Release(who) => self.release(world, who),
            Happening::Expire(lease) => {
                world.say("etcd", |_| {
                    format!("lets the lease {lease} expire, and deletes its keys")
                });
                world.state.etcd.revoke(lease).expect("the lease exists");
            }
            Happening::LoseLease(client) => {
                let lease = world.state.clients[client].kept.expect("it keeps a lease");
                world.say(CLIENTS[client], |state| match state.etcd.has_lease(lease) {
                    true => format!("cannot renew the lease {lease} in time, and gives it up"),
                    false => format!("finds that the lease {lease} has ended"),
                });
                if !self.weakened(Weakening::LeaseNotReplaced) {
                    self.feed(world, client, Input::LeaseLost(lease));
                }
            }
            Happening::ShutDown(client) => self.shut_down(world, client),
        }
    }

    fn route(&self, call: &Call) -> Route {
        let (read, write) = (Route::read("etcd"), Route::write("etcd"));
        let mut route = match call {
            Call::Queue(ticket, Step::Look, _) | Call::Watch(ticket, ..) => {
                read.lane(ticket.id.0 as u8)
            }
            Call::Queue(ticket, ..) => write.lane(ticket.id.0 as u8),
            Call::Fenced(who, .., txn) if txn.writes.is_empty() => read.lane(100 + *who as u8),
            Call::Fenced(who, ..) => write.lane(100 + *who as u8),
            Call::Sweep(_) => read.lane(200),
            Call::List => read,
            Call::Break(_) => write.prompt(),
            // A lease whose grant goes unanswered never has a key, so it is left out.
            Call::Grant => read.prompt(),
        };
        if !self.slow_answers || matches!(call, Call::Watch(..)) {
            route = route.prompt();
        }
        if self.only_unlocks_fail && !matches!(call, Call::Queue(_, Step::Leave, _)) {
            route = route.reliable();
        }
        route
    }

    fn ways(&self, world: &World<Self>, flight: &Flight<Self>, ways: &mut Steps<Way>) {
        match flight.call() {
            Call::Watch(_, key, seen) if !world.state.etcd.deleted_since(key, *seen) => {}
            _ => ways.fair(0),
        }
    }

    fn serve(&self, world: &mut World<Self>, actor: Actor, call: &Call, _: Way) -> Answer {
        self.answer(world, actor, call)
    }

    fn receive(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        call: Call,
        outcome: Result<Answer, Failure>,
    ) {
        if COLLECTORS.contains(&actor) {
            self.collector_hears(world, actor, outcome);
        } else {
            self.client_hears(world, actor.index(), call, outcome);
        }
    }

    fn tidy(&self, world: &mut World<Self>) {
        self.keep_books(world);
    }

    fn describe_call(&self, call: &Call) -> String {
        words::call(self, call)
    }

    fn describe_reply(&self, call: &Call, answer: &Answer) -> String {
        words::answer(call, answer)
    }

    fn describe(&self, world: &World<Self>) -> Vec<String> {
        words::facts(self, &world.state)
    }
}
