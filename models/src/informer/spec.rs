//! What an informer must do.
//!
//! A **user** creates, updates, deletes and recreates objects on the **API server**. The informer's
//! **reflector** lists them and then watches. Its watch may lag, break, or fall behind the server's
//! history, and then it lists again. What it receives waits in a **queue**, goes through the user's
//! **transform** into the **store**, and then waits in each **subscriber**'s **backlog**. Any of
//! these may be slow, and a subscriber may join at any moment. Only incidents swap in upstream code.
//!
//! An `Object` is a key, a UID and a version. It is **unreadable**, or not `is_sound`, if it fails
//! the decoder or the transform. For a key, `stored` gives what the store holds, and `reported` what
//! it knows to be unreadable. A **tombstone** is the object in a delete, which is **inferred** if
//! only a list revealed it. A notice's `subject` is the newest object in it. A request `has_place`
//! if it can resume where it broke off. A watch **stalls** if it opens and soon fails.
//!
//! Each [`Rule`] holds under every order of the [`Step`]s: `Always`, `AtEach` [`Event`], or
//! `InTheEnd` and from then on. Across a restore of etcd, only the first four do. `checks.rs` gives
//! each world its sizes and its [`Trouble`]s, which are the faults.

use smallvec::SmallVec;
use tenure::Version;
use tenure::backend::ErrorKind::{self, Invalid, Unavailable, Unknown};
use tenure::informer::machine::{Change::Updated, Tombstone};
use tenure::machine::Visit;

use super::world::{Ending, Lists, Pace, Pipeline, Rule, Watch, object::*};
use crate::rule::Holds::{Always, AtEach, InTheEnd};

/// `checks.rs` shows what fails without each of the first four.
pub const ASSUMPTIONS: [&str; 5] = [
    "a list shows one moment, no older than the request",
    "the server can list in at least one way: paged, unpaged or streamed",
    "a watch sends every change after its version, in order, or fails",
    "after a restore of etcd the informer relists before a version is issued again",
    "a back-off and the opening of a watch take no time, though what follows may take any",
];

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct State {
    pub server: Server,
    /// The ways of listing that work on this server, and what a restore would bring back.
    pub lists: Lists,
    pub backup: Option<Server>,
    /// There was a restore, and no whole list since.
    pub restored: bool,
    /// The server's end of the watch, and the change that no watch gets past.
    pub watch: Watch,
    pub bad_event: Option<(Version, Ending)>,
    pub reflector: Reflector,
    /// Our queue or an upstream algorithm, and whether work may wait in it.
    pub pipeline: Pipeline,
    pub slow_queue: bool,
    pub store: Store,
    pub subscribers: SmallVec<[Subscriber; 2]>,
    pub record: Record,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub struct Subscriber {
    /// Prompt, slow, or late and slow.
    pub pace: Pace,
    pub joined: bool,
    pub backlog: Backlog,
    /// Its own map, built from its events alone, and the highest version told for each key.
    pub told: [Option<Object>; MOST_KEYS],
    pub newest_told: Versions,
    pub synced: bool,
}

/// What has really happened. Only the rules read it.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub struct Record {
    /// The newest readable state received under each UID, and whether it is the final one.
    pub received: SmallVec<[(Object, bool); 4]>,
    pub newest_stored: Versions,
    /// The readable objects of the first whole list.
    pub first_list: Option<Objects>,
    pub resynced: bool,
    pub streaming_refused: bool,
    /// Tokens that expired since the last whole list, and watches that stalled at this version.
    pub expiries: u8,
    pub stalls: u8,
}

/// What can happen, beside the server's answer to a list. The user's steps and the troubles each
/// have a budget. `Receive`, `Deadline`, `Work` and `Read` must happen if they stay possible.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Step {
    /// The user changes the object of a key. `Quality` says whether the result can be read.
    Write(u8, Quality), Delete(u8), Recreate(u8, Quality),
    /// The watch brings its next event or its error, or a bookmark, or ends at its timeout.
    Receive, Bookmark, End,
    /// The informer gives up on a silent watch.
    Deadline,
    /// The oldest change goes from the queue to the store.
    Work,
    /// A subscriber joins, or takes the next notice from its backlog.
    Join(usize), Read(usize),
    Trouble(Trouble),
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Trouble {
    /// The server forgets its history, so a watch or a list that is behind gets a 410.
    Compaction,
    /// A watch breaks or a page times out; a connection dies silently; a watch gets a 403.
    Cut, DeadConnection, Denial,
    /// The server ends a streaming list before it is whole.
    EarlyEnd,
    /// From now on, every watch that comes to the next change fails, breaks or ends there.
    BadEvent(Ending),
    /// etcd is restored to how it was at first.
    Restore,
    /// The timer asks for every object to be delivered again; another kind uses up a version, which a bookmark tells.
    Resync, OtherKind,
    /// A watch skips a change. That is assumed away, so only a safeguard has it.
    LostEvent,
}

