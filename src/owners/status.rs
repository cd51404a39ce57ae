//! What the task tells the handle and the user's callbacks.

use std::sync::Arc;

use super::{Error, Report};
use crate::Panic;
use crate::sync::Monitor;

pub(super) type Callback<T> = Option<Box<dyn Fn(&T) + Send + Sync>>;

/// The handle's end.
#[derive(Clone, Debug, Default)]
pub(super) struct Status(Arc<Monitor<Progress>>);

#[derive(Debug, Default)]
struct Progress {
    synced: bool,
    stopped: bool,
    last_error: Option<Error>,
}

impl Status {
    pub(super) async fn wait_for_sync(&self) -> Result<(), Error> {
        let answer = |progress: &mut Progress| match progress {
            Progress { synced: true, .. } => Some(Ok(())),
            Progress { stopped: true, .. } => Some(Err(Error::ShutDown)),
            _ => None,
        };
        self.0.wait(answer).await
    }

    pub(super) fn last_error(&self) -> Option<Error> {
        self.0.read(|progress| progress.last_error.clone())
    }
}

/// The task's end. However the task ends, no waiter outlives it.
#[derive(Default)]
pub(super) struct Reporter {
    pub(super) status: Status,
    pub(super) dry_run: bool,
    pub(super) on_report: Callback<Report>,
    pub(super) on_error: Callback<Error>,
}

impl Reporter {
    pub(super) fn synced(&self) {
        self.status.0.update(|progress| progress.synced = true);
    }

    pub(super) fn report(&self, mut report: Report) {
        report.dry_run = self.dry_run;
        report.record();
        if let Some(on_report) = &self.on_report
            && let Err(panic) = Panic::catch("on_report", || on_report(&report))
        {
            tracing::error!(%panic);
            self.error(&panic.into());
        }
    }

    pub(super) fn error(&self, error: &Error) {
        (self.status.0).update(|progress| progress.last_error = Some(error.clone()));
        if let Some(on_error) = &self.on_error
            && let Err(panic) = Panic::catch("on_error", || on_error(error))
        {
            tracing::error!(%panic);
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.status.0.update(|progress| progress.stopped = true);
    }
}
