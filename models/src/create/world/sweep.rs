//! The sweep, with one production machine for each resource. Its listing may be of any age.

use std::time::Duration;

use internment::Intern;
use tenure::Key;
use tenure::create::machine::reconcile::Removal;
use tenure::create::machine::sweep::{Effect, Sweep};
use tenure::machine::Visit;

use super::{Answer, Ask, Call, Id, Reply, Setting, SweepInput, World};
use crate::create::checks::conduct::{Event, TRUTHFUL};
use crate::create::spec::{Assume, Place, State, Step};
use crate::create::words;
use crate::{Actor, NOW, Steps, TICK};

pub const SWEEP: Actor = Actor::new(4, "the sweep");

/// A judgement that waits for time or for an answer.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Case {
    place: usize,
    #[visit(skip)]
    owner: Option<Intern<Key>>,
    machine: Sweep<Id>,
}

/// Ends the judgements of resources that are already deleted, since nothing can come of them.
pub(super) fn tidy(world: &mut World) {
    let State { cases, cloud, .. } = &mut world.state;
    let is_over = |case: &mut Case| {
        !cloud.resources[case.place].exists || cloud.resources[case.place].deleted
    };
    for case in Vec::from_iter(cases.extract_if(.., is_over)) {
        world.abandon(
            SWEEP,
            |call| matches!(call, Call::Sweep(place, _) if *place == case.place),
        );
    }
}

impl Setting {
    pub(super) fn offer_sweeps(&self, world: &World, place: usize, steps: &mut Steps<Step>) {
        let mut awaited = world
            .flights()
            .iter()
            .filter(|flight| !flight.is_abandoned());
        if awaited.any(|flight| matches!(flight.call(), Call::Sweep(other, _) if *other == place)) {
            return;
        }
        steps.fair(Step::Sweep(place, 0));
        let (state, resource) = (&world.state, &world.state.cloud.resources[place]);
        if state.cases.iter().all(|case| case.place != place) {
            let earlier =
                (1..resource.trail.changes()).filter(|ago| resource.trail.ago(*ago).is_some());
            earlier.for_each(|ago| steps.free(Step::Sweep(place, ago)));
        }
    }

    /// Begins a judgement, or resumes it after a wait.
    pub(super) fn take_up(&self, world: &mut World, place: usize, ago: usize) {
        if self.seam.sweep(self, world, place) {
            return;
        }
        let (state, dialect) = (&mut world.state, self.dialect(false));
        let resource = &state.cloud.resources[place];
        let (id, is_ripe) = (resource.id, self.deletes_unowned && resource.reported);
        let is_later = state.cloud.granted && self.assumes(Assume::Untag);
        let listed = || {
            let mut look = resource.trail.ago(ago)?;
            self.seam.sweep_look(&mut look);
            let machine = dialect.listed(look, NOW + Duration::from_hours(48) * is_later.into())?;
            Some(Case {
                place,
                owner: dialect.owner(look),
                machine: machine.ripe(is_ripe),
            })
        };
        let known = state
            .cases
            .extract_if(.., |case| case.place == place)
            .next();
        let Some(case) = known.or_else(listed) else {
            return;
        };
        let mut objects = state.cluster_of(Place::First);
        self.seam.sweep_objects(state, &mut objects);
        world.say(SWEEP, |_| {
            format!(
                "has listed {id} by its tags, and reads the objects: {}",
                words::objects(&objects)
            )
        });
        let mut holders = dialect.census(&objects, Some(id), Some(&case.machine.stamp().uid));
        if !case.machine.is_recorded(&holders)
            && dialect
                .add_namesake(&objects, case.owner, &mut holders)
                .is_none()
        {
            return end(
                world,
                place,
                true,
                "fails, since its object does not decode",
            );
        }
        self.feed_sweep(world, case, SweepInput::Begin(holders), ago == 0);
    }

    /// A failed read, or the answer to a delete, ends the judgement.
    pub(super) fn resume_sweep(&self, world: &mut World, place: usize, ask: &Ask, answer: Answer) {
        let Some(case) = world
            .state
            .cases
            .extract_if(.., |case| case.place == place)
            .next()
        else {
            return;
        };
        let input = match (ask, answer) {
            (Ask::Untag(..), answer) => {
                SweepInput::Doomed(matches!(answer, Ok(Reply::Accepted(_))))
            }
            (_, Ok(Reply::Shown(looks, _))) => {
                SweepInput::Seen(looks.last().copied().map(|mut look| {
                    self.seam.sweep_look(&mut look);
                    self.dialect(false).sight(look)
                }))
            }
            _ => return,
        };
        self.feed_sweep(world, case, input, true);
    }

    fn feed_sweep(
        &self,
        world: &mut World,
        mut case: Case,
        mut input: SweepInput,
        is_current: bool,
    ) {
        let (place, mut grace) = (case.place, TICK);
        let resource = world.state.cloud.resources[place].clone();
        let (id, has_read) = (resource.id, matches!(input, SweepInput::Begin(_)));
        self.seam.sweep_input(&mut grace, &mut input);
        match case.machine.handle(grace, NOW, input) {
            Effect::Wait(until) if until <= NOW => world.mark(TRUTHFUL.name),
            Effect::Wait(_) => world.say(SWEEP, |_| "waits for the grace period"),
            Effect::Read => world.send(SWEEP, Call::Sweep(place, Ask::Read(id))),
            Effect::Doom(_) => {
                let names = self.dialect(false).tags_to_remove(Removal::Doom);
                world.send(SWEEP, Call::Sweep(place, Ask::Untag(id, names)));
            }
            Effect::Delete(_) => world.send(SWEEP, Call::Sweep(place, Ask::Delete(id))),
            // A listing does not stay old for ever, so only a current one takes a report back.
            Effect::Keep(reason) => {
                let is_named = reason.needs_a_person() || (resource.reported && !is_current);
                return end(world, place, is_named, &format!("keeps it ({reason})"));
            }
            Effect::Fail => {
                return end(world, place, true, "fails, since its object cannot be read");
            }
        }
        if has_read {
            self.judge(world, &Event::Sweeps(&resource));
        }
        let cases = &mut world.state.cases;
        cases.insert(cases.partition_point(|other| other.place < place), case);
    }
}

fn end(world: &mut World, place: usize, is_named: bool, words: &str) {
    world.state.cloud.resources[place].reported = is_named;
    world.mark(words::KEEPS);
    world.say(SWEEP, |_| words);
}
