//! What callers, owners and finalizers can do.

use smallvec::SmallVec;
use tenure::Uid;
use tenure::machine::{Failure, Series, Visit, Visitor};

use super::api::{Api, Call, Key, Mark, Reply};
use super::cilium::{self, Agent, Operator};
use super::collector::CollectorProcess;
use super::holder::HolderProcess;
use super::setup::{Heartbeat, Holders};
use super::{properties, words};
use crate::{Actor, Bounds, Fault, Numbering, Property, Route, Scenario, Steps, Way, World};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct State {
    pub(super) api: Api,
    /// By holder. These and `api` are what the four properties look at.
    pub(super) callers: Vec<Callers>,
    pub(super) holders: Vec<HolderProcess>,
    pub(super) agents: Vec<Agent>,
    pub(super) collectors: Vec<CollectorProcess>,
    pub(super) operator: Option<Box<Operator>>,
}

/// The application code in one holder's process.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(super) struct Callers {
    pub(super) waiting: SmallVec<[Key; 4]>,
    pub(super) guards: SmallVec<[(Key, Uid); 1]>,
}

/// A number is a holder's or a collector's place among its own kind.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Step {
    Acquire(usize, Key),
    Cancel(usize, Key),
    DropGuard(usize, Key),
    FinalizeObject(Key),
    FinalizeReference(usize, Key),
    Holder(usize, super::holder::Step),
    Collector(usize, super::collector::Step),
    Agent(usize, cilium::agent::Step),
    Operator(cilium::operator::Step),
}

impl Heartbeat {
    pub(super) fn holder(&self, index: usize) -> Actor {
        let name = match self.holders {
            Holders::Ours(1) => "the holder",
            Holders::Ours(_) => ["holder 1", "holder 2"][index],
            Holders::Stock { count: 1, .. } => "the agent",
            Holders::Stock { .. } => ["agent 1", "agent 2"][index],
        };
        Actor::new(index as u8, name)
    }

    pub(super) fn collector(&self, index: usize) -> Actor {
        let name = match self.collectors {
            _ if self.operator.is_some() => "the operator",
            1 => "the collector",
            _ => ["collector 1", "collector 2"][index],
        };
        Actor::new((self.holders.count() + index) as u8, name)
    }

    fn role(&self, actor: Actor) -> Role {
        match (
            actor.index().checked_sub(self.holders.count()),
            self.holders,
        ) {
            (None, Holders::Ours(_)) => Role::Holder(actor.index()),
            (None, Holders::Stock { .. }) => Role::Agent(actor.index()),
            (Some(_), _) if self.operator.is_some() => Role::Operator,
            (Some(index), _) => Role::Collector(index),
        }
    }

    /// Hands a guard to every caller who waits for the key.
    pub(super) fn grant(&self, world: &mut World<Self>, holder: usize, key: Key, uid: &Uid) {
        let callers = &mut world.state.callers[holder];
        let before = callers.waiting.len();
        callers.waiting.retain(|wanted| *wanted != key);
        if callers.waiting.len() < before {
            let guards = (callers.waiting.len()..before).map(|_| (key, uid.clone()));
            callers.guards.extend(guards);
            callers.guards.sort_by_key(|(key, _)| *key);
            world.say(self.holder(holder), |_| {
                format!(
                    "hands out a guard for {}, {}",
                    self.name(key),
                    words::uid(uid)
                )
            });
        }
    }

    fn release(&self, world: &mut World<Self>, holder: usize, key: Key, cancelled: bool) {
        match self.holders {
            Holders::Ours(_) => self.holder_releases(world, holder, key, cancelled),
            Holders::Stock { .. } => self.agent_releases(world, holder, cancelled),
        }
    }
}

enum Role {
    Holder(usize),
    Agent(usize),
    Collector(usize),
    Operator,
}

impl Scenario for Heartbeat {
    type State = State;
    type Call = Call;
    type Reply = Reply;
    type Step = Step;

