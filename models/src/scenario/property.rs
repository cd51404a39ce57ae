use std::fmt;
use std::sync::Arc;

use educe::Educe;

use crate::checker::{Goal, Shape};
use crate::{Scenario, World};

pub(crate) type Condition<S> = Arc<dyn Fn(&World<S>) -> bool + Send + Sync>;

/// Something that must be true of what really exists, whatever the machines believe.
///
/// Liveness is checked under weak fairness: a [fair](crate::Steps::fair) step that stays possible
/// is taken, requests are answered, and time passes. No fault ever has to happen.
#[derive(Educe)]
#[educe(Clone(bound(false)))]
pub struct Property<S: Scenario> {
    /// The property itself, and then its witnesses.
    pub(crate) goals: Vec<(Goal, Condition<S>)>,
}

impl<S: Scenario> Property<S> {
    /// Safety: true in every state.
    pub fn always(
        name: &'static str,
        holds: impl Fn(&World<S>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, Shape::Always, Arc::new(holds))
    }

    /// Safety: no step calls [`World::mark`] with this name.
    pub fn never_marked(name: &'static str) -> Self {
        Self::always(name, move |world| !world.marked(name))
    }

    /// Liveness: in every run it becomes true, and stays true.
    pub fn settles(
        name: &'static str,
        holds: impl Fn(&World<S>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, Shape::Settles, Arc::new(holds))
    }

    /// Liveness: in no run does it stay false for ever.
    pub fn recurs(
        name: &'static str,
        holds: impl Fn(&World<S>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, Shape::Recurs, Arc::new(holds))
    }

    /// Says in a sentence what the property means.
    #[must_use]
    pub fn stating(mut self, statement: &'static str) -> Self {
        self.goals[0].0.statement = statement;
        self
    }

    /// Adds a situation that some run must reach, so that the property cannot hold merely because
    /// nothing happens.
    #[must_use]
    pub fn witness(
        mut self,
        name: &'static str,
        reached: impl Fn(&World<S>) -> bool + Send + Sync + 'static,
    ) -> Self {
        let witness = Self::new(name, Shape::Sometimes, Arc::new(reached));
        self.goals.extend(witness.goals);
        self
    }

    /// Adds the witness that some step calls [`World::mark`] with this name.
    #[must_use]
    pub fn witness_marked(self, name: &'static str) -> Self {
        self.witness(name, move |world| world.marked(name))
    }

    fn new(name: &'static str, shape: Shape, condition: Condition<S>) -> Self {
        Self {
            goals: vec![(Goal::new(name, shape), condition)],
        }
    }
}

impl<S: Scenario> fmt::Debug for Property<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Property")
            .field(&self.goals[0].0.name)
            .finish()
    }
}
