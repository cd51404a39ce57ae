use serde::de::DeserializeOwned;

use crate::Key;
use crate::backend::server::{self, Document, decode};
use crate::backend::{Item, Kind};

/// A write that changed an object, as [`Cluster::on_change`](super::Cluster::on_change) reports it.
#[derive(Clone, Debug)]
pub struct Change {
    pub(super) kind: Kind,
    pub(super) change: server::Change<Key, Document>,
}

impl Change {
    /// The object's kind.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// Where the object lives.
    pub fn key(&self) -> &Key {
        &self.change.key
    }

    /// The object before the write, or `None` if that created it.
    pub fn before<K: DeserializeOwned>(&self) -> Option<Item<K>> {
        Some(decode(self.key(), self.change.before.as_ref()?))
    }

    /// The object after the write, or `None` if that removed it.
    pub fn after<K: DeserializeOwned>(&self) -> Option<Item<K>> {
        Some(decode(self.key(), self.change.after.as_ref()?))
    }
}
