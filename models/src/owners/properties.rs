//! What must be true. The first five are the protocol's promises, and the rest pin down that it
//! does no more than it must.

use tenure::backend::server::Stored;
use tenure::owners::machine::{Change, Flaw, Phase, Standing};

use super::cluster::{Body, Cluster, edge, edges_from, edges_to, phase, uid};
use super::graphs::Reference;
use super::model::Model;
use crate::{Property, World};

pub(super) const OWNED_MEANS_KEPT: &str = "owned means kept";
pub(super) const NO_LEAK: &str = "no leak";
pub(super) const ORPHANS_SURVIVE: &str = "orphans survive";
pub(super) const FOREGROUND_WAITS: &str = "foreground waits";
pub(super) const DELETION_FINISHES: &str = "deletion finishes";
pub(super) const DOUBT: &str = "doubt deletes nothing";
pub(super) const REFERENCES_STAY: &str = "live references stay";
pub(super) const DANGLING: &str = "dangling references go";
pub(super) const REPORTS: &str = "reports are true";
pub(super) const ABSENCE: &str = "absence is remembered";
pub(super) const REST: &str = "comes to rest";

const COLLECTED: &str = "an object is collected";
const ORPHANED: &str = "a dependent is orphaned";
const FINALIZED: &str = "a foreground deletion ends";
pub(super) const CYCLE_BROKEN: &str = "a cycle is broken";
pub(super) const REMEMBERED: &str = "an owner is found absent";
const STRIPPED: &str = "a dangling reference is stripped";

pub(super) const fn reported(flaw: Flaw) -> &'static str {
    match flaw {
        Flaw::Malformed => "a malformed reference is reported",
        Flaw::NotServed => "an unserved kind is reported",
        Flaw::NamespacedOwner => "a namespaced owner at cluster scope is reported",
        Flaw::OtherNamespace => "an owner in another namespace is reported",
    }
}

pub(super) fn property(model: &Model, name: &'static str) -> Property<Model> {
    let never = Property::never_marked(name);
    let settles = |holds: fn(&Cluster) -> bool| {
        Property::settles(name, move |world: &World<Model>| {
            holds(&world.state.cluster)
        })
    };
    let sometimes =
        |holds: fn(&Cluster) -> bool| move |world: &World<Model>| holds(&world.state.cluster);
    match name {
        OWNED_MEANS_KEPT => never
            .stating("Never deletes an object that has no owner references, or a valid owner that exists and has never been in foreground deletion")
            .witness_marked(COLLECTED),
        NO_LEAK => settles(|cluster| !has_garbage(cluster))
            .stating("An object whose owners are all gone is in the end deleted, if its references can be resolved")
            .witness("an object outlives its owners", sometimes(has_garbage)),
        ORPHANS_SURVIVE => never
            .stating("What depended on an owner when it was deleted with the orphan policy is not collected on its account, unless the owner was in foreground deletion before, or the reference was added again")
            .witness_marked(ORPHANED),
        FOREGROUND_WAITS => {
            let property = never
                .stating("The finalizer stays while any dependent has held a blocking reference ever since the deletion; only a reference on a real cycle is unblocked")
                .witness_marked(FINALIZED);
            match model.has_cycles {
                true => property.witness_marked(CYCLE_BROKEN),
                false => property,
            }
        }
        DELETION_FINISHES => settles(|cluster| !is_finalizing(cluster))
            .stating("Foreground and orphan deletions end, in a cycle too")
            .witness("a deletion waits for the collector", sometimes(is_finalizing)),
        DOUBT => never
            .stating("Never deletes an object with a reference that cannot be resolved")
            .witness_marked(reported(Flaw::NotServed)),
        REFERENCES_STAY => never
            .stating("Removes a reference only if its owner is gone or going, and the last one only for an orphan deletion")
            .witness("an object has an owner", sometimes(has_owner)),
        DANGLING => settles(|cluster| !has_dangling(cluster))
            .stating("An object with a solid owner loses its references to owners that are gone")
            .witness_marked(STRIPPED),
        REPORTS => [Flaw::Malformed, Flaw::NamespacedOwner, Flaw::OtherNamespace]
            .into_iter()
            .fold(never, |property, flaw| property.witness_marked(reported(flaw)))
            .stating("A reference that is reported has the flaw that the report names"),
        ABSENCE => never
            .stating("An absent owner that has dependents is remembered, within the cache's bound, and is then not looked up")
            .witness_marked(REMEMBERED),
        _ => Property::settles(REST, |world: &World<Model>| is_idle(world) || has_doubt(&world.state.cluster))
            .stating("Once every reference is settled, the collector sends no more requests")
            .witness("the collector is idle", is_idle),
    }
}

