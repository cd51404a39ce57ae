use std::cmp::Ordering;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::Stream;

use super::shared::{Inbox, Shared};
use super::{Error, Event, InformerBuilder};
use crate::backend::{Source, Undecodable};
use crate::runtime::Task;
use crate::{Key, Object, Version};

/// A cache of a collection that follows the server, and tells subscribers of each change.
///
/// Clones share one cache. It stops at [`shutdown`](Self::shutdown), or when the last clone and
/// the last [`Subscription`] are dropped.
#[derive(Clone)]
pub struct Informer<K: Object> {
    pub(super) shared: Arc<Shared<K>>,
    pub(super) task: Arc<Task>,
}

impl<K: Object> Informer<K> {
    /// Starts to set up an informer of `source`.
    pub fn builder<S: Source<Object = K>>(source: S) -> InformerBuilder<S> {
        InformerBuilder::new(source)
    }

    /// The newest readable state of an object. Where `None` would lead to a create or a delete,
    /// use [`try_get`](Self::try_get).
    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        let contents = self.shared.contents.read();
        (contents.store.objects.get(key)).map(|it| Arc::clone(&it.object))
    }

    /// As [`get`](Self::get), but it fails before the first sync, and for a key whose current
    /// object is [undecodable](Self::undecodable).
    pub fn try_get(&self, key: &Key) -> Result<Option<Arc<K>>, Error> {
        let store = &self.shared.contents.read().store;
        if let Some(report) = store.unreadable.get(key) {
            return Err(Error::Undecodable(report.clone()));
        }
        if !store.synced {
            return Err(Error::NotSynced);
        }
        Ok(store.objects.get(key).map(|it| Arc::clone(&it.object)))
    }

    /// Every object, in no particular order.
    pub fn list(&self) -> Vec<Arc<K>> {
        let contents = self.shared.contents.read();
        let objects = contents.store.objects.iter();
        objects.map(|it| Arc::clone(&it.object)).collect()
    }

    /// Every object, if `accept` likes the version and the count of undecodable objects that the
    /// cache has at that same moment.
    pub(crate) fn list_if(&self, accept: impl Fn(&Version, usize) -> bool) -> Option<Vec<Arc<K>>> {
        let store = &self.shared.contents.read().store;
        let objects = store.objects.iter().map(|it| Arc::clone(&it.object));
        accept(store.reached.as_ref()?, store.unreadable.len()).then(|| objects.collect())
    }

    /// The objects that an [index](InformerBuilder::index) files under `value`, in no particular order.
    pub fn by_index(&self, index: &str, value: &str) -> Result<Vec<Arc<K>>, Error> {
        let found = self.shared.contents.read().indexes.find(index, value);
        found.ok_or_else(|| Error::UnknownIndex(index.to_owned()))
    }

    /// The number of objects.
    pub fn len(&self) -> usize {
        self.shared.contents.read().store.objects.len()
    }

    /// Whether it holds no object.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The objects that exist but cannot be read, in order of key. For each, the cache holds the
    /// last state of that same object that could be read, or nothing.
    pub fn undecodable(&self) -> Vec<Undecodable> {
        let contents = self.shared.contents.read();
        let reports = contents.store.unreadable.iter();
        let mut reports: Vec<_> = reports.map(|it| Undecodable::clone(it)).collect();
        reports.sort_unstable_by(|left, right| left.key.cmp(&right.key));
        reports
    }

    /// A stream that starts with an [`Event::Added`] for each object held now, and goes on with
    /// every change.
    pub fn subscribe(&self) -> Subscription<K> {
        Subscription {
            inbox: self.shared.subscribe(),
            informer: self.clone(),
        }
    }

    /// Whether the cache has held a whole list.
    pub fn is_synced(&self) -> bool {
        self.shared.status.read(|status| status.synced)
    }

    /// The version up to which the cache and every subscription have all changes, or `None` before
    /// the first sync.
    pub fn version(&self) -> Option<Version> {
        self.shared.status.read(|status| status.reached.clone())
    }

    /// Why the cache is not following the server, or `None` if the last request succeeded.
    pub fn last_error(&self) -> Option<Error> {
        self.shared.status.read(|status| status.error.clone())
    }

    /// Waits until the cache has held a whole list.
    ///
    /// Failed lists are retried for ever. To give up, put a timeout around this and then ask
    /// [`last_error`](Self::last_error) for the cause.
    pub async fn wait_for_sync(&self) -> Result<(), Error> {
        (self.shared.wait(|status| status.synced.then_some(Ok(())))).await
    }

    /// Waits until the cache and every subscription have all changes up to `version`, so that the
    /// writer of that version reads its own write.
    ///
    /// The version should be that of an object in the collection. Any other is reached only at the
    /// next change, bookmark or relist, which may never come.
    pub async fn wait_for_version(&self, version: &Version) -> Result<(), Error> {
        let answer = |reached: &Version| match reached.partial_cmp(version) {
            Some(Ordering::Less) => None,
            Some(Ordering::Equal | Ordering::Greater) => Some(Ok(())),
            None => Some(Err(Error::UnorderedVersion(version.clone()))),
        };
        (self.shared.wait(|status| answer(status.reached.as_ref()?))).await
    }

    /// Stops following the server. Waits fail, subscriptions end once they have been read, and
    /// reads go on answering from what was held.
    pub async fn shutdown(&self) {
        self.task.shutdown().await;
    }
}

impl<K: Object> fmt::Debug for Informer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Informer")
            .field("objects", &self.len())
            .field("version", &self.version())
            .finish_non_exhaustive()
    }
}

/// One subscriber's stream of [`Event`]s. It ends when the informer is shut down.
///
/// Reading slowly holds up nobody. Events that wait are merged by key: updates become one, and an
/// add and its delete cancel.
#[must_use = "a subscription does nothing unless it is read"]
#[derive(educe::Educe)]
#[educe(Debug(bound(false)))]
pub struct Subscription<K: Object> {
    #[educe(Debug(ignore))]
    inbox: Arc<Inbox<K>>,
    informer: Informer<K>,
}

impl<K: Object> Stream for Subscription<K> {
    type Item = Event<K>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event<K>>> {
        self.inbox.poll_next(context)
    }
}

impl<K: Object> Drop for Subscription<K> {
    fn drop(&mut self) {
        self.informer.shared.unsubscribe(&self.inbox);
    }
}
