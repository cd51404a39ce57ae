//! From the queue to the store, and on to the subscribers.

use smallvec::SmallVec;

use super::object::{News, Notice, Object, Store, in_words};
use super::observer::{Facts, Marks};
use super::pipeline::{MOST_IN_A_ROW, Pipeline};
use super::scenario::{INFORMER, Informer};
use super::setup::{Pace, Weakness};
use crate::World;

impl<P: Pipeline> Informer<P> {
    pub(super) fn subscriber(&self, index: usize) -> &'static str {
        match self.setup.subscribers[index] {
            Pace::Prompt => "the subscriber",
            Pace::Slow => "the slow subscriber",
            Pace::Late => "the late subscriber",
        }
    }

    /// Empties a queue that is not slow.
    pub(super) fn hurry(&self, world: &mut World<Self>) {
        for _ in 0..MOST_IN_A_ROW {
            if self.setup.slow_queue || !world.state.pipeline.has_work() {
                return;
            }
            self.work(world);
        }
    }

    pub(super) fn work(&self, world: &mut World<Self>) {
        let (state, mut marks) = (&mut world.state, Marks::new());
        let held =
            |store: &Store| SmallVec::<[Object; 3]>::from_iter(store.objects.iter().copied());
        let before = held(&state.store);
        let batch = state.pipeline.work(&mut state.store);
        state.record.inspect(&state.store, &batch, &mut marks);
        let after = held(&state.store);
        if before != after {
            let what = |_: &_| format!("works off its queue: the store has {}", in_words(after));
            world.say(INFORMER, what);
        }
        for news in batch {
            for index in 0..self.setup.subscribers.len() {
                self.notify(world, index, news.clone(), &mut marks);
            }
        }
        marks.into_iter().for_each(|mark| world.mark(mark));
    }

    fn notify(&self, world: &mut World<Self>, index: usize, news: News, marks: &mut Marks) {
        let subscriber = &mut world.state.subscribers[index];
        if news == News::Synced && self.setup.has(Weakness::SyncedSkipsBacklog) {
            self.tell(world, index, &Notice::Synced);
        } else if self.setup.subscribers[index] != Pace::Prompt {
            subscriber.push(news, marks);
        } else if let Some(backlog) = &mut subscriber.backlog {
            backlog.push(news);
            let _ = (0..MOST_IN_A_ROW).all(|_| self.read(world, index));
        }
    }

    pub(super) fn join(&self, world: &mut World<Self>, index: usize) {
        let state = &mut world.state;
        let subscriber = &mut state.subscribers[index];
        let what = match subscriber.replay.take() {
            Some(replay) => {
                subscriber.backlog = Some(replay);
                "starts to get news"
            }
            None if self.setup.has(Weakness::JoinAfterReplay) => {
                subscriber.replay = Some(state.store.replay());
                "copies the store"
            }
            None => {
                subscriber.backlog = Some(state.store.replay());
                "subscribes"
            }
        };
        world.say(self.subscriber(index), |_| what);
    }

    /// Returns whether there was anything to read.
    pub(super) fn read(&self, world: &mut World<Self>, index: usize) -> bool {
        let backlog = world.state.subscribers[index].backlog.as_mut();
        let notice = backlog.and_then(|backlog| backlog.pop());
        (notice.inspect(|notice| self.tell(world, index, notice))).is_some()
    }

    fn tell(&self, world: &mut World<Self>, index: usize, notice: &Notice) {
        let (state, mut marks) = (&mut world.state, Marks::new());
        let facts = Facts {
            server: &state.server,
            store: &state.store,
            record: &state.record,
        };
        state.subscribers[index].hear(notice, facts, &mut marks);
        marks.into_iter().for_each(|mark| world.mark(mark));
        world.say(self.subscriber(index), |_| {
            format!("is told: {}", notice_in_words(notice))
        });
    }
}

fn notice_in_words(notice: &Notice) -> String {
    let flaw = |object: &Object| match object.transforms {
        0 => ", never transformed",
        1 => "",
        _ => ", transformed twice",
    };
    match notice {
        Notice::Added(new) => format!("added {new}{}", flaw(new)),
        Notice::Updated { old, new } => format!("updated {old} to {new}{}", flaw(new)),
        Notice::Deleted(tombstone) => {
            let how = if tombstone.inferred { ", inferred" } else { "" };
            format!("deleted {}{how}{}", tombstone.last, flaw(&tombstone.last))
        }
        Notice::Synced => "synced".to_owned(),
    }
}
