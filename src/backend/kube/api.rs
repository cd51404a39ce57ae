use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

use educe::Educe;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use http::{Method, Request};
use kube::Client;
use kube::core::ClusterResourceScope;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::collection::{Collection, JSON, METADATA, METADATA_LIST};
use super::decode::Decoder;
use super::discovery;
use super::status::excerpt;
use super::transport::{Call, OBJECT_LIMIT, PAGE_LIMIT};
use super::watch::Events;
use crate::backend::draft::Draft;
use crate::backend::{
    self, Error, ErrorKind, Kind, LazyPage, ListRequest, Page, Patch, Preconditions, Propagation,
    Source, Watch, WatchRequest,
};
use crate::{Key, Object, Resource};

/// The objects of one kind on an API server, as values of `K`. It starts with all namespaces.
#[derive(Educe)]
#[educe(Clone, Debug)]
pub struct Api<K> {
    #[educe(Debug(ignore))]
    client: Client,
    collection: Arc<Collection>,
    #[educe(Debug(ignore))]
    object: PhantomData<fn() -> K>,
}

impl<K: kube::Resource<DynamicType = (), Scope: 'static>> Api<K> {
    /// The kind that `K` stands for. For a `PartialObjectMeta`, the server sends metadata alone.
    pub fn new(client: Client) -> Self {
        let kind = if TypeId::of::<K::Scope>() == TypeId::of::<ClusterResourceScope>() {
            Kind::cluster(&K::api_version(&()), &K::kind(&()))
        } else {
            Kind::namespaced(&K::api_version(&()), &K::kind(&()))
        };
        Self::dynamic(client, &kind, &K::plural(&()))
            .with(|collection| collection.metadata_only = K::metadata_api())
    }
}

impl<K> Api<K> {
    /// Any kind, as any type that fits its JSON, such as `DynamicObject` or a [`Resource`]. `plural`
    /// is its name in paths, such as `deployments`.
    pub fn dynamic(client: Client, kind: &Kind, plural: &str) -> Self {
        let collection = Collection {
            kind: kind.clone(),
            plural: plural.to_owned(),
            namespace: None,
            labels: String::new(),
            fields: String::new(),
            metadata_only: false,
            decoder: Decoder::default(),
            object_limit: OBJECT_LIMIT,
            page_limit: PAGE_LIMIT,
        };
        Self {
            client,
            collection: Arc::new(collection),
            object: PhantomData,
        }
    }

    /// As [`Api::dynamic`], asking the server about a kind such as `v1/ConfigMap` or
    /// `apps/v1/Deployment`.
    pub async fn discover(client: Client, kind: &str) -> Result<Self, Error> {
        let (kind, plural) = discovery::resolve(&client, kind).await?;
        Ok(Self::dynamic(client, &kind, &plural))
    }

    /// Lists and watches only this namespace, and creates there what names no namespace. It has no
    /// effect on a kind at cluster scope.
    #[must_use]
    pub fn in_namespace(self, namespace: &str) -> Self {
        let applies = self.kind().is_namespaced() && !namespace.is_empty();
        self.with(|collection| collection.namespace = applies.then(|| namespace.to_owned()))
    }

    /// Lists and watches only what matches a label selector, such as `app=web,tier in (a,b),!old`.
    #[must_use]
    pub fn with_labels(self, selector: &str) -> Self {
        self.with(|collection| collection.labels = selector.to_owned())
    }

    /// Lists and watches only what matches a field selector, such as `spec.nodeName=a`.
    #[must_use]
    pub fn with_fields(self, selector: &str) -> Self {
        self.with(|collection| collection.fields = selector.to_owned())
    }

    /// Passes over `metadata.managedFields` while decoding. It is often half of an object, and
    /// few controllers read it. The server keeps it.
    #[must_use]
    pub fn without_managed_fields(self) -> Self {
        self.with(|collection| collection.decoder.skips_managed_fields = true)
    }

    /// The most bytes in one object or event, and in one page of a list. A longer reply fails as
    /// [`ErrorKind::Undecodable`], and is read no further. The defaults are 32 MiB and 1 GiB.
    #[must_use]
    pub fn with_size_limits(self, object: usize, page: usize) -> Self {
        self.with(|collection| (collection.object_limit, collection.page_limit) = (object, page))
    }

