use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ignore::is_pattern;
use crate::runtime::config;
use crate::{Backoff, ConfigError, informer};

/// The settings of a [`Collector`](super::Collector).
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub(super) dry_run: bool,
    pub(super) concurrency: usize,
    pub(super) absent_capacity: usize,
    pub(super) page_size: u32,
    pub(super) ignore: Vec<String>,
    #[serde(with = "config::duration")]
    pub(super) discovery_interval: Duration,
    #[serde(with = "config::duration")]
    pub(super) census_interval: Duration,
    #[serde(with = "config::duration")]
    pub(super) request_timeout: Duration,
    #[serde(with = "config::duration")]
    watch_timeout: Duration,
    pub(super) backoff: Backoff,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            dry_run: false,
            concurrency: 20,
            absent_capacity: 10_000,
            page_size: 500,
            ignore: Vec::new(),
            discovery_interval: Duration::from_secs(30),
            census_interval: Duration::from_millis(500),
            request_timeout: Duration::from_secs(30),
            watch_timeout: Duration::from_mins(5),
            backoff: Backoff::default(),
        }
    }
}

impl Config {
    /// Reports what would be done, down to the last dependent, and writes nothing. Off by default.
    #[must_use]
    pub fn with_dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// The most lookups and writes in flight at once. The default is 20.
    #[must_use]
    pub fn with_concurrency(mut self, requests: usize) -> Self {
        self.concurrency = requests;
        self
    }

    /// How many absent owners are remembered. The default is 10,000.
    #[must_use]
    pub fn with_absent_capacity(mut self, owners: usize) -> Self {
        self.absent_capacity = owners;
        self
    }

    /// The most objects in one page of a list. The default is 500.
    #[must_use]
    pub fn with_page_size(mut self, objects: u32) -> Self {
        self.page_size = objects;
        self
    }

    /// Kinds to leave alone, as kubectl spells them: `Secret`, `jobs`, `cm` or `jobs.v1.batch`.
    /// `*.batch` is a whole group. None by default. One that matches no kind is logged as a warning.
    ///
    /// Their objects are never collected, and no deletion waits for them. So one that outlives an
    /// orphan deletion keeps its reference, and goes once its kind is no longer ignored.
    #[must_use]
    pub fn with_ignore(mut self, kinds: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.ignore = kinds.into_iter().map(Into::into).collect();
        self
    }

    /// The time between discoveries when nothing hints at a change. The default is 30 s.
    #[must_use]
    pub fn with_discovery_interval(mut self, interval: Duration) -> Self {
        self.discovery_interval = interval;
        self
    }

    /// The least time between two consistent reads of dependents. The default is 500 ms. A read
    /// that takes longer is followed by a pause of its own length.
    #[must_use]
    pub fn with_census_interval(mut self, interval: Duration) -> Self {
        self.census_interval = interval;
        self
    }

    /// The deadline of each request. The default is 30 s.
    #[must_use]
    pub fn with_request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout;
        self
    }

    /// When the server ends each watch, and so about how long a dead connection can go unnoticed.
    /// The default is 5 minutes, and the least is 1 s.
    #[must_use]
    pub fn with_watch_timeout(mut self, timeout: Duration) -> Self {
        self.watch_timeout = timeout;
        self
    }

    /// The delays between retries.
    #[must_use]
    pub fn with_backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        config::positive("concurrency", self.concurrency)?;
        config::positive("absent_capacity", self.absent_capacity)?;
        config::positive("page_size", self.page_size)?;
        config::positive("discovery_interval", self.discovery_interval)?;
        config::positive("census_interval", self.census_interval)?;
        if let Some(text) = self.ignore.iter().find(|text| !is_pattern(text)) {
            let problem =
                format!("must name kinds like secrets, Job.batch or *.batch, not {text:?}");
            return Err(ConfigError::new("ignore", problem));
        }
        self.informer().validate()
    }

    pub(super) fn informer(&self) -> informer::Config {
        informer::Config::default()
            .with_page_size(self.page_size)
            .with_request_timeout(self.request_timeout)
            .with_watch_timeout(self.watch_timeout)
            .with_backoff(self.backoff)
    }
}
