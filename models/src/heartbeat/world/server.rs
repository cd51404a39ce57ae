//! The API server, at the wire. A state holds compact objects, and each is expanded to real
//! metadata for the production translation, whose requests are then carried out as they stand.

use std::sync::LazyLock;

use tenure::backend::server::{Body, Refusal, Server, Stored};
use tenure::backend::{ErrorKind, Patch, Preconditions, Propagation};
use tenure::heartbeat::HOLDER_LABEL;
use tenure::heartbeat::machine::collector::{Answer, Change, Write};
use tenure::heartbeat::machine::holder::Request;
use tenure::heartbeat::machine::wire::{self, Collection, Identity, MARK, NONCE, TARGET, Verb};
use tenure::machine::Time;
use tenure::{Object as _, OwnerReference, Resource, Uid};

use super::{Call, Reply, Role};
use crate::heartbeat::World;
use crate::heartbeat::checks::{Heartbeat, Obstacle};
use crate::heartbeat::spec::{Event, Key, Mark, Object, Reference, State};
use crate::{Actor, NOW};

/// The holders' `Api` for references is limited to it.
const NAMESPACE: &str = "shop";
static OBJECTS: LazyLock<[tenure::Key; 2]> = LazyLock::new(|| ["a", "b"].map(tenure::Key::cluster));

/// The first holder's name is as long as a Pod's can be, and has no namespace.
pub(super) static IDENTITIES: LazyLock<[Identity; 2]> = LazyLock::new(|| {
    let pod = OwnerReference::new("v1", "Pod", "b", Uid::from("pod"));
    let names = [
        (tenure::Key::cluster(&"a".repeat(253)), None),
        (tenure::Key::namespaced(NAMESPACE, "b"), Some(pod)),
    ];
    names.map(|(name, owner)| Identity::new(&name, Some(NAMESPACE), owner, MARK))
});

/// Where the server puts each reference that a holder creates.
static REFERENCES: LazyLock<Vec<((u8, Key), tenure::Key)>> = LazyLock::new(|| {
    let place = |(holder, key): (u8, Key)| {
        let call = IDENTITIES[usize::from(holder)].call(real(key), &Request::CreateReference, 0)?;
        Some(((holder, key), placed(&call.key)))
    };
    let slots = [(0, 0), (0, 1), (1, 0), (1, 1)];
    slots.into_iter().filter_map(place).collect()
});

fn placed(key: &tenure::Key) -> tenure::Key {
    tenure::Key::namespaced(key.namespace().unwrap_or(NAMESPACE), key.name())
}

pub(super) fn real(key: Key) -> &'static tenure::Key {
    &OBJECTS[usize::from(key)]
}

pub(super) fn compact(key: &tenure::Key) -> Option<Key> {
    OBJECTS.iter().position(|it| it == key).map(|at| at as Key)
}

fn expand<T>(key: &tenure::Key, stored: &Stored<T>, note: Option<(&str, String)>) -> Resource {
    let mut resource = Resource::new(key, ());
    resource.metadata.uid = stored.uid.clone();
    resource.metadata.resource_version = stored.version.clone();
    resource.metadata.deletion_timestamp = stored.deleting.then_some(NOW);
    (resource.metadata.annotations).extend(note.map(|(name, value)| (name.to_owned(), value)));
    resource
}

pub(super) fn expand_object(key: Key, object: &Stored<Object>) -> Resource {
    let mark = match object.body.mark {
        Mark::None => None,
        Mark::At(time) => Some(time.to_string()),
        Mark::NotATime => Some("soon".to_owned()),
        Mark::FarAhead => Some("2200-01-01T00:00:00Z".to_owned()),
    };
    expand(real(key), object, mark.map(|mark| (MARK, mark)))
}

pub(super) fn expand_reference(slot: (u8, Key), reference: &Stored<Reference>) -> Resource {
    let (_, key) = &REFERENCES[usize::from(2 * slot.0 + slot.1)];
    let target = reference.body.names.map(|key| real(key).to_string());
    expand(key, reference, target.map(|target| (TARGET, target)))
}

/// What a patch does to a label or an annotation: nothing, remove it, or set it.
fn change<'a>(patch: &'a Patch, section: &str, name: &str) -> Option<Option<&'a str>> {
    Some(patch.document()["metadata"][section].get(name)?.as_str())
}

