//! What stands between the reflector and the subscribers: our queue, or an upstream algorithm.

use smallvec::SmallVec;

use super::object::{News, Object, Op, Queue, Store};
use crate::Value;

/// More steps than any sound machine takes in a row, so that a broken one cannot hang the search.
pub(super) const MOST_IN_A_ROW: usize = 64;

pub(super) type Batch = SmallVec<[News; 2]>;

pub(super) trait Pipeline: Value {
    fn receive(&mut self, op: Op, store: &Store);

    fn has_work(&self) -> bool;

    /// Does the oldest piece of work, and returns what the subscribers are to be told.
    fn work(&mut self, store: &mut Store) -> Batch;

    /// The store as it will be once all work is done.
    fn outlook(&self, store: &Store) -> Store {
        let (mut pipeline, mut store) = (self.clone(), store.clone());
        for _ in 0..MOST_IN_A_ROW {
            if !pipeline.has_work() {
                break;
            }
            pipeline.work(&mut store);
        }
        store
    }
}

/// The production machines, wired as the driver wires them.
impl Pipeline for Queue {
    fn receive(&mut self, op: Op, _: &Store) {
        self.push(op, Object::transform);
    }

    fn has_work(&self) -> bool {
        !self.is_empty()
    }

    fn work(&mut self, store: &mut Store) -> Batch {
        let news = self.pop().and_then(|delta| store.apply(delta));
        news.into_iter().collect()
    }
}
