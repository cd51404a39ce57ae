use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::desk::{Desk, Inbox};
use super::driver::Driver;
use super::machine::wire;
use super::text::text;
use super::{Config, Error, Guard};
use crate::ConfigError;
use crate::backend::kv::Store;
use crate::runtime::Task;
use crate::runtime::config::require;

/// Takes locks, all under one lease that it renews and replaces.
///
/// Clones share the lease. Two calls of [`lock`](Self::lock) exclude each other whether or not they
/// are made on one locker, so a lock is not reentrant. When the last clone and the last guard have
/// been dropped, it shuts down.
#[derive(Clone)]
pub struct Locker<S>(pub(super) Arc<Shared<S>>);

pub(super) struct Shared<S> {
    pub(super) store: S,
    pub(super) request_timeout: Duration,
    holder: String,
    inbox: Inbox,
    task: Task,
}

/// Makes a [`Locker`].
#[derive(Debug)]
#[must_use]
pub struct LockerBuilder<S> {
    store: S,
    holder: String,
    config: Config,
}

impl<S: Store> Locker<S> {
    /// `holder`, such as the name of a pod, is stored in each key, and named in reports of broken
    /// locks. It need not be unique.
    pub fn builder(store: S, holder: impl Into<String>) -> LockerBuilder<S> {
        LockerBuilder {
            store,
            holder: holder.into(),
            config: Config::default(),
        }
    }

    /// Waits for the lock `name`, first come first served, for at most `deadline`.
    ///
    /// Until the deadline, failed requests are retried, a lease that ends is replaced, and a waiter
    /// whose key was deleted queues again. It is safe to cancel: whatever it has put into the store
    /// is removed in the background.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`] at the deadline, and [`Error::Backend`] at once if the store forbids the
    /// request or finds it invalid.
    #[tracing::instrument(level = "debug", skip_all, fields(name = %text(name.as_ref())))]
    pub async fn lock(
        &self,
        name: impl AsRef<[u8]>,
        deadline: Duration,
    ) -> Result<Guard<S>, Error> {
        let name = name.as_ref();
        if name.is_empty() {
            let (name, problem) = (String::new(), "is not the name of a lock: it is empty");
            return Err(Error::BadName { name, problem });
        }
        let started = Instant::now();
        let queue = wire::queue(name);
        loop {
            let claim = self.0.inbox.claim(queue.clone())?;
            let left = deadline.saturating_sub(started.elapsed());
            match timeout(left, claim.acquired()).await {
                Ok(Ok(fence)) => {
                    metrics::histogram!("tenure_locks_wait_seconds").record(started.elapsed());
                    return Ok(Guard::new(self.clone(), claim, queue, fence));
                }
                // That acquisition is over. The next is a new call, which the deadline bounds.
                Ok(Err(Error::Lost)) => {}
                Ok(Err(error)) => return Err(error),
                Err(_) => {
                    metrics::counter!("tenure_locks_timeouts_total").increment(1);
                    let (name, last_error) = (text(name), claim.status.last_error());
                    return Err(Error::TimedOut {
                        name,
                        deadline,
                        last_error,
                    });
                }
            }
        }
    }

    /// Fails every waiter, signals the loss to every guard, and then revokes the lease, which frees
    /// all its locks. If the store does not answer, they are freed when the lease expires.
    pub async fn shutdown(&self) {
        self.0.task.shutdown().await;
    }
}

impl<S: Store> LockerBuilder<S> {
    /// Replaces the default settings.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// Spawns the locker's task. It asks for a lease when the first lock is wanted.
    pub fn start(self) -> Result<Locker<S>, ConfigError> {
        let Self {
            store,
            holder,
            config,
        } = self;
        config.validate()?;
        require(!holder.is_empty(), "holder", "must not be empty")?;
        let inbox = Inbox::default();
        let request_timeout = config.request_timeout;
        let desk = Desk::new(inbox.clone(), holder.clone().into_bytes());
        let (driver, commands) = (Driver::new(store.clone(), config, desk), inbox.clone());
        let span = tracing::info_span!("locker", holder);
        let task = Task::spawn(span, move |stop| driver.run(commands, stop))?;
        Ok(Locker(Arc::new(Shared {
            store,
            request_timeout,
            holder,
            inbox,
            task,
        })))
    }
}

impl<S> fmt::Debug for Locker<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Locker").field("holder", &self.0.holder)).finish_non_exhaustive()
    }
}
