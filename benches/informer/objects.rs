//! The objects and the changes that both sides are given.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use serde_json::json;

pub const OBJECTS: usize = 100_000;

pub trait Sample: kube::Resource<DynamicType = ()> + Clone + Send + Sync + 'static {
    fn template() -> Self;
}

impl Sample for ConfigMap {
    fn template() -> Self {
        let object = json!({
            "metadata": {"labels": {"app": "shop", "tier": "web"}},
            "data": {"settings": "x".repeat(200), "owner": "payments"},
        });
        serde_json::from_value(object).unwrap()
    }
}

impl Sample for Pod {
    fn template() -> Self {
        let object = json!({
            "metadata": {
                "labels": {"app": "shop", "tier": "web", "pod-template-hash": "5d59d67564"},
                "ownerReferences": [{
                    "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "shop-5d59d67564",
                    "uid": "0a1b2c3d-0000-4fff-8000-00000000abcd", "controller": true,
                }],
            },
            "spec": {
                "nodeName": "node-17", "serviceAccountName": "default", "restartPolicy": "Always",
                "containers": [{
                    "name": "web", "image": "registry.example/shop/web:1.4.2",
                    "ports": [{"containerPort": 8080, "protocol": "TCP"}],
                    "env": [{"name": "MODE", "value": "live"}, {"name": "ZONE", "value": "b"}],
                    "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
                }],
            },
            "status": {
                "phase": "Running", "podIP": "10.0.3.17", "hostIP": "10.1.0.17",
                "conditions": [
                    {"type": "Ready", "status": "True"},
                    {"type": "PodScheduled", "status": "True"},
                ],
            },
        });
        serde_json::from_value(object).unwrap()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Order {
    /// One object after another, as when a controller updates all of them.
    Sequential,
    /// Each event misses the processor's caches.
    Random,
}

pub enum Change<K> {
    Applied(K),
    Deleted(K),
}

/// A seeded stand-in for the server. Each object is built afresh, as a decoder would build it.
pub struct Collection<K> {
    template: K,
    random: fastrand::Rng,
    /// Each object's UID and version, or `None` while it is deleted.
    states: Vec<Option<(u128, u64)>>,
    deleted: Vec<usize>,
    pub version: u64,
}

impl<K: Sample> Collection<K> {
    pub fn new() -> Self {
        let mut collection = Self {
            template: K::template(),
            random: fastrand::Rng::with_seed(1),
            states: vec![None; OBJECTS],
            deleted: Vec::new(),
            version: 1_000_000,
        };
        (0..OBJECTS).for_each(|index| collection.touch(index));
        collection
    }

    /// Changes to random objects: about 90% updates, 5% deletes and 5% creates.
    pub fn changes(&mut self, count: usize, order: Order) -> Vec<Change<K>> {
        let mut revived = std::mem::take(&mut self.deleted).into_iter();
        let change = |_| {
            let index = revived.next().unwrap_or_else(|| match order {
                Order::Sequential => self.version as usize % OBJECTS,
                Order::Random => self.random.usize(..OBJECTS),
            });
            let deletes = self.states[index].is_some() && self.random.u8(..20) == 0;
            self.touch(index);
            let object = self.object(index).unwrap();
            if !deletes {
                return Change::Applied(object);
            }
            self.states[index] = None;
            self.deleted.push(index);
            Change::Deleted(object)
        };
        (0..count).map(change).collect()
    }

    pub fn change_a_tenth(&mut self) {
        let first = self.random.usize(..10);
        (first..OBJECTS)
            .step_by(10)
            .for_each(|index| self.touch(index));
    }

    /// The pages of a list, each with whether it is the last.
    pub fn pages(&self, size: usize) -> impl Iterator<Item = (Vec<K>, bool)> {
        (0..OBJECTS).step_by(size).map(move |start| {
            let end = OBJECTS.min(start + size);
            let objects = (start..end).filter_map(|index| self.object(index));
            (objects.collect(), end == OBJECTS)
        })
    }

    fn touch(&mut self, index: usize) {
        self.version += 1;
        let uid = self.states[index].map_or_else(|| self.random.u128(..), |state| state.0);
        self.states[index] = Some((uid, self.version));
    }

    fn object(&self, index: usize) -> Option<K> {
        let (uid, version) = self.states[index]?;
        let mut uid = format!("{uid:032x}");
        for place in [8, 13, 18, 23] {
            uid.insert(place, '-');
        }
        let mut object = self.template.clone();
        let metadata = object.meta_mut();
        (metadata.namespace, metadata.name) = (Some(namespace(index)), Some(name(index)));
        (metadata.uid, metadata.resource_version) = (Some(uid), Some(version.to_string()));
        Some(object)
    }
}

pub fn namespace(index: usize) -> String {
    format!("team-{:03}", index / 1000)
}

pub fn name(index: usize) -> String {
    format!("shop-web-{index:06}")
}
