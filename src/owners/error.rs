use crate::{ConfigError, Panic, backend};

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
    /// [`Graph::read`](super::Graph::read) was given a bad setting.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A callback panicked.
    #[error(transparent)]
    Panicked(#[from] Panic),
    /// The collector has stopped.
    #[error("the collector has shut down")]
    ShutDown,
}
