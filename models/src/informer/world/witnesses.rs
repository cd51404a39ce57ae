//! What some run must reach, so that no rule holds merely because nothing happens.

use tenure::backend::ErrorKind;
use tenure::informer::machine::Change;

use super::object::{News, Notice, OTHER_KIND, Object, Request, keys, reported, stored};
use super::{Holds, Pace, Rule, Watch};
use crate::informer::checks::Setup;
use crate::informer::spec::*;
use crate::rule::Holds::{Always, AtEach, InTheEnd};

/// The rule, the situation, the worlds that have it, and how to tell it.
pub type Witness = (Rule, &'static str, fn(&Setup) -> bool, Holds);

const ALL: fn(&Setup) -> bool = |_| true;

#[rustfmt::skip]
pub(super) const WITNESSES: &[Witness] = &[
    (NO_GHOST, "the cache holds a deleted object", ALL, Always(|State { store, server, .. }| {
        store.objects.iter().any(|it| it.is_gone_from(server))
    })),
    (NO_GHOST, "an unreadable object takes a cached one's name", |it| it.unreadable, Always(|state| {
        let is_namesake = |new: Object, old: Object| !new.is_sound() && new.uid != old.uid;
        let real = |key| Object::on(&state.server, key);
        (state.store.objects.iter()).any(|old| real(old.key).is_some_and(|new| is_namesake(new, *old)))
    })),
    (CATCHES_UP, "the cache falls behind after it has synced", ALL, Always(|state| {
        state.store.synced && matches!(CATCHES_UP.holds, InTheEnd(holds) if !holds(state))
    })),
    (CATCHES_UP, "a stalled watch is given up for a list", Setup::has_bad_events, AtEach(|state, event| {
        matches!(event, Event::Reacted(_)) && state.record.stalls == 3
    })),
    (CATCHES_UP, "a list is asked for in one reply", Setup::has_slow_pages, AtEach(|_, event| {
        matches!(event, Event::Reacted(it) if it.next == Some(&Request::ListUnpaged))
    })),
    (WELL_FORMED, "a relist finds a name reused", ALL, AtEach(|_, event| {
        matches!(event, Event::Stored([News::Changed(Change::Replaced(..))]))
    })),
    (TRANSFORM_ONCE, "a subscriber is told of a watched delete", ALL, AtEach(|_, event| {
        matches!(event, Event::Told(_, Notice::Deleted(it)) if !it.inferred)
    })),
    (NEVER_BACKWARDS, "a subscriber is told of an update", ALL, AtEach(|_, event| {
        matches!(event, Event::Told(_, Notice::Updated { old, new }) if old != new)
    })),
    (NEWEST_TOMBSTONE, "a subscriber is told of an inferred delete", ALL, AtEach(|_, event| {
        matches!(event, Event::Told(_, Notice::Deleted(it)) if it.inferred)
    })),
    (WHOLE_LISTS, "a list breaks off", ALL, AtEach(|_, event| {
        matches!(heard(event), Some(Heard::Failure(_, Request::List(Some(_)) | Request::Watch(None))))
    })),
    (STORE_FIRST, "a subscriber has been told of two objects", ALL, Always(|state| {
        (state.subscribers.iter()).any(|it| it.told.iter().flatten().count() >= 2)
    })),
    (SYNCED_DELIVERED, "every subscriber has synced", ALL, Always(|state| {
        state.subscribers.iter().all(|it| it.synced)
    })),
    (NO_FALSE_DELETE, "the cache has let a deleted object go", ALL, AtEach(|_, event| {
        matches!(event, Event::Stored([News::Changed(Change::Deleted(_))]))
    })),
    (NO_FALSE_DELETE, "an unreadable object keeps its last state", |it| it.unreadable, Always(|State { store, .. }| {
        keys().any(|key| reported(store, key).is_some() && stored(store, key).is_some())
    })),
    (OWN_WRITES, "the cache claims the server's version", ALL, Always(|state| {
        state.store.reached == Some(state.server.version())
    })),
    (OWN_WRITES, "the cache claims a version of another kind", |it| it.troubles.contains(&Trouble::OtherKind), Always(|state| {
        (state.server.get(&OTHER_KIND)).is_some_and(|it| state.store.reached.as_ref() == Some(&it.version))
    })),
    (NO_WASTE, "a relist meets an unchanged object", ALL, Always(|state| {
        let unchanged = |it: &Object| agrees(state, it.key, Some(*it));
        state.store.synced && state.watch == Watch::Closed && state.store.objects.iter().any(unchanged)
    })),
    (NO_WASTE, "a broken request is resumed", |it| it.troubles.contains(&Trouble::Cut), AtEach(|_, event| {
        matches!(heard(event), Some(Heard::Failure(ErrorKind::Unknown, Request::Watch(Some(_)))))
    })),
    (NO_WASTE, "a resync repeats an object", |it| it.troubles.contains(&Trouble::Resync), AtEach(|_, event| {
        matches!(event, Event::Told(_, Notice::Updated { old, new }) if old == new)
    })),
    (NO_WASTE, "a streaming list completes", |it| it.servers.iter().any(|lists| lists.streamed), AtEach(|_, event| {
        matches!(event, Event::Reacted(Reaction { heard: Heard::EndOfList, next: None, .. }))
    })),
    (ONE_PLACE, "an add and its delete cancel", |it| it.subscribers != [Pace::Prompt], AtEach(|_, event| {
        matches!(event, Event::Backlogged(before, after) if after.len() < before.len())
    })),
];

fn heard<'a>(event: &Event<'a>) -> Option<&'a Heard> {
    match event {
        Event::Reacted(reaction) => Some(reaction.heard),
        _ => None,
    }
}
