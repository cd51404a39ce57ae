//! Puts the machines between the API server and the provider.

use tenure::Uid;
use tenure::backend::server::Server;
use tenure::create::machine::reconcile::Reconciler;
use tenure::create::machine::{Attempt, Record, Sight, Stage, Stamp};
use tenure::create::{OnMissing, Policy};
use tenure::machine::{Failure, Time};

use super::cloud::{Cloud, Id};
use super::crossplane::{self, Crossplane};
use super::object::{self, Act, Object};
use super::setting::{Lag, Setting};
use super::state::{Call, Effect, Input, State};
use super::weakness::Weakness;
use super::{properties, servers, sweep, words};
use crate::{Actor, Bounds, Flight, NOW, Property, Route, Scenario, Steps, Way, World};

const REPLICAS: [Actor; 2] = [Actor::new(0, "replica 1"), Actor::new(1, "replica 2")];

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Step {
    /// A replica reconciles the object as it was so many versions ago.
    Reconcile(Actor, usize),
    CachesCatchUp,
    ReadsCatchUp,
    Destroy(Id),
    Sweep(Id),
    Person(Act),
    AnswerHalt,
}

impl Scenario for Setting {
    type State = State;
    type Call = Call;
    type Reply = servers::Reply;
    type Step = Step;

    fn bounds(&self) -> Bounds {
        self.limits()
    }

    fn properties(&self) -> Vec<Property<Self>> {
        properties::of(self)
    }

    fn actors(&self) -> Vec<Actor> {
        REPLICAS[..usize::from(self.replicas)].to_vec()
    }

    fn initial(&self) -> Vec<State> {
        let state = |policy, import| {
            let mut state = State {
                server: Server::default(),
                cloud: Cloud::default(),
                replicas: [(); 2].map(|()| Reconciler::new(self.rules(), None)),
                crossplane: Crossplane::default(),
                sweeps: Vec::new(),
                stripped: false,
                doubt: false,
            };
            let mut object = Object::new(policy);
            if import && self.restored {
                let stamp = Stamp {
                    uid: "before the backup".into(),
                    attempt: Attempt(1),
                };
                object.named = Some(state.cloud.add_stranger(stamp, Sight::Tagged));
            } else if import {
                // The server gives its first object this UID.
                let stamp = Stamp {
                    uid: Uid::from_number(1),
                    attempt: Attempt(0),
                };
                object.named = Some(state.cloud.add_stranger(stamp, Sight::Untagged));
            }
            if self.is(Weakness::SweepsEveryCluster) {
                let stamp = Stamp {
                    uid: "elsewhere".into(),
                    attempt: Attempt(1),
                };
                state.cloud.add_stranger(stamp, Sight::Tagged);
            }
            drop(state.server.create((), object));
            state
        };
        let mut states = vec![state(Policy::Manage, self.import)];
        if self.import {
            states.extend([state(Policy::Observe, true), state(Policy::Observe, false)]);
        }
        states
    }

    fn crash(&self, world: &mut World<Self>, actor: Actor) {
        world.state.replicas[actor.index()] = Reconciler::new(self.rules(), None);
        world.state.crossplane = Crossplane::default();
        world.state.doubt |= self.person;
    }

    fn steps(&self, world: &World<Self>, steps: &mut Steps<Step>) {
        let state = &world.state;
        let history = state.server.history().len();
        let mut blank_offered = false;
        for &actor in &REPLICAS[..usize::from(self.replicas)] {
            let blank = state.replicas[actor.index()].reply().is_none();
            // Two idle replicas that hold nothing are alike, so the first stands for both.
            if is_busy(world, actor) || (blank && std::mem::replace(&mut blank_offered, true)) {
                continue;
            }
            if state.object().is_some() {
                steps.fair(Step::Reconcile(actor, 0));
            }
            for behind in (1..=history).filter(|behind| blank && state.cached(*behind).is_some()) {
                steps.free(Step::Reconcile(actor, behind));
            }
        }
        if history > 0 {
            steps.fair(Step::CachesCatchUp);
        }
        if self.lag == Lag::Unbounded && state.cloud.lags() {
            steps.fair(Step::ReadsCatchUp);
        }
        for resource in state
            .cloud
            .resources
            .iter()
            .filter(|resource| resource.exists())
        {
            if resource.deleted {
                steps.fair(Step::Destroy(resource.id));
            } else if self.sweep && sweep::may_begin(world, resource) {
                steps.fair(Step::Sweep(resource.id));
            }
        }
        for act in self.acts.iter().filter(|act| act.is_possible(self, state)) {
            steps.user(Step::Person(*act));
        }
        if self.person && awaits_a_person(world) {
            steps.fair(Step::AnswerHalt);
        }
    }

