use serde::Serialize;
use serde_json::Value;

use super::{Error, ErrorKind, Kind};
use crate::{Key, Object};

/// An object that is about to be created, as the server expects it.
#[derive(Debug)]
pub(crate) struct Draft {
    /// With `metadata.generateName`, its name is only the prefix.
    pub(crate) key: Key,
    /// An object, whose `metadata` is an object.
    pub(crate) json: Value,
}

impl Draft {
    pub(crate) fn new<K: Object + Serialize>(
        kind: &Kind,
        default_namespace: Option<&str>,
        object: &K,
    ) -> Result<Self, Error> {
        let invalid = |problem: &str| {
            let message = format!("cannot create {kind} {}: {problem}", object.key());
            Error::new(ErrorKind::Invalid, message)
        };
        let mut json = serde_json::to_value(object).map_err(|error| invalid(&error.to_string()))?;
        if !json["metadata"].is_object() {
            return Err(invalid("it has no metadata"));
        }
        if !object.version().is_empty() {
            return Err(invalid("it already has a resourceVersion"));
        }
        let name = match object.name() {
            "" => json["metadata"]["generateName"].as_str().unwrap_or(""),
            name => name,
        };
        let namespace = object.namespace().filter(|text| !text.is_empty());
        let key = Key::new(namespace.or(default_namespace), name);
        kind.validate(&key)?;
        json["apiVersion"] = kind.api_version().into();
        json["kind"] = kind.name().into();
        if let Some(namespace) = key.namespace() {
            json["metadata"]["namespace"] = namespace.into();
        }
        Ok(Self { key, json })
    }
}
