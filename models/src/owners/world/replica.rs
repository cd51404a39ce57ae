//! Stands in for the driver: the watches, the queue of turns, and the sending of requests.

use std::fmt::Debug;
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;
use tenure::backend::ErrorKind;
use tenure::machine::{Failure, Machine, Visit};
use tenure::owners::machine::wire::{self, Catalog};
use tenure::owners::machine::{
    Address, Census, Collector, Effect, Id, Input, Job, Lookup, Types, Write,
};

use super::spell::{self, Request, Sight, Small};
use super::{Call, Kind, Model, NAMES, Name, Reply, Site, Timing, Uid};
use crate::cache::{Cache, Event};
use crate::owners::spec::{ABSENT_CAPACITY, Body, Cluster, Deed, Object};
use crate::{Actor, NOW, World};

/// The lists of a census. One with no namespace covers all.
pub(in crate::owners) type Lists = SmallVec<[Site; 4]>;

/// The production code, as the world calls it. A safeguard or an incident wraps one of these methods.
pub(in crate::owners) trait Conduct: Debug + Send + Sync {
    fn handle(&self, machine: &mut Collector<Small>, input: Input<Small>) -> Vec<Effect<Small>> {
        let mut effects = Vec::new();
        machine.handle(NOW, input, &mut effects);
        effects
    }

    fn request(&self, write: &Write<Small>) -> Request {
        spell::request(write)
    }

    /// Plans a census, given the catalog that the collector has and a fresh one.
    fn lists(&self, census: &Census<Small>, _known: &Catalog, fresh: &Catalog) -> Option<Lists> {
        let lists = fresh.lists(census).ok()?.into_iter();
        Some(
            lists
                .map(|(served, namespace)| Site::of(served, namespace))
                .collect(),
        )
    }

    /// The first request of an adoption.
    fn adopt(&self, _owner: &Object, child: &Object) -> Option<Call> {
        Some(Call::ReadOwner(child.clone()))
    }
}

#[derive(Debug)]
pub(in crate::owners) struct Sound;

impl Conduct for Sound {}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(in crate::owners) struct Replica {
    machine: Collector<Small>,
    /// The jobs that are owed a turn, a bit for each [`lane`].
    due: u16,
    pub(in crate::owners) cache: Cache<Name, Body>,
    pub(in crate::owners) knows_widgets: bool,
    pub(in crate::owners) knows_beta: bool,
    /// Set only between a crash and the next start.
    restarted: bool,
}

/// Numbers the job of an object, or of the census.
pub(super) fn lane(job: Option<Uid>) -> u8 {
    job.unwrap_or(2 * NAMES)
}

fn jobs(due: u16) -> impl Iterator<Item = Option<Uid>> {
    let all = (0..2 * NAMES).map(Some).chain([None]);
    all.filter(move |job| due >> lane(*job) & 1 == 1)
}

impl Replica {
    pub(super) fn new(restarted: bool) -> Self {
        let (machine, cache) = (Collector::new(ABSENT_CAPACITY), Cache::default());
        Self {
            machine,
            due: 0,
            cache,
            knows_widgets: false,
            knows_beta: false,
            restarted,
        }
    }

    pub(in crate::owners) fn has_work(&self) -> bool {
        self.due != 0
    }

    /// The jobs that are owed a turn, and whose last turn has ended.
    pub(in crate::owners) fn turns(
        &self,
        world: &World<Model>,
        actor: Actor,
    ) -> impl Iterator<Item = Option<Uid>> {
        let awaited =
            (world.flights().iter()).filter(|it| it.actor() == actor && !it.is_abandoned());
        jobs(awaited.fold(self.due, |due, it| due & !(1 << lane(it.call().job()))))
    }

    /// The names of the objects that it believes to have owners.
    pub(in crate::owners) fn dependents(&self) -> impl Iterator<Item = Name> {
        let objects = self.machine.graph().objects().iter();
        (objects.filter(|(_, it)| !it.references.is_empty())).map(|(id, _)| id.uid % NAMES)
    }

    fn id(&self, uid: Uid) -> Option<Id<Small>> {
        self.machine
            .graph()
            .objects()
            .keys()
            .find(|id| id.uid == uid)
            .cloned()
    }

    fn turn(&self, job: Option<Uid>) -> Option<Input<Small>> {
        let job = job.map_or(Some(Job::Census), |uid| self.id(uid).map(Job::Object));
        job.map(Input::Turn)
    }
}

