//! Stands in for the driver: the watches, the queue of turns, and the sending of requests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenure::backend::server::Stored;
use tenure::machine::{Failure, Machine, Visit, Visitor};
use tenure::owners::machine::*;

use super::cluster::{Body, Cluster, as_read, uid};
use super::graphs::{Id, KINDS, NAMES, NODE, Name, Plan, SERVED_VERSION, Small, WIDGET};
use super::model::{Model, Timing};
use super::properties::{ABSENCE, REMEMBERED, REPORTS, has_flaw, reported};
use super::safeguards::Weakness;
use super::serve::{Call, Reply};
use super::upstream::Upstream;
use crate::{Actor, NOW, World};

/// The job of the census. Those of objects are their UIDs.
pub(super) const CENSUS: u8 = 2 * NAMES;
/// So small that owners are forgotten.
const ABSENT_CAPACITY: usize = 1;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Algorithm {
    Ours(Collector<Small>),
    Upstream(Upstream),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Replica {
    pub(super) algorithm: Algorithm,
    /// The jobs that are owed a turn.
    pub(super) due: u16,
    /// For each name, the states that its watch has yet to show. Objects lag apart even within a
    /// kind, as they can in an informer's backlog.
    pub(super) unseen: [Vec<Option<Stored<Body>>>; NAMES as usize],
    /// For each name, the UID that its watch last showed.
    pub(super) shown: [Option<u8>; NAMES as usize],
    pub(super) knows_widgets: bool,
    /// Set only between a crash and the next start.
    pub(super) restarted: bool,
}

impl Replica {
    pub(super) fn new(model: &Model) -> Self {
        Self {
            algorithm: match model.upstream {
                None => Algorithm::Ours(Collector::new(ABSENT_CAPACITY)),
                Some(bug) => Algorithm::Upstream(Upstream::new(bug)),
            },
            due: 0,
            unseen: Default::default(),
            shown: Default::default(),
            knows_widgets: false,
            restarted: false,
        }
    }

    fn handle(&mut self, input: Input<Small>) -> Vec<Effect<Small>> {
        let mut effects = Vec::new();
        match &mut self.algorithm {
            Algorithm::Ours(machine) => machine.handle(NOW, input, &mut effects),
            Algorithm::Upstream(machine) => machine.handle(NOW, input, &mut effects),
        }
        effects
    }

    pub(super) fn cache(&self) -> &BTreeMap<Id, Object<Small>> {
        match &self.algorithm {
            Algorithm::Ours(machine) => machine.graph().objects(),
            Algorithm::Upstream(machine) => &machine.objects,
        }
    }

    pub(super) fn absent(&self) -> Option<&BTreeSet<Address<Small>>> {
        match &self.algorithm {
            Algorithm::Ours(machine) => Some(machine.absent().addresses()),
            Algorithm::Upstream(_) => None,
        }
    }

    /// A turn changes nothing in the machine, so one that would ask for nothing can be taken at
    /// once. That is also the order most likely to show a lost wake-up.
    pub(super) fn take_idle_turns(&mut self, cluster: &Cluster) {
        for job in 0..=CENSUS {
            if self.due & (1 << job) != 0 && self.handle(turn(cluster, job)).is_empty() {
                self.due &= !(1 << job);
            }
        }
    }
}

fn turn(cluster: &Cluster, job: u8) -> Input<Small> {
    Input::Turn(match job {
        CENSUS => Job::Census,
        uid => Job::Object(cluster.id(uid)),
    })
}

fn address(cluster: &Cluster, uid: u8) -> Address<Small> {
    Address {
        id: cluster.id(uid),
        api_version: SERVED_VERSION,
    }
}

impl Model {
    /// Gives the machine an input, and does what it asks.
    fn feed(&self, world: &mut World<Self>, actor: Actor, input: Input<Small>) {
        let replica = &mut world.state.replicas[actor.index()];
        let named = |owner: &Address<Small>| {
            let mut references = replica.cache().values().flat_map(|it| &it.references);
            references.any(|it| it.uid == owner.id.uid)
        };
        let found_absent = match &input {
            Input::Found(lookup, Ok(None)) => Some(lookup.owner.clone()),
            Input::Gone(owner) if named(owner) => Some(owner.clone()),
            _ => None,
        };
        let effects = replica.handle(input);
        if let (Some(owner), Some(absent)) = (found_absent, replica.absent()) {
            let kept = absent.contains(&owner) && absent.len() <= ABSENT_CAPACITY;
            world.mark(if kept { REMEMBERED } else { ABSENCE });
        }
        for effect in effects {
            self.perform(world, actor, effect);
        }
    }

    fn perform(&self, world: &mut World<Self>, actor: Actor, effect: Effect<Small>) {
        let replica = &mut world.state.replicas[actor.index()];
        match effect {
            Effect::Retry(_) if self.is(Weakness::NoRetry) => {}
            Effect::Wake(Job::Census) | Effect::Retry(Job::Census) => replica.due |= 1 << CENSUS,
            Effect::Wake(Job::Object(id)) | Effect::Retry(Job::Object(id)) => {
                replica.due |= 1 << id.uid;
            }
            Effect::LookUp(lookup) => {
                if replica
                    .absent()
                    .is_some_and(|it| it.contains(&lookup.owner))
                {
                    world.mark(ABSENCE);
                }
                world.send(actor, Call::LookUp(lookup));
            }
            Effect::List(census) => {
                if self.is(Weakness::CycleFromCache) {
                    let cached = Input::Listed(census.clone(), Ok(replica.cache().clone()));
                    for effect in replica.clone().handle(cached) {
                        if let Effect::Write(_) = effect {
                            self.perform(world, actor, effect);
                        }
                    }
                }
                let listed = Default::default();
                world.send(
                    actor,
                    Call::List {
                        census,
                        kinds: None,
                        listed,
                    },
                );
            }
            Effect::Write(Write {
                change: Change::Unblock(_),
                ..
            }) if self.is(Weakness::NoCycleBreaking) => {}
            Effect::Write(write) => {
                let seen = replica
                    .cache()
                    .get(&write.id)
                    .map(|it| it.references.clone());
                let call = self.write(write, seen.unwrap_or_default());
                world.send(actor, call);
            }
            Effect::Report(id, position, flaw) => {
                let reference = replica.cache()[&id].references[position].clone();
                let is_true = has_flaw(&world.state.cluster, id.uid, &reference, flaw);
                world.mark(if is_true { reported(flaw) } else { REPORTS });
            }
        }
    }

    pub(super) fn turn(&self, world: &mut World<Self>, actor: Actor, job: u8) {
        world.state.replicas[actor.index()].due &= !(1 << job);
        self.feed(world, actor, turn(&world.state.cluster, job));
    }

    pub(super) fn deliver(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        call: Call,
        outcome: Result<Reply, Failure>,
    ) {
        let input = match (call, outcome) {
            (Call::Write { .. }, _) => return,
            (Call::LookUp(lookup), Ok(Reply::Found(found))) => Input::Found(lookup, Ok(found)),
            (Call::LookUp(lookup), _) if self.is(Weakness::ErrorIsAbsence) => {
                Input::Found(lookup, Ok(None))
            }
            (Call::LookUp(lookup), _) => Input::Found(lookup, Err(Failure::Unknown)),
            (
                Call::List {
                    census, mut listed, ..
                },
                Ok(Reply::Listed {
                    objects,
                    kinds_left,
                }),
            ) => {
                listed.extend(objects);
                if kinds_left != 0 {
                    let kinds = Some(kinds_left);
                    return world.send(
                        actor,
                        Call::List {
                            census,
                            kinds,
                            listed,
                        },
                    );
                }
                Input::Listed(census, Ok(listed))
            }
            (Call::List { census, .. }, _) => Input::Listed(census, Err(Failure::Unknown)),
        };
        self.feed(world, actor, input);
    }

    fn watches(&self, replica: &Replica, kind: u8) -> bool {
        (kind != WIDGET || replica.knows_widgets) && self.unlistable != Some(kind)
    }

    /// Hands the server's new changes to the watches.
    pub(super) fn publish(&self, world: &mut World<Self>) {
        let cluster = &mut world.state.cluster;
        for change in cluster.server.history() {
            for replica in &mut world.state.replicas {
                if self.watches(replica, cluster.site(change.key).kind) {
                    replica.unseen[usize::from(change.key)].push(change.after.clone());
                }
            }
        }
        cluster.server.compact_oldest(usize::MAX);
    }

    pub(super) fn show(&self, world: &mut World<Self>, actor: Actor, name: Name, merged: usize) {
        let (replica, at) = (&mut world.state.replicas[actor.index()], usize::from(name));
        let state = replica.unseen[at].drain(..=merged).next_back().flatten();
        let shown = state.as_ref().map(uid);
        let before = std::mem::replace(&mut replica.shown[at], shown);
        if let Some(gone) = before.filter(|_| before != shown) {
            self.feed(
                world,
                actor,
                Input::Gone(address(&world.state.cluster, gone)),
            );
        }
        if let Some(object) = state {
            let id = world.state.cluster.id(uid(&object));
            self.feed(world, actor, Input::Seen(id, as_read(&object)));
        }
    }

    pub(super) fn catch_up(&self, world: &mut World<Self>, actor: Actor) {
        for name in 0..NAMES {
            let unseen = &world.state.replicas[actor.index()].unseen[usize::from(name)];
            if let Some(merged) = unseen.len().checked_sub(1) {
                self.show(world, actor, name, merged);
            }
        }
    }

    /// Starts the watches, with empty caches unless the model begins warm.
    pub(super) fn begin(&self, world: &mut World<Self>, actor: Actor) {
        self.discover(world, actor);
        for kind in KINDS.into_iter().filter(|kind| *kind != WIDGET) {
            self.list_for_watch(world, actor, kind);
        }
        let restarted = std::mem::take(&mut world.state.replicas[actor.index()].restarted);
        if self.timing < Timing::ColdStart && !restarted {
            self.catch_up(world, actor);
        }
    }

    pub(super) fn discover(&self, world: &mut World<Self>, actor: Actor) {
        let cluster = &world.state.cluster;
        let scope = |kind| {
            if kind == NODE {
                Scope::Cluster
            } else {
                Scope::Namespaced
            }
        };
        let versions =
            SERVED_VERSION..=SERVED_VERSION + u8::from(self.is(Weakness::UnservedIsAbsence));
        let scopes = (KINDS.into_iter().filter(|kind| cluster.serves(*kind)))
            .flat_map(|kind| {
                versions
                    .clone()
                    .map(move |version| ((version, kind), scope(kind)))
            })
            .collect();
        world.state.replicas[actor.index()].knows_widgets = cluster.widgets_served;
        self.feed(world, actor, Input::Discovered(Arc::new(scopes)));
        self.rewatch(world, actor, WIDGET);
    }

    /// Stops the kind's watch, and starts another if the kind is known to be served.
    pub(super) fn rewatch(&self, world: &mut World<Self>, actor: Actor, kind: u8) {
        for name in 0..world.state.cluster.sites.len() {
            let replica = &mut world.state.replicas[actor.index()];
            if world.state.cluster.sites[name].kind == kind {
                replica.unseen[name].clear();
                let shown = replica.shown[name].take();
                if let Some(uid) = shown.filter(|_| self.is(Weakness::UnwatchedIsGone)) {
                    self.feed(
                        world,
                        actor,
                        Input::Gone(address(&world.state.cluster, uid)),
                    );
                }
            }
        }
        self.feed(world, actor, Input::Unwatched(kind));
        self.list_for_watch(world, actor, kind);
    }

    fn list_for_watch(&self, world: &mut World<Self>, actor: Actor, kind: u8) {
        let (cluster, replica) = (
            &world.state.cluster,
            &mut world.state.replicas[actor.index()],
        );
        for (&name, object) in cluster.server.objects() {
            if cluster.site(name).kind == kind && self.watches(replica, kind) {
                replica.unseen[usize::from(name)].push(Some(object.clone()));
            }
        }
    }

    /// Shows an object with the references that it began with.
    pub(super) fn rewind(&self, world: &mut World<Self>, actor: Actor, name: Name, plan: &Plan) {
        let id = world.state.cluster.id(name);
        if let Some(mut object) = world.state.replicas[actor.index()]
            .cache()
            .get(&id)
            .cloned()
            && object.references != plan.references
        {
            object.references = plan.references.clone();
            object.version = tenure::Version::default();
            self.feed(world, actor, Input::Seen(id, object));
        }
    }
}

impl Visit for Replica {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match &mut self.algorithm {
            Algorithm::Ours(machine) => machine.visit(visitor),
            Algorithm::Upstream(machine) => machine.objects.visit(visitor),
        }
        self.unseen.visit(visitor);
    }
}
