//! What must be true of the API server and of the callers' guards.

use tenure::heartbeat::machine::holder::Holder;

use super::api::{Key, Mark};
use super::scenario::State;
use super::setup::{Heartbeat, Holders};
use crate::Property;

pub(super) const IN_USE_MEANS_PRESENT: &str = "in use means present";
pub(super) const NO_LEAK: &str = "no leak";
pub(super) const ONE_PER_KEY: &str = "one per key";
const ACQUIRE_FINISHES: &str = "acquire finishes";

pub(super) const IN_USE_MEANS_UNMARKED: &str = "in use means unmarked";
pub(super) const GRACE: &str = "full grace";
pub(super) const NO_NEEDLESS_REQUEST: &str = "no needless request";
pub(super) const TRUE_REPORTS: &str = "true reports";
pub(super) const CLEAN_UP_FOLLOWS: &str = "clean-up follows the delete";
pub(super) const DRY_RUN: &str = "a dry run writes nothing";

pub(super) const COLLECTED: &str = "an object is collected";
pub(super) const CLEARED_IN_TIME: &str = "a delete finds the mark cleared";
pub(super) const CLEANED_UP: &str = "a clean-up runs";
pub(super) const WOULD_DELETE: &str = "a dry run would delete";
pub(super) const SIGN_AFTER_DELETE: &str = "a life sign is recorded after the delete";

type Properties = Vec<Property<Heartbeat>>;

pub(super) fn of(scenario: Heartbeat) -> Properties {
    if scenario.dry_run {
        let writes_nothing = Property::never_marked(DRY_RUN)
            .stating("A collector in a dry run sends no write")
            .witness_marked(WOULD_DELETE);
        return vec![writes_nothing, true_reports(), acquire_finishes()];
    }
    if let (Some(_), Holders::Stock { .. }) = (scenario.operator, scenario.holders) {
        return vec![no_leak(scenario).witness_marked(SIGN_AFTER_DELETE)];
    }
    let mut properties = vec![no_leak(scenario)];
    if scenario.holders.count() > 0 {
        properties.extend([
            in_use_means_present(),
            one_per_key(scenario),
            acquire_finishes(),
        ]);
    }
    properties.extend(lesser(scenario));
    properties
}

fn in_use_means_present() -> Property<Heartbeat> {
    Property::<Heartbeat>::always(IN_USE_MEANS_PRESENT, |world| {
        guards(&world.state).all(|(_, uid)| world.state.api.has(uid))
    })
    .stating("While a holder has a guard, the object exists with the UID that the guard names")
    .witness_marked(CLEARED_IN_TIME)
}

fn no_leak(scenario: Heartbeat) -> Property<Heartbeat> {
    let collectable = Key::from(scenario.obstacle.is_some())..scenario.keys;
    Property::<Heartbeat>::settles(NO_LEAK, move |world| {
        let State { api, callers, .. } = &world.state;
        collectable.clone().all(|key| {
            let wanted = callers.iter().any(|callers| callers.want(key));
            let mut references = callers.iter().zip(&api.references);
            (wanted || api.objects.get(&key).is_none())
                && references.all(|(callers, table)| callers.want(key) || table.get(&key).is_none())
        })
    })
    .stating("An object that nobody wants any more is in the end gone, and stays gone; so are its references")
    .witness_marked(COLLECTED)
}

fn one_per_key(scenario: Heartbeat) -> Property<Heartbeat> {
    let sharers = scenario.holders.count().min(scenario.acquires.into());
    Property::<Heartbeat>::always(ONE_PER_KEY, |world| {
        guards(&world.state)
            .all(|(key, uid)| guards(&world.state).all(|other| other.0 != *key || other.1 == *uid))
    })
    .stating("Holders of one key share one object")
    .witness("every holder has a guard", move |world| {
        world.state.callers.iter().filter(|it| it.holds(0)).count() == sharers
    })
}

fn acquire_finishes() -> Property<Heartbeat> {
    let nobody_waits = |state: &State| state.callers.iter().all(|it| it.waiting.is_empty());
    Property::<Heartbeat>::settles(ACQUIRE_FINISHES, move |world| nobody_waits(&world.state))
        .stating("Once faults stop, a waiting acquire returns")
        .witness("an acquire waits", move |world| !nobody_waits(&world.state))
}

fn true_reports() -> Property<Heartbeat> {
    Property::never_marked(TRUE_REPORTS)
        .stating("Each write gets one outcome, and what is reported as deleted is deleted")
        .witness("a round reads the references", |world| {
            let mut flights = world.flights().iter();
            flights.any(|flight| matches!(flight.call(), super::api::Call::ListReferences(_)))
        })
}

/// These hold the machines to more than safety: no waste, no lost work and no false report.
fn lesser(scenario: Heartbeat) -> Properties {
    let marked_in_use = |state: &State| {
        let mut objects = guards(state).filter_map(|(key, _)| state.api.objects.get(key));
        objects.any(|object| object.body.mark != Mark::None)
    };
    let mut properties = vec![
        true_reports(),
        Property::never_marked(NO_NEEDLESS_REQUEST)
            .stating("Nobody rewrites a good mark or a standing reference, lists what is no source, or acts for a caller who has left")
            .witness("the object is marked", |world: &crate::World<Heartbeat>| {
                let mut objects = world.state.api.objects.objects().values();
                objects.any(|object| object.body.mark != Mark::None)
            }),
    ];
    if let Holders::Ours(1..) = scenario.holders {
        properties.extend([
            Property::<Heartbeat>::settles(IN_USE_MEANS_UNMARKED, move |world| {
                !marked_in_use(&world.state)
            })
            .stating("An object that stays in use is in the end unmarked")
            .witness("an object in use is marked", move |world| {
                marked_in_use(&world.state)
            }),
            Property::<Heartbeat>::settles("holders forget", |world| {
                let mut holders = world.state.holders.iter().zip(&world.state.callers);
                holders.all(|(it, callers)| {
                    !callers.guards.is_empty() || it.machine == Holder::default()
                })
            })
            .stating("A holder with no guards in the end sends nothing and remembers nothing")
            .witness("a reference is unwanted", |world| {
                !world.state.api.referenced().is_empty() && !world.state.callers[0].want(0)
            }),
        ]);
    }
    if scenario.audited {
        let owed = |state: &State| state.collectors.iter().any(|it| it.owes_clean_up());
        properties.extend([
            Property::<Heartbeat>::never_marked(GRACE)
                .stating("What is deleted is older than the timeout, and so is its mark")
                .witness("no object is left", |world| {
                    world.state.api.objects.objects().is_empty()
                }),
            Property::never_marked(CLEAN_UP_FOLLOWS)
                .stating("A clean-up runs only for an object that is deleted")
                .witness_marked(CLEANED_UP),
        ]);
        if scenario.faults > 0 {
            properties.push(
                Property::<Heartbeat>::settles("no clean-up is lost", move |world| {
                    !owed(&world.state)
                })
                .stating("A collector that lives on cleans up after each of its deletes")
                .witness("a delete lands unheard", move |world| owed(&world.state)),
            );
        }
    }
    properties
}

fn guards(state: &State) -> impl Iterator<Item = &(Key, tenure::Uid)> {
    state.callers.iter().flat_map(|callers| &callers.guards)
}
