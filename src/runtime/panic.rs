use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::FutureExt;

/// A panic in a user's callback. It is caught so that it costs no other object its work.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{callback} panicked: {message}")]
pub struct Panic {
    callback: &'static str,
    message: String,
}

impl Panic {
    pub(crate) fn catch<T>(callback: &'static str, call: impl FnOnce() -> T) -> Result<T, Self> {
        catch_unwind(AssertUnwindSafe(call)).map_err(|payload| Self::new(callback, &*payload))
    }

    /// Wrap the call itself in the `async` block, so that a panic before its first poll is caught.
    pub(crate) async fn catch_async<T>(
        callback: &'static str,
        call: impl Future<Output = T>,
    ) -> Result<T, Self> {
        let result = AssertUnwindSafe(call).catch_unwind().await;
        result.map_err(|payload| Self::new(callback, &*payload))
    }

    fn new(callback: &'static str, payload: &(dyn Any + Send)) -> Self {
        let message = (payload.downcast_ref::<&str>().copied())
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("no message");
        metrics::counter!("tenure_callback_panics_total", "callback" => callback).increment(1);
        Self {
            callback,
            message: message.to_owned(),
        }
    }
}
