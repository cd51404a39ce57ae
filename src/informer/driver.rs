//! Makes the reflector's requests, and tells it what came of them.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, Sleep, sleep};

use super::cached::{Cached, Report};
use super::callbacks::Callbacks;
use super::intake::{BATCH, Intake};
use super::machine::{self, Effect, Op, Payload, Reflector};
use super::shared::Shared;
use super::{Config, Error};
use crate::backend::{
    self, ContinueToken, ErrorKind, Item, ListRequest, Source, Watch, WatchEvent, WatchRequest,
};
use crate::machine::{Machine, Time};
use crate::runtime::Stop;
use crate::{Object, Panic, Version};

/// How long past its timeout a watch may be silent before its connection counts as dead.
const WATCH_GRACE: Duration = Duration::from_secs(5);
/// A watch that ends sooner than this, with no event, has failed.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

type Input<K> = machine::Input<Cached<K>, Report, ContinueToken>;
type Request = machine::Request<ContinueToken>;

pub(super) struct Driver<S: Source> {
    source: S,
    config: Config,
    reflector: Reflector<Cached<S::Object>, Report, ContinueToken>,
    effects: Vec<Effect<Cached<S::Object>, Report, ContinueToken>>,
    intake: Intake<S::Object>,
    /// When the latest reply or batch of events arrived.
    now: Time,
    /// The latest failure, until it is reported.
    failure: Option<backend::Error>,
    /// Failures since a watch last worked.
    failures: u32,
    resync: Option<Pin<Box<Sleep>>>,
}

impl<S: Source> Driver<S> {
    pub(super) fn new(
        source: S,
        config: Config,
        callbacks: Callbacks<S::Object>,
        shared: Arc<Shared<S::Object>>,
    ) -> Self {
        Self {
            reflector: Reflector::new(config.streaming_list),
            effects: Vec::new(),
            intake: Intake::new(&source.describe(), callbacks, shared),
            now: source.clock().now(),
            failure: None,
            failures: 0,
            resync: None,
            source,
            config,
        }
    }

    pub(super) async fn run(mut self, stop: Stop) {
        tokio::select! {
            biased;
            () = stop.requested() => {}
            Err(panic) = Panic::catch_async("the source", self.follow()) => {
                tracing::error!(%panic, "the informer stops");
                self.intake.set_error(Some(panic.into()));
            }
        }
    }

    async fn follow(&mut self) {
        let period = self.config.resync;
        self.resync = (!period.is_zero()).then(|| Box::pin(sleep(period)));
        let mut next = self.handle(Input::Ready);
        while let Some(request) = next {
            self.intake.flush().await;
            next = match request {
                Request::List(after) => self.list(after).await,
                Request::Watch(after) => self.watch(after).await,
                Request::BackOff => self.back_off().await,
            };
        }
    }

    /// Gives the reflector an input, and returns the request that it makes, if it makes one.
    fn handle(&mut self, input: Input<S::Object>) -> Option<Request> {
        self.reflector.handle(self.now, input, &mut self.effects);
        let mut next = None;
        for effect in self.effects.drain(..) {
            match effect {
                Effect::Push(op) => self.intake.push(op),
                Effect::Request(request) => next = Some(request),
            }
        }
        next
    }

    fn fail(&mut self, error: backend::Error) -> Option<Request> {
        tracing::debug!(%error, "a request failed");
        let kind = error.kind();
        self.failure = Some(error);
        self.handle(Input::Failed(kind))
    }

    async fn list(&mut self, after: Option<ContinueToken>) -> Option<Request> {
        let source = self.source.clone();
        if after.is_none() {
            self.count_list();
        }
        let page = source.list(ListRequest::new(self.config.page_size, after));
        let page = backend::Error::within(self.config.request_timeout, page);
        let input = self.meanwhile(page).await.and_then(|page| {
            Ok(Input::Page {
                version: resumable(page.version)?,
                items: page.items.into_iter().map(cached).collect(),
                next: page.next,
            })
        });
        match input {
            Ok(input) => {
                self.intake.set_error(None);
                self.handle(input)
            }
            Err(error) => self.fail(error),
        }
    }

    async fn watch(&mut self, after: Option<Version>) -> Option<Request> {
        let source = self.source.clone();
        if after.is_none() {
            self.count_list();
        }
        let limit = self.config.watch_timeout.saturating_add(WATCH_GRACE);
        let deadline = pin!(sleep(limit));
        let open = source.watch(WatchRequest::new(after, self.config.watch_timeout));
        let open = backend::Error::within(self.config.request_timeout.min(limit), open);
        match self.meanwhile(open).await {
            Ok(stream) => {
                self.intake.set_error(None);
                self.read(stream, deadline).await
            }
            Err(error) => self.fail(error),
        }
    }

