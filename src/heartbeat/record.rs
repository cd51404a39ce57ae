//! What is stored: the mark on an object, and the name, label and annotations of a reference.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::Error;
use super::machine::collector::Condition;
use crate::backend::Patch;
use crate::runtime::config::require;
use crate::{ConfigError, Key, Object, OwnerReference};

/// The label that holds a holder's name on each of its references. Select on it to keep other
/// holders' references out of a holder's cache.
pub const HOLDER_LABEL: &str = "tenure.dev/holder";
pub(super) const MARK: &str = "tenure.dev/heartbeat";
const TARGET: &str = "tenure.dev/holds";
const NONCE: &str = "tenure.dev/nonce";

/// The object that a [`Holder`](super::Holder)'s reference names, or `None` if this is not such a
/// reference. Give this function to [`Collector::builder`](super::Collector::builder).
pub fn target<R: Object>(reference: &R) -> Option<Key> {
    let text = reference.annotation(TARGET)?;
    Some(match text.split_once('/') {
        Some((namespace, name)) => Key::namespaced(namespace, name),
        None => Key::cluster(text),
    })
}

pub(super) fn condition(object: &impl Object, annotation: &str) -> Condition {
    if object.is_deleting() {
        return Condition::Deleting;
    }
    object
        .annotation(annotation)
        .map_or(Condition::Unmarked, |mark| {
            mark.parse().map_or(Condition::Garbled, Condition::Marked)
        })
}

/// Refuses a key that [`target`] would not read back from a reference.
pub(super) fn check_key(key: &Key) -> Result<(), Error> {
    let mut parts = key.namespace().into_iter().chain([key.name()]);
    if parts.any(|part| part.is_empty() || part.contains('/')) {
        return Err(Error::unusable(key, "a name is empty or has a slash"));
    }
    Ok(())
}

/// Who a holder is, which decides what its references are called.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub(super) name: Key,
    pub(super) owner: Option<OwnerReference>,
}

impl Identity {
    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        let name = self.name.name();
        require(
            name.len() <= 63 && is_dns_subdomain(name),
            "name",
            "must be at most 63 lower-case letters, digits, `-` and `.`, as a Pod's name is",
        )?;
        let has_uid = |owner: &OwnerReference| !owner.uid.is_empty();
        require(self.owner.iter().all(has_uid), "owner", "must have a UID")
    }

    /// The owner's UID is part of the name, so that a Pod never leans on a reference that is about
    /// to go with an earlier Pod of the same name.
    pub(super) fn reference_key(&self, target: &Key) -> Key {
        let owner = self.owner.as_ref().map(|owner| owner.uid.to_string());
        let digest = Sha256::digest(format!("{}\n{target}", owner.unwrap_or_default()));
        let hex: String = (digest.iter().take(16))
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let name = format!("{}-{hex}", self.name.name());
        Key::new(self.name.namespace(), &name)
    }

    /// The object that a reference names, if the reference is ours.
    pub(super) fn own_target(&self, reference: &impl Object) -> Option<Key> {
        target(reference).filter(|key| self.reference_key(key) == reference.key())
    }

    pub(super) fn new_reference<R>(&self, target: &Key, template: &R) -> Result<R, Error>
    where
        R: Object + Serialize + DeserializeOwned,
    {
        let reference = stamp(template, &self.reference_key(target), |metadata| {
            section(metadata, "labels")[HOLDER_LABEL] = json!(self.name.name());
            let annotations = section(metadata, "annotations");
            annotations[TARGET] = json!(target.to_string());
            annotations[NONCE] = json!(nonce());
            if let Some(owner) = &self.owner {
                let mut owners = template.owners();
                owners.retain(|other| other.uid != owner.uid);
                owners.push(owner.clone());
                metadata.insert("ownerReferences".into(), json!(owners));
            }
        });
        let reference = reference.map_err(|cause| Error::unusable(target, cause))?;
        // A collector could not see a reference that lost these on the way.
        if self.own_target(&reference).as_ref() != Some(target) {
            let cause = "the reference's type does not keep its name and annotations";
            return Err(Error::unusable(target, cause));
        }
        Ok(reference)
    }

    pub(super) fn renewal(&self, target: &Key) -> Patch {
        Patch::default()
            .label(HOLDER_LABEL, Some(self.name.name()))
            .annotation(TARGET, Some(&target.to_string()))
            .annotation(NONCE, Some(&nonce()))
    }
}

pub(super) fn new_object<O>(key: &Key, template: &O) -> Result<O, Error>
where
    O: Serialize + DeserializeOwned,
{
    stamp(template, key, |_| {}).map_err(|cause| Error::unusable(key, cause))
}

/// A copy of `template` that is ready to be created under `key`.
fn stamp<T: Serialize + DeserializeOwned>(
    template: &T,
    key: &Key,
    edit: impl FnOnce(&mut Map<String, Value>),
) -> serde_json::Result<T> {
    let mut document: Map<String, Value> = serde_json::from_value(serde_json::to_value(template)?)?;
    if let Value::Object(metadata) = section(&mut document, "metadata") {
        for field in ["uid", "resourceVersion", "generateName"] {
            metadata.remove(field);
        }
        metadata.insert("name".into(), json!(key.name()));
        metadata.insert("namespace".into(), json!(key.namespace()));
        edit(metadata);
    }
    serde_json::from_value(Value::Object(document))
}

fn section<'a>(parent: &'a mut Map<String, Value>, name: &str) -> &'a mut Value {
    let section = parent.entry(name).or_insert(Value::Null);
    if !section.is_object() {
        *section = json!({});
    }
    section
}

/// Keyed by the operating system's randomness, which no seed set elsewhere can make repeat.
fn nonce() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one(()))
}

fn is_word(text: &str, letter: impl Fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(&letter)
        && text.ends_with(&letter)
        && text.chars().all(|c| letter(c) || inner.contains(c))
}

fn is_dns_subdomain(text: &str) -> bool {
    let letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.split('.').all(|label| is_word(label, letter, "-"))
}

pub(super) fn is_annotation_name(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((prefix, name)) if is_dns_subdomain(&prefix.to_ascii_lowercase()) => name,
        _ => text,
    };
    name.len() <= 63 && is_word(name, |c| c.is_ascii_alphanumeric(), "-_.")
}