/// A moment at which the rules are asked, before the record and the subscriber take note of it.
pub enum Event<'a> {
    Told(&'a Subscriber, &'a Notice),
    /// The store has changed, and gives out this news.
    Stored(&'a [News]),
    /// A backlog took news: its keys before and after, in the order of delivery. A delete and its key's add count as one.
    Backlogged(&'a [u8], &'a [u8]),
    Resynced,
    Reacted(Reaction<'a>),
}

/// The reflector heard something, and sends `next`. `before` and `after` are what the store is due to hold.
pub struct Reaction<'a> {
    pub heard: &'a Heard,
    pub before: &'a Store,
    pub after: &'a Store,
    pub backed_off: bool,
    pub next: Option<&'a Request>,
}

/// What the server really said. A request in it is the one that would carry on from there.
pub enum Heard { Change, EndOfList, PartOfListOrBookmark, Timeout(Request), Failure(ErrorKind, Request) }

/// Whether `held` is what the server has, or for an unreadable object, nothing but its own past.
pub fn agrees(state: &State, key: u8, held: Option<Object>) -> bool {
    match Object::on(&state.server, key) {
        Some(real) if !real.is_sound() => held.is_none_or(|it| it.uid == real.uid),
        real => held.map(Object::state) == real.map(Object::state),
    }
}

pub const NO_GHOST: Rule = Rule::new("no ghost",
    "Once changes and faults stop, the store and every subscriber's own map equal the server, and stay so. An \
     unreadable object may show an earlier state, or none.",
    InTheEnd(|state| {
        let mut joined = state.subscribers.iter().filter(|it| it.joined);
        keys().all(|key| agrees(state, key, stored(&state.store, key)))
            && joined.all(|it| keys().all(|key| agrees(state, key, it.told[usize::from(key)])))
    }));

pub const CATCHES_UP: Rule = Rule::new("catches up",
    "Once changes and faults stop, everyone has synced, the cache is at the server's version, and exactly the \
     unreadable objects are reported.",
    InTheEnd(|state @ State { store, server, .. }| {
        let unreadable = |key| Object::on(server, key).filter(|it| !it.is_sound());
        (store.synced && store.reached == Some(server.version()))
            && keys().all(|key| reported(store, key) == unreadable(key))
            && state.subscribers.iter().all(|it| it.synced || !it.joined)
    }));

pub const WELL_FORMED: Rule = Rule::new("well-formed history",
    "Per subscriber and key, events match `(add update* delete)*`, with one UID a group. Each update starts from the \
     state last told, and `synced` comes once.",
    AtEach(|_, event| match event {
        Event::Told(to, Notice::Added(new)) => to.told[new.place()].is_none(),
        Event::Told(to, Notice::Updated { old, new }) => to.told[new.place()] == Some(*old) && old.uid == new.uid,
        Event::Told(to, Notice::Deleted(Tombstone { last, .. })) => to.told[last.place()].is_some_and(|it| it.uid == last.uid),
        Event::Told(to, Notice::Synced) => !to.synced,
        _ => true,
    }));

pub const TRANSFORM_ONCE: Rule = Rule::new("transform once",
    "Everything stored or delivered, tombstones included, was transformed exactly once.",
    AtEach(|state, event| match event {
        Event::Stored(_) => state.store.objects.iter().all(|it| it.transforms == 1),
        Event::Told(_, notice) => subject(notice).is_none_or(|it| it.transforms == 1),
        _ => true,
    }));

pub const NEVER_BACKWARDS: Rule = Rule::new("never backwards",
    "A key's version never goes back, in the store or for a subscriber.",
    AtEach(|State { store, record, .. }, event| match event {
        Event::Stored(_) => (store.objects.iter()).all(|it| it.version >= record.newest_stored[it]),
        Event::Told(to, what) => subject(what).is_none_or(|it| it.version >= to.newest_told[it]),
        _ => true,
    }));

