//! Crossplane's annotations and policies.

use serde::Deserialize;
use serde_json::Value;

use super::Rights;
use crate::Object;
use crate::backend::Patch;
use crate::create::Policy;
use crate::machine::Time;

pub(super) const FINALIZER: &str = "finalizer.managedresource.crossplane.io";
pub(super) const EXTERNAL_NAME: &str = "crossplane.io/external-name";
pub(super) const PENDING: &str = "crossplane.io/external-create-pending";
pub(super) const SUCCEEDED: &str = "crossplane.io/external-create-succeeded";
pub(super) const FAILED: &str = "crossplane.io/external-create-failed";
pub(super) const PAUSED: &str = "crossplane.io/paused";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    deletion_policy: Option<Deletion>,
    management_policies: Option<Vec<Action>>,
}

#[derive(Deserialize, Eq, PartialEq)]
enum Deletion {
    Delete,
    Orphan,
}

#[derive(Deserialize, Eq, PartialEq)]
enum Action {
    #[serde(rename = "*")]
    All,
    Observe,
    Create,
    Update,
    LateInitialize,
    Delete,
}

/// What the policies in an object's spec allow.
pub fn rights(object: &Value) -> Result<Rights, String> {
    let spec = Option::<Spec>::deserialize(&object["spec"])
        .map_err(|error| format!("its deletionPolicy or managementPolicies is invalid: {error}"))?
        .unwrap_or_default();
    let actions = spec.management_policies.unwrap_or(vec![Action::All]);
    let all = actions.contains(&Action::All);
    // An explicit Delete among the management policies overrides the deletion policy.
    let deletes = actions.contains(&Action::Delete)
        || (all && spec.deletion_policy != Some(Deletion::Orphan));
    let policy = match deletes {
        true => Policy::Manage,
        false if actions == [Action::Observe] => Policy::Observe,
        false => Policy::Orphan,
    };
    Ok(Rights {
        policy,
        create: all || actions.contains(&Action::Create),
        paused: actions.is_empty(),
    })
}

/// Crossplane gives an object its own name as the external name, before anything exists.
pub(super) fn is_named_by_default(object: &impl Object) -> bool {
    object.annotation(EXTERNAL_NAME) == Some(object.name())
        && object.annotation(SUCCEEDED).is_none()
}

/// Refuses an object on which Crossplane began a create whose outcome is unknown.
pub(super) fn check_outcome(object: &impl Object, named: bool) -> Result<(), String> {
    let Some(pending) = object.annotation(PENDING) else {
        return Ok(());
    };
    let time = |name| object.annotation(name)?.parse::<Time>().ok();
    let began = time(PENDING);
    // A failure within the same second may belong to the create before. A success cannot,
    // since Crossplane waits out its grace period before it creates again.
    let failed = time(FAILED) > began;
    let succeeded = named && time(SUCCEEDED) >= began;
    if began.is_some() && (failed || succeeded) {
        return Ok(());
    }
    Err(format!(
        "Crossplane began a create at {pending} and recorded no resource: look in the provider, \
         set {EXTERNAL_NAME} if there is one, and then remove {PENDING}"
    ))
}

/// Sets one of the three annotations that tell of a create, and removes any earlier outcome.
pub(super) fn note(patch: Patch, annotation: &str, time: Time) -> Patch {
    (patch.annotation(SUCCEEDED, None).annotation(FAILED, None))
        .annotation(annotation, Some(&time.whole_seconds().to_string()))
}
