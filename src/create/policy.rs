//! The choices that the machines obey.

use serde::{Deserialize, Serialize};

/// What a controller may do to an object's resource.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Policy {
    /// Create it, and delete it with the object.
    #[default]
    Manage,
    /// Create it, and retain it when the object is deleted. Set this before deleting the object: a
    /// later change stops further deletes, but cannot recall one that was sent.
    Orphan,
    /// Only read the resource that the external name gives. If the object was managed before, its
    /// resource is retained.
    Observe,
}

/// What happens when a recorded resource has been removed from outside.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnMissing {
    /// Halt until it shows again or a person confirms that it is gone.
    #[default]
    Halt,
    /// Create another, once reads have missed it for a whole grace period. For one that was never
    /// ready the wait is ten times as long and doubles each time, and after three it halts.
    Recreate,
}

/// What happens when the provider says that a resource has failed.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnFailed {
    /// Halt until it recovers or a person removes it.
    #[default]
    Halt,
    /// Delete it and create another, up to three times in a row. One that may ever have been ready
    /// halts instead, and without tags nothing can tell that an existing one never was.
    Replace,
}

/// How tags are spelled. Choose it before the first resource is made: the sweep, and an object that
/// was replaced, see only the tags of the current style.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TagStyle {
    /// Names such as `tenure.dev/uid`, and values as they are. AWS accepts these.
    #[default]
    Kubernetes,
    /// Names such as `tenure-uid`, and values of at most 63 lower-case letters, digits, `-` and `_`.
    /// AWS, Azure and GCP all accept these, for an object's name of any length.
    Portable,
}
