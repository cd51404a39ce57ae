use crate::{Panic, backend};

/// What kept a collector from doing something.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request failed.
    #[error(transparent)]
    Backend(#[from] backend::Error),
    /// An object exists, but its metadata cannot be read.
    #[error(transparent)]
    Undecodable(Box<backend::Undecodable>),
    /// A callback panicked.
    #[error(transparent)]
    Panicked(#[from] Panic),
    /// The collector has stopped.
    #[error("the collector has shut down")]
    ShutDown,
}
