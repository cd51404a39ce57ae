//! Real objects as the machines' payloads.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use educe::Educe;

use super::index::Terms;
use super::machine::{Keyed, Payload};
use crate::backend::{Item, Sighting, Undecodable};
use crate::{Key, Object, Uid, Version};

/// An object, with what is worked out once as it arrives.
#[derive(Debug, Educe)]
#[educe(Clone)]
pub(super) struct Cached<K> {
    pub(super) object: Arc<K>,
    pub(super) terms: Option<Arc<Terms>>,
    hash: u64,
}

pub(super) type Report = Box<Undecodable>;

/// Seeded at random, since whoever may create objects chooses the keys.
fn hash(key: [&str; 2]) -> u64 {
    static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    HASHER.hash_one((key[0], key[1]))
}

fn key_of(object: &impl Object) -> [&str; 2] {
    [object.namespace().unwrap_or_default(), object.name()]
}

pub(super) fn cached<K: Object>(item: Item<K>) -> Result<Cached<K>, Report> {
    item.map(|object| Cached::new(Arc::new(object)))
}

impl<K: Object> Cached<K> {
    pub(super) fn new(object: Arc<K>) -> Self {
        Self {
            hash: hash(key_of(&*object)),
            terms: None,
            object,
        }
    }
}

impl<K: Object> Keyed for Cached<K> {
    type Part = str;

    fn key(&self) -> [&str; 2] {
        key_of(&*self.object)
    }

    fn key_hash(&self) -> u64 {
        self.hash
    }
}

impl<K: Object> Payload for Cached<K> {
    fn uid(&self) -> Uid {
        self.object.uid()
    }

    fn version(&self) -> Version {
        self.object.version()
    }
}

impl Keyed for Key {
    type Part = str;

    fn key(&self) -> [&str; 2] {
        [self.namespace().unwrap_or_default(), self.name()]
    }

    fn key_hash(&self) -> u64 {
        hash(self.key())
    }
}

impl Keyed for Sighting<'_> {
    type Part = str;

    fn key(&self) -> [&str; 2] {
        [self.namespace, self.name]
    }

    fn key_hash(&self) -> u64 {
        hash(self.key())
    }
}

impl Keyed for Report {
    type Part = str;

    fn key(&self) -> [&str; 2] {
        self.key.key()
    }

    fn key_hash(&self) -> u64 {
        self.key.key_hash()
    }
}

impl Payload for Report {
    fn uid(&self) -> Uid {
        self.uid.clone()
    }

    fn version(&self) -> Version {
        self.version.clone()
    }
}
