//! # What an informer must do
//!
//! **The story.** A user creates, updates, deletes and recreates objects. An informer lists them a
//! page at a time and then watches. Its watch may lag, break, or fall behind the server's history,
//! and then it lists again. What it receives waits in a queue, goes into a store, and then waits in
//! each subscriber's backlog. Any of these may be slow, and a subscriber may join at any moment.
//!
//! The reflector, the queue, the store and the backlogs are the production machines of
//! `tenure::informer::machine`. [`properties`] says what must be true of them, in every state that
//! any order of those steps can reach.
//!
//! **Assumptions.** Each has a safeguard check that shows what fails without it.
//!
//! - A list shows one moment, no older than the request.
//! - A watch sends every change after its version, in order, or fails.
//! - After a restore of etcd the informer is made to relist before a version is issued again.
//!   Versions then go back, and a deleted object may return.

use super::object::{Object, number, stored};
use super::pipeline::Pipeline;
use super::scenario::{Informer, State};
use super::setup::{Pace, Setup, Trouble};
use crate::{Property, World};

type Rule<P> = Property<Informer<P>>;

pub(super) const ASSUMPTIONS: [&str; 3] = [
    "a list shows one moment, no older than the request",
    "a watch sends every change after its version, in order, or fails",
    "after a restore of etcd the informer relists before a version is issued again",
];

pub(super) const NO_GHOST: &str = "no ghost";
pub(super) const WELL_FORMED: &str = "well-formed history";
pub(super) const NEVER_BACKWARDS: &str = "never backwards";
pub(super) const NEWEST_TOMBSTONE: &str = "newest tombstone";
pub(super) const TRANSFORM_ONCE: &str = "transform once";
pub(super) const WHOLE_LISTS: &str = "whole lists only";
pub(super) const STORE_FIRST: &str = "store first";
pub(super) const SYNCED_DELIVERED: &str = "synced means delivered";
pub(super) const NO_FALSE_DELETE: &str = "no false delete";
pub(super) const OWN_WRITES: &str = "reads its own writes";
pub(super) const CATCHES_UP: &str = "catches up";
pub(super) const NO_WASTE: &str = "no wasted work";
pub(super) const ONE_PLACE: &str = "one place a key";

pub(super) const NAME_REUSED: &str = "a relist finds a name reused";
pub(super) const TOLD_UPDATE: &str = "a subscriber is told of an update";
pub(super) const TOLD_INFERRED: &str = "a subscriber is told of an inferred delete";
pub(super) const TOLD_FINAL: &str = "a subscriber is told of a watched delete";
pub(super) const TOLD_RESYNC: &str = "a resync repeats an object";
pub(super) const LIST_BREAKS: &str = "a list breaks off";
pub(super) const RESUMED: &str = "a broken request is resumed";
pub(super) const STREAMED: &str = "a streaming list completes";
pub(super) const CANCELLED: &str = "an add and its delete cancel";

/// A property built with `never_marked` is judged at each step, in `observer.rs`.
pub(super) fn properties<P: Pipeline>(setup: &Setup) -> Vec<Rule<P>> {
    let mut all = vec![
        Rule::<P>::settles(NO_GHOST, |world| no_ghost(&world.state))
            .stating(
                "Once changes and faults stop, the store and every subscriber's own map equal \
                 the server, and stay so; keys reported as undecodable aside.",
            )
            .witness("the cache holds a deleted object", |world| {
                let State { store, server, .. } = &world.state;
                store.objects.iter().any(|it| it.is_gone_from(server))
            }),
        Rule::<P>::settles(CATCHES_UP, |world| caught_up(&world.state))
            .stating(
                "Once changes and faults stop, everyone has synced, the cache is at the server's \
                 version, and exactly the unreadable objects are reported.",
            )
            .witness("the cache falls behind after it has synced", |world| {
                world.state.store.synced && !caught_up(&world.state)
            }),
        Rule::<P>::never_marked(WELL_FORMED)
            .stating(
                "Per subscriber and key, events match (add update* delete)*, with one UID a \
                 group, and each update starts from the state last told.",
            )
            .witness_marked(NAME_REUSED),
        Rule::<P>::never_marked(TRANSFORM_ONCE)
            .stating("Everything stored or delivered was transformed exactly once.")
            .witness_marked(TOLD_FINAL),
    ];
    if setup.troubles.contains(&Trouble::Restore) && setup.weakness.is_none() {
        return all;
    }
    all.extend([
        Rule::<P>::never_marked(NEVER_BACKWARDS)
            .stating("A key's version never goes back, in the store or for a subscriber.")
            .witness_marked(TOLD_UPDATE),
        Rule::<P>::never_marked(NEWEST_TOMBSTONE)
            .stating(
                "A delete carries the newest state received, and is flagged as inferred exactly \
                 when that is not the final one.",
            )
            .witness_marked(TOLD_INFERRED),
        Rule::<P>::never_marked(WHOLE_LISTS)
            .stating("A list that is not whole takes no key out of the store.")
            .witness_marked(LIST_BREAKS),
        Rule::<P>::never_marked(STORE_FIRST)
            .stating("A subscriber told of a change finds it, or a later one, in the store.")
            .witness("a subscriber has been told of two objects", |world| {
                let mut subscribers = world.state.subscribers.iter();
                subscribers.any(|it| it.told.iter().flatten().count() >= 2)
            }),
        Rule::<P>::never_marked(SYNCED_DELIVERED)
            .stating(
                "A subscriber is told `synced` only after every key of the first list was \
                 delivered or superseded.",
            )
            .witness("every subscriber has synced", |world| {
                world.state.subscribers.iter().all(|it| it.synced)
            }),
        no_false_delete(setup),
        Rule::<P>::always(OWN_WRITES, |world| reads_own_writes(&world.state))
            .stating("The store has every change up to the version that it claims.")
            .witness("the cache claims the server's version", |world| {
                world.state.store.reached == Some(world.state.server.version())
            }),
        no_waste(setup),
    ]);
    if setup.subscribers.iter().any(|pace| *pace != Pace::Prompt) {
        all.push(
            Rule::<P>::never_marked(ONE_PLACE)
                .stating(
                    "A backlog holds at most a delete and then an add for a key, which keeps \
                     its place.",
                )
                .witness_marked(CANCELLED),
        );
    }
    all
}

