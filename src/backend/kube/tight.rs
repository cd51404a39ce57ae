//! Rids a decoded object of spare capacity. JSON does not say how long a list is, so a `Vec` of one
//! item gets room for four, and such room is a fifth of a Pod.

use serde::{Deserialize, Deserializer};

/// A copy of a decoded `K`, since a copy allocates only what it fills.
pub(super) struct Tight<K>(pub(super) K);

impl<'de, K: Clone + Deserialize<'de>> Deserialize<'de> for Tight<K> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        K::deserialize(from).map(|object| Self(object.clone()))
    }
}

/// Whether an object is worth the copy. A bracket in a string costs a needless one, and no more.
pub(super) fn has_lists(json: &str) -> bool {
    let json = json.as_bytes();
    memchr::memchr_iter(b'[', json).any(|place| !json[..place].ends_with(br#""managedFields":"#))
}
