//! The sound world: what each step does, how requests are served, and how caches lag.

pub(super) mod collector;
pub(super) mod holder;
mod server;
pub(super) mod witnesses;

use tenure::Uid;
use tenure::backend::server::{Server, Stored};
use tenure::backend::{ErrorKind, Preconditions, Propagation};
use tenure::heartbeat::Health;
use tenure::heartbeat::machine::collector::{Answer, Write};
use tenure::heartbeat::machine::holder::{self as machine, Input, Request};
use tenure::machine::{Time, Visit};

use self::collector::CollectorProcess;
use self::holder::HolderProcess;
use super::World;
use super::checks::{Heartbeat, Holders};
use super::spec::{self, Callers, Event, Key, Object, RULES, Reference, State};
use super::upstream::{self, Agent, Operator};
use crate::{Actor, NOW, Steps, TICK};

pub(super) type Rule = crate::rule::Rule<
    Heartbeat,
    fn(&Heartbeat, &State) -> bool,
    fn(&Heartbeat, &State, Event) -> bool,
>;

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub(super) struct Processes {
    pub(super) holders: Vec<HolderProcess>,
    pub(super) collectors: Vec<CollectorProcess>,
    pub(super) agents: Vec<Agent>,
    pub(super) operator: Option<Box<Operator>>,
    #[visit(counter = Nonce)]
    pub(super) next_nonce: u64,
    /// For `weaken.rs` alone: by actor, the server as it was, and since when a collector sleeps.
    pub(super) snapshots: std::collections::BTreeMap<usize, Snapshot>,
    pub(super) asleep: Option<Time>,
}

