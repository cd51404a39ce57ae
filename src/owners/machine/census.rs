//! Holds the graph against a consistent list, before a finalizer goes or a cycle is broken.
//!
//! A census that starts after an owner's deletion lists every dependent that dates from before
//! it. If the graph has each of those at the listed version, it can be trusted from then on,
//! since a watch never goes back. So one census serves a whole chain of owners.
//!
//! It also finds the **leaves**: the blocking dependents that nothing names. Those need no
//! foreground deletion of their own, so they wait for their owner's first census.

use std::collections::{BTreeMap, BTreeSet};

use super::{Change, Collector, Dependents, Effect, Id, Job, Object, Phase, Types};
use crate::Version;
use crate::machine::Visit;

/// A consistent read of dependents, with what the graph showed when it began.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Census<T: Types> {
    #[visit(skip)]
    pub owners: BTreeMap<Id<T>, Phase>,
    #[visit(skip)]
    leaves: BTreeSet<T::Uid>,
    /// In each, a member blocks the next, and the last blocks the first.
    cycles: Vec<Vec<Member<T>>>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
struct Member<T: Types>(#[visit(skip)] Id<T>, Version);

impl<T: Types> Census<T> {
    /// The objects whose dependents it reads.
    pub fn subjects(&self) -> impl Iterator<Item = &T::Uid> {
        self.owners.keys().map(|id| &id.uid).chain(&self.leaves)
    }
}

impl<T: Types> Collector<T> {
    pub(super) fn start_census(&self, effects: &mut Vec<Effect<T>>) {
        let cycles = self.cycles();
        let unconfirmed = (self.finalizing.iter())
            .filter(|(_, it)| it.dependents != Dependents::Confirmed)
            .map(|(id, _)| id);
        let owners: BTreeMap<_, _> = unconfirmed
            .chain(cycles.iter().flatten().map(|Member(id, _)| id))
            .filter_map(|id| Some((id.clone(), self.graph.get(id)?.phase)))
            .collect();
        let leaves = (owners.iter())
            .filter(|(_, phase)| **phase == Phase::Foreground)
            .flat_map(|(owner, phase)| self.graph.awaited(owner, *phase))
            .filter(|id| self.graph.is_leaf(id))
            .map(|id| id.uid.clone())
            .collect();
        if !owners.is_empty() {
            effects.push(Effect::Retry(Job::Census));
            effects.push(Effect::List(Census {
                owners,
                leaves,
                cycles,
            }));
        }
    }

    /// `listed` is `None` if the census has failed.
    pub(super) fn finish_census(
        &mut self,
        mut census: Census<T>,
        listed: Option<&BTreeMap<Id<T>, Object<T>>>,
        effects: &mut Vec<Effect<T>>,
    ) {
        let mut doubted = BTreeSet::new();
        for (id, object) in listed.into_iter().flatten() {
            let is_known = self
                .graph
                .get(id)
                .is_some_and(|it| it.version == object.version);
            for reference in &object.references {
                census.leaves.remove(&reference.uid);
                if !is_known
                    && let Some((owner, cached)) = self.graph.owner(id, reference)
                    && reference.holds(cached.phase)
                {
                    doubted.insert(owner.clone());
                }
            }
        }
        for (id, phase) in census.owners {
            let is_current = self.graph.get(&id).is_some_and(|it| it.phase == phase);
            let Some(owner) = self.finalizing.get_mut(&id).filter(|_| is_current) else {
                continue;
            };
            if listed.is_some() {
                let awaited = self.graph.awaited(&id, phase).map(|it| &it.uid);
                owner.leaves = awaited
                    .filter(|uid| census.leaves.contains(uid))
                    .cloned()
                    .collect();
            }
            let leaves_wait = owner.dependents == Dependents::Uncounted;
            if listed.is_some() && !doubted.contains(&id) {
                owner.dependents = Dependents::Confirmed;
                self.wake(&id, effects);
            } else if leaves_wait {
                owner.dependents = Dependents::Doubted;
            }
            for dependent in self.graph.naming(&id.uid, true).filter(|_| leaves_wait) {
                self.wake(dependent, effects);
            }
        }
        if let Some(listed) = listed {
            effects.extend((census.cycles.iter()).filter_map(|it| self.break_cycle(it, listed)));
        }
    }

    /// Unblocks one edge, if the cycle is real. Watches that lag apart can show a cycle that never
    /// was; but if no member has changed since, all its edges were there when the census began.
    fn break_cycle(
        &self,
        cycle: &[Member<T>],
        listed: &BTreeMap<Id<T>, Object<T>>,
    ) -> Option<Effect<T>> {
        for Member(id, version) in cycle {
            let object = listed.get(id)?;
            if object.version != *version {
                return (self.graph.get(id)?.is_like(object)).then(|| Effect::Busy(id.clone()));
            }
        }
        let (Member(owner, _), Member(id, _)) = (cycle.first()?, cycle.last()?);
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

    /// Cycles of objects in foreground deletion that block one another, no two with a member in
    /// common. One that is left out is found once those are broken.
    fn cycles(&self) -> Vec<Vec<Member<T>>> {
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
                    Member(id.clone(), object.version.clone())
                };
                cycles.push(path.drain(depth..).map(close).collect());
            } else {
                path.push((id, object));
            }
        }
    }
}