fn patch_object(object: &mut Object, patch: &Patch) {
    if let Some(mark) = change(patch, "annotations", MARK) {
        let time = |text: &str| text.parse().map_or(Mark::NotATime, Mark::At);
        object.mark = mark.map_or(Mark::None, time);
    }
}

fn patch_reference(reference: &mut Reference, patch: &Patch) {
    if let Some(target) = change(patch, "annotations", TARGET) {
        reference.names = target.and_then(|name| compact(&tenure::Key::cluster(name)));
    }
    if let Some(Some(nonce)) = change(patch, "annotations", NONCE) {
        reference.nonce = u64::from_str_radix(nonce, 16).unwrap_or_default();
    }
}

fn perform<K: Clone + Ord, T: Body>(
    server: &mut Server<K, T>,
    key: K,
    verb: &Verb,
    (mut template, apply): (T, fn(&mut T, &Patch)),
) -> Result<Option<Stored<T>>, ErrorKind> {
    // Kubernetes reads an empty UID or version as no condition.
    let given = |at: &Preconditions| {
        let mut at = at.clone();
        at.uid.take_if(|uid| uid.is_empty());
        at.version.take_if(|version| version.is_empty());
        at
    };
    let result = match verb {
        Verb::Get => Ok(server.get(&key).cloned()),
        Verb::Create(patch) => {
            apply(&mut template, patch);
            server.create(key, template).map(Some)
        }
        Verb::Patch(at, patch) => {
            (server.update(&key, &given(at), |it| apply(it, patch))).map(Some)
        }
        Verb::Delete(at) => {
            (server.delete(&key, &given(at), Propagation::Unspecified)).map(|_| None)
        }
    };
    result.map_err(|refusal| match refusal {
        Refusal::NotFound => ErrorKind::NotFound,
        Refusal::AlreadyExists => ErrorKind::AlreadyExists,
        _ => ErrorKind::Conflict,
    })
}

impl Heartbeat {
    pub(super) fn new_object(&self, mark: Mark) -> Object {
        Object {
            mark,
            finalizer: self.finalizers,
            born: self.keeps_history.then_some(NOW),
        }
    }

    /// Whose name a holder runs under.
    pub(super) fn name_of(&self, holder: usize) -> usize {
        if self.shared_name { 0 } else { holder }
    }

    pub(in crate::heartbeat) fn serve(
        &self,
        world: &mut World,
        actor: Actor,
        call: &Call,
    ) -> Reply {
        let state = &mut world.state;
        match call {
            Call::Hold(key, request) => {
                let identity = &IDENTITIES[self.name_of(actor.index())];
                let nonce = state.processes.next_nonce;
                state.processes.next_nonce += 1;
                let call = identity
                    .call(real(*key), request, nonce)
                    .expect("no pause is sent");
                let outcome = self.serve_holder(state, actor.index(), &call);
                let outcome = outcome.as_ref().map(Option::as_ref).map_err(|kind| *kind);
                let payload =
                    |it: &Resource| (call.collection == Collection::Objects).then(|| it.uid());
                Reply::Hold(identity.reply(request, outcome, payload))
            }
            Call::ListObjects => {
                Reply::Objects(state.objects.objects().clone().into_iter().collect())
            }
            Call::ListReferences(source) if *source < self.unserved => {
                Reply::ListFailed(ErrorKind::NotServed)
            }
            Call::ListReferences(source) if *source == self.sources => {
                Reply::References(state.user.iter().map(|_| 0).collect())
            }
            Call::ListReferences(source) => {
                // The first holder publishes to the last source.
                let listed = (state.references.objects().iter())
                    .filter(|(slot, _)| {
                        usize::from(slot.0) % self.sources + source + 1 == self.sources
                    })
                    .filter_map(|(slot, it)| compact(&wire::target(&expand_reference(*slot, it))?));
                Reply::References(
                    std::collections::BTreeSet::from_iter(listed)
                        .into_iter()
                        .collect(),
                )
            }
            Call::Write(write, stamp) => {
                Reply::Written(self.serve_write(world, actor, write, *stamp))
            }
        }
    }