    fn bounds(&self) -> Bounds {
        let bounds = Bounds::new()
            .faults(self.faults, Fault::USUAL)
            .user_actions(self.acquires)
            .horizon(self.timeout + self.skew + 1)
            // Every comparison of versions here is for equality.
            .numbering(Series::Version, Numbering::FirstUse);
        self.state_sizes_and_assumptions(bounds)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        properties::of(*self)
    }

    fn actors(&self) -> Vec<Actor> {
        let holders = (0..self.holders.count()).map(|index| self.holder(index));
        let collectors = (0..self.collectors).map(|index| self.collector(index));
        holders.chain(collectors).collect()
    }

    fn initial(&self) -> Vec<State> {
        let (ours, stock) = match self.holders {
            Holders::Ours(count) => (count, 0),
            Holders::Stock { count, .. } => (0, count),
        };
        let collectors = self.operator.map_or(self.collectors, |_| 0);
        let state = |mark: &Option<Mark>| State {
            api: self.initial_api(*mark),
            callers: vec![Callers::default(); ours + stock],
            holders: vec![HolderProcess::default(); ours],
            agents: vec![Agent::default(); stock],
            collectors: vec![CollectorProcess::new(self); collectors],
            operator: self.operator.map(|_| Box::default()),
        };
        self.initial.iter().map(state).collect()
    }

    fn start(&self, world: &mut World<Self>, actor: Actor) {
        match self.role(actor) {
            Role::Holder(index) => self.start_holder(world, index),
            Role::Agent(index) => world.state.agents[index] = Agent::new(&world.state.api),
            Role::Collector(index) => self.start_collector(world, index),
            Role::Operator => {
                world.state.operator = Some(Box::new(Operator::new(&world.state.api)))
            }
        }
    }

    /// Guards die with their process, and `start` replaces the rest.
    fn crash(&self, world: &mut World<Self>, actor: Actor) {
        if let Role::Holder(index) | Role::Agent(index) = self.role(actor) {
            world.state.callers[index] = Callers::default();
        }
    }

    fn steps(&self, world: &World<Self>, steps: &mut Steps<Step>) {
        let state = &world.state;
        for (holder, callers) in state.callers.iter().enumerate() {
            for key in 0..self.keys {
                if !state
                    .holders
                    .get(holder)
                    .is_some_and(|process| process.dead)
                {
                    steps.user(Step::Acquire(holder, key));
                }
                if callers.holds(key) {
                    steps.free(Step::DropGuard(holder, key));
                }
                if callers.waiting.contains(&key) {
                    steps.free(Step::Cancel(holder, key));
                }
                if (state.api.references[holder].get(&key)).is_some_and(|it| it.deleting) {
                    steps.fair(Step::FinalizeReference(holder, key));
                }
            }
        }
        for (key, _) in (state.api.objects.objects().iter()).filter(|(_, it)| it.deleting) {
            steps.fair(Step::FinalizeObject(*key));
        }
        (0..state.holders.len()).for_each(|index| self.holder_steps(world, index, steps));
        (0..state.agents.len()).for_each(|index| self.agent_steps(world, index, steps));
        (0..state.collectors.len()).for_each(|index| self.collector_steps(world, index, steps));
        self.operator_steps(world, steps);
    }

