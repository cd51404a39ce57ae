mod driver;
mod lists;

use educe::Educe;
use futures_util::FutureExt;

use self::driver::Driver;
use self::lists::References;
use super::machine::collector::{Collector as Machine, Rules};
use super::{Config, Error, Report};
use crate::backend::{Api, Source};
use crate::runtime::{OnRound, RateLimit, Rounds};
use crate::sync::Mutex;
use crate::{ConfigError, Key, Uid};

/// Deletes the objects that no reference has named for a while. Any number may run at once.
///
/// Dropping the last clone stops the rounds, without waiting for them.
#[derive(Clone, Debug)]
pub struct Collector(Rounds<Driver, Report, Error>);

/// Makes a [`Collector`].
#[must_use]
#[derive(Educe)]
#[educe(Debug(bound(false)))]
pub struct CollectorBuilder<O> {
    config: Config,
    optional_sources: bool,
    #[educe(Debug(ignore))]
    objects: O,
    #[educe(Debug(ignore))]
    references: Vec<Box<dyn lists::List>>,
    #[educe(Debug(ignore))]
    clean_up: Option<driver::CleanUp>,
    #[educe(Debug(ignore))]
    on_round: Option<OnRound<Report, Error>>,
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
            optional_sources: false,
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
        self.0.round().await
    }

    /// Sends no more writes, and waits for those in flight and for their clean-up.
    pub async fn shutdown(&self) {
        self.0.drain().await;
    }
}

impl<O: Api> CollectorBuilder<O> {
    /// Adds a further source of references. Sources are read in the order given, so where
    /// references are copied or handed over from one to another, give the original first.
    pub fn references<S: Source, I: IntoIterator<Item = Key>>(
        mut self,
        source: S,
        targets: impl Fn(&S::Object) -> I + Send + Sync + 'static,
    ) -> Self {
        (self.references).push(Box::new(References { source, targets }));
        self
    }

    /// Counts a source as empty in each round in which the server does not serve its kind, as long
    /// as it serves another's. By default that fails the round.
    ///
    /// A misspelt kind, or a version that is no longer served, is not served either. So use this
    /// only with sources that rule those out, as the example `identity_gc` does by discovery.
    pub fn optional_sources(mut self) -> Self {
        self.optional_sources = true;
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
            optional_sources: self.optional_sources,
            dry_run: config.dry_run,
        };
        let driver = Driver {
            kind: self.objects.describe(),
            clock: self.objects.clock(),
            objects: Box::new(self.objects),
            references: self.references,
            clean_up: self.clean_up,
            machine: Mutex::new(Machine::new(rules)),
            owed: Mutex::default(),
            deletes: RateLimit::new(config.rate_limit, config.rate_interval),
            throttled: Mutex::default(),
            config,
        };
        Ok(Collector(Rounds::new(driver, self.on_round)))
    }

    /// A collector that runs a round now, and another after each interval. A round that fails from
    /// an outage is retried sooner.
    ///
    /// # Errors
    ///
    /// A setting is invalid, or there is no tokio runtime.
    pub fn start(self) -> Result<Collector, ConfigError> {
        let span = tracing::info_span!("collector");
        self.build()?.0.start(span).map(Collector)
    }
}
