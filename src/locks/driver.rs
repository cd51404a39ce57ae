//! Carries out the client machine's effects on a store, and feeds it what comes of them.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::{AbortHandle, Abortable, BoxFuture, FutureExt, abortable};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::{debug, info, warn};

use super::Config;
use super::desk::{Bytes, Desk, Inbox, Status};
use super::machine::Ticket;
use super::machine::client::{Effect, Input, News, Step};
use super::machine::wire::{self, Lane, Supersedes};
use super::text::text;
use crate::backend::Error;
use crate::backend::kv::{LeaseId, Revision, Store, Txn, Write};
use crate::runtime::Stop;

/// What a finished job has to say.
enum Event {
    Input(Input<Bytes, Bytes>),
    /// A lease, and when it was asked for: it lasts at least its time from then.
    Granted(LeaseId, Instant),
    GrantFailed(Error),
    Nothing,
}

/// The one job of a lane. Dropping it stops the job.
struct Running {
    job: AbortHandle,
    /// How many of the lane's jobs in a row have failed.
    failures: u32,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.job.abort();
    }
}

/// It ends with an event, and its lane's new count of failures.
type Job = BoxFuture<'static, (Event, u32)>;

type LanedJob = BoxFuture<'static, (Option<Lane>, (Event, u32))>;

/// What every job needs.
struct Link<S> {
    store: S,
    config: Config,
    permits: Semaphore,
}

pub(super) struct Driver<S> {
    link: Arc<Link<S>>,
    desk: Desk,
    jobs: FuturesUnordered<Abortable<LanedJob>>,
    lanes: HashMap<Lane, Running>,
    lease_asked_for: Instant,
}

impl<S: Store> Driver<S> {
    pub(super) fn new(store: S, config: Config, desk: Desk) -> Self {
        let permits = Semaphore::new(config.concurrency.min(Semaphore::MAX_PERMITS));
        Self {
            link: Arc::new(Link {
                store,
                config,
                permits,
            }),
            desk,
            jobs: FuturesUnordered::new(),
            lanes: HashMap::default(),
            lease_asked_for: Instant::now(),
        }
    }

    pub(super) async fn run(mut self, inbox: Inbox, stop: Stop) {
        loop {
            tokio::select! {
                biased;
                () = stop.requested() => break,
                Some(finished) = self.jobs.next() => {
                    if let Ok((lane, (event, failures))) = finished {
                        self.finished(lane, event, failures);
                    }
                }
                commands = inbox.commands() => {
                    for command in commands {
                        let effects = self.desk.obey(command);
                        self.perform(effects);
                    }
                }
            }
            tokio::task::coop::consume_budget().await;
        }
        drop(self.jobs);
        for effect in self.desk.close() {
            if let Effect::Abandon(lease) = effect {
                self.link.revoke(lease, "the locker was shut down").await;
            }
        }
    }

    fn finished(&mut self, lane: Option<Lane>, event: Event, failures: u32) {
        if let Some(running) = lane.and_then(|lane| self.lanes.get_mut(&lane)) {
            running.failures = failures;
        }
        let input = match event {
            Event::Input(input) => input,
            Event::Granted(lease, asked_for) => {
                self.lease_asked_for = asked_for;
                self.desk.note_for_all(None);
                Input::Granted(Some(lease))
            }
            Event::GrantFailed(error) => {
                self.desk.note_for_all(Some(&error));
                let link = Arc::clone(&self.link);
                let wait = async move {
                    let failures = link.back_off("grant", &error, failures).await;
                    (Event::Input(Input::Granted(None)), failures)
                };
                return self.start(lane, failures, wait.boxed());
            }
            Event::Nothing => return,
        };
        let effects = self.desk.handle(input);
        self.perform(effects);
    }

    fn perform(&mut self, effects: Vec<Effect<Bytes, Bytes>>) {
        for effect in effects {
            let lane = match wire::supersedes(&effect) {
                Supersedes::Nothing => None,
                Supersedes::Lane(lane) => Some(lane),
                Supersedes::Everything => {
                    self.lanes.clear();
                    None
                }
            };
            let earlier = lane.and_then(|lane| self.lanes.remove(&lane));
            let failures = earlier.map_or(0, |earlier| earlier.failures);
            if let Some(job) = self.job(effect, failures) {
                self.start(lane, failures, job);
            }
        }
    }

    fn job(&self, effect: Effect<Bytes, Bytes>, failures: u32) -> Option<Job> {
        let link = Arc::clone(&self.link);
        Some(match effect {
            Effect::Grant => link.grant(failures).boxed(),
            Effect::Keep(lease) => link.keep(lease, self.lease_asked_for).boxed(),
            Effect::Abandon(lease) => link.abandon(lease).boxed(),
            Effect::Send(ticket, step, txn) => {
                let caller = self.desk.caller(ticket.id);
                link.send(ticket, step, txn, caller, failures).boxed()
            }
            Effect::Watch(ticket, key, seen) => link.watch(ticket, key, seen, failures).boxed(),
            Effect::Sweep(lease) => link.sweep(lease).boxed(),
            Effect::Tell(id, news) => {
                if news == News::Lost {
                    metrics::counter!("tenure_locks_lost_total").increment(1);
                    warn!(acquisition = id.0, "lost a lock");
                }
                return None;
            }
        })
    }

    fn start(&mut self, lane: Option<Lane>, failures: u32, job: Job) {
        let (future, job) = abortable(job.map(move |end| (lane, end)).boxed());
        self.jobs.push(future);
        if let Some(lane) = lane {
            self.lanes.insert(lane, Running { job, failures });
        }
    }
}

