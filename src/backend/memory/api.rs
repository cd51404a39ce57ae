use std::sync::Arc;

use educe::Educe;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Direct, Faults, Requests, Verb, watch, wire};
use crate::backend::{
    self, Error, Kind, ListRequest, Page, Patch, Preconditions, Propagation, Source, Watch,
    WatchRequest,
};
use crate::{Clock, Key, Object};

/// The objects of one kind in a [`Cluster`](super::Cluster), as values of `K`.
#[derive(Educe)]
#[educe(Clone(bound(false)), Debug(bound(false)))]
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
    /// With a malformed one they fail as [`Invalid`](crate::backend::ErrorKind::Invalid).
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
    async fn send<T: Send + 'static>(
        &self,
        verb: Verb,
        serve: impl FnOnce(&Direct<K>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let Direct { cluster, kind, .. } = &self.0;
        wire::send(&cluster.connection, kind, verb, &self.0, serve).await
    }
}

impl<K: Object + Serialize + DeserializeOwned> Source for Api<K> {
    type Object = K;

    fn describe(&self) -> String {
        self.0.kind.to_string()
    }

    fn only_namespace(&self) -> Option<&str> {
        self.0.scope.namespace.as_deref()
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

    fn to_json(&self, object: &K) -> Option<serde_json::Value> {
        serde_json::to_value(object).ok()
    }

    async fn get_json(&self, key: &Key) -> Result<Option<serde_json::Value>, Error> {
        let Direct {
            cluster,
            kind,
            table,
            ..
        } = self.direct();
        let whole = Api::<crate::Resource<serde_json::Value>>(Direct::new(cluster, kind, table));
        Ok(whole.get(key).await?.and_then(|it| whole.to_json(&it)))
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
