//! Sends the holder machine's requests, and tells it what the cache of references shows.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Stream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::Template;
use super::claims::Claims;
use crate::backend::{self, Api, ErrorKind, Patch, Preconditions, Propagation};
use crate::heartbeat::machine::holder::{Reply, Request};
use crate::heartbeat::record::{self, Identity};
use crate::heartbeat::{Config, Error};
use crate::informer::Event;
use crate::runtime::Stop;
use crate::{Key, Object, Panic};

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
        self.claims.close();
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
        loop {
            tokio::select! {
                biased;
                () = &mut drained => return,
                requests = self.claims.requests() => {
                    let pursue = |(key, request)| self.pursue(key, request, &stop);
                    keys.extend(requests.into_iter().map(pursue));
                }
                Some(()) = keys.next() => {}
                Some(event) = events.next() => self.observe(&event),
            }
        }
    }

    fn observe(&self, event: &Event<R::Object>) {
        let (reference, exists) = match event {
            Event::Added(reference) | Event::Updated { new: reference, .. } => (reference, true),
            Event::Deleted { object, .. } => (object, false),
            _ => return,
        };
        if let Some(key) = self.identity.own_target(&**reference) {
            let at = exists.then(|| Preconditions::unchanged(&**reference));
            self.claims.cached(&key, at);
        }
    }

    /// Sends one key's requests until the machine has no more.
    #[tracing::instrument(level = "info", name = "hold", skip_all, fields(%key))]
    async fn pursue(&self, key: Key, mut request: Request, stop: &Stop) {
        let mut pauses = 0u32;
        let mut retry_after = Duration::ZERO;
        loop {
            let reply = if request == Request::Pause {
                pauses = pauses.saturating_add(1);
                let asked = std::mem::take(&mut retry_after);
                self.pause(pauses, asked, stop).await;
                Reply::Done
            } else {
                self.send(&key, &request).await.unwrap_or_else(|error| {
                    tracing::warn!(?request, %error, "request failed");
                    retry_after = error.retry_after();
                    // A release that fails is no reason to fail the acquire that follows it.
                    if !error.is_transient() && !matches!(request, Request::DeleteReference(_)) {
                        self.claims.refuse(&key, error);
                    }
                    Reply::Failed
                })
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

    async fn send(&self, key: &Key, request: &Request) -> Result<Reply<Arc<O::Object>>, Error> {
        let _permit = self.permits.acquire().await;
        let error = match self.call(key, request).await {
            Err(Error::Backend(error)) => error,
            other => return other,
        };
        let creates = matches!(request, Request::CreateObject | Request::CreateReference);
        match error.kind() {
            ErrorKind::AlreadyExists | ErrorKind::Conflict => Ok(Reply::Conflict),
            // What a create does not find is its namespace.
            ErrorKind::NotFound if !creates => Ok(Reply::Absent),
            _ => Err(error.into()),
        }
    }

    async fn call(&self, key: &Key, request: &Request) -> Result<Reply<Arc<O::Object>>, Error> {
        let published = |reference: R::Object| Reply::Reference {
            at: Preconditions::unchanged(&reference),
            deleting: reference.is_deleting(),
        };
        let reference = || self.identity.reference_key(key);
        match request {
            Request::CreateReference => {
                let template = Panic::catch("reference template", || (self.new_reference)(key))?;
                let new = self.identity.new_reference(key, &template)?;
                let created = self.timed(self.references.create(&new)).await?;
                tracing::info!(reference = %created.key(), reason = "acquired", "created reference");
                Ok(published(created))
            }
            Request::RenewReference => {
                let (reference, always) = (reference(), Preconditions::default());
                let patch = self.identity.renewal(key);
                let renew = self.references.patch(&reference, &always, &patch);
                Ok(published(self.timed(renew).await?))
            }
            Request::DeleteReference(at) => {
                let reference = reference();
                let delete = (self.references).delete(&reference, at, Propagation::Unspecified);
                self.timed(delete).await?;
                tracing::info!(%reference, reason = "not wanted", "deleted reference");
                Ok(Reply::Done)
            }
            Request::ReadObject => match self.timed(self.objects.get(key)).await? {
                Some(object) => self.found(key, object),
                None => Ok(Reply::Absent),
            },
            Request::CreateObject => {
                let template = Panic::catch("object template", || (self.new_object)(key))?;
                let new = record::new_object(key, &template)?;
                let created = self.timed(self.objects.create(&new)).await?;
                tracing::info!(uid = %created.uid(), reason = "wanted and absent", "created object");
                let kind = self.objects.describe();
                metrics::counter!("tenure_heartbeat_creates_total", "kind" => kind).increment(1);
                self.found(key, created)
            }
            Request::ClearMark(at) => {
                let patch = Patch::default().annotation(&self.config.annotation, None);
                self.timed(self.objects.patch(key, at, &patch)).await?;
                Ok(Reply::Done)
            }
            Request::Pause => Ok(Reply::Done),
        }
    }

    fn found(&self, key: &Key, object: O::Object) -> Result<Reply<Arc<O::Object>>, Error> {
        // A backend may fill in or drop a namespace, and the reference would then name nothing.
        if object.key() != *key {
            let cause = format!("the server knows it as {}", object.key());
            return Err(Error::unusable(key, cause));
        }
        if object.is_deleting() {
            tracing::info!(finalizers = ?object.finalizers(), "waiting for the object to go");
        }
        Ok(Reply::Object {
            at: Preconditions::unchanged(&object),
            deleting: object.is_deleting(),
            marked: object.annotation(&self.config.annotation).is_some(),
            payload: Arc::new(object),
        })
    }

    fn timed<T>(
        &self,
        request: impl Future<Output = Result<T, backend::Error>>,
    ) -> impl Future<Output = Result<T, backend::Error>> {
        backend::Error::within(self.config.request_timeout, request)
    }
}
