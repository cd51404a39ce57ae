use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::config::{self, ConfigError};

/// Delays between retries. They double from `first` to `limit`, each less a random part of up to
/// a half, so that replicas do not retry in step.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Backoff {
    #[serde(with = "config::duration")]
    first: Duration,
    #[serde(with = "config::duration")]
    limit: Duration,
}

impl Default for Backoff {
    /// From 0.8 s to 30 s, as in client-go.
    fn default() -> Self {
        Self::new(Duration::from_millis(800), Duration::from_secs(30))
    }
}

impl Backoff {
    /// Delays that start at `first` and never pass `limit`.
    pub const fn new(first: Duration, limit: Duration) -> Self {
        Self { first, limit }
    }

    /// The delay after so many failures in a row, counting from one.
    pub fn delay(&self, failures: u32) -> Duration {
        let factor = 2u32.saturating_pow(failures.saturating_sub(1));
        let full = self.first.saturating_mul(factor).min(self.limit);
        full - (full / 2).mul_f64(fastrand::f64())
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        config::positive("backoff.first", self.first)?;
        config::require(
            self.limit >= self.first,
            "backoff.limit",
            "must be at least `backoff.first`",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_limit() {
        for (failures, millis) in [(1, 800), (2, 1600), (7, 30_000), (u32::MAX, 30_000)] {
            let full = Duration::from_millis(millis);
            assert!((full / 2..=full).contains(&Backoff::default().delay(failures)));
        }
    }

    #[test]
    fn a_limit_below_the_first_delay_is_refused() {
        let backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(1));
        assert_eq!(backoff.validate().unwrap_err().field(), "backoff.limit");
    }
}
