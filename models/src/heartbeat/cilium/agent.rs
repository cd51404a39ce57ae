//! Cilium's agent: it counts its users, takes the identity from its cache, and publishes an
//! endpoint afterwards. Endpoints come and go at any pace, but without faults.

use tenure::backend::server::Stored;
use tenure::heartbeat::machine::holder::{self, Request};
use tenure::machine::{Time, Visit, Visitor};

use super::IDENTITY;
use crate::heartbeat::api::{Api, Call, Mark, Object, Reference, Reply};
use crate::heartbeat::scenario::{self, State};
use crate::heartbeat::setup::{Delays, Heartbeat, Holders};
use crate::{NOW, Steps, TICK, World};

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(in crate::heartbeat) struct Agent {
    pub(in crate::heartbeat) count: u8,
    cached: Option<Stored<Object>>,
    /// For the assumption on time alone.
    behind_since: Option<Time>,
    unpublished_since: Option<Time>,
}

/// What an agent does for an identity whose count is above zero.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(in crate::heartbeat) enum Keeps {
    Present,
    PresentAndUnmarked,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(in crate::heartbeat) enum Step {
    CacheCatchesUp,
    Look,
    Publish,
    Withdraw,
}

impl Agent {
    pub(in crate::heartbeat) fn new(api: &Api) -> Self {
        Self {
            cached: api.objects.get(&IDENTITY).cloned(),
            ..Self::default()
        }
    }

    fn is_behind(&self, api: &Api) -> bool {
        self.cached.as_ref() != api.objects.get(&IDENTITY)
    }
}

impl Heartbeat {
    pub(in crate::heartbeat) fn agent_steps(
        &self,
        world: &World<Self>,
        index: usize,
        steps: &mut Steps<scenario::Step>,
    ) {
        let (state, actor) = (&world.state, self.holder(index));
        let (agent, callers) = (&state.agents[index], &state.callers[index]);
        let mut fair = |step| steps.fair(scenario::Step::Agent(index, step));
        if agent.is_behind(&state.api) {
            fair(Step::CacheCatchesUp);
        }
        let unmarks =
            matches!(self.holders, Holders::Stock { keeps, .. } if keeps != Keeps::Present);
        let needs_care =
            (agent.cached.as_ref()).is_none_or(|it| unmarks && it.body.mark != Mark::None);
        let busy = (world.flights().iter()).any(|it| it.actor() == actor && !it.is_abandoned());
        if !busy && (!callers.waiting.is_empty() || (agent.count > 0 && needs_care)) {
            fair(Step::Look);
        }
        match (
            callers.holds(IDENTITY),
            state.api.references[index].get(&IDENTITY),
        ) {
            (true, None) => fair(Step::Publish),
            (false, Some(_)) => fair(Step::Withdraw),
            _ => {}
        }
    }

    pub(in crate::heartbeat) fn agent_takes(
        &self,
        world: &mut World<Self>,
        index: usize,
        step: Step,
    ) {
        let actor = self.holder(index);
        let State { api, agents, .. } = &mut world.state;
        match step {
            Step::CacheCatchesUp => {
                agents[index].cached = api.objects.get(&IDENTITY).cloned();
                world.say(actor, |state| {
                    let shown = self.object_in_words(state.agents[index].cached.as_ref());
                    format!("'s cache catches up: {shown}")
                });
            }
            Step::Look => {
                let cached = agents[index].cached.clone();
                world.say(actor, |state| {
                    let (count, shown) = (
                        state.agents[index].count,
                        self.object_in_words(cached.as_ref()),
                    );
                    format!(", with a count of {count}, looks in its cache: {shown}")
                });
                let request = match cached {
                    None => Request::CreateObject,
                    Some(it) if it.body.mark != Mark::None => Request::ClearMark(it.unchanged()),
                    Some(it) => return self.grant(world, index, IDENTITY, &it.uid),
                };
                world.send(actor, Call::Hold(IDENTITY, request));
            }
            Step::Publish => {
                let _ = api.references[index].create(IDENTITY, Reference::default());
                world.say(actor, |_| "publishes its reference");
            }
            Step::Withdraw => {
                api.remove_reference(index, IDENTITY);
                world.say(actor, |_| "'s reference is removed");
            }
        }
    }

    pub(in crate::heartbeat) fn agent_receives(
        &self,
        world: &mut World<Self>,
        index: usize,
        call: Call,
        reply: Option<Reply>,
    ) {
        let uid = match (call, reply) {
            (_, Some(Reply::Hold(holder::Reply::Object { payload, .. }))) => Some(payload),
            (Call::Hold(_, Request::ClearMark(at)), Some(Reply::Hold(holder::Reply::Done))) => {
                at.uid
            }
            _ => None,
        };
        if let Some(uid) = uid {
            self.grant(world, index, IDENTITY, &uid);
        }
    }

    pub(in crate::heartbeat) fn agent_releases(
        &self,
        world: &mut World<Self>,
        index: usize,
        cancelled: bool,
    ) {
        if cancelled
            && matches!(
                self.holders,
                Holders::Stock {
                    loses_releases: true,
                    ..
                }
            )
        {
            world.say(
                self.holder(index),
                |_| "loses the release, and keeps its count",
            );
        } else {
            world.state.agents[index].count -= 1;
        }
    }

    pub(in crate::heartbeat) fn note_agents_delays(&self, state: &mut State) {
        if self.delays.is_none() {
            return;
        }
        for (index, agent) in state.agents.iter_mut().enumerate() {
            let unpublished = state.callers[index].holds(IDENTITY)
                && state.api.references[index].get(&IDENTITY).is_none();
            let since =
                |earlier: Option<Time>, still: bool| earlier.or(Some(NOW)).filter(|_| still);
            agent.behind_since = since(agent.behind_since, agent.is_behind(&state.api));
            agent.unpublished_since = since(agent.unpublished_since, unpublished);
        }
    }

    /// The assumption on time: the clock waits for whatever has used up its delay.
    pub(in crate::heartbeat) fn nothing_is_overdue(
        &self,
        world: &World<Self>,
        delays: Delays,
    ) -> bool {
        let has_time = |now: Time, since: Option<Time>, ticks: u8| {
            since.is_none_or(|since| now.since(since) < TICK * ticks.into())
        };
        let marks_have_time = world.flights().iter().all(|flight| match flight.call() {
            Call::Write(_, stamp) => {
                let collector = flight.actor().index() - self.holders.count();
                has_time(self.clock(collector), *stamp, delays.mark)
            }
            _ => true,
        });
        marks_have_time
            && world.state.agents.iter().all(|agent| {
                has_time(NOW, agent.behind_since, delays.cache)
                    && has_time(NOW, agent.unpublished_since, delays.publish)
            })
    }
}

impl Visit for Agent {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.cached.visit(visitor);
        self.behind_since.visit(visitor);
        self.unpublished_since.visit(visitor);
    }
}
