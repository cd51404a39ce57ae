mod driver;
mod lists;
pub(super) mod turn;

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;

use self::driver::Driver;
use self::lists::{Objects, References};
use self::turn::Turns;
use super::machine::collector::{Collector as Machine, Rules};
use super::{Config, Error, Report};
use crate::backend::{Api, Source};
use crate::runtime::{RateLimit, Task};
use crate::sync::Mutex;
use crate::{ConfigError, Key, Uid};

/// Deletes the objects that no reference has named for a while. Any number may run at once.
///
/// Dropping the last clone stops the rounds, without waiting for them.
#[derive(Clone)]
pub struct Collector {
    driver: Arc<Driver>,
    task: Option<Arc<Task>>,
}

/// Makes a [`Collector`].
#[must_use]
pub struct CollectorBuilder<O> {
    objects: O,
    references: Vec<Box<dyn lists::List>>,
    config: Config,
    clean_up: Option<driver::CleanUp>,
    on_round: Option<driver::OnRound>,
}

impl Collector {
    /// A collector of `objects`, which keeps those that `targets` finds in any of `references`.
    ///
    /// For the references of a [`Holder`](super::Holder), `targets` is [`target`](super::target).
    ///
    /// Every object that `objects` lists is up for collection, and only what `references` lists
    /// can keep one. So narrow the first with a selector if the kind has other uses, and never
    /// narrow the second so far that it misses a holder.
    pub fn builder<O: Api, S: Source, I: IntoIterator<Item = Key>>(
        objects: O,
        references: S,
        targets: impl Fn(&S::Object) -> I + Send + Sync + 'static,
    ) -> CollectorBuilder<O> {
        let builder = CollectorBuilder {
            objects,
            references: Vec::new(),
            config: Config::default(),
            clean_up: None,
            on_round: None,
        };
        builder.references(references, targets)
    }

    /// Runs one round now, after any that is under way. It is safe to cancel.
    ///
    /// # Errors
    ///
    /// A list failed or held an unreadable reference, and so nothing was written; or a shutdown cut
    /// the round short. A write that fails is only that object's [outcome](super::Entry).
    pub async fn round(&self) -> Result<Report, Error> {
        self.driver.round().await
    }

    /// Sends no more writes, and waits for those in flight and for their clean-up.
    pub async fn shutdown(&self) {
        self.driver.turns.close().await;
        if let Some(task) = &self.task {
            task.shutdown().await;
        }
    }
}

impl<O: Api> CollectorBuilder<O> {
    /// Adds a further source of references. Sources are read in the order given, so where
    /// references are copied from one to another, give the original first.
    pub fn references<S: Source, I: IntoIterator<Item = Key>>(
        mut self,
        source: S,
        targets: impl Fn(&S::Object) -> I + Send + Sync + 'static,
    ) -> Self {
        (self.references).push(Box::new(References { source, targets }));
        self
    }

    /// Replaces the default settings.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// Runs `clean_up` once an object that this collector tried to delete is known to be deleted:
    /// at the reply, or in a later round if that was lost.
    ///
    /// It may run more than once and on several replicas, and the key may be in use again under a
    /// new UID. A crash can skip it, so use a finalizer for what must never be skipped.
    pub fn on_deleted<F: Future<Output = ()> + Send + 'static>(
        mut self,
        clean_up: impl Fn(Key, Uid) -> F + Send + Sync + 'static,
    ) -> Self {
        self.clean_up = Some(Box::new(move |key, uid| clean_up(key, uid).boxed()));
        self
    }

    /// Calls `observer` with the result of every round.
    pub fn on_round(
        mut self,
        observer: impl Fn(&Result<Report, Error>) + Send + Sync + 'static,
    ) -> Self {
        self.on_round = Some(Box::new(observer));
        self
    }

    /// A collector that does nothing until [`Collector::round`] is called.
    ///
    /// # Errors
    ///
    /// A setting is invalid.
    pub fn build(self) -> Result<Collector, ConfigError> {
        let config = self.config;
        config.validate()?;
        let rules = Rules {
            timeout: config.timeout,
            sources: self.references.len(),
            dry_run: config.dry_run,
        };
        let driver = Arc::new(Driver {
            kind: self.objects.describe(),
            clock: self.objects.clock(),
            writer: Box::new(self.objects.clone()),
            objects: Box::new(Objects(self.objects)),
            references: self.references,
            clean_up: self.clean_up,
            on_round: self.on_round,
            machine: Mutex::new(Machine::new(rules)),
            owed: Mutex::default(),
            deletes: RateLimit::new(config.rate_limit, config.rate_interval),
            throttled: Mutex::default(),
            turns: Turns::default(),
            config,
        });
        Ok(Collector { driver, task: None })
    }

    /// A collector that runs a round now, and another after each interval. A round that fails from
    /// an outage is retried sooner.
    ///
    /// # Errors
    ///
    /// A setting is invalid, or there is no tokio runtime.
    pub fn start(self) -> Result<Collector, ConfigError> {
        let mut collector = self.build()?;
        let driver = Arc::clone(&collector.driver);
        let task = Task::spawn(tracing::info_span!("collector"), |stop| async move {
            let close = async {
                stop.requested().await;
                driver.turns.close().await;
            };
            tokio::join!(driver.run(), close);
        })?;
        collector.task = Some(Arc::new(task));
        Ok(collector)
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector")
            .field("kind", &self.driver.kind)
            .field("config", &self.driver.config)
            .finish_non_exhaustive()
    }
}

impl<O> fmt::Debug for CollectorBuilder<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CollectorBuilder")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
