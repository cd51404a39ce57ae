use std::fmt;

use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::apiserver::{Core, Id};

/// What the API server really has, for a check of your own to look at.
///
/// For an outside system, call [`Outside::with`](super::Outside::with) in the check.
pub struct Cluster<'a>(pub(super) &'a Core);

impl Cluster<'_> {
    /// The object of this name in the namespace `default`, or at cluster scope.
    ///
    /// # Panics
    ///
    /// If it cannot be read as a `K`, which fails the check. So do the other methods.
    pub fn get<K: Resource<DynamicType = ()> + DeserializeOwned>(&self, name: &str) -> Option<K> {
        self.get_in("default", name)
    }

    /// The object of this name in a namespace.
    pub fn get_in<K>(&self, namespace: &str, name: &str) -> Option<K>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let is_there = |id: &Id| id.namespace().is_none_or(|found| found == namespace);
        (self.of::<K>())
            .find(|(id, _)| id.name() == name && is_there(id))
            .map(read)
    }

    /// The objects of a kind in all namespaces, by namespace and name.
    pub fn list<K: Resource<DynamicType = ()> + DeserializeOwned>(&self) -> Vec<K> {
        self.of::<K>().map(read).collect()
    }

    /// Every object of every kind, as JSON.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.0.objects().map(|(_, object)| &**object)
    }

    fn of<K: Resource<DynamicType = ()>>(&self) -> impl Iterator<Item = (&Id, &Value)> {
        (self.0.objects())
            .filter(|(id, _)| id.kind() == K::kind(&()) && id.group() == K::group(&()))
            .map(|(id, object)| (id, &**object))
    }
}

fn read<K: DeserializeOwned>((id, object): (&Id, &Value)) -> K {
    K::deserialize(object).unwrap_or_else(|error| panic!("cannot read {id}: {error}"))
}

impl fmt::Debug for Cluster<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.objects()).finish()
    }
}
