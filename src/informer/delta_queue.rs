use std::sync::Arc;

use educe::Educe;

use super::Event;
use super::cached::{Cached, Report, cached};
use super::machine::{Change, Delta, News, Notice, Op, Queue};
use crate::Object;
use crate::sync::Monitor;

/// The informer's delta queue, for those who list and watch by their own means.
///
/// It remembers the newest state pushed for each key, and turns what is pushed into well-formed
/// [`Event`]s, in order and unmerged. Clones share one queue.
///
/// ```
/// use tenure::informer::{DeltaQueue, Event};
/// use tenure::{Key, Resource};
///
/// let queue = DeltaQueue::new();
/// queue.add(Resource::new(&Key::cluster("a"), ()));
/// // The add still waits when a list comes back without the object.
/// queue.replace([]);
/// assert!(matches!(queue.try_pop(), Some(Event::Added(_))));
/// assert!(matches!(queue.try_pop(), Some(Event::Deleted { inferred: true, .. })));
/// assert!(matches!(queue.try_pop(), Some(Event::Synced)));
/// ```
#[derive(Clone, Educe)]
#[educe(Debug, Default)]
pub struct DeltaQueue<K: Object>(#[educe(Debug(ignore))] Arc<Monitor<State<K>>>);

#[derive(Educe)]
#[educe(Default)]
struct State<K: Object> {
    queue: Queue<Cached<K>, Report>,
    /// The second half of a change whose first has been popped.
    rest: Option<Change<Cached<K>>>,
    closed: bool,
}

impl<K: Object> DeltaQueue<K> {
    /// An empty queue.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pushes an object that was added. It comes out as an update if its key and UID are known, as
    /// a delete and an add if only its key is, and not at all if its version is known too.
    pub fn add(&self, object: K) {
        self.push([Op::Apply(cached(Ok(object)))]);
    }

    /// Pushes an object that changed. This does the same as [`add`](Self::add).
    pub fn update(&self, object: K) {
        self.add(object);
    }

    /// Pushes the final state of an object that was deleted. A key that is not known is ignored.
    pub fn delete(&self, object: K) {
        self.push([Op::Delete(cached(Ok(object)))]);
    }

    /// Pushes a whole list at once. Each known key that it lacks comes out as an inferred delete,
    /// and the first list is followed by [`Event::Synced`].
    pub fn replace(&self, objects: impl IntoIterator<Item = K>) {
        let mut ops = vec![Op::BeginList];
        ops.extend(objects.into_iter().map(Ok).map(cached).map(Op::Apply));
        ops.push(Op::EndList);
        self.push(ops);
    }

    /// Repeats, as an update, each known object that has no event waiting.
    pub fn resync(&self) {
        self.push([Op::Resync]);
    }

    /// Waits for the oldest event, or gives `None` if the queue is closed and empty. It is safe to
    /// cancel.
    pub async fn pop(&self) -> Option<Event<K>> {
        let next = |state: &mut State<K>| match state.pop() {
            None if !state.closed => None,
            event => Some(event),
        };
        self.0.wait(next).await
    }

    /// The oldest event, if there is one.
    pub fn try_pop(&self) -> Option<Event<K>> {
        self.0.update(State::pop)
    }

    /// Makes [`pop`](Self::pop) give `None` instead of waiting.
    pub fn close(&self) {
        self.0.update(|state| state.closed = true);
    }

    fn push(&self, ops: impl IntoIterator<Item = Op<Cached<K>, Report>>) {
        (self.0).update(|state| ops.into_iter().for_each(|op| state.queue.push(op, Ok)));
    }
}

impl<K: Object> State<K> {
    fn pop(&mut self) -> Option<Event<K>> {
        let change = loop {
            if let Some(rest) = self.rest.take() {
                break rest;
            }
            match self.queue.pop()? {
                Delta::News(News::Changed(change)) => break change,
                Delta::News(News::Synced) => return Some(Event::from_notice(Notice::Synced)),
                Delta::Report(_) | Delta::Withdraw(_) | Delta::Reached(_) => {}
            }
        };
        let (notice, rest) = change.split();
        self.rest = rest;
        Some(Event::from_notice(notice))
    }
}
