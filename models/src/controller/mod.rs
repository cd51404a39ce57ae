//! A user's own machine, in the world that `tenure::controller::Controller` runs it in.

mod collector;
mod objects;
mod replica;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use tenure::Key;
use tenure::backend::Kind;
use tenure::controller::{Document, Input, Outcome, Request};
use tenure::machine::{Failure, Machine, Series, Visit};

use objects::{Objects, Place};
use replica::{LONGEST_BACKLOG, Replica};

use crate::{
    Actor, Bounds, Fault, Flight, NOW, Numbering, Property, Route, Scenario, Steps, Value, Way,
    World,
};

const SERVER: &str = "the API server";
const ALONE: Actor = Actor::new(0, "the controller");
const REPLICAS: [Actor; 3] = [
    Actor::new(0, "replica 1"),
    Actor::new(1, "replica 2"),
    Actor::new(2, "replica 3"),
];

/// The scenario of a machine that takes [`Input`]s and makes [`Request`]s, against an API server,
/// lagging watches, a garbage collector and a user.
///
/// By default there is one replica, and two of the [usual](Fault::USUAL) faults.
pub struct Controlled<M: Value + Machine<Input = Input, Effect = Request>> {
    machine: M,
    watched: BTreeSet<Kind>,
    existing: Vec<Request>,
    user_requests: Vec<Request>,
    replicas: usize,
    collects_garbage: bool,
    bounds: Bounds,
    properties: Vec<Property<Self>>,
}

impl<M: Value + Machine<Input = Input, Effect = Request>> Controlled<M> {
    /// A scenario in which each replica starts as `machine`, and does so again after a crash.
    pub fn new(machine: M) -> Self {
        Self {
            machine,
            watched: BTreeSet::new(),
            existing: Vec::new(),
            user_requests: Vec::new(),
            replicas: 1,
            collects_garbage: true,
            bounds: Bounds::new().faults(2, Fault::USUAL),
            properties: Vec::new(),
        }
    }

    /// Tells the machine of the objects of a kind.
    #[must_use]
    pub fn watch(mut self, kind: Kind) -> Self {
        self.watched.insert(kind);
        self
    }

    /// Adds an object that exists from the start.
    #[must_use]
    pub fn existing(mut self, kind: Kind, object: Document) -> Self {
        self.existing.push(Request::Create(kind, object));
        self
    }

    /// Adds a write that a user may make at any moment, or never. Unless the bounds say otherwise,
    /// the user makes as many writes in all as were added, in any order and with repeats.
    #[must_use]
    pub fn user(mut self, request: Request) -> Self {
        self.user_requests.push(request);
        self
    }

    /// Runs from one to three replicas at once.
    #[must_use]
    pub fn replicas(mut self, count: usize) -> Self {
        self.replicas = count;
        self
    }

    /// Leaves out the cluster's garbage collector, so that owner references have no effect.
    #[must_use]
    pub fn without_garbage_collector(mut self) -> Self {
        self.collects_garbage = false;
        self
    }

    /// Replaces the default bounds. A machine that compares times needs a
    /// [horizon](Bounds::horizon).
    #[must_use]
    pub fn within(mut self, bounds: Bounds) -> Self {
        self.bounds = bounds;
        self
    }

    /// Adds something that must be true.
    #[must_use]
    pub fn property(mut self, property: Property<Self>) -> Self {
        self.properties.push(property);
        self
    }

    /// The writes that the garbage collector may make now.
    fn garbage(&self, cluster: &Cluster<M>) -> BTreeMap<Place, Request> {
        match self.collects_garbage {
            true => collector::writes(&cluster.objects, &cluster.kinds),
            false => BTreeMap::new(),
        }
    }

    fn feed(&self, world: &mut World<Self>, actor: Actor, input: Input) {
        let mut requests = Vec::new();
        let replica = &mut world.state.replicas[actor.index()];
        replica.machine.handle(NOW, input, &mut requests);
        for request in requests {
            world.send(actor, request);
        }
    }
}

