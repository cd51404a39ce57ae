//! What can happen in a state, and which of it has to.

use super::{Flight, Hostile, Narrowing, Stage};
use crate::scenario::Cost;
use crate::{Actor, Fault, Route, Scenario, Steps, Way, World};

#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct Action<Step> {
    pub(super) event: Event<Step>,
    pub(super) cost: Cost<Duty<Step>>,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub(super) enum Event<Step> {
    Own(Step),
    Tick,
    Crash(Actor),
    /// Something befalls the request at this place among the flights.
    Flight(usize, Fate),
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Fate {
    Serve(Way),
    Deliver,
    Vanish,
    TimeOut,
    LoseReply(Way),
    Reject,
    Resend,
}

/// What weak fairness is keyed on: an actor and an action, never an ID.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Duty<Step> {
    Own(Step),
    Tick,
    Flight { actor: Actor, lane: u8, stage: u8 },
}

impl<S: Scenario> Hostile<S> {
    pub(super) fn possible(&self, world: &World<S>, actions: &mut Vec<Action<S::Step>>) {
        // The protocol's own steps come first, so that of two shortest stories the calmer is told.
        let mut owed = None;
        for (place, flight) in world.flights.iter().enumerate() {
            self.progress_of(world, place, flight, &mut owed, actions);
        }
        let mut steps = world.steps();
        self.scenario.steps(world, &mut steps);
        actions.extend(steps.offered.into_iter().map(|(step, cost)| Action {
            event: Event::Own(step),
            cost: match cost {
                Cost::Fair(duty) => Cost::Fair(Duty::Own(duty)),
                Cost::Free => Cost::Free,
                Cost::Fault => Cost::Fault,
                Cost::User => Cost::User,
            },
        }));
        if self.bounds.horizon > 0 && self.scenario.time_may_pass(world) {
            actions.push(Action {
                event: Event::Tick,
                cost: Cost::Fair(Duty::Tick),
            });
        }
        if world.faults_left > 0 {
            self.faults(world, actions);
        }
    }

    /// `owed` is the last duty given out: only the oldest request of a lane gets it, or a stream
    /// of newer ones could starve that one in a run that counts as fair.
    fn progress_of(
        &self,
        world: &World<S>,
        place: usize,
        flight: &Flight<S>,
        owed: &mut Option<Duty<S::Step>>,
        actions: &mut Vec<Action<S::Step>>,
    ) {
        let duty = Duty::Flight {
            actor: flight.actor,
            lane: self.scenario.route(&flight.call).lane,
            stage: flight.stage.rank(),
        };
        let ways = self.ways(world, flight);
        let must_move = !matches!(flight.stage, Stage::Sent)
            || (ways.offered.iter()).any(|(_, cost)| matches!(cost, Cost::Fair(_)));
        let mut usual = Cost::Free;
        if must_move && owed.as_ref() != Some(&duty) {
            usual = Cost::Fair(duty.clone());
            *owed = Some(duty);
        }
        let mut offer = |fate, cost| {
            let event = Event::Flight(place, fate);
            actions.push(Action { event, cost });
        };
        for (way, cost) in ways.offered {
            let cost = match cost {
                Cost::Fair(_) | Cost::Free => usual.clone(),
                Cost::Fault => Cost::Fault,
                Cost::User => Cost::User,
            };
            offer(Fate::Serve(way), cost);
        }
        match flight.stage {
            Stage::Sent => {}
            Stage::Answered(_) => offer(Fate::Deliver, usual),
            Stage::Abandoned => offer(Fate::Vanish, usual),
        }
    }

    fn ways(&self, world: &World<S>, flight: &Flight<S>) -> Steps<Way> {
        let mut ways = world.steps();
        if flight.reply().is_none() {
            self.scenario.ways(world, flight, &mut ways);
        }
        ways
    }

    fn faults(&self, world: &World<S>, actions: &mut Vec<Action<S::Step>>) {
        let mut offer = |event| {
            let cost = Cost::Fault;
            actions.push(Action { event, cost });
        };
        let allows = |fault| self.bounds.kinds.contains(&fault);
        for (place, flight) in world.flights.iter().enumerate() {
            let Route {
                writes, reliable, ..
            } = self.scenario.route(&flight.call);
            if flight.is_abandoned() {
                continue;
            }
            let mut befall = |fate| match reliable {
                true => self.note(Narrowing::Reliable, &flight.call),
                false => offer(Event::Flight(place, fate)),
            };
            if flight.reply().is_some() {
                if allows(Fault::Timeout) || (writes && allows(Fault::LostReply)) {
                    befall(Fate::TimeOut);
                }
                continue;
            }
            if writes && allows(Fault::LostReply) {
                for (way, cost) in self.ways(world, flight).offered {
                    if matches!(cost, Cost::Fair(_) | Cost::Free) {
                        befall(Fate::LoseReply(way));
                    }
                }
            }
            if allows(Fault::Timeout) {
                befall(Fate::TimeOut);
            }
            if allows(Fault::Rejection) {
                befall(Fate::Reject);
            }
            if writes && allows(Fault::Resend) {
                befall(Fate::Resend);
            }
        }
        if allows(Fault::Crash) {
            for &actor in &self.actors {
                offer(Event::Crash(actor));
            }
        }
    }
}

impl<S: Scenario> World<S> {
    fn steps<T: Clone>(&self) -> Steps<T> {
        Steps::new(self.faults_left > 0, self.user_actions_left > 0)
    }
}
