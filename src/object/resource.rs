use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::{Key, Object, Uid, Version};
use crate::machine::Time;

/// An object that needs no Kubernetes client: metadata beside the fields of `T`.
///
/// `Resource<()>` is an object's metadata alone.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Resource<T = ()> {
    /// The object's `metadata`.
    pub metadata: Metadata,
    /// Its other top-level fields, such as `spec`: a struct, a map or `()`.
    #[serde(flatten)]
    pub body: T,
}

impl<T> Resource<T> {
    /// An object that is yet to be created.
    pub fn new(key: &Key, body: T) -> Self {
        let metadata = Metadata {
            name: key.name().to_owned(),
            namespace: key.namespace().map(str::to_owned),
            ..Metadata::default()
        };
        Self { metadata, body }
    }
}

/// The part of Kubernetes' `ObjectMeta` that lifecycles depend on.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metadata {
    /// Unique among the objects of one kind in one namespace.
    pub name: String,
    /// `None` at cluster scope.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Set by the server.
    #[serde(skip_serializing_if = "Uid::is_empty", deserialize_with = "or_empty")]
    pub uid: Uid,
    /// Set by the server.
    #[serde(
        skip_serializing_if = "Version::is_empty",
        deserialize_with = "or_empty"
    )]
    pub resource_version: Version,
    /// Set by the server when a delete has to wait for finalizers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<Time>,
    /// What selectors match.
    #[serde(
        skip_serializing_if = "BTreeMap::is_empty",
        deserialize_with = "or_empty"
    )]
    pub labels: BTreeMap<String, String>,
    /// Free text, by name.
    #[serde(
        skip_serializing_if = "BTreeMap::is_empty",
        deserialize_with = "or_empty"
    )]
    pub annotations: BTreeMap<String, String>,
    /// The object stays until all of these are removed.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_empty")]
    pub finalizers: Vec<String>,
    /// The object is garbage once all of these are gone.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_empty")]
    pub owner_references: Vec<OwnerReference>,
}

/// Go writes an empty map or list as `null`.
fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Names an object's owner, in the object's own namespace or at cluster scope.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct OwnerReference {
    /// The owner's group and version, such as `apps/v1`.
    pub api_version: String,
    /// The owner's kind.
    pub kind: String,
    /// The owner's name.
    pub name: String,
    /// The owner's UID.
    pub uid: Uid,
    /// Whether this owner manages the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    /// Whether the owner's foreground deletion waits for the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl OwnerReference {
    /// A reference that neither controls nor blocks.
    pub fn new(api_version: &str, kind: &str, name: &str, uid: Uid) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            name: name.to_owned(),
            uid,
            ..Self::default()
        }
    }

    /// Makes the owner's foreground deletion wait for the object.
    #[must_use]
    pub fn blocking(mut self) -> Self {
        self.block_owner_deletion = Some(true);
        self
    }
}

impl<T: Clone + Send + Sync + 'static> Object for Resource<T> {
    fn name(&self) -> &str {
        &self.metadata.name
    }

    fn namespace(&self) -> Option<&str> {
        self.metadata.namespace.as_deref()
    }

    fn uid(&self) -> Uid {
        self.metadata.uid.clone()
    }

    fn version(&self) -> Version {
        self.metadata.resource_version.clone()
    }

    fn label(&self, name: &str) -> Option<&str> {
        self.metadata.labels.get(name).map(String::as_str)
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata.annotations.get(name).map(String::as_str)
    }

    fn finalizers(&self) -> &[String] {
        &self.metadata.finalizers
    }

    fn owners(&self) -> Vec<OwnerReference> {
        self.metadata.owner_references.clone()
    }

    fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }
}
