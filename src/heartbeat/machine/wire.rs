//! Metadata in and inputs out; effects in and requests out. The drivers and the models both call
//! this, so it alone knows what is stored: the mark, and a reference's name, label and annotations.

use sha2::{Digest, Sha256};

use super::collector::{self, Answer, Change, Condition, Revision, Write};
use super::holder::{Input, Reply, Request};
use crate::backend::{ErrorKind, Item, Patch, Preconditions};
use crate::machine::Time;
use crate::{Key, Object, OwnerReference};

/// The label that says whose a reference is. Select on it, with the value that [`holder_label`]
/// gives, to keep other holders' references out of a holder's cache.
pub const HOLDER_LABEL: &str = "tenure.dev/holder";
pub const MARK: &str = "tenure.dev/heartbeat";
pub const TARGET: &str = "tenure.dev/holds";
pub const NONCE: &str = "tenure.dev/nonce";

/// A request to the API server.
#[derive(Clone, Debug)]
pub struct Call {
    pub collection: Collection,
    pub key: Key,
    pub verb: Verb,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Collection {
    Objects,
    References,
}

#[derive(Clone, Debug)]
pub enum Verb {
    Get,
    /// Create from the user's template, with these labels, annotations and owners added.
    Create(Patch),
    Patch(Preconditions, Patch),
    Delete(Preconditions),
}

/// The object that a [`Holder`](crate::heartbeat::Holder)'s reference names, or `None` if this is not such a
/// reference. Give this function to [`Collector::builder`](crate::heartbeat::Collector::builder).
pub fn target<R: Object>(reference: &R) -> Option<Key> {
    let text = reference.annotation(TARGET)?;
    Some(match text.split_once('/') {
        Some((namespace, name)) => Key::namespaced(namespace, name),
        None => Key::cluster(text),
    })
}

/// The value of [`HOLDER_LABEL`] for a holder of this name: the name itself or, if a label cannot
/// hold that, its start and a hash.
pub fn holder_label(name: &str) -> String {
    if name.len() <= 63 {
        return name.to_owned();
    }
    let start = name[..name.floor_char_boundary(30)].trim_end_matches(['-', '.']);
    format!("{start}-{:032x}", digest(name))
}

fn digest(text: &str) -> u128 {
    let digest = Sha256::digest(text);
    u128::from_be_bytes(std::array::from_fn(|place| digest[place]))
}

/// Who a holder is, which decides what its references are called and where they live.
#[derive(Clone, Debug)]
pub struct Identity {
    namespace: Option<String>,
    label: String,
    owner: Option<OwnerReference>,
    mark: String,
}

impl Identity {
    /// `api_namespace` is where the references' `Api` creates what names no namespace.
    pub fn new(
        name: &Key,
        api_namespace: Option<&str>,
        owner: Option<OwnerReference>,
        mark: &str,
    ) -> Self {
        Self {
            namespace: name.namespace().or(api_namespace).map(str::to_owned),
            label: holder_label(name.name()),
            owner,
            mark: mark.to_owned(),
        }
    }

    /// The owner's UID is part of the name, so that a Pod never leans on a reference that is about
    /// to go with an earlier Pod of the same name.
    fn reference_key(&self, target: &Key) -> Key {
        let owner = self.owner.as_ref().map(|owner| owner.uid.to_string());
        let hash = digest(&format!("{}\n{target}", owner.unwrap_or_default()));
        let name = format!("{}-{hash:032x}", self.label);
        Key::new(self.namespace.as_deref(), &name)
    }

    /// The object that a reference names, if the reference is ours.
    pub fn own_target(&self, reference: &impl Object) -> Option<Key> {
        target(reference).filter(|key| self.reference_key(key) == reference.key())
    }

    /// What to send for the object with this key. A pause sends nothing.
    pub fn call(&self, key: &Key, request: &Request, nonce: u64) -> Option<Call> {
        let ours = || {
            Patch::default()
                .label(HOLDER_LABEL, Some(&self.label))
                .annotation(TARGET, Some(&key.to_string()))
                .annotation(NONCE, Some(&format!("{nonce:016x}")))
        };
        let reference = |verb| (Collection::References, self.reference_key(key), verb);
        let object = |verb| (Collection::Objects, key.clone(), verb);
        let (collection, key, verb) = match request {
            Request::CreateReference => {
                reference(Verb::Create(ours().owners(self.owner.as_slice())))
            }
            Request::RenewReference => reference(Verb::Patch(Preconditions::default(), ours())),
            Request::DeleteReference(at) => reference(Verb::Delete(at.clone())),
            Request::ReadObject => object(Verb::Get),
            Request::CreateObject => object(Verb::Create(Patch::default())),
            Request::ClearMark(at) => object(marking(at.clone(), &self.mark, None)),
            Request::Pause => return None,
        };
        Some(Call {
            collection,
            key,
            verb,
        })
    }

