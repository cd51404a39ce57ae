use std::time::Duration;

use crate::Backoff;
use crate::backend::Error;
use crate::machine::Time;

/// Spaces out the runs of something costly, of which one runs at a time.
#[derive(Debug)]
pub(super) struct Pace {
    due: Option<Time>,
    not_before: Time,
    started: Option<Time>,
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
            started: None,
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
        let due = self.due.filter(|_| self.started.is_none())?;
        Some(due.max(self.not_before))
    }

    /// Whether a run is due. If so, it is no longer wanted.
    pub(super) fn take(&mut self, now: Time) -> bool {
        let due = self.next().is_some_and(|next| next <= now);
        self.due = self.due.filter(|_| !due);
        due
    }

    pub(super) fn start(&mut self, now: Time) {
        self.started = Some(now);
    }

    /// A run is followed by a pause as long as itself, so it never takes most of the time.
    pub(super) fn finish(&mut self, now: Time, error: Option<&Error>) {
        let took = now.since(self.started.take().unwrap_or(now));
        self.failures = error.map_or(0, |_| self.failures.saturating_add(1));
        let pause = error.map_or(took, |error| {
            (self.backoff.delay(self.failures)).max(error.retry_after().unwrap_or_default())
        });
        self.not_before = now + pause.max(self.gap);
    }
}
