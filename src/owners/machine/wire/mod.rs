//! Translates between Kubernetes' terms and the machine's: metadata and discovery in, requests
//! with their preconditions out. The driver and the models both call it.

mod adoption;
mod catalog;
mod catch_up;

use std::sync::Arc;

pub use adoption::{Adoption, adoption};
pub use catalog::{Catalog, Ignored};
pub use catch_up::CatchUp;

use super::{Change, Entry, Id, Object, Phase, Reference, Types};
use crate::backend::{Kind, Patch, Preconditions, Propagation};
use crate::{Key, Object as _, OwnerReference, Resource, Uid};

pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

/// The machine's types in production.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Real {}

impl Types for Real {
    type Name = Arc<str>;
    type Uid = Uid;
    type Payload = Snapshot;

    fn name(text: &str) -> Arc<str> {
        text.into()
    }

    fn text(name: &Arc<str>) -> &str {
        name
    }

    fn uid(uid: &Uid) -> Uid {
        uid.clone()
    }
}

/// An object's metadata, as it was read.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Snapshot {
    pub kind: Kind,
    pub resource: Arc<Resource>,
}

impl Snapshot {
    pub fn new(kind: &Kind, resource: Arc<Resource>) -> Self {
        let kind = kind.clone();
        Self { kind, resource }
    }

    pub fn id(&self) -> Id<Real> {
        id(&self.kind, &self.resource)
    }

    pub fn into_entry(self) -> Entry<Real> {
        (self.id(), object(&Arc::clone(&self.resource), self))
    }

    pub fn references(&self) -> &[OwnerReference] {
        &self.resource.metadata.owner_references
    }
}

/// Drops what no decision needs. Annotations are often most of an object's metadata.
pub fn trim(resource: &mut Resource) {
    resource.metadata.labels.clear();
    resource.metadata.annotations.clear();
}

pub fn id<T: Types>(kind: &Kind, resource: &Resource) -> Id<T> {
    Id {
        uid: T::uid(&resource.metadata.uid),
        kind: T::name(&kind_name(kind)),
        namespace: (resource.namespace().filter(|text| !text.is_empty())).map(T::name),
        name: T::name(resource.name()),
    }
}

pub fn object<T: Types>(resource: &Resource, payload: T::Payload) -> Object<T> {
    Object {
        version: resource.version(),
        phase: phase(resource),
        policy: policy(resource),
        references: resource
            .metadata
            .owner_references
            .iter()
            .map(reference)
            .collect(),
        payload,
    }
}

/// What a lookup of an owner tells the machine.
pub fn found<T: Types>(owner: &Resource) -> (T::Uid, Phase) {
    (T::uid(&owner.metadata.uid), phase(owner))
}

/// Whether a census has to keep a listed object.
pub fn names_any<T: Types>(resource: &Resource, is_subject: impl Fn(&T::Uid) -> bool) -> bool {
    (resource.metadata.owner_references.iter()).any(|owner| is_subject(&T::uid(&owner.uid)))
}

pub fn key<T: Types>(id: &Id<T>) -> Key {
    Key::new(id.namespace.as_ref().map(T::text), T::text(&id.name))
}

/// Names a kind whatever its version, since all versions show the same objects.
pub fn kind_name(kind: &Kind) -> String {
    [kind.group(), kind.name()].join("/")
}

fn phase(resource: &Resource) -> Phase {
    match (resource.is_deleting(), policy(resource)) {
        (false, _) => Phase::Live,
        (true, Propagation::Foreground) => Phase::Foreground,
        (true, Propagation::Orphan) => Phase::Orphaning,
        (true, _) => Phase::Terminating,
    }
}

/// Never `Unspecified`: for some old kinds the server's default is to orphan.
fn policy(resource: &Resource) -> Propagation {
    let has = |name| resource.finalizers().iter().any(|other| other == name);
    if has(ORPHAN) {
        Propagation::Orphan
    } else if has(FOREGROUND) {
        Propagation::Foreground
    } else {
        Propagation::Background
    }
}

fn reference<T: Types>(owner: &OwnerReference) -> Reference<T> {
    let (group, version) = (owner.api_version.split_once('/')).unwrap_or(("", &owner.api_version));
    // The server's rule for anything that stands in a path.
    let is_segment = |text: &str| !matches!(text, "" | "." | "..") && !text.contains(['/', '%']);
    let well_formed = [version, &owner.kind, &owner.name].map(is_segment) == [true; 3];
    Reference {
        api_version: T::name(&owner.api_version),
        kind: T::name(&[group, &owner.kind].join("/")),
        name: T::name(&owner.name),
        uid: T::uid(&owner.uid),
        blocks: owner.block_owner_deletion == Some(true),
        malformed: !well_formed || owner.uid.is_empty(),
    }
}

/// A write as the server takes it.
#[derive(Clone, Debug)]
pub struct Request {
    pub key: Key,
    pub preconditions: Preconditions,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub enum Action {
    Delete(Propagation),
    Patch(Patch),
}

/// The request for a change that was decided on this state of an object.
pub fn request(resource: &Resource, change: &Change) -> Request {
    let (mut owners, patch) = (resource.owners(), Patch::default());
    let action = match change {
        Change::Collect(policy) | Change::Cascade(policy) => Action::Delete(*policy),
        Change::Strip(stripped) => {
            let stays = |at: &usize| stripped.iter().all(|(position, _)| position != at);
            let kept = (0..).zip(owners).filter(|(at, _)| stays(at));
            Action::Patch(patch.owners(&Vec::from_iter(kept.map(|(_, owner)| owner))))
        }
        Change::Unblock(positions) => {
            for (_, owner) in (0..)
                .zip(&mut owners)
                .filter(|(at, _)| positions.contains(at))
            {
                owner.block_owner_deletion = Some(false);
            }
            Action::Patch(patch.owners(&owners))
        }
        Change::Release(phase) => {
            let ours = if *phase == Phase::Orphaning {
                ORPHAN
            } else {
                FOREGROUND
            };
            let others = resource.finalizers().iter().filter(|name| *name != ours);
            Action::Patch(patch.finalizers(&Vec::from_iter(others.cloned())))
        }
    };
    Request {
        key: resource.key(),
        preconditions: Preconditions::unchanged(resource),
        action,
    }
}
