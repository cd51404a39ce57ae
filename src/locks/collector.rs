use educe::Educe;
use futures_util::{StreamExt, stream};
use tracing::{debug, info, warn};

use super::desk::Bytes;
use super::machine::collector::{Collector as Judge, Decision};
use super::text::{show, text};
use super::{Config, Entry, Error, Outcome, Reason, Report};
use crate::backend::kv::{self, Store};
use crate::machine::Machine;
use crate::runtime::config::require;
use crate::runtime::{OnRound, Pace, Round, Rounds, Turns};
use crate::sync::Mutex;
use crate::{Clock, ConfigError, backend};

/// Breaks the locks that other clients leak. Any number may run at once.
///
/// It cannot tell a leak from a long hold, so **every client under its prefix must fence its
/// writes**. `etcdctl lock` does not, nor do etcd's elections, whose keys look the same.
///
/// Dropping the last clone stops the rounds, without waiting for them.
#[derive(Clone, Educe)]
#[educe(Debug(bound(false)))]
pub struct Collector<S>(Rounds<Driver<S>, Report, Error>);

/// Makes a [`Collector`].
#[must_use]
#[derive(Educe)]
#[educe(Debug(bound(false)))]
pub struct CollectorBuilder<S> {
    #[educe(Debug(ignore))]
    store: S,
    #[educe(Debug(method(show)))]
    prefix: Bytes,
    config: Config,
    #[educe(Debug(ignore))]
    on_round: Option<OnRound<Report, Error>>,
}

#[derive(Educe)]
#[educe(Debug(bound(false)))]
struct Driver<S> {
    #[educe(Debug(ignore))]
    store: S,
    #[educe(Debug(method(show)))]
    prefix: Bytes,
    config: Config,
    /// Never steps, as a wall clock that was set forward would make a young owner look old.
    clock: Clock,
    #[educe(Debug(ignore))]
    machine: Mutex<Judge<Bytes, Bytes>>,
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

    /// Runs one round now, after any that is under way. An owner's age counts from the first round
    /// that sees it owning, so a single round deletes nothing. It is safe to cancel.
    ///
    /// # Errors
    ///
    /// The list failed, and so nothing was deleted; or the collector was shut down. A delete that
    /// fails is only that key's [outcome](Entry).
    pub async fn round(&self) -> Result<Report, Error> {
        self.0.round().await
    }

    /// Sends no more deletes, and waits for those of its own task to be answered and logged.
    pub async fn shutdown(&self) {
        self.0.shutdown().await;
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
        let driver = Driver {
            clock: Clock::starting_at(self.store.clock().now()),
            machine: Mutex::new(Judge::new(self.config.max_hold(), self.config.dry_run)),
            store: self.store,
            prefix: self.prefix,
            config: self.config,
        };
        Ok(Collector(Rounds::new(driver, self.on_round)))
    }

    /// A collector that runs a round now, and another after each interval.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), or there is no tokio runtime.
    pub fn start(self) -> Result<Collector<S>, ConfigError> {
        let Collector(rounds) = self.build()?;
        let span = tracing::info_span!("lock_collector", prefix = text(&rounds.driver().prefix));
        rounds.start(span).map(Collector)
    }
}

impl<S: Store> Round for Driver<S> {
    type Report = Report;
    type Error = Error;

    const SHUT_DOWN: Error = Error::ShutDown;

    async fn run(&self, turns: &Turns) -> Result<Report, Error> {
        let list = self.within(self.store.list(&self.prefix));
        match turns.unless_closed(list).await.ok_or(Error::ShutDown)? {
            Ok(list) => Ok(self.collect(list, turns).await),
            Err(error) => {
                metrics::counter!("tenure_locks_request_failures_total", "request" => "list")
                    .increment(1);
                warn!(%error, "the locks could not be listed");
                Err(error.into())
            }
        }
    }

    fn pace(&self, result: &Result<Report, Error>) -> Pace {
        let entries = result.iter().flat_map(Report::entries);
        let errors = entries.filter_map(|entry| entry.error.as_ref());
        let waits = (errors.chain(result.as_ref().err())).map(|error| match error {
            Error::Backend(error) => error.retry_after(),
            _ => None,
        });
        Pace {
            interval: self.config.interval(),
            retry: result.is_err().then_some(self.config.backoff),
            at_least: waits.max().flatten(),
        }
    }
}

impl<S: Store> Driver<S> {
    async fn collect(&self, list: Vec<kv::Entry>, turns: &Turns) -> Report {
        let mut decisions = Vec::new();
        self.machine
            .lock()
            .handle(self.clock.now(), list, &mut decisions);
        let entries = stream::iter(decisions)
            .map(|(stored, decision)| self.carry_out(stored, decision, turns))
            .buffer_unordered(self.config.concurrency)
            .collect()
            .await;
        let report = Report::new(entries);
        for outcome in Outcome::ALL {
            metrics::counter!("tenure_locks_collector_keys_total", "outcome" => outcome.label())
                .increment(report.count(outcome) as u64);
        }
        debug!(%report, "finished a round");
        report
    }

    async fn carry_out(
        &self,
        stored: kv::Entry,
        decision: Decision<Bytes, Bytes>,
        turns: &Turns,
    ) -> Entry {
        let names_holder = decision != Decision::NotALock && !stored.value.is_empty();
        let (age, outcome) = match decision {
            Decision::NotALock => (None, Ok(Outcome::Kept(Reason::NotALock))),
            Decision::Waiting => (None, Ok(Outcome::Kept(Reason::Waiting))),
            Decision::Young(age) => (Some(age), Ok(Outcome::Kept(Reason::TooYoung))),
            Decision::WouldBreak(age) => (Some(age), Ok(Outcome::WouldDelete)),
            Decision::Break(age, _) if turns.is_closed() => (Some(age), Err(Error::ShutDown)),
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
