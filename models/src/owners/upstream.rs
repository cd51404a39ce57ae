//! Kubernetes' own controllers as they stood at each incident. Its collector is cut down to
//! background and orphan deletion in namespaces, and uses our machine only to store what it hears.

use tenure::owners::machine::*;

use super::spec;
use super::world::spell::{self, Request, Small};
use super::world::{Call, Conduct, Sound};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Bug {
    /// Absence is cached by UID alone.
    AbsentByUid,
    /// A delete is conditional on the UID, and not on the version.
    UidOnlyDelete,
    /// The finalizer `orphan` goes once the cache shows no dependent. That is so with the other
    /// two bugs as well, whose worlds have no orphan deletion.
    OrphanUnseen,
}

impl Bug {
    fn act(self, memory: &Collector<Small>, id: &Id<Small>) -> Option<Effect<Small>> {
        let cache = memory.graph().objects();
        let object = cache.get(id)?;
        let write = |change| Some(Effect::write(id, object, change));
        let owners = || object.references.iter().map(|it| (it, it.at(id.namespace)));

        // `removeFinalizer`, once the cache shows no dependent.
        if object.phase == Phase::Orphaning && !cache.values().any(|it| it.payload.1.names(id.uid))
        {
            return write(Change::Release(Phase::Orphaning));
        }
        owners().next().filter(|_| object.phase == Phase::Live)?;
        // `orphanDependents`, for one dependent.
        let is_orphaning = |owner| {
            cache
                .get(&owner)
                .is_some_and(|it| it.phase == Phase::Orphaning)
        };
        if let Some(position) = owners().position(|(_, owner)| is_orphaning(owner)) {
            return write(Change::Strip([(position, Standing::Orphaning)].into()));
        }
        // `attemptToDeleteItem`.
        let is_absent = |owner: &Id<Small>| {
            let mut absent = memory.absent().addresses().iter();
            absent
                .any(|it| it.id == *owner || (self == Self::AbsentByUid && it.id.uid == owner.uid))
        };
        let Some((reference, owner)) = owners().find(|(_, owner)| !is_absent(owner)) else {
            return write(Change::Collect(object.policy));
        };
        (!cache.contains_key(&owner)).then(|| {
            let owner = Address {
                id: owner,
                api_version: reference.api_version,
            };
            Effect::LookUp(Lookup {
                owner,
                at: reference.api_version,
                dependent: id.clone(),
                answers: Vec::new(),
            })
        })
    }
}

impl Conduct for Bug {
    fn handle(&self, memory: &mut Collector<Small>, input: Input<Small>) -> Vec<Effect<Small>> {
        let goes_on = match &input {
            Input::Turn(Job::Object(id)) => {
                let with_retry = |it| vec![Effect::Retry(Job::Object(id.clone())), it];
                return self.act(memory, id).map(with_retry).unwrap_or_default();
            }
            Input::Found(lookup, Ok(None)) => Some(lookup.dependent.clone()),
            Input::Seen(..) | Input::Gone(_) | Input::Discovered(_) => None,
            _ => return Vec::new(),
        };
        Sound.handle(memory, input);
        let wakes =
            (memory.graph().objects().keys()).map(|id| Effect::Wake(Job::Object(id.clone())));
        (goes_on
            .and_then(|id| self.act(memory, &id))
            .into_iter()
            .chain(wakes))
        .collect()
    }

    fn request(&self, write: &Write<Small>) -> Request {
        let mut request = Sound.request(write);
        request
            .preconditions
            .version
            .take_if(|_| *self == Self::UidOnlyDelete);
        request
    }
}

/// A controller that adopts on the word of its cache, beside our collector.
#[derive(Debug)]
pub(super) struct StaleAdopter;

impl Conduct for StaleAdopter {
    fn adopt(&self, cached: &spec::Object, child: &spec::Object) -> Option<Call> {
        spell::adoption(cached, Some(cached), child).map(Call::Adopt)
    }
}
