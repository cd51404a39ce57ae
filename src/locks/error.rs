use std::time::Duration;

use crate::backend;

/// Why a lock was not taken, or why something was not done under it.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request failed. After a write, [`backend::Error::failure`] says whether it may yet land.
    #[error(transparent)]
    Backend(#[from] backend::Error),
    /// The deadline passed before the lock was taken.
    #[error("the lock {name:?} was not taken within {deadline:?}: {}", cause(.last_error))]
    #[non_exhaustive]
    TimedOut {
        /// The name of the lock.
        name: String,
        /// How long the caller was willing to wait.
        deadline: Duration,
        /// The failure of the last request, or `None` if it did not fail.
        last_error: Option<backend::Error>,
    },
    /// The lock was broken, or its lease ended. A write that fails so has not landed, and never will.
    #[error("the lock was lost")]
    Lost,
    /// An earlier write of this guard may still land. Unlock, lock again, and read what happened.
    #[error("an earlier write under this lock has an unknown outcome: unlock, and lock again")]
    InDoubt,
    /// A key given to [`Batch::create`](super::Batch::create) exists, so nothing was written.
    #[error("a key that was to be created exists")]
    Exists,
    /// The name of a lock or a key was refused, and nothing was sent.
    #[error("{name:?} {problem}")]
    #[non_exhaustive]
    BadName {
        /// The name or the key.
        name: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The handle was shut down.
    #[error("it was shut down")]
    ShutDown,
}

fn cause(last_error: &Option<backend::Error>) -> String {
    let no_failure = || "it is held, or the store has not answered".to_owned();
    last_error
        .as_ref()
        .map_or_else(no_failure, ToString::to_string)
}
