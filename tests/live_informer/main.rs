//! The informer, `mirror` and kube-rs's `applier` on a real kube-apiserver.
#![cfg(feature = "kube")]

mod adoption;
mod mirror;
mod streaming;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tenure_testbed::Cluster;

/// The ConfigMaps of a new namespace, as the admin writes them.
struct Maps {
    namespace: String,
    api: kube::Api<ConfigMap>,
}

impl Maps {
    async fn new(cluster: &Cluster, names: &[&str]) -> Self {
        let namespace = cluster.namespace().await;
        let api = kube::Api::namespaced(cluster.client().await, &namespace);
        let maps = Self { namespace, api };
        for name in names {
            maps.set(name, "first").await;
        }
        maps
    }

    async fn set(&self, name: &str, value: &str) -> ConfigMap {
        let object = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": name}, "data": {"value": value},
        });
        let (parameters, patch) = (PatchParams::apply("test"), Patch::Apply(object));
        self.api.patch(name, &parameters, &patch).await.unwrap()
    }

    async fn delete(&self, name: &str) {
        self.api.delete(name, &Default::default()).await.unwrap();
    }
}

/// A cluster on which compacting etcd gives a 410, and streaming lists work.
async fn cluster_without_watch_cache() -> Cluster {
    Cluster::start_with(&["--watch-cache=false"]).await
}