    fn take(&self, world: &mut World<Self>, step: Step) {
        let mut caller = |holder: usize, does: &str, key| {
            world.say(self.holder(holder), |_| {
                format!("'s caller {does} {}", self.name(key))
            });
        };
        match step {
            Step::Acquire(holder, key) => {
                caller(holder, "asks for", key);
                world.state.callers[holder].waiting.push(key);
                world.state.callers[holder].waiting.sort_unstable();
                match self.holders {
                    Holders::Ours(_) => self.holder_acquires(world, holder, key),
                    Holders::Stock { .. } => world.state.agents[holder].count += 1,
                }
            }
            Step::Cancel(holder, key) => {
                caller(holder, "cancels its acquire of", key);
                let waiting = &mut world.state.callers[holder].waiting;
                waiting.remove(waiting.partition_point(|other| *other < key));
                self.release(world, holder, key, true);
            }
            Step::DropGuard(holder, key) => {
                caller(holder, "drops its guard for", key);
                let guards = &mut world.state.callers[holder].guards;
                guards.remove(guards.partition_point(|(other, _)| *other < key));
                self.release(world, holder, key, false);
            }
            Step::FinalizeObject(key) => {
                world.say("a finalizer", |_| format!("lets {} go", self.name(key)));
                world.state.api.finalize_object(key);
            }
            Step::FinalizeReference(holder, key) => {
                let whose = self.holder(holder);
                world.say("a finalizer", |_| format!("lets {whose}'s reference go"));
                world.state.api.finalize_reference(holder, key);
            }
            Step::Holder(index, step) => self.holder_takes(world, index, step),
            Step::Collector(index, step) => self.collector_takes(world, index, step),
            Step::Agent(index, step) => self.agent_takes(world, index, step),
            Step::Operator(step) => self.operator_takes(world, step),
        }
    }

    fn route(&self, call: &Call) -> Route {
        let route = call.route();
        if self.slow_replies {
            route
        } else {
            route.prompt()
        }
    }

    fn serve(&self, world: &mut World<Self>, actor: Actor, call: &Call, _: Way) -> Reply {
        let collector = actor.index().wrapping_sub(self.holders.count());
        match call {
            Call::Hold(key, request) => {
                Reply::Hold(self.serve_holder(world, actor.index(), *key, request))
            }
            Call::ListObjects => self.list_objects(world),
            Call::ListReferences(source) => self.list_references(world, collector, *source),
            Call::Write(write, stamp) => {
                Reply::Written(self.serve_write(world, collector, write, *stamp))
            }
        }
    }

    fn receive(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        call: Call,
        outcome: Result<Reply, Failure>,
    ) {
        let reply = outcome.ok();
        match self.role(actor) {
            Role::Holder(index) => self.holder_receives(world, index, call, reply),
            Role::Agent(index) => self.agent_receives(world, index, call, reply),
            Role::Collector(index) => self.collector_receives(world, index, call, reply),
            Role::Operator => self.operator_ends_round(world),
        }
    }

    fn time_may_pass(&self, world: &World<Self>) -> bool {
        (self.delays).is_none_or(|delays| self.nothing_is_overdue(world, delays))
    }

    fn tidy(&self, world: &mut World<Self>) {
        world.discard_abandoned(|state, call| self.can_never_land(&state.api, call));
        self.limit_lag(world);
        self.forget_history(&mut world.state);
        self.forget_settled_deletes(&mut world.state);
        self.note_agents_delays(&mut world.state);
    }

    fn describe_call(&self, call: &Call) -> String {
        self.call_in_words(call)
    }

    fn describe_reply(&self, call: &Call, reply: &Reply) -> String {
        self.reply_in_words(call, reply)
    }

    fn describe(&self, world: &World<Self>) -> Vec<String> {
        self.state_in_words(&world.state)
    }
}

impl Callers {
    pub(super) fn holds(&self, key: Key) -> bool {
        self.guards.iter().any(|(held, _)| *held == key)
    }

    pub(super) fn want(&self, key: Key) -> bool {
        self.holds(key) || self.waiting.contains(&key)
    }
}

impl Visit for State {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.api.visit(visitor);
        for callers in &mut self.callers {
            callers.guards.visit(visitor);
        }
        self.holders.visit(visitor);
        self.agents.visit(visitor);
        self.collectors.visit(visitor);
        if let Some(operator) = &mut self.operator {
            operator.visit(visitor);
        }
    }
}
