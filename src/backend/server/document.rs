//! An object's JSON, and what the server does to it.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Body, Stored, labels};
use crate::backend::draft::Draft;
use crate::backend::{Item, Kind, Patch, Propagation, Undecodable};
use crate::machine::Time;
use crate::{Key, Metadata, Object, Uid, Version};

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";
const SET_BY_SERVER: [&str; 6] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

/// How one kind treats `status` and `generation`. By default it treats neither specially.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    /// Only the status subresource writes `status`.
    pub separate_status: bool,
    /// The status subresource writes metadata too, as it does for built-in kinds.
    pub status_writes_metadata: bool,
    pub generation: Generation,
}

/// Which changes `metadata.generation` counts.
#[derive(Clone, Copy, Debug, Default)]
pub enum Generation {
    #[default]
    Absent,
    /// Those outside the metadata, unless they come through the status subresource.
    Content,
    /// Also those of this field of the metadata.
    ContentAnd(&'static str),
}

/// What a write is addressed to.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Part {
    Object,
    Status,
}

/// A JSON object whose `metadata` is well formed.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Document(Arc<Value>);

impl Document {
    /// What a create of `object` would store, or `None` if it is invalid.
    pub fn drafted(kind: &Kind, object: &(impl Object + Serialize), now: Time) -> Option<Self> {
        let draft = Draft::new(kind, None, object).ok()?;
        Self::created(draft.json, Rules::default(), now).ok()
    }

    pub fn value(&self) -> &Arc<Value> {
        &self.0
    }

    /// What a create of `json` stores.
    pub fn created(mut json: Value, rules: Rules, now: Time) -> Result<Self, String> {
        if !json["metadata"].is_object() {
            return Err("it has no metadata".to_owned());
        }
        copy(&mut json["metadata"], &Value::Null, &SET_BY_SERVER);
        json["metadata"]["creationTimestamp"] = now.whole_seconds().to_string().into();
        if rules.separate_status {
            copy(&mut json, &Value::Null, &["status"]);
        }
        if !matches!(rules.generation, Generation::Absent) {
            json["metadata"]["generation"] = 1.into();
        }
        Self::checked(json)
    }

    /// What a merge patch stores.
    pub fn patched(&self, patch: &Patch, rules: Rules) -> Result<Self, String> {
        let mut json = Value::clone(&self.0);
        merge(&mut json, patch.document());
        let part = match patch.is_status() {
            true => Part::Status,
            false => Part::Object,
        };
        self.replaced(json, part, rules)
    }

    /// What is stored when a client sends `json` in place of this.
    pub fn replaced(&self, mut json: Value, part: Part, rules: Rules) -> Result<Self, String> {
        let old = &*self.0;
        if part == Part::Status {
            let sent = std::mem::replace(&mut json, old.clone());
            copy(&mut json, &sent, &["status"]);
            if rules.status_writes_metadata {
                copy(&mut json, &sent, &["metadata"]);
            } else {
                copy(&mut json["metadata"], &sent["metadata"], &["managedFields"]);
            }
        } else if rules.separate_status {
            copy(&mut json, old, &["status"]);
        }
        let (metadata, old_metadata) = (&json["metadata"], &old["metadata"]);
        for (field, new, old) in [
            ("apiVersion", &json, old),
            ("kind", &json, old),
            ("name", metadata, old_metadata),
            ("namespace", metadata, old_metadata),
        ] {
            if new[field] != old[field] {
                return Err(format!("its {field} cannot be changed"));
            }
        }
        copy(&mut json["metadata"], old_metadata, &SET_BY_SERVER);
        let mut new = Self::checked(json)?;
        if part == Part::Object && new.is_new_generation(old, rules.generation) {
            new.count_generation();
        }
        Ok(new)
    }

    fn is_new_generation(&self, old: &Value, generation: Generation) -> bool {
        let differs = |one: &Value, other: &Value| {
            let mut fields = one.as_object().into_iter().flatten();
            fields.any(|(name, value)| name != "metadata" && other.get(name) != Some(value))
        };
        match generation {
            Generation::Absent => false,
            Generation::ContentAnd(field)
                if self.0["metadata"][field] != old["metadata"][field] =>
            {
                true
            }
            _ => differs(&self.0, old) || differs(old, &self.0),
        }
    }

    fn count_generation(&mut self) {
        if let Some(generation) = self.0["metadata"]["generation"].as_u64() {
            self.set("generation", generation + 1);
        }
    }

