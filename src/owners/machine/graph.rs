use std::collections::{BTreeMap, BTreeSet};

use super::{Id, Object, Phase, Reference, Types};
use crate::machine::Visit;

/// Who owns whom, as far as the watches have told. Each kind lags on its own.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Graph<T: Types> {
    objects: BTreeMap<Id<T>, Object<T>>,
    /// Each reference: the UID that it names, whether it blocks, and the object that holds it.
    /// That is never `None`, which serves to start a range.
    #[visit(skip)]
    edges: BTreeSet<(T::Uid, bool, Option<Id<T>>)>,
}

impl<T: Types> Graph<T> {
    pub(super) fn new() -> Self {
        Self {
            objects: BTreeMap::new(),
            edges: BTreeSet::new(),
        }
    }

    pub fn objects(&self) -> &BTreeMap<Id<T>, Object<T>> {
        &self.objects
    }

    pub fn get(&self, id: &Id<T>) -> Option<&Object<T>> {
        self.objects.get(id)
    }

    /// Stores or removes an object, and returns what was there.
    pub(super) fn set(&mut self, id: &Id<T>, after: Option<Object<T>>) -> Option<Object<T>> {
        let edge =
            |reference: &Reference<T>| (reference.uid.clone(), reference.blocks, Some(id.clone()));
        let references = after.as_ref().map(|object| object.references.clone());
        let before = match (self.objects.get_mut(id), after) {
            (Some(old), Some(new)) => Some(std::mem::replace(old, new)),
            (None, Some(new)) => self.objects.insert(id.clone(), new),
            (_, None) => self.objects.remove(id),
        };
        let old = before.as_ref().map(|object| &object.references);
        if old != references.as_ref() {
            for reference in old.into_iter().flatten() {
                self.edges.remove(&edge(reference));
            }
            self.edges.extend(references.iter().flatten().map(edge));
        }
        before
    }

    /// The objects that have a UID: one, unless a server shows it under several kinds.
    pub(super) fn with_uid<'a>(
        &'a self,
        uid: &T::Uid,
    ) -> impl Iterator<Item = (&'a Id<T>, &'a Object<T>)> {
        (self.objects.range(Id::first_with(uid)..)).take_while(move |(id, _)| id.uid == *uid)
    }

    /// The owner that one of `dependent`'s references validly names.
    pub fn owner(
        &self,
        dependent: &Id<T>,
        reference: &Reference<T>,
    ) -> Option<(&Id<T>, &Object<T>)> {
        (self.with_uid(&reference.uid)).find(|(owner, _)| reference.names(owner, dependent))
    }

    /// The objects with a reference to a UID, valid or not.
    pub(super) fn naming<'a>(
        &'a self,
        uid: &'a T::Uid,
        blocking_only: bool,
    ) -> impl Iterator<Item = &'a Id<T>> {
        let edges = self.edges.range((uid.clone(), blocking_only, None)..);
        edges.map_while(move |(named, _, dependent)| dependent.as_ref().filter(|_| named == uid))
    }

    /// Whether no object names this one.
    pub(super) fn is_leaf(&self, id: &Id<T>) -> bool {
        self.naming(&id.uid, false).next().is_none()
    }

    /// The dependents that an owner in a finalizing phase waits for.
    pub fn awaited<'a>(
        &'a self,
        owner: &'a Id<T>,
        phase: Phase,
    ) -> impl Iterator<Item = &'a Id<T>> {
        let holds = move |dependent: &&Id<T>| {
            let mut references = self.get(dependent).into_iter().flat_map(|o| &o.references);
            references.any(|reference| reference.names(owner, dependent) && reference.holds(phase))
        };
        (self.naming(&owner.uid, phase == Phase::Foreground)).filter(holds)
    }
}

impl<T: Types> Id<T> {
    /// Sorts before every other with this UID.
    pub(super) fn first_with(uid: &T::Uid) -> Self {
        Self {
            uid: uid.clone(),
            kind: T::Name::default(),
            namespace: None,
            name: T::Name::default(),
        }
    }
}

impl<T: Types> Reference<T> {
    /// Whether this reference, held by `dependent`, validly names `owner`.
    pub(super) fn names(&self, owner: &Id<T>, dependent: &Id<T>) -> bool {
        (&self.uid, &self.name) == (&owner.uid, &owner.name)
            && self.spells(&owner.kind)
            && !self.malformed
            && (owner.namespace.is_none() || owner.namespace == dependent.namespace)
    }

    /// Kubernetes takes a kind as it is served, or all in lower case.
    pub(super) fn spells(&self, kind: &T::Name) -> bool {
        let lower_case = || T::text(kind).bytes().map(|byte| byte.to_ascii_lowercase());
        self.kind == *kind || T::text(&self.kind).bytes().eq(lower_case())
    }

    /// Whether it holds up the deletion of an owner in a finalizing phase.
    pub(super) fn holds(&self, phase: Phase) -> bool {
        self.blocks || phase == Phase::Orphaning
    }
}
