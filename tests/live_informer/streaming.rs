use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use tenure::backend::kube::Api;
use tenure::informer::{Config, Event, Informer};
use tenure::{Key, Object};
use tenure_testbed::{Cluster, eventually};

use crate::{Maps, cluster_without_watch_cache};

fn streaming(client: kube::Client, maps: &Maps) -> Informer<ConfigMap> {
    let api = Api::new(client).in_namespace(&maps.namespace);
    let config = Config::default().with_streaming_list(true);
    Informer::builder(api).config(config).start().unwrap()
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_refused_streaming_list_falls_back_to_pages() {
    let cluster = Cluster::shared().await;
    let maps = Maps::new(cluster, &["a", "b"]).await;
    let informer = streaming(cluster.client().await, &maps);
    eventually("it syncs", async || informer.is_synced()).await;
    assert_eq!((informer.len(), informer.last_error()), (2, None));

    let written = maps.set("a", "second").await;
    informer.wait_for_version(&written.version()).await.unwrap();
    assert_eq!(*informer.get(&written.key()).unwrap(), written);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_streaming_relist_after_a_410_needs_no_right_to_list() {
    let cluster = cluster_without_watch_cache().await;
    let maps = Maps::new(&cluster, &["a", "b"]).await;
    let watch_only = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, \
         metadata: {name: watch}, rules: [{apiGroups: [''], resources: [configmaps], verbs: [watch]}]}";
    let proxy = cluster.proxy();
    let access = cluster.limited_to(watch_only).await.through(&proxy);
    let informer = streaming(access.client().await, &maps);
    eventually("it syncs", async || informer.is_synced()).await;
    let mut events = informer.subscribe();
    while events.next().await != Some(Event::Synced) {}

    proxy.cut();
    maps.delete("a").await;
    cluster.etcd().compact().await;
    proxy.restore();
    eventually("it relists", async || informer.len() == 1).await;
    let Some(Event::Deleted { object, inferred }) = events.next().await else {
        panic!("no delete");
    };
    let key = Key::namespaced(&maps.namespace, "a");
    assert_eq!((object.key(), inferred), (key, true));
}
