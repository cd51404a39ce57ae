//! Puts the machines between the API server and the provider.

mod cloud;
mod people;
mod replica;
mod setting;
mod state;
mod sweep;
mod text;
mod wire;

use std::fmt::Debug;
use std::time::Duration;

use internment::Intern;
use tenure::backend::Preconditions;
use tenure::backend::server::Stored;
use tenure::create::machine::Health;
use tenure::create::machine::reconcile::{self, Polled, Rules};
use tenure::machine::{Failure, Time, Visit};
use tenure::{Key, Uid};

pub use cloud::{Ask, Cloud, Create, Look, Trail};
pub use replica::Replica;
pub use setting::{Birth, Second, Setting, Start, Untag};
pub use sweep::{Case, SWEEP};
pub use text::{Id, RECORD, Text};
pub use wire::CHOSEN_NAME;

use super::checks::conduct::Event;
use super::spec::{Assume, Object, Place, State, Step};
use super::{checks, words};
use crate::{Actor, Bounds, Flight, NOW, Property, Route, Scenario, Steps, Way};

pub type World = crate::World<Setting>;
pub type Input = reconcile::Input<Id, u8>;
pub type Effect = reconcile::Effect<Id, u8>;
pub type SweepInput = tenure::create::machine::sweep::Input<Id>;
pub type Answer = Result<Reply, Failure>;

/// Computes a pure function of `key` once on each thread.
macro_rules! memo {
    ($Key:ty => $Value:ty, $key:expr, $compute:expr) => {{
        thread_local!(static KNOWN: std::cell::RefCell<hashbrown::HashMap<$Key, $Value>> = Default::default());
        let key = $key;
        KNOWN.with_borrow(|known| known.get(&key).cloned()).unwrap_or_else(|| {
            let value: $Value = $compute;
            KNOWN.with_borrow_mut(|known| known.entry(key).or_insert(value).clone())
        })
    }};
}
use memo;