    /// Changes the JSON on the server's own authority. It must leave the metadata well formed.
    pub fn edit(&mut self) -> &mut Value {
        Arc::make_mut(&mut self.0)
    }

    fn checked(mut json: Value) -> Result<Self, String> {
        // Go omits what is empty, so writing an empty list over none is no change.
        if let Some(metadata) = json["metadata"].as_object_mut() {
            metadata.retain(|_, value| match value {
                Value::Null => false,
                Value::Array(list) => !list.is_empty(),
                Value::Object(map) => !map.is_empty(),
                _ => true,
            });
        }
        let metadata = Metadata::deserialize(&json["metadata"])
            .map_err(|error| format!("its metadata is malformed: {error}"))?;
        for name in metadata.labels.keys().chain(metadata.annotations.keys()) {
            labels::check_name(name)?;
        }
        for value in metadata.labels.values() {
            labels::check_value(value)?;
        }
        let document = Self(Arc::new(json));
        if document.has_finalizer(ORPHAN) && document.has_finalizer(FOREGROUND) {
            return Err(format!("{ORPHAN} and {FOREGROUND} exclude each other"));
        }
        Ok(document)
    }

    pub(super) fn label(&self, name: &str) -> Option<&str> {
        self.0["metadata"]["labels"][name].as_str()
    }

    pub fn begin_deletion(&mut self, propagation: Propagation, now: Time) {
        self.set_propagation(propagation);
        if self.has_finalizers() {
            self.mark_deleted(now, 0);
        }
    }

    /// Marks an object that a delete cannot remove yet, unless it is marked.
    pub fn mark_deleted(&mut self, now: Time, grace_seconds: u32) {
        if self.0["metadata"]["deletionTimestamp"].is_null() {
            let end = now.whole_seconds() + Duration::from_secs(grace_seconds.into());
            self.set("deletionTimestamp", end.to_string());
            self.set("deletionGracePeriodSeconds", grace_seconds);
            self.count_generation();
        }
    }

    pub fn finalizers(&self) -> &[Value] {
        let list = self.0["metadata"]["finalizers"].as_array();
        list.map_or(&[], Vec::as_slice)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer == name)
    }

    fn set(&mut self, field: &str, value: impl Into<Value>) {
        self.edit()["metadata"][field] = value.into();
    }
}

impl Body for Document {
    fn has_finalizers(&self) -> bool {
        !self.finalizers().is_empty()
    }

    fn adds_finalizers_to(&self, old: &Self) -> bool {
        let old = old.finalizers();
        self.finalizers().iter().any(|new| !old.contains(new))
    }

    fn set_propagation(&mut self, propagation: Propagation) {
        let wanted = match propagation {
            Propagation::Unspecified => return,
            Propagation::Background => None,
            Propagation::Foreground => Some(FOREGROUND),
            Propagation::Orphan => Some(ORPHAN),
        };
        let present = [ORPHAN, FOREGROUND]
            .into_iter()
            .find(|name| self.has_finalizer(name));
        if present != wanted {
            let mut finalizers = self.finalizers().to_vec();
            finalizers.retain(|finalizer| finalizer.as_str() != present);
            finalizers.extend(wanted.map(Value::from));
            self.set("finalizers", finalizers);
        }
    }

    fn stamp(&mut self, uid: &Uid, version: &Version) {
        self.set("uid", uid.to_string());
        self.set("resourceVersion", version.to_string());
    }
}

pub(in crate::backend) fn decode<K: DeserializeOwned>(
    key: &Key,
    object: &Stored<Document>,
) -> Item<K> {
    K::deserialize(&*object.body.0).map_err(|error| {
        let (uid, version) = (object.uid.clone(), object.version.clone());
        Box::new(Undecodable::new(
            key.clone(),
            uid,
            version,
            error.to_string(),
        ))
    })
}

/// Makes these fields of `json` as they are in `from`, present or not.
fn copy(json: &mut Value, from: &Value, fields: &[&str]) {
    let Some(json) = json.as_object_mut() else {
        return;
    };
    for &field in fields {
        match from.get(field) {
            Some(value) => json.insert(field.to_owned(), value.clone()),
            None => json.remove(field),
        };
    }
}

/// Applies a JSON merge patch (RFC 7386).
pub fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        return target.clone_from(patch);
    };
    let mut fields = match target.take() {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    for (name, change) in changes {
        if change.is_null() {
            fields.remove(name);
        } else {
            merge(fields.entry(name).or_insert(Value::Null), change);
        }
    }
    *target = Value::Object(fields);
}