impl Model {
    /// Gives the machine an input, and does what it asks.
    fn feed(&self, world: &mut World<Self>, actor: Actor, input: Input<Small>) {
        let machine = &mut world.state.replicas[actor.index()].machine;
        let is_named = |id: &Id<Small>| {
            machine
                .graph()
                .objects()
                .values()
                .any(|it| it.payload.1.names(id.uid))
        };
        let found_absent = match &input {
            Input::Found(Lookup { owner, at, .. }, Ok(None)) if *at == owner.api_version => {
                Some(owner.clone())
            }
            Input::Gone(id) if is_named(id) => Some(Address::everywhere(id.clone())),
            _ => None,
        };
        let effects = self.conduct.handle(machine, input);
        if let Some(owner) = found_absent {
            let absent = machine.absent().addresses();
            let (remembers, absent) = (absent.contains(&owner), absent.len());
            super::judge_now(world, Deed::Learns { remembers, absent });
        }
        for effect in effects {
            self.perform(world, actor, effect);
        }
    }

    fn perform(&self, world: &mut World<Self>, actor: Actor, effect: Effect<Small>) {
        let replica = &mut world.state.replicas[actor.index()];
        match effect {
            Effect::Wake(Job::Census) | Effect::Retry(Job::Census) => {
                replica.due |= 1 << lane(None)
            }
            Effect::Wake(Job::Object(id)) | Effect::Retry(Job::Object(id)) => {
                replica.due |= 1 << id.uid
            }
            Effect::LookUp(lookup) => {
                let absent = replica.machine.absent().addresses();
                let deleted = Address::everywhere(lookup.owner.id.clone());
                let known_absent = absent.contains(&lookup.owner) || absent.contains(&deleted);
                super::judge_now(world, Deed::LooksUp { known_absent });
                world.send(actor, Call::LookUp(lookup));
            }
            Effect::Rediscover(lookup) => world.send(actor, Call::Rediscover(lookup)),
            Effect::List(census) => world.send(actor, Call::List(census, None, Default::default())),
            Effect::Write(write) => {
                world.send(actor, Call::Write(self.conduct.request(&write), write))
            }
            Effect::Reread(write) => world.send(actor, Call::Reread(write)),
            Effect::Report(id, position, flaw) => {
                let body = replica.machine.graph().objects()[&id].payload.1.clone();
                super::judge_now(
                    world,
                    Deed::Reports(&body, &body.references[position], flaw),
                );
            }
            Effect::Busy(_) => {}
        }
    }

    pub(super) fn turn(&self, world: &mut World<Self>, actor: Actor, job: Option<Uid>) {
        let replica = &mut world.state.replicas[actor.index()];
        replica.due &= !(1 << lane(job));
        if let Some(turn) = replica.turn(job) {
            self.feed(world, actor, turn);
        }
    }

    pub(super) fn deliver(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        call: Call,
        outcome: Result<Reply, Failure>,
    ) {
        let found = match &outcome {
            Ok(Reply::Found(found)) => Ok(found.as_ref()),
            _ => Err(Failure::Unknown),
        };
        let input = match (call, &outcome) {
            (Call::Rediscover(lookup), Ok(Reply::Discovered(kinds))) => {
                Input::Rediscovered(lookup, kinds.clone())
            }
            (Call::LookUp(lookup) | Call::Rediscover(lookup), _) => Input::Found(
                lookup,
                found.map(|it| it.map(|it| wire::found::<Small>(&spell::read(it).0))),
            ),
            (Call::Reread(write), _) => Input::Reread(
                write,
                found.map(|it| it.map(|it| spell::read(it).1.clone())),
            ),
            (Call::Write(_, write), Ok(Reply::Refused(why))) => Input::Refused(write, *why),
            (Call::Write(_, write), Err(Failure::Rejected)) => {
                Input::Refused(write, ErrorKind::Unavailable)
            }
            (Call::Write(..) | Call::Adopt(_), _) => return,
            (Call::List(census, _, mut listed), Ok(Reply::Listed(objects, left))) => {
                listed.extend(objects.iter().map(|it| spell::read(it).1.clone()));
                if !left.is_empty() {
                    return world.send(actor, Call::List(census, Some(left.clone()), listed));
                }
                Input::Listed(census, Ok(listed))
            }
            (Call::List(census, ..), _) => Input::Listed(census, Err(Failure::Unknown)),
            (Call::ReadOwner(child), _) => {
                let cached = spell::cached_owner(world.state.cluster.site(super::A));
                let patch = found
                    .ok()
                    .and_then(|owner| spell::adoption(&cached, owner, &child));
                return patch
                    .into_iter()
                    .for_each(|it| world.send(actor, Call::Adopt(it)));
            }
        };
        self.feed(world, actor, input);
    }

