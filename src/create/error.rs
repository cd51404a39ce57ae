use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::machine::reconcile::Input;
use crate::machine::Failure;
use crate::{Key, Object, Panic, backend};

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a reconcile or a sweep could not go on.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request to the API server failed.
    #[error(transparent)]
    Backend(#[from] backend::Error),
    /// A call to the provider failed.
    #[error("the provider's {call} failed: {error}")]
    #[non_exhaustive]
    Provider {
        /// The name of the [`Provider`](super::Provider)'s method.
        call: &'static str,
        /// What it returned.
        error: ProviderError,
    },
    /// The object's record, policy or parameters cannot be used. Nothing is created or deleted for the object until a
    /// person mends it.
    #[error("{key}: {problem}")]
    #[non_exhaustive]
    Record {
        /// The object.
        key: Key,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// The author's [`before_ready`](super::CreatorBuilder::before_ready) failed, so the resource is
    /// not yet reported ready.
    #[error("preparing the resource for use failed: {0}")]
    BeforeReady(ProviderError),
    /// The provider or a callback panicked.
    #[error(transparent)]
    Panicked(#[from] Panic),
    /// The handle was shut down.
    #[error("shut down")]
    ShutDown,
}

impl Error {
    /// One word in upper camel case, for a condition or an Event.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Backend(_) => "ApiServerFailed",
            Self::Provider { .. } if self.is_rejection() => "ProviderRefused",
            Self::Provider { .. } => "ProviderFailed",
            Self::Record { .. } => "InvalidObject",
            Self::BeforeReady(_) => "PreparationFailed",
            Self::Panicked(_) => "Panicked",
            Self::ShutDown => "ShutDown",
        }
    }

    pub(super) fn record(object: &impl Object, problem: String) -> Self {
        let key = object.key();
        Self::Record { key, problem }
    }

    pub(super) fn as_input<I, P>(&self) -> Input<I, P> {
        match (self.is_rejection(), self.retry_after()) {
            (true, None) => Input::Rejected,
            (true, Some(_)) => Input::Throttled,
            (false, _) => Input::Failed,
        }
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Backend(error) => error.retry_after(),
            Self::Provider { error, .. } => error.retry_after(),
            _ => None,
        }
    }

    pub(super) fn is_rejection(&self) -> bool {
        matches!(self, Self::Provider { error, .. } if error.failure() == Failure::Rejected)
    }
}

/// A failed call to a provider. Any error becomes one through `?`, and then counts as unknown.
#[derive(Clone, Debug)]
pub struct ProviderError {
    failure: Failure,
    cause: Arc<dyn std::error::Error + Send + Sync>,
    retry_after: Option<Duration>,
}

impl ProviderError {
    /// The request had no effect and never will, as with a bad parameter, a quota or throttling.
    pub fn rejected(cause: impl Into<Cause>) -> Self {
        Self {
            failure: Failure::Rejected,
            ..Self::unknown(cause)
        }
    }

    /// The request may have landed, or may land later, as with a timeout or a 500.
    pub fn unknown(cause: impl Into<Cause>) -> Self {
        Self {
            failure: Failure::Unknown,
            cause: cause.into().into(),
            retry_after: None,
        }
    }

    /// Adds the least time that the provider asked the caller to wait.
    #[must_use]
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.retry_after = Some(delay);
        self
    }

    /// Whether the request certainly had no effect.
    pub fn failure(&self) -> Failure {
        self.failure
    }

    /// How long the provider asked the caller to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// The provider's own error, for downcasting.
    pub fn cause(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        &*self.cause
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for ProviderError {
    fn from(cause: E) -> Self {
        Self::unknown(cause)
    }
}

impl From<ProviderError> for Box<dyn std::error::Error> {
    fn from(error: ProviderError) -> Self {
        Box::new(error.cause)
    }
}

impl From<ProviderError> for Cause {
    fn from(error: ProviderError) -> Self {
        Box::new(error.cause)
    }
}

/// The cause, and each of its sources.
impl fmt::Display for ProviderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        std::iter::successors(self.cause.source(), |cause| cause.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// Calls the provider under a deadline. A late answer or a panic is an unknown outcome.
/// Make the call within an `async` block, so that a panic before its first poll is caught too.
pub(super) fn guarded<T>(
    call: &'static str,
    limit: Duration,
    request: impl Future<Output = Result<T, ProviderError>>,
) -> impl Future<Output = Result<T, Error>> {
    // An SDK's futures nest so deeply that, inside ours, they would pass rustc's recursion limit.
    guard(call, limit, Box::pin(request))
}

async fn guard<T>(
    call: &'static str,
    limit: Duration,
    request: impl Future<Output = Result<T, ProviderError>>,
) -> Result<T, Error> {
    let request = Panic::catch_async("the provider", request);
    let late = |_| {
        Ok(Err(ProviderError::unknown(format!(
            "no reply within {limit:?}"
        ))))
    };
    let result = tokio::time::timeout(limit, request)
        .await
        .unwrap_or_else(late);
    let result = result.map_err(Error::from);
    let result = result.and_then(|result| result.map_err(|error| Error::Provider { call, error }));
    let outcome = match &result {
        Ok(_) => "ok",
        Err(error) if error.is_rejection() => "rejected",
        Err(_) => "unknown",
    };
    metrics::counter!("tenure_create_provider_calls_total", "call" => call, "outcome" => outcome)
        .increment(1);
    result
}
