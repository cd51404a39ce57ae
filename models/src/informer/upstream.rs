//! The algorithms of the incidents, as they stood. They share our reflector and our backlogs, so
//! that only the part in question differs.

use tenure::informer::machine::{Change, Delta, Tombstone};
use tenure::machine::Visit;

use super::world::delivery::Batch;
use super::world::object::{News, Object, Op, Store, keys, stored};

/// What an upstream queue holds for a key.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
struct Entry {
    object: Object,
    action: Action,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
enum Action {
    Apply,
    Delete,
    /// client-go's `DeletedFinalStateUnknown`.
    Tombstone,
}

impl Entry {
    fn new(action: Action, object: Object) -> Self {
        Self { object, action }
    }

    /// Both upstreams tell an add from an update by the key alone.
    fn news(self, store: &Store) -> News {
        let Self { object, action } = self;
        News::Changed(match (action, stored(store, object.key)) {
            (Action::Apply, None) => Change::Added(object),
            (Action::Apply, Some(old)) => Change::Updated { old, new: object },
            (Action::Delete | Action::Tombstone, _) => Change::Deleted(Tombstone {
                last: object,
                inferred: action == Action::Tombstone,
            }),
        })
    }

    fn commit(self, store: &mut Store) -> Option<News> {
        store.apply(Delta::News(self.news(store)))
    }
}

fn transformed(object: Object) -> Object {
    object.transform().unwrap_or(object)
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Release {
    /// `Replace` looks for vanished keys in the store. The transform runs at `Pop`.
    V1_26,
    /// `Replace` looks in the queue first. The transform still runs at `Pop`, and passes over
    /// tombstones, since those from the store have been through it.
    FirstFix,
    /// The transform runs as an object enters the queue.
    Today,
}

/// client-go's `DeltaFIFO`.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct DeltaFifo {
    release: Release,
    /// The pager gathers a whole list before it calls `Replace`.
    pages: Vec<Object>,
    entries: Vec<Entry>,
}

impl DeltaFifo {
    pub(super) fn new(release: Release) -> Self {
        Self {
            release,
            pages: Vec::new(),
            entries: Vec::new(),
        }
    }

    fn enqueue(&mut self, action: Action, mut object: Object) {
        if self.release == Release::Today {
            object = transformed(object);
        }
        self.entries.push(Entry::new(action, object));
    }

    fn newest(&self, key: u8) -> Option<Entry> {
        self.entries
            .iter()
            .rfind(|it| it.object.key == key)
            .copied()
    }

    fn replace(&mut self, store: &Store) {
        let list = std::mem::take(&mut self.pages);
        for &object in &list {
            self.enqueue(Action::Apply, object);
        }
        for key in keys().filter(|key| list.iter().all(|it| it.key != *key)) {
            let last = match self.newest(key) {
                // `dedupDeltas` makes one of two deletes in a row.
                Some(queued) if queued.action != Action::Apply => None,
                Some(queued) if self.release != Release::V1_26 => Some(queued.object),
                _ => stored(store, key),
            };
            self.entries
                .extend(last.map(|last| Entry::new(Action::Tombstone, last)));
        }
    }

    pub(super) fn receive(&mut self, op: Op, store: &Store) {
        match op {
            Op::BeginList => self.pages.clear(),
            Op::Apply(Ok(object)) => self.pages.push(object),
            Op::Delete(Ok(object)) => self.enqueue(Action::Delete, object),
            Op::EndList => self.replace(store),
            // Only a watch event is followed by its version with an object still in hand.
            Op::Reach(_) => {
                if let Some(object) = self.pages.pop() {
                    self.enqueue(Action::Apply, object);
                }
            }
            Op::Apply(Err(_)) | Op::Delete(Err(_)) | Op::Resync => {}
        }
    }

    pub(super) fn has_work(&self) -> bool {
        !self.entries.is_empty()
    }

    /// `Pop` takes all the deltas of the oldest key.
    pub(super) fn work(&mut self, store: &mut Store) -> Batch {
        let key = self.entries[0].object.key;
        let popped = self.entries.extract_if(.., |it| it.object.key == key);
        let process = |mut entry: Entry| {
            if self.release != Release::Today && entry.action != Action::Tombstone {
                entry.object = transformed(entry.object);
            }
            entry.commit(store)
        };
        popped.filter_map(process).collect()
    }
}

/// kube-rs's reflector `Writer`, and the stream of events that its consumer reads.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub struct Writer {
    events: Vec<WatcherEvent>,
    listing: bool,
    buffer: Vec<Object>,
    ready: bool,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
enum WatcherEvent {
    Init,
    InitApply(Object),
    InitDone,
    Change(Entry),
}

impl Writer {
    pub(super) fn receive(&mut self, op: Op) {
        let change = |action, object| WatcherEvent::Change(Entry::new(action, transformed(object)));
        let event = match op {
            Op::BeginList => WatcherEvent::Init,
            Op::Apply(Ok(object)) if self.listing => WatcherEvent::InitApply(transformed(object)),
            Op::Apply(Ok(object)) => change(Action::Apply, object),
            Op::Delete(Ok(object)) => change(Action::Delete, object),
            Op::EndList => WatcherEvent::InitDone,
            Op::Apply(Err(_)) | Op::Delete(Err(_)) | Op::Resync | Op::Reach(_) => return,
        };
        self.listing = matches!(event, WatcherEvent::Init | WatcherEvent::InitApply(_));
        self.events.push(event);
    }

    pub(super) fn has_work(&self) -> bool {
        !self.events.is_empty()
    }

    pub(super) fn work(&mut self, store: &mut Store) -> Batch {
        let mut batch = Batch::new();
        match self.events.remove(0) {
            WatcherEvent::Change(entry) => batch.extend(entry.commit(store)),
            WatcherEvent::Init => self.buffer.clear(),
            WatcherEvent::InitApply(object) => {
                self.buffer.push(object);
                // A `Controller` holds its work back until the first list is in the store.
                let news = Entry::new(Action::Apply, object).news(store);
                batch.extend(self.ready.then_some(news));
            }
            WatcherEvent::InitDone => {
                *store = Store::default();
                for object in self.buffer.drain(..) {
                    let news = Entry::new(Action::Apply, object).commit(store);
                    batch.extend(news.filter(|_| !self.ready));
                }
                self.ready = true;
            }
        }
        batch
    }
}
