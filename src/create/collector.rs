//! The sweep's handle and driver.

use std::collections::BTreeSet;
use std::time::Duration;

use educe::Educe;
use futures_util::{StreamExt, stream};
use tracing::Instrument;

use super::error::guarded;
use super::machine::reconcile::Removal;
use super::machine::sweep::{Effect, Input, Sweep, Unowned};
use super::machine::wire::{Census, Listed};
use super::{Creator, Entry, Error, ExternalId, Outcome, Provider, Reason, Report};
use crate::backend::Api;
use crate::machine::Time;
use crate::runtime::config::{positive, require};
use crate::runtime::{OnRound, Pace, Round, Rounds, Turns};
use crate::sync::Mutex;
use crate::{ConfigError, Key};

/// The sweep: looks at every resource that has a [`Creator`]'s tags and that no object records.
///
/// It deletes those that were never reported ready, such as a duplicate from a delay longer than
/// the grace period. It keeps all others, and reports them as [strays](Report::strays). Any number
/// of replicas may sweep at once.
#[derive(Educe)]
#[educe(Clone(bound(false)), Debug(bound(false)))]
pub struct Collector<A: Api, P>(Rounds<Driver<A, P>, Report, Error>);

/// Makes a [`Collector`].
#[must_use]
#[derive(Educe)]
#[educe(Debug(bound(false)))]
pub struct CollectorBuilder<A: Api, P> {
    creator: Creator<A, P>,
    dry_run: bool,
    delete_unowned: Option<(Duration, usize)>,
    #[educe(Debug(ignore))]
    on_round: Option<OnRound<Report, Error>>,
}

#[derive(Educe)]
#[educe(Debug(bound(false)))]
struct Driver<A: Api, P> {
    creator: Creator<A, P>,
    dry_run: bool,
    #[educe(Debug(ignore))]
    unowned: Option<Mutex<Unowned<ExternalId>>>,
}

/// A resource that is being judged.
struct Case {
    id: ExternalId,
    owner: Key,
    machine: Sweep<ExternalId>,
}

enum Progress {
    Decided(Outcome),
    Waiting(Time),
}

impl<A: Api, P: Provider> Collector<A, P> {
    /// Starts on a collector with the creator's objects, provider, scope and settings.
    pub fn builder(creator: &Creator<A, P>) -> CollectorBuilder<A, P> {
        CollectorBuilder {
            creator: creator.clone(),
            dry_run: false,
            delete_unowned: None,
            on_round: None,
        }
    }

    /// Runs one round now. If it meets a resource to delete, it lasts two grace periods. It is safe
    /// to cancel.
    ///
    /// # Errors
    ///
    /// A list failed, and so nothing was deleted; or a shutdown cut the round short.
    pub async fn round(&self) -> Result<Report, Error> {
        self.0.round().await
    }

    /// Ends any round under way, and the task.
    pub async fn shutdown(&self) {
        self.0.shutdown().await;
    }
}

impl<A: Api, P: Provider> CollectorBuilder<A, P> {
    /// Reports what would be deleted, and changes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Also deletes resources that **may hold data**: those that this collector has reported as
    /// [`Reason::Unowned`] in every round for `least_age`, and at most `most_per_round` of them.
    ///
    /// Every resource of a rebuilt cluster is unowned until its object is restored, so allow far
    /// longer than a restore takes.
    pub fn delete_unowned(mut self, least_age: Duration, most_per_round: usize) -> Self {
        self.delete_unowned = Some((least_age, most_per_round));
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
    /// The provider has no tags, or a setting is zero.
    pub fn build(self) -> Result<Collector<A, P>, ConfigError> {
        let tags = self.creator.account.wire.abilities.tags;
        require(tags, "abilities.tags", "is needed for a sweep")?;
        if let Some((least_age, most_per_round)) = self.delete_unowned {
            positive("least_age", least_age)?;
            positive("most_per_round", most_per_round)?;
        }
        let driver = Driver {
            creator: self.creator,
            dry_run: self.dry_run,
            unowned: (self.delete_unowned).map(|(age, most)| Mutex::new(Unowned::new(age, most))),
        };
        Ok(Collector(Rounds::new(driver, self.on_round)))
    }

    /// A collector that runs a round now, and another after each sweep interval.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), or there is no tokio runtime.
    pub fn start(self) -> Result<Collector<A, P>, ConfigError> {
        self.build()?
            .0
            .start(tracing::Span::current())
            .map(Collector)
    }
}

impl<A: Api, P: Provider> Round for Driver<A, P> {
    type Report = Report;
    type Error = Error;

    const SHUT_DOWN: Error = Error::ShutDown;

    async fn run(&self, turns: &Turns) -> Result<Report, Error> {
        let sweep = self.sweep().instrument(tracing::info_span!("sweep"));
        let result = turns.unless_closed(sweep).await.ok_or(Error::ShutDown)?;
        match &result {
            Ok(report) => self.publish(report),
            Err(error) => tracing::warn!(%error, "the sweep failed"),
        }
        let outcome = if result.is_ok() { "ok" } else { "failed" };
        metrics::counter!("tenure_create_sweeps_total", "outcome" => outcome).increment(1);
        result
    }

