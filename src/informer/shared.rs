//! What the driver shares with readers and subscribers.
//!
//! Locks are taken in the order `inboxes`, `contents`, one inbox. `status` is taken alone.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::cached::{Cached, Report};
use super::index::Indexes;
use super::machine::{Backlog, Delta, News, Store};
use super::{Error, Event};
use crate::sync::{Monitor, Mutex, RwLock};
use crate::{Object, Version};

pub(super) struct Shared<K: Object> {
    pub(super) contents: RwLock<Contents<K>>,
    pub(super) status: Monitor<Status>,
    /// `None` once the informer has stopped. It is held from a change of the store until every
    /// inbox has it, so a new subscriber gets a change either in its replay or as news.
    inboxes: Mutex<Option<Vec<Arc<Inbox<K>>>>>,
}

pub(super) struct Contents<K: Object> {
    pub(super) store: Store<Cached<K>, Report>,
    pub(super) indexes: Indexes<K>,
}

/// How far both the store and every backlog have got.
#[derive(Default)]
pub(super) struct Status {
    pub(super) synced: bool,
    pub(super) reached: Option<Version>,
    pub(super) error: Option<Error>,
    stopped: bool,
}

/// One subscriber's backlog.
pub(super) struct Inbox<K>(Mutex<Mail<K>>);

struct Mail<K> {
    backlog: Backlog<Cached<K>>,
    waker: Option<Waker>,
    closed: bool,
}

impl<K: Object> Shared<K> {
    pub(super) fn new(indexes: Indexes<K>) -> Self {
        let store = Store::default();
        Self {
            contents: RwLock::new(Contents { store, indexes }),
            status: Monitor::default(),
            inboxes: Mutex::new(Some(Vec::new())),
        }
    }

    /// Applies deltas to the store, and then passes on its news. Returns how many objects it holds.
    pub(super) fn publish(&self, deltas: &mut Vec<Delta<Cached<K>, Report>>) -> usize {
        let mut news = Vec::with_capacity(deltas.len());
        let inboxes = self.inboxes.lock();
        let mut contents = self.contents.write();
        news.extend(deltas.drain(..).filter_map(|delta| contents.apply(delta)));
        let store = &contents.store;
        let (synced, reached, objects) = (store.synced, store.reached.clone(), store.objects.len());
        drop(contents);

        let mut wakers = Vec::new();
        if let Some((last, others)) = inboxes.as_ref().and_then(|all| all.split_last())
            && !news.is_empty()
        {
            for inbox in others {
                wakers.extend(inbox.deliver(news.iter().cloned()));
            }
            wakers.extend(last.deliver(news.drain(..)));
        }
        drop(inboxes);
        wakers.into_iter().for_each(Waker::wake);
        self.status
            .update(|status| (status.synced, status.reached) = (synced, reached));
        objects
    }

    pub(super) fn subscribe(&self) -> Arc<Inbox<K>> {
        let mut inboxes = self.inboxes.lock();
        let inbox = Arc::new(Inbox(Mutex::new(Mail {
            backlog: self.contents.read().store.replay(),
            waker: None,
            closed: inboxes.is_none(),
        })));
        if let Some(all) = &mut *inboxes {
            all.push(Arc::clone(&inbox));
        }
        inbox
    }

    pub(super) fn unsubscribe(&self, inbox: &Arc<Inbox<K>>) {
        if let Some(all) = &mut *self.inboxes.lock() {
            all.retain(|other| !Arc::ptr_eq(other, inbox));
        }
    }

    /// Ends every wait, and every subscription once it has been read.
    pub(super) fn close(&self) {
        let inboxes = self.inboxes.lock().take();
        let wakers = inboxes.iter().flatten().filter_map(|inbox| {
            let mut mail = inbox.0.lock();
            mail.closed = true;
            mail.waker.take()
        });
        wakers.for_each(Waker::wake);
        self.status.update(|status| status.stopped = true);
    }

    /// Waits until `ready` has an answer, or the informer stops.
    pub(super) async fn wait(
        &self,
        ready: impl Fn(&Status) -> Option<Result<(), Error>>,
    ) -> Result<(), Error> {
        let answer = |status: &mut Status| {
            ready(status).or_else(|| status.stopped.then_some(Err(Error::ShutDown)))
        };
        self.status.wait(answer).await
    }
}

impl<K: Object> Contents<K> {
    fn apply(&mut self, delta: Delta<Cached<K>, Report>) -> Option<News<Cached<K>>> {
        if let Delta::News(News::Changed(change)) = &delta
            && !self.indexes.is_empty()
        {
            let old = self.store.objects.get(change.subject());
            self.indexes.replace(old, change.outcome());
        }
        self.store.apply(delta)
    }
}

impl<K: Object> Inbox<K> {
    pub(super) fn poll_next(&self, context: &Context<'_>) -> Poll<Option<Event<K>>> {
        let mut mail = self.0.lock();
        let notice = mail.backlog.pop();
        if notice.is_none() && !mail.closed {
            mail.waker = Some(context.waker().clone());
            return Poll::Pending;
        }
        drop(mail);
        Poll::Ready(notice.map(Event::from_notice))
    }

    fn deliver(&self, news: impl Iterator<Item = News<Cached<K>>>) -> Option<Waker> {
        let mut mail = self.0.lock();
        news.for_each(|news| mail.backlog.push(news));
        mail.waker.take()
    }
}
