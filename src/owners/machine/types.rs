//! What the machine is told, and what it asks for.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Census, Lookup};
use crate::backend::{ErrorKind, Propagation};
use crate::machine::{Failure, Visit};
use crate::{Uid, Version};

/// What the machine is generic over. A model uses single bytes.
pub trait Types: Clone + Debug + Hash + Ord {
    /// A kind with its group, an API version, a namespace or a name. The default sorts first.
    type Name: Clone + Debug + Default + Hash + Ord;
    type Uid: Clone + Debug + Hash + Ord;
    /// What a driver needs to carry out a write.
    type Payload: Clone + Debug + Eq + Hash;

    fn name(text: &str) -> Self::Name;
    fn text(name: &Self::Name) -> &str;
    fn uid(uid: &Uid) -> Self::Uid;
}

/// One object, for all of its life.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Id<T: Types> {
    pub uid: T::Uid,
    pub kind: T::Name,
    pub namespace: Option<T::Name>,
    pub name: T::Name,
}

/// The five coordinates at which an owner is looked up.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Address<T: Types> {
    pub id: Id<T>,
    /// The default stands for every version.
    pub api_version: T::Name,
}

/// An entry of `ownerReferences`.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Reference<T: Types> {
    pub api_version: T::Name,
    pub kind: T::Name,
    pub name: T::Name,
    pub uid: T::Uid,
    pub blocks: bool,
    /// It cannot name any object.
    pub malformed: bool,
}

/// One state of an object.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Object<T: Types> {
    pub version: Version,
    #[visit(skip)]
    pub phase: Phase,
    /// What its own finalizers ask for, should it be deleted.
    #[visit(skip)]
    pub policy: Propagation,
    #[visit(skip)]
    pub references: SmallVec<[Reference<T>; 1]>,
    #[visit(skip)]
    pub payload: T::Payload,
}

impl<T: Types> Object<T> {
    /// Whether the two differ in nothing that a decision rests on.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.phase, self.policy, &self.references)
            == (other.phase, other.policy, &other.references)
    }
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Phase {
    Live,
    /// Deleted, and held by finalizers that are not ours.
    Terminating,
    /// Deleted, and held by `foregroundDeletion`.
    Foreground,
    /// Deleted, and held by `orphan`.
    Orphaning,
}

impl Phase {
    pub fn is_finalizing(self) -> bool {
        matches!(self, Self::Foreground | Self::Orphaning)
    }
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Scope {
    Namespaced,
    Cluster,
}

/// An object in one state.
pub type Entry<T> = (Id<T>, Object<T>);

/// What the server serves, by kind.
pub type Kinds<T> = BTreeMap<<T as Types>::Name, Versions<T>>;

/// The API versions at which one kind is served.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Versions<T: Types> {
    pub scopes: BTreeMap<T::Name, Scope>,
    /// The version that answers for those that are not served, if one can.
    pub stand_in: Option<T::Name>,
}

impl<T: Types> Versions<T> {
    /// Where to ask for an object that is named at this version.
    pub(super) fn answering(&self, version: &T::Name) -> Option<(&T::Name, &Scope)> {
        (self.scopes.get_key_value(version))
            .or_else(|| self.scopes.get_key_value(self.stand_in.as_ref()?))
    }
}

/// What is known of the owner that a reference names.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Standing {
    /// It exists, and keeps its dependents.
    Solid,
    /// It is in foreground deletion.
    Waiting,
    /// It is being deleted, and its dependents are to stay.
    Orphaning,
    Absent,
    Flawed(Flaw),
}

/// What is wrong with a reference.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Flaw {
    Malformed,
    /// Discovery does not show the kind, though it may yet.
    NotServed,
    /// An object at cluster scope names a namespaced kind.
    NamespacedOwner,
    /// The UID is that of an object in another namespace. The owner counts as absent.
    OtherNamespace,
}

/// Something that takes turns.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Job<T: Types> {
    Object(Id<T>),
    Census,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Input<T: Types> {
    Discovered(Arc<Kinds<T>>),
    /// A watch shows this state, which is no older than the last that it showed.
    Seen(Id<T>, Object<T>),
    /// A watch of the whole kind shows the object deleted.
    Gone(Id<T>),
    /// The kind's watch was stopped. If another starts, it begins with a consistent list.
    Unwatched(T::Name),
    /// Answers [`Effect::Wake`] or [`Effect::Retry`]. A turn too many does no harm.
    Turn(Job<T>),
    /// Answers [`Effect::LookUp`] with the UID and phase of whatever has the name.
    Found(Lookup<T>, Result<Option<(T::Uid, Phase)>, Failure>),
    /// Answers [`Effect::Rediscover`]. If that fails, the lookup has failed.
    Rediscovered(Lookup<T>, Kinds<T>),
    /// Answers [`Effect::List`].
    Listed(Census<T>, Result<BTreeMap<Id<T>, Object<T>>, Failure>),
    /// The server said no to an [`Effect::Write`]. No other outcome has to be told.
    Refused(Write<T>, ErrorKind),
    /// Answers [`Effect::Reread`] with whatever has the name.
    Reread(Write<T>, Result<Option<Entry<T>>, Failure>),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Effect<T: Types> {
    /// Give the job a turn soon.
    Wake(Job<T>),
    /// Give the job a turn after a backoff.
    Retry(Job<T>),
    /// Read an owner from the server.
    LookUp(Lookup<T>),
    /// Run discovery afresh, before this lookup's "not found" is believed.
    Rediscover(Lookup<T>),
    /// Run discovery afresh, then list every kind consistently, for the objects that name one of
    /// the census's subjects. If any part fails, the whole has failed.
    List(Census<T>),
    Write(Write<T>),
    /// Read the object of this write from the server.
    Reread(Write<T>),
    /// The object's reference at this position has a flaw.
    Report(Id<T>, usize, Flaw),
    /// Others write the object so often that the collector has lost a race with them.
    Busy(Id<T>),
}

impl<T: Types> Effect<T> {
    /// A write that lands only on this very state of the object.
    pub fn write(id: &Id<T>, object: &Object<T>, change: Change) -> Self {
        Self::Write(Write {
            id: id.clone(),
            object: object.clone(),
            change,
            reread: false,
        })
    }
}

/// A write that is conditional on the UID in `id`, and on the version of `object`.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Write<T: Types> {
    #[visit(skip)]
    pub id: Id<T>,
    pub object: Object<T>,
    #[visit(skip)]
    pub change: Change,
    /// Whether `object` has just been read from the server, and is not the watch's.
    pub reread: bool,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Change {
    /// Delete it: its owners are all absent.
    Collect(Propagation),
    /// Delete it: an owner is in foreground deletion.
    Cascade(Propagation),
    /// Remove the references at these positions.
    Strip(SmallVec<[(usize, Standing); 1]>),
    /// Clear `blockOwnerDeletion` at these positions.
    Unblock(SmallVec<[usize; 1]>),
    /// Remove the finalizer of this phase.
    Release(Phase),
}
