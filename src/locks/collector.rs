use std::fmt;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tracing::{debug, info, warn};

use super::desk::Bytes;
use super::layout::text;
use super::machine::collector::{Collector as Judge, Decision};
use super::{Config, Entry, Error, Outcome, Reason, Report};
use crate::backend::kv::{self, Store};
use crate::machine::Machine;
use crate::runtime::Task;
use crate::runtime::config::require;
use crate::sync::{Monitor, Mutex};
use crate::{Clock, ConfigError, Panic, backend};

type OnRound = Box<dyn Fn(&Result<Report, Error>) + Send + Sync>;

/// Breaks the locks that other clients leak. Any number may run at once.
///
/// It cannot tell a leak from a long hold, so **every client under its prefix must fence its
/// writes**. `etcdctl lock` does not, nor do etcd's elections, whose keys look the same.
///
/// Dropping the last clone stops the rounds, without waiting for them.
#[derive(Clone)]
pub struct Collector<S> {
    rounds: Arc<Rounds<S>>,
    task: Option<Arc<Task>>,
}

/// Makes a [`Collector`].
#[must_use]
pub struct CollectorBuilder<S> {
    store: S,
    prefix: Bytes,
    config: Config,
    on_round: Option<OnRound>,
}

struct Rounds<S> {
    store: S,
    prefix: Bytes,
    config: Config,
    on_round: Option<OnRound>,
    /// Never steps, as a wall clock that was set forward would make a young owner look old.
    clock: Clock,
    machine: Mutex<Judge<Bytes, Bytes>>,
    closed: Monitor<bool>,
}

impl<S: Store> Collector<S> {
    /// A collector of the locks under `prefix`, to which a `/` is added if it does not end in one.
    pub fn builder(store: S, prefix: impl Into<Vec<u8>>) -> CollectorBuilder<S> {
        CollectorBuilder {
            store,
            prefix: prefix.into(),
            config: Config::default(),
            on_round: None,
        }
    }

    /// Runs one round now. An owner's age counts from the first round that sees it owning, so a
    /// single round deletes nothing. It is safe to cancel.
    ///
    /// # Errors
    ///
    /// The list failed, and so nothing was deleted; or the collector was shut down. A delete that
    /// fails is only that key's [outcome](Entry).
    pub async fn round(&self) -> Result<Report, Error> {
        self.rounds.round().await
    }

    /// Sends no more deletes, and waits for those of its own task to be answered and logged.
    pub async fn shutdown(&self) {
        self.rounds.close();
        if let Some(task) = &self.task {
            task.shutdown().await;
        }
    }
}

impl<S: Store> CollectorBuilder<S> {
    /// Replaces the default settings.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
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
    /// A setting is invalid, or the prefix is empty.
    pub fn build(mut self) -> Result<Collector<S>, ConfigError> {
        self.config.validate()?;
        require(!self.prefix.is_empty(), "prefix", "must not be empty")?;
        // A prefix that ended within a name would show part of a queue, and a neighbour's locks.
        if !self.prefix.ends_with(b"/") {
            self.prefix.push(b'/');
        }
        let rounds = Arc::new(Rounds {
            clock: Clock::starting_at(self.store.clock().now()),
            machine: Mutex::new(Judge::new(self.config.max_hold(), self.config.dry_run)),
            closed: Monitor::new(false),
            store: self.store,
            prefix: self.prefix,
            config: self.config,
            on_round: self.on_round,
        });
        Ok(Collector { rounds, task: None })
    }

    /// A collector that runs a round now, and another after each interval.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), or there is no tokio runtime.
    pub fn start(self) -> Result<Collector<S>, ConfigError> {
        let mut collector = self.build()?;
        let rounds = Arc::clone(&collector.rounds);
        let span = tracing::info_span!("lock_collector", prefix = text(&rounds.prefix));
        let task = Task::spawn(span, |stop| async move {
            let close = async {
                stop.requested().await;
                rounds.close();
            };
            tokio::join!(biased; close, rounds.run());
        })?;
        collector.task = Some(Arc::new(task));
        Ok(collector)
    }
}

impl<S: Store> Rounds<S> {
    fn close(&self) {
        self.closed.update(|closed| *closed = true);
    }

