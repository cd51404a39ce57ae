use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::runtime::config::{duration, positive, require};
use crate::{Backoff, ConfigError};

/// The longest lease that etcd grants.
const LONGEST_LEASE: Duration = Duration::from_secs(9_000_000_000);

/// The settings of a [`Locker`](super::Locker) and of a [`Collector`](super::Collector).
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(with = "duration")]
    pub(super) lease: Duration,
    #[serde(with = "duration")]
    pub(super) recheck: Duration,
    #[serde(with = "derived", skip_serializing_if = "Option::is_none")]
    max_hold: Option<Duration>,
    #[serde(with = "derived", skip_serializing_if = "Option::is_none")]
    interval: Option<Duration>,
    pub(super) dry_run: bool,
    #[serde(with = "duration")]
    pub(super) request_timeout: Duration,
    pub(super) concurrency: usize,
    pub(super) backoff: Backoff,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(25),
            recheck: Duration::from_secs(10),
            max_hold: None,
            interval: None,
            dry_run: false,
            request_timeout: Duration::from_secs(10),
            concurrency: 64,
            backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(5)),
        }
    }
}

impl Config {
    /// How long the locks of a dead process outlive it. The default is 25 s, and the least is 1 s,
    /// which etcd raises to its own least: 2 s, with its default election timeout.
    #[must_use]
    pub fn with_lease(mut self, lease: Duration) -> Self {
        self.lease = lease;
        self
    }

    /// How long a quiet watch is believed before the queue is read again, and the pause between a
    /// locker's sweeps for keys that it does not want. The default is 10 s.
    #[must_use]
    pub fn with_recheck(mut self, recheck: Duration) -> Self {
        self.recheck = recheck;
        self
    }

    /// How long a collector lets one acquisition own a lock. The default is twice the lease.
    #[must_use]
    pub fn with_max_hold(mut self, max_hold: Duration) -> Self {
        self.max_hold = Some(max_hold);
        self
    }

    /// The pause between a collector's rounds. The default is a fifth of `max_hold`.
    #[must_use]
    pub fn with_interval(mut self, interval: Duration) -> Self {
        self.interval = Some(interval);
        self
    }

    /// Makes a collector report what it would break, and break nothing.
    #[must_use]
    pub fn with_dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// How long to wait for a reply, or for a collector's whole list. The default is 10 s.
    #[must_use]
    pub fn with_request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout;
        self
    }

    /// The most lock, unlock or break transactions in flight. The default is 64.
    #[must_use]
    pub fn with_concurrency(mut self, concurrency: usize) -> Self {
        self.concurrency = concurrency;
        self
    }

    /// The delays between retries. The default runs from 100 ms to 5 s.
    #[must_use]
    pub fn with_backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    pub(super) fn max_hold(&self) -> Duration {
        self.max_hold.unwrap_or(self.lease.saturating_mul(2))
    }

    pub(super) fn interval(&self) -> Duration {
        self.interval.unwrap_or(self.max_hold() / 5)
    }

    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        let granted = (Duration::from_secs(1)..=LONGEST_LEASE).contains(&self.lease);
        require(granted, "lease", "must be from 1s to 2500000h")?;
        positive("recheck", self.recheck)?;
        positive("max_hold", self.max_hold())?;
        let spaced = self.interval.is_some() || !self.interval().is_zero();
        require(
            spaced,
            "max_hold",
            "is too short to leave a pause between rounds",
        )?;
        positive("interval", self.interval())?;
        positive("request_timeout", self.request_timeout)?;
        positive("concurrency", self.concurrency)?;
        self.backoff.validate()
    }
}

/// For `#[serde(with)]`: a duration that follows from another unless it is set.
mod derived {
    use std::time::Duration;

    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        super::duration::serialize(&value.unwrap_or_default(), to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        super::duration::deserialize(from).map(Some)
    }
}
