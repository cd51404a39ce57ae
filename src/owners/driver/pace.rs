use std::time::Duration;

use crate::Backoff;
use crate::backend::Error;
use crate::machine::Time;

/// Spaces out the runs of something costly, of which one runs at a time.
#[derive(Debug)]
pub(super) struct Pace {
    due: Option<Time>,
    not_before: Time,
    running: bool,
    retries: u32,
    failures: u32,
    gap: Duration,
    backoff: Backoff,
}

impl Pace {
    pub(super) fn new(gap: Duration, backoff: Backoff) -> Self {
        Self {
            due: None,
            not_before: Time::UNIX_EPOCH,
            running: false,
            retries: 0,
            failures: 0,
            gap,
            backoff,
        }
    }

    /// Asks for a run at this time, unless one is due sooner.
    pub(super) fn at(&mut self, time: Time) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    pub(super) fn soon(&mut self) {
        self.retries = 0;
        self.at(Time::UNIX_EPOCH);
    }

    pub(super) fn after_backoff(&mut self, now: Time) {
        self.retries = self.retries.saturating_add(1);
        self.at(now + self.backoff.delay(self.retries));
    }

    /// When the next run may start, if one is wanted and none is under way.
    pub(super) fn next(&self) -> Option<Time> {
        let due = self.due.filter(|_| !self.running)?;
        Some(due.max(self.not_before))
    }

    /// Whether a run is due. If so, it is no longer wanted.
    pub(super) fn take(&mut self, now: Time) -> bool {
        let due = self.next().is_some_and(|next| next <= now);
        self.due = self.due.filter(|_| !due);
        due
    }

    pub(super) fn start(&mut self) {
        self.running = true;
    }

    /// A run that `took` long is followed by a pause as long, so it never takes most of the time.
    pub(super) fn finish(&mut self, now: Time, took: Result<Duration, &Error>) {
        self.running = false;
        self.failures = took.map_or(self.failures.saturating_add(1), |_| 0);
        let pause = took.unwrap_or_else(|error| {
            (self.backoff.delay(self.failures)).max(error.retry_after().unwrap_or_default())
        });
        self.not_before = now + pause.max(self.gap);
    }
}

/// How much longer than usual a census waits for a cache, rather than page through a large kind.
///
/// It is zero for the first few that page. Under a stream of deletions it grows, until paging takes
/// a tenth of the time.
#[derive(Debug, Default)]
pub(super) struct Patience {
    /// When the lists so far are paid for, and the cost of the last.
    debt: Option<(Time, Duration)>,
}

impl Patience {
    const MOST: Duration = Duration::from_secs(60);

    pub(super) fn at(&self, now: Time) -> Duration {
        let owed = |(paid, cost): (Time, Duration)| paid.since(now).saturating_sub(cost * 2);
        self.debt.map_or(Duration::ZERO, owed).min(Self::MOST)
    }

    pub(super) fn paged(&mut self, now: Time, took: Duration) {
        let cost = took.saturating_mul(10).min(Self::MOST);
        let from = self.debt.map_or(now, |(paid, _)| paid.max(now));
        self.debt = Some((from + cost, cost));
    }
}
