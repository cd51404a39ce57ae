//! Carries the reflector's output through the queue to the store, in batches.

use std::sync::Arc;

use foldhash::HashSet;
use metrics::{Counter, Gauge};

use super::Error;
use super::cached::{Cached, Report};
use super::callbacks::Callbacks;
use super::machine::{Change, Delta, Keyed, News, Op, Queue};
use super::prefetch::prefetch;
use super::shared::Shared;
use crate::Object;
use crate::backend::Sighting;

/// The most deltas under one hold of the store's lock, which bounds a reader's stall.
const BATCH: usize = 128;

pub(super) struct Intake<K: Object> {
    /// What the queue gets at the next flush.
    arrived: Vec<Op<Cached<K>, Report>>,
    queue: Queue<Cached<K>, Report>,
    callbacks: Callbacks<K>,
    shared: Arc<Shared<K>>,
    batch: Vec<Delta<Cached<K>, Report>>,
    /// The hashes of the keys in `batch`.
    batched: HashSet<u64>,
    changes: Counter,
    inferred_deletes: Counter,
    errors: Counter,
    objects: Gauge,
}

impl<K: Object> Intake<K> {
    pub(super) fn new(source: &str, callbacks: Callbacks<K>, shared: Arc<Shared<K>>) -> Self {
        let labels = [("source", source.to_owned())];
        Self {
            arrived: Vec::new(),
            queue: Queue::default(),
            callbacks,
            shared,
            batch: Vec::new(),
            batched: HashSet::default(),
            changes: metrics::counter!("tenure_informer_changes_total", &labels),
            inferred_deletes: metrics::counter!("tenure_informer_inferred_deletes_total", &labels),
            errors: metrics::counter!("tenure_informer_errors_total", &labels),
            objects: metrics::gauge!("tenure_informer_objects", &labels),
        }
    }

    pub(super) fn push(&mut self, op: Op<Cached<K>, Report>) {
        self.arrived.push(op);
    }

    fn enqueue(&mut self, op: Op<Cached<K>, Report>) {
        let mut failure = match &op {
            Op::Apply(Err(report)) | Op::Delete(Err(report)) => Some(report.clone()),
            _ => None,
        };
        self.queue.push(op, |object| {
            let admitted = self.callbacks.admit(object);
            admitted.inspect_err(|report| failure = Some(report.clone()))
        });
        if let Some(report) = failure {
            let error = Error::Undecodable(report);
            tracing::warn!(%error);
            self.report(&error);
        }
    }

    /// Whether an item of a list is one that the queue had at the last flush.
    pub(super) fn confirm(&mut self, item: &Sighting<'_>) -> bool {
        self.queue.confirm(item, &item.uid, &item.version)
    }

    pub(super) fn is_synced(&self) -> bool {
        self.shared.status.read(|status| status.synced)
    }

    /// Passes on all that has arrived, and lets other tasks run after each batch.
    ///
    /// A batch ends before a key's second change, so that a subscriber who is waiting gets the
    /// chance to see both.
    pub(super) async fn flush(&mut self) {
        let arrived = std::mem::take(&mut self.arrived);
        prefetch(&arrived, &self.queue, &self.shared.contents.read().store);
        arrived.into_iter().for_each(|op| self.enqueue(op));
        while let Some(delta) = self.queue.pop() {
            if let Delta::News(News::Changed(change)) = &delta {
                let hash = change.subject().key_hash();
                if self.batch.len() >= BATCH || !self.batched.insert(hash) {
                    self.publish().await;
                    self.batched.insert(hash);
                }
                if let Change::Deleted(tombstone) | Change::Replaced(tombstone, _) = change
                    && tombstone.inferred
                {
                    let key = || tombstone.last.object.key();
                    let reason = "its final state never arrived";
                    tracing::debug!(key = %key(), reason, "inferred a delete");
                    self.inferred_deletes.increment(1);
                }
            }
            self.batch.push(delta);
        }
        self.publish().await;
    }

    /// Says why the cache is not following the server, or with `None` that it is again.
    pub(super) fn set_error(&self, error: Option<Error>) {
        (self.shared.status).update(|status| status.error.clone_from(&error));
        if let Some(error) = error {
            self.report(&error);
        }
    }

    fn report(&self, error: &Error) {
        self.errors.increment(1);
        self.callbacks.report(error);
    }

    async fn publish(&mut self) {
        if !self.batch.is_empty() {
            self.objects
                .set(self.shared.publish(&mut self.batch) as f64);
            self.changes.increment(self.batched.len() as u64);
            self.batched.clear();
        }
        tokio::task::yield_now().await;
    }
}

/// However the driver ends, nobody is left waiting for it.
impl<K: Object> Drop for Intake<K> {
    fn drop(&mut self) {
        self.shared.close();
    }
}
