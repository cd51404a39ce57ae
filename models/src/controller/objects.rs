//! The pure API server, holding objects of any kind as the memory backend does.

use serde::Deserialize;
use tenure::Key;
use tenure::backend::server::{Body, Document as Json, Refusal, Rules, Server, Stored};
use tenure::backend::{Kind, Propagation};
use tenure::controller::{Document, Outcome, Request};
use tenure::machine::{Failure, Visit};

use crate::NOW;

pub(super) type Place = (Kind, Key);

const REJECTED: Outcome = Outcome::Failed(Failure::Rejected);

/// JSON without the copy of its version, which could not be renumbered.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
struct Unstamped(#[visit(skip)] Json);

impl Body for Unstamped {
    fn has_finalizers(&self) -> bool {
        self.0.has_finalizers()
    }

    fn adds_finalizers_to(&self, old: &Self) -> bool {
        self.0.adds_finalizers_to(&old.0)
    }

    fn set_propagation(&mut self, propagation: Propagation) {
        self.0.begin_deletion(propagation, NOW);
    }
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub(super) struct Objects(Server<Place, Unstamped>);

impl Objects {
    pub(super) fn get(&self, place: &Place) -> Option<Document> {
        self.0.get(place).map(document)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&Place, Document)> {
        (self.0.objects().iter()).map(|(place, stored)| (place, document(stored)))
    }

    /// Whether any object names an owner, or waits for its finalizers.
    pub(super) fn may_hold_garbage(&self) -> bool {
        self.0.objects().values().any(|stored| {
            stored.deleting || stored.body.0.value()["metadata"]["ownerReferences"].is_array()
        })
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.0.history().is_empty()
    }

    /// The states that objects have had since this was last called.
    pub(super) fn take_changes(&mut self) -> Vec<(Place, Option<Document>)> {
        let changes = self.0.history().iter();
        let changes: Vec<_> = changes
            .map(|change| (change.key.clone(), change.after.as_ref().map(document)))
            .collect();
        self.0.compact_oldest(changes.len());
        changes
    }

    pub(super) fn perform(&mut self, request: &Request) -> Outcome {
        let (kind, key) = request.target();
        let place = (kind.clone(), key);
        let stored = match request {
            Request::Create(kind, object) => match Json::drafted(kind, object, NOW) {
                Some(json) => self.0.create(place, Unstamped(json)),
                None => return REJECTED,
            },
            Request::Patch(_, _, preconditions, patch) => {
                let patched = self
                    .0
                    .get(&place)
                    .map(|old| old.body.0.patched(patch, Rules::default()));
                match patched {
                    Some(Ok(json)) => self.0.update(&place, preconditions, |body| body.0 = json),
                    Some(Err(_)) => return REJECTED,
                    None => Err(Refusal::NotFound),
                }
            }
            Request::Delete(_, _, preconditions, propagation) => {
                let deleted = self.0.delete(&place, preconditions, *propagation);
                return deleted.map_or_else(refused, |_| Outcome::Done);
            }
            Request::Requeue(..) => return Outcome::Done,
            _ => self.0.get(&place).cloned().ok_or(Refusal::NotFound),
        };
        stored.map_or_else(refused, |stored| Outcome::Object(document(&stored)))
    }
}

fn refused(refusal: Refusal) -> Outcome {
    match refusal {
        Refusal::NotFound => Outcome::NotFound,
        Refusal::AlreadyExists => Outcome::AlreadyExists,
        Refusal::Conflict => Outcome::Conflict,
        _ => REJECTED,
    }
}

fn document(stored: &Stored<Unstamped>) -> Document {
    let mut object = Document::deserialize(&**stored.body.0.value())
        .expect("the server stores only objects whose metadata it has read");
    object.metadata.uid = stored.uid.clone();
    object.metadata.resource_version = stored.version.clone();
    object
}
