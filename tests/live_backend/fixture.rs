use std::time::Duration;

use futures_util::StreamExt;
use serde_json::Value;
use tenure::backend::kube::Api;
use tenure::backend::{Error, ListRequest, Page, Source, Watch, WatchEvent, WatchRequest};
use tenure::{Key, Resource, Version};
use tenure_testbed::Cluster;
use tokio::sync::{Mutex, MutexGuard, OnceCell};

pub type Json = Resource<Value>;

pub const CONFIG_MAP: &str = "v1/ConfigMap";
pub const WIDGET: &str = "test.tenure.dev/v1/Widget";
pub const GADGET: &str = "test.tenure.dev/v1/Gadget";
pub const MINUTE: Duration = Duration::from_secs(60);
const CRDS: &str = include_str!("crds.yaml");

/// A server with its watch cache on.
pub async fn cached() -> &'static Cluster {
    static CRDS_APPLIED: OnceCell<()> = OnceCell::const_new();
    let cluster = Cluster::shared().await;
    CRDS_APPLIED.get_or_init(|| cluster.apply(CRDS)).await;
    cluster
}

/// A server without a watch cache. One test has it at a time, and so may compact it.
pub async fn uncached() -> MutexGuard<'static, Cluster> {
    static CLUSTER: OnceCell<Mutex<Cluster>> = OnceCell::const_new();
    let start = async || {
        let cluster =
            Cluster::start_with(&["--watch-cache=false", "--etcd-compaction-interval=0"]).await;
        cluster.apply(CRDS).await;
        Mutex::new(cluster)
    };
    CLUSTER.get_or_init(start).await.lock().await
}

pub async fn with_cache_on_and_off(test: impl AsyncFn(&Cluster)) {
    test(cached().await).await;
    test(&*uncached().await).await;
}

/// A kind's objects in a namespace of their own.
pub struct Space {
    pub api: Api<Json>,
    pub namespace: String,
}

impl Space {
    pub async fn new(cluster: &Cluster, kind: &str) -> Self {
        let namespace = cluster.namespace().await;
        let api = Api::discover(cluster.client().await, kind).await.unwrap();
        let api = api.in_namespace(&namespace);
        Self { api, namespace }
    }

    pub fn key(&self, name: &str) -> Key {
        Key::namespaced(&self.namespace, name)
    }

    pub async fn create(&self, name: &str, body: Value) -> Json {
        let object = Json::new(&self.key(name), body);
        tenure::backend::Api::create(&self.api, &object)
            .await
            .unwrap()
    }
}

pub async fn list<S: Source>(source: &S) -> Result<Page<S::Object>, Error> {
    source.list(ListRequest::new(0, None)).await
}

pub async fn watch<S: Source>(source: &S, after: &Version) -> Result<Watch<S::Object>, Error> {
    source
        .watch(WatchRequest::new(Some(after.clone()), MINUTE))
        .await
}

/// The next event but for bookmarks, which a server may send at any time.
pub async fn next<K>(watch: &mut Watch<K>) -> Result<WatchEvent<K>, Error> {
    loop {
        match watch.next().await.expect("an event before the watch ends") {
            Ok(WatchEvent::Bookmark(_)) => {}
            event => return event,
        }
    }
}

/// A watch's first event. Its refusal may come as the response or within it.
pub async fn first<S: Source>(
    source: &S,
    after: Option<Version>,
) -> Result<WatchEvent<S::Object>, Error> {
    next(&mut source.watch(WatchRequest::new(after, MINUTE)).await?).await
}
