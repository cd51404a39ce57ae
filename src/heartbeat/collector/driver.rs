//! Carries out the collector machine's rounds.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::Instant;

use super::lists::{List, Objects};
use crate::heartbeat::machine::collector::{Answer, Change, Collector, Effect, Input, Write};
use crate::heartbeat::machine::wire;
use crate::heartbeat::{Config, Entry, Error, Outcome, Reason, Report};
use crate::machine::Machine;
use crate::runtime::{Pace, RateLimit, Round, Turns};
use crate::sync::Mutex;
use crate::{Clock, Key, Panic, Uid, backend};

pub(super) type CleanUp = Box<dyn Fn(Key, Uid) -> BoxFuture<'static, ()> + Send + Sync>;

pub(super) struct Driver {
    pub(super) config: Config,
    pub(super) kind: String,
    pub(super) clock: Clock,
    pub(super) objects: Box<dyn Objects>,
    pub(super) references: Vec<Box<dyn List>>,
    pub(super) clean_up: Option<CleanUp>,
    pub(super) machine: Mutex<Collector<Key>>,
    /// Clean-ups that have not ended, kept so that a cancelled round loses none.
    pub(super) owed: Mutex<BTreeSet<(Key, Uid)>>,
    pub(super) deletes: RateLimit,
    /// Until when the server has asked for no more writes.
    pub(super) throttled: Mutex<Option<(Instant, Duration)>>,
}

/// What the machine has asked for, and what has come of it.
#[derive(Default)]
struct Work {
    due: VecDeque<Effect<Key>>,
    entries: Vec<Entry>,
    clean_ups: Vec<(Key, Uid)>,
    undecodable: BTreeMap<Key, Error>,
    /// The error of the last list that failed.
    error: Option<Error>,
    aborted: Option<Error>,
    /// When the last reading of the references began and ended.
    read: Option<(Instant, Instant)>,
}

impl Round for Driver {
    type Report = Report;
    type Error = Error;

    const SHUT_DOWN: Error = Error::ShutDown;

    /// A shutdown stops further writes, and waits for those in flight and their clean-up.
    #[tracing::instrument(level = "info", name = "round", skip_all, fields(kind = self.kind))]
    async fn run(&self, turns: &Turns) -> Result<Report, Error> {
        let (start, mut work) = (Instant::now(), Work::default());
        self.feed([Input::Start], &mut work);
        let writes = stream::unfold(&mut work, |work| async move {
            Some((self.write(self.next_write(work, turns).await?), work))
        });
        let written = writes.buffer_unordered(self.config.concurrency).concat();
        let mut entries = written.boxed().await;
        entries.append(&mut work.entries);
        let result = work.aborted.map_or_else(|| Ok(Report::new(entries)), Err);
        self.record(&result, start.elapsed());
        result
    }

    fn pace(&self, result: &Result<Report, Error>) -> Pace {
        let passing = result.as_ref().err().filter(|error| error.is_transient());
        Pace {
            interval: self.config.interval,
            retry: passing.map(|_| self.config.backoff),
            at_least: passing.map(Error::retry_after),
        }
    }
}

impl Driver {
    /// Lists and waits until there is a write to send at once, or the round has none left.
    async fn next_write(&self, work: &mut Work, turns: &Turns) -> Option<Write<Key>> {
        loop {
            let effect = work.due.pop_front()?;
            if turns
                .unless_closed(self.prepare(&effect, work))
                .await
                .is_none()
            {
                work.aborted = Some(Error::ShutDown);
                return None;
            }
            match effect {
                Effect::Write(write) => return Some(write),
                Effect::ListObjects => {
                    let owed = self.owed.lock().clone();
                    let clean_ups = stream::iter(owed).map(|due| self.clean_up(due));
                    (clean_ups.buffer_unordered(self.config.concurrency).count()).await;
                }
                _ => {}
            }
        }
    }

    async fn prepare(&self, effect: &Effect<Key>, work: &mut Work) {
        match effect {
            Effect::ListObjects => self.read(&*self.objects, work).await,
            Effect::ListReferences(source) => {
                let began = work.read.filter(|_| *source > 0).unzip().0;
                let began = began.unwrap_or_else(Instant::now);
                self.read(&*self.references[*source], work).await;
                work.read = Some((began, Instant::now()));
            }
            Effect::AwaitTurn => {
                self.sit_out_throttle().await;
                self.deletes.ready().await;
                let view = work
                    .read
                    .map(|(began, ended)| (ended.elapsed(), ended - began));
                let (age, took) = view.unwrap_or((Duration::MAX, Duration::ZERO));
                self.feed([Input::Turn { age, took }], work);
            }
            Effect::Write(write) if write.change == Change::Delete => self.deletes.pass().await,
            _ => self.sit_out_throttle().await,
        }
    }

