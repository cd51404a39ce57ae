use crate::backend::{self, Undecodable};
use crate::{Panic, Version};

/// Why an informer cannot answer, or is falling behind.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A list or a watch failed. The informer keeps what it has, and tries again.
    #[error(transparent)]
    Backend(#[from] backend::Error),
    /// An object exists, but the decoder, the transform or an index function failed on it.
    #[error(transparent)]
    Undecodable(Box<Undecodable>),
    /// A callback panicked.
    #[error(transparent)]
    Panicked(#[from] Panic),
    /// The first list is not whole yet.
    #[error("the informer has not synced yet")]
    NotSynced,
    /// The builder was given no index of this name.
    #[error("the informer has no index named {0:?}")]
    UnknownIndex(String),
    /// The version is empty, or the server's versions are opaque.
    #[error("cannot wait for version {0:?}: it has no order among the server's versions")]
    UnorderedVersion(Version),
    /// The informer has stopped.
    #[error("the informer was shut down")]
    ShutDown,
}