pub type Rule = crate::rule::Rule<
    Setting,
    fn(&Setting, &State) -> bool,
    fn(&Setting, &State, &Event<'_>) -> bool,
>;

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Call {
    Patch(Patch),
    Get(Place),
    /// A list of a cluster's objects, to learn about a resource, a UID and the object of a name.
    Census(
        Place,
        Option<Id>,
        Option<Uid>,
        #[visit(skip)] Option<Intern<Key>>,
    ),
    /// The author's `before_ready`.
    Prepare(Id),
    Provider(Ask),
    /// A request of the sweep, about the resource at this place.
    Sweep(usize, Ask),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Patch {
    pub place: Place,
    pub unchanged: Preconditions,
    pub text: Text,
    /// When it was decided on, if a send is to follow.
    pub intent: Option<Time>,
}

/// A `true` says that the answer lags, or for a create, that an operation goes on.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Reply {
    Written(Stored<Object>),
    Conflict,
    Objects(Vec<Stored<Object>>),
    Created(Id, bool),
    Shown(#[visit(skip)] Vec<Look>, bool),
    Polled(Polled),
    Accepted(bool),
    Refused(&'static str),
    InUse,
}

/// Where a safeguard check or an incident gets between the machines and the world. The sound
/// world is `()`. A method that returns `true` has acted in the machine's place.
#[allow(unused_variables)]
pub trait Seam: Debug + Sync {
    fn rules(&self, rules: &mut Rules) {}
    fn input(&self, replica: &mut Replica, input: &mut Input) {}
    fn effect(&self, seen: &Stored<Object>, effect: &mut Effect) {}
    fn call(&self, call: &mut Call) {}
    fn begin(&self, setting: &Setting, world: &mut World, actor: Actor) -> bool {
        false
    }
    fn resume(
        &self,
        setting: &Setting,
        world: &mut World,
        actor: Actor,
        call: &Call,
        answer: &Answer,
    ) -> bool {
        false
    }
    fn sweep(&self, setting: &Setting, world: &mut World, place: usize) -> bool {
        false
    }
    fn sweep_look(&self, look: &mut Look) {}
    fn sweep_objects(&self, state: &State, objects: &mut Vec<Stored<Object>>) {}
    fn sweep_input(&self, grace: &mut Duration, input: &mut SweepInput) {}
}

impl Seam for () {}

impl Scenario for Setting {
    type State = State;
    type Call = Call;
    type Reply = Reply;
    type Step = Step;

    fn bounds(&self) -> Bounds {
        self.limits()
    }

    fn properties(&self) -> Vec<Property<Self>> {
        checks::properties(self)
    }

    fn actors(&self) -> Vec<Actor> {
        self.loops().map(|(actor, _)| actor).collect()
    }

    fn initial(&self) -> Vec<State> {
        self.first_states()
    }

    fn crash(&self, world: &mut World, actor: Actor) {
        world.state.replicas[actor.index()].forget();
        world.state.doubt |= self.needs_a_person();
    }

    fn steps(&self, world: &World, steps: &mut Steps<Step>) {
        let state = &world.state;
        self.offer_reconciles(world, steps);
        if !state.server.history().is_empty() {
            steps.fair(Step::CachesCatchUp);
        }
        if !self.assumes(Assume::Lag) && state.cloud.lags() {
            steps.fair(Step::ReadsCatchUp);
        }
        for (place, resource) in state.resources().enumerate().filter(|(_, it)| it.exists) {
            if resource.deleted || resource.trail.is_being_made() {
                steps.fair(Step::Finish(place));
            }
            if self.sweep && !resource.deleted {
                self.offer_sweeps(world, place, steps);
            }
        }
        if state
            .first()
            .is_some_and(|it| it.deleting && it.body.text.needed)
        {
            steps.fair(Step::DependentGoes);
        }
        for act in self.acts.iter().filter(|act| act.is_possible(self, world)) {
            steps.user(Step::Person(*act));
        }
        if people::is_awaited(world) {
            steps.fair(Step::AnswerHalt);
        }
    }

    fn take(&self, world: &mut World, step: Step) {
        let state = &mut world.state;
        match step {
            Step::Reconcile(actor, behind) => self.reconcile(world, actor, behind),
            Step::Sweep(place, behind) => self.take_up(world, place, behind),
            Step::CachesCatchUp => {
                state.server.compact_oldest(usize::MAX);
                world.say("the API server", |_| "brings every cache up to date");
            }
            Step::ReadsCatchUp => {
                state.cloud.catch_up();
                world.say("the provider", |_| "'s reads catch up");
            }
            Step::Finish(place) => {
                let (id, deleted) = (
                    state.cloud.resources[place].id,
                    state.cloud.resources[place].deleted,
                );
                match deleted {
                    true => state.cloud.remove(place),
                    false => state.cloud.finish(place, Health::Ready),
                }
                let work = if deleted { "deleting" } else { "making" };
                world.say("the provider", |_| format!("finishes {work} {id}"));
            }
            Step::DependentGoes => {
                state.edit(|it| it.text = it.text.with_finalizers(it.text.finalizer, false));
                world.say("another slot", |_| "removes its finalizer");
            }
            Step::AnswerHalt => people::answer_halt(world),
            Step::Person(act) => act.perform(self, world),
        }
    }

    fn route(&self, call: &Call) -> Route {
        let provider = |ask: &Ask| match ask {
            Ask::Find(_) | Ask::Read(_) | Ask::Poll(_) => Route::read("the provider"),
            _ => Route::write("the provider"),
        };
        let route = match call {
            Call::Patch(_) => Route::write("the API server"),
            Call::Get(_) | Call::Census(..) => Route::read("the API server"),
            Call::Prepare(_) => Route::write("the author's code"),
            Call::Provider(ask) => provider(ask),
            Call::Sweep(place, ask) if self.slow_answers => provider(ask).lane(*place as u8),
            Call::Sweep(place, ask) => provider(ask).lane(*place as u8).reliable(),
        };
        if self.slow_answers {
            route
        } else {
            route.prompt()
        }
    }

    fn ways(&self, world: &World, flight: &Flight<Self>, ways: &mut Steps<Way>) {
        ways.fair(0);
        let (Call::Provider(ask) | Call::Sweep(_, ask)) = flight.call() else {
            return;
        };
        // Each such read could start another attempt, so they are counted.
        let recreates = self.on_missing == tenure::create::OnMissing::Recreate;
        let misleads = (recreates && !self.assumes(Assume::Lag)) || self.rejects_taken_names;
        for way in 1..world.state.cloud.ways(ask) {
            if misleads {
                ways.fault(way)
            } else {
                ways.free(way)
            }
        }
    }

    fn serve(&self, world: &mut World, _: Actor, call: &Call, way: Way) -> Reply {
        let state = &mut world.state;
        match call {
            Call::Patch(Patch {
                place,
                unchanged,
                text,
                ..
            }) => {
                let before = state.server.get(place).cloned();
                let patch = |object: &mut Object| object.text = object.text.patched(text);
                let (Ok(after), Some(before)) =
                    (state.server.update(place, unchanged, patch), before)
                else {
                    return Reply::Conflict;
                };
                self.judge(world, &Event::Wrote(&before));
                Reply::Written(after)
            }
            Call::Get(place) => Reply::Objects(Vec::from_iter(state.server.get(place).cloned())),
            Call::Census(place, ..) => Reply::Objects(state.cluster_of(*place)),
            Call::Prepare(id) => {
                state.note(*id, |it| it.prepared = true);
                Reply::Accepted(false)
            }
            Call::Provider(ask) | Call::Sweep(_, ask) => {
                let known = state.cloud.resources.len();
                let reply = state
                    .cloud
                    .serve(self, ask, way, matches!(call, Call::Sweep(..)));
                state.cloud.resources[known..]
                    .iter_mut()
                    .for_each(|it| it.forsaken = state.hasty);
                reply
            }
        }
    }

    fn receive(&self, world: &mut World, actor: Actor, call: Call, answer: Answer) {
        world.state.doubt |= self.needs_a_person() && answer == Err(Failure::Unknown);
        match call {
            Call::Sweep(place, ask) => self.resume_sweep(world, place, &ask, answer),
            _ if self.seam.resume(self, world, actor, &call, &answer) => {}
            _ => self.resume(world, actor, &call, answer),
        }
    }

    /// D: time stands still for a send that is due, from the moment that its intent is stamped.
    fn time_may_pass(&self, world: &World) -> bool {
        let is_due = |flight: &Flight<Self>| {
            let will_send = match (flight.call(), flight.reply()) {
                (_, Some(reply)) => matches!(reply, Reply::Written(_)),
                (Call::Patch(it), None) => {
                    !flight.is_abandoned()
                        && world
                            .state
                            .server
                            .matching(&it.place, &it.unchanged)
                            .is_ok()
                }
                _ => true,
            };
            will_send
                && flight
                    .call()
                    .intent()
                    .is_some_and(|at| NOW.since(at) >= self.delay())
        };
        !world.flights().iter().any(is_due)
    }

    fn tidy(&self, world: &mut World) {
        sweep::tidy(world);
        // A name can come back to life, and an ID or a version cannot.
        world.discard_abandoned(|state, call| match call {
            Call::Patch(it) => {
                state.server.matching(&it.place, &it.unchanged).is_err()
                    && it.unchanged.uid.is_some()
            }
            Call::Provider(ask) | Call::Sweep(_, ask) => {
                !self.abilities.name
                    && ask
                        .target()
                        .is_some_and(|id| state.cloud.live(id).is_none())
            }
            _ => false,
        });
        let state = &mut world.state;
        let excess = state.server.history().len().saturating_sub(self.cache_lag);
        state.server.compact_oldest(excess);
        state.cloud.keep_within(self);
        state.remember();
        let is_waived = state
            .objects()
            .any(|it| it.body.text.handover.as_deref() == Some("waived"));
        state.cloud.keeps_tags |=
            is_waived && self.untag == Untag::Works && self.rests_on(Assume::Untag);
        state.replicas.iter_mut().for_each(|it| it.tidy(self));
    }

    fn describe_call(&self, call: &Call) -> String {
        words::call(call)
    }

    fn describe_reply(&self, _: &Call, reply: &Reply) -> String {
        words::reply(reply)
    }

    fn describe(&self, world: &World) -> Vec<String> {
        words::state(&world.state)
    }
}

impl Call {
    /// When the send that this call announces or makes was decided on, where D bounds that.
    pub fn intent(&self) -> Option<Time> {
        match self {
            Self::Patch(Patch { intent, .. })
            | Self::Provider(Ask::Create(Create { intent, .. })) => *intent,
            _ => None,
        }
    }
}

impl Setting {
    /// Asks the rules that speak of moments.
    fn judge(&self, world: &mut World, event: &Event<'_>) {
        for rule in checks::RULES {
            if rule.is_broken(|holds| holds(self, &world.state, event)) {
                world.mark(rule.name);
            }
        }
    }
}
