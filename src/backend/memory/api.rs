use std::fmt;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Direct, Fault, Faults, Requests, Verb, watch};
use crate::backend::{
    self, Error, ErrorKind, Kind, ListRequest, Page, Patch, Preconditions, Propagation, Source,
    Watch, WatchRequest,
};
use crate::{Clock, Key, Object};

/// The objects of one kind in a [`Cluster`](super::Cluster), as values of `K`.
pub struct Api<K>(Direct<K>);

impl<K> Api<K> {
    pub(super) fn new(direct: Direct<K>) -> Self {
        Self(direct)
    }

    /// Lists and watches only this namespace, and creates there what names no namespace. It has no
    /// effect on a kind at cluster scope.
    #[must_use]
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        let applies = self.0.kind.is_namespaced() && !namespace.is_empty();
        self.0.scope.namespace = applies.then(|| namespace.into());
        self
    }

    /// Lists and watches only what matches a label selector, such as `app=web,tier in (a,b),!old`.
    /// With a malformed one they fail with [`ErrorKind::Invalid`].
    #[must_use]
    pub fn with_labels(mut self, selector: &str) -> Self {
        self.0.scope.labels = selector.into();
        self
    }

    /// The kind of its objects.
    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    /// The same objects, for a test's setup and assertions.
    pub fn direct(&self) -> Direct<K> {
        self.0.clone()
    }

    /// The faults of this kind on this connection. They add to those of the whole connection.
    pub fn faults(&self) -> Faults {
        let connection = Arc::clone(&self.0.cluster.connection);
        Faults::new(connection, Some(self.0.kind.clone()))
    }

    /// The requests for this kind sent on this connection so far.
    pub fn requests(&self) -> Requests {
        (self.0.cluster.connection).read(|connection| connection.requests(Some(&self.0.kind)))
    }
}

impl<K: Object> Api<K> {
    /// Carries a request to the server and its reply back, through the connection's faults.
    async fn send<T: Send + 'static>(
        &self,
        verb: Verb,
        serve: impl FnOnce(&Direct<K>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let Direct { cluster, kind, .. } = &self.0;
        let (latency, fault) = cluster.connection.update(|link| link.admit(kind, verb));
        let failed = |cause, what: &str| Error::new(cause, format!("{verb} {kind}: {what}"));
        let lost = || failed(ErrorKind::Unknown, "the connection was lost (injected)");
        let leg = latency / 2;
        let (reply, way_back) = match fault {
            None => (self.deliver(verb, leg, serve).await, leg),
            Some(Fault::Delay(delay)) => {
                let way_there = leg.saturating_add(delay);
                (self.deliver(verb, way_there, serve).await, leg)
            }
            Some(Fault::DelayReply(delay)) => {
                let way_back = leg.saturating_add(delay);
                (self.deliver(verb, leg, serve).await, way_back)
            }
            Some(Fault::LoseReply) => {
                drop(self.deliver(verb, leg, serve).await);
                (Err(lost()), leg)
            }
            Some(Fault::LandLate(delay)) => {
                self.detach(leg.saturating_add(delay), serve);
                (Err(lost()), latency)
            }
            Some(Fault::LoseRequest) => (Err(lost()), latency),
            Some(Fault::Reject(cause)) => (
                Err(failed(cause, &format!("{cause:?} (injected)"))),
                latency,
            ),
            Some(Fault::Throttle(delay)) => {
                let error = failed(ErrorKind::Unavailable, "too many requests (injected)");
                (Err(error.with_retry_after(delay)), latency)
            }
            Some(Fault::Hang) => pending().await,
        };
        travel(way_back).await;
        reply
    }

    async fn deliver<T: Send + 'static>(
        &self,
        verb: Verb,
        delay: Duration,
        serve: impl FnOnce(&Direct<K>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        if delay.is_zero() || !verb.is_write() {
            travel(delay).await;
            return serve(&self.0);
        }
        let ended = |error| Error::new(ErrorKind::Unknown, format!("{verb} ended early: {error}"));
        self.detach(delay, serve).await.map_err(ended)?
    }

    /// A write on its way lands even if its sender is dropped.
    fn detach<T: Send + 'static>(
        &self,
        delay: Duration,
        serve: impl FnOnce(&Direct<K>) -> T + Send + 'static,
    ) -> tokio::task::JoinHandle<T> {
        let (direct, arrival) = (self.direct(), tokio::time::sleep(delay));
        tokio::spawn(async move {
            arrival.await;
            serve(&direct)
        })
    }
}

/// Always lets other tasks run, as a network would.
async fn travel(delay: Duration) {
    if delay.is_zero() {
        tokio::task::yield_now().await;
    } else {
        tokio::time::sleep(delay).await;
    }
}

impl<K: Object + Serialize + DeserializeOwned> Source for Api<K> {
    type Object = K;

    fn describe(&self) -> String {
        self.0.kind.to_string()
    }

    async fn list(&self, request: ListRequest) -> Result<Page<K>, Error> {
        (self.send(Verb::List, move |direct| direct.page(&request))).await
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<K>, Error> {
        (self.send(Verb::Watch, move |direct| watch::open(direct, request))).await
    }

    fn clock(&self) -> Clock {
        self.0.cluster.clock
    }
}

impl<K: Object + Serialize + DeserializeOwned> backend::Api for Api<K> {
    async fn get(&self, key: &Key) -> Result<Option<K>, Error> {
        let key = key.clone();
        self.send(Verb::Get, move |direct| direct.get(&key)).await
    }

    async fn create(&self, object: &K) -> Result<K, Error> {
        let draft = self.0.draft(object)?;
        (self.send(Verb::Create, move |direct| direct.create_from(draft))).await
    }

    async fn patch(
        &self,
        key: &Key,
        preconditions: &Preconditions,
        patch: &Patch,
    ) -> Result<K, Error> {
        let (key, preconditions, patch) = (key.clone(), preconditions.clone(), patch.clone());
        let serve = move |direct: &Direct<K>| direct.patch_if(&key, &preconditions, &patch);
        self.send(Verb::Patch, serve).await
    }

    async fn delete(
        &self,
        key: &Key,
        preconditions: &Preconditions,
        propagation: Propagation,
    ) -> Result<(), Error> {
        let (key, preconditions) = (key.clone(), preconditions.clone());
        let serve = move |direct: &Direct<K>| direct.delete_if(&key, &preconditions, propagation);
        self.send(Verb::Delete, serve).await
    }
}

impl<K> Clone for Api<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> fmt::Debug for Api<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Api").field(&self.0).finish()
    }
}
