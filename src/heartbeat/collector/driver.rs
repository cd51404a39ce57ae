//! Carries out the collector machine's rounds.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::lists::List;
use super::turn::Turns;
use crate::backend::{self, Api, ErrorKind, Patch, Propagation};
use crate::heartbeat::machine::collector::{Answer, Change, Collector, Effect, Input, Write};
use crate::heartbeat::{Config, Entry, Error, Outcome, Reason, Report};
use crate::machine::Machine;
use crate::runtime::RateLimit;
use crate::sync::Mutex;
use crate::{Clock, Key, Panic, Uid};

pub(super) type CleanUp = Box<dyn Fn(Key, Uid) -> BoxFuture<'static, ()> + Send + Sync>;
pub(super) type OnRound = Box<dyn Fn(&Result<Report, Error>) + Send + Sync>;

/// An [`Api`] without its type.
pub(super) trait Writer: Send + Sync {
    fn write<'a>(&'a self, write: &'a Write<Key>, annotation: &'a str) -> Writing<'a>;
}

type Writing<'a> = BoxFuture<'a, Result<(), backend::Error>>;

impl<A: Api> Writer for A {
    fn write<'a>(&'a self, write: &'a Write<Key>, annotation: &'a str) -> Writing<'a> {
        Box::pin(async move {
            let (key, at) = (&write.key, &write.at.unchanged());
            let mark = match write.change {
                Change::Delete => return self.delete(key, at, Propagation::Unspecified).await,
                Change::Mark => Some(self.clock().now().to_string()),
                Change::Unmark => None,
            };
            let patch = Patch::default().annotation(annotation, mark.as_deref());
            self.patch(key, at, &patch).await.map(|_| ())
        })
    }
}

pub(super) struct Driver {
    pub(super) config: Config,
    pub(super) kind: String,
    pub(super) clock: Clock,
    pub(super) writer: Box<dyn Writer>,
    pub(super) objects: Box<dyn List>,
    pub(super) references: Vec<Box<dyn List>>,
    pub(super) clean_up: Option<CleanUp>,
    pub(super) on_round: Option<OnRound>,
    pub(super) machine: Mutex<Collector<Key>>,
    /// Clean-ups that have not ended, kept so that a cancelled round loses none.
    pub(super) owed: Mutex<BTreeSet<(Key, Uid)>>,
    pub(super) deletes: RateLimit,
    /// Until when the server has asked for no more writes.
    pub(super) throttled: Mutex<Option<(Instant, Duration)>>,
    pub(super) turns: Turns,
}

/// What the machine has asked for, sorted by kind.
#[derive(Default)]
struct Work<'a> {
    list: Option<&'a (dyn List + 'static)>,
    writes: Vec<Write<Key>>,
    entries: Vec<Entry>,
    clean_ups: Vec<(Key, Uid)>,
}

