//! Looks an object's owners up, one by one, and then decides its fate.

use super::{
    Address, Change, Collector, Effect, Flaw, Id, Kinds, Object, Phase, Reference, Scope, Standing,
    Types,
};
use crate::backend::Propagation;

/// A live read of one owner. It carries the turn's state, so a turn that is dropped leaves none.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Lookup<T: Types> {
    pub owner: Address<T>,
    /// The API version to ask: the owner's, or one that answers for it since that is not served.
    pub at: T::Name,
    pub dependent: Id<T>,
    /// What the earlier lookups of this turn found.
    pub answers: Vec<(Address<T>, Standing)>,
}

/// An owner, and the API version to ask for it.
type Whereabouts<T> = (Address<T>, <T as Types>::Name);

impl<T: Types> Collector<T> {
    pub(super) fn found(
        &mut self,
        lookup: Lookup<T>,
        found: Option<(T::Uid, Phase)>,
        effects: &mut Vec<Effect<T>>,
    ) {
        let standing = match found.filter(|(uid, _)| *uid == lookup.owner.id.uid) {
            Some((_, Phase::Live | Phase::Terminating)) => Standing::Solid,
            Some((_, Phase::Foreground)) => Standing::Waiting,
            Some((_, Phase::Orphaning)) => Standing::Orphaning,
            // The owner's own version may have just come, and on some servers each version has
            // objects of its own.
            None if lookup.at != lookup.owner.api_version => {
                return effects.push(Effect::Rediscover(lookup));
            }
            None => Standing::Absent,
        };
        self.answered(lookup, standing, effects);
    }

    /// Believes another version's "not found", if that version still answers for the owner's.
    pub(super) fn rediscovered(
        &mut self,
        lookup: Lookup<T>,
        fresh: &Kinds<T>,
        effects: &mut Vec<Effect<T>>,
    ) {
        let Address { id, api_version } = &lookup.owner;
        let scope = (id.namespace.as_ref()).map_or(Scope::Cluster, |_| Scope::Namespaced);
        let answering = fresh.get(&id.kind).and_then(|it| it.answering(api_version));
        if answering == Some((&lookup.at, &scope)) {
            self.answered(lookup, Standing::Absent, effects);
        }
    }

    fn answered(
        &mut self,
        mut lookup: Lookup<T>,
        standing: Standing,
        effects: &mut Vec<Effect<T>>,
    ) {
        if standing == Standing::Absent {
            self.absent.insert(&lookup.owner);
        }
        lookup.answers.push((lookup.owner, standing));
        if let Some(object) = self.work(&lookup.dependent) {
            self.judge(&lookup.dependent, object, lookup.answers, effects);
        }
    }

    /// Asks for the next owner that is not known, or acts once all are.
    pub(super) fn judge(
        &self,
        id: &Id<T>,
        object: &Object<T>,
        answers: Vec<(Address<T>, Standing)>,
        effects: &mut Vec<Effect<T>>,
    ) {
        let standings = (object.references.iter())
            .map(|reference| self.standing(id, object, reference, &answers))
            .collect::<Result<Vec<_>, _>>();
        match standings {
            Ok(standings) => {
                self.report(id, object, &standings, effects);
                let change = verdict(object, &standings, || self.cascade(id, object));
                effects.extend(change.map(|change| Effect::write(id, object, change)));
            }
            Err((owner, at)) => effects.push(Effect::LookUp(Lookup {
                owner,
                at,
                dependent: id.clone(),
                answers,
            })),
        }
    }

    /// How a reference's owner stands, or else where to look it up.
    fn standing(
        &self,
        id: &Id<T>,
        object: &Object<T>,
        reference: &Reference<T>,
        answers: &[(Address<T>, Standing)],
    ) -> Result<Standing, Whereabouts<T>> {
        // To let a dependent go free destroys nothing, so the graph's word is enough.
        let cached = self.graph.owner(id, reference);
        if cached.is_some_and(|(_, owner)| owner.phase == Phase::Orphaning) {
            return Ok(Standing::Orphaning);
        }
        // An object that is on its way out keeps its other references, and so holds its owners.
        if object.phase != Phase::Live {
            return Ok(Standing::Solid);
        }
        if reference.malformed {
            return Ok(Standing::Flawed(Flaw::Malformed));
        }
        if self.absent.saw_deleted(reference, id) {
            return Ok(Standing::Absent);
        }
        let (address, at) = match self.locate(id, reference) {
            Ok(whereabouts) => whereabouts,
            Err(flaw) => return Ok(Standing::Flawed(flaw)),
        };
        if self.absent.addresses().contains(&address) {
            return Ok(Standing::Absent);
        }
        let answer = answers.iter().find(|(asked, _)| *asked == address);
        answer.map(|(_, standing)| *standing).ok_or((address, at))
    }

