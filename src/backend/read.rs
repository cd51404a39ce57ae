//! Listing and watching.

use std::pin::Pin;
use std::time::Duration;

use futures_util::Stream;

use super::Error;
use crate::{Clock, Key, Object, Uid, Version};

/// A collection of objects of one kind that can be listed and watched.
pub trait Source: Clone + Send + Sync + 'static {
    /// The type of its objects.
    type Object: Object;

    /// Names the collection in logs, errors and metrics, such as `v1/ConfigMap`.
    fn describe(&self) -> String;

    /// One page of a consistent list. The first page reflects every write that finished before it
    /// was asked for, and the later ones show that same moment.
    fn list(
        &self,
        request: ListRequest,
    ) -> impl Future<Output = Result<Page<Self::Object>, Error>> + Send;

    /// As [`list`](Self::list), with the decoding left until the caller can say what it holds.
    #[doc(hidden)]
    fn list_lazily(
        &self,
        request: ListRequest,
    ) -> impl Future<Output = Result<LazyPage<Self::Object>, Error>> + Send {
        async {
            let page = self.list(request).await?;
            let decode: LazyPage<_> = Box::new(|_| Ok(page));
            Ok(decode)
        }
    }

    /// Opens a watch. An error, from the call or from the stream, ends it.
    fn watch(
        &self,
        request: WatchRequest,
    ) -> impl Future<Output = Result<Watch<Self::Object>, Error>> + Send;

    /// The namespace that lists are limited to, and that creates default to.
    fn only_namespace(&self) -> Option<&str> {
        None
    }

    /// The clock of the world that the collection lives in.
    fn clock(&self) -> Clock {
        Clock::system()
    }
}

/// A list in one reply may take this many times as long as a page.
pub(crate) const UNPAGED_PATIENCE: u32 = 10;

/// Asks for one page of a list.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct ListRequest {
    /// The most objects to return, or zero for all.
    pub limit: u32,
    /// Where the previous page ended, or `None` for the first page.
    pub after: Option<ContinueToken>,
}

impl ListRequest {
    /// Asks for at most `limit` objects, after the page that gave the token.
    pub fn new(limit: u32, after: Option<ContinueToken>) -> Self {
        Self { limit, after }
    }
}

/// Marks the end of a page. It means something only to the server that issued it.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct ContinueToken(String);

impl ContinueToken {
    /// Wraps a server's token.
    pub fn new(token: impl Into<String>) -> Self {
        Self(token.into())
    }

    /// The server's token.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// One page of a list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page<K> {
    /// The objects. A page that is not the last may be empty.
    pub items: Vec<Item<K>>,
    /// The version of the list as a whole, from which a watch resumes.
    pub version: Version,
    /// Asks for the next page, or `None` on the last.
    pub next: Option<ContinueToken>,
}

impl<K> Page<K> {
    /// A page of the list at `version`.
    pub fn new(items: Vec<Item<K>>, version: Version, next: Option<ContinueToken>) -> Self {
        Self {
            items,
            version,
            next,
        }
    }
}

/// Decodes a page, and may leave out the items of which [`IsHeld`] says so.
pub type LazyPage<K> = Box<dyn FnOnce(Option<IsHeld<'_>>) -> Result<Page<K>, Error> + Send>;

/// Whether the caller has this state of an object already.
pub type IsHeld<'a> = &'a mut dyn FnMut(&Sighting<'_>) -> bool;

/// Which state of which object an item is, before it is decoded.
#[derive(Debug)]
pub struct Sighting<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
    pub(crate) uid: Uid,
    pub(crate) version: Version,
}

/// An object from a list or a watch. One that cannot be decoded still exists.
pub type Item<K> = Result<K, Box<Undecodable>>;

/// An object that exists, but does not fit its Rust type.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{key} cannot be decoded: {cause}")]
#[non_exhaustive]
pub struct Undecodable {
    /// Where it lives.
    pub key: Key,
    /// Its UID.
    pub uid: Uid,
    /// Its version.
    pub version: Version,
    /// What the decoder said.
    pub cause: String,
}

impl Undecodable {
    /// Reports the object, with what the decoder said.
    pub fn new(key: Key, uid: Uid, version: Version, cause: impl Into<String>) -> Self {
        Self {
            key,
            uid,
            version,
            cause: cause.into(),
        }
    }
}

impl From<Box<Undecodable>> for Error {
    fn from(object: Box<Undecodable>) -> Self {
        Self::new(super::ErrorKind::Undecodable, object.to_string())
    }
}

/// Asks for a watch.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct WatchRequest {
    /// Send the changes after this version. `None` asks for a streaming list: every object, then
    /// [`WatchEvent::ListEnd`], then the changes. A server that has no streaming lists fails with
    /// [`ErrorKind::Invalid`](super::ErrorKind::Invalid).
    pub after: Option<Version>,
    /// When the server should end the stream. The caller needs a deadline of its own too.
    pub timeout: Duration,
}

impl WatchRequest {
    /// Asks for the changes after a version, or with `None` for a streaming list.
    pub fn new(after: Option<Version>, timeout: Duration) -> Self {
        Self { after, timeout }
    }
}

/// The events of one watch.
pub type Watch<K> = Pin<Box<dyn Stream<Item = Result<WatchEvent<K>, Error>> + Send>>;

/// What a watch reports.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum WatchEvent<K> {
    /// The object was added or changed, or entered the selector.
    Applied(Item<K>),
    /// The object was deleted, or left the selector. This is its last state, at the version of
    /// the deletion.
    Deleted(Item<K>),
    /// Nothing else changed up to this version.
    Bookmark(Version),
    /// A streaming list is whole, as of this version.
    ListEnd(Version),
}
