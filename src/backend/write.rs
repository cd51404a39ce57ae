//! Reading and writing single objects.

use serde_json::{Value, json};

use super::{Error, ErrorKind, Source};
use crate::machine::Visit;
use crate::{Key, Object, OwnerReference, Uid, Version};

/// A collection whose objects can be read consistently, and written.
///
/// Each call sends its request at most once. An implementation that retries must report a failure
/// after an unanswered send as [`ErrorKind::Unknown`].
pub trait Api: Source {
    /// Reads an object from the server, never from a cache, whatever the collection's selectors.
    /// `None` means that the kind is served and the object does not exist.
    fn get(&self, key: &Key) -> impl Future<Output = Result<Option<Self::Object>, Error>> + Send;

    /// Creates an object, and returns it as stored.
    fn create(
        &self,
        object: &Self::Object,
    ) -> impl Future<Output = Result<Self::Object, Error>> + Send;

    /// Changes the fields that `patch` names and keeps all others, known to the Rust type or not.
    /// A patch that changes nothing keeps the version.
    fn patch(
        &self,
        key: &Key,
        preconditions: &Preconditions,
        patch: &Patch,
    ) -> impl Future<Output = Result<Self::Object, Error>> + Send;

    /// Deletes an object. One with finalizers stays, marked as deleting, until they are removed.
    fn delete(
        &self,
        key: &Key,
        preconditions: &Preconditions,
        propagation: Propagation,
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// An object as JSON, where this collection can tell. `create` reads Crossplane's policies
    /// from it.
    fn to_json(&self, object: &Self::Object) -> Option<Value> {
        let _ = object;
        None
    }

    /// Like [`get`](Self::get), with the fields that the Rust type lacks. `create` reads
    /// Crossplane's policies from it before it deletes a resource.
    fn get_json(&self, key: &Key) -> impl Future<Output = Result<Option<Value>, Error>> + Send {
        let problem = format!(
            "Crossplane's policies on {key} cannot be read: implement `Api::get_json`, or give the builder a policy"
        );
        std::future::ready(Err(Error::new(ErrorKind::Invalid, problem)))
    }
}

/// What must be true of an object for a write to land. The default is unconditional.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
#[non_exhaustive]
pub struct Preconditions {
    /// The object must have this UID.
    pub uid: Option<Uid>,
    /// The object must be at this version.
    pub version: Option<Version>,
}

impl Preconditions {
    /// The object must have this UID, and be at this version.
    pub fn new(uid: Uid, version: Version) -> Self {
        Self {
            uid: Some(uid),
            version: Some(version),
        }
    }

    /// The object must be just as it was read.
    pub fn unchanged(object: &impl Object) -> Self {
        Self::new(object.uid(), object.version())
    }

    /// The object must have this UID, at any version.
    pub fn uid(uid: Uid) -> Self {
        Self {
            uid: Some(uid),
            version: None,
        }
    }

    /// Kubernetes reads an empty UID or version as no condition at all, so refuse to send one.
    pub(crate) fn validate(&self, key: &Key) -> Result<(), Error> {
        if self.uid.as_ref().is_some_and(Uid::is_empty)
            || self.version.as_ref().is_some_and(Version::is_empty)
        {
            let message = format!("a write to {key} is conditional on an empty UID or version");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(())
    }
}

/// What happens to the dependents of a deleted object.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Propagation {
    /// What the object's own finalizers ask for, and otherwise the kind's default.
    #[default]
    Unspecified,
    /// The owner goes first. If its only finalizer is `orphan` or `foregroundDeletion`, the server
    /// answers a version precondition with a conflict, even at the right version.
    Background,
    /// The owner waits for the dependents that block it.
    Foreground,
    /// The dependents stay, and lose their reference.
    Orphan,
}

/// A JSON merge patch (RFC 7386).
///
/// A list is replaced whole, so set finalizers and owners under a version precondition.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Patch {
    document: Value,
    status: bool,
}

impl Default for Patch {
    fn default() -> Self {
        Self::merge(json!({}))
    }
}

impl Patch {
    /// A patch of any fields. `null` removes one.
    pub fn merge(document: Value) -> Self {
        Self {
            document,
            status: false,
        }
    }

    /// A patch of `status`, through the status subresource.
    pub fn status(status: Value) -> Self {
        Self {
            document: json!({ "status": status }),
            status: true,
        }
    }

    /// Sets an annotation, or with `None` removes it.
    #[must_use]
    pub fn annotation(self, name: &str, value: Option<&str>) -> Self {
        self.set(&["metadata", "annotations", name], json!(value))
    }

    /// Sets a label, or with `None` removes it.
    #[must_use]
    pub fn label(self, name: &str, value: Option<&str>) -> Self {
        self.set(&["metadata", "labels", name], json!(value))
    }

    /// Replaces the finalizers.
    #[must_use]
    pub fn finalizers(self, finalizers: &[String]) -> Self {
        self.set(&["metadata", "finalizers"], json!(finalizers))
    }

    /// Replaces the owner references.
    #[must_use]
    pub fn owners(self, owners: &[OwnerReference]) -> Self {
        self.set(&["metadata", "ownerReferences"], json!(owners))
    }

    /// The merge patch itself.
    pub fn document(&self) -> &Value {
        &self.document
    }

    /// Whether it goes to the status subresource.
    pub fn is_status(&self) -> bool {
        self.status
    }

    /// Refuses a patch that would replace the whole object, or its whole metadata.
    pub(crate) fn validate(&self, key: &Key) -> Result<(), Error> {
        if self.document.is_object() && self.document.get("metadata").is_none_or(Value::is_object) {
            return Ok(());
        }
        let message = format!("a patch of {key}, and its metadata, must be JSON objects");
        Err(Error::new(ErrorKind::Invalid, message))
    }

    pub(crate) fn set(mut self, path: &[&str], value: Value) -> Self {
        let mut place = &mut self.document;
        for field in path {
            if !place.is_object() {
                *place = json!({});
            }
            place = &mut place[field];
        }
        *place = value;
        self
    }
}
