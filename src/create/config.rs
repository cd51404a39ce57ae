use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::machine::reconcile::Rules;
use super::{OnFailed, OnMissing, TagStyle};
use crate::runtime::config::{duration, positive};
use crate::{Backoff, ConfigError};

/// Settings of a [`Creator`](super::Creator) and its [`Collector`](super::Collector).
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(with = "duration")]
    pub(super) grace: Duration,
    pub(super) on_missing: OnMissing,
    pub(super) on_failed: OnFailed,
    pub(super) tag_style: TagStyle,
    pub(super) crossplane: bool,
    #[serde(with = "duration")]
    pub(super) check_interval: Duration,
    #[serde(with = "duration")]
    pub(super) poll_interval: Duration,
    #[serde(with = "duration")]
    pub(super) sweep_interval: Duration,
    pub(super) concurrency: usize,
    #[serde(with = "duration")]
    pub(super) request_timeout: Duration,
    pub(super) backoff: Backoff,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            grace: Duration::from_secs(30),
            on_missing: OnMissing::Halt,
            on_failed: OnFailed::Halt,
            tag_style: TagStyle::Kubernetes,
            crossplane: false,
            check_interval: Duration::from_secs(2),
            poll_interval: Duration::from_mins(1),
            sweep_interval: Duration::from_mins(10),
            concurrency: 16,
            request_timeout: Duration::from_secs(30),
            backoff: Backoff::default(),
        }
    }
}

impl Config {
    /// How long "not found" is not believed, once a send's timeout has run out. It must cover any
    /// further delay of the send and the lag of reads together. The default is Crossplane's 30
    /// seconds; AWS advises up to 5 minutes.
    #[must_use]
    pub fn with_grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// What happens when a recorded resource is gone. The default is to halt.
    #[must_use]
    pub fn with_on_missing(mut self, on_missing: OnMissing) -> Self {
        self.on_missing = on_missing;
        self
    }

    /// What happens when a resource has failed. The default is to halt.
    #[must_use]
    pub fn with_on_failed(mut self, on_failed: OnFailed) -> Self {
        self.on_failed = on_failed;
        self
    }

    /// How tags are spelled. Azure and GCP need [`TagStyle::Portable`].
    #[must_use]
    pub fn with_tag_style(mut self, style: TagStyle) -> Self {
        self.tag_style = style;
        self
    }

    /// Reads and writes Crossplane's annotations, takes over its finalizer, and obeys its policies
    /// unless the builder is given a [`policy`](super::CreatorBuilder::policy). Off by default.
    #[must_use]
    pub fn with_crossplane(mut self, crossplane: bool) -> Self {
        self.crossplane = crossplane;
        self
    }

    /// When to requeue an object that is being created or deleted. The default is 2 seconds.
    #[must_use]
    pub fn with_check_interval(mut self, interval: Duration) -> Self {
        self.check_interval = interval;
        self
    }

    /// When to requeue an object that is ready or halted. The default is a minute.
    #[must_use]
    pub fn with_poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = interval;
        self
    }

    /// The pause between a collector's rounds. The default is 10 minutes.
    #[must_use]
    pub fn with_sweep_interval(mut self, interval: Duration) -> Self {
        self.sweep_interval = interval;
        self
    }

    /// The most objects that are reconciled at once, and the most resources that are swept at once.
    /// The default is 16.
    #[must_use]
    pub fn with_concurrency(mut self, concurrency: usize) -> Self {
        self.concurrency = concurrency;
        self
    }

    /// How long to wait for the API server or the provider. The default is 30 seconds.
    #[must_use]
    pub fn with_request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout;
        self
    }

    /// The delays after failures.
    #[must_use]
    pub fn with_backoff(mut self, backoff: Backoff) -> Self {
        self.backoff = backoff;
        self
    }

    /// No send may follow an intent whose grace period has already passed.
    pub(super) fn intent_timeout(&self) -> Duration {
        self.request_timeout.min(self.grace)
    }

    pub(super) fn rules(&self) -> Rules {
        let patience = self.grace.saturating_mul(10);
        Rules {
            flight: self.intent_timeout().saturating_add(self.request_timeout),
            grace: self.grace,
            patience,
            ignoring: Some(patience),
            doublings: 10,
            most_given_up: 3,
            refusals: 3,
            on_missing: self.on_missing,
            on_failed: self.on_failed,
            chosen: false,
            announces: false,
        }
    }

    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        positive("grace", self.grace)?;
        positive("check_interval", self.check_interval)?;
        positive("poll_interval", self.poll_interval)?;
        positive("sweep_interval", self.sweep_interval)?;
        positive("concurrency", self.concurrency)?;
        positive("request_timeout", self.request_timeout)?;
        self.backoff.validate()
    }
}