    fn take(&self, world: &mut World<Self>, step: Step) {
        match step {
            Step::Reconcile(actor, behind) => self.reconcile(world, actor, behind),
            Step::CachesCatchUp => {
                world.state.server.compact_oldest(usize::MAX);
                world.say("the API server", |_| "brings every cache up to date");
            }
            Step::ReadsCatchUp => {
                world.state.cloud.catch_up();
                world.say("the provider", |_| "'s reads catch up");
            }
            Step::Destroy(id) => {
                if let Some(place) = world.state.cloud.live(id) {
                    world.state.cloud.change(place, Sight::Absent);
                }
                world.say("the provider", |_| {
                    format!("finishes deleting resource {id}")
                });
            }
            Step::Sweep(id) => sweep::begin(self, world, id),
            Step::Person(act) => act.perform(world),
            Step::AnswerHalt => object::answer_halt(world),
        }
    }

    fn route(&self, call: &Call) -> Route {
        let route = servers::route(call);
        if self.slow_answers {
            route
        } else {
            route.prompt()
        }
    }

    fn ways(&self, world: &World<Self>, flight: &Flight<Self>, ways: &mut Steps<Way>) {
        ways.fair(0);
        for way in servers::lagging_ways(self, &world.state.cloud, flight.call()) {
            // Each lagging read could start another resource, so there they are counted.
            if self.lag == Lag::Unbounded && self.on_missing == OnMissing::Recreate {
                ways.fault(way);
            } else {
                ways.free(way);
            }
        }
    }

    fn serve(&self, world: &mut World<Self>, _: Actor, call: &Call, way: Way) -> servers::Reply {
        servers::serve(self, world, call, way)
    }

    fn receive(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        call: Call,
        outcome: Result<servers::Reply, Failure>,
    ) {
        world.state.doubt |= self.person && outcome == Err(Failure::Unknown);
        let input = match outcome {
            Ok(reply) => match self.tamper_with_reply(world, actor, &call, reply) {
                Some(input) => input,
                None => return,
            },
            Err(Failure::Rejected) if !self.all_errors_unknown => Input::Rejected,
            Err(_) if self.is(Weakness::UnknownAsRejected) => Input::Rejected,
            Err(_) => Input::Failed,
        };
        match (call, self.upstream) {
            (Call::SweepRead(id) | Call::SweepDelete(id), _) => {
                sweep::resume(self, world, id, input)
            }
            (call, Some(release)) => crossplane::resume(self, release, world, actor, call, input),
            (call, None) => self.feed(world, actor, input, intent(&call)),
        }
    }

    /// D: time stands still for a send that is due, from the moment that its intent is stamped.
    fn time_may_pass(&self, world: &World<Self>) -> bool {
        let version = world.state.object().map(|object| &object.version);
        let is_due = |flight: &Flight<Self>| {
            let will_send = match flight.call() {
                Call::Ours(Effect::Write(unchanged, _), _) => match flight.reply() {
                    Some(reply) => matches!(reply.input, Input::Written(_)),
                    None => {
                        !flight.is_abandoned()
                            && (unchanged.version.is_none()
                                || unchanged.version.as_ref() == version)
                    }
                },
                _ => flight.reply().is_none(),
            };
            will_send && intent(flight.call()).is_some_and(|at| NOW.since(at) >= self.delay())
        };
        self.late_sends || !world.flights().iter().any(is_due)
    }

    fn tidy(&self, world: &mut World<Self>) {
        if !world.state.sweeps.is_empty() {
            sweep::tidy(world);
        }
        world.discard_abandoned(|state, call| servers::is_harmless(self, state, call));
        let state = &mut world.state;
        let excess = state.server.history().len().saturating_sub(self.cache_lag);
        state.server.compact_oldest(excess);
        state.cloud.keep_within(self.lag);
        properties::remember(state);
    }

    fn describe_call(&self, call: &Call) -> String {
        words::call(self, call)
    }

    fn describe_reply(&self, _: &Call, reply: &servers::Reply) -> String {
        words::reply(reply)
    }

    fn describe(&self, world: &World<Self>) -> Vec<String> {
        words::state(&world.state)
    }
}

/// When the send that this call announces or makes was decided on.
fn intent(call: &Call) -> Option<Time> {
    match call {
        Call::Ours(
            Effect::Write(
                _,
                Record {
                    stage: Stage::Open { at, .. },
                    ..
                },
            ),
            _,
        ) => Some(*at),
        Call::Ours(_, at) => *at,
        _ => None,
    }
}

fn is_busy(world: &World<Setting>, actor: Actor) -> bool {
    (world.flights().iter()).any(|flight| flight.actor() == actor && !flight.is_abandoned())
}

/// An attempt is in doubt, and nothing more can come of it.
fn awaits_a_person(world: &World<Setting>) -> bool {
    let state = &world.state;
    let unanswered = |it: &Object| it.is_open() && it.named.is_none() && !it.confirmed_absent;
    let creating =
        |flight: &Flight<Setting>| matches!(flight.call(), Call::Ours(Effect::Create(..), _));
    state.doubt
        && state
            .object()
            .is_some_and(|object| unanswered(&object.body))
        && state
            .replicas
            .iter()
            .all(|replica| replica.reply().is_none())
        && !world.flights().iter().any(creating)
}
