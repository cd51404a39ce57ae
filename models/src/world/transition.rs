//! What each action does.

use tenure::machine::Failure;

use super::actions::{Action, Event, Fate};
use super::narration::Told;
use super::{Flight, Hostile, Line, Narrowing, Remark, Stage, renumber};
use crate::scenario::Cost;
use crate::{Actor, Scenario, Way, World};

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Fidelity {
    /// IDs are renumbered and ages saturate, so that there are finitely many states.
    Finite,
    /// As in production, so that an ID means one thing throughout a story.
    Exact,
}

impl<S: Scenario> Hostile<S> {
    pub(super) fn begin(&self, state: S::State, fidelity: Fidelity, told: bool) -> World<S> {
        let mut world = World {
            state,
            flights: Vec::new(),
            faults_left: self.bounds.faults,
            user_actions_left: self.bounds.user_actions,
            marks: Vec::new(),
            remarks: told.then(Vec::new),
        };
        for &actor in &self.actors {
            self.start(&mut world, actor, fidelity);
        }
        self.settle(&mut world, fidelity);
        world
    }

    pub(super) fn perform(
        &self,
        world: &mut World<S>,
        action: Action<S::Step>,
        fidelity: Fidelity,
    ) {
        world.marks.clear();
        match action.cost {
            Cost::Fault => world.faults_left -= 1,
            Cost::User => world.user_actions_left -= 1,
            Cost::Fair(_) | Cost::Free => {}
        }
        match action.event {
            Event::Own(step) => self.scenario.take(world, step),
            Event::Tick => {
                world.remark(|| Remark::Line(Line::Tick));
                let horizon = (fidelity == Fidelity::Finite).then_some(self.bounds.horizon);
                renumber::age(world, horizon);
            }
            Event::Crash(actor) => {
                world.say(actor, |_| "crashes, and starts again");
                world.abandon(actor, |_| true);
                self.scenario.crash(world, actor);
                self.start(world, actor, fidelity);
            }
            Event::Flight(place, fate) => self.befall(world, place, fate),
        }
        self.settle(world, fidelity);
    }

    /// Renumbers first, so that a new machine's IDs do not happen to equal another's.
    fn start(&self, world: &mut World<S>, actor: Actor, fidelity: Fidelity) {
        if fidelity == Fidelity::Finite {
            self.renumbering.apply(world);
        }
        self.scenario.start(world, actor);
    }

    fn befall(&self, world: &mut World<S>, place: usize, fate: Fate) {
        let Flight { actor, call, stage } = world.flights.remove(place);
        let about = |fate| Remark::Befalls(actor, call.clone(), fate);
        let outcome = match (fate, stage) {
            (Fate::Serve(way), Stage::Abandoned) => {
                self.serve(world, actor, &call, way, Told::Late);
                return;
            }
            (Fate::Serve(way), _) if self.scenario.route(&call).prompt => {
                self.note(Narrowing::Prompt, &call);
                Ok(self.serve(world, actor, &call, way, Told::Answered))
            }
            (Fate::Serve(way), _) => {
                let reply = self.serve(world, actor, &call, way, Told::Answered);
                let answered = Flight::new(actor, call, Stage::Answered(reply));
                world.flights.push(answered);
                return;
            }
            (Fate::Deliver, Stage::Answered(reply)) => {
                world.remark(|| about(Told::Delivered));
                Ok(reply)
            }
            (Fate::Deliver | Fate::Vanish, _) => {
                world.remark(|| about(Told::Vanished));
                return;
            }
            (Fate::LoseReply(way), _) => {
                self.serve(world, actor, &call, way, Told::Answered);
                world.remark(|| about(Told::ReplyLost));
                Err(Failure::Unknown)
            }
            (Fate::TimeOut, Stage::Answered(_)) => {
                world.remark(|| about(Told::ReplyLost));
                Err(Failure::Unknown)
            }
            (Fate::TimeOut, _) => {
                world.remark(|| about(Told::TimedOut));
                let late = Flight::new(actor, call.clone(), Stage::Abandoned);
                world.flights.push(late);
                Err(Failure::Unknown)
            }
            (Fate::Reject, _) => {
                world.remark(|| about(Told::Rejected));
                Err(Failure::Rejected)
            }
            (Fate::Resend, _) => {
                world.remark(|| about(Told::Resent));
                let first = Flight::new(actor, call.clone(), Stage::Abandoned);
                world
                    .flights
                    .extend([first, Flight::new(actor, call, Stage::Sent)]);
                return;
            }
        };
        self.scenario.receive(world, actor, call, outcome);
    }

    fn serve(
        &self,
        world: &mut World<S>,
        actor: Actor,
        call: &S::Call,
        way: Way,
        told: fn(String) -> Told,
    ) -> S::Reply {
        let place = world.remarks.as_ref().map_or(0, Vec::len);
        let reply = self.scenario.serve(world, actor, call, way);
        if let Some(remarks) = &mut world.remarks {
            let told = told(self.scenario.describe_reply(call, &reply));
            remarks.insert(place, Remark::Befalls(actor, call.clone(), told));
        }
        reply
    }

    fn settle(&self, world: &mut World<S>, fidelity: Fidelity) {
        let route = |flight: &Flight<S>| self.scenario.route(&flight.call);
        self.scenario.tidy(world);
        (world.flights).retain(|flight| !flight.is_abandoned() || route(flight).writes);
        (world.flights).sort_by_key(|flight| {
            (
                flight.actor.index(),
                route(flight).lane,
                flight.stage.rank(),
            )
        });
        if fidelity == Fidelity::Finite {
            self.renumbering.apply(world);
        }
    }
}
