use std::collections::{BTreeMap, HashMap, VecDeque};
use std::pin::pin;

use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};

use super::endpoint::Endpoint;
use super::{Config, Document, Input, Outcome, Request};
use crate::backend::{Error, ErrorKind, Kind};
use crate::informer::{Event, Informer};
use crate::machine::{Machine, Time};
use crate::runtime::Stop;
use crate::{Clock, Key, Object, Panic};

pub(super) struct Driver {
    pub(super) clock: Clock,
    pub(super) config: Config,
    pub(super) endpoints: BTreeMap<Kind, Box<dyn Endpoint>>,
    pub(super) informers: Vec<(Kind, Informer<Document>)>,
}

/// How often in a row the requests about each object have failed.
type Failures = HashMap<(Kind, Key), u32>;

impl Driver {
    pub(super) async fn run<M>(self, machine: M, stop: Stop)
    where
        M: Machine<Input = Input, Effect = Request> + Clone,
    {
        let mut panics = 0u32;
        while let Err(panic) = self.live(machine.clone(), &stop).await {
            tracing::error!(%panic, "the machine starts again");
            panics = panics.saturating_add(1);
            tokio::select! {
                () = stop.requested() => break,
                () = tokio::time::sleep(self.config.backoff.delay(panics)) => {}
            }
        }
        for (_, informer) in &self.informers {
            informer.shutdown().await;
        }
    }

    /// One life of the machine, until it is stopped or panics.
    async fn live<M>(&self, mut machine: M, stop: &Stop) -> Result<(), Panic>
    where
        M: Machine<Input = Input, Effect = Request>,
    {
        let mut events = stream::select_all(self.informers.iter().map(|(kind, informer)| {
            let kind = kind.clone();
            informer.subscribe().map(move |event| input(&kind, event))
        }));
        let mut stopped = pin!(stop.requested());
        let mut unsent = VecDeque::new();
        let (mut sent, mut held) = (FuturesUnordered::new(), FuturesUnordered::new());
        let mut failures = Failures::new();
        let mut requests = Vec::new();
        let result = loop {
            let room = self.config.concurrency - sent.len();
            sent.extend((unsent.drain(..room.min(unsent.len()))).map(|request| self.send(request)));
            tokio::task::consume_budget().await;
            let input = tokio::select! {
                () = &mut stopped => break Ok(()),
                Some(input) = held.next() => input,
                // While requests queue up, events wait in the informers, which coalesce them.
                Some(input) = events.next(), if unsent.is_empty() => input,
                Some((request, result)) = sent.next() => {
                    let (outcome, due) = self.outcome(&request, result, &mut failures);
                    held.push(self.hold(Input::Answered(request, outcome), due));
                    continue;
                }
            };
            let handle = || machine.handle(self.clock.now(), input, &mut requests);
            if let Err(panic) = Panic::catch("the machine", handle) {
                break Err(panic);
            }
            for request in requests.drain(..) {
                match request {
                    Request::Requeue(_, _, due) => {
                        held.push(self.hold(Input::Answered(request, Outcome::Done), due));
                    }
                    request => unsent.push_back(request),
                }
            }
        };
        sent.count().await;
        result
    }

    async fn send(&self, request: Request) -> (Request, Result<Outcome, Error>) {
        let (kind, key) = request.target();
        let result = match self.endpoints.get(kind) {
            Some(endpoint) => {
                Error::within(self.config.request_timeout, endpoint.perform(&request)).await
            }
            None => Err(Error::new(
                ErrorKind::NotServed,
                format!("the controller was given no API for {kind}"),
            )),
        };
        let reason = "the machine asked for it";
        match (&request, &result) {
            (_, Err(error)) => tracing::warn!(%kind, %key, %error, "a request failed"),
            (Request::Create(..), Ok(Outcome::Object(_))) => {
                tracing::info!(%kind, %key, reason, "created");
            }
            (Request::Delete(..), Ok(Outcome::Done)) => {
                tracing::info!(%kind, %key, reason, "deleted");
            }
            _ => {}
        }
        let label = if result.is_ok() { "answered" } else { "failed" };
        metrics::counter!("tenure_controller_requests_total", "result" => label).increment(1);
        (request, result)
    }

    /// What the machine is told, and when.
    fn outcome(
        &self,
        request: &Request,
        result: Result<Outcome, Error>,
        failures: &mut Failures,
    ) -> (Outcome, Time) {
        let (kind, key) = request.target();
        let target = (kind.clone(), key);
        let earlier = failures.remove(&target);
        match result {
            Ok(outcome) => (outcome, Time::UNIX_EPOCH),
            Err(error) => {
                let count = earlier.unwrap_or(0).saturating_add(1);
                failures.insert(target, count);
                let delay = self.config.backoff.delay(count);
                let delay = delay.max(error.retry_after().unwrap_or_default());
                (Outcome::Failed(error.failure()), self.clock.now() + delay)
            }
        }
    }

    fn hold(&self, input: Input, due: Time) -> impl Future<Output = Input> {
        self.clock.sleep_until(due).map(|()| input)
    }
}

fn input(kind: &Kind, event: Event<Document>) -> Input {
    let kind = kind.clone();
    match event {
        Event::Added(object) | Event::Updated { new: object, .. } => Input::Applied(kind, object),
        Event::Deleted { object, .. } => Input::Deleted(kind, object.key(), object.uid()),
        Event::Synced => Input::Synced(kind),
    }
}
