use crate::backend::{self, ErrorKind, Undecodable};
use crate::{Key, Panic};

/// Why an acquire, a round or one object's write failed.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request failed.
    #[error(transparent)]
    Backend(#[from] backend::Error),
    /// A listed object or reference does not fit its Rust type.
    #[error("{collection} {item}")]
    #[non_exhaustive]
    Undecodable {
        /// Where it was listed, such as `v1/ConfigMap`.
        collection: String,
        /// Which it is, and what the decoder said.
        item: Box<Undecodable>,
    },
    /// No object or reference can be made for the key.
    #[error("{key} cannot be acquired: {cause}")]
    #[non_exhaustive]
    Unusable {
        /// The key that was asked for.
        key: Key,
        /// What is wrong with it, or with what a template made of it.
        cause: String,
    },
    /// A callback panicked.
    #[error(transparent)]
    Panicked(#[from] Panic),
    /// The holder or the collector was shut down.
    #[error("shut down")]
    ShutDown,
}

impl Error {
    pub(super) fn unusable(key: &Key, cause: impl ToString) -> Self {
        Self::Unusable {
            key: key.clone(),
            cause: cause.to_string(),
        }
    }

    pub(super) fn backend_kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Backend(error) => Some(error.kind()),
            _ => None,
        }
    }

    /// Whether trying again can help without anyone mending anything.
    pub(super) fn is_transient(&self) -> bool {
        use ErrorKind::{Expired, Unavailable, Unknown, VersionTooLarge};
        matches!(
            self.backend_kind(),
            Some(Expired | Unavailable | Unknown | VersionTooLarge)
        )
    }

    pub(super) fn retry_after(&self) -> std::time::Duration {
        match self {
            Self::Backend(error) => error.retry_after().unwrap_or_default(),
            _ => std::time::Duration::ZERO,
        }
    }
}
