//! From the queue to the store, and on to the subscribers.

use smallvec::SmallVec;
use tenure::informer::machine::Payload;
use tenure::machine::Visit;

use super::object::{Backlog, MOST_KEYS, News, Notice, Object, Objects, Op, Queue, Store, subject};
use super::{World, judge, note};
use crate::informer::spec::Event;
use crate::informer::upstream::{DeltaFifo, Writer};
use crate::informer::words::{self, INFORMER, in_words};

/// More steps than any sound machine takes in a row, so that a broken one cannot hang the search.
const MOST_IN_A_ROW: usize = 64;

pub type Batch = SmallVec<[News; 2]>;

#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub enum Pace {
    /// Reads each event as soon as there is one.
    #[default]
    Prompt,
    Slow,
    /// Joins at any moment, and is slow.
    Late,
}

/// What stands between the reflector and the subscribers.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Pipeline {
    Ours(Queue),
    ClientGo(DeltaFifo),
    KubeRs(Writer),
}

impl Pipeline {
    pub fn receive(&mut self, op: Op, store: &Store) {
        match self {
            Self::Ours(queue) => queue.push(op, Object::transform),
            Self::ClientGo(fifo) => fifo.receive(op, store),
            Self::KubeRs(writer) => writer.receive(op),
        }
    }

    pub fn confirm(&mut self, item: &Object) -> bool {
        match self {
            Self::Ours(queue) => queue.confirm(item, &item.uid(), &item.version()),
            Self::ClientGo(_) | Self::KubeRs(_) => false,
        }
    }

    pub fn has_work(&self) -> bool {
        match self {
            Self::Ours(queue) => !queue.is_empty(),
            Self::ClientGo(fifo) => fifo.has_work(),
            Self::KubeRs(writer) => writer.has_work(),
        }
    }

    /// Does the oldest piece of work, and returns what the subscribers are to be told.
    fn work(&mut self, store: &mut Store) -> Batch {
        match self {
            Self::Ours(queue) => Batch::from_iter(queue.pop().and_then(|it| store.apply(it))),
            Self::ClientGo(fifo) => fifo.work(store),
            Self::KubeRs(writer) => writer.work(store),
        }
    }

    /// The store as it will be once all work is done.
    pub fn outlook(&self, store: &Store) -> Store {
        let (mut pipeline, mut store) = (self.clone(), store.clone());
        for _ in 0..MOST_IN_A_ROW {
            if !pipeline.has_work() {
                break;
            }
            pipeline.work(&mut store);
        }
        store
    }

    /// Itself after one more resync.
    pub fn resynced(&self, store: &Store) -> Self {
        let mut pipeline = self.clone();
        pipeline.receive(Op::Resync, store);
        pipeline
    }
}

/// Empties a queue that is not slow.
pub fn hurry(world: &mut World) {
    for _ in 0..MOST_IN_A_ROW {
        if world.state.slow_queue || !world.state.pipeline.has_work() {
            return;
        }
        work(world);
    }
}

pub fn work(world: &mut World) {
    let state = &mut world.state;
    let held = |store: &Store| Objects::from_iter(store.objects.iter().copied());
    let before = held(&state.store);
    let batch = state.pipeline.work(&mut state.store);
    let after = held(&state.store);
    note(world, judge(&world.state, &Event::Stored(&batch)));
    (after.iter()).for_each(|it| world.state.record.newest_stored.set(it));
    if before != after {
        let what = |_: &_| format!("works off its queue: the store has {}", in_words(after));
        world.say(INFORMER, what);
    }
    for news in batch {
        for index in 0..world.state.subscribers.len() {
            notify(world, index, news.clone());
        }
    }
}

fn notify(world: &mut World, index: usize, news: News) {
    let subscriber = &mut world.state.subscribers[index];
    if subscriber.pace == Pace::Prompt {
        subscriber.backlog.push(news);
        let _ = (0..MOST_IN_A_ROW).all(|_| read(world, index));
    } else if subscriber.joined {
        let before = places(&subscriber.backlog);
        subscriber.backlog.push(news);
        let after = places(&subscriber.backlog);
        note(
            world,
            judge(&world.state, &Event::Backlogged(&before, &after)),
        );
    }
}

/// The keys of a backlog in the order of delivery. A delete and its key's add count as one.
fn places(backlog: &Backlog) -> SmallVec<[u8; MOST_KEYS]> {
    let (mut backlog, mut deleted) = (backlog.clone(), None);
    let notices = std::iter::from_fn(|| backlog.pop()).take(MOST_IN_A_ROW);
    let key = |notice| match notice {
        Notice::Added(new) if deleted.take() == Some(new.key) => None,
        Notice::Deleted(tombstone) => Some(*deleted.insert(tombstone.last.key)),
        notice => subject(&notice).map(|it| it.key),
    };
    notices.filter_map(key).collect()
}

pub fn join(world: &mut World, index: usize) {
    let subscriber = &mut world.state.subscribers[index];
    (subscriber.backlog, subscriber.joined) = (world.state.store.replay(), true);
    let who = words::subscriber(subscriber.pace);
    world.say(who, |_| "subscribes");
}

/// Returns whether there was anything to read.
pub fn read(world: &mut World, index: usize) -> bool {
    let notice = world.state.subscribers[index].backlog.pop();
    (notice.inspect(|notice| tell(world, index, notice))).is_some()
}

pub fn tell(world: &mut World, index: usize, notice: &Notice) {
    let event = Event::Told(&world.state.subscribers[index], notice);
    note(world, judge(&world.state, &event));
    let subscriber = &mut world.state.subscribers[index];
    match subject(notice) {
        Some(object) => {
            let exists = !matches!(notice, Notice::Deleted(_));
            subscriber.told[object.place()] = exists.then_some(*object);
            subscriber.newest_told.set(object);
        }
        None => subscriber.synced = true,
    }
    let who = words::subscriber(subscriber.pace);
    world.say(who, |_| format!("is told: {}", words::notice(notice)));
}