    async fn read(
        &mut self,
        mut stream: Watch<S::Object>,
        mut deadline: Pin<&mut Sleep>,
    ) -> Option<Request> {
        let opened = Instant::now();
        let mut worked = false;
        let outcome = 'watch: loop {
            let first = async {
                tokio::select! {
                    biased;
                    event = stream.next() => translate(event),
                    () = &mut deadline => Err(unanswered("the watch is silent past its timeout")),
                }
            };
            let mut input = self.meanwhile(first).await;
            for taken in 1.. {
                let event = match input {
                    Ok(Input::Ended) => break 'watch Ok(()),
                    Err(error) => break 'watch Err(error),
                    Ok(event) => event,
                };
                worked = true;
                if let Some(request) = self.handle(event) {
                    return Some(request);
                }
                if taken == BATCH {
                    break;
                }
                let more = poll_fn(|cx| Poll::Ready(stream.poll_next_unpin(cx).map(translate)));
                let Poll::Ready(next) = more.await else { break };
                input = next;
            }
            self.intake.flush().await;
        };
        worked |= opened.elapsed() >= SHORTEST_WATCH.min(self.config.watch_timeout / 2);
        if worked {
            self.failures = 0;
        }
        match outcome {
            Ok(()) if worked => self.handle(Input::Ended),
            Ok(()) => self.fail(unanswered("the server ended the watch at once")),
            Err(error) => self.fail(error),
        }
    }

    async fn back_off(&mut self) -> Option<Request> {
        self.failures = self.failures.saturating_add(1);
        let mut delay = self.config.backoff.delay(self.failures);
        if let Some(error) = self.failure.take() {
            delay = delay.max(error.retry_after().unwrap_or_default());
            tracing::warn!(%error, ?delay, "the cache is behind; trying again");
            self.intake.set_error(Some(Error::Backend(error)));
        }
        self.meanwhile(sleep(delay)).await;
        self.handle(Input::Ready)
    }

    /// Waits for `future`, and resyncs whenever that is due.
    async fn meanwhile<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        let output = loop {
            let Some(due) = &mut self.resync else {
                break future.await;
            };
            tokio::select! {
                biased;
                () = due => {}
                output = &mut future => break output,
            }
            self.intake.push(Op::Resync);
            self.intake.flush().await;
            self.resync = Some(Box::pin(sleep(self.config.resync)));
        };
        self.now = self.source.clock().now();
        output
    }

    fn count_list(&self) {
        tracing::debug!("listing");
        metrics::counter!("tenure_informer_lists_total", "source" => self.source.describe())
            .increment(1);
    }
}

fn cached<K: Object>(item: Item<K>) -> Result<Cached<K>, Report> {
    item.map(|object| Cached::new(Arc::new(object)))
}

fn translate<K: Object>(
    event: Option<Result<WatchEvent<K>, backend::Error>>,
) -> Result<Input<K>, backend::Error> {
    let versioned = |item: Result<Cached<K>, Report>| {
        resumable(
            item.as_ref()
                .map_or_else(Payload::version, Payload::version),
        )
        .map(|_| item)
    };
    Ok(match event {
        None => Input::Ended,
        Some(Err(error)) => return Err(error),
        Some(Ok(WatchEvent::Applied(item))) => Input::Applied(versioned(cached(item))?),
        Some(Ok(WatchEvent::Deleted(item))) => Input::Deleted(versioned(cached(item))?),
        Some(Ok(WatchEvent::Bookmark(version))) => Input::Bookmark(resumable(version)?),
        Some(Ok(WatchEvent::ListEnd(version))) => Input::ListEnd(resumable(version)?),
    })
}

/// A watch from no version, or from `0`, starts wherever the server likes and misses deletes.
fn resumable(version: Version) -> Result<Version, backend::Error> {
    if version.is_empty() || version.number() == Some(0) {
        let message = format!("the server sent version {version:?}, from which no watch resumes");
        return Err(backend::Error::new(ErrorKind::Undecodable, message));
    }
    Ok(version)
}

fn unanswered(message: &str) -> backend::Error {
    backend::Error::new(ErrorKind::Unknown, message)
}
