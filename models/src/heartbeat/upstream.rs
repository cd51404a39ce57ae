//! Cilium's agent and operator, reduced to what they do with one identity.
//!
//! The agent counts its users, takes the identity from its cache, and publishes an endpoint
//! afterwards. Endpoints come and go at any pace, but without faults.
//!
//! The operator keeps a table of life signs in memory. An event handler records one for each add or
//! update of the identity, and drops it for a delete. A round records one if an endpoint names the
//! identity. Once the last sign is older than the timeout, a round marks the identity, or deletes it
//! if it is marked already. The handler and the round each read in one step and act in another.
//!
//! Their caches are copies that catch up at any moment, since the history of an identity that is
//! made anew for ever has no bound.

use tenure::backend::server::Stored;
use tenure::heartbeat::machine::collector::{Change, Revision, Write};
use tenure::heartbeat::machine::holder::{self, Request};
use tenure::machine::{Time, Visit};

use super::World;
use super::checks::{Heartbeat, Holders};
use super::spec::{self, Key, Mark, Object, Reference, State};
use super::words::object_in_words;
use super::world::{Call, Reply, Role};
use crate::{Actor, NOW, Steps, TICK};

const IDENTITY: Key = 0;

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub(super) struct Agent {
    count: u8,
    cached: Option<Stored<Object>>,
    /// For the assumption on time alone.
    pub(super) behind_since: Option<Time>,
    pub(super) unpublished_since: Option<Time>,
}

/// What an agent does for an identity whose count is above zero.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Keeps {
    /// It uses a marked identity as it is, as the operator does when it manages identities.
    Nothing,
    Present,
    PresentAndUnmarked,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub(super) struct Operator {
    cached: Option<Stored<Object>>,
    cached_as_referenced: bool,
    /// Whether the event that the handler has yet to act on shows the identity to exist.
    event: Option<bool>,
    life_sign: Option<Time>,
    /// It stands in for a missing life sign.
    started: Option<Time>,
    /// What the round has read: the identity, and whether it is referenced.
    read: Option<(Stored<Object>, bool)>,
    may_restart: bool,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum ReferenceCache {
    Lags,
    NeverLags,
}

/// An agent's steps have its place, and the others are the operator's.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Step {
    AgentCatchesUp(usize),
    Look(usize),
    Publish(usize),
    Withdraw(usize),
    CacheCatchesUp,
    ReferenceCacheCatchesUp,
    HandleEvent,
    Read,
    Act,
    Restart,
}

impl Agent {
    pub(super) fn new(state: &State) -> Self {
        Self {
            cached: state.objects.get(&IDENTITY).cloned(),
            ..Self::default()
        }
    }
}

impl Operator {
    /// The first list gives an add for every identity, and so a life sign.
    pub(super) fn new(state: &State) -> Self {
        let cached = state.objects.get(&IDENTITY).cloned();
        Self {
            life_sign: cached.is_some().then_some(NOW),
            cached,
            cached_as_referenced: is_referenced(state),
            started: Some(NOW),
            ..Self::default()
        }
    }
}

fn is_referenced(state: &State) -> bool {
    state.naming(IDENTITY).next().is_some()
}

pub(super) fn note_delays(state: &mut State) {
    for (index, agent) in state.processes.agents.iter_mut().enumerate() {
        let is_published = state.references.get(&(index as u8, IDENTITY)).is_some();
        let since = |earlier: Option<Time>, still: bool| earlier.or(Some(NOW)).filter(|_| still);
        let is_behind = agent.cached.as_ref() != state.objects.get(&IDENTITY);
        agent.behind_since = since(agent.behind_since, is_behind);
        let is_due = state.callers[index].hold(IDENTITY) && !is_published;
        agent.unpublished_since = since(agent.unpublished_since, is_due);
    }
}

impl Heartbeat {
    fn keeps(&self, what: Keeps) -> bool {
        matches!(self.holders, Holders::Agents(_, keeps) if keeps == what)
    }

