//! What each request does to the API server.

use smallvec::SmallVec;
use tenure::Uid;
use tenure::backend::server::{Body, Refusal, Server, Stored};
use tenure::backend::{Preconditions, Propagation};
use tenure::heartbeat::machine::collector::{Answer, Change, Write};
use tenure::heartbeat::machine::holder::{self, Request};
use tenure::machine::{Series, Time, Visit, Visitor};

use super::properties::{CLEARED_IN_TIME, COLLECTED, GRACE, NO_NEEDLESS_REQUEST};
use super::safeguards::Weakness;
use super::setup::{Heartbeat, Obstacle};
use crate::{NOW, Route, TICK, World};

pub(super) type Key = u8;
pub(super) type Keys = SmallVec<[Key; 4]>;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Api {
    pub(super) objects: Server<Key, Object>,
    /// By holder, and then by the object that is named.
    pub(super) references: Vec<Server<Key, Reference>>,
    next_nonce: u64,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Object {
    pub(super) mark: Mark,
    finalizer: bool,
    /// For the properties alone.
    born: Option<Time>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Mark {
    None,
    At(Time),
    Garbled,
    /// So far ahead that it never comes.
    Future,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(super) struct Reference {
    nonce: u64,
    finalizer: bool,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Call {
    Hold(Key, Request),
    ListObjects,
    ListReferences(usize),
    /// With the time that a mark is set to.
    Write(Write<Key>, Option<Time>),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Reply {
    Hold(holder::Reply<Uid>),
    Objects(Vec<(Key, Stored<Object>)>),
    References(Keys),
    Written(Answer),
}

impl Heartbeat {
    pub(super) fn initial_api(&self, mark: Option<Mark>) -> Api {
        let mut objects = Server::default();
        for (key, mark) in (0..self.keys).filter_map(|key| Some((key, mark?))) {
            let _ = objects.create(key, self.new_object(mark));
        }
        Api {
            objects,
            references: vec![Server::default(); self.holders.count()],
            next_nonce: 1,
        }
    }

    fn new_object(&self, mark: Mark) -> Object {
        Object {
            mark,
            finalizer: self.finalizers,
            born: self.audited.then_some(NOW),
        }
    }

    /// Whose references a holder writes: its own, unless two share a name.
    pub(super) fn table(&self, holder: usize) -> usize {
        if self.lacks(Weakness::SharedName) {
            0
        } else {
            holder
        }
    }

    pub(super) fn serve_holder(
        &self,
        world: &mut World<Self>,
        holder: usize,
        key: Key,
        request: &Request,
    ) -> holder::Reply<Uid> {
        let api = &mut world.state.api;
        let nonce = api.next_nonce;
        api.next_nonce += 1;
        let references = &mut api.references[self.table(holder)];
        let name = key
            + if self.lacks(Weakness::OwnNames) {
                holder as Key
            } else {
                0
            };
        let deleting = |deleting: bool| deleting && !self.lacks(Weakness::IgnoredDeletion);
        let published = |reference: Stored<Reference>| holder::Reply::Reference {
            at: reference.unchanged(),
            deleting: deleting(reference.deleting),
        };
        let found = |object: Stored<Object>| holder::Reply::Object {
            at: object.unchanged(),
            deleting: deleting(object.deleting),
            marked: object.body.mark != Mark::None && !self.lacks(Weakness::IgnoredMark),
            payload: object.uid,
        };
        let result = match request {
            Request::CreateReference => {
                let finalizer = self.finalizers;
                (references.create(key, Reference { nonce, finalizer })).map(published)
            }
            Request::RenewReference => {
                let renew = |reference: &mut Reference| {
                    if !self.lacks(Weakness::StaleNonce) {
                        reference.nonce = nonce;
                    }
                };
                (references.update(&key, &Preconditions::default(), renew)).map(published)
            }
            Request::DeleteReference(at) => {
                (references.delete(&key, at, Propagation::Unspecified)).map(|_| holder::Reply::Done)
            }
            Request::ReadObject => {
                let stale = &world.state.holders[holder].stale_object;
                let object = (stale.as_deref()).map_or(api.objects.get(&name), Option::as_ref);
                object.cloned().map(found).ok_or(Refusal::NotFound)
            }
            Request::CreateObject => api
                .objects
                .create(name, self.new_object(Mark::None))
                .map(found),
            Request::ClearMark(at) => {
                let cleared = api
                    .objects
                    .update(&name, at, |object| object.mark = Mark::None);
                cleared.map(|_| holder::Reply::Done)
            }
            Request::Pause => Ok(holder::Reply::Done),
        };
        result.unwrap_or_else(|refusal| match refusal {
            Refusal::NotFound => holder::Reply::Absent,
            _ => holder::Reply::Conflict,
        })
    }

    pub(super) fn list_objects(&self, world: &World<Self>) -> Reply {
        let objects = world.state.api.objects.objects().clone();
        Reply::Objects(objects.into_iter().collect())
    }

    pub(super) fn list_references(
        &self,
        world: &World<Self>,
        collector: usize,
        source: usize,
    ) -> Reply {
        let tables = world.state.api.references.iter();
        let tables = tables.skip(source).step_by(self.sources);
        Reply::References(match &world.state.collectors[collector].stale_references {
            Some(stale) => stale.clone(),
            None if source > 0 && self.lacks(Weakness::SkippedSource) => Keys::new(),
            None => named_by(tables),
        })
    }

    pub(super) fn serve_write(
        &self,
        world: &mut World<Self>,
        collector: usize,
        write: &Write<Key>,
        stamp: Option<Time>,
    ) -> Answer {
        if write.key == 0 && self.obstacle == Some(Obstacle::Refused) {
            return Answer::Failed;
        }
        let (key, at) = (&write.key, &self.preconditions(write));
        let objects = &mut world.state.api.objects;
        let Some(old) = objects.get(key).cloned() else {
            return Answer::Absent;
        };
        let mark = stamp.map_or(Mark::None, Mark::At);
        let landed = match write.change {
            Change::Delete => objects.delete(key, at, Propagation::Unspecified).is_ok(),
            // Real marks differ in their nanoseconds, so one on top of another makes a new version.
            Change::Mark if matches!(old.body.mark, Mark::At(_)) => {
                let cleared = objects.update(key, at, |object| object.mark = Mark::Garbled);
                let always = Preconditions::default();
                (cleared.and_then(|_| objects.update(key, &always, |it| it.mark = mark))).is_ok()
            }
            _ => objects.update(key, at, |object| object.mark = mark).is_ok(),
        };
        if landed {
            self.audit(world, collector, write.change, &old);
            return Answer::Done;
        }
        if write.change == Change::Delete && old.body.mark == Mark::None {
            world.mark(CLEARED_IN_TIME);
        }
        Answer::Conflict
    }

    /// Notes what the properties need to know about a collector's write that has landed.
    fn audit(
        &self,
        world: &mut World<Self>,
        collector: usize,
        change: Change,
        old: &Stored<Object>,
    ) {
        let is_old = |time: Time| NOW.since(time) > TICK * self.timeout.into();
        match (change, old.body.mark) {
            (Change::Mark, Mark::At(_)) if self.skew == 0 => world.mark(NO_NEEDLESS_REQUEST),
            (Change::Unmark, Mark::None) => world.mark(NO_NEEDLESS_REQUEST),
            (Change::Delete, mark) => {
                world.mark(COLLECTED);
                if !matches!(mark, Mark::At(at) if is_old(at)) || !old.body.born.is_none_or(is_old)
                {
                    world.mark(GRACE);
                }
                if let Some(process) = world.state.collectors.get_mut(collector) {
                    process.note_delete_landed(&old.uid);
                }
            }
            _ => {}
        }
        if old.deleting {
            world.mark(NO_NEEDLESS_REQUEST);
        }
    }

    pub(super) fn preconditions(&self, write: &Write<Key>) -> Preconditions {
        match (write.change, self.weakness) {
            (Change::Delete, Some(Weakness::DeleteByUid)) => {
                Preconditions::uid(write.at.uid.clone())
            }
            (Change::Mark, Some(Weakness::UnconditionalMark)) => Preconditions::default(),
            _ => write.at.unchanged(),
        }
    }

    /// A version that has passed never comes back.
    pub(super) fn can_never_land(&self, api: &Api, call: &Call) -> bool {
        let has_passed = |at: &Preconditions, key| {
            let references = api.references.iter().filter_map(|table| table.get(key));
            let mut versions = (references.map(|reference| &reference.version))
                .chain(api.objects.get(key).map(|object| &object.version));
            (at.version.as_ref()).is_some_and(|version| !versions.any(|other| other == version))
        };
        match call {
            Call::Hold(key, Request::DeleteReference(at) | Request::ClearMark(at)) => {
                has_passed(at, key)
            }
            Call::Write(write, _) => has_passed(&self.preconditions(write), &write.key),
            _ => false,
        }
    }
}

fn named_by<'a>(tables: impl Iterator<Item = &'a Server<Key, Reference>>) -> Keys {
    let mut keys: Keys = tables
        .flat_map(|table| table.objects().keys().copied())
        .collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

impl Api {
    /// The objects that some reference names.
    pub(super) fn referenced(&self) -> Keys {
        named_by(self.references.iter())
    }

    /// Whether an object with this UID exists, and has not been deleted.
    pub(super) fn has(&self, uid: &Uid) -> bool {
        let mut objects = self.objects.objects().values();
        objects.any(|object| object.uid == *uid && !object.deleting)
    }

    pub(super) fn remove_reference(&mut self, holder: usize, key: Key) {
        let always = Preconditions::default();
        let _ = self.references[holder].delete(&key, &always, Propagation::Unspecified);
    }

    pub(super) fn finalize_object(&mut self, key: Key) {
        let always = Preconditions::default();
        let _ = (self.objects).update(&key, &always, |object| object.finalizer = false);
    }

    pub(super) fn finalize_reference(&mut self, holder: usize, key: Key) {
        let always = Preconditions::default();
        let _ = self.references[holder].update(&key, &always, |it| it.finalizer = false);
    }
}

impl Call {
    pub(super) fn route(&self) -> Route {
        const SERVER: &str = "the API server";
        match self {
            Self::ListObjects | Self::ListReferences(_) => Route::read(SERVER),
            Self::Hold(key, Request::ReadObject) => Route::read(SERVER).lane(*key),
            Self::Hold(key, _) | Self::Write(Write { key, .. }, _) => {
                Route::write(SERVER).lane(*key)
            }
        }
    }
}

impl Body for Object {
    fn has_finalizers(&self) -> bool {
        self.finalizer
    }
}

impl Body for Reference {
    fn has_finalizers(&self) -> bool {
        self.finalizer
    }
}

impl Visit for Api {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.objects.visit(visitor);
        self.references.visit(visitor);
        visitor.counter(Series::Nonce, &mut self.next_nonce);
    }
}

impl Visit for Object {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        if let Mark::At(time) = &mut self.mark {
            time.visit(visitor);
        }
        self.born.visit(visitor);
    }
}

impl Visit for Reference {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        visitor.number(Series::Nonce, &mut self.nonce);
    }
}

impl Visit for Call {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::Hold(_, Request::DeleteReference(at) | Request::ClearMark(at)) => {
                at.visit(visitor)
            }
            Self::Write(write, stamp) => {
                write.at.visit(visitor);
                stamp.visit(visitor);
            }
            _ => {}
        }
    }
}

impl Visit for Reply {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::Hold(holder::Reply::Reference { at, .. }) => at.visit(visitor),
            Self::Hold(holder::Reply::Object { at, payload, .. }) => {
                at.visit(visitor);
                payload.visit(visitor);
            }
            Self::Objects(objects) => objects.visit(visitor),
            _ => {}
        }
    }
}
