//! What a provider offers, and what it shows of a resource.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What a provider offers for finding out what became of a create. Claim all that are true.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Abilities {
    /// See [`with_token`](Self::with_token).
    pub token: bool,
    /// See [`with_name`](Self::with_name).
    pub name: bool,
    /// See [`with_tags`](Self::with_tags).
    pub tags: bool,
}

impl Abilities {
    /// Nothing. After an unknown outcome the object halts until a person has looked.
    pub const NONE: Self = Self {
        token: false,
        name: false,
        tags: false,
    };

    /// A create that repeats a [token](super::Request::token) makes nothing and returns the first ID, even
    /// after that resource was deleted.
    #[must_use]
    pub const fn with_token(self) -> Self {
        Self {
            token: true,
            ..self
        }
    }

    /// The resource's ID is the [name](super::Request::name) that the caller picks, and a create under a
    /// name in use makes nothing.
    #[must_use]
    pub const fn with_name(self) -> Self {
        Self { name: true, ..self }
    }

    /// The very call that creates a resource gives it the [tags](super::Request::tags), and resources can
    /// be listed by tag.
    #[must_use]
    pub const fn with_tags(self) -> Self {
        Self { tags: true, ..self }
    }

    pub(super) fn shared_with(self, other: Self) -> Self {
        Self {
            token: self.token && other.token,
            name: self.name && other.name,
            tags: self.tags && other.tags,
        }
    }
}

/// A resource's tags, by name.
pub type Tags = BTreeMap<String, String>;

/// A resource that a read showed.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Found<R> {
    /// Its ID.
    pub id: ExternalId,
    /// Its tags, which are empty for a provider that has none.
    pub tags: Tags,
    /// Whatever else the caller wants to know.
    pub resource: R,
    /// Whether it can be used.
    pub phase: Phase,
}

/// What a provider says of a resource that exists.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum Phase {
    /// It is being made or changed, and cannot be used yet.
    Pending,
    /// It can be used.
    #[default]
    Ready,
    /// It will not become ready by itself, for this reason.
    Failed(String),
    /// It is on its way out, so Delete need not be sent again.
    Deleting,
}

impl<R> Found<R> {
    /// A resource with its tags.
    pub fn new(id: impl Into<ExternalId>, tags: Tags, resource: R) -> Self {
        Self {
            id: id.into(),
            tags,
            resource,
            phase: Phase::Ready,
        }
    }

    /// Says that the resource is in this phase. The default is [`Phase::Ready`].
    #[must_use]
    pub fn with_phase(self, phase: Phase) -> Self {
        Self { phase, ..self }
    }

    pub(super) fn has(&self, tags: &Tags) -> bool {
        (tags.iter()).all(|(name, value)| self.tags.get(name) == Some(value))
    }
}

/// The provider's ID for a resource: its external name.
#[derive(Clone, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(transparent)]
pub struct ExternalId(Arc<str>);

impl ExternalId {
    /// The ID as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for ExternalId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl From<String> for ExternalId {
    fn from(id: String) -> Self {
        Self(id.into())
    }
}

impl fmt::Display for ExternalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for ExternalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
