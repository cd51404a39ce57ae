//! The formats of a request's body, and the three kinds of patch that are not an apply.

use serde_json::Value;
use tenure::backend::server;

use super::catalog::{Id, Resource};
use super::request::{Request, Verb};
use super::state::LARGEST_BODY;
use super::status::{Problem, Result, encode};
use super::strategic;

const MERGE: &str = "application/merge-patch+json";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";
/// A real server's limit.
const MOST_OPERATIONS: usize = 10_000;

/// Kubernetes reads YAML 1.1, in which a file mode such as `0644` is octal.
pub(super) fn yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! { legacy_octal_numbers: true }
}

pub(super) fn parse(resource: &Resource, request: &Request) -> Result<Value> {
    let json = || serde_json::from_slice(&request.body).map_err(Problem::bad_request);
    let yaml = || {
        serde_saphyr::from_slice_with_options(&request.body, yaml_options())
            .map_err(Problem::bad_request)
    };
    match (request.verb, &*request.content_type) {
        // JSON is YAML, and far quicker to read as JSON.
        (Verb::Apply, _) => json().or_else(|_| yaml()),
        (Verb::Patch, MERGE | JSON_PATCH) => json(),
        (Verb::Patch, STRATEGIC) if resource.builtin_kind().is_some() => json(),
        (Verb::Create | Verb::Update, "" | "application/json") => json(),
        (Verb::Create | Verb::Update, "application/yaml") => yaml(),
        (_, other) if other.contains("protobuf") => {
            Err(Problem::Unsupported("protobuf is not read".to_owned()))
        }
        (_, other) => {
            let message = format!("the body of the request was in an unknown format: {other}");
            Err(Problem::new(415, "UnsupportedMediaType", message))
        }
    }
}

pub(super) fn patched(
    resource: &Resource,
    id: &Id,
    mut object: Value,
    request: &Request,
    patch: &Value,
) -> Result<Value> {
    match &*request.content_type {
        JSON_PATCH => {
            let operations = serde::Deserialize::deserialize(patch);
            let json_patch::Patch(operations) = operations.map_err(Problem::bad_request)?;
            if operations.len() > MOST_OPERATIONS {
                let message = format!("a JSON patch may have at most {MOST_OPERATIONS} operations");
                return Err(Problem::new(413, "RequestEntityTooLarge", message));
            }
            let mut copied = 0;
            for operation in operations {
                if let json_patch::PatchOperation::Copy(copy) = &operation {
                    copied += (object.pointer(copy.from.as_str())).map_or(0, |it| encode(it).len());
                }
                if copied > LARGEST_BODY {
                    let cause = format!("a JSON patch may copy at most {LARGEST_BODY} bytes");
                    return Err(Problem::invalid(id, cause));
                }
                json_operation(&mut object, operation).map_err(|it| Problem::invalid(id, it))?;
            }
        }
        _ if !patch.is_object() => return Err(Problem::bad_request("a patch must be an object")),
        MERGE => server::merge(&mut object, patch),
        _ => strategic::merge(resource.schema(), &mut object, patch)
            .map_err(|problem| Problem::new(500, "", problem))?,
    }
    Ok(object)
}

/// Unlike RFC 6902, a real server takes an absent member of an object for null.
fn json_operation(
    object: &mut Value,
    operation: json_patch::PatchOperation,
) -> Result<(), json_patch::PatchError> {
    use json_patch::PatchOperation::{Add, Replace, Test};
    let is_absent_member = |path: &json_patch::jsonptr::Pointer| {
        let parent = path.parent().and_then(|it| object.pointer(it.as_str()));
        parent.is_some_and(Value::is_object) && object.pointer(path.as_str()).is_none()
    };
    let operation = match operation {
        Test(test) if test.value.is_null() && is_absent_member(&test.path) => return Ok(()),
        Replace(json_patch::ReplaceOperation { path, value }) if is_absent_member(&path) => {
            Add(json_patch::AddOperation { path, value })
        }
        other => other,
    };
    json_patch::patch_unsafe(object, &[operation])
}
