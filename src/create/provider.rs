use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::ProviderError;

/// One kind of external resource.
///
/// **Each call sends its request at most once**, so turn the client's own retries off: a rejection
/// can hide an earlier send that landed. If you cannot, report every error of
/// [`create`](Self::create) as unknown, and claim only a token or a name.
///
/// Reads may lag, and may go back in time, for up to the grace period.
pub trait Provider: Send + Sync + 'static {
    /// What a create needs. With a token it is stored in an annotation until the resource is
    /// recorded, so refer to secrets by name.
    type Params: Clone + Serialize + DeserializeOwned + Send + Sync + 'static;
    /// What a read tells about a resource. [`State::Ready`](super::State::Ready) hands it back.
    type Resource: Send + 'static;

    /// What the provider offers, which decides [what is guaranteed](super#guarantees).
    fn abilities(&self) -> Abilities;

    /// Creates a resource with the request's token, name or tags, as claimed, and returns its ID.
    fn create(
        &self,
        request: Request<Self::Params>,
    ) -> impl Future<Output = Result<ExternalId, ProviderError>> + Send;

    /// Reads a resource. One that is being deleted still exists, and one that lingers in a final
    /// "deleted" state does not. `None` is only for the provider's own "not found".
    fn read(
        &self,
        id: &ExternalId,
    ) -> impl Future<Output = Result<Option<Found<Self::Resource>>, ProviderError>> + Send;

    /// Asks for a resource to be deleted. It may be asked again, and "not found" is `Ok`.
    fn delete(&self, id: &ExternalId) -> impl Future<Output = Result<(), ProviderError>> + Send;

    /// Every resource, from all pages, that has all of `tags`. Required with
    /// [`Abilities::with_tags`].
    fn list(
        &self,
        tags: &Tags,
    ) -> impl Future<Output = Result<Vec<Found<Self::Resource>>, ProviderError>> + Send {
        let _ = tags;
        async {
            Err(ProviderError::rejected(
                "`Provider::list` is not implemented",
            ))
        }
    }

    /// Removes the tags of these names from a resource. Required with [`Abilities::with_tags`].
    fn untag(
        &self,
        id: &ExternalId,
        names: &[&str],
    ) -> impl Future<Output = Result<(), ProviderError>> + Send {
        let _ = (id, names);
        async {
            Err(ProviderError::rejected(
                "`Provider::untag` is not implemented",
            ))
        }
    }
}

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

    /// A create that repeats a [token](Request::token) makes nothing and returns the first ID, even
    /// after that resource was deleted.
    #[must_use]
    pub const fn with_token(self) -> Self {
        Self {
            token: true,
            ..self
        }
    }

    /// The resource's ID is the [name](Request::name) that the caller picks, and a create under a
    /// name in use makes nothing.
    #[must_use]
    pub const fn with_name(self) -> Self {
        Self { name: true, ..self }
    }

    /// The very call that creates a resource gives it the [tags](Request::tags), and resources can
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

/// One send of Create. Every send of one attempt has the same token, name and tags.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request<P> {
    /// What to create.
    pub params: P,
    /// An idempotency token of 64 hexadecimal digits.
    pub token: String,
    /// A name of 30 characters: `tenure-` and lower-case hexadecimal digits.
    pub name: String,
    /// The tags that name the cluster, the object and the attempt.
    pub tags: Tags,
}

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
}

impl<R> Found<R> {
    /// A resource with its tags.
    pub fn new(id: impl Into<ExternalId>, tags: Tags, resource: R) -> Self {
        Self {
            id: id.into(),
            tags,
            resource,
        }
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
