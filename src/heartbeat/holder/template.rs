//! Makes what a holder creates from the user's templates.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::backend::Patch;
use crate::heartbeat::Error;
use crate::{Key, Panic};

pub(super) type Template<T> = Box<dyn Fn(&Key) -> T + Send + Sync>;

/// What `template` makes for the key that is `held`, ready to be created under `key`.
pub(super) fn fill<T: Serialize + DeserializeOwned>(
    callback: &'static str,
    template: &Template<T>,
    held: &Key,
    key: &Key,
    added: &Patch,
) -> Result<T, Error> {
    let made = Panic::catch(callback, || template(held))?;
    let stamp = || {
        let mut document: Map<String, Value> = serde_json::from_value(serde_json::to_value(made)?)?;
        let metadata = document.entry("metadata").or_insert(Value::Null);
        add(
            metadata,
            &json!({"name": key.name(), "namespace": key.namespace()}),
        );
        if let Some(added) = added.document().get("metadata") {
            add(metadata, added);
        }
        if let Value::Object(fields) = metadata {
            fields
                .retain(|field, _| !["uid", "resourceVersion", "generateName"].contains(&&**field));
        }
        serde_json::from_value(Value::Object(document))
    };
    stamp().map_err(|cause| Error::unusable(held, cause))
}

/// Merges maps by key, and the one list, that of the owners, by UID.
fn add(place: &mut Value, added: &Value) {
    match (place, added) {
        (Value::Object(fields), Value::Object(added)) => {
            for (name, value) in added {
                add(fields.entry(name).or_insert(Value::Null), value);
            }
        }
        (Value::Array(owners), Value::Array(added)) => {
            owners.retain(|owner| added.iter().all(|new| new["uid"] != owner["uid"]));
            owners.extend(added.iter().cloned());
        }
        (place, added) => *place = added.clone(),
    }
}
