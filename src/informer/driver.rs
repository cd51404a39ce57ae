//! Makes the reflector's requests, and tells it what came of them.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, Sleep, sleep};

use super::cached::{Cached, Report, cached};
use super::callbacks::Callbacks;
use super::intake::Intake;
use super::machine::wire::{self, Call};
use super::machine::{self, Effect, Op, Reflector};
use super::prefetch::BURST;
use super::shared::Shared;
use super::{Config, Error};
use crate::Panic;
use crate::backend::{
    self, ContinueToken, ErrorKind, ListRequest, Progress, Sighting, Source, Watch, WatchRequest,
};
use crate::machine::{Machine, Time};
use crate::runtime::Stop;

/// A longer `Retry-After` would freeze the cache on the word of one reply.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);

type Input<K> = machine::Input<Cached<K>, Report, ContinueToken>;
type Request = machine::Request<ContinueToken>;

pub(super) struct Driver<S: Source> {
    source: S,
    config: Config,
    reflector: Reflector<Cached<S::Object>, Report, ContinueToken>,
    effects: Vec<Effect<Cached<S::Object>, Report, ContinueToken>>,
    intake: Intake<S::Object>,
    /// How the list under way has got on.
    progress: Progress,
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
            progress: Progress::default(),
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
            next = match self.config.limits().call(request) {
                Call::List { request, timeout } => self.list(request, timeout).await,
                Call::Watch {
                    request,
                    timeout,
                    deadline,
                } => self.watch(request, timeout, deadline).await,
                Call::BackOff => self.back_off().await,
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

    async fn list(&mut self, request: ListRequest, timeout: Duration) -> Option<Request> {
        let source = self.source.clone();
        if request.after.is_none() {
            self.begin_list();
        }
        let reply = backend::Error::within(timeout, source.list_lazily(request));
        let input = self.meanwhile(reply).await.and_then(|decode| {
            // The first item is always decoded, since `progress` knows a page by it.
            let (is_relist, mut is_first) = (self.intake.is_synced(), true);
            let mut is_held =
                |item: &Sighting<'_>| !std::mem::take(&mut is_first) && self.intake.confirm(item);
            let page = decode(is_relist.then_some(&mut is_held))?;
            self.progress.note(&source, &page)?;
            wire::page(page, cached)
        });
        match input {
            Ok(input) => {
                self.intake.set_error(None);
                self.handle(input)
            }
            Err(error) => self.fail(error),
        }
    }

    async fn watch(
        &mut self,
        request: WatchRequest,
        timeout: Duration,
        deadline: Duration,
    ) -> Option<Request> {
        let (source, from) = (self.source.clone(), request.after.clone());
        if from.is_none() {
            self.begin_list();
        }
        let deadline = pin!(sleep(deadline));
        let open = backend::Error::within(timeout, source.watch(request));
        let stream = match self.meanwhile(open).await {
            Ok(stream) => stream,
            Err(error) => return self.fail(error),
        };
        self.intake.set_error(None);
        let opened = Instant::now();
        let error = match self.read(stream, deadline).await {
            Ok(Some(request)) => return Some(request),
            outcome => outcome.err(),
        };
        let (limits, lasted) = (self.config.limits(), opened.elapsed());
        let input = limits.closed(error.as_ref().map(backend::Error::kind), lasted);
        self.failure = error;
        if self.reflector.cursor() != from.as_ref() || !limits.is_brief(lasted) {
            self.failures = 0;
        } else if from.is_some() && self.failure.is_none() {
            self.failure = Some(unanswered("the server ended the watch at once"));
        }
        self.handle(input)
    }

    /// Feeds the reflector until the watch ends, or until it makes another request.
    async fn read(
        &mut self,
        mut stream: Watch<S::Object>,
        mut deadline: Pin<&mut Sleep>,
    ) -> Result<Option<Request>, backend::Error> {
        loop {
            let first = async {
                tokio::select! {
                    biased;
                    event = stream.next() => event,
                    () = &mut deadline => Some(Err(unanswered("the watch is silent past its timeout"))),
                }
            };
            let mut next = self.meanwhile(first).await;
            for taken in 1.. {
                let Some(event) = next else { return Ok(None) };
                if let Some(request) = self.handle(wire::event(event?, cached)?) {
                    return Ok(Some(request));
                }
                if taken == BURST {
                    break;
                }
                let more = poll_fn(|cx| Poll::Ready(stream.poll_next_unpin(cx)));
                let Poll::Ready(more) = more.await else { break };
                next = more;
            }
            self.intake.flush().await;
        }
    }

    async fn back_off(&mut self) -> Option<Request> {
        self.failures = self.failures.saturating_add(1);
        let mut delay = self.config.backoff.delay(self.failures);
        if let Some(error) = self.failure.take() {
            let asked = error.retry_after().unwrap_or_default();
            delay = delay.max(asked.min(LONGEST_RETRY_AFTER));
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

    fn begin_list(&mut self) {
        (self.progress, self.failure) = Default::default();
        tracing::debug!("listing");
        metrics::counter!("tenure_informer_lists_total", "source" => self.source.describe())
            .increment(1);
    }
}

fn unanswered(message: &str) -> backend::Error {
    backend::Error::new(ErrorKind::Unknown, message)
}
