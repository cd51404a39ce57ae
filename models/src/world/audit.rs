//! Renumbering IDs and saturating ages must merge only states that behave alike. An ID that
//! `Visit` misses, or a horizon that is too short, would otherwise change the world unseen.

use super::Hostile;
use super::actions::Action;
use super::transition::Fidelity;
use crate::checker::{Goals, Trace};
use crate::{Scenario, World};

const RUNS: u64 = 100;
const STEPS: usize = 60;

impl<S: Scenario> Hostile<S> {
    /// A seeded random run after which the finite model and the exact one differ, if one is found.
    pub(crate) fn audit(&self) -> Option<Trace<Action<S::Step>>> {
        let states = self.scenario.initial();
        if states.is_empty() {
            return None;
        }
        (0..RUNS)
            .filter_map(|seed| self.compare(&states, fastrand::Rng::with_seed(seed)))
            .min_by_key(|trace| trace.prefix.len())
    }

    fn compare(
        &self,
        states: &[S::State],
        mut random: fastrand::Rng,
    ) -> Option<Trace<Action<S::Step>>> {
        let mut trace = Trace::starting_at(random.usize(..states.len()));
        let mut worlds = [Fidelity::Finite, Fidelity::Exact].map(|fidelity| {
            let state = states[trace.initial].clone();
            (self.begin(state, fidelity, false), fidelity)
        });
        for _ in 0..STEPS {
            let (actions, verdicts) = self.behaviour(&worlds[0].0);
            if (actions.clone(), verdicts) != self.behaviour(&worlds[1].0) {
                return Some(trace);
            }
            if self.is_unsafe(&worlds[0].0) {
                return None;
            }
            let action = random.choice(actions)?;
            for (world, fidelity) in &mut worlds {
                self.perform(world, action.clone(), *fidelity);
            }
            trace.prefix.push(action);
        }
        None
    }

    fn behaviour(&self, world: &World<S>) -> (Vec<Action<S::Step>>, Vec<bool>) {
        let mut actions = Vec::new();
        self.possible(world, &mut actions);
        let verdicts = (0..self.goals().len()).map(|goal| self.satisfies(goal, world));
        (actions, verdicts.collect())
    }
}
