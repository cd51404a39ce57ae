//! One process: the machine, and what its informers have yet to tell it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use tenure::Uid;
use tenure::backend::Kind;
use tenure::controller::{Document, Input};
use tenure::machine::Visit;

use super::objects::{Objects, Place};

/// Older states are skipped, as an informer's backlog may skip any.
pub(super) const LONGEST_BACKLOG: usize = 3;

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(super) struct Replica<M> {
    pub(super) machine: M,
    /// The states of each object that may still be delivered. `None` is its absence.
    backlogs: BTreeMap<Place, VecDeque<Option<Document>>>,
    /// The objects that the machine believes in.
    #[visit(skip)]
    applied: BTreeMap<Place, Uid>,
    /// For each kind that is not synced, the objects of its first list that are still due.
    #[visit(skip)]
    first_lists: BTreeMap<Kind, BTreeSet<Place>>,
}

impl<M> Replica<M> {
    pub(super) fn new(machine: M, watched: &BTreeSet<Kind>, objects: &Objects) -> Self {
        let mut replica = Self {
            machine,
            backlogs: BTreeMap::new(),
            applied: BTreeMap::new(),
            first_lists: watched
                .iter()
                .map(|kind| (kind.clone(), BTreeSet::new()))
                .collect(),
        };
        for (place, object) in objects.all() {
            if let Some(first_list) = replica.first_lists.get_mut(&place.0) {
                first_list.insert(place.clone());
                replica.queue(place, &Some(object));
            }
        }
        replica
    }

    pub(super) fn queue(&mut self, place: &Place, object: &Option<Document>) {
        let backlog = self.backlogs.entry(place.clone()).or_default();
        backlog.push_back(object.clone());
        if backlog.len() > LONGEST_BACKLOG {
            backlog.pop_front();
        }
    }

    pub(super) fn backlogs(&self) -> impl Iterator<Item = (&Place, usize)> {
        (self.backlogs.iter()).map(|(place, backlog)| (place, backlog.len()))
    }

    /// Skips some states of an object, and gives what the machine is told about the next.
    pub(super) fn deliver(&mut self, place: &Place, skip: usize) -> Option<Input> {
        let mut backlog = self.backlogs.remove(place)?;
        backlog.drain(..skip);
        let next_uid = backlog.front()?.as_ref().map(|object| &object.metadata.uid);
        let (kind, key) = place.clone();
        let gone = self
            .applied
            .remove(place)
            .filter(|uid| Some(uid) != next_uid);
        // An object under a new UID waits until the old one has been deleted.
        let next = if gone.is_some() && next_uid.is_some() {
            None
        } else {
            backlog.pop_front()?
        };
        if !backlog.is_empty() {
            self.backlogs.insert(place.clone(), backlog);
        }
        if let Some(first_list) = self.first_lists.get_mut(&kind) {
            first_list.remove(place);
        }
        if let Some(uid) = gone {
            return Some(Input::Deleted(kind, key, uid));
        }
        let object = next?;
        self.applied
            .insert(place.clone(), object.metadata.uid.clone());
        Some(Input::Applied(kind, Arc::new(object)))
    }

    pub(super) fn ready_to_sync(&self) -> impl Iterator<Item = &Kind> {
        let first_lists = self.first_lists.iter();
        first_lists.filter_map(|(kind, due)| due.is_empty().then_some(kind))
    }

    pub(super) fn sync(&mut self, kind: Kind) -> Input {
        self.first_lists.remove(&kind);
        Input::Synced(kind)
    }
}