impl<S: Store> Link<S> {
    async fn within<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        Error::within(self.config.request_timeout, request).await
    }

    /// Reports a failure, waits before the machine hears of it, and counts it.
    async fn back_off(&self, request: &'static str, error: &Error, failures: u32) -> u32 {
        let failures = failures.saturating_add(1);
        sleep(self.delay(request, error, failures)).await;
        failures
    }

    fn delay(&self, request: &'static str, error: &Error, failures: u32) -> Duration {
        metrics::counter!("tenure_locks_request_failures_total", "request" => request).increment(1);
        warn!(request, %error, failures, "a request failed");
        let asked_for = error.retry_after().unwrap_or_default();
        self.config.backoff.delay(failures).max(asked_for)
    }

    async fn grant(self: Arc<Self>, failures: u32) -> (Event, u32) {
        let asked_for = Instant::now();
        match self.within(self.store.grant(self.config.lease)).await {
            Ok(lease) => {
                info!(%lease, reason = "a caller wants a lock", "created a lease");
                (Event::Granted(lease, asked_for), 0)
            }
            Err(error) => (Event::GrantFailed(error), failures),
        }
    }

    /// Ends when the lease has, or may have: each renewal counts from when it was sent.
    async fn keep(self: Arc<Self>, lease: LeaseId, mut renewed: Instant) -> (Event, u32) {
        let ttl = self.config.lease;
        loop {
            sleep_until(renewed + ttl / 3).await;
            match timeout_at(renewed + ttl, self.renew(lease)).await {
                Ok(Some(sent)) => renewed = sent,
                Ok(None) | Err(_) => return (Event::Input(Input::LeaseLost(lease)), 0),
            }
        }
    }

    /// When the renewal that succeeded was sent, or `None` if the lease has ended. The waits are
    /// short enough for several tries within the lease's time.
    async fn renew(&self, lease: LeaseId) -> Option<Instant> {
        let patience = self.config.request_timeout.min(self.config.lease / 4);
        let mut failures = 0u32;
        loop {
            let sent = Instant::now();
            match Error::within(patience, self.store.renew(lease)).await {
                Ok(()) => return Some(sent),
                Err(error) if wire::ends_lease(&error) => return None,
                Err(error) => {
                    failures = failures.saturating_add(1);
                    let longest = error.retry_after().unwrap_or(self.config.lease / 10);
                    sleep(self.delay("renew", &error, failures).min(longest)).await;
                }
            }
        }
    }

    async fn abandon(self: Arc<Self>, lease: LeaseId) -> (Event, u32) {
        metrics::counter!("tenure_locks_leases_lost_total").increment(1);
        self.revoke(lease, "the lease was lost").await;
        (Event::Nothing, 0)
    }

    async fn send(
        self: Arc<Self>,
        ticket: Ticket,
        step: Step,
        txn: Txn,
        caller: Option<Status>,
        failures: u32,
    ) -> (Event, u32) {
        let write = txn.writes.first().cloned();
        let permit = self.permits.acquire().await;
        let answer = self.within(self.store.txn(txn)).await;
        drop(permit);
        if let Some(caller) = &caller {
            caller.note(answer.as_ref().err());
        }
        let failures = match &answer {
            Err(error) if wire::ends_lease(error) => 0,
            Err(error) => self.back_off(step_name(step), error, failures).await,
            // A look follows every failed watch, and must not reset its backoff.
            Ok(_) if step == Step::Look => failures,
            Ok(reply) => {
                if let Some(write) = write.filter(|_| reply.succeeded) {
                    log_write(&write, caller.is_some());
                }
                0
            }
        };
        (Event::Input(wire::answered(ticket, step, answer)), failures)
    }

    async fn revoke(&self, lease: LeaseId, reason: &'static str) {
        match self.within(self.store.revoke(lease)).await {
            Ok(()) => info!(%lease, reason, "deleted a lease and its keys"),
            Err(error) if wire::ends_lease(&error) => info!(%lease, "a lease has ended"),
            Err(error) => warn!(%lease, reason, %error, "a lease is left to expire"),
        }
    }

    async fn watch(
        self: Arc<Self>,
        ticket: Ticket,
        key: Bytes,
        seen: Revision,
        failures: u32,
    ) -> (Event, u32) {
        let failures = match timeout(self.config.recheck, self.store.deleted(&key, seen)).await {
            Ok(Err(error)) => self.back_off("watch", &error, failures).await,
            Ok(Ok(())) | Err(_) => 0,
        };
        (Event::Input(Input::WatchEnded(ticket)), failures)
    }

    async fn sweep(self: Arc<Self>, lease: LeaseId) -> (Event, u32) {
        sleep(self.config.recheck).await;
        let keys = self.within(self.store.leased_keys(lease)).await;
        if let Err(error) = &keys {
            self.back_off("sweep", error, 0).await;
        }
        (Event::Input(wire::swept(lease, keys)), 0)
    }
}

fn step_name(step: Step) -> &'static str {
    match step {
        Step::Join => "lock",
        Step::Look => "look",
        Step::Leave => "unlock",
    }
}

fn log_write(write: &Write, has_caller: bool) {
    let key = || text(write.key());
    match write {
        Write::Put(..) => debug!(
            key = key(),
            reason = "a caller wants the lock",
            "created a key"
        ),
        Write::Delete(_) if has_caller => {
            debug!(
                key = key(),
                reason = "its caller released it",
                "deleted a key"
            );
        }
        Write::Delete(_) => {
            metrics::counter!("tenure_locks_swept_total").increment(1);
            info!(
                key = key(),
                reason = "it landed after its caller had gone",
                "deleted a key"
            );
        }
    }
}