/// Marks what a write of the collector's does, just before it lands on `object`.
pub(super) fn judge(
    cluster: &Cluster,
    object: &Stored<Body>,
    change: &Change,
    references: &[Reference],
    mut mark: impl FnMut(&'static str),
) {
    let (this, past, held) = (uid(object), &cluster.past, &object.body.references);
    let mut mark_if = |condition: bool, name| _ = condition.then(|| mark(name));
    let kept_by = |reference: &Reference, excused: u8| {
        cluster.owner(this, reference).is_some() && excused & (1 << reference.uid) == 0
    };
    match change {
        Change::Collect(_) | Change::Cascade => {
            let owned = held.iter().any(|it| kept_by(it, past.foreground));
            mark_if(held.is_empty() || owned, OWNED_MEANS_KEPT);
            mark_if(past.spared & edges_from(this) != 0, ORPHANS_SURVIVE);
            mark_if(
                held.iter().any(|it| cluster.flaw(this, it).is_some()),
                DOUBT,
            );
            mark_if(true, COLLECTED);
        }
        Change::Strip(stripped) => {
            let claims = |wanted| stripped.iter().any(|(_, standing)| *standing == wanted);
            let mut lost = held.iter().filter(|it| !references.contains(it));
            let wrongly_lost = lost.any(|it| {
                kept_by(it, past.foreground | past.orphaning)
                    || cluster
                        .flaw(this, it)
                        .is_some_and(|flaw| flaw != Flaw::NotServed)
            });
            let abandoned = references.is_empty() && !claims(Standing::Orphaning);
            mark_if(wrongly_lost || abandoned, REFERENCES_STAY);
            // An object that is on its way out is no reason for its owner to go first.
            mark_if(
                object.deleting && claims(Standing::Waiting),
                FOREGROUND_WAITS,
            );
            mark_if(claims(Standing::Orphaning), ORPHANED);
            mark_if(claims(Standing::Absent), STRIPPED);
        }
        Change::Unblock(_) => {
            let mut cut = held.iter().filter(|it| !references.contains(it));
            mark_if(
                cut.any(|it| past.on_cycle & edge(this, it.uid) == 0),
                FOREGROUND_WAITS,
            );
            mark_if(true, CYCLE_BROKEN);
        }
        Change::Release(_) => {
            let foreground = phase(object) == Phase::Foreground;
            mark_if(
                foreground && past.blocking & edges_to(this) != 0,
                FOREGROUND_WAITS,
            );
            mark_if(foreground, FINALIZED);
        }
    }
}

/// Whether a reference has the flaw that it is reported for.
pub(super) fn has_flaw(
    cluster: &Cluster,
    dependent: u8,
    reference: &Reference,
    flaw: Flaw,
) -> bool {
    let namespace = cluster.site(reference.uid).namespace;
    match flaw {
        Flaw::OtherNamespace => {
            namespace.is_some() && namespace != cluster.site(dependent).namespace
        }
        _ => cluster.flaw(dependent, reference) == Some(flaw),
    }
}

/// Whether the references of some object that is not being deleted pass a test.
fn any_live(cluster: &Cluster, test: impl Fn(u8, &[Reference]) -> bool) -> bool {
    (cluster.objects()).any(|object| !object.deleting && test(uid(object), &object.body.references))
}

fn dangles(cluster: &Cluster, dependent: u8, reference: &Reference) -> bool {
    cluster.resolves(dependent, reference) && cluster.owner(dependent, reference).is_none()
}

fn has_garbage(cluster: &Cluster) -> bool {
    any_live(cluster, |this, all| {
        !all.is_empty() && all.iter().all(|it| dangles(cluster, this, it))
    })
}

fn has_dangling(cluster: &Cluster) -> bool {
    any_live(cluster, |this, all| {
        let solid = |it| cluster.resolves(this, it) && cluster.owner(this, it).is_some();
        all.iter().any(solid) && all.iter().any(|it| dangles(cluster, this, it))
    })
}

fn has_doubt(cluster: &Cluster) -> bool {
    any_live(cluster, |this, all| {
        all.iter().any(|it| !cluster.resolves(this, it))
    })
}

fn has_owner(cluster: &Cluster) -> bool {
    any_live(cluster, |this, all| {
        all.iter().any(|it| cluster.owner(this, it).is_some())
    })
}

fn is_finalizing(cluster: &Cluster) -> bool {
    (cluster.objects()).any(|object| matches!(phase(object), Phase::Foreground | Phase::Orphaning))
}

fn is_idle(world: &World<Model>) -> bool {
    world.flights().is_empty() && world.state.replicas.iter().all(|replica| replica.due == 0)
}
