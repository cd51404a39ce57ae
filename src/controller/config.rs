use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::runtime::config;
use crate::{Backoff, ConfigError, informer};

/// How a controller watches, and sends its machine's requests.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub(super) concurrency: usize,
    #[serde(with = "config::duration")]
    pub(super) request_timeout: Duration,
    pub(super) backoff: Backoff,
    pub(super) informer: informer::Config,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            concurrency: 16,
            request_timeout: Duration::from_secs(30),
            backoff: Backoff::default(),
            informer: informer::Config::default(),
        }
    }
}

impl Config {
    /// The most requests at once. The default is 16.
    #[must_use]
    pub fn with_concurrency(mut self, requests: usize) -> Self {
        self.concurrency = requests;
        self
    }

    /// How long a request may take before its outcome is unknown. The default is 30 s.
    #[must_use]
    pub fn with_request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout;
        self
    }

    /// The delays before a failure is reported, and before a machine that panicked starts again.
    #[must_use]
    pub fn with_backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// The settings of each watch.
    #[must_use]
    pub fn with_informer(mut self, informer: informer::Config) -> Self {
        self.informer = informer;
        self
    }

    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        config::positive("concurrency", self.concurrency)?;
        config::positive("request_timeout", self.request_timeout)?;
        self.backoff.validate()
    }
}
