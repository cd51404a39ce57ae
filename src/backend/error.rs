use std::time::Duration;

use crate::machine::Failure;

/// A request that a backend did not, or may not have, carried out.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    retry_after: Option<Duration>,
}

/// The cause of an [`Error`], as far as a protocol acts on it.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The kind is served, and the object does not exist.
    NotFound,
    /// An object of that name exists.
    AlreadyExists,
    /// A precondition does not hold.
    Conflict,
    /// The version or the continue token has been compacted away (410).
    Expired,
    /// The version is ahead of the server, as after a restore of etcd.
    VersionTooLarge,
    /// The caller is not authenticated, or not allowed (401, 403).
    Forbidden,
    /// The server does not serve the kind, as when a CRD is missing.
    NotServed,
    /// The request is malformed, or asks for something that the server does not offer.
    Invalid,
    /// The server refused the request or was not reached: the request had no effect.
    Unavailable,
    /// The server answered, but with an object that cannot be decoded. A write has landed.
    Undecodable,
    /// There is no definite answer. A write may have landed, or may land later.
    Unknown,
}

impl Error {
    /// An error whose `message` names the request and the cause.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_after: None,
        }
    }

    /// Adds the server's `Retry-After`.
    #[must_use]
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.retry_after = Some(delay);
        self
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// How long the server asked the caller to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether the request certainly had no effect.
    pub fn failure(&self) -> Failure {
        match self.kind {
            ErrorKind::Unknown | ErrorKind::Undecodable => Failure::Unknown,
            _ => Failure::Rejected,
        }
    }

    /// Gives a request a deadline, past which its outcome is unknown.
    pub(crate) async fn within<T>(
        limit: Duration,
        request: impl Future<Output = Result<T, Self>>,
    ) -> Result<T, Self> {
        let late = |_| Self::new(ErrorKind::Unknown, format!("no reply within {limit:?}"));
        tokio::time::timeout(limit, request).await.map_err(late)?
    }
}