impl Driver {
    /// Runs rounds until shut down, the first at once.
    pub(super) async fn run(&self) {
        let mut failures = 0u32;
        loop {
            let pause = match self.round().await {
                Err(Error::ShutDown) => return,
                Err(error) if error.is_transient() => {
                    failures = failures.saturating_add(1);
                    let backoff = self.config.backoff.delay(failures);
                    backoff.min(self.config.interval).max(error.retry_after())
                }
                _ => {
                    failures = 0;
                    self.config.interval
                }
            };
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = self.turns.closed() => return,
            }
        }
    }

    #[tracing::instrument(level = "info", skip_all, fields(kind = self.kind))]
    pub(super) async fn round(&self) -> Result<Report, Error> {
        let _turn = self.turns.take().await.ok_or(Error::ShutDown)?;
        let start = Instant::now();
        let result = self.collect().await;
        self.record(&result, start.elapsed());
        if let Some(on_round) = &self.on_round
            && let Err(panic) = Panic::catch("on_round", || on_round(&result))
        {
            tracing::error!(%panic, "the round's report was not taken");
        }
        result
    }

    async fn collect(&self) -> Result<Report, Error> {
        let mut errors = BTreeMap::new();
        let mut work = self.feed([Input::Start]);
        while let Some(list) = work.list {
            let read = tokio::select! {
                biased;
                () = self.turns.closed() => Err(Error::ShutDown),
                read = self.read(list, &mut errors) => read,
            };
            work = self.feed([read
                .as_ref()
                .map_or(Input::ListFailed, |()| Input::ListEnded)]);
            let owed = self.owed.lock().clone();
            let clean_ups = stream::iter(owed).map(|due| self.clean_up(due));
            (clean_ups.buffer_unordered(self.config.concurrency).count()).await;
            read?;
        }
        let Work {
            mut entries,
            writes,
            ..
        } = work;
        for entry in &mut entries {
            entry.error = errors.remove(&entry.key);
            if let Some(error) = &entry.error {
                tracing::warn!(key = %entry.key, %error, "keeping an object that cannot be read");
            }
        }
        self.write_all(writes, &mut entries).await?;
        Ok(Report::new(entries))
    }

    async fn read(&self, list: &dyn List, errors: &mut BTreeMap<Key, Error>) -> Result<(), Error> {
        let mut after = None;
        loop {
            let batch = list.page(&self.config, after).await?;
            self.feed(batch.inputs);
            errors.extend(batch.errors);
            after = batch.next;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    /// A shutdown stops further writes, and waits for those in flight and their clean-up.
    async fn write_all(
        &self,
        mut writes: Vec<Write<Key>>,
        entries: &mut Vec<Entry>,
    ) -> Result<(), Error> {
        // Marks go first, so that the rate limit on deletes does not hold them up.
        writes.sort_by_key(|write| write.change == Change::Delete);
        let mut left = writes.len();
        let admitted = stream::iter(writes).then(|write| self.admit(write));
        let sent = (admitted.take_until(self.turns.closed())).map(|write| self.write(write));
        let mut answered = pin!(sent.buffer_unordered(self.config.concurrency).boxed());
        while let Some(reported) = answered.next().await {
            entries.extend(reported);
            left -= 1;
        }
        if left > 0 {
            Err(Error::ShutDown)
        } else {
            Ok(())
        }
    }

    async fn admit(&self, write: Write<Key>) -> Write<Key> {
        let throttle = || {
            let (since, delay) = self.throttled.lock().take()?;
            delay.checked_sub(since.elapsed())
        };
        while let Some(wait) = throttle() {
            tokio::time::sleep(wait).await;
        }
        if write.change == Change::Delete {
            self.deletes.pass().await;
        }
        write
    }

    async fn write(&self, write: Write<Key>) -> Vec<Entry> {
        let request = self.writer.write(&write, &self.config.annotation);
        let result = backend::Error::within(self.config.request_timeout, request).await;
        let (answer, mut error) = match result {
            Ok(()) => (Answer::Done, None),
            Err(error) if error.kind() == ErrorKind::NotFound => (Answer::Absent, None),
            Err(error) if error.kind() == ErrorKind::Conflict => (Answer::Conflict, None),
            Err(error) => {
                tracing::warn!(key = %write.key, change = ?write.change, %error, "write failed");
                if let Some(delay) = error.retry_after() {
                    *self.throttled.lock() = Some((Instant::now(), delay));
                }
                (Answer::Failed, Some(Error::Backend(error)))
            }
        };
        let mut work = self.feed([Input::Answered(write, answer)]);
        for due in work.clean_ups {
            error = self.clean_up(due).await.err();
        }
        for entry in &mut work.entries {
            entry.error = error.take();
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

    fn feed(&self, inputs: impl IntoIterator<Item = Input<Key>>) -> Work<'_> {
        let (now, mut effects) = (self.clock.now(), Vec::new());
        let mut machine = self.machine.lock();
        for input in inputs {
            machine.handle(now, input, &mut effects);
        }
        drop(machine);
        let mut work = Work::default();
        for effect in effects {
            match effect {
                Effect::ListObjects => work.list = Some(&*self.objects),
                Effect::ListReferences(source) => work.list = Some(&*self.references[source]),
                Effect::Write(write) => work.writes.push(write),
                Effect::Report(key, uid, outcome) => {
                    self.announce(&key, &uid, outcome);
                    let error = None;
                    work.entries.push(Entry {
                        key,
                        uid,
                        outcome,
                        error,
                    });
                }
                Effect::CleanUp(key, uid) => {
                    self.owed.lock().insert((key.clone(), uid.clone()));
                    work.clean_ups.push((key, uid));
                }
            }
        }
        work
    }

    fn announce(&self, key: &Key, uid: &Uid, outcome: Outcome) {
        let reason = "unreferenced, and marked for longer than the timeout";
        match outcome {
            Outcome::Deleted => {
                tracing::info!(%key, %uid, reason, "deleted object");
                metrics::counter!("tenure_heartbeat_deletes_total", "kind" => self.kind.clone())
                    .increment(1);
            }
            Outcome::WouldDelete => tracing::info!(%key, %uid, reason, "would delete object"),
            Outcome::Kept(Reason::WouldMark) => {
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
                for (outcome, count) in report.tally() {
                    let labels = [kind.clone(), ("outcome", outcome.to_string())];
                    metrics::gauge!("tenure_heartbeat_objects", &labels).set(count as f64);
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
