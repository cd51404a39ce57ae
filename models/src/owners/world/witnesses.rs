//! What some run must reach, so that no rule holds merely because nothing happens.

use tenure::backend::Propagation::Foreground;
use tenure::owners::machine::Flaw;

use super::{Model, OfDeed, Rule};
use crate::owners::spec::{Deed::*, *};
use crate::rule::Holds;
use crate::{Property, World};

#[rustfmt::skip]
pub(super) const RULES: [Rule; 12] = [
    OWNED_MEANS_KEPT, ORPHANS_SURVIVE, FOREGROUND_WAITS, REFERENCES_STAY, FINALIZERS_STAY, DOUBT,
    REPORTS, ABSENCE, NO_LEAK, DELETION_FINISHES, DANGLING, REST,
];

/// Only a world with cycles has this witness.
const CYCLE_BROKEN: &str = "a cycle is broken";

/// Some deed must pass each test.
#[rustfmt::skip]
const DEEDS: &[(Rule, &str, OfDeed)] = &[
    (OWNED_MEANS_KEPT, "an object is collected", |_, deed| matches!(deed, Deletes(..))),
    (ORPHANS_SURVIVE, "a dependent is orphaned", |c, deed| matches!(deed, Strips(it, _) if c.spared.any_from(it.body.uid))),
    (FOREGROUND_WAITS, "a foreground deletion ends", |_, deed| matches!(deed, Finalizes(it, _) if it.policy == Foreground)),
    (FOREGROUND_WAITS, CYCLE_BROKEN, |_, deed| matches!(deed, Unblocks(..))),
    (REFERENCES_STAY, "a reference is removed", |_, deed| matches!(deed, Strips(..))),
    (FINALIZERS_STAY, "another finalizer outlasts ours", |_, deed| matches!(deed, Finalizes(_, after) if after.held)),
    (DOUBT, "an unserved kind is reported", |_, deed| matches!(deed, Reports(.., Flaw::NotServed))),
    (REPORTS, "a malformed reference is reported", |_, deed| matches!(deed, Reports(.., Flaw::Malformed))),
    (REPORTS, "a namespaced owner at cluster scope is reported", |_, deed| matches!(deed, Reports(.., Flaw::NamespacedOwner))),
    (REPORTS, "an owner in another namespace is reported", |_, deed| matches!(deed, Reports(.., Flaw::OtherNamespace))),
    (ABSENCE, "an owner is found absent", |_, deed| matches!(deed, Learns { .. })),
];

/// What holds in the end must first fail to hold, in this way.
const SITUATIONS: [(Rule, &str); 4] = [
    (NO_LEAK, "an object outlives its owners"),
    (DELETION_FINISHES, "a deletion waits for the collector"),
    (DANGLING, "a reference dangles beside a valid one"),
    (REST, "the collector is at work"),
];

/// The names of the rules that a deed breaks, and of the witnesses that it is.
pub(super) fn judge(cluster: &Cluster, deed: Deed) -> Vec<&'static str> {
    let broken = (RULES.iter()).filter(|it| it.is_broken(|holds| holds(cluster, deed)));
    let seen = DEEDS.iter().filter(|(.., is)| is(cluster, deed));
    (broken.map(|it| it.name).chain(seen.map(|it| it.1))).collect()
}

/// A rule with its witnesses.
pub(super) fn property(model: &Model, rule: &Rule) -> Property<Model> {
    let property = rule.property(|holds, it: &World<Model>| holds(&it.state.cluster, it));
    if let Some((_, name)) = SITUATIONS.iter().find(|it| it.0.name == rule.name)
        && let Holds::InTheEnd(holds) = rule.holds
    {
        return property.witness(name, move |it| !holds(&it.state.cluster, it));
    }
    let deeds = DEEDS.iter().filter(|it| it.0.name == rule.name);
    let deeds = deeds.filter(|it| model.has_cycles || it.1 != CYCLE_BROKEN);
    deeds.fold(property, |property, it| property.witness_marked(it.1))
}
