//! A scenario in the hostile world, as a Stateright model.

use std::sync::Arc;

use stateright::Model;

use super::actions::{Action, Duty};
use super::narrowing::Spared;
use super::renumber::Renumbering;
use super::transition::Fidelity;
use crate::checker::{self, FairModel, Goal, Goals};
use crate::scenario::{Condition, Cost};
use crate::{Actor, Bounds, Property, Scenario, World};

pub(crate) struct Hostile<S: Scenario> {
    pub(super) scenario: Arc<S>,
    pub(super) bounds: Bounds,
    pub(super) actors: Vec<Actor>,
    pub(super) renumbering: Renumbering,
    pub(super) spared: Spared<S::Call>,
    goals: Vec<Goal>,
    conditions: Vec<Condition<S>>,
}

impl<S: Scenario> Hostile<S> {
    /// The model, with all of its properties and witnesses, or with `only` that property.
    pub(crate) fn new(scenario: Arc<S>, only: Option<&str>) -> Self {
        let bounds = scenario.bounds();
        let mut properties = scenario.properties();
        if bounds.horizon > 0 {
            properties.push(Self::time_goes_on(scenario.clone()));
        }
        let (goals, conditions) = properties
            .into_iter()
            .flat_map(|property| property.goals)
            .filter(|(goal, _)| only.is_none_or(|name| goal.name == name))
            .unzip();
        Self {
            actors: scenario.actors(),
            renumbering: Renumbering::new(&bounds),
            spared: Spared::default(),
            scenario,
            bounds,
            goals,
            conditions,
        }
    }

    /// A bound on delay that stopped the clock for good would hide all that comes after.
    fn time_goes_on(scenario: Arc<S>) -> Property<S> {
        let clock = Arc::clone(&scenario);
        Property::recurs("time goes on", move |world| scenario.time_may_pass(world))
            .stating("No assumption holds time back for ever")
            .witness("time can pass", move |world| clock.time_may_pass(world))
    }
}

impl<S: Scenario> Model for Hostile<S> {
    type State = World<S>;
    type Action = Action<S::Step>;

    fn init_states(&self) -> Vec<World<S>> {
        let states = self.scenario.initial().into_iter();
        states
            .map(|state| self.begin(state, Fidelity::Finite, false))
            .collect()
    }

    fn actions(&self, world: &World<S>, actions: &mut Vec<Self::Action>) {
        self.possible(world, actions);
    }

    fn next_state(&self, world: &World<S>, action: Self::Action) -> Option<World<S>> {
        let mut next = world.clone();
        self.perform(&mut next, action, Fidelity::Finite);
        Some(next)
    }

    fn properties(&self) -> Vec<stateright::Property<Self>> {
        checker::safety_and_witnesses(self)
    }
}

impl<S: Scenario> Goals for Hostile<S> {
    fn goals(&self) -> &[Goal] {
        &self.goals
    }

    fn satisfies(&self, goal: usize, world: &World<S>) -> bool {
        self.conditions[goal](world)
    }
}

impl<S: Scenario> FairModel for Hostile<S> {
    type Duty = Duty<S::Step>;

    fn duty<'a>(&self, action: &'a Self::Action) -> Option<&'a Self::Duty> {
        match &action.cost {
            Cost::Fair(duty) => Some(duty),
            _ => None,
        }
    }

    /// Marks that no open goal can see would only make a second copy of the state.
    fn simplify(&self, world: &mut World<S>, verdicts: impl Fn(&World<S>) -> u64) {
        if world.marks.is_empty() {
            return;
        }
        let with_marks = verdicts(world);
        let marks = std::mem::take(&mut world.marks);
        if verdicts(world) != with_marks {
            world.marks = marks;
        }
    }
}
