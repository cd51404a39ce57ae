use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::machine::wire::Limits;
use crate::runtime::config;
use crate::{Backoff, ConfigError};

/// How an informer lists and watches.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub(super) page_size: u32,
    pub(super) streaming_list: bool,
    #[serde(with = "config::duration")]
    pub(super) watch_timeout: Duration,
    #[serde(with = "config::duration")]
    pub(super) request_timeout: Duration,
    #[serde(with = "config::duration")]
    pub(super) resync: Duration,
    pub(super) backoff: Backoff,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            page_size: 500,
            streaming_list: false,
            watch_timeout: Duration::from_secs(300),
            request_timeout: Duration::from_secs(60),
            resync: Duration::ZERO,
            backoff: Backoff::default(),
        }
    }
}

impl Config {
    /// The most objects in a page of a list, or zero for no paging. The default is 500.
    #[must_use]
    pub fn with_page_size(mut self, objects: u32) -> Self {
        self.page_size = objects;
        self
    }

    /// Whether to try a streaming list before a paged one. The default is no, which leaves it as
    /// the last resort.
    #[must_use]
    pub fn with_streaming_list(mut self, streaming: bool) -> Self {
        self.streaming_list = streaming;
        self
    }

    /// When the server is asked to end each watch. One that is silent 5 s past that counts as a
    /// dead connection. The default is 5 minutes, and the least is 1 s.
    #[must_use]
    pub fn with_watch_timeout(mut self, timeout: Duration) -> Self {
        self.watch_timeout = timeout;
        self
    }

    /// How long a page, or the opening of a watch, may take. The default is 60 s. The unpaged list
    /// that follows two expired ones may take ten times as long.
    #[must_use]
    pub fn with_request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout;
        self
    }

    /// How often every stored object is delivered again, as an update. It asks the server
    /// nothing. The default is zero, which means never.
    #[must_use]
    pub fn with_resync(mut self, period: Duration) -> Self {
        self.resync = period;
        self
    }

    /// The delays after failed requests.
    #[must_use]
    pub fn with_backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    pub(super) fn limits(&self) -> Limits {
        Limits {
            page_size: self.page_size,
            request_timeout: self.request_timeout,
            watch_timeout: self.watch_timeout,
        }
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        config::require(
            self.watch_timeout >= Duration::from_secs(1),
            "watch_timeout",
            "must be at least 1s",
        )?;
        config::positive("request_timeout", self.request_timeout)?;
        self.backoff.validate()
    }
}