    async fn unless_closed<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            biased;
            () = self.closed.wait(|closed| closed.then_some(())) => Err(Error::ShutDown),
            result = work => Ok(result),
        }
    }

    async fn run(&self) {
        let mut failures = 0u32;
        loop {
            let pause = match self.round().await {
                Err(Error::Backend(error)) => {
                    failures = failures.saturating_add(1);
                    let asked_for = error.retry_after().unwrap_or_default();
                    self.config.backoff.delay(failures).max(asked_for)
                }
                Err(_) => return,
                Ok(report) => {
                    failures = 0;
                    let asked_for = report
                        .entries
                        .iter()
                        .filter_map(|entry| match &entry.error {
                            Some(Error::Backend(error)) => error.retry_after(),
                            _ => None,
                        });
                    asked_for.fold(self.config.interval(), Ord::max)
                }
            };
            if self.unless_closed(tokio::time::sleep(pause)).await.is_err() {
                return;
            }
        }
    }

    async fn round(&self) -> Result<Report, Error> {
        let list = self.within(self.store.list(&self.prefix));
        let result = match self.unless_closed(list).await? {
            Ok(list) => Ok(self.collect(list).await),
            Err(error) => {
                metrics::counter!("tenure_locks_request_failures_total", "request" => "list")
                    .increment(1);
                warn!(%error, "the locks could not be listed");
                Err(error.into())
            }
        };
        if let Some(observer) = &self.on_round
            && let Err(panic) = Panic::catch("on_round", || observer(&result))
        {
            tracing::error!(%panic, "a report was not delivered");
        }
        result
    }

    async fn collect(&self, list: Vec<kv::Entry>) -> Report {
        let mut decisions = Vec::new();
        self.machine
            .lock()
            .handle(self.clock.now(), list, &mut decisions);
        let mut entries: Vec<_> = stream::iter(decisions)
            .map(|(stored, decision)| self.carry_out(stored, decision))
            .buffer_unordered(self.config.concurrency)
            .collect()
            .await;
        entries.sort_by(|left, right| left.key.cmp(&right.key));
        let report = Report { entries };
        for outcome in Outcome::ALL {
            metrics::counter!("tenure_locks_collector_keys_total", "outcome" => outcome.label())
                .increment(report.count(outcome) as u64);
        }
        debug!(%report, "finished a round");
        report
    }

    async fn carry_out(&self, stored: kv::Entry, decision: Decision<Bytes, Bytes>) -> Entry {
        let names_holder = decision != Decision::NotALock && !stored.value.is_empty();
        let (age, outcome) = match decision {
            Decision::NotALock => (None, Ok(Outcome::Kept(Reason::NotALock))),
            Decision::Waiting => (None, Ok(Outcome::Kept(Reason::Waiting))),
            Decision::Young(age) => (Some(age), Ok(Outcome::Kept(Reason::TooYoung))),
            Decision::WouldBreak(age) => (Some(age), Ok(Outcome::WouldDelete)),
            Decision::Break(age, txn) => (Some(age), self.delete(txn).await),
        };
        let entry = Entry {
            holder: names_holder.then(|| text(&stored.value)),
            key: stored.key,
            lease: stored.lease,
            age,
            outcome: *outcome.as_ref().unwrap_or(&Outcome::Failed),
            error: outcome.err(),
        };
        log(&entry);
        entry
    }

    async fn delete(&self, txn: kv::Txn) -> Result<Outcome, Error> {
        if self.closed.read(|closed| *closed) {
            return Err(Error::ShutDown);
        }
        let reply = self.within(self.store.txn(txn)).await?;
        Ok(match reply.succeeded {
            true => Outcome::Deleted,
            false => Outcome::Kept(Reason::Changed),
        })
    }

    async fn within<T>(
        &self,
        request: impl Future<Output = Result<T, backend::Error>>,
    ) -> Result<T, backend::Error> {
        backend::Error::within(self.config.request_timeout, request).await
    }
}

fn log(entry: &Entry) {
    let (Some(age), Some(lease)) = (entry.age, entry.lease) else {
        return;
    };
    let age = format_args!("{:.1}s", age.as_secs_f64());
    let key = || text(&entry.key);
    let holder = entry.holder.as_deref().unwrap_or("unknown");
    let reason = "it has owned the lock for longer than max_hold";
    match (entry.outcome, &entry.error) {
        (Outcome::Deleted, _) => {
            warn!(key = key(), %age, %lease, holder, reason, "broke a stale lock")
        }
        (Outcome::WouldDelete, _) => {
            info!(key = key(), %age, %lease, holder, reason, "would break a stale lock (dry run)");
        }
        (_, Some(error)) => {
            warn!(key = key(), %age, %lease, holder, reason, %error, "could not confirm a break");
        }
        _ => {}
    }
}

impl<S> fmt::Debug for Collector<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector")
            .field("prefix", &text(&self.rounds.prefix))
            .field("config", &self.rounds.config)
            .finish_non_exhaustive()
    }
}

impl<S> fmt::Debug for CollectorBuilder<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CollectorBuilder")
            .field("prefix", &text(&self.prefix))
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