    /// The same objects, of which the server sends the metadata alone.
    #[must_use]
    pub fn metadata_only(self) -> Api<Resource> {
        let this = self.with(|collection| collection.metadata_only = true);
        Api {
            client: this.client,
            collection: this.collection,
            object: PhantomData,
        }
    }

    /// The kind of its objects.
    pub fn kind(&self) -> &Kind {
        &self.collection.kind
    }

    fn with(mut self, change: impl FnOnce(&mut Collection)) -> Self {
        change(Arc::make_mut(&mut self.collection));
        self
    }
}

impl<K: Object + DeserializeOwned> Api<K> {
    /// Sends a request whose reply is one object.
    async fn exchange(
        &self,
        call: &Call,
        uri: String,
        body: Option<(&str, &Value)>,
    ) -> Result<K, Error> {
        let mut request = self.collection.request(uri, METADATA);
        let mut bytes = Vec::new();
        if let Some((content_type, json)) = body {
            request = request.header(CONTENT_TYPE, content_type);
            bytes = json.to_string().into_bytes();
        }
        let reply = call.send(&self.client, request, bytes).await?;
        let reply = call.read(reply, self.collection.object_limit).await?;
        match self.collection.decoder.object::<K>(&reply) {
            Ok(Ok(object)) if !object.name().is_empty() => Ok(object),
            Ok(Err(object)) => Err(call.error(ErrorKind::Undecodable, object)),
            _ => {
                let problem = format_args!("{:?} is no object", excerpt(&reply));
                Err(call.error(ErrorKind::Undecodable, problem))
            }
        }
    }

    async fn read(&self, key: &Key) -> Result<K, Error> {
        let (call, uri) = self.collection.object(Method::GET, key)?;
        self.exchange(&call, uri, None).await
    }

    async fn send_patch(
        &self,
        key: &Key,
        preconditions: &Preconditions,
        patch: &Patch,
    ) -> Result<K, Error> {
        let (call, mut uri) = self.collection.object(Method::PATCH, key)?;
        if patch.is_status() {
            uri.push_str("/status");
        }
        let mut patch = patch.clone();
        if let Some(uid) = &preconditions.uid {
            patch = patch.set(&["metadata", "uid"], json!(uid));
        }
        if let Some(version) = &preconditions.version {
            patch = patch.set(&["metadata", "resourceVersion"], json!(version));
        }
        let body = ("application/merge-patch+json", patch.document());
        self.exchange(&call, uri, Some(body)).await
    }

    /// The status subresource of a custom resource ignores a patch's UID, and a CRD without that
    /// subresource answers as if the object were absent. A read of the metadata settles both.
    async fn patch_status(
        &self,
        key: &Key,
        preconditions: &Preconditions,
        patch: &Patch,
    ) -> Result<K, Error> {
        const ATTEMPTS: usize = 5;
        let metadata = self.clone().metadata_only();
        let current = async || {
            let object = metadata.read(key).await?;
            if preconditions
                .uid
                .as_ref()
                .is_some_and(|uid| *uid != object.uid())
            {
                let message = format!("{} {key} has another UID", self.kind());
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            Ok(Preconditions::unchanged(&object))
        };
        let pinned = preconditions.uid.is_some() && preconditions.version.is_none();
        let mut attempt = 1;
        loop {
            let preconditions = if pinned {
                current().await?
            } else {
                preconditions.clone()
            };
            match self.send_patch(key, &preconditions, patch).await {
                Err(error)
                    if error.kind() == ErrorKind::Conflict && pinned && attempt < ATTEMPTS =>
                {
                    attempt += 1;
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    current().await?;
                    let message = format!("{} has no status subresource", self.kind());
                    return Err(Error::new(ErrorKind::Invalid, message));
                }
                result => return result,
            }
        }
    }
}

impl<K: Object + DeserializeOwned> Source for Api<K> {
    type Object = K;

    fn describe(&self) -> String {
        self.kind().to_string()
    }

    fn only_namespace(&self) -> Option<&str> {
        self.collection.namespace.as_deref()
    }

    async fn list(&self, request: ListRequest) -> Result<Page<K>, Error> {
        self.list_lazily(request).await?(None)
    }

