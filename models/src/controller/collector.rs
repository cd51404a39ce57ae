//! The cluster's garbage collector, which adds nothing to a state: it starts afresh in each.

use std::collections::{BTreeMap, BTreeSet};

use tenure::backend::Kind;
use tenure::controller::Request;

use super::objects::{Objects, Place};
use crate::owner_gc::OwnerGc;

pub(super) const ASSUMPTION: &str =
    "The garbage collector may be slow, but it acts on the present state and meets no fault";

/// The write that `tenure::owners` would make to each object.
pub(super) fn writes(objects: &Objects, kinds: &BTreeSet<Kind>) -> BTreeMap<Place, Request> {
    let mut writes = BTreeMap::new();
    if !objects.may_hold_garbage() {
        return writes;
    }
    let mut collector = OwnerGc::default();
    collector.discover(kinds.iter().cloned());
    for ((kind, _), object) in objects.all() {
        collector.observe(kind, object.metadata, true);
    }
    while let Some(request) = collector.next_write() {
        let (kind, key) = request.target();
        writes.entry((kind.clone(), key)).or_insert(request);
    }
    writes
}
