use std::sync::Arc;

use tracing::Instrument;

use super::ConfigError;
use crate::sync::Monitor;

#[derive(Debug, Default)]
struct Progress {
    stopping: bool,
    finished: bool,
}

/// A driver's background task. Dropping this asks it to stop, without waiting.
#[derive(Debug)]
pub(crate) struct Task(Arc<Monitor<Progress>>);

/// The task's own end of a [`Task`].
#[derive(Clone, Debug)]
pub(crate) struct Stop(Arc<Monitor<Progress>>);

/// Reports the end of a task however it ends, so that no waiter outlives it.
struct Finish(Arc<Monitor<Progress>>);

impl Task {
    /// Runs a driver on the current tokio runtime, within `span`.
    pub(crate) fn spawn<F>(
        span: tracing::Span,
        run: impl FnOnce(Stop) -> F + 'static,
    ) -> Result<Self, ConfigError>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let runtime = tokio::runtime::Handle::try_current()
            .map_err(|_| ConfigError::new("runtime", "is missing: call `start` within tokio"))?;
        let (task, future) = Self::new(run);
        runtime.spawn(future.instrument(span));
        Ok(task)
    }

    /// As [`Task::spawn`], but the caller polls the future.
    pub(crate) fn new<F, R>(run: R) -> (Self, impl Future<Output = ()> + use<F, R>)
    where
        F: Future<Output = ()>,
        R: FnOnce(Stop) -> F,
    {
        let progress = Arc::new(Monitor::default());
        let finish = Finish(Arc::clone(&progress));
        let future = run(Stop(Arc::clone(&progress)));
        (Self(progress), async move {
            future.await;
            drop(finish);
        })
    }

    /// Asks the task to stop, and waits until it has.
    pub(crate) async fn shutdown(&self) {
        self.0.update(|progress| progress.stopping = true);
        self.0
            .wait(|progress| progress.finished.then_some(()))
            .await;
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.update(|progress| progress.stopping = true);
    }
}

impl Stop {
    pub(crate) async fn requested(&self) {
        self.0
            .wait(|progress| progress.stopping.then_some(()))
            .await;
    }
}

impl Drop for Finish {
    fn drop(&mut self) {
        self.0.update(|progress| progress.finished = true);
    }
}