impl<M: Value + Machine<Input = Input, Effect = Request>> fmt::Debug for Controlled<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Controlled").field("machine", &self.machine)).finish_non_exhaustive()
    }
}

/// What the properties of a [`Controlled`] scenario see, as `world.state`.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
#[visit(bound = "M: Visit")]
pub struct Cluster<M> {
    objects: Objects,
    /// The kinds that are known to be served. An owner of any other may exist unseen.
    kinds: Arc<BTreeSet<Kind>>,
    replicas: Vec<Replica<M>>,
    /// A controller's write, and whether it landed in the step that is being taken.
    written: Option<(Request, bool)>,
}

impl<M> Cluster<M> {
    /// An object as the API server has it.
    pub fn get(&self, kind: &Kind, key: &Key) -> Option<Document> {
        self.objects.get(&(kind.clone(), key.clone()))
    }

    /// The objects of a kind that the API server has, in order of key.
    pub fn list(&self, kind: &Kind) -> Vec<Document> {
        let objects = self.objects.all().filter(|((other, _), _)| other == kind);
        objects.map(|(_, object)| object).collect()
    }

    /// The controller's write that changed something in the step that led here.
    pub fn just_written(&self) -> Option<&Request> {
        self.written.as_ref().map(|(request, _)| request)
    }
}

/// A step of a [`Controlled`] scenario.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct ControlledStep(Step);

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
enum Step {
    User(usize),
    /// A replica's watch moves past so many states of an object, and delivers the next.
    Deliver(Actor, Place, usize),
    Sync(Actor, Kind),
    /// The garbage collector writes an object.
    Collect(Place),
}

impl<M: Value + Machine<Input = Input, Effect = Request>> Scenario for Controlled<M> {
    type State = Cluster<M>;
    type Call = Request;
    type Reply = Outcome;
    type Step = ControlledStep;

    fn bounds(&self) -> Bounds {
        let mut bounds = self.bounds.clone();
        if bounds.user_actions == 0 {
            bounds.user_actions = self.user_requests.len().try_into().unwrap_or(u8::MAX);
        }
        // A wait ends only if time passes.
        bounds.horizon = bounds.horizon.max(1);
        if self.collects_garbage {
            bounds = bounds.assuming(collector::ASSUMPTION);
        }
        let plural = if self.replicas == 1 { "" } else { "s" };
        bounds
            .size(format!("{} replica{plural}", self.replicas))
            .size(format!(
                "watches up to {LONGEST_BACKLOG} states of an object behind"
            ))
            // UIDs get into names and owner references, where they cannot be renumbered.
            .numbering(Series::Uid, Numbering::Keep)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        self.properties.clone()
    }

    fn actors(&self) -> Vec<Actor> {
        match self.replicas {
            1 => vec![ALONE],
            count => REPLICAS.into_iter().take(count).collect(),
        }
    }

    fn initial(&self) -> Vec<Cluster<M>> {
        let allowed = 1..=REPLICAS.len();
        assert!(
            allowed.contains(&self.replicas),
            "`replicas` must be in {allowed:?}"
        );
        let mut objects = Objects::default();
        for request in &self.existing {
            let outcome = objects.perform(request);
            let (asked, answer) = (words::request(request), words::outcome(request, &outcome));
            assert!(
                matches!(outcome, Outcome::Object(_)),
                "cannot {asked}: {answer}"
            );
        }
        objects.take_changes();
        let replica = Replica::new(self.machine.clone(), &self.watched, &objects);
        let requests = self.existing.iter().chain(&self.user_requests);
        let mut kinds = self.watched.clone();
        kinds.extend(requests.map(|request| request.target().0.clone()));
        vec![Cluster {
            objects,
            kinds: Arc::new(kinds),
            replicas: vec![replica; self.replicas],
            written: None,
        }]
    }

    fn crash(&self, world: &mut World<Self>, actor: Actor) {
        let replica = Replica::new(self.machine.clone(), &self.watched, &world.state.objects);
        world.state.replicas[actor.index()] = replica;
    }

