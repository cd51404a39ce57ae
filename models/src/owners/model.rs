//! # Owner-reference garbage collection
//!
//! An object names its owners in `ownerReferences`, and is deleted once they are all gone. Users
//! delete objects with any policy, add and remove references, reuse names, and install and remove
//! a CRD. The collector learns of all this through watches that lag, each on its own.
//!
//! ## Properties
//!
//! - **Owned means kept.** It never deletes an object that, at that moment, has no owner
//!   references, or a valid owner that exists and has never been in foreground deletion.
//! - **No leak.** An object whose owners are all gone is in the end deleted, provided that its
//!   references can be resolved.
//! - **Orphans survive.** What depended on an owner when it was deleted with the orphan policy is
//!   not collected on its account, unless the owner was in foreground deletion before, or the
//!   reference was added again.
//! - **Foreground waits.** The finalizer stays while any dependent has held a blocking reference
//!   ever since the deletion, cycles aside.
//! - **Deletion finishes.** Foreground and orphan deletions end, in a cycle too.
//!
//! `properties.rs` has their exact form, and some smaller ones.
//!
//! ## Assumptions
//!
//! - A UID that is gone never comes back, and a watch never shows an older state after a newer.
//! - A later delete with another policy replaces the earlier one's promise.
//! - For deletions to finish: every kind can be listed, other controllers remove their finalizers,
//!   and no blocking dependent names a kind that is never served.
//!
//! `safeguards.rs` has the counterexample without each.
//!
//! ## How to read it
//!
//! A run begins in one of the graphs of `graphs.rs`. [`Step`] lists what users, watches and the
//! collector's queue can do next, and the checker tries every order. `replica.rs` stands in for
//! the driver, `serve.rs` for the API server, and the decisions are the production machine's.

use smallvec::SmallVec;
use tenure::backend::{Preconditions, Propagation};
use tenure::machine::{Failure, Series, Visit, Visitor};

use super::cluster::{Cluster, edges_to, phase, uid};
use super::graphs::*;
use super::properties::*;
use super::replica::{CENSUS, Replica};
use super::safeguards::Weakness;
use super::serve::{Call, Reply};
use super::upstream::Bug;
use super::words;
use crate::{Actor, Bounds, Fault, Numbering, Property, Route, Scenario, Steps, Way, World};

pub(super) const POLICIES: &[Propagation] = &[
    Propagation::Background,
    Propagation::Foreground,
    Propagation::Orphan,
];

