//! Every decision of owner-reference collection.
//!
//! The machine keeps what the watches report in a [`Graph`], and asks for a turn for each
//! [`Job`] that the graph shows to have work. A turn arms its own retry before it sends anything,
//! and every write is conditional on the state that it was decided on. So the machine needs no
//! word of a write's outcome: either the watch shows the change, or the retry comes.
//!
//! The graph only ever says where to look. An object is deleted once the server has said
//! of each owner that it is gone or going (`verdict.rs`), and a finalizer is removed on the word
//! of a consistent list (`census.rs`).

mod absent;
mod census;
mod graph;
mod types;
mod verdict;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use absent::Absent;
pub use census::Census;
pub use graph::Graph;
pub use types::*;
pub use verdict::Lookup;

use crate::machine::{Machine, Time, Visit, Visitor};

/// One replica of the collector.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Collector<T: Types> {
    graph: Graph<T>,
    scopes: Arc<Scopes<T>>,
    absent: Absent<T>,
    /// The objects that wait for us to remove a finalizer.
    finalizing: BTreeMap<Id<T>, Dependents>,
}

/// How much the graph knows of a finalizing object's dependents.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
enum Dependents {
    /// A lagging watch may hide some.
    Unconfirmed,
    /// A census found the graph to hold all that date from before the deletion.
    Confirmed,
}

impl<T: Types> Machine for Collector<T> {
    type Input = Input<T>;
    type Effect = Effect<T>;

    fn handle(&mut self, _: Time, input: Input<T>, effects: &mut Vec<Effect<T>>) {
        match input {
            Input::Discovered(scopes) => self.scopes = scopes,
            Input::Seen(id, object) => self.observe(&id, Some(object), effects),
            Input::Gone(address) => self.bury(&address, effects),
            Input::Unwatched(kind) => self.forget(&kind, effects),
            Input::Turn(Job::Object(id)) => self.take_turn(id, effects),
            Input::Turn(Job::Census) => self.start_census(effects),
            Input::Found(lookup, Ok(found)) => self.found(lookup, found, effects),
            Input::Listed(census, Ok(listed)) => self.finish_census(census, &listed, effects),
            // Nothing is known, so nothing is done until the retry.
            Input::Found(_, Err(_)) | Input::Listed(_, Err(_)) => {}
        }
    }
}

impl<T: Types> Collector<T> {
    /// A collector that has seen nothing, and remembers at most so many absent owners.
    pub fn new(absent_capacity: usize) -> Self {
        Self {
            graph: Graph::new(),
            scopes: Arc::default(),
            absent: Absent::new(absent_capacity),
            finalizing: BTreeMap::new(),
        }
    }

    pub fn graph(&self) -> &Graph<T> {
        &self.graph
    }

    pub fn absent(&self) -> &Absent<T> {
        &self.absent
    }

    fn observe(&mut self, id: &Id<T>, after: Option<Object<T>>, effects: &mut Vec<Effect<T>>) {
        let phase = after.as_ref().map(|object| object.phase);
        let before = self.graph.set(id, after);
        let new_phase = before.as_ref().map(|object| object.phase) != phase;
        let old_references = before.as_ref().map(|object| &object.references);
        let new_references = old_references != self.graph.get(id).map(|object| &object.references);

        if !phase.is_some_and(Phase::is_finalizing) {
            self.finalizing.remove(id);
        } else if new_phase || new_references {
            // A new reference may close a cycle, and a census is what looks for those.
            self.finalizing.insert(id.clone(), Dependents::Unconfirmed);
        }

        self.wake(id, effects);
        if new_phase {
            for dependent in self.graph.naming(&id.uid, false) {
                self.wake(dependent, effects);
            }
        }
        if new_references {
            for reference in old_references.into_iter().flatten() {
                if let Some((owner, _)) = self.graph.owner(id, reference) {
                    self.wake(owner, effects);
                }
            }
        }
    }

    /// Remembers the absence, since a kind whose CRD is deleted cannot be looked up for long.
    fn bury(&mut self, address: &Address<T>, effects: &mut Vec<Effect<T>>) {
        if self.graph.naming(&address.id.uid, false).next().is_some() {
            self.absent.insert(address);
        }
        self.observe(&address.id, None, effects);
    }

    /// The kind's objects may well exist still, so no census from before now counts.
    fn forget(&mut self, kind: &T::Name, effects: &mut Vec<Effect<T>>) {
        for dependents in self.finalizing.values_mut() {
            *dependents = Dependents::Unconfirmed;
        }
        effects.push(Effect::Wake(Job::Census));
        let ids = self.graph.objects().keys();
        let forgotten: Vec<_> = ids.filter(|id| id.kind == *kind).cloned().collect();
        for id in forgotten {
            self.observe(&id, None, effects);
        }
    }

    fn wake(&self, id: &Id<T>, effects: &mut Vec<Effect<T>>) {
        if self.work(id).is_some() {
            effects.push(Effect::Wake(Job::Object(id.clone())));
        }
        if self.finalizing.get(id) == Some(&Dependents::Unconfirmed) {
            effects.push(Effect::Wake(Job::Census));
        }
    }

    /// The object, if the graph shows something to do about it.
    fn work(&self, id: &Id<T>) -> Option<&Object<T>> {
        let object = self.graph.get(id)?;
        let unsettles = |reference| {
            let owner = self.graph.owner(id, reference);
            match owner.map(|(_, owner)| owner.phase) {
                Some(Phase::Live | Phase::Terminating) => false,
                Some(Phase::Orphaning) => true,
                Some(Phase::Foreground) | None => object.phase == Phase::Live,
            }
        };
        (object.references.iter().any(unsettles) || self.is_free(id, object)).then_some(object)
    }

    /// Whether the object's finalizer has nothing left to wait for.
    fn is_free(&self, id: &Id<T>, object: &Object<T>) -> bool {
        self.finalizing.get(id) == Some(&Dependents::Confirmed)
            && self.graph.awaited(id, object.phase).next().is_none()
    }

    fn take_turn(&self, id: Id<T>, effects: &mut Vec<Effect<T>>) {
        let Some(object) = self.work(&id) else { return };
        effects.push(Effect::Retry(Job::Object(id.clone())));
        if self.is_free(&id, object) {
            effects.push(Effect::write(&id, object, Change::Release(object.phase)));
        } else {
            self.judge(&id, object, Vec::new(), effects);
        }
    }
}

impl<T: Types> Visit for Collector<T> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.graph.visit(visitor);
    }
}
