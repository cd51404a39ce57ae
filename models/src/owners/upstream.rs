//! Kubernetes' own collector as it stood at each incident, cut down to background and orphan
//! deletion in namespaces.

use std::collections::BTreeSet;

use tenure::Version;
use tenure::machine::{Machine, Time};
use tenure::owners::machine::*;

use super::graphs::{Id, Small};
use super::serve::Objects;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Bug {
    /// Absence is cached by UID alone.
    AbsentByUid,
    /// A delete is conditional on the UID, and not on the version.
    UidOnlyDelete,
    /// The finalizer `orphan` goes once the cache shows no dependent. That is so with the other
    /// two bugs as well, whose worlds have no orphan deletion.
    OrphanUnseen,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Upstream {
    bug: Bug,
    pub(super) objects: Objects,
    absent: BTreeSet<Id>,
}

impl Upstream {
    pub(super) fn new(bug: Bug) -> Self {
        Self {
            bug,
            objects: Objects::new(),
            absent: BTreeSet::new(),
        }
    }

    fn is_absent(&self, owner: &Id) -> bool {
        match self.bug {
            Bug::AbsentByUid => self.absent.iter().any(|other| other.uid == owner.uid),
            _ => self.absent.contains(owner),
        }
    }

    /// `orphanDependents`, for one dependent.
    fn orphan(&self, id: &Id, object: &Object<Small>) -> Option<Effect<Small>> {
        let position = object.references.iter().position(|it| {
            let owner = self.objects.get(&it.at(id.namespace).id);
            owner.is_some_and(|owner| owner.phase == Phase::Orphaning)
        })?;
        let change = Change::Strip([(position, Standing::Orphaning)].into());
        Some(write(id, object.version.clone(), change))
    }

    /// `removeFinalizer`, once the cache shows no dependent.
    fn release(&self, id: &Id, object: &Object<Small>) -> Option<Effect<Small>> {
        let mut references = self.objects.values().flat_map(|it| &it.references);
        let change = Change::Release(Phase::Orphaning);
        (references.all(|it| it.uid != id.uid)).then(|| write(id, object.version.clone(), change))
    }

    /// `attemptToDeleteItem`.
    fn attempt_to_delete(&self, id: &Id, object: &Object<Small>) -> Option<Effect<Small>> {
        let mut owners = object
            .references
            .iter()
            .map(|it| it.at(id.namespace))
            .peekable();
        owners.peek()?;
        let Some(owner) = owners.find(|owner| !self.is_absent(&owner.id)) else {
            let version = match self.bug {
                Bug::UidOnlyDelete => Version::default(),
                _ => object.version.clone(),
            };
            return Some(write(id, version, Change::Collect(object.policy)));
        };
        let (dependent, answers) = (id.clone(), Vec::new());
        let unseen = !self.objects.contains_key(&owner.id);
        unseen.then_some(Effect::LookUp(Lookup {
            owner,
            dependent,
            answers,
        }))
    }

    fn act(&self, id: &Id) -> Option<Effect<Small>> {
        let object = self.objects.get(id)?;
        match object.phase {
            Phase::Orphaning => self.release(id, object),
            Phase::Live => (self.orphan(id, object)).or_else(|| self.attempt_to_delete(id, object)),
            _ => None,
        }
    }
}

fn write(id: &Id, version: Version, change: Change) -> Effect<Small> {
    let (id, payload) = (id.clone(), ());
    Effect::Write(Write {
        id,
        version,
        payload,
        change,
    })
}

impl Machine for Upstream {
    type Input = Input<Small>;
    type Effect = Effect<Small>;

    fn handle(&mut self, _: Time, input: Input<Small>, effects: &mut Vec<Effect<Small>>) {
        match input {
            Input::Turn(Job::Object(id)) => {
                let retry = Effect::Retry(Job::Object(id.clone()));
                return effects
                    .extend(self.act(&id).into_iter().flat_map(|it| [retry.clone(), it]));
            }
            Input::Found(lookup, Ok(found))
                if found.is_none_or(|it| it.0 != lookup.owner.id.uid) =>
            {
                self.absent.insert(lookup.owner.id);
                effects.extend(self.act(&lookup.dependent));
            }
            Input::Seen(id, object) => _ = self.objects.insert(id, object),
            Input::Gone(address) => _ = self.objects.remove(&address.id),
            _ => return,
        }
        effects.extend(
            self.objects
                .keys()
                .map(|id| Effect::Wake(Job::Object(id.clone()))),
        );
    }
}