#[derive(Clone, Debug)]
pub(super) struct Model {
    pub(super) graphs: Vec<Graph>,
    /// The graphs, in words.
    pub(super) size: &'static str,
    pub(super) properties: Vec<&'static str>,
    pub(super) has_cycles: bool,
    pub(super) replicas: u8,
    pub(super) faults: u8,
    pub(super) user_actions: u8,
    /// The policies with which users delete.
    pub(super) deletes: &'static [Propagation],
    /// What else they do.
    pub(super) acts: &'static [Act],
    pub(super) timing: Timing,
    /// A kind that can be neither listed nor watched.
    pub(super) unlistable: Option<u8>,
    /// Runs an upstream algorithm in place of ours.
    pub(super) upstream: Option<Bug>,
    pub(super) weakness: Option<Weakness>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Act {
    AddReference,
    RemoveReference,
    ReuseName,
    /// Create the objects that the graph holds back.
    Create,
    RemoveCrd,
}

/// How much can come between a change and the collector's knowing of it. Each includes the last.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Timing {
    /// Requests take time to arrive, and race with users and with one another.
    SlowRequests,
    /// Watches lag, and merge changes.
    LaggingWatches,
    /// Answers are stale when they arrive, and a census lists one kind after another.
    StaleAnswers,
    /// The collector starts with empty caches.
    ColdStart,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct State {
    pub(super) cluster: Cluster,
    pub(super) replicas: SmallVec<[Replica; 1]>,
    /// The objects that users can still create, by UID, and the graph that has their plans.
    unborn: (u8, Option<u16>),
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Step {
    /// The queue gives a turn to the object with this UID, or to the census.
    Turn(Actor, u8),
    /// A watch shows an object's next state, after merging so many into it.
    Watch(Actor, Name, usize),
    Discover(Actor),
    /// A kind's watch starts over, as when its preferred version changes.
    Rewatch(Actor, u8),
    /// Another controller removes its finalizer.
    LetGo(Name),
    Delete(Name, Propagation),
    AddReference(Name, Name),
    RemoveReference(Name, usize),
    Create(u8),
    RemoveCrd,
    /// A watch shows an object's first state again.
    Rewind(Actor, Name),
}

impl Model {
    /// Users delete one object with any policy, and watches lag.
    pub(super) fn of(size: &'static str, graphs: impl IntoIterator<Item = Graph>) -> Self {
        Self {
            graphs: graphs.into_iter().collect(),
            size,
            properties: vec![
                OWNED_MEANS_KEPT,
                NO_LEAK,
                ORPHANS_SURVIVE,
                FOREGROUND_WAITS,
                DELETION_FINISHES,
                REFERENCES_STAY,
                ABSENCE,
                REST,
            ],
            has_cycles: false,
            replicas: 1,
            faults: 0,
            user_actions: 1,
            deletes: POLICIES,
            acts: &[],
            timing: Timing::LaggingWatches,
            unlistable: None,
            upstream: None,
            weakness: None,
        }
    }

    pub(super) fn is(&self, weakness: Weakness) -> bool {
        self.weakness == Some(weakness)
    }

    fn user_steps(
        &self,
        State {
            cluster, unborn, ..
        }: &State,
        steps: &mut Steps<Step>,
    ) {
        let may = |act| self.acts.contains(&act);
        for (&name, object) in cluster.server.objects() {
            for &policy in self.deletes {
                if !object.deleting || object.body.policy != policy {
                    steps.user(Step::Delete(name, policy));
                }
            }
            let references = &object.body.references;
            for (&owner, other) in cluster.server.objects() {
                let is_new = owner != name && references.iter().all(|it| it.uid != uid(other));
                if may(Act::AddReference) && is_new {
                    steps.user(Step::AddReference(name, owner));
                }
            }
            for position in (0..references.len()).filter(|_| may(Act::RemoveReference)) {
                steps.user(Step::RemoveReference(name, position));
            }
        }
        for uid in (0..2 * NAMES).filter(|uid| unborn.0 & (1 << uid) != 0) {
            if cluster.server.get(&(uid % NAMES)).is_none() {
                steps.user(Step::Create(uid));
            }
        }
        if may(Act::RemoveCrd) && cluster.widgets_served {
            steps.user(Step::RemoveCrd);
        }
    }

    fn delete(&self, cluster: &mut Cluster, name: Name, policy: Propagation) {
        let Some(owner) = cluster.server.get(&name).map(uid) else {
            return;
        };
        _ = cluster.delete(name, &Preconditions::default(), policy);
        let overridden = policy != Propagation::Orphan && !self.is(Weakness::PolicyOverridden);
        let too_late = policy == Propagation::Orphan
            && cluster.past.foreground & (1 << owner) != 0
            && !self.is(Weakness::OrphanAfterForeground);
        if overridden || too_late {
            cluster.past.spared &= !edges_to(owner);
        }
    }

    fn create(
        &self,
        State {
            cluster, unborn, ..
        }: &mut State,
        uid: u8,
    ) {
        unborn.0 &= !(1 << uid);
        let mut plan = Graph::of(&[cluster.site(uid)]).objects.remove(0);
        if let Some(graph) = unborn.1.filter(|_| uid < NAMES) {
            plan = self.graphs[usize::from(graph)].objects[usize::from(uid)].clone();
        }
        cluster.create(uid, &plan);
    }

    fn first_state(&self, index: u16, graph: &Graph) -> State {
        let mut cluster = Cluster::new(graph);
        for &(name, policy) in &graph.deleted {
            self.delete(&mut cluster, name, policy);
        }
        cluster.server.compact_oldest(usize::MAX);
        let mut unborn = 0;
        for (name, plan) in (0..).zip(&graph.objects) {
            let again =
                plan.later && self.acts.contains(&Act::Create) || self.is(Weakness::UidReturns);
            unborn |= u8::from(again) << name;
            unborn |= u8::from(self.acts.contains(&Act::ReuseName)) << (name + NAMES);
        }
        let needs_plans = unborn % (1 << NAMES) != 0 || self.is(Weakness::WatchGoesBack);
        State {
            replicas: (0..self.replicas).map(|_| Replica::new(self)).collect(),
            cluster,
            unborn: (unborn, needs_plans.then_some(index)),
        }
    }
}

impl Scenario for Model {
    type State = State;
    type Call = Call;
    type Reply = Reply;
    type Step = Step;

    fn bounds(&self) -> Bounds {
        // A write's outcome never reaches the machine, so a lost reply is no different from one
        // that arrives.
        let faults = [Fault::Crash, Fault::Timeout, Fault::Rejection];
        let bounds = Bounds::new()
            .size(self.size)
            .size(words::timing(self.timing))
            .user_actions(self.user_actions)
            .faults(self.faults, &faults)
            .numbering(Series::Version, Numbering::FirstUse)
            .numbering(Series::Uid, Numbering::Keep);
        (self.assumptions()).fold(bounds, Bounds::assuming)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        self.properties
            .iter()
            .map(|name| property(self, name))
            .collect()
    }

    fn actors(&self) -> Vec<Actor> {
        match self.replicas {
            1 => vec![Actor::new(0, "the collector")],
            _ => vec![Actor::new(0, "collector 1"), Actor::new(1, "collector 2")],
        }
    }

    fn initial(&self) -> Vec<State> {
        let graphs = (0..).zip(&self.graphs);
        graphs
            .map(|(index, graph)| self.first_state(index, graph))
            .collect()
    }

    fn start(&self, world: &mut World<Self>, actor: Actor) {
        self.begin(world, actor);
    }

    fn crash(&self, world: &mut World<Self>, actor: Actor) {
        world.state.replicas[actor.index()] = Replica::new(self);
        world.state.replicas[actor.index()].restarted = true;
    }

    fn steps(&self, world: &World<Self>, steps: &mut Steps<Step>) {
        let cluster = &world.state.cluster;
        for (actor, replica) in self.actors().into_iter().zip(&world.state.replicas) {
            let busy = |job| {
                let mut flights = world.flights().iter().filter(|it| !it.is_abandoned());
                flights.any(|it| it.actor() == actor && it.call().job() == job)
            };
            for job in (0..=CENSUS).filter(|job| replica.due & (1 << job) != 0 && !busy(*job)) {
                steps.fair(Step::Turn(actor, job));
            }
            for (name, unseen) in (0..).zip(&replica.unseen) {
                for merged in 0..unseen.len() {
                    steps.fair_as(
                        Step::Watch(actor, name, 0),
                        Step::Watch(actor, name, merged),
                    );
                }
                if self.is(Weakness::WatchGoesBack) && replica.shown[usize::from(name)].is_some() {
                    steps.fault(Step::Rewind(actor, name));
                }
            }
            if replica.knows_widgets != cluster.widgets_served {
                steps.fair(Step::Discover(actor));
            }
            if replica.knows_widgets {
                steps.fault(Step::Rewatch(actor, WIDGET));
            }
        }
        for (&name, object) in cluster.server.objects() {
            if object.deleting && object.body.held && !self.is(Weakness::FinalizerStays) {
                steps.fair(Step::LetGo(name));
            }
        }
        self.user_steps(&world.state, steps);
    }

    fn take(&self, world: &mut World<Self>, step: Step) {
        words::tell(world, step);
        let (cluster, any) = (&mut world.state.cluster, Preconditions::default());
        match step {
            Step::Turn(actor, job) => self.turn(world, actor, job),
            Step::Watch(actor, name, merged) => self.show(world, actor, name, merged),
            Step::Discover(actor) => self.discover(world, actor),
            Step::Rewatch(actor, kind) => self.rewatch(world, actor, kind),
            Step::Rewind(actor, name) => {
                let graph = &self.graphs[usize::from(world.state.unborn.1.unwrap_or(0))];
                self.rewind(world, actor, name, &graph.objects[usize::from(name)]);
            }
            Step::LetGo(name) => _ = cluster.update(name, &any, |body| body.held = false),
            Step::Delete(name, policy) => self.delete(cluster, name, policy),
            Step::AddReference(name, owner) => {
                let added =
                    (cluster.server.get(&owner)).map(|it| reference(cluster.site(owner), uid(it)));
                _ = cluster.update(name, &any, |body| body.references.extend(added));
            }
            Step::RemoveReference(name, position) => {
                _ = cluster.update(name, &any, |body| _ = body.references.remove(position));
            }
            Step::Create(uid) => self.create(&mut world.state, uid),
            Step::RemoveCrd => {
                for name in 0..cluster.sites.len() as Name {
                    if cluster.site(name).kind == WIDGET {
                        self.delete(cluster, name, Propagation::Background);
                    }
                }
                cluster.widgets_served = false;
            }
        }
    }

    fn route(&self, call: &Call) -> Route {
        let route = match call {
            Call::Write { .. } => Route::write("the API server").prompt(),
            _ if self.timing < Timing::StaleAnswers => Route::read("the API server").prompt(),
            Call::List {
                kinds: Some(left), ..
            } if left.count_ones() > 1 => Route::read("the API server").prompt(),
            _ => Route::read("the API server"),
        };
        route.lane(call.job())
    }

    fn serve(&self, world: &mut World<Self>, actor: Actor, call: &Call, _: Way) -> Reply {
        self.answer(world, actor, call)
    }

    fn receive(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        call: Call,
        outcome: Result<Reply, Failure>,
    ) {
        self.deliver(world, actor, call, outcome);
    }

    fn tidy(&self, world: &mut World<Self>) {
        self.publish(world);
        for actor in self.actors() {
            if self.timing < Timing::LaggingWatches {
                self.catch_up(world, actor);
            }
            world.state.replicas[actor.index()].take_idle_turns(&world.state.cluster);
        }
        world.discard_abandoned(|state, call| call.is_doomed(&state.cluster));
    }

    fn describe_call(&self, call: &Call) -> String {
        words::call(call)
    }

    fn describe_reply(&self, _: &Call, reply: &Reply) -> String {
        words::reply(reply)
    }

    fn describe(&self, world: &World<Self>) -> Vec<String> {
        let cluster = &world.state.cluster;
        let line = |object| words::object(&cluster.id(uid(object)), phase(object), &object.body);
        let lines: Vec<_> = cluster.objects().map(line).collect();
        if lines.is_empty() {
            vec!["no object exists".to_owned()]
        } else {
            lines
        }
    }
}

impl Visit for State {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.cluster.visit(visitor);
        self.replicas.visit(visitor);
    }
}