pub const NEWEST_TOMBSTONE: Rule = Rule::new("newest tombstone",
    "A delete carries the newest state received, and is flagged as inferred exactly when that is not the final one.",
    AtEach(|state, event| match event {
        Event::Told(_, Notice::Deleted(Tombstone { last, inferred })) => {
            let mut received = state.record.received.iter();
            received.any(|(it, is_final)| it.state() == last.state() && is_final != inferred)
        }
        _ => true,
    }));

pub const WHOLE_LISTS: Rule = Rule::new("whole lists only",
    "A list that is not whole deletes nothing, unless it shows the name under another UID.",
    AtEach(|_, event| match event {
        Event::Reacted(it) if !matches!(it.heard, Heard::Change | Heard::EndOfList) => {
            it.before.objects.iter().all(|old| {
                stored(it.after, old.key).is_some()
                    || reported(it.after, old.key).is_some_and(|new| new.uid != old.uid)
            })
        }
        _ => true,
    }));

pub const STORE_FIRST: Rule = Rule::new("store first",
    "A subscriber told of a change finds it, or a later one, in the store.",
    AtEach(|State { store, record, .. }, event| match event {
        Event::Told(_, Notice::Deleted(Tombstone { last, .. })) => stored(store, last.key).is_none_or(|it| it.uid != last.uid),
        Event::Told(_, what) => {
            subject(what).is_none_or(|it| record.newest_stored[it] >= it.version)
        }
        _ => true,
    }));

pub const SYNCED_DELIVERED: Rule = Rule::new("synced means delivered",
    "A subscriber is told `synced` only after every key of the first list was delivered or superseded.",
    AtEach(|State { server, record, .. }, event| match event {
        Event::Told(to, Notice::Synced) => record.first_list.as_ref().is_some_and(|list| {
            (list.iter()).all(|it| to.newest_told[it] >= it.version || it.is_gone_from(server))
        }),
        _ => true,
    }));

pub const NO_FALSE_DELETE: Rule = Rule::new("no false delete",
    "No delete is delivered for an object that exists, readable or not.",
    AtEach(|state, event| match event {
        Event::Told(_, Notice::Deleted(it)) => it.last.is_gone_from(&state.server),
        _ => true,
    }));

pub const OWN_WRITES: Rule = Rule::new("reads its own writes",
    "The store has every change up to the version that it claims: it agrees with the server on each key that has not \
     changed since. Where the server has forgotten that version, an absent key counts as changed.",
    Always(|state @ State { store, server, .. }| store.reached.as_ref().is_none_or(|claimed| {
        let changed = |key| match server.changes_after(claimed) {
            Ok(mut later) => later.any(|it| it.key == key),
            Err(_) => Object::on(server, key).is_none_or(|it| it.version > number(claimed)),
        };
        keys().all(|key| changed(key) || agrees(state, key, stored(store, key)))
    })));

pub const NO_WASTE: Rule = Rule::new("no wasted work",
    "Every failure but a refused streaming list is followed by a back-off. A timeout or a 5xx costs no relist, unless it \
     is the third stall at one version. An unpaged list follows only two expired ones, a refused streaming list is not \
     asked for again, and only a resync repeats an unchanged object.",
    AtEach(|state @ State { record, .. }, event| match event {
        Event::Reacted(it) => match (it.heard, it.next) {
            (_, Some(Request::Watch(None))) if record.streaming_refused => false,
            (_, Some(Request::ListUnpaged)) if record.expiries < 2 => false,
            (Heard::Timeout(carry_on), next) => !it.backed_off && next == Some(carry_on),
            (Heard::Failure(Unavailable | Unknown, carry_on), next) if has_place(carry_on) => {
                it.backed_off && (next == Some(carry_on) || record.stalls == 3)
            }
            (Heard::Failure(kind, _), _) => it.backed_off != (*kind == Invalid),
            _ => !it.backed_off,
        },
        Event::Stored([News::Changed(Updated { old, new })]) => old != new || record.resynced,
        Event::Resynced => state.pipeline.resynced(&state.store) == state.pipeline,
        _ => true,
    }));

pub const ONE_PLACE: Rule = Rule::new("one place a key",
    "A backlog holds at most a delete and then an add for a key, which keeps its place.",
    AtEach(|_, event| match event {
        Event::Backlogged(before, after) => {
            let mut staying = before.iter().filter(|key| after.contains(key)).enumerate();
            keys().all(|key| after.iter().filter(|it| **it == key).count() <= 1)
                && staying.all(|(place, key)| after.get(place) == Some(key))
        }
        _ => true,
    }));
