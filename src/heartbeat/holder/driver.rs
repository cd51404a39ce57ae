//! Sends the holder machine's requests, and tells it what the cache of references shows.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Stream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::claims::Claims;
use super::template::{Template, fill};
use crate::backend::{Api, Error as Failure, ErrorKind, Patch, Propagation};
use crate::heartbeat::machine::holder::{Reply, Request};
use crate::heartbeat::machine::wire::{Call, Collection, Identity, Verb};
use crate::heartbeat::{Config, Error};
use crate::informer::Event;
use crate::runtime::Stop;
use crate::{Key, Object};

type Answered<T> = (Reply<Arc<T>>, Option<Error>);

pub(super) struct Driver<O: Api, R: Api> {
    pub(super) identity: Identity,
    pub(super) config: Config,
    pub(super) objects: O,
    pub(super) references: R,
    pub(super) new_object: Template<O::Object>,
    pub(super) new_reference: Template<R::Object>,
    pub(super) claims: Arc<Claims<Arc<O::Object>>>,
    pub(super) permits: Semaphore,
}

/// However the task ends, nobody is left waiting for it.
impl<O: Api, R: Api> Drop for Driver<O, R> {
    fn drop(&mut self) {
        self.claims.abandon();
    }
}

impl<O, R> Driver<O, R>
where
    O: Api<Object: Serialize + DeserializeOwned>,
    R: Api<Object: Serialize + DeserializeOwned>,
{
    pub(super) async fn run(&self, events: impl Stream<Item = Event<R::Object>>, stop: Stop) {
        let mut events = pin!(events.fuse());
        let mut keys = FuturesUnordered::new();
        let mut drained = pin!(async {
            stop.requested().await;
            let settled = tokio::time::timeout(self.config.request_timeout, self.claims.settled());
            if settled.await.is_err() {
                tracing::warn!("stopping with references left: the next start removes them");
            }
        });
        let mut check = pin!(tokio::time::sleep(self.config.check_interval()));
        // By key, since the last check: the backoff grows while someone keeps deleting a reference.
        let mut losses = BTreeMap::<Key, u32>::new();
        loop {
            tokio::select! {
                biased;
                () = &mut drained => return,
                requests = self.claims.requests() => for (key, request) in requests {
                    let mut pauses = 0;
                    if request == Request::Pause {
                        tracing::warn!(%key, "someone has deleted the reference: writing it again");
                        pauses = *losses.entry(key.clone()).and_modify(|it| *it += 1).or_default();
                    }
                    keys.push(self.pursue(key, request, pauses, &stop));
                },
                Some(()) = keys.next() => {}
                Some(event) = events.next() => self.observe(&event),
                () = &mut check => {
                    check.set(tokio::time::sleep(self.config.check_interval()));
                    losses.clear();
                    self.claims.check();
                }
            }
        }
    }

    fn observe(&self, event: &Event<R::Object>) {
        let (old, new) = match event {
            Event::Added(new) => (None, Some(&**new)),
            Event::Updated { old, new } => (Some(&**old), Some(&**new)),
            Event::Deleted { object, .. } => (Some(&**object), None),
            _ => return,
        };
        if let Some((key, input)) = self.identity.observed(old, new) {
            self.claims.post(&key, input);
        }
    }

    /// Sends one key's requests until the machine has no more.
    #[tracing::instrument(level = "info", name = "hold", skip_all, fields(%key))]
    async fn pursue(&self, key: Key, mut request: Request, mut pauses: u32, stop: &Stop) {
        let mut retry_after = Duration::ZERO;
        loop {
            // Keyed by the operating system's randomness, which no seed can make repeat.
            let nonce = RandomState::new().hash_one(());
            let reply = if let Some(call) = self.identity.call(&key, &request, nonce) {
                let (reply, error) = self.send(&key, &request, &call).await;
                if let (Reply::Failed, Some(error)) = (&reply, error) {
                    tracing::warn!(?request, %error, "request failed");
                    retry_after = error.retry_after();
                    // A release that fails is no reason to fail the acquire that follows it.
                    if !error.is_transient() && !matches!(request, Request::DeleteReference(_)) {
                        self.claims.refuse(&key, error);
                    }
                }
                reply
            } else {
                pauses = pauses.saturating_add(1);
                self.pause(pauses, std::mem::take(&mut retry_after), stop)
                    .await;
                Reply::Done
            };
            match self.claims.reply(&key, reply) {
                Some(next) => request = next,
                None => return,
            }
        }
    }

    /// A shutdown cuts one backoff short, so that a release gets its try before time is up.
    async fn pause(&self, pauses: u32, retry_after: Duration, stop: &Stop) {
        metrics::counter!("tenure_heartbeat_retries_total", "kind" => self.objects.describe())
            .increment(1);
        let stopping = stop.requested().now_or_never().is_some();
        let backoff = if stopping { 1 } else { pauses };
        let backoff = self.config.backoff.delay(backoff);
        tokio::time::sleep(retry_after).await;
        tokio::select! {
            () = tokio::time::sleep(backoff.saturating_sub(retry_after)) => {}
            () = stop.requested(), if !stopping => {}
        }
    }

    async fn send(&self, key: &Key, request: &Request, call: &Call) -> Answered<O::Object> {
        let _permit = self.permits.acquire().await;
        match call.collection {
            Collection::Objects => {
                let new =
                    |added: &_| fill("object template", &self.new_object, key, &call.key, added);
                let outcome = self.perform(&self.objects, key, call, new).await;
                self.report(request, call, outcome, |object| {
                    Some(Arc::new(object.clone()))
                })
            }
            Collection::References => {
                let new = |added: &_| {
                    let new = fill(
                        "reference template",
                        &self.new_reference,
                        key,
                        &call.key,
                        added,
                    )?;
                    // A collector could not see a reference that lost these on the way.
                    let cause = "the reference's type does not keep its name and annotations";
                    let is_whole = self.identity.own_target(&new).as_ref() == Some(key);
                    is_whole
                        .then_some(new)
                        .ok_or_else(|| Error::unusable(key, cause))
                };
                let outcome = self.perform(&self.references, key, call, new).await;
                self.report(request, call, outcome, |_| None)
            }
        }
    }

    async fn perform<A: Api>(
        &self,
        api: &A,
        held: &Key,
        Call { key, verb, .. }: &Call,
        new: impl FnOnce(&Patch) -> Result<A::Object, Error>,
    ) -> Result<Option<A::Object>, Error> {
        let limit = self.config.request_timeout;
        let found = match verb {
            Verb::Get => Failure::within(limit, api.get(key)).await?,
            Verb::Create(added) => Some(Failure::within(limit, api.create(&new(added)?)).await?),
            Verb::Patch(at, patch) => {
                Some(Failure::within(limit, api.patch(key, at, patch)).await?)
            }
            Verb::Delete(at) => {
                Failure::within(limit, api.delete(key, at, Propagation::Unspecified)).await?;
                None
            }
        };
        // A backend may fill in or drop a namespace, and no later request would then find it.
        match found.as_ref().map(Object::key).filter(|known| known != key) {
            Some(known) => Err(Error::unusable(
                held,
                format!("the server knows {key} as {known}"),
            )),
            None => Ok(found),
        }
    }

    fn report<T: Object>(
        &self,
        request: &Request,
        Call { key, .. }: &Call,
        outcome: Result<Option<T>, Error>,
        payload: impl FnOnce(&T) -> Option<Arc<O::Object>>,
    ) -> Answered<O::Object> {
        match (request, &outcome) {
            (_, Ok(Some(found))) if found.is_deleting() => {
                tracing::info!(deleting = %key, finalizers = ?found.finalizers(), "waiting for it to go");
            }
            (Request::CreateReference, Ok(_)) => {
                tracing::info!(reference = %key, reason = "wanted", "created reference");
            }
            (Request::DeleteReference(_), Ok(_)) => {
                tracing::info!(reference = %key, reason = "not wanted", "deleted reference");
            }
            (Request::CreateObject, Ok(Some(created))) => {
                tracing::info!(uid = %created.uid(), reason = "wanted and absent", "created object");
                let kind = self.objects.describe();
                metrics::counter!("tenure_heartbeat_creates_total", "kind" => kind).increment(1);
            }
            _ => {}
        }
        let kind = |error: &Error| error.backend_kind().unwrap_or(ErrorKind::Invalid);
        let seen = outcome.as_ref().map(Option::as_ref).map_err(kind);
        (self.identity.reply(request, seen, payload), outcome.err())
    }
}
