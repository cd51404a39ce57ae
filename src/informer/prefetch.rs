//! Brings the states that a few events replace into the processor's cache.
//!
//! In a large cache, each event follows a chain of pointers that all miss. Taking one link of every
//! chain at a time lets the misses overlap. Nothing depends on what is read here.

use std::hint::black_box;
use std::sync::Arc;

use smallvec::SmallVec;

use super::cached::{Cached, Report};
use super::machine::{Keyed, Op, Queue, Store};
use crate::Object;

/// The most events that are decoded before any is applied. With more, the allocator could not hand
/// the old states' memory straight to the new ones.
pub(super) const BURST: usize = 8;

pub(super) fn prefetch<K: Object>(
    ops: &[Op<Cached<K>, Report>],
    queue: &Queue<Cached<K>, Report>,
    store: &Store<Cached<K>, Report>,
) {
    let hashes = ops.iter().filter_map(|op| match op {
        Op::Apply(Ok(object)) | Op::Delete(Ok(object)) => Some(object.key_hash()),
        _ => None,
    });
    let known = hashes.take(BURST).filter_map(|it| queue.known.guess(it));
    let states: SmallVec<[_; BURST]> = known.map(|it| &it.newest).collect();
    touch(&states, |it| store.objects.guess(it.key_hash()).is_some());
    touch(&states, |it| (Arc::strong_count(&it.object), it.key()));
    touch(&states, |it| it.key().map(|part| part.bytes().next()));
    touch(&states, |it| it.object.label("~"));
}

fn touch<S: Copy, T>(states: &[S], read: impl Fn(S) -> T) {
    states.iter().for_each(|it| _ = black_box(read(*it)));
}