    async fn read(&self, list: &dyn List, work: &mut Work) {
        let outcome = list.read(&self.config).await.map(|(inputs, undecodable)| {
            work.undecodable.extend(undecodable);
            self.feed(inputs, work);
        });
        let end = wire::list_end(outcome.as_ref().copied().map_err(Error::backend_kind));
        work.error = outcome.err().or(work.error.take());
        self.feed([end], work);
    }

    async fn sit_out_throttle(&self) {
        let throttle = || {
            let (since, delay) = self.throttled.lock().take()?;
            delay.checked_sub(since.elapsed())
        };
        while let Some(wait) = throttle() {
            tokio::time::sleep(wait).await;
        }
    }

    async fn write(&self, write: Write<Key>) -> Vec<Entry> {
        let verb = wire::write(&write, &self.config.annotation, self.clock.now());
        let request = self.objects.send(&write.key, verb);
        let result = backend::Error::within(self.config.request_timeout, request).await;
        let answer = wire::answer(result.as_ref().copied().map_err(backend::Error::kind));
        let mut work = Work::default();
        if let (Answer::Failed, Err(error)) = (answer, result) {
            if let Some(delay) = error.retry_after() {
                *self.throttled.lock() = Some((Instant::now(), delay));
            }
            work.error = Some(error.into());
        }
        self.feed([Input::Answered(write, answer)], &mut work);
        for (due, entry) in work.clean_ups.into_iter().zip(&mut work.entries) {
            entry.error = self.clean_up(due).await.err();
        }
        work.entries
    }

    async fn clean_up(&self, due: (Key, Uid)) -> Result<(), Error> {
        let (key, uid) = &due;
        let call = Panic::catch_async("on_deleted", async {
            if let Some(clean_up) = &self.clean_up {
                clean_up(key.clone(), uid.clone()).await;
            }
        });
        let Ok(result) = tokio::time::timeout(self.config.request_timeout, call).await else {
            tracing::error!(%key, %uid, "clean-up timed out, and runs again in the next round");
            return Ok(());
        };
        self.owed.lock().remove(&due);
        result.map_err(|panic| {
            tracing::error!(%key, %uid, %panic, "clean-up failed");
            panic.into()
        })
    }

    fn feed(&self, inputs: impl IntoIterator<Item = Input<Key>>, work: &mut Work) {
        let (now, mut effects) = (self.clock.now(), Vec::new());
        let mut machine = self.machine.lock();
        for input in inputs {
            machine.handle(now, input, &mut effects);
        }
        drop(machine);
        for effect in effects {
            match effect {
                Effect::Abort => work.aborted = work.error.clone(),
                Effect::Report(key, uid, outcome) => {
                    let error = match outcome {
                        Outcome::Failed => work.error.clone(),
                        _ => work.undecodable.remove(&key),
                    };
                    let entry = Entry {
                        key,
                        uid,
                        outcome,
                        error,
                    };
                    self.announce(&entry);
                    work.entries.push(entry);
                }
                Effect::CleanUp(key, uid) => {
                    self.owed.lock().insert((key.clone(), uid.clone()));
                    work.clean_ups.push((key, uid));
                }
                effect => work.due.push_back(effect),
            }
        }
    }

    fn announce(&self, entry: &Entry) {
        let Entry {
            key, uid, outcome, ..
        } = entry;
        let reason = "unreferenced, and marked for longer than the timeout";
        match (outcome, &entry.error) {
            (_, Some(error)) => {
                tracing::warn!(%key, %uid, %outcome, %error, "object left for the next round")
            }
            (Outcome::Deleted, _) => {
                tracing::info!(%key, %uid, reason, "deleted object");
                metrics::counter!("tenure_heartbeat_deletes_total", "kind" => self.kind.clone())
                    .increment(1);
            }
            (Outcome::WouldDelete, _) => tracing::info!(%key, %uid, reason, "would delete object"),
            (Outcome::Kept(Reason::WouldMark), _) => {
                tracing::info!(%key, %uid, reason = "unreferenced", "would mark object");
            }
            _ => tracing::debug!(%key, %uid, reason = %outcome, "did not delete object"),
        }
    }

    fn record(&self, result: &Result<Report, Error>, took: Duration) {
        let kind = ("kind", self.kind.clone());
        let label = match result {
            Ok(report) => {
                tracing::info!(?took, "round finished: {report}");
                for outcome in Outcome::ALL {
                    let labels = [kind.clone(), ("outcome", outcome.to_string())];
                    metrics::gauge!("tenure_heartbeat_objects", &labels)
                        .set(report.count(outcome) as f64);
                }
                metrics::histogram!("tenure_heartbeat_round_seconds", "kind" => self.kind.clone())
                    .record(took);
                "ok"
            }
            Err(Error::ShutDown) => return,
            Err(error) => {
                tracing::error!(%error, "round failed, and wrote nothing");
                "error"
            }
        };
        let labels = [kind, ("result", label.to_owned())];
        metrics::counter!("tenure_heartbeat_rounds_total", &labels).increment(1);
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (&self.kind, &self.config).fmt(f)
    }
}
