//! The sweep's handle and driver.

use std::fmt;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use hashbrown::HashSet;
use serde::de::IgnoredAny;
use tracing::Instrument;

use super::error::guarded;
use super::machine::sweep::{Effect, Input, Sweep};
use super::machine::{Sight, Stamp};
use super::{Creator, Entry, Error, ExternalId, Outcome, Policy, Provider, Reason, Report, scope};
use crate::backend::{self, Api, ListRequest};
use crate::machine::{Machine, Time};
use crate::runtime::Task;
use crate::runtime::config::require;
use crate::sync::Monitor;
use crate::{ConfigError, Key, Panic};

const PAGE_SIZE: u32 = 500;

type OnRound = Box<dyn Fn(&Result<Report, Error>) + Send + Sync>;

/// The sweep: deletes the resources that have a [`Creator`]'s tags and that no object can adopt.
///
/// Those are duplicates from a delay longer than the grace period, and the resources of objects
/// whose finalizer was removed by hand. Any number of replicas may sweep at once.
pub struct Collector<A: Api, P> {
    driver: Arc<Driver<A, P>>,
    task: Option<Arc<Task>>,
}

/// Makes a [`Collector`].
#[must_use]
pub struct CollectorBuilder<A: Api, P>(Driver<A, P>);

struct Driver<A: Api, P> {
    creator: Creator<A, P>,
    dry_run: bool,
    on_round: Option<OnRound>,
    closed: Monitor<bool>,
}

/// A resource that is being judged.
struct Case {
    id: ExternalId,
    owner: Key,
    stamp: Stamp,
    machine: Sweep<ExternalId, IgnoredAny>,
}

enum Progress {
    Decided(Outcome),
    Waiting(Time),
}

impl<A: Api, P: Provider> Collector<A, P> {
    /// Starts on a collector with the creator's objects, provider, scope and settings.
    pub fn builder(creator: &Creator<A, P>) -> CollectorBuilder<A, P> {
        let creator = creator.clone();
        CollectorBuilder(Driver {
            creator,
            dry_run: false,
            on_round: None,
            closed: Monitor::new(false),
        })
    }

    /// Runs one round now. If it meets a resource with no owner, it lasts a grace period. It is safe
    /// to cancel.
    ///
    /// # Errors
    ///
    /// A list failed, and so nothing was deleted; or a shutdown cut the round short.
    pub async fn round(&self) -> Result<Report, Error> {
        self.driver.round().await
    }

    /// Ends any round under way, and the task.
    pub async fn shutdown(&self) {
        self.driver.closed.update(|closed| *closed = true);
        if let Some(task) = &self.task {
            task.shutdown().await;
        }
    }
}

impl<A: Api, P: Provider> CollectorBuilder<A, P> {
    /// Reports what would be deleted, and deletes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.0.dry_run = dry_run;
        self
    }

    /// Calls `observer` with the result of every round.
    pub fn on_round(
        mut self,
        observer: impl Fn(&Result<Report, Error>) + Send + Sync + 'static,
    ) -> Self {
        self.0.on_round = Some(Box::new(observer));
        self
    }

    /// A collector that does nothing until [`Collector::round`] is called.
    ///
    /// # Errors
    ///
    /// The provider has no tags.
    pub fn build(self) -> Result<Collector<A, P>, ConfigError> {
        let tags = self.0.creator.shared.codec.abilities.tags;
        require(tags, "abilities.tags", "is needed for a sweep")?;
        Ok(Collector {
            driver: Arc::new(self.0),
            task: None,
        })
    }

    /// A collector that runs a round now, and another after each sweep interval.
    ///
    /// # Errors
    ///
    /// The provider has no tags, or there is no tokio runtime.
    pub fn start(self) -> Result<Collector<A, P>, ConfigError> {
        let driver = self.build()?.driver;
        let running = Arc::clone(&driver);
        let task = Task::spawn(tracing::Span::current(), |stop| async move {
            tokio::select! {
                () = running.run() => {}
                () = stop.requested() => {}
            }
        })?;
        Ok(Collector {
            driver,
            task: Some(Arc::new(task)),
        })
    }
}

impl<A: Api, P: Provider> Driver<A, P> {
    async fn run(&self) {
        let config = &self.creator.shared.config;
        let mut failures = 0u32;
        loop {
            let delay = match self.round().await {
                Ok(_) => {
                    failures = 0;
                    config.sweep_interval
                }
                Err(error) => {
                    failures = failures.saturating_add(1);
                    config
                        .backoff
                        .delay(failures)
                        .max(error.retry_after().unwrap_or_default())
                }
            };
            tokio::time::sleep(delay).await;
        }
    }

    async fn round(&self) -> Result<Report, Error> {
        let result = tokio::select! {
            biased;
            () = self.closed.wait(|closed| closed.then_some(())) => return Err(Error::ShutDown),
            result = self.sweep().instrument(tracing::info_span!("sweep")) => result,
        };
        match &result {
            Ok(report) => {
                tracing::info!(%report, "swept");
                for ((outcome, reason), count) in report.tally() {
                    metrics::counter!("tenure_create_swept_total", "outcome" => outcome, "reason" => reason)
                        .increment(count);
                }
            }
            Err(error) => tracing::warn!(%error, "the sweep failed"),
        }
        let outcome = if result.is_ok() { "ok" } else { "failed" };
        metrics::counter!("tenure_create_sweeps_total", "outcome" => outcome).increment(1);
        if let Some(observer) = &self.on_round
            && let Err(error) = Panic::catch("on_round", || observer(&result))
        {
            tracing::error!(%error);
        }
        result
    }

