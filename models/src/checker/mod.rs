//! Exhaustive checking of any Stateright model: Stateright searches and judges safety and
//! witnesses, and liveness is decided on the exact graph that it walked.

mod goals;
mod graph;
mod liveness;
mod search;
mod states;
#[cfg(test)]
mod tests;

use std::hash::Hash;

use stateright::Model;

pub(crate) use goals::{Goal, Goals, MAX_GOALS, Shape, safety_and_witnesses};
pub(crate) use search::search;
pub(crate) use states::encode;

/// Far more than any finite model needs. A state that keeps growing would use up the memory and the
/// time long before the cap on states was reached.
pub(crate) const MAX_STATE_BYTES: usize = 4096;

/// A model that declares which of its actions are weakly fair.
pub(crate) trait FairModel:
    Goals
    + Model<State: Clone + Hash + PartialEq + Send + Sync, Action: Clone + PartialEq + Send + Sync>
    + Send
    + Sync
    + 'static
{
    /// A run is fair if, for each duty, it takes an action of that duty or passes through a state
    /// with none, again and again.
    type Duty: Clone + Eq + Hash + Send;

    fn duty<'a>(&self, action: &'a Self::Action) -> Option<&'a Self::Duty>;

    /// May drop from a state what neither its future nor `verdicts` depends on.
    fn simplify(&self, _state: &mut Self::State, _verdicts: impl Fn(&Self::State) -> u64) {}
}

/// A run: a prefix, and for liveness a cycle that repeats for ever. An empty one means stuck.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct Trace<Action> {
    /// Its place among the model's initial states.
    pub(crate) initial: usize,
    pub(crate) prefix: Vec<Action>,
    pub(crate) cycle: Vec<Action>,
}

impl<Action> Trace<Action> {
    pub(crate) fn starting_at(initial: usize) -> Self {
        Self {
            initial,
            prefix: Vec::new(),
            cycle: Vec::new(),
        }
    }
}

/// Why a search did not exhaust its space.
#[derive(Debug)]
pub(crate) enum Cut<Action> {
    TooManyStates,
    StateTooLarge,
    FirstViolation,
    /// Two states had one fingerprint, so Stateright skipped one.
    Collision,
    /// The message, and the run up to the state in which the model panicked.
    Panic(String, Trace<Action>),
}

pub(crate) struct Findings<Action> {
    pub(crate) states: usize,
    pub(crate) cut: Option<Cut<Action>>,
    /// For each goal, its shortest counterexample or, for a witness, its shortest example.
    pub(crate) traces: Vec<Option<Trace<Action>>>,
}
