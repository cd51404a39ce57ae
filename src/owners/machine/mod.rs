//! Every decision of owner-reference collection.
//!
//! The machine keeps what the watches report in a [`Graph`], and asks for a turn for each
//! [`Job`] that the graph shows to have work. A turn arms its own retry before it sends anything,
//! and every write is conditional on the state that it was decided on. So either the watch
//! shows the change, or the retry comes.
//!
//! The graph only ever says where to look. An object is deleted once the server has said
//! of each owner that it is gone or going (`verdict.rs`), and a finalizer is removed on the word
//! of a consistent list (`census.rs`). [`wire`] translates between these terms and Kubernetes'.

mod absent;
mod census;
mod graph;
mod types;
mod verdict;
pub mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use absent::Absent;
pub use census::Census;
pub use graph::Graph;
pub use types::*;
pub use verdict::Lookup;

use crate::backend::ErrorKind;
use crate::machine::{Machine, Time, Visit};

/// One replica of the collector.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Collector<T: Types> {
    graph: Graph<T>,
    #[visit(skip)]
    kinds: Arc<Kinds<T>>,
    #[visit(skip)]
    absent: Absent<T>,
    #[visit(skip)]
    finalizing: BTreeMap<Id<T>, Finalizing<T>>,
}

/// What is known of an object that waits for us to remove a finalizer.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Finalizing<T: Types> {
    dependents: Dependents,
    /// The dependents that block it, and that a census since its deletion found nothing to name.
    leaves: BTreeSet<T::Uid>,
}

/// How much the graph knows of a finalizing object's dependents.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
enum Dependents {
    /// A lagging watch may hide some.
    Uncounted,
    /// A census has failed, or has found the graph behind.
    Doubted,
    /// A census found the graph to hold all that date from before the deletion.
    Confirmed,
}

impl<T: Types> Machine for Collector<T> {
    type Input = Input<T>;
    type Effect = Effect<T>;

    fn handle(&mut self, _: Time, input: Input<T>, effects: &mut Vec<Effect<T>>) {
        match input {
            Input::Discovered(kinds) => self.kinds = kinds,
            Input::Seen(id, object) => self.observe(&id, Some(object), effects),
            Input::Gone(id) => self.bury(&id, effects),
            Input::Unwatched(kind) => self.forget(&kind, effects),
            Input::Turn(Job::Object(id)) => self.take_turn(id, effects),
            Input::Turn(Job::Census) => self.start_census(effects),
            Input::Found(lookup, Ok(found)) => self.found(lookup, found, effects),
            Input::Rediscovered(lookup, fresh) => self.rediscovered(lookup, &fresh, effects),
            Input::Listed(census, listed) => {
                self.finish_census(census, listed.as_ref().ok(), effects);
            }
            Input::Refused(write, ErrorKind::Conflict) => effects.extend(self.conflicted(write)),
            Input::Reread(write, Ok(Some((id, object)))) => {
                effects.extend(resend(write, &id, object))
            }
            // Nothing is known, so nothing is done until the retry.
            Input::Found(_, Err(_)) | Input::Refused(..) | Input::Reread(..) => {}
        }
    }
}

impl<T: Types> Collector<T> {
    /// A collector that has seen nothing, and remembers at most so many absent owners.
    pub fn new(absent_capacity: usize) -> Self {
        Self {
            graph: Graph::new(),
            kinds: Arc::default(),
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
        if (before.as_ref().zip(self.graph.get(id))).is_some_and(|(old, new)| old.is_like(new)) {
            // If it has work, its retry is armed. To cut that short would send a write for each
            // of another client's.
            return;
        }
        let new_phase = before.as_ref().map(|object| object.phase) != phase;
        let old_references = before.as_ref().map(|object| &object.references);
        let new_references = old_references != self.graph.get(id).map(|object| &object.references);

        if !phase.is_some_and(Phase::is_finalizing) {
            self.finalizing.remove(id);
        } else if new_phase || new_references {
            // A new reference may close a cycle, and a census is what looks for those.
            let (dependents, leaves) = (Dependents::Uncounted, BTreeSet::new());
            self.finalizing
                .insert(id.clone(), Finalizing { dependents, leaves });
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
    fn bury(&mut self, id: &Id<T>, effects: &mut Vec<Effect<T>>) {
        if !self.graph.is_leaf(id) {
            self.absent.insert(&Address::everywhere(id.clone()));
        }
        self.observe(id, None, effects);
    }

    /// The kind's objects may well exist still, so no census from before now counts.
    fn forget(&mut self, kind: &T::Name, effects: &mut Vec<Effect<T>>) {
        for owner in self.finalizing.values_mut() {
            owner.dependents = Dependents::Uncounted;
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
        if self
            .dependents(id)
            .is_some_and(|it| it != Dependents::Confirmed)
        {
            effects.push(Effect::Wake(Job::Census));
        }
    }

    fn dependents(&self, id: &Id<T>) -> Option<Dependents> {
        self.finalizing.get(id).map(|it| it.dependents)
    }

    /// The object, if the graph shows something to do about it.
    fn work(&self, id: &Id<T>) -> Option<&Object<T>> {
        let object = self.graph.get(id)?;
        let unsettles = |reference: &Reference<T>| {
            let Some((owner, Object { phase, .. })) = self.graph.owner(id, reference) else {
                return object.phase == Phase::Live;
            };
            let awaits_census = || {
                reference.blocks
                    && self.dependents(owner) == Some(Dependents::Uncounted)
                    && self.graph.is_leaf(id)
            };
            match phase {
                Phase::Live | Phase::Terminating => false,
                Phase::Orphaning => true,
                Phase::Foreground => object.phase == Phase::Live && !awaits_census(),
            }
        };
        (object.references.iter().any(unsettles) || self.is_free(id, object)).then_some(object)
    }

    /// Whether the object's finalizer has nothing left to wait for.
    fn is_free(&self, id: &Id<T>, object: &Object<T>) -> bool {
        self.dependents(id) == Some(Dependents::Confirmed)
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

    /// If others write an object faster than its watch delivers, the watch's version is never the
    /// server's. A read of the object has a better chance.
    fn conflicted(&self, write: Write<T>) -> Option<Effect<T>> {
        let is_wanted = self.graph.get(&write.id)?.is_like(&write.object);
        // The proof of a cycle holds for one version alone.
        let can_resend = !write.reread && !matches!(write.change, Change::Unblock(_));
        is_wanted.then(|| match can_resend {
            true => Effect::Reread(write),
            false => Effect::Busy(write.id),
        })
    }
}

/// The same write on the object's newest version, if the decision holds for that too.
fn resend<T: Types>(write: Write<T>, id: &Id<T>, object: Object<T>) -> Option<Effect<T>> {
    let holds = *id == write.id && object.is_like(&write.object);
    holds.then_some(Effect::Write(Write {
        object,
        reread: true,
        ..write
    }))
}
