//! Looks an object's owners up, one by one, and then decides its fate.

use super::{
    Address, Change, Collector, Effect, Flaw, Id, Object, Phase, Reference, Scope, Standing, Types,
};

/// A live read of one owner. It carries the turn's state, so a turn that is dropped leaves none.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Lookup<T: Types> {
    pub owner: Address<T>,
    pub dependent: Id<T>,
    /// What the earlier lookups of this turn found.
    pub answers: Vec<(Address<T>, Standing)>,
}

impl<T: Types> Collector<T> {
    pub(super) fn found(
        &mut self,
        mut lookup: Lookup<T>,
        found: Option<(T::Uid, Phase)>,
        effects: &mut Vec<Effect<T>>,
    ) {
        let standing = match found.filter(|(uid, _)| *uid == lookup.owner.id.uid) {
            Some((_, Phase::Live | Phase::Terminating)) => Standing::Solid,
            Some((_, Phase::Foreground)) => Standing::Waiting,
            Some((_, Phase::Orphaning)) => Standing::Orphaning,
            None => {
                self.absent.insert(&lookup.owner);
                Standing::Absent
            }
        };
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
                let change = verdict(object, &standings);
                effects.extend(change.map(|change| Effect::write(id, object, change)));
            }
            Err(owner) => effects.push(Effect::LookUp(Lookup {
                owner,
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
    ) -> Result<Standing, Address<T>> {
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
        let (here, at_cluster_scope) = (reference.at(id.namespace.clone()), reference.at(None));
        let absent = self.absent.addresses();
        if absent.contains(&here) || absent.contains(&at_cluster_scope) {
            return Ok(Standing::Absent);
        }
        let kind = (reference.api_version.clone(), reference.kind.clone());
        let address = match (self.scopes.get(&kind), &id.namespace) {
            (None, _) => return Ok(Standing::Flawed(Flaw::NotServed)),
            (Some(Scope::Namespaced), None) => return Ok(Standing::Flawed(Flaw::NamespacedOwner)),
            (Some(Scope::Namespaced), Some(_)) => here,
            (Some(Scope::Cluster), _) => at_cluster_scope,
        };
        let answer = answers.iter().find(|(asked, _)| *asked == address);
        answer.map(|(_, standing)| *standing).ok_or(address)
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
    pub fn at(&self, namespace: Option<T::Name>) -> Address<T> {
        let id = Id {
            uid: self.uid.clone(),
            kind: self.kind.clone(),
            namespace,
            name: self.name.clone(),
        };
        let api_version = self.api_version.clone();
        Address { id, api_version }
    }
}

/// What to do with an object whose owners stand so.
fn verdict<T: Types>(object: &Object<T>, standings: &[Standing]) -> Option<Change> {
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
        Some(Change::Cascade)
    } else {
        any(|s| matches!(s, Absent)).then_some(Change::Collect(object.policy))
    }
}
