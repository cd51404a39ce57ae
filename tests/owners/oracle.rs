//! The five properties, held against every write to a cluster.

use std::collections::{BTreeMap, BTreeSet};

use tenure::backend::memory::Change;
use tenure::{Object, OwnerReference, Resource, Uid};

/// A dependent and its owner.
type Edge = (Uid, Uid);

#[derive(Default)]
pub struct Oracle {
    /// Set while the test writes. Every other write is a collector's.
    pub user_acts: bool,
    pub violations: Vec<String>,
    pub collected: usize,
    objects: BTreeMap<Uid, Resource>,
    was_in_foreground: BTreeSet<Uid>,
    spared: BTreeSet<Edge>,
    blocking: BTreeSet<Edge>,
    was_on_cycle: BTreeSet<Edge>,
}

fn awaits(object: &Resource, finalizer: &str) -> bool {
    object.is_deleting() && object.finalizers().iter().any(|name| name == finalizer)
}

fn in_foreground(object: &Resource) -> bool {
    awaits(object, "foregroundDeletion")
}

fn blocks(reference: &OwnerReference) -> bool {
    reference.block_owner_deletion == Some(true)
}

impl Oracle {
    pub fn observe(&mut self, change: &Change) {
        let before = change.before::<Resource>().map(Result::unwrap);
        let after = change.after::<Resource>().map(Result::unwrap);
        if let Some(before) = &before {
            if !self.user_acts {
                self.judge(before, after.as_ref());
            }
            self.objects.remove(&before.uid());
        }
        if let Some(after) = after {
            self.objects.insert(after.uid(), after.clone());
            if after.is_deleting() && !before.is_some_and(|it| it.is_deleting()) {
                self.deleted(&after);
            }
        }
        let blocking = self.edges(|_, it| blocks(it));
        let still_named = |(dependent, owner): &Edge| {
            let references = self.objects.get(dependent).map(Object::owners);
            references.is_some_and(|all| all.iter().any(|it| it.uid == *owner))
        };
        self.spared.retain(still_named);
        self.blocking.retain(|edge| blocking.contains(edge));
        let waits = self.edges(|object, it| blocks(it) && in_foreground(object));
        let on_cycle = waits.iter().filter(|(from, to)| reaches(&waits, to, from));
        self.was_on_cycle.extend(on_cycle.cloned());
    }

    fn deleted(&mut self, owner: &Resource) {
        let uid = owner.uid();
        if in_foreground(owner) {
            self.blocking
                .extend(self.edges(|_, it| it.uid == uid && blocks(it)));
            self.was_in_foreground.insert(uid);
        } else if awaits(owner, "orphan") {
            self.spared.extend(self.edges(|_, it| it.uid == uid));
        }
    }

    fn judge(&mut self, before: &Resource, after: Option<&Resource>) {
        let (uid, references) = (before.uid(), before.owners());
        let mut broken = Vec::new();
        if !before.is_deleting() && after.is_none_or(Object::is_deleting) {
            self.collected += 1;
            let keeps = |it: &OwnerReference| {
                self.is_valid(before, it) && !self.was_in_foreground.contains(&it.uid)
            };
            if references.is_empty() || references.iter().any(keeps) {
                broken.push("owned means kept");
            }
            if self.spared.iter().any(|(dependent, _)| *dependent == uid) {
                broken.push("orphans survive");
            }
        }
        let released = in_foreground(before) && !after.is_some_and(in_foreground);
        let unblocked = after.into_iter().flat_map(Object::owners);
        let mut unblocked = unblocked.filter(|it| !references.contains(it));
        if (released && self.blocking.iter().any(|(_, owner)| *owner == uid))
            || unblocked.any(|it| !self.was_on_cycle.contains(&(uid.clone(), it.uid)))
        {
            broken.push("foreground waits");
        }
        (self.violations).extend(
            broken
                .iter()
                .map(|name| format!("{name}: {}", before.key())),
        );
    }

    /// Checks the liveness properties, once everything has settled.
    pub fn conclude(&mut self) {
        for object in self.objects.values() {
            let references = object.owners();
            let gone = |it: &OwnerReference| {
                (object.namespace().is_some() || it.kind == "Node") && !self.is_valid(object, it)
            };
            if object.is_deleting() {
                self.violations
                    .push(format!("deletion finishes: {}", object.key()));
            } else if !references.is_empty() && references.iter().all(gone) {
                self.violations.push(format!("no leak: {}", object.key()));
            }
        }
    }

    fn is_valid(&self, dependent: &Resource, reference: &OwnerReference) -> bool {
        (self.objects.get(&reference.uid)).is_some_and(|owner| {
            owner.namespace().is_none() || owner.namespace() == dependent.namespace()
        })
    }

    fn edges(&self, test: impl Fn(&Resource, &OwnerReference) -> bool) -> BTreeSet<Edge> {
        let mut edges = BTreeSet::new();
        for (uid, object) in &self.objects {
            let references = object.metadata.owner_references.iter();
            let passing = references.filter(|it| test(object, it) && self.is_valid(object, it));
            edges.extend(passing.map(|it| (uid.clone(), it.uid.clone())));
        }
        edges
    }
}

fn reaches(edges: &BTreeSet<Edge>, from: &Uid, to: &Uid) -> bool {
    let (mut seen, mut open) = (BTreeSet::from([from]), vec![from]);
    while let Some(at) = open.pop() {
        let next = edges.iter().filter(|(start, _)| start == at);
        open.extend(next.map(|(_, end)| end).filter(|end| seen.insert(end)));
    }
    seen.contains(to)
}