pub(super) type Snapshot = (Server<Key, Object>, Server<(u8, Key), Reference>);

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(super) enum Call {
    Hold(Key, Request),
    ListObjects,
    ListReferences(usize),
    /// With the time that a mark is set to.
    Write(Write<Key>, Option<Time>),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(super) enum Reply {
    Hold(machine::Reply<Uid>),
    Objects(Vec<(Key, Stored<Object>)>),
    References(Vec<Key>),
    Written(Answer),
    ListFailed(#[visit(skip)] ErrorKind),
}

pub(super) enum Role {
    Holder(usize),
    Agent(usize),
    Collector(usize),
    Operator,
}

impl Heartbeat {
    pub(super) fn role(&self, actor: Actor) -> Role {
        match (
            actor.index().checked_sub(self.holders.count()),
            self.holders,
        ) {
            (None, Holders::Ours(_)) => Role::Holder(actor.index()),
            (None, Holders::Agents(..)) => Role::Agent(actor.index()),
            (Some(_), _) if self.operator.is_some() => Role::Operator,
            (Some(index), _) => Role::Collector(index),
        }
    }

    pub(super) fn initial_state(&self, mark: Option<spec::Mark>) -> State {
        let mut state = State::default();
        for (key, mark) in (0..self.keys).filter_map(|key| Some((key, mark?))) {
            let _ = state.objects.create(key, self.new_object(mark));
        }
        let (count, processes) = (self.holders.count(), &mut state.processes);
        state.callers = vec![Callers::default(); count];
        match self.holders {
            Holders::Ours(_) => processes.holders = vec![HolderProcess::default(); count],
            Holders::Agents(..) => processes.agents = vec![Agent::default(); count],
        }
        if self.operator.is_none() {
            processes.collectors = vec![CollectorProcess::new(self); self.collectors];
        }
        processes.next_nonce = 1;
        state
    }

    pub(super) fn start(&self, world: &mut World, actor: Actor) {
        let state = &mut world.state;
        match self.role(actor) {
            Role::Holder(index) => self.start_holder(state, index),
            Role::Agent(index) => state.processes.agents[index] = Agent::new(state),
            Role::Collector(index) => self.start_collector(world, index),
            Role::Operator => state.processes.operator = Some(Box::new(Operator::new(state))),
        }
    }

    pub(super) fn steps(&self, world: &World, steps: &mut Steps<spec::Step>) {
        spec::steps(self, &world.state, steps);
        self.upstream_steps(world, steps);
    }

    pub(super) fn take(&self, world: &mut World, step: spec::Step) {
        use spec::Step::*;
        self.tell_of(world, step);
        let (state, always) = (&mut world.state, Preconditions::default());
        match step {
            Acquire(holder, key) => {
                state.callers[holder].waiting.push(key);
                state.callers[holder].waiting.sort_unstable();
                self.tell(world, holder, key, Input::Acquire, false);
            }
            Cancel(holder, key) => {
                state.callers[holder].stop_waiting(key);
                self.tell(world, holder, key, Input::Release, true);
            }
            DropGuard(holder, key) => {
                let guards = &mut state.callers[holder].guards;
                guards.remove(guards.partition_point(|guard| guard.0 < key));
                self.tell(world, holder, key, Input::Release, false);
            }
            PodDies(holder) => {
                state.processes.holders[holder] = HolderProcess::default();
                state.processes.holders[holder].dead = true;
                state.callers[holder] = Callers::default();
                world.abandon(self.holder(holder), |_| true);
            }
            OwnerTakesReference(holder, key) => state.remove_reference(holder, key),
            StrangerDeletesReference(holder, key) => {
                let uid = state.reference(holder, key).map(|it| it.uid.clone());
                state.callers[holder].robbed = uid.map(|uid| (uid, false));
                state.remove_reference(holder, key);
            }
            StrangerDeletesObject(key) => drop(state.objects.delete(
                &key,
                &always,
                Propagation::Unspecified,
            )),
            FinalizeObject(key) => drop(
                state
                    .objects
                    .update(&key, &always, |it| it.finalizer = false),
            ),
            FinalizeReference(holder, key) => {
                let _ = (state.references)
                    .update(&(holder as u8, key), &always, |it| it.finalizer = false);
            }
            CreateUser => state.user = Some(None),
            DeleteUser => state.user = None,
            CacheShows(holder, key, skip) => self.show(world, holder, key, skip),
            PauseEnds(holder, key) => {
                (state.processes.holders[holder].paused).retain(|other| *other != key);
                self.feed_holder(world, holder, key, Input::Reply(machine::Reply::Done));
            }
            CheckIsDue(holder) => {
                state.processes.holders[holder].checked = self.delays.map(|_| NOW);
                (0..self.keys).for_each(|key| self.feed_holder(world, holder, key, Input::Check));
            }
            TurnComes(index) => self.give_turn(world, index),
            Restart(index) => {
                world.abandon(self.collector(index), |_| true);
                self.start_collector(world, index);
            }
            Upstream(step) => self.upstream_takes(world, step),
            Weakened(_) => {}
        }
    }

    fn tell(&self, world: &mut World, index: usize, key: Key, input: Input<Uid>, cancelled: bool) {
        match self.holders {
            Holders::Ours(_) => self.feed_holder(world, index, key, input),
            Holders::Agents(..) => {
                self.agent_counts(world, index, input == Input::Acquire, cancelled)
            }
        }
    }

    pub(super) fn send(&self, world: &mut World, actor: Actor, call: Call) {
        if let Some(call) = (self.network)(call) {
            world.send(actor, call);
        }
    }

    pub(super) fn receive(&self, world: &mut World, actor: Actor, call: Call, reply: Reply) {
        match (self.role(actor), call, reply) {
            (Role::Holder(index), Call::Hold(key, _), Reply::Hold(reply)) => {
                self.feed_holder(world, index, key, Input::Reply(reply));
            }
            (Role::Collector(index), call, reply) => {
                self.collector_receives(world, index, call, reply)
            }
            (_, call, reply) => self.upstream_receives(world, actor, call, reply),
        }
    }

    /// Hands a guard to every caller who waits for the key.
    pub(super) fn grant(&self, world: &mut World, holder: usize, key: Key, uid: &Uid) {
        while world.state.callers[holder].waiting.contains(&key) {
            self.observe(world, Event::HolderGrants(holder, uid));
            let State { callers, user, .. } = &mut world.state;
            callers[holder].stop_waiting(key);
            (callers[holder].guards).push((key, uid.clone(), Health::Confirmed));
            callers[holder].guards.sort_by_key(|guard| guard.0);
            if let Some(acquired @ None) = user {
                *acquired = Some(uid.clone());
            }
            world.say(self.holder(holder), |_| self.grant_in_words(key, uid));
        }
    }

    pub(super) fn observe(&self, world: &mut World, event: Event) {
        for rule in &RULES {
            if rule.is_broken(|holds| !(rule.applies)(self) || holds(self, &world.state, event)) {
                world.mark(rule.name);
            }
        }
    }

    pub(super) fn is_busy(world: &World, actor: Actor) -> bool {
        (world.flights().iter()).any(|it| it.actor() == actor && !it.is_abandoned())
    }

    /// The assumption on time: the clock waits for whatever has used up its delay.
    pub(super) fn time_may_pass(&self, world: &World) -> bool {
        let Some(delays) = self.delays else {
            return true;
        };
        let has_time = |now: Time, since: Option<Time>, ticks: u8| {
            since.is_none_or(|since| now.since(since) < TICK * ticks.into())
        };
        let marks = (world.flights().iter()).all(|it| match (it.call(), self.role(it.actor())) {
            (Call::Write(_, stamp), Role::Collector(at)) => {
                has_time(self.clock(at), *stamp, delays.mark)
            }
            _ => true,
        });
        let Processes {
            agents, holders, ..
        } = &world.state.processes;
        let agents = agents.iter().all(|agent| {
            has_time(NOW, agent.behind_since, delays.cache)
                && has_time(NOW, agent.unpublished_since, delays.publish)
        });
        let has_checked = |(index, it): (usize, &HolderProcess)| {
            let rests = it.paused.is_empty() && !Self::is_busy(world, self.holder(index));
            !world.state.callers[index].want_any() || (rests && it.checked == Some(NOW))
        };
        marks && agents && (!self.strangers_delete() || holders.iter().enumerate().all(has_checked))
    }

    pub(super) fn tidy(&self, world: &mut World) {
        world.discard_abandoned(server::can_never_land);
        let state = &mut world.state;
        self.tidy_holders(state);
        state.objects.compact_oldest(usize::MAX);
        state.references.compact_oldest(usize::MAX);
        // A delete that somebody else's came before is owed no clean-up.
        let mut collectors = std::mem::take(&mut state.processes.collectors);
        for process in &mut collectors {
            (process.deletes).retain(|(uid, landed)| *landed || state.has(uid));
        }
        state.processes.collectors = collectors;
        if self.delays.is_some() {
            upstream::note_delays(state);
        }
    }
}

impl State {
    pub(super) fn remove_reference(&mut self, holder: usize, key: Key) {
        let always = Preconditions::default();
        let _ = (self.references).delete(&(holder as u8, key), &always, Propagation::Unspecified);
    }
}

impl Processes {
    pub(super) fn is_dead(&self, holder: usize) -> bool {
        self.holders.get(holder).is_some_and(|it| it.dead)
    }

    /// For each delete that a collector has sent and not cleaned up after, whether it has landed.
    pub(super) fn deletes_without_clean_up(&self) -> impl Iterator<Item = bool> {
        (self.collectors.iter().flat_map(|it| &it.deletes)).map(|(_, landed)| *landed)
    }

    pub(super) fn await_turn(&self) -> bool {
        self.collectors.iter().any(|it| it.waits_since.is_some())
    }
}

impl Callers {
    fn trust(&mut self, key: Key) {
        if let Err(place) = self.unsuspected.binary_search(&key) {
            self.unsuspected.insert(place, key);
        }
    }

    pub(super) fn stop_waiting(&mut self, key: Key) {
        (self.waiting).remove(self.waiting.partition_point(|other| *other < key));
    }
}