    fn steps(&self, world: &World<Self>, steps: &mut Steps<ControlledStep>) {
        for (actor, replica) in self.actors().into_iter().zip(&world.state.replicas) {
            for (place, behind) in replica.backlogs() {
                let deliver = |skip| ControlledStep(Step::Deliver(actor, place.clone(), skip));
                (0..behind).for_each(|skip| steps.fair_as(deliver(0), deliver(skip)));
            }
            for kind in replica.ready_to_sync() {
                steps.fair(ControlledStep(Step::Sync(actor, kind.clone())));
            }
        }
        for place in self.garbage(&world.state).into_keys() {
            steps.fair(ControlledStep(Step::Collect(place)));
        }
        (0..self.user_requests.len())
            .for_each(|index| steps.user(ControlledStep(Step::User(index))));
    }

    fn take(&self, world: &mut World<Self>, step: ControlledStep) {
        match step.0 {
            Step::User(index) => {
                let request = &self.user_requests[index];
                let outcome = world.state.objects.perform(request);
                world.say("a user", |_| words::deed(request, &outcome));
            }
            Step::Collect(place) => {
                let request = &self.garbage(&world.state)[&place];
                let outcome = world.state.objects.perform(request);
                world.say("the garbage collector", |_| words::deed(request, &outcome));
            }
            Step::Deliver(actor, place, skip) => {
                if let Some(input) = world.state.replicas[actor.index()].deliver(&place, skip) {
                    world.say(actor, |_| words::input(&input));
                    self.feed(world, actor, input);
                }
            }
            Step::Sync(actor, kind) => {
                let input = world.state.replicas[actor.index()].sync(kind);
                world.say(actor, |_| words::input(&input));
                self.feed(world, actor, input);
            }
        }
    }

    fn route(&self, request: &Request) -> Route {
        match request {
            Request::Requeue(..) => Route::read("the clock").lane(1).reliable().prompt(),
            Request::Get(..) => Route::read(SERVER),
            _ => Route::write(SERVER),
        }
    }

    fn ways(&self, _: &World<Self>, flight: &Flight<Self>, ways: &mut Steps<Way>) {
        if !matches!(flight.call(), Request::Requeue(_, _, due) if *due > NOW) {
            ways.fair(0);
        }
    }

    fn serve(&self, world: &mut World<Self>, _: Actor, request: &Request, _: Way) -> Outcome {
        let outcome = world.state.objects.perform(request);
        if world.state.objects.has_changes() {
            world.state.written = Some((request.clone(), true));
        }
        outcome
    }

    fn receive(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        request: Request,
        outcome: Result<Outcome, Failure>,
    ) {
        let outcome = outcome.unwrap_or_else(Outcome::Failed);
        self.feed(world, actor, Input::Answered(request, outcome));
    }

    fn tidy(&self, world: &mut World<Self>) {
        let cluster = &mut world.state;
        for (place, object) in cluster.objects.take_changes() {
            if self.collects_garbage && !cluster.kinds.contains(&place.0) {
                Arc::make_mut(&mut cluster.kinds).insert(place.0.clone());
            }
            if self.watched.contains(&place.0) {
                (cluster.replicas.iter_mut()).for_each(|replica| replica.queue(&place, &object));
            }
        }
        let written = cluster.written.take();
        cluster.written = written.and_then(|(request, is_new)| is_new.then_some((request, false)));
    }

    fn describe_call(&self, request: &Request) -> String {
        words::request(request)
    }

    fn describe_reply(&self, request: &Request, outcome: &Outcome) -> String {
        words::outcome(request, outcome)
    }

    fn describe(&self, world: &World<Self>) -> Vec<String> {
        let objects = world.state.objects.all();
        let facts: Vec<_> = objects
            .map(|((kind, _), object)| words::fact(kind, &object))
            .collect();
        if facts.is_empty() {
            vec!["no object exists".to_owned()]
        } else {
            facts
        }
    }
}
