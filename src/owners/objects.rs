//! Translates between Kubernetes' metadata and the machine's terms.

use std::sync::Arc;

use super::machine::{self, Address, Change, Phase, Types};
use crate::backend::{Kind, Propagation};
use crate::machine::Time;
use crate::{Key, Object as _, OwnerReference, Resource, Uid};

const FOREGROUND: &str = "foregroundDeletion";
const ORPHAN: &str = "orphan";

/// The machine's types in production.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) enum Real {}

impl Types for Real {
    type Name = Arc<str>;
    type Uid = Uid;
    type Payload = Snapshot;
}

pub(super) type Id = machine::Id<Real>;
pub(super) type Object = machine::Object<Real>;

/// An object's metadata, as it was read.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Snapshot {
    pub(super) kind: Kind,
    pub(super) resource: Arc<Resource>,
}

/// A [`Change`] as the server takes it.
pub(super) enum Request {
    Delete(Propagation),
    Owners(Vec<OwnerReference>),
    Finalizers(Vec<String>),
}

impl Snapshot {
    pub(super) fn new(kind: &Kind, resource: Arc<Resource>) -> Self {
        let kind = kind.clone();
        Self { kind, resource }
    }

    pub(super) fn id(&self) -> Id {
        Id {
            uid: self.resource.uid(),
            kind: kind_name(&self.kind),
            namespace: (self.resource.namespace().filter(|text| !text.is_empty())).map(Arc::from),
            name: self.resource.name().into(),
        }
    }

    pub(super) fn address(&self) -> Address<Real> {
        Address {
            id: self.id(),
            api_version: self.kind.api_version().into(),
        }
    }

    pub(super) fn into_object(self) -> Object {
        Object {
            version: self.resource.version(),
            phase: phase(&self.resource),
            policy: policy(&self.resource),
            references: self.references().iter().map(reference).collect(),
            payload: self,
        }
    }

    pub(super) fn references(&self) -> &[OwnerReference] {
        &self.resource.metadata.owner_references
    }

    pub(super) fn references_at(
        &self,
        positions: impl IntoIterator<Item = usize>,
    ) -> Vec<OwnerReference> {
        let at = |position| self.references().get(position).cloned();
        positions.into_iter().filter_map(at).collect()
    }

    pub(super) fn request(&self, change: &Change) -> Request {
        let references = self.references().iter().cloned().enumerate();
        match change {
            Change::Collect(policy) => Request::Delete(*policy),
            Change::Cascade => Request::Delete(Propagation::Foreground),
            Change::Strip(stripped) => Request::Owners(
                references
                    .filter(|(at, _)| stripped.iter().all(|(position, _)| position != at))
                    .map(|(_, reference)| reference)
                    .collect(),
            ),
            Change::Unblock(positions) => {
                let unblock = |(at, mut reference): (usize, OwnerReference)| {
                    if positions.contains(&at) {
                        reference.block_owner_deletion = Some(false);
                    }
                    reference
                };
                Request::Owners(references.map(unblock).collect())
            }
            Change::Release(phase) => {
                let ours = match phase {
                    Phase::Orphaning => ORPHAN,
                    _ => FOREGROUND,
                };
                let others = (self.resource.finalizers().iter()).filter(|name| *name != ours);
                Request::Finalizers(others.cloned().collect())
            }
        }
    }

    /// The object as the request would leave it, at the same version.
    pub(super) fn after(&self, request: Request, now: Time) -> Option<Self> {
        let mut resource = Resource::clone(&self.resource);
        let metadata = &mut resource.metadata;
        match request {
            Request::Owners(owners) => metadata.owner_references = owners,
            Request::Finalizers(finalizers) => metadata.finalizers = finalizers,
            Request::Delete(policy) => {
                metadata.deletion_timestamp = Some(now);
                (metadata.finalizers).retain(|name| name != FOREGROUND && name != ORPHAN);
                metadata.finalizers.extend(match policy {
                    Propagation::Foreground => Some(FOREGROUND.to_owned()),
                    Propagation::Orphan => Some(ORPHAN.to_owned()),
                    _ => None,
                });
            }
        }
        let stays = !resource.is_deleting() || !resource.finalizers().is_empty();
        stays.then(|| Self::new(&self.kind, Arc::new(resource)))
    }
}

/// Drops what no decision needs. Annotations are often most of an object's metadata.
pub(super) fn trim(resource: &mut Resource) {
    resource.metadata.labels.clear();
    resource.metadata.annotations.clear();
}

pub(super) fn key(id: &Id) -> Key {
    Key::new(id.namespace.as_deref(), &id.name)
}

/// Names a kind whatever its version, since all versions show the same objects.
pub(super) fn kind_name(kind: &Kind) -> Arc<str> {
    [kind.group(), kind.name()].join("/").into()
}

pub(super) fn phase(resource: &Resource) -> Phase {
    Phase::of(resource.is_deleting(), policy(resource))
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

pub(super) fn reference(owner: &OwnerReference) -> machine::Reference<Real> {
    let (group, version) = (owner.api_version.split_once('/')).unwrap_or(("", &owner.api_version));
    // The server's rule for anything that stands in a path.
    let is_segment = |text: &str| !matches!(text, "" | "." | "..") && !text.contains(['/', '%']);
    let well_formed = [version, &owner.kind, &owner.name].map(is_segment) == [true; 3];
    machine::Reference {
        api_version: owner.api_version.as_str().into(),
        kind: [group, &owner.kind].join("/").into(),
        name: owner.name.as_str().into(),
        uid: owner.uid.clone(),
        blocks: owner.block_owner_deletion == Some(true),
        malformed: !well_formed || owner.uid.is_empty(),
    }
}