    /// The catalog after a discovery that shows Widgets or does not, and their second version.
    pub(super) fn catalog(
        &self,
        replica: &Replica,
        shows_widgets: bool,
        shows_beta: bool,
        cluster: &Cluster,
    ) -> Rc<Catalog> {
        let (has_core, serves_widgets) = (self.has_core, cluster.widgets_served);
        spell::catalog(Sight {
            has_core,
            knew_widgets: replica.knows_widgets,
            shows_widgets,
            shows_beta,
            serves_widgets,
        })
    }

    /// The catalog that a collector has.
    pub(super) fn known(&self, replica: &Replica, cluster: &Cluster) -> Rc<Catalog> {
        self.catalog(replica, replica.knows_widgets, replica.knows_beta, cluster)
    }

    fn watches(&self, knows_widgets: bool, kind: Kind) -> bool {
        (kind != Kind::Widget || knows_widgets) && self.unlistable != Some(kind)
    }

    /// Hands the server's new changes to a replica's watches, and takes its idle turns.
    ///
    /// A turn changes nothing in the machine, so one that would ask for nothing can be taken at
    /// once. That is also the order most likely to show a lost wake-up.
    pub(super) fn follow(&self, world: &mut World<Self>, actor: Actor) {
        let (cluster, replica) = (
            &world.state.cluster,
            &mut world.state.replicas[actor.index()],
        );
        let watched = |name: &Name| self.watches(replica.knows_widgets, cluster.site(*name).kind);
        replica.cache.follow(&cluster.server, watched);
        if !self.busy.is_empty() {
            replica.cache.limit(2);
        }
        if self.timing < Timing::LaggingWatches {
            self.catch_up(world, actor);
        }
        let replica = &mut world.state.replicas[actor.index()];
        for job in jobs(replica.due) {
            let turn = replica.turn(job);
            if turn.is_none_or(|turn| self.conduct.handle(&mut replica.machine, turn).is_empty()) {
                replica.due &= !(1 << lane(job));
            }
        }
    }

    pub(super) fn show(&self, world: &mut World<Self>, actor: Actor, event: Event<Body>) {
        let input = match event {
            Event::Gone(uid) => world.state.replicas[actor.index()]
                .id(Small::uid(&uid))
                .map(Input::Gone),
            Event::Seen(object) => {
                let (id, object) = spell::read(&object).1.clone();
                Some(Input::Seen(id, object))
            }
        };
        input
            .into_iter()
            .for_each(|input| self.feed(world, actor, input));
    }

    fn catch_up(&self, world: &mut World<Self>, actor: Actor) {
        for (_, event) in world.state.replicas[actor.index()].cache.catch_up() {
            self.show(world, actor, event);
        }
    }

    /// Starts the watches, with empty caches unless the model begins warm.
    pub(super) fn begin(&self, world: &mut World<Self>, actor: Actor) {
        let (cluster, replica) = (
            &world.state.cluster,
            &mut world.state.replicas[actor.index()],
        );
        (replica.cache).list(&cluster.server, |name| {
            self.watches(false, cluster.site(*name).kind)
        });
        let restarted = std::mem::take(&mut replica.restarted);
        self.discover(world, actor);
        if self.timing < Timing::ColdStart && !restarted {
            self.catch_up(world, actor);
        }
    }

    pub(super) fn discover(&self, world: &mut World<Self>, actor: Actor) {
        let (cluster, replica) = (
            &world.state.cluster,
            &mut world.state.replicas[actor.index()],
        );
        let catalog = self.catalog(replica, cluster.widgets_served, replica.knows_beta, cluster);
        replica.knows_widgets = catalog.covered().any(|it| it.kind.name() == "Widget");
        self.feed(world, actor, Input::Discovered(Arc::new(catalog.kinds())));
        self.rewatch(world, actor);
    }

    /// Stops the watch of Widgets, and starts another if they are known to be served.
    pub(super) fn rewatch(&self, world: &mut World<Self>, actor: Actor) {
        let (cluster, replica) = (
            &world.state.cluster,
            &mut world.state.replicas[actor.index()],
        );
        let is_widget = |name: &Name| cluster.site(*name).kind == Kind::Widget;
        for name in (0..cluster.sites.len() as Name).filter(is_widget) {
            replica.cache.forget(&name);
        }
        let watched = self.watches(replica.knows_widgets, Kind::Widget);
        (replica.cache).list(&cluster.server, |name| watched && is_widget(name));
        self.feed(
            world,
            actor,
            Input::Unwatched(Small::name("example.com/Widget")),
        );
    }

    pub(super) fn rewind(&self, world: &mut World<Self>, actor: Actor, name: Name) {
        let body = Body::new(name, world.state.cluster.site(name));
        let (uid, version) = (super::cluster::server_uid(name), Default::default());
        self.show(
            world,
            actor,
            Event::Seen(Object {
                uid,
                version,
                deleting: false,
                body,
            }),
        );
    }
}
