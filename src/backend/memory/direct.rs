use std::marker::PhantomData;
use std::sync::Arc;

use educe::Educe;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Cluster;
use super::selector::Scope;
use super::table::Table;
use crate::backend::draft::Draft;
use crate::backend::server::decode;
use crate::backend::{
    ContinueToken, Error, ErrorKind, Kind, ListRequest, Page, Patch, Preconditions, Propagation,
};
use crate::sync::Monitor;
use crate::{Key, Object, Version};

/// The objects of an [`Api`](super::Api), reached at once: no fault applies, and nothing is counted.
#[derive(Educe)]
#[educe(Clone(bound(false)), Debug(bound(false)))]
pub struct Direct<K> {
    #[educe(Debug(ignore))]
    pub(super) cluster: Cluster,
    pub(super) kind: Kind,
    #[educe(Debug(ignore))]
    pub(super) table: Arc<Monitor<Table>>,
    pub(super) scope: Scope,
    #[educe(Debug(ignore))]
    object: PhantomData<fn() -> K>,
}

impl<K> Direct<K> {
    pub(super) fn new(cluster: Cluster, kind: Kind, table: Arc<Monitor<Table>>) -> Self {
        Self {
            cluster,
            kind,
            table,
            scope: Scope::default(),
            object: PhantomData,
        }
    }

    /// The version that a list would have now.
    pub fn version(&self) -> Version {
        self.table.read(|table| table.server.version())
    }
}

impl<K: Object + Serialize + DeserializeOwned> Direct<K> {
    /// Reads an object, whatever the selectors.
    pub fn get(&self, key: &Key) -> Result<Option<K>, Error> {
        let object = (self.table).read(|table| table.get(key).map(|object| object.cloned()))?;
        Ok(object.map(|object| decode(key, &object)).transpose()?)
    }

    /// All selected objects, in order of key. It fails if one cannot be decoded.
    pub fn list(&self) -> Result<Vec<K>, Error> {
        let page = self.page(&ListRequest::new(0, None))?;
        page.items.into_iter().map(|item| Ok(item?)).collect()
    }

    /// Creates an object, and returns it as stored.
    pub fn create(&self, object: &K) -> Result<K, Error> {
        self.create_from(self.draft(object)?)
    }

    /// Patches an object unconditionally, and returns it as patched.
    pub fn patch(&self, key: &Key, patch: &Patch) -> Result<K, Error> {
        self.patch_if(key, &Preconditions::default(), patch)
    }

    /// Deletes an object unconditionally. One with finalizers stays, marked as deleting.
    pub fn delete(&self, key: &Key, propagation: Propagation) -> Result<(), Error> {
        self.delete_if(key, &Preconditions::default(), propagation)
    }

    pub(super) fn page(&self, request: &ListRequest) -> Result<Page<K>, Error> {
        let selector = self.scope.parse()?;
        let position = request.after.as_ref().map(read_token).transpose()?;
        let (version, after) = position.unzip();
        let limit = match request.limit {
            0 => usize::MAX,
            limit => limit as usize,
        };
        let (entries, version) = self.table.read(|table| {
            let version = version.unwrap_or_else(|| table.server.version());
            let one_more = limit.saturating_add(1);
            let entries = table.list(&selector, &version, after.as_ref(), one_more);
            (entries, version)
        });
        let entries = entries?;
        let next = (entries.len() > limit).then(|| write_token(&version, &entries[limit - 1].0));
        let items = (entries.iter().take(limit)).map(|(key, object)| decode(key, object));
        Ok(Page::new(items.collect(), version, next))
    }

    pub(super) fn draft(&self, object: &K) -> Result<Draft, Error> {
        Draft::new(&self.kind, self.scope.namespace.as_deref(), object)
    }

    pub(super) fn create_from(&self, draft: Draft) -> Result<K, Error> {
        let world = &self.cluster.world;
        let (key, object) = world.write(&self.table, |table, number| {
            table.create(draft, number, world.clock.now())
        })?;
        Ok(decode(&key, &object)?)
    }

    pub(super) fn patch_if(
        &self,
        key: &Key,
        preconditions: &Preconditions,
        patch: &Patch,
    ) -> Result<K, Error> {
        let world = &self.cluster.world;
        let object = world.write(&self.table, |table, _| {
            table.patch(key, preconditions, patch)
        })?;
        Ok(decode(key, &object)?)
    }

    pub(super) fn delete_if(
        &self,
        key: &Key,
        preconditions: &Preconditions,
        propagation: Propagation,
    ) -> Result<(), Error> {
        let world = &self.cluster.world;
        world.write(&self.table, |table, _| {
            table.delete(key, preconditions, propagation, world.clock.now())
        })
    }
}

fn write_token(version: &Version, last: &Key) -> ContinueToken {
    ContinueToken::new(serde_json::json!([version, last]).to_string())
}

fn read_token(token: &ContinueToken) -> Result<(Version, Key), Error> {
    serde_json::from_str(token.as_str()).map_err(|_| {
        let message = format!("{:?} is not a continue token", token.as_str());
        Error::new(ErrorKind::Invalid, message)
    })
}