    pub(super) fn upstream_steps(&self, world: &World, steps: &mut Steps<spec::Step>) {
        let (state, identity) = (&world.state, world.state.objects.get(&IDENTITY));
        let own = spec::Step::Upstream;
        let mut fair = |possible: bool, step| possible.then(|| steps.fair(own(step)));
        for (index, agent) in state.processes.agents.iter().enumerate() {
            let (callers, unmarks) = (&state.callers[index], self.keeps(Keeps::PresentAndUnmarked));
            let needs_care =
                (agent.cached.as_ref()).is_none_or(|it| unmarks && it.body.mark != Mark::None);
            let looks = !callers.waiting.is_empty() || (agent.count > 0 && needs_care);
            let is_published = state.reference(index, IDENTITY).is_some();
            fair(
                agent.cached.as_ref() != identity,
                Step::AgentCatchesUp(index),
            );
            fair(
                looks && !Self::is_busy(world, self.holder(index)),
                Step::Look(index),
            );
            fair(
                callers.hold(IDENTITY) && !is_published,
                Step::Publish(index),
            );
            fair(
                !callers.hold(IDENTITY) && is_published,
                Step::Withdraw(index),
            );
        }
        let Some(it) = &state.processes.operator else {
            return;
        };
        let lags = self.operator == Some(ReferenceCache::Lags);
        let is_idle = it.read.is_none() && !Self::is_busy(world, self.collector(0));
        fair(it.event.is_some(), Step::HandleEvent);
        fair(
            it.event.is_none() && it.cached.as_ref() != identity,
            Step::CacheCatchesUp,
        );
        fair(
            lags && it.cached_as_referenced != is_referenced(state),
            Step::ReferenceCacheCatchesUp,
        );
        fair(it.read.is_some(), Step::Act);
        fair(is_idle && it.cached.is_some(), Step::Read);
        if it.may_restart {
            steps.free(own(Step::Restart));
        }
    }

    pub(super) fn upstream_takes(&self, world: &mut World, step: Step) {
        let state = &mut world.state;
        match step {
            Step::AgentCatchesUp(index) => {
                let cached = state.objects.get(&IDENTITY).cloned();
                state.processes.agents[index].cached.clone_from(&cached);
                world.say(self.holder(index), |_| caught_up(cached.as_ref()));
            }
            Step::Look(index) => {
                let (actor, Agent { count, cached, .. }) =
                    (self.holder(index), state.processes.agents[index].clone());
                let shown = || object_in_words(cached.as_ref());
                world.say(actor, |_| {
                    format!(", with a count of {count}, looks in its cache: {}", shown())
                });
                let request = match cached {
                    None => Request::CreateObject,
                    Some(it) if it.body.mark == Mark::None || self.keeps(Keeps::Nothing) => {
                        return self.grant(world, index, IDENTITY, &it.uid);
                    }
                    Some(it) => Request::ClearMark(it.unchanged()),
                };
                world.send(actor, Call::Hold(IDENTITY, request));
            }
            Step::Publish(index) => {
                let endpoint = Reference {
                    names: Some(IDENTITY),
                    born: self.rate_limited.then_some(NOW),
                    ..Reference::default()
                };
                let _ = state.references.create((index as u8, IDENTITY), endpoint);
                world.say(self.holder(index), |_| "publishes its reference");
            }
            Step::Withdraw(index) => {
                state.remove_reference(index, IDENTITY);
                world.say(self.holder(index), |_| "'s reference is removed");
            }
            _ => {
                if let Some(mut operator) = state.processes.operator.take() {
                    self.operator_takes(world, &mut operator, step);
                    world.state.processes.operator = Some(operator);
                }
            }
        }
    }