    async fn sweep(&self) -> Result<Report, Error> {
        let shared = &*self.creator.shared;
        let (config, scope) = (&shared.config, &shared.codec.scope);
        let tags = scope.tags();
        let limit = config.request_timeout.max(config.sweep_interval);
        let listed = guarded("list", limit, async { shared.provider.list(&tags).await }).await?;
        let mut named = Ok(self.external_names().await?);

        let (mut entries, mut cases) = (Vec::new(), Vec::new());
        for found in listed.into_iter().filter(|found| scope.covers(&found.tags)) {
            let id = found.id;
            match scope::owner(&found.tags) {
                Some((owner, stamp)) => cases.push(Case {
                    machine: Sweep::new(id.clone(), stamp.clone(), config.grace),
                    id,
                    owner,
                    stamp,
                }),
                None => entries.push(Entry {
                    id,
                    owner: None,
                    outcome: Outcome::Kept(Reason::MalformedTags),
                    error: None,
                }),
            }
        }

        loop {
            let names = &named;
            let judged = stream::iter(std::mem::take(&mut cases)).map(|mut case| async move {
                let progress = match names {
                    Ok(names) => self.judge(&mut case, names).await,
                    Err(error) => Err(Error::clone(error)),
                };
                (progress, case)
            });
            let mut judged = judged.buffer_unordered(config.concurrency);
            let mut resume = Time::UNIX_EPOCH;
            while let Some((progress, case)) = judged.next().await {
                let (outcome, error) = match progress {
                    Ok(Progress::Waiting(until)) => {
                        resume = resume.max(until);
                        cases.push(case);
                        continue;
                    }
                    Ok(Progress::Decided(outcome)) => (outcome, None),
                    Err(error) => {
                        tracing::warn!(id = %case.id, %error, "a resource could not be swept");
                        (Outcome::Failed, Some(error))
                    }
                };
                entries.push(Entry {
                    id: case.id,
                    owner: Some(case.owner),
                    outcome,
                    error,
                });
            }
            drop(judged);
            if cases.is_empty() {
                return Ok(Report::new(entries));
            }
            shared.api.clock().sleep_until(resume).await;
            // An object may have taken a resource over during the wait.
            named = self.external_names().await;
        }
    }

    /// Spares a read of the owner for each settled resource, and keeps one that an object of
    /// another name has taken over. It is never a ground for a delete.
    async fn external_names(&self) -> Result<HashSet<ExternalId>, Error> {
        let shared = &self.creator.shared;
        let (mut names, mut after) = (HashSet::new(), None);
        loop {
            let list = shared.api.list(ListRequest::new(PAGE_SIZE, after));
            let page = backend::Error::within(shared.config.request_timeout, list).await?;
            let objects = page.items.iter().flatten();
            names.extend(objects.filter_map(|object| shared.codec.external_name(object)));
            after = page.next;
            if after.is_none() {
                return Ok(names);
            }
        }
    }

    async fn judge(&self, case: &mut Case, named: &HashSet<ExternalId>) -> Result<Progress, Error> {
        if named.contains(&case.id) {
            return Ok(Progress::Decided(Outcome::Kept(Reason::Recorded)));
        }
        let shared = &*self.creator.shared;
        let limit = shared.config.request_timeout;
        let (mut effects, mut input) = (Vec::with_capacity(1), Input::Begin);
        loop {
            case.machine
                .handle(shared.api.clock().now(), input, &mut effects);
            input = match effects.remove(0) {
                Effect::ReadOwner => {
                    let owner = backend::Error::within(limit, shared.api.get(&case.owner)).await?;
                    let view = owner.map(|owner| shared.codec.read(&owner, Policy::Manage));
                    Input::Owner(view.transpose()?.map(|(view, _)| view))
                }
                Effect::Read => {
                    let read = async { shared.provider.read(&case.id).await };
                    let tags = shared.codec.scope.attempt_tags(&case.stamp);
                    Input::Seen(match guarded("read", limit, read).await? {
                        None => Sight::Absent,
                        Some(found) if found.has(&tags) => Sight::Tagged,
                        Some(_) => Sight::Untagged,
                    })
                }
                Effect::Wait(until) => return Ok(Progress::Waiting(until)),
                Effect::Keep(reason) => return Ok(Progress::Decided(Outcome::Kept(reason))),
                Effect::Delete(reason) if self.dry_run => {
                    tracing::info!(id = %case.id, %reason, "would delete a resource");
                    return Ok(Progress::Decided(Outcome::WouldDelete(reason)));
                }
                Effect::Delete(reason) => {
                    shared.delete(&case.id, reason.label()).await?;
                    return Ok(Progress::Decided(Outcome::Deleted(reason)));
                }
            };
        }
    }
}

impl<A: Api, P> Clone for Collector<A, P> {
    fn clone(&self) -> Self {
        Self {
            driver: Arc::clone(&self.driver),
            task: self.task.clone(),
        }
    }
}

impl<A: Api, P> fmt::Debug for Collector<A, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Collector")
            .field("creator", &self.driver.creator))
        .finish_non_exhaustive()
    }
}

impl<A: Api, P> fmt::Debug for CollectorBuilder<A, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("CollectorBuilder")
            .field("creator", &self.0.creator))
        .finish_non_exhaustive()
    }
}