    /// What the outcome of a request means. `payload` makes what a guard carries from an object,
    /// and gives nothing for a reference.
    pub fn reply<T: Object, P>(
        &self,
        request: &Request,
        outcome: Result<Option<&T>, ErrorKind>,
        payload: impl FnOnce(&T) -> Option<P>,
    ) -> Reply<P> {
        use Request::{ClearMark, CreateObject, CreateReference, ReadObject};
        match (request, outcome) {
            (_, Err(ErrorKind::AlreadyExists | ErrorKind::Conflict)) => Reply::Conflict,
            // What a create does not find is its namespace.
            (CreateObject | CreateReference, Err(_)) => Reply::Failed,
            (_, Err(ErrorKind::NotFound)) | (ReadObject, Ok(None)) => Reply::Absent,
            (_, Err(_)) => Reply::Failed,
            (_, Ok(None)) | (ClearMark(_), _) => Reply::Done,
            (_, Ok(Some(found))) if found.is_deleting() => Reply::Deleting,
            (_, Ok(Some(found))) => match (payload(found), found.annotation(&self.mark)) {
                (None, _) => Reply::Reference(Preconditions::unchanged(found)),
                (Some(payload), Some(_)) => Reply::Marked(Preconditions::unchanged(found), payload),
                (Some(payload), None) => Reply::Unmarked(found.uid(), payload),
            },
        }
    }

    /// What it means that the cache shows a reference change from `old` to `new`.
    pub fn observed<R: Object, P>(
        &self,
        old: Option<&R>,
        new: Option<&R>,
    ) -> Option<(Key, Input<P>)> {
        let cached = |new| {
            Some((
                self.own_target(new)?,
                Input::Cached(Preconditions::unchanged(new)),
            ))
        };
        let gone = |old: &R| {
            Some((
                self.own_target(old)?,
                Input::Gone(Preconditions::unchanged(old)),
            ))
        };
        new.and_then(cached).or_else(|| old.and_then(gone))
    }
}

/// What a collector makes of an item in its list of the objects.
pub fn listed(item: &Item<impl Object>, mark: &str) -> (Key, Revision, Condition) {
    let (key, uid, version) = match item {
        Ok(object) => (object.key(), object.uid(), object.version()),
        Err(item) => (item.key.clone(), item.uid.clone(), item.version.clone()),
    };
    let condition = match item {
        Err(_) => Condition::Undecodable,
        Ok(object) if object.is_deleting() => Condition::Deleting,
        Ok(object) => object.annotation(mark).map_or(Condition::Unmarked, |time| {
            time.parse().map_or(Condition::Garbled, Condition::Marked)
        }),
    };
    (key, Revision { uid, version }, condition)
}

/// How a list ended. `Err(None)` is a reference that cannot be read, and so might name any object.
pub fn list_end<K>(outcome: Result<(), Option<ErrorKind>>) -> collector::Input<K> {
    match outcome {
        Ok(()) => collector::Input::ListEnded,
        Err(Some(ErrorKind::NotServed)) => collector::Input::ListUnserved,
        Err(_) => collector::Input::ListFailed,
    }
}

/// What to send to the object for a collector's write.
pub fn write<K>(write: &Write<K>, mark: &str, now: Time) -> Verb {
    let at = Preconditions::new(write.at.uid.clone(), write.at.version.clone());
    match write.change {
        Change::Mark => marking(at, mark, Some(&now.to_string())),
        Change::Unmark => marking(at, mark, None),
        Change::Delete => Verb::Delete(at),
    }
}

/// What the outcome of a collector's write means.
pub fn answer(outcome: Result<(), ErrorKind>) -> Answer {
    match outcome {
        Ok(()) => Answer::Done,
        Err(ErrorKind::NotFound) => Answer::Absent,
        Err(ErrorKind::Conflict) => Answer::Conflict,
        Err(_) => Answer::Failed,
    }
}

fn marking(at: Preconditions, mark: &str, time: Option<&str>) -> Verb {
    Verb::Patch(at, Patch::default().annotation(mark, time))
}
