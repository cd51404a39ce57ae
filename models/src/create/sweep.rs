//! The sweep, with one production machine for each resource.
//!
//! Its listing may be of any age: a judgement can begin for whatever once had the tags.

use std::time::Duration;

use tenure::create::machine::sweep::{Effect, Input, Sweep};
use tenure::machine::{Machine, Visit, Visitor};

use super::cloud::{Id, Resource};
use super::properties::{self, KEEPS, TRUTHFUL};
use super::setting::Setting;
use super::state::{self, Call, State};
use super::weakness::Weakness;
use super::{object, words};
use crate::{Actor, NOW, World};

const SWEEP: Actor = Actor::new(2, "the sweep");

/// A judgement that waits for time or for a read.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Case(Id, Sweep<Id, u8>);

impl Visit for Case {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.1.visit(visitor);
    }
}

pub(super) fn may_begin(world: &World<Setting>, resource: &Resource) -> bool {
    let is_for_it = |call: &Call| matches!(call, Call::SweepRead(id) | Call::SweepDelete(id) if *id == resource.id);
    let mut awaited = world
        .flights()
        .iter()
        .filter(|flight| !flight.is_abandoned());
    resource.stamp.attempt.0 > 0 && !awaited.any(|flight| is_for_it(flight.call()))
}

/// Ends the judgements of resources that are already deleted, since nothing can come of them.
pub(super) fn tidy(world: &mut World<Setting>) {
    let State { sweeps, cloud, .. } = &mut world.state;
    let is_over = |id: Id| {
        cloud
            .live(id)
            .is_none_or(|place| cloud.resources[place].deleted)
    };
    sweeps.retain(|case| !is_over(case.0));
    let over = Vec::from_iter(
        cloud
            .resources
            .iter()
            .map(|it| it.id)
            .filter(|id| is_over(*id)),
    );
    world.abandon(
        SWEEP,
        |call| matches!(call, Call::SweepRead(id) if over.contains(id)),
    );
}

pub(super) fn begin(setting: &Setting, world: &mut World<Setting>, id: Id) {
    feed(setting, world, id, Input::Begin);
}

/// A failure, or the answer to a delete, ends the judgement.
pub(super) fn resume(setting: &Setting, world: &mut World<Setting>, id: Id, input: state::Input) {
    match input {
        state::Input::Seen(sight) => feed(setting, world, id, Input::Seen(sight)),
        _ => world.state.sweeps.retain(|case| case.0 != id),
    }
}

fn feed(setting: &Setting, world: &mut World<Setting>, id: Id, mut input: Input<Id, u8>) {
    let state = &mut world.state;
    let place = state.sweeps.binary_search_by_key(&id, |case| case.0);
    let mut machine = place
        .map(|place| state.sweeps.remove(place).1)
        .unwrap_or_else(|_| {
            let grace = if setting.is(Weakness::SweepDoesNotWait) {
                Duration::ZERO
            } else {
                setting.grace()
            };
            Sweep::new(
                id,
                state.cloud.resources[usize::from(id) - 1].stamp.clone(),
                grace,
            )
        });
    let mut effects = Vec::new();
    loop {
        machine.handle(NOW, input, &mut effects);
        match effects.pop() {
            Some(Effect::ReadOwner) => input = read_owner(setting, world, id),
            Some(Effect::Read) => break world.send(SWEEP, Call::SweepRead(id)),
            Some(Effect::Wait(until)) => {
                if until <= NOW {
                    world.mark(TRUTHFUL);
                }
                break world.say(SWEEP, |_| "waits for the grace period");
            }
            Some(Effect::Delete(_)) => {
                properties::judge_sweep(world, id);
                return world.send(SWEEP, Call::SweepDelete(id));
            }
            Some(Effect::Keep(_)) | None => {
                world.mark(KEEPS);
                return world.say(SWEEP, |_| format!("keeps resource {id}"));
            }
        }
    }
    let (Ok(place) | Err(place)) = place;
    world.state.sweeps.insert(place, Case(id, machine));
}

fn read_owner(setting: &Setting, world: &mut World<Setting>, id: Id) -> Input<Id, u8> {
    let cached = setting.is(Weakness::SweepReadsCache);
    let behind = if cached {
        world.state.server.history().len()
    } else {
        0
    };
    let owner = world.state.cached(behind).cloned();
    world.say(SWEEP, |_| {
        let source = if cached { " from a cache" } else { "" };
        let owner = owner.as_ref().map_or("not found".to_owned(), words::object);
        format!("has listed resource {id} by its tags, and reads its owner{source}: {owner}")
    });
    Input::Owner(owner.map(|owner| setting.tamper_with_owner(object::view(&owner))))
}
