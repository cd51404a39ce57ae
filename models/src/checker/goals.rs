use stateright::{Model, Property};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Shape {
    Always,
    Sometimes,
    /// In the end always.
    Settles,
    /// Always in the end.
    Recurs,
}

/// A property or a witness.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    pub(crate) name: &'static str,
    pub(crate) statement: &'static str,
    pub(crate) shape: Shape,
}

impl Goal {
    pub(crate) fn new(name: &'static str, shape: Shape) -> Self {
        Self {
            name,
            statement: "",
            shape,
        }
    }

    pub(crate) fn is_liveness(&self) -> bool {
        matches!(self.shape, Shape::Settles | Shape::Recurs)
    }
}

pub(crate) trait Goals: Model {
    fn goals(&self) -> &[Goal];

    /// Whether a goal's condition is true in a state.
    fn satisfies(&self, goal: usize, state: &Self::State) -> bool;

    fn is_unsafe(&self, state: &Self::State) -> bool {
        let mut goals = self.goals().iter().enumerate();
        goals.any(|(index, goal)| goal.shape == Shape::Always && !self.satisfies(index, state))
    }
}

pub(crate) const MAX_GOALS: usize = 64;

/// The goals that Stateright can judge soundly. Its `eventually` passes on a cycle.
pub(crate) fn safety_and_witnesses<M: Goals>(model: &M) -> Vec<Property<M>> {
    // Stateright takes function pointers, which cannot capture an index.
    macro_rules! by_index {
        ($($index:literal)*) => { [$(|model, state| model.satisfies($index, state)),*] };
    }
    let conditions: [fn(&M, &M::State) -> bool; MAX_GOALS] = by_index!(
        0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
        32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60
        61 62 63
    );
    let goals = model.goals().iter().zip(conditions);
    let mut properties: Vec<_> = goals
        .filter_map(|(goal, condition)| match goal.shape {
            Shape::Always => Some(Property::always(goal.name, condition)),
            Shape::Sometimes => Some(Property::sometimes(goal.name, condition)),
            Shape::Settles | Shape::Recurs => None,
        })
        .collect();
    // Stateright stops once every property has a discovery, and this one never has.
    properties.push(Property::always("(the search goes on)", |_, _| true));
    properties
}
