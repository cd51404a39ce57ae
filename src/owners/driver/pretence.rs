//! Shows the machine the writes of a dry run as if they had landed, so that it goes on to the
//! dependents of what it would delete.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Deserialize;

use crate::backend::Propagation;
use crate::machine::Time;
use crate::owners::machine::wire::{self, Action, FOREGROUND, ORPHAN, Real, Snapshot};
use crate::owners::machine::{Input, Write};
use crate::owners::requests::{Id, Object};
use crate::{Metadata, Object as _, Resource};

/// The state that each object would be in, or `None` if it would be gone. Outside a dry run it is
/// empty, and changes nothing.
#[derive(Debug, Default)]
pub(super) struct Pretence(HashMap<Id, Option<Snapshot>>);

impl Pretence {
    /// Gives the watch event that the write would cause.
    pub(super) fn write(&mut self, write: Write<Real>, now: Time) -> Input<Real> {
        let after = after(&write, now);
        self.0.insert(write.id.clone(), after.clone());
        match after {
            Some(object) => Input::Seen(write.id, object.into_entry().1),
            None => Input::Gone(write.id),
        }
    }

    /// The object has really changed, and is judged anew.
    pub(super) fn forget(&mut self, id: &Id) {
        self.0.remove(id);
    }

    pub(super) fn forget_kind(&mut self, kind: &str) {
        self.0.retain(|id, _| *id.kind != *kind);
    }

    pub(super) fn found(&self, id: &Id, real: Option<Snapshot>) -> Option<Snapshot> {
        self.0.get(id).cloned().unwrap_or(real)
    }

    pub(super) fn listed(&self, mut real: BTreeMap<Id, Object>) -> BTreeMap<Id, Object> {
        real.retain(|id, object| match self.0.get(id) {
            None => true,
            Some(None) => false,
            Some(Some(pretended)) => {
                *object = pretended.clone().into_entry().1;
                true
            }
        });
        real
    }
}

/// The object as the write would leave it, at the same version.
fn after(write: &Write<Real>, now: Time) -> Option<Snapshot> {
    let Snapshot { kind, resource } = &write.object.payload;
    let mut resource = Resource::clone(resource);
    let request = wire::request(&resource, &write.change);
    let metadata = &mut resource.metadata;
    match request.action {
        Action::Patch(patch) => {
            let fields = &patch.document()["metadata"];
            let set = Metadata::deserialize(fields).unwrap_or_default();
            match fields.get("finalizers") {
                Some(_) => metadata.finalizers = set.finalizers,
                None => metadata.owner_references = set.owner_references,
            }
        }
        Action::Delete(policy) => {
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
    stays.then(|| Snapshot::new(kind, Arc::new(resource)))
}
