//! How the world of `spec.rs` runs: which steps are offered, and how requests travel.

mod clients;
mod collectors;
mod etcd;
mod facts;
mod key;
mod setup;
mod witnesses;

use smallvec::smallvec;
use tenure::backend::kv::server::Server;
use tenure::backend::kv::{Entry, LeaseId, Reply, Revision, Txn, Write};
use tenure::locks::machine::Layout;
use tenure::locks::machine::client::{self, Effect, Input};
use tenure::locks::machine::collector::Collector;
use tenure::locks::machine::fence::Verdict;
use tenure::machine::{Failure, Visit};

use self::key::LOOKALIKE;
pub(super) use self::key::{Folder, ID, Key};
pub(super) use self::setup::{
    CLIENTS, COLLECTORS, Cancels, ClientKind, CollectorKind, Locks, Work,
};
use super::spec::{self, Caller, Event, State, Step};
use super::upstream::{CiliumOperator, GoMutex};
use super::weaken::Blinkered;
use super::words;
use crate::{Actor, Bounds, Fault, Flight, Property, Route, Scenario, Steps, Way, World};

pub(super) type Rule =
    crate::rule::Rule<Locks, fn(&Locks, &State) -> bool, fn(&Locks, &State, &Event) -> bool>;

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(super) enum Locker {
    Ours(client::Client<Key, u8>),
    Go(GoMutex),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(super) enum Judge {
    Ours(Collector<Key, u8>),
    Blinkered(Blinkered),
    Cilium(CiliumOperator),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(super) enum Call {
    /// A grant, a transaction, a watch or a sweep, as the client's machine asked for it.
    Client(Effect<Key, u8>),
    /// A caller's read or write, under the acquisition with this key and token.
    Fenced(usize, Key, Revision, Txn<Key, u8>),
    List,
    Break(Txn<Key, u8>),
}

/// Some answers carry the truth beside what etcd says, for the properties alone.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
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

impl Call {
    pub fn is(&self, step: client::Step) -> bool {
        matches!(self, Self::Client(Effect::Send(_, own, _)) if *own == step)
    }

    pub fn txn_mut(&mut self) -> Option<&mut Txn<Key, u8>> {
        match self {
            Self::Client(Effect::Send(.., txn)) | Self::Fenced(.., txn) | Self::Break(txn) => {
                Some(txn)
            }
            _ => None,
        }
    }

    fn is_work_of(&self, caller: usize) -> bool {
        matches!(self, Self::Fenced(by, ..) if *by == caller)
    }

    /// The lease that it names.
    fn lease(&self) -> Option<LeaseId> {
        match self {
            Self::Client(Effect::Send(ticket, ..) | Effect::Watch(ticket, ..)) => {
                Some(ticket.lease)
            }
            Self::Client(Effect::Sweep(lease)) => Some(*lease),
            Self::Fenced(_, key, ..) => Some(key.split()?.lease),
            Self::Break(txn) => Some(txn.writes[0].key().split()?.lease),
            Self::Client(_) | Self::List => None,
        }
    }
}

/// The requests whose answers an actor waits for.
fn awaited(world: &World<Locks>, actor: Actor) -> impl Iterator<Item = &Call> {
    let flights = world.flights().iter();
    (flights.filter(move |flight| flight.actor() == actor && !flight.is_abandoned()))
        .map(Flight::call)
}

impl Locks {
    fn send(&self, world: &mut World<Self>, actor: Actor, call: Call) {
        if let Some(call) = (self.wrapper.send)(&world.state, call) {
            world.send(actor, call);
        }
    }

    /// Shows an event to every safety property.
    fn observe(&self, world: &mut World<Self>, actor: Actor, event: Event) {
        for rule in &witnesses::RULES {
            if rule.is_broken(|holds| holds(self, &world.state, &event)) {
                world.mark(rule.name);
                world.say(actor, |state| words::breach(self, state, rule, &event));
            }
        }
    }
}

impl Scenario for Locks {
    type State = State;
    type Call = Call;
    type Reply = Answer;
    type Step = Step;

    fn bounds(&self) -> Bounds {
        let mut assumptions = spec::ALWAYS_ASSUMED.to_vec();
        let mut bounds = Bounds::new()
            .faults(self.faults, self.kinds)
            .user_actions(self.locks);
        if !self.collectors.is_empty() {
            assumptions.extend([spec::CLIENTS_FENCE, spec::CLOCK_IS_TRUE]);
            bounds = bounds.horizon(self.limit);
        }
        assumptions.retain(|assumption| self.wrapper.lifts != Some(assumption));
        let bounds = words::sizes(self).into_iter().fold(bounds, Bounds::size);
        assumptions.into_iter().fold(bounds, Bounds::assuming)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let rules = witnesses::RULES.iter().filter(|it| (it.applies)(self));
        rules.map(|it| witnesses::property(self, it)).collect()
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
                .map(|client| self.client(client))
                .collect(),
            callers: smallvec![Caller::Idle; self.callers.len()],
            collectors: (0..self.collectors.len())
                .map(|it| self.collector(it))
                .collect(),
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
            state.collectors[collector] = self.collector(collector);
            return;
        }
        state.clients[client] = self.client(client);
        self.callers_of(client)
            .for_each(|who| state.callers[who] = Caller::Idle);
    }

    fn steps(&self, world: &World<Self>, steps: &mut Steps<Step>) {
        let state = &world.state;
        for (who, caller) in state.callers.iter().enumerate() {
            match caller {
                Caller::Idle if who == 0 || state.all_may_lock => steps.user(Step::Lock(who)),
                Caller::Holding(..) if !self.is_working(world, who) => {
                    steps.free(Step::Release(who))
                }
                Caller::Waiting(_) | Caller::Holding(..) if self.is_ours(self.callers[who].0) => {
                    match self.cancels {
                        Cancels::Never => {}
                        Cancels::AsAFault => steps.fault(Step::Release(who)),
                        Cancels::Freely => steps.free(Step::Release(who)),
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
                steps.fair(Step::Expire(lease));
            }
        }
        for (client, process) in state.clients.iter().enumerate() {
            let Some(lease) = process.kept else { continue };
            if !state.etcd.has_lease(lease) {
                steps.fair(Step::LoseLease(client));
            } else if self.leases_fail {
                steps.fault(Step::Expire(lease));
                steps.fault(Step::LoseLease(client));
            }
            if self.kinds.contains(&Fault::Crash) {
                steps.fault(Step::ShutDown(client));
            }
        }
    }

    fn take(&self, world: &mut World<Self>, step: Step) {
        match step {
            Step::Lock(who) => self.lock(world, who),
            Step::Release(who) => self.release(world, who),
            Step::Expire(lease) => {
                world.say("etcd", |_| {
                    format!("lets the lease {lease} expire, and deletes its keys")
                });
                world.state.etcd.revoke(lease).expect("the lease exists");
            }
            Step::LoseLease(client) => {
                let lease = world.state.clients[client].kept.expect("it keeps a lease");
                world.say(CLIENTS[client], |state| match state.etcd.has_lease(lease) {
                    true => format!("cannot renew the lease {lease} in time, and gives it up"),
                    false => format!("finds that the lease {lease} has ended"),
                });
                self.feed(world, client, Input::LeaseLost(lease), None);
            }
            Step::ShutDown(client) => self.shut_down(world, client),
        }
    }

    fn route(&self, call: &Call) -> Route {
        let (read, write) = (Route::read("etcd"), Route::write("etcd"));
        let mut route = match call {
            Call::Client(
                Effect::Send(ticket, client::Step::Look, _) | Effect::Watch(ticket, ..),
            ) => read.lane(ticket.id.0 as u8),
            Call::Client(Effect::Send(ticket, ..)) => write.lane(ticket.id.0 as u8),
            Call::Fenced(who, .., txn) if txn.writes.is_empty() => read.lane(100 + *who as u8),
            Call::Fenced(who, ..) => write.lane(100 + *who as u8),
            Call::Client(Effect::Sweep(_)) => read.lane(200),
            Call::List => read,
            Call::Break(_) => write.prompt(),
            // A lease whose grant goes unanswered never has a key, so it is left out.
            Call::Client(_) => read.prompt(),
        };
        if !self.slow_answers || matches!(call, Call::Client(Effect::Watch(..))) {
            route = route.prompt();
        }
        if self.only_unlocks_fail && !call.is(client::Step::Leave) {
            route = route.reliable();
        }
        route
    }

    fn ways(&self, world: &World<Self>, flight: &Flight<Self>, ways: &mut Steps<Way>) {
        match flight.call() {
            Call::Client(Effect::Watch(_, key, seen))
                if !world.state.etcd.deleted_since(key, *seen) => {}
            _ => ways.fair(0),
        }
    }

    fn serve(&self, world: &mut World<Self>, actor: Actor, call: &Call, _: Way) -> Answer {
        let swapped = (self.wrapper.serve)(&world.state, call);
        self.answer(world, actor, swapped.as_ref().unwrap_or(call))
    }

    fn receive(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        call: Call,
        outcome: Result<Answer, Failure>,
    ) {
        let outcome = (self.wrapper.outcome)(&call, outcome);
        match call {
            Call::Client(request) => self.client_hears(world, actor.index(), request, outcome),
            Call::Fenced(who, .., txn) => self.holder_hears(world, who, &txn, outcome),
            Call::List | Call::Break(_) => self.collector_hears(world, actor, outcome),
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