    fn pace(&self, result: &Result<Report, Error>) -> Pace {
        let config = &self.creator.shared.config;
        Pace {
            interval: config.sweep_interval,
            retry: result.is_err().then_some(config.backoff),
            at_least: result.as_ref().err().and_then(Error::retry_after),
        }
    }
}

impl<A: Api, P: Provider> Driver<A, P> {
    async fn sweep(&self) -> Result<Report, Error> {
        let (shared, account) = (&*self.creator.shared, &*self.creator.account);
        let (config, clock, tags) = (
            &shared.config,
            shared.api.clock(),
            account.wire.scope_tags(),
        );
        let limit = config.request_timeout.max(config.sweep_interval);
        let listed = guarded("list", limit, async { account.provider.list(&tags).await }).await?;
        let mut census = Ok(self.creator.census().await?);

        let ripe = self
            .unowned
            .iter()
            .flat_map(|it| it.lock().ripe(clock.now()));
        let ripe = BTreeSet::from_iter(ripe);
        let (mut entries, mut cases) = (Vec::new(), Vec::new());
        for found in listed {
            match account.wire.listed(&found, clock.now()) {
                Listed::Stranger => {}
                Listed::Malformed => entries.push(Entry {
                    id: found.id,
                    owner: None,
                    outcome: Outcome::Kept(Reason::MalformedTags),
                    error: None,
                }),
                Listed::Case(owner, machine) => cases.push(Case {
                    machine: machine.ripe(ripe.contains(&found.id)),
                    id: found.id,
                    owner,
                }),
            }
        }

        loop {
            let objects = &census;
            let judged = stream::iter(std::mem::take(&mut cases)).map(|mut case| async move {
                let progress = match objects {
                    Ok(census) => self.judge(&mut case, census).await,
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
                break;
            }
            clock.sleep_until(resume).await;
            // An object may have taken a resource over during the wait.
            census = self.creator.census().await;
        }

        if let Some(unowned) = &self.unowned {
            let is_unowned = |it: &&Entry| {
                use {Outcome::Kept, Outcome::WouldDelete, Reason::Unowned};
                matches!(it.outcome, Kept(Unowned) | WouldDelete(Unowned))
            };
            let ids = entries.iter().filter(is_unowned).map(|it| it.id.clone());
            unowned.lock().note(clock.now(), ids);
        }
        Ok(Report::new(entries))
    }

    async fn judge(&self, case: &mut Case, census: &Census<ExternalId>) -> Result<Progress, Error> {
        let (creator, id) = (&self.creator, &case.id);
        let mut holders = census.about(Some(id), Some(&case.machine.stamp().uid));
        if !case.machine.is_recorded(&holders) {
            creator
                .add_namesake(census.real_key(&case.owner), &mut holders)
                .await?;
        }
        let (grace, clock) = (creator.shared.config.grace, creator.shared.api.clock());
        let mut input = Input::Begin(holders);
        let outcome = loop {
            input = match case.machine.handle(grace, clock.now(), input) {
                Effect::Wait(until) => return Ok(Progress::Waiting(until)),
                Effect::Read => {
                    let found = creator.read(id).await?;
                    Input::Seen(found.map(|found| creator.account.wire.sight(&found)))
                }
                Effect::Doom(reason) | Effect::Delete(reason) if self.dry_run => {
                    tracing::info!(%id, %reason, "would delete a resource");
                    break Outcome::WouldDelete(reason);
                }
                Effect::Doom(_) => {
                    let result = creator.untag(id, Removal::Doom).await;
                    let warn =
                        |error: &_| tracing::warn!(%id, %error, "a tag could not be removed");
                    Input::Doomed(result.inspect_err(warn).is_ok())
                }
                Effect::Delete(reason) => {
                    creator.delete(id, reason.label()).await?;
                    break Outcome::Deleted(reason);
                }
                Effect::Keep(reason) => break Outcome::Kept(reason),
                Effect::Fail => {
                    let (key, problem) =
                        (case.owner.clone(), "it or its record cannot be read".into());
                    return Err(Error::Record { key, problem });
                }
            };
        };
        Ok(Progress::Decided(outcome))
    }

    fn publish(&self, report: &Report) {
        tracing::info!(%report, "swept");
        for (outcome, count) in report.tally() {
            let (outcome, reason) = outcome.rank();
            metrics::counter!("tenure_create_swept_total", "outcome" => outcome, "reason" => reason)
                .increment(count as u64);
        }
        for Entry {
            id, owner, outcome, ..
        } in report.strays()
        {
            let owner = owner.as_ref().map(tracing::field::display);
            tracing::warn!(%id, owner, %outcome, "no object records a resource");
        }
        let wire = &self.creator.account.wire;
        let (kind, account) = (
            wire.scope.parts().1,
            wire.account.clone().unwrap_or_default(),
        );
        metrics::gauge!("tenure_create_strays", "kind" => kind, "account" => account)
            .set(report.strays().count() as f64);
    }
}
