//! Holds the graph against a consistent list, before a finalizer goes or a cycle is broken.
//!
//! A census that starts after an owner's deletion lists every dependent that dates from before
//! it. If the graph has each of those at the listed version, it can be trusted from then on,
//! since a watch never goes back. So one census serves a whole chain of owners.

use std::collections::BTreeMap;

use super::{Change, Collector, Dependents, Effect, Id, Job, Object, Phase, Types};
use crate::Version;
use crate::machine::{Visit, Visitor};

/// A consistent read of dependents, with what the graph showed when it began.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Census<T: Types> {
    pub owners: BTreeMap<Id<T>, Phase>,
    /// In each, a member blocks the next, and the last blocks the first.
    pub cycles: Vec<Vec<(Id<T>, Version)>>,
}

impl<T: Types> Collector<T> {
    pub(super) fn start_census(&self, effects: &mut Vec<Effect<T>>) {
        let cycles = self.cycles();
        let unconfirmed = (self.finalizing.iter())
            .filter(|(_, dependents)| **dependents == Dependents::Unconfirmed)
            .map(|(id, _)| id);
        let owners: BTreeMap<_, _> = unconfirmed
            .chain(cycles.iter().flatten().map(|(id, _)| id))
            .filter_map(|id| Some((id.clone(), self.graph.get(id)?.phase)))
            .collect();
        if !owners.is_empty() {
            effects.push(Effect::Retry(Job::Census));
            effects.push(Effect::List(Census { owners, cycles }));
        }
    }

    pub(super) fn finish_census(
        &mut self,
        Census { mut owners, cycles }: Census<T>,
        listed: &BTreeMap<Id<T>, Object<T>>,
        effects: &mut Vec<Effect<T>>,
    ) {
        for (id, object) in listed {
            if self.graph.get(id).map(|cached| &cached.version) == Some(&object.version) {
                continue;
            }
            for reference in &object.references {
                if let Some((owner, cached)) = self.graph.owner(id, reference)
                    && reference.holds(cached.phase)
                {
                    owners.remove(owner);
                }
            }
        }
        for (id, phase) in owners {
            if self.graph.get(&id).map(|cached| cached.phase) == Some(phase) {
                self.finalizing.insert(id.clone(), Dependents::Confirmed);
                self.wake(&id, effects);
            }
        }
        effects.extend(cycles.iter().filter_map(|cycle| break_cycle(cycle, listed)));
    }

    /// Cycles of objects in foreground deletion that block one another, no two with a member in
    /// common. One that is left out is found once those are broken.
    fn cycles(&self) -> Vec<Vec<(Id<T>, Version)>> {
        // The objects that are yet to be searched, with the depth of those on the path.
        let mut open: BTreeMap<_, Option<usize>> = (self.finalizing.keys())
            .filter(|id| self.graph.get(id).map(|object| object.phase) == Some(Phase::Foreground))
            .map(|id| (id, None))
            .collect();
        let mut path: Vec<(&Id<T>, &Object<T>)> = Vec::new();
        let mut cycles = Vec::new();
        loop {
            let next = match path.last() {
                Some((id, object)) => (object.references.iter())
                    .filter(|reference| reference.blocks)
                    .filter_map(|reference| self.graph.owner(id, reference))
                    .find(|(owner, _)| open.contains_key(owner)),
                None => (open.keys().next()).and_then(|id| self.graph.objects().get_key_value(id)),
            };
            let Some((id, object)) = next else {
                let Some((searched, _)) = path.pop() else {
                    return cycles;
                };
                open.remove(searched);
                continue;
            };
            if let Some(Some(depth)) = open.insert(id, Some(path.len())) {
                let close = |(id, object): (&Id<T>, &Object<T>)| {
                    open.remove(id);
                    (id.clone(), object.version.clone())
                };
                cycles.push(path.drain(depth..).map(close).collect());
            } else {
                path.push((id, object));
            }
        }
    }
}

/// Unblocks one edge, if the cycle is real. Watches that lag apart can show a cycle that never
/// was; but if no member has changed since, all its edges were there when the census began.
fn break_cycle<T: Types>(
    cycle: &[(Id<T>, Version)],
    listed: &BTreeMap<Id<T>, Object<T>>,
) -> Option<Effect<T>> {
    let unchanged = |(id, version): &(Id<T>, Version)| {
        listed.get(id).map(|object| &object.version) == Some(version)
    };
    if !cycle.iter().all(unchanged) {
        return None;
    }
    let ((owner, _), (id, _)) = (cycle.first()?, cycle.last()?);
    let object = listed.get(id)?;
    let positions = (object.references.iter().enumerate())
        .filter(|(_, reference)| reference.names(owner, id))
        .map(|(position, _)| position);
    Some(Effect::write(
        id,
        object,
        Change::Unblock(positions.collect()),
    ))
}

impl<T: Types> Visit for Census<T> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        for (_, version) in self.cycles.iter_mut().flatten() {
            version.visit(visitor);
        }
    }
}
