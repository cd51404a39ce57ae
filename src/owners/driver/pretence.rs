//! Shows the machine the writes of a dry run as if they had landed, so that it goes on to the
//! dependents of what it would delete.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::machine::Time;
use crate::owners::machine::{Input, Phase, Write};
use crate::owners::objects::{self, Id, Object, Real, Snapshot};
use crate::{Object as _, Uid};

/// The state that each object would be in, or `None` if it would be gone. Outside a dry run it is
/// empty, and changes nothing.
#[derive(Debug, Default)]
pub(super) struct Pretence(HashMap<Id, Option<Snapshot>>);

impl Pretence {
    /// Gives the watch event that the write would cause.
    pub(super) fn write(&mut self, write: Write<Real>, now: Time) -> Input<Real> {
        let request = write.payload.request(&write.change);
        let after = write.payload.after(request, now);
        self.0.insert(write.id.clone(), after.clone());
        match after {
            Some(object) => Input::Seen(write.id, object.into_object()),
            None => Input::Gone(write.payload.address()),
        }
    }

    /// The object has really changed, and is judged anew.
    pub(super) fn forget(&mut self, id: &Id) {
        self.0.remove(id);
    }

    pub(super) fn forget_kind(&mut self, kind: &str) {
        self.0.retain(|id, _| *id.kind != *kind);
    }

    pub(super) fn found(&self, id: &Id, real: Option<(Uid, Phase)>) -> Option<(Uid, Phase)> {
        let Some(pretended) = self.0.get(id) else {
            return real;
        };
        let owner = &pretended.as_ref()?.resource;
        Some((owner.uid(), objects::phase(owner)))
    }

    pub(super) fn listed(&self, mut real: BTreeMap<Id, Object>) -> BTreeMap<Id, Object> {
        real.retain(|id, object| match self.0.get(id) {
            None => true,
            Some(None) => false,
            Some(Some(pretended)) => {
                *object = pretended.clone().into_object();
                true
            }
        });
        real
    }
}
