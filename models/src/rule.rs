//! The form in which every `spec.rs` states its properties.
#![allow(
    dead_code,
    reason = "each protocol's models use a part, behind a feature"
)]

use educe::Educe;

use crate::{Property, Scenario, World};

/// A named predicate. Each protocol says what its predicates on states and on events are given.
#[derive(Educe)]
#[educe(Clone(bound(OfState: Clone, OfEvent: Clone)))]
pub(crate) struct Rule<Setup, OfState, OfEvent> {
    pub(crate) name: &'static str,
    says: &'static str,
    pub(crate) holds: Holds<OfState, OfEvent>,
    pub(crate) applies: fn(&Setup) -> bool,
}

impl<Setup, OfState: Copy, OfEvent: Copy> Copy for Rule<Setup, OfState, OfEvent> {}

#[derive(Clone, Copy)]
pub(crate) enum Holds<OfState, OfEvent> {
    /// In every state.
    Always(OfState),
    /// Of every event.
    AtEach(OfEvent),
    /// In every fair run it becomes true, and stays true.
    InTheEnd(OfState),
}

impl<Setup, OfState: Copy + Send + Sync + 'static, OfEvent: Copy> Rule<Setup, OfState, OfEvent> {
    pub(crate) const fn new(
        name: &'static str,
        says: &'static str,
        holds: Holds<OfState, OfEvent>,
    ) -> Self {
        Self {
            name,
            says,
            holds,
            applies: |_| true,
        }
    }

    /// Promises it only in some worlds.
    pub(crate) const fn when(mut self, applies: fn(&Setup) -> bool) -> Self {
        self.applies = applies;
        self
    }

    /// Whether an event breaks it, given a way to put that event to a predicate. The world must
    /// then be marked with the rule's name.
    pub(crate) fn is_broken(&self, ask: impl FnOnce(OfEvent) -> bool) -> bool {
        matches!(self.holds, Holds::AtEach(holds) if !ask(holds))
    }

    /// The property to check, given a way to put a state to a predicate.
    pub(crate) fn property<S: Scenario>(
        &self,
        ask: impl Fn(OfState, &World<S>) -> bool + Send + Sync + 'static,
    ) -> Property<S> {
        let property = match self.holds {
            Holds::Always(holds) => Property::always(self.name, move |it| ask(holds, it)),
            Holds::InTheEnd(holds) => Property::settles(self.name, move |it| ask(holds, it)),
            Holds::AtEach(_) => Property::never_marked(self.name),
        };
        property.stating(self.says)
    }
}
