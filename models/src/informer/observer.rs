//! Judges each thing that the store and the subscribers do, and marks the property that it breaks.

use smallvec::SmallVec;
use tenure::informer::machine::{Change, Tombstone};
use tenure::machine::{Series, Visit, Visitor};

use super::object::{Backlog, MOST_KEYS, News, Notice, Object, Server, Store, stored, visit_byte};
use super::spec::*;

pub(super) type Marks = SmallVec<[&'static str; 4]>;

/// What the informer has really been given, and what its store has really held.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(super) struct Record {
    /// The newest readable state received under each UID, and whether it is the final one.
    pub(super) received: SmallVec<[(Object, bool); 4]>,
    /// The highest version that the store has held for each key.
    pub(super) newest_stored: [u8; MOST_KEYS],
    /// The readable objects of the first whole list, until every subscriber has synced.
    pub(super) first_list: Option<SmallVec<[Object; MOST_KEYS]>>,
    pub(super) resynced: bool,
    pub(super) streaming_refused: bool,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(super) struct Subscriber {
    pub(super) backlog: Option<Backlog>,
    /// A replay that was taken, while the subscriber gets no news yet.
    pub(super) replay: Option<Backlog>,
    /// Its own map, built from its events alone.
    pub(super) told: [Option<Object>; MOST_KEYS],
    newest_told: [u8; MOST_KEYS],
    pub(super) synced: bool,
}

/// What a subscriber's event is held against.
#[derive(Clone, Copy)]
pub(super) struct Facts<'a> {
    pub(super) server: &'a Server,
    pub(super) store: &'a Store,
    pub(super) record: &'a Record,
}

fn require(holds: bool, property: &'static str, marks: &mut Marks) {
    marks.extend((!holds).then_some(property));
}

impl Record {
    pub(super) fn receive(&mut self, object: Object, is_final: bool) {
        if object.is_sound() {
            self.received.retain(|it| it.0.uid != object.uid);
            self.received.push((object, is_final));
            self.received.sort_by_key(|it| (it.0.key, it.0.version));
        }
    }

    pub(super) fn inspect(&mut self, store: &Store, news: &[News], marks: &mut Marks) {
        for object in store.objects.iter() {
            let newest = &mut self.newest_stored[object.place()];
            require(object.version >= *newest, NEVER_BACKWARDS, marks);
            require(object.transforms == 1, TRANSFORM_ONCE, marks);
            *newest = object.version;
        }
        for news in news {
            match news {
                News::Changed(Change::Replaced(..)) => marks.push(NAME_REUSED),
                News::Changed(Change::Updated { old, new }) if old == new => {
                    require(self.resynced, NO_WASTE, marks);
                }
                _ => {}
            }
        }
    }
}

impl Subscriber {
    pub(super) fn has_joined(&self) -> bool {
        self.backlog.is_some()
    }

    /// Pushes news onto a backlog that may hold some already.
    pub(super) fn push(&mut self, news: News, marks: &mut Marks) {
        let Some(backlog) = &mut self.backlog else {
            return;
        };
        let mut before = places(backlog, marks);
        backlog.push(news);
        let after = places(backlog, marks);
        marks.extend((after.len() < before.len()).then_some(CANCELLED));
        before.retain(|key| after.contains(key));
        require(after.starts_with(&before), ONE_PLACE, marks);
    }

    pub(super) fn hear(&mut self, notice: &Notice, facts: Facts<'_>, marks: &mut Marks) {
        match *notice {
            Notice::Added(new) => self.hear_state(None, new, facts, marks),
            Notice::Updated { old, new } => {
                require(old.uid == new.uid, WELL_FORMED, marks);
                marks.push(if old == new { TOLD_RESYNC } else { TOLD_UPDATE });
                self.hear_state(Some(old), new, facts, marks);
            }
            Notice::Deleted(ref tombstone) => self.hear_delete(tombstone, facts, marks),
            Notice::Synced => {
                let is_delivered = |listed: &Object| {
                    self.newest_told[listed.place()] >= listed.version
                        || listed.is_gone_from(facts.server)
                };
                let first_list = facts.record.first_list.as_ref();
                let delivered = first_list.is_some_and(|list| list.iter().all(is_delivered));
                require(delivered, SYNCED_DELIVERED, marks);
                require(!self.synced, WELL_FORMED, marks);
                self.synced = true;
            }
        }
    }

    fn hear_state(&mut self, old: Option<Object>, new: Object, facts: Facts, marks: &mut Marks) {
        let told = self.told[new.place()].replace(new);
        require(told == old, WELL_FORMED, marks);
        let newest_stored = facts.record.newest_stored[new.place()];
        require(newest_stored >= new.version, STORE_FIRST, marks);
        self.hear_object(new, marks);
    }

    fn hear_delete(&mut self, tombstone: &Tombstone<Object>, facts: Facts, marks: &mut Marks) {
        let Tombstone { last, inferred } = *tombstone;
        let told = self.told[last.place()].take();
        require(
            told.is_some_and(|it| it.uid == last.uid),
            WELL_FORMED,
            marks,
        );
        let held = stored(facts.store, last.key);
        require(held.is_none_or(|it| it.uid != last.uid), STORE_FIRST, marks);
        require(last.is_gone_from(facts.server), NO_FALSE_DELETE, marks);
        let mut received = facts.record.received.iter();
        let is_newest = received.any(|it| (it.0.state(), it.1) == (last.state(), !inferred));
        require(is_newest, NEWEST_TOMBSTONE, marks);
        marks.push(if inferred { TOLD_INFERRED } else { TOLD_FINAL });
        self.hear_object(last, marks);
    }

    fn hear_object(&mut self, object: Object, marks: &mut Marks) {
        let newest = std::mem::replace(&mut self.newest_told[object.place()], object.version);
        require(object.version >= newest, NEVER_BACKWARDS, marks);
        require(object.transforms == 1, TRANSFORM_ONCE, marks);
    }
}

/// The keys of a backlog, in the order in which they would be delivered.
fn places(backlog: &Backlog, marks: &mut Marks) -> SmallVec<[u8; MOST_KEYS]> {
    let (mut backlog, mut keys, mut deleted) = (backlog.clone(), SmallVec::new(), None);
    // A broken machine could deliver for ever.
    for notice in std::iter::from_fn(|| backlog.pop()).take(4 * MOST_KEYS) {
        let key = match notice {
            Notice::Added(new) if deleted.take() == Some(new.key) => continue,
            Notice::Added(new) | Notice::Updated { new, .. } => new.key,
            Notice::Deleted(tombstone) => *deleted.insert(tombstone.last.key),
            Notice::Synced => continue,
        };
        require(!keys.contains(&key), ONE_PLACE, marks);
        keys.push(key);
    }
    keys
}

impl Visit for Record {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.received.visit(visitor);
        self.first_list.visit(visitor);
        for version in &mut self.newest_stored {
            visit_byte(Series::Version, version, visitor);
        }
    }
}

impl Visit for Subscriber {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.backlog.visit(visitor);
        self.replay.visit(visitor);
        self.told.visit(visitor);
        for version in &mut self.newest_told {
            visit_byte(Series::Version, version, visitor);
        }
    }
}
