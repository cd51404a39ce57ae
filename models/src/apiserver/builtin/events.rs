//! Events, which two groups show under different field names.

use serde_json::Value;

use crate::apiserver::json::Json;

pub(in crate::apiserver) const API_VERSION: &str = "events.k8s.io/v1";

/// Each field's name in the core group, and in `events.k8s.io`.
const NAMES: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("source", "deprecatedSource"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
    ("count", "deprecatedCount"),
];

/// Renames the fields of an event that goes from one of its API versions to the other.
pub(in crate::apiserver) fn convert(object: &mut Value, api_version: &str) {
    let leaves_core = api_version == API_VERSION;
    if leaves_core || object["apiVersion"] == API_VERSION {
        for (core, other) in NAMES {
            let (from, to) = if leaves_core {
                (core, other)
            } else {
                (other, core)
            };
            if let Some(value) = object.cut(from) {
                object.put(to, value);
            }
        }
    }
}
