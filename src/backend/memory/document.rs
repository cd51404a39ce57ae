//! An object's JSON, and what the server does to it.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::selector;
use crate::backend::draft::Draft;
use crate::backend::server::{Body, Stored};
use crate::backend::{Item, Kind, Patch, Propagation, Undecodable};
use crate::machine::Time;
use crate::{Key, Metadata, Object, Uid, Version};

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";
const SET_BY_SERVER: [&str; 4] = [
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "deletionTimestamp",
];

/// A JSON object whose `metadata` is well formed.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
#[doc(hidden)]
pub struct Document(Arc<Value>);

impl Document {
    /// What a create of `object` would store, or `None` if it is invalid.
    pub fn drafted(kind: &Kind, object: &(impl Object + Serialize), now: Time) -> Option<Self> {
        Self::new(Draft::new(kind, None, object).ok()?.json, now).ok()
    }

    pub fn value(&self) -> &Value {
        &self.0
    }

    pub(super) fn new(mut json: Value, now: Time) -> Result<Self, String> {
        copy_server_fields(&mut json, &Value::Null);
        json["metadata"]["creationTimestamp"] = now.whole_seconds().to_string().into();
        Self::checked(json)
    }

    pub fn patched(&self, patch: &Patch) -> Result<Self, String> {
        let mut json = Value::clone(&self.0);
        if patch.is_status() {
            let status = patch.document()["status"].clone();
            merge(&mut json, &Value::from_iter([("status", status)]));
        } else {
            merge(&mut json, patch.document());
        }
        for field in [
            "/apiVersion",
            "/kind",
            "/metadata/name",
            "/metadata/namespace",
        ] {
            if json.pointer(field) != self.0.pointer(field) {
                return Err(format!("{field} cannot be changed"));
            }
        }
        copy_server_fields(&mut json, &self.0["metadata"]);
        Self::checked(json)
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
            selector::check_name(name)?;
        }
        for value in metadata.labels.values() {
            selector::check_value(value)?;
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
        if self.has_finalizers() && self.0["metadata"]["deletionTimestamp"].is_null() {
            self.set("deletionTimestamp", now.whole_seconds().to_string());
        }
    }

    fn finalizers(&self) -> &[Value] {
        let list = self.0["metadata"]["finalizers"].as_array();
        list.map_or(&[], Vec::as_slice)
    }

    fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer == name)
    }

    fn set(&mut self, field: &str, value: impl Into<Value>) {
        Arc::make_mut(&mut self.0)["metadata"][field] = value.into();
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

pub(super) fn decode<K: DeserializeOwned>(key: &Key, object: &Stored<Document>) -> Item<K> {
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

fn copy_server_fields(json: &mut Value, from: &Value) {
    let Some(metadata) = json["metadata"].as_object_mut() else {
        return;
    };
    for field in SET_BY_SERVER {
        match from.get(field) {
            Some(value) => metadata.insert(field.to_owned(), value.clone()),
            None => metadata.remove(field),
        };
    }
}

/// RFC 7386.
fn merge(target: &mut Value, patch: &Value) {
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