fn no_false_delete<P: Pipeline>(setup: &Setup) -> Rule<P> {
    let property = Rule::<P>::never_marked(NO_FALSE_DELETE)
        .stating("No delete is delivered for an object that exists, readable or not.");
    if !setup.unreadable {
        return property.witness("the cache has let a deleted object go", |world| {
            let State { store, record, .. } = &world.state;
            (0..2).any(|key| record.newest_stored[key] > 0 && stored(store, key as u8).is_none())
        });
    }
    let kept = |world: &World<Informer<P>>| {
        let store = &world.state.store;
        (store.unreadable.iter()).any(|report| store.objects.get(report).is_some())
    };
    property.witness("an unreadable object keeps its last state", kept)
}

fn no_waste<P: Pipeline>(setup: &Setup) -> Rule<P> {
    let mut property = Rule::<P>::never_marked(NO_WASTE).stating(
        "A failure is followed by a back-off, a passing one costs no relist, a refused \
         streaming list is not asked for again, only a resync repeats an unchanged object, and \
         resyncs do not pile up.",
    );
    property = property.witness("a relist meets an unchanged object", |world| {
        let state = &world.state;
        let unchanged = |object: &Object| equals_server(state, object.key, Some(*object));
        let is_listing = !world.flights().is_empty();
        state.store.synced && is_listing && state.store.objects.iter().any(unchanged)
    });
    if setup.troubles.contains(&Trouble::Cut) {
        property = property.witness_marked(RESUMED);
    }
    if setup.troubles.contains(&Trouble::Resync) {
        property = property.witness_marked(TOLD_RESYNC);
    }
    if setup.streaming {
        property = property.witness_marked(STREAMED);
    }
    property
}

fn keys() -> impl Iterator<Item = u8> {
    0..super::object::MOST_KEYS as u8
}

fn is_reported<P>(state: &State<P>, key: u8) -> bool {
    state.store.unreadable.iter().any(|it| it.key == key)
}

fn equals_server<P>(state: &State<P>, key: u8, held: Option<Object>) -> bool {
    is_reported(state, key)
        || held.map(Object::state) == Object::on(&state.server, key).map(Object::state)
}

fn no_ghost<P>(state: &State<P>) -> bool {
    let joined = || state.subscribers.iter().filter(|it| it.has_joined());
    keys().all(|key| {
        equals_server(state, key, stored(&state.store, key))
            && joined().all(|it| equals_server(state, key, it.told[usize::from(key)]))
    })
}

fn caught_up<P>(state: &State<P>) -> bool {
    let State { store, server, .. } = state;
    let unreadable = |key| Object::on(server, key).filter(|it| !it.is_sound());
    let reported = |key| store.unreadable.iter().find(|it| it.key == key).copied();
    store.synced
        && store.reached == Some(server.version())
        && keys().all(|key| reported(key) == unreadable(key))
        && (state.subscribers.iter()).all(|it| it.synced || !it.has_joined())
}

fn reads_own_writes<P>(state: &State<P>) -> bool {
    let Some(reached) = &state.store.reached else {
        return true;
    };
    let is_covered = |key| match Object::on(&state.server, key) {
        Some(current) => current.version <= number(reached),
        None => *reached == state.server.version(),
    };
    keys()
        .filter(|key| is_covered(*key))
        .all(|key| equals_server(state, key, stored(&state.store, key)))
}
