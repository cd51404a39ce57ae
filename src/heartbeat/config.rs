use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::machine::wire::MARK;
use crate::runtime::config::{duration, positive, require};
use crate::{Backoff, ConfigError, informer};

/// Settings of holders and collectors.
///
/// Give both the same one: they must agree on [the mark's annotation](Self::with_annotation), and
/// a holder paces its checks by the timeout.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub(super) annotation: String,
    #[serde(with = "duration")]
    pub(super) interval: Duration,
    #[serde(with = "duration")]
    pub(super) timeout: Duration,
    #[serde(with = "duration")]
    check_interval: Duration,
    pub(super) rate_limit: u32,
    #[serde(with = "duration")]
    pub(super) rate_interval: Duration,
    pub(super) dry_run: bool,
    pub(super) page_size: u32,
    pub(super) concurrency: usize,
    #[serde(with = "duration")]
    pub(super) request_timeout: Duration,
    #[serde(with = "duration")]
    watch_timeout: Duration,
    pub(super) backoff: Backoff,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            annotation: MARK.to_owned(),
            interval: Duration::from_mins(15),
            timeout: Duration::from_mins(30),
            check_interval: Duration::from_mins(5),
            rate_limit: 2500,
            rate_interval: Duration::from_mins(1),
            dry_run: false,
            page_size: 500,
            concurrency: 16,
            request_timeout: Duration::from_secs(30),
            watch_timeout: Duration::from_mins(5),
            backoff: Backoff::default(),
        }
    }
}

impl Config {
    /// The annotation that holds the mark. The default is `tenure.dev/heartbeat`.
    #[must_use]
    pub fn with_annotation(mut self, name: impl Into<String>) -> Self {
        self.annotation = name.into();
        self
    }

    /// The pause between a collector's rounds. The default is 15 minutes.
    #[must_use]
    pub fn with_interval(mut self, interval: Duration) -> Self {
        self.interval = interval;
        self
    }

    /// The age past which a mark allows a delete. The default is 30 minutes.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How often a holder reads each object that it holds, to notice what others have deleted. The
    /// default is 5 minutes. A sixth of the timeout takes its place if that is shorter, down to a
    /// second.
    #[must_use]
    pub fn with_check_interval(mut self, interval: Duration) -> Self {
        self.check_interval = interval;
        self
    }

    /// Lets a collector send at most `deletes` in any `interval`. The default is 2,500 a minute.
    #[must_use]
    pub fn with_rate_limit(mut self, deletes: u32, interval: Duration) -> Self {
        self.rate_limit = deletes;
        self.rate_interval = interval;
        self
    }

    /// Makes a collector report what it would do, and write nothing, not even marks.
    #[must_use]
    pub fn with_dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// How many objects a list asks for at a time. The default is 500.
    #[must_use]
    pub fn with_page_size(mut self, objects: u32) -> Self {
        self.page_size = objects;
        self
    }

    /// The most requests in flight at once. The default is 16.
    #[must_use]
    pub fn with_concurrency(mut self, requests: usize) -> Self {
        self.concurrency = requests;
        self
    }

    /// How long a request, or a clean-up, may take. The default is 30 seconds.
    #[must_use]
    pub fn with_request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout;
        self
    }

    /// When the server ends a holder's watch of its references, and so about how long a dead
    /// connection can go unnoticed. The default is 5 minutes, and the least is 1 second.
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

    pub(super) fn check_interval(&self) -> Duration {
        (self.check_interval).min((self.timeout / 6).max(Duration::from_secs(1)))
    }

    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        require(
            is_annotation_name(&self.annotation),
            "annotation",
            "must be an annotation's name, such as `example.com/heartbeat`",
        )?;
        positive("interval", self.interval)?;
        positive("timeout", self.timeout)?;
        positive("check_interval", self.check_interval)?;
        positive("rate_limit", self.rate_limit)?;
        positive("rate_interval", self.rate_interval)?;
        positive("page_size", self.page_size)?;
        positive("concurrency", self.concurrency)?;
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

fn is_word(text: &str, letter: impl Fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(&letter)
        && text.ends_with(&letter)
        && text.chars().all(|c| letter(c) || inner.contains(c))
}

pub(super) fn is_dns_subdomain(text: &str) -> bool {
    let letter = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.split('.').all(|label| is_word(label, letter, "-"))
}

fn is_annotation_name(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((prefix, name)) if is_dns_subdomain(&prefix.to_ascii_lowercase()) => name,
        _ => text,
    };
    name.len() <= 63 && is_word(name, |c| c.is_ascii_alphanumeric(), "-_.")
}