    async fn list_lazily(&self, request: ListRequest) -> Result<LazyPage<K>, Error> {
        // With no version the list is consistent. A limit of zero is none to the server too.
        let limit = request.limit.to_string();
        let after = request.after.as_ref().map_or("", |token| token.as_str());
        let parameters = [("limit", &*limit), ("continue", after)];
        let (call, uri) = self.collection.selection("list", &parameters)?;
        let request = self.collection.request(uri, METADATA_LIST);
        let reply = call.send(&self.client, request, Vec::new()).await?;
        let reply = call.read(reply, self.collection.page_limit).await?;
        let decoder = self.collection.decoder;
        Ok(Box::new(move |is_held| {
            decoder.page(&reply, is_held).map_err(|error| {
                let problem = format_args!("{:?} is no list: {error}", excerpt(&reply));
                call.error(ErrorKind::Undecodable, problem)
            })
        }))
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<K>, Error> {
        // To the server zero means its own default, and a huge number overflows.
        let seconds = request.timeout.as_millis().div_ceil(1000);
        let seconds = seconds.clamp(1, u32::MAX.into()).to_string();
        let version = request.after.as_ref().map(ToString::to_string);
        let mut parameters = vec![
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds),
        ];
        match &version {
            Some(version) => parameters.push(("resourceVersion", version)),
            None => parameters.extend([
                ("sendInitialEvents", "true"),
                ("resourceVersionMatch", "NotOlderThan"),
            ]),
        }
        let (call, uri) = self.collection.selection("watch", &parameters)?;
        if matches!(version.as_deref(), Some("" | "0")) {
            // The server would start wherever it likes, and deletes in the gap would be missed.
            let problem = "an empty version, or 0, is no place to resume from";
            return Err(call.error(ErrorKind::Expired, problem));
        }
        // kube's decompression stops after the first event.
        let request = (self.collection.request(uri, METADATA)).header(ACCEPT_ENCODING, "identity");
        let body = call.send(&self.client, request, Vec::new()).await?;
        Ok(Box::pin(Events::new(
            call,
            body,
            version.is_none(),
            &self.collection,
        )))
    }
}

impl<K: Object + Serialize + DeserializeOwned> backend::Api for Api<K> {
    async fn get(&self, key: &Key) -> Result<Option<K>, Error> {
        match self.read(key).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => result.map(Some),
        }
    }

    fn to_json(&self, object: &K) -> Option<serde_json::Value> {
        serde_json::to_value(object).ok()
    }

    async fn get_json(&self, key: &Key) -> Result<Option<serde_json::Value>, Error> {
        let whole = Api::<Resource<Value>> {
            client: self.client.clone(),
            collection: Arc::clone(&self.collection),
            object: PhantomData,
        };
        let whole = whole.with(|collection| collection.metadata_only = false);
        Ok(whole.get(key).await?.and_then(|it| whole.to_json(&it)))
    }

    async fn create(&self, object: &K) -> Result<K, Error> {
        let draft = Draft::new(self.kind(), self.collection.namespace.as_deref(), object)?;
        let call = Call {
            method: Method::POST,
            description: format!("create {} {}", self.kind(), draft.key),
            name: None,
        };
        let uri = self.collection.path(draft.key.namespace());
        self.exchange(&call, uri, Some((JSON, &draft.json))).await
    }

    async fn patch(
        &self,
        key: &Key,
        preconditions: &Preconditions,
        patch: &Patch,
    ) -> Result<K, Error> {
        preconditions.validate(key)?;
        patch.validate(key)?;
        if patch.is_status() {
            self.patch_status(key, preconditions, patch).await
        } else {
            self.send_patch(key, preconditions, patch).await
        }
    }

    async fn delete(
        &self,
        key: &Key,
        preconditions: &Preconditions,
        propagation: Propagation,
    ) -> Result<(), Error> {
        preconditions.validate(key)?;
        let (call, uri) = self.collection.object(Method::DELETE, key)?;
        let options = json!({
            "preconditions": {"uid": preconditions.uid, "resourceVersion": preconditions.version},
            "propagationPolicy": match propagation {
                Propagation::Unspecified => None,
                Propagation::Background => Some("Background"),
                Propagation::Foreground => Some("Foreground"),
                Propagation::Orphan => Some("Orphan"),
            },
        });
        let request = (Request::builder().uri(uri))
            .header(ACCEPT, JSON)
            .header(CONTENT_TYPE, JSON);
        let reply = call
            .send(&self.client, request, options.to_string().into())
            .await?;
        // The status line has confirmed the delete. Reading on only frees the connection for reuse.
        _ = call.read(reply, self.collection.object_limit).await;
        Ok(())
    }
}
