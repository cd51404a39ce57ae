//! What some run must reach, so that no rule holds merely because nothing happens.

use tenure::heartbeat::Health;

use super::Call;
use crate::heartbeat::World;
use crate::heartbeat::checks::Heartbeat;

/// The rule, the situation, and how to tell it.
type Witness = (&'static str, &'static str, fn(&Heartbeat, &World) -> bool);

#[rustfmt::skip]
pub(in crate::heartbeat) const WITNESSES: [Witness; 17] = [
    ("in use means present", "a delete finds the mark cleared", |_, world| world.marked("a delete finds the mark cleared")),
    ("no leak", "an object is collected", |_, world| world.marked("an object is collected")),
    ("one per key", "every holder has a guard", |setup, world| {
            world.state.callers.iter().filter(|it| it.hold(0)).count() == setup.holders.count().min(setup.acquires.into()) }),
    ("acquire finishes", "an acquire waits", |_, world| world.state.callers.iter().any(|it| !it.waiting.is_empty())),
    ("held means restored", "a guard lacks its object or its reference", |_, world| {
            world.state.guards().any(|(holder, key, uid, _)| !world.state.has(uid) || world.state.reference(holder, key).is_none()) }),
    ("guards learn", "a guard is warned", |_, world| world.state.guards().any(|(.., health)| health != Health::Confirmed)),
    ("new guards are sound", "a caller waits after a delete", |setup, world| world.state.callers.iter().any(|it| {
            let is_deleted = it.robbed.is_some() || world.state.objects.get(&0).is_none();
            is_deleted && !it.waiting.is_empty() && (it.hold(0) || setup.acquires == 1) })),
    ("a user keeps its object", "only the user keeps the object", |_, world| matches!(world.state.user, Some(Some(_))) && world.state.naming(0).count() == 0),
    ("in use means unmarked", "an object in use is marked", |_, world| world.state.guards().any(|(_, key, ..)| world.state.is_marked(key))),
    ("holders forget", "a reference is unwanted", |_, world| world.state.reference(0, 0).is_some() && !world.state.callers[0].want(0)),
    ("fresh view", "a waiting delete's object is referenced", |_, world| world.state.processes.await_turn() && world.state.naming(0).count() > 0),
    ("full grace", "no object is left", |_, world| world.state.objects.objects().is_empty()),
    ("clean-up follows the delete", "a clean-up runs", |_, world| world.marked("a clean-up runs")),
    ("no clean-up is lost", "a delete lands unheard", |_, world| world.state.processes.deletes_without_clean_up().any(|landed| landed)),
    ("true reports", "a round reads the references", |_, world| world.flights().iter().any(|it| matches!(it.call(), Call::ListReferences(_)))),
    ("a dry run writes nothing", "an object is unreferenced", |_, world| world.state.objects.get(&0).is_some() && world.state.naming(0).count() == 0),
    ("no needless request", "the object is marked", |setup, world| (0..setup.keys).any(|key| world.state.is_marked(key))),
];