    fn operator_takes(&self, world: &mut World, it: &mut Operator, step: Step) {
        let (actor, referenced) = (self.collector(0), is_referenced(&world.state));
        let in_words = |referenced| ["unreferenced", "referenced"][usize::from(referenced)];
        let record_life_sign = |world: &mut World, it: &mut Operator, who: &str| {
            it.life_sign = Some(NOW);
            if world.state.objects.get(&IDENTITY).is_none() {
                world.mark("a life sign is recorded after the delete");
            }
            world.say(actor, |_| format!("'s {who} records a life sign"));
        };
        match step {
            Step::CacheCatchesUp => {
                it.cached = world.state.objects.get(&IDENTITY).cloned();
                it.event = Some(it.cached.is_some());
                world.say(actor, |_| caught_up(it.cached.as_ref()));
            }
            Step::ReferenceCacheCatchesUp => {
                it.cached_as_referenced = referenced;
                world.say(actor, |_| {
                    format!(
                        "'s cache of the references catches up: {}",
                        in_words(referenced)
                    )
                });
            }
            Step::HandleEvent if it.event.take() == Some(true) => {
                record_life_sign(world, it, "event handler")
            }
            Step::HandleEvent => {
                it.life_sign = None;
                world.say(actor, |_| "'s event handler drops the life sign");
            }
            Step::Read => {
                let lags = self.operator == Some(ReferenceCache::Lags);
                let seen = if lags {
                    it.cached_as_referenced
                } else {
                    referenced
                };
                (it.may_restart, it.read) = (false, it.cached.clone().map(|object| (object, seen)));
                let shown = || object_in_words(it.cached.as_ref());
                world.say(actor, |_| {
                    format!("'s round reads its caches: {}, {}", shown(), in_words(seen))
                });
            }
            Step::Act => {
                let last_sign = it.life_sign.or(it.started).unwrap_or(NOW);
                match it.read.take() {
                    Some((_, true)) => record_life_sign(world, it, "round"),
                    Some((
                        Stored {
                            uid, version, body, ..
                        },
                        _,
                    )) if NOW.since(last_sign) > TICK * self.timeout.into() => {
                        let (change, stamp) = match body.mark {
                            Mark::None => (Change::Mark, Some(NOW)),
                            _ => (Change::Delete, None),
                        };
                        let (key, at) = (IDENTITY, Revision { uid, version });
                        return world.send(actor, Call::Write(Write { key, at, change }, stamp));
                    }
                    _ => world.say(actor, |_| "'s round finds a recent life sign, and ends"),
                }
                it.may_restart = self.restarts;
            }
            _ => {
                *it = Operator::new(&world.state);
                world.abandon(actor, |_| true);
                world.say(
                    actor,
                    |_| "restarts, and gives every identity a fresh life sign",
                );
            }
        }
    }

    pub(super) fn upstream_receives(
        &self,
        world: &mut World,
        actor: Actor,
        call: Call,
        reply: Reply,
    ) {
        let uid = match (call, reply) {
            (_, Reply::Hold(holder::Reply::Unmarked(uid, _))) => Some(uid),
            (Call::Hold(_, Request::ClearMark(at)), Reply::Hold(holder::Reply::Done)) => at.uid,
            _ => None,
        };
        match (self.role(actor), uid, &mut world.state.processes.operator) {
            (Role::Agent(index), Some(uid), _) => self.grant(world, index, IDENTITY, &uid),
            (Role::Operator, _, Some(operator)) => operator.may_restart = self.restarts,
            _ => {}
        }
    }

    pub(super) fn agent_counts(&self, world: &mut World, index: usize, up: bool, cancelled: bool) {
        let count = &mut world.state.processes.agents[index].count;
        if up {
            *count += 1;
        } else if cancelled && self.loses_releases {
            world.say(
                self.holder(index),
                |_| "loses the release, and keeps its count",
            );
        } else {
            *count -= 1;
        }
    }
}

fn caught_up(shown: Option<&Stored<Object>>) -> String {
    format!("'s cache catches up: {}", object_in_words(shown))
}