    /// Where the server has the owner that one of `dependent`'s references names, if it exists.
    fn locate(&self, dependent: &Id<T>, reference: &Reference<T>) -> Result<Whereabouts<T>, Flaw> {
        let only_spelled = || {
            let mut spelled = (self.kinds.iter()).filter(|(kind, _)| reference.spells(kind));
            spelled.next().filter(|_| spelled.next().is_none())
        };
        let served = self
            .kinds
            .get_key_value(&reference.kind)
            .or_else(only_spelled);
        let (kind, versions) = served.ok_or(Flaw::NotServed)?;
        let (at, scope) = (versions.answering(&reference.api_version)).ok_or(Flaw::NotServed)?;
        let namespace = match scope {
            Scope::Namespaced => Some(dependent.namespace.clone().ok_or(Flaw::NamespacedOwner)?),
            Scope::Cluster => None,
        };
        let (kind, api_version) = (kind.clone(), reference.api_version.clone());
        let id = Id {
            kind,
            ..reference.at(namespace)
        };
        Ok((Address { id, api_version }, at.clone()))
    }

    /// How to delete an object for an owner that is in foreground deletion. The foreground makes
    /// that owner wait for the object's own dependents, and costs a second write and a census.
    fn cascade(&self, id: &Id<T>, object: &Object<T>) -> Propagation {
        let knows_it_for_a_leaf = |reference: &Reference<T>| {
            let owner = self.graph.owner(id, reference);
            let finalizing = owner.and_then(|(owner, _)| self.finalizing.get(owner));
            finalizing.is_some_and(|it| it.leaves.contains(&id.uid))
        };
        let mut blocking = object.references.iter().filter(|it| it.blocks);
        match self.graph.is_leaf(id) && blocking.all(knows_it_for_a_leaf) {
            true => object.policy,
            false => Propagation::Foreground,
        }
    }

    fn report(
        &self,
        id: &Id<T>,
        object: &Object<T>,
        standings: &[Standing],
        effects: &mut Vec<Effect<T>>,
    ) {
        for (position, (reference, standing)) in object.references.iter().zip(standings).enumerate()
        {
            let elsewhere = |(other, _): (&Id<T>, _)| {
                other.namespace.is_some() && other.namespace != id.namespace
            };
            let flaw = match standing {
                Standing::Flawed(flaw) => *flaw,
                _ if self.graph.with_uid(&reference.uid).any(elsewhere) => Flaw::OtherNamespace,
                _ => continue,
            };
            effects.push(Effect::Report(id.clone(), position, flaw));
        }
    }
}

impl<T: Types> Reference<T> {
    /// Where its owner would be, if in this namespace.
    pub fn at(&self, namespace: Option<T::Name>) -> Id<T> {
        Id {
            uid: self.uid.clone(),
            kind: self.kind.clone(),
            namespace,
            name: self.name.clone(),
        }
    }
}

/// What to do with an object whose owners stand so.
fn verdict<T: Types>(
    object: &Object<T>,
    standings: &[Standing],
    cascade: impl FnOnce() -> Propagation,
) -> Option<Change> {
    use Standing::{Absent, Flawed, Orphaning, Solid, Waiting};

    let any = |test: fn(&Standing) -> bool| standings.iter().any(test);
    let strip = |test: fn(&Standing) -> bool| {
        let positions = standings.iter().copied().enumerate();
        any(test).then(|| Change::Strip(positions.filter(|(_, s)| test(s)).collect()))
    };
    if any(|s| matches!(s, Solid | Orphaning)) {
        // All in one write: a dangling reference that was left behind would doom an orphan.
        strip(|s| matches!(s, Absent | Waiting | Orphaning))
    } else if any(|s| matches!(s, Flawed(Flaw::Malformed | Flaw::NamespacedOwner))) {
        // It will never be collected, so an owner that waited for it would wait for ever.
        strip(|s| matches!(s, Waiting))
    } else if any(|s| matches!(s, Flawed(_))) {
        None
    } else if any(|s| matches!(s, Waiting)) {
        Some(Change::Cascade(cascade()))
    } else {
        any(|s| matches!(s, Absent)).then_some(Change::Collect(object.policy))
    }
}