    /// What the sender makes of a request that was refused or not answered.
    pub(in crate::heartbeat) fn failure(call: &Call, kind: ErrorKind) -> Reply {
        match call {
            Call::Hold(_, request) => {
                Reply::Hold(IDENTITIES[0].reply(request, Err(kind), |_: &Resource| None))
            }
            Call::Write(..) => Reply::Written(wire::answer(Err(kind))),
            _ => Reply::ListFailed(kind),
        }
    }

    fn serve_holder(
        &self,
        state: &mut State,
        holder: usize,
        call: &wire::Call,
    ) -> Result<Option<Resource>, ErrorKind> {
        if call.collection == Collection::Objects {
            let key = compact(&call.key).ok_or(ErrorKind::Invalid)?;
            let kind = (self.new_object(Mark::None), patch_object as _);
            let found = perform(&mut state.objects, key, &call.verb, kind)?;
            return Ok(found.map(|object| expand_object(key, &object)));
        }
        let mut key = call.key.clone();
        if let Verb::Create(patch) | Verb::Patch(_, patch) = &call.verb {
            let label = change(patch, "labels", HOLDER_LABEL).flatten();
            if label.is_none_or(|label| label.len() > 63) || key.name().len() > 253 {
                return Err(ErrorKind::Invalid);
            }
            if self.refuses_references() && state.callers[holder].robbed.is_some() {
                return Err(ErrorKind::Forbidden);
            }
        }
        // Only a create has its namespace filled in.
        if key.namespace().is_none() && matches!(call.verb, Verb::Create(_)) {
            key = placed(&key);
        }
        let found = REFERENCES.iter().find(|(_, known)| *known == key);
        let (slot, _) = found.ok_or(ErrorKind::Invalid)?;
        let template = Reference {
            finalizer: self.finalizers,
            born: self.rate_limited.then_some(NOW),
            ..Reference::default()
        };
        let found = perform(
            &mut state.references,
            *slot,
            &call.verb,
            (template, patch_reference),
        )?;
        Ok(found.map(|reference| expand_reference(*slot, &reference)))
    }

    fn serve_write(
        &self,
        world: &mut World,
        actor: Actor,
        write: &Write<Key>,
        stamp: Option<Time>,
    ) -> Answer {
        if write.key == 0 && self.obstacle == Some(Obstacle::ObjectRefused) {
            return wire::answer(Err(ErrorKind::Forbidden));
        }
        let (key, objects) = (write.key, &mut world.state.objects);
        let (old, verb) = (
            objects.get(&key).cloned(),
            wire::write(write, MARK, stamp.unwrap_or(NOW)),
        );
        let outcome = perform(
            objects,
            key,
            &verb,
            (self.new_object(Mark::None), patch_object),
        );
        match (old, &outcome) {
            (Some(old), Ok(new)) => {
                // Real marks differ in their nanoseconds, so one on top of another is a change.
                if write.change == Change::Mark && new.as_ref() == Some(&old) {
                    for mark in [Mark::None, old.body.mark] {
                        let _ =
                            objects.update(&key, &Preconditions::default(), |it| it.mark = mark);
                    }
                }
                self.observe(world, Event::WriteLands(write.change, &old));
                if write.change == Change::Delete {
                    world.mark("an object is collected");
                    if let Role::Collector(index) = self.role(actor) {
                        let deletes = world.state.processes.collectors[index].deletes.iter_mut();
                        deletes.for_each(|(uid, landed)| *landed |= *uid == old.uid);
                    }
                }
            }
            (Some(old), Err(_))
                if write.change == Change::Delete && old.body.mark == Mark::None =>
            {
                world.mark("a delete finds the mark cleared");
            }
            _ => {}
        }
        wire::answer(outcome.map(drop))
    }
}

/// A version that has passed never comes back.
pub(super) fn can_never_land(state: &State, call: &Call) -> bool {
    let version = match call {
        Call::Hold(_, Request::DeleteReference(at) | Request::ClearMark(at)) => at.version.as_ref(),
        Call::Write(write, _) => Some(&write.at.version),
        _ => None,
    };
    let mut current = (state.references.objects().values().map(|it| &it.version))
        .chain(state.objects.objects().values().map(|it| &it.version));
    version.is_some_and(|version| !version.is_empty() && !current.any(|other| other == version))
}

impl Body for Object {
    fn has_finalizers(&self) -> bool {
        self.finalizer
    }
}

impl Body for Reference {
    fn has_finalizers(&self) -> bool {
        self.finalizer
    }
}
