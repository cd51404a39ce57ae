//! The production machine with one safeguard or assumption taken away, from outside. Each check
//! must fail, and must hold in the same world once it is put back.

use tenure::backend::Propagation::{Background, Foreground, Orphan};

use super::graphs::*;
use super::incidents::{adopted, copied, just_created};
use super::model::{Act, Model, Timing};
use super::properties::*;
use crate::Check;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Weakness {
    DeleteAnyVersion,
    DeleteByName,
    PatchAnyVersion,
    LookupFromCache,
    LookupByName,
    ErrorIsAbsence,
    UnservedIsAbsence,
    AbsenceByUid,
    UnwatchedIsGone,
    CensusFromCache,
    SkipUnlistable,
    StaleDiscovery,
    NoCycleBreaking,
    CycleFromCache,
    NoRetry,
    UidReturns,
    WatchGoesBack,
    PolicyOverridden,
    OrphanAfterForeground,
    FinalizerStays,
}

impl Model {
    pub(super) fn assumptions(&self) -> impl Iterator<Item = &'static str> {
        let finishes = self.properties.contains(&DELETION_FINISHES);
        [
            (
                !self.is(Weakness::UidReturns),
                "a UID that is gone never comes back",
            ),
            (!self.is(Weakness::WatchGoesBack), "a watch never goes back"),
            (
                !self.is(Weakness::PolicyOverridden),
                "a later delete with another policy replaces the earlier one's promise",
            ),
            (
                finishes && self.unlistable.is_none(),
                "every kind can be listed",
            ),
            (
                finishes && !self.is(Weakness::FinalizerStays),
                "other controllers remove their finalizers",
            ),
        ]
        .into_iter()
        .filter_map(|(assumed, words)| assumed.then_some(words))
    }
}

fn pair() -> Graph {
    Graph::plain(2).edge(B, A)
}

fn quiet(size: &'static str, graph: Graph) -> Model {
    Model {
        user_actions: 0,
        ..Model::of(size, [graph])
    }
}

fn weakened(name: &str, weakness: Weakness, breaks: &'static str, world: Model) -> Check {
    let weak = Model {
        weakness: Some(weakness),
        ..world.clone()
    };
    Check::safeguard(format!("owners/{name}"), weak, breaks)
        .control("with nothing taken away", world)
}

pub(super) fn checks() -> impl Iterator<Item = Check> {
    [writes(), lookups(), finalizers(), assumptions()]
        .into_iter()
        .flatten()
}

const PAIR: &str = "an owner and its dependent";

fn writes() -> Vec<Check> {
    let reused = Model {
        user_actions: 2,
        deletes: &[Background],
        acts: &[Act::ReuseName],
        ..Model::of(PAIR, [pair().deleted(A, Background)])
    };
    let shared = Model {
        graphs: vec![Graph::plain(4).edge(B, A).edge(B, C).deleted(A, Background)],
        size: "a dependent that has lost one of two owners, and another object",
        ..adopted()
    };
    let lost = Model {
        faults: 1,
        ..quiet(PAIR, pair().deleted(A, Background))
    };
    vec![
        weakened("delete-any-version", Weakness::DeleteAnyVersion, OWNED_MEANS_KEPT, adopted())
            .about("Deletes lose their version precondition.")
            .prevented_by("Every delete is conditional on the version that it was decided on."),
        weakened("delete-by-name", Weakness::DeleteByName, OWNED_MEANS_KEPT, reused)
            .about("Deletes lose both preconditions, and a name is reused.")
            .prevented_by("Every delete is conditional on the UID and the version."),
        weakened("patch-any-version", Weakness::PatchAnyVersion, REFERENCES_STAY, shared)
            .about("Patches lose their version precondition, though they replace the whole list of references.")
            .prevented_by("Every patch is conditional on the version that it was decided on."),
        weakened("no-retry", Weakness::NoRetry, NO_LEAK, lost)
            .about("A turn is never retried.")
            .prevented_by("Each turn arms its own retry before it sends anything."),
    ]
}

fn lookups() -> Vec<Check> {
    let cold = Model {
        timing: Timing::ColdStart,
        ..quiet(PAIR, pair())
    };
    let failing = Model {
        faults: 1,
        ..cold.clone()
    };
    let retired = Model {
        graphs: vec![Graph::plain(2).retired_edge(B, A)],
        ..cold.clone()
    };
    let reused = Model {
        deletes: &[],
        acts: &[Act::ReuseName],
        ..Model::of(PAIR, [pair().deleted(A, Background)])
    };
    let custom = Graph::of(&[home(WIDGET), home(SECRET)]).edge(B, A);
    vec![
        weakened(
            "lookup-from-cache",
            Weakness::LookupFromCache,
            OWNED_MEANS_KEPT,
            cold,
        )
        .about("Owners are looked up in the collector's own cache.")
        .prevented_by("An owner that the cache lacks is looked up on the server."),
        weakened("lookup-by-name", Weakness::LookupByName, NO_LEAK, reused)
            .about("Whatever has the owner's name passes for the owner.")
            .prevented_by("An object with another UID counts as absent."),
        weakened(
            "error-as-absence",
            Weakness::ErrorIsAbsence,
            OWNED_MEANS_KEPT,
            failing,
        )
        .about("A lookup that fails is read as \"not found\".")
        .prevented_by("Any answer but \"not found\" or another UID deletes nothing."),
        weakened(
            "unserved-as-absence",
            Weakness::UnservedIsAbsence,
            OWNED_MEANS_KEPT,
            retired,
        )
        .about("The 404 of an API version that is not served is read as the owner's.")
        .prevented_by(
            "A reference that discovery cannot resolve is reported, and deletes nothing.",
        ),
        weakened(
            "shared-absence",
            Weakness::AbsenceByUid,
            OWNED_MEANS_KEPT,
            copied(),
        )
        .about("An owner that is absent from one namespace is said to be absent from all.")
        .prevented_by("Absence is cached by all five coordinates."),
        weakened(
            "unwatched-as-gone",
            Weakness::UnwatchedIsGone,
            OWNED_MEANS_KEPT,
            Model {
                faults: 1,
                ..quiet(PAIR, custom)
            },
        )
        .about("When a kind's watch is stopped, its objects are said to be deleted.")
        .prevented_by("A stopped watch makes the collector forget objects, and proves no absence."),
    ]
}

fn finalizers() -> Vec<Check> {
    let waiting = Model {
        deletes: &[Foreground],
        ..just_created()
    };
    let hidden = Model {
        graphs: vec![Graph::plain(2).edge(B, A).deleted(A, Foreground)],
        unlistable: Some(SECRET),
        ..quiet(PAIR, pair())
    };
    let new_crd = Model {
        graphs: vec![
            Graph::of(&[home(CONFIG_MAP), home(WIDGET)])
                .edge(B, A)
                .later(B),
        ],
        ..just_created()
    };
    let cycle = pair()
        .edge(A, B)
        .deleted(A, Foreground)
        .deleted(B, Foreground);
    vec![
        weakened("orphan-from-cache", Weakness::CensusFromCache, ORPHANS_SURVIVE, just_created())
            .about("The dependents of an orphan deletion are read from the cache.")
            .prevented_by("The dependents are listed consistently before the finalizer goes."),
        weakened("foreground-from-cache", Weakness::CensusFromCache, FOREGROUND_WAITS, waiting)
            .about("The dependents of a foreground deletion are read from the cache.")
            .prevented_by("The dependents are listed consistently before the finalizer goes."),
        weakened("skip-unlistable", Weakness::SkipUnlistable, FOREGROUND_WAITS, hidden)
            .about("A census passes over a kind that it cannot list.")
            .prevented_by("A census fails as a whole, so the finalizer stays, and that is reported."),
        weakened("stale-discovery", Weakness::StaleDiscovery, ORPHANS_SURVIVE, new_crd)
            .about("A census lists only the kinds that are already watched.")
            .prevented_by("Each census runs discovery afresh."),
        weakened("no-cycle-breaking", Weakness::NoCycleBreaking, DELETION_FINISHES, quiet("two objects that own each other", cycle))
            .about("No reference is ever unblocked.")
            .prevented_by("One reference of each real cycle is unblocked."),
        weakened("cycle-from-cache", Weakness::CycleFromCache, FOREGROUND_WAITS, reversed())
            .about("A cycle is broken on the word of the cache, in which one reference is old and the other new.")
            .prevented_by("A cycle is broken only if a consistent list shows every member unchanged."),
    ]
}

/// Two objects in foreground deletion, between which a user turns a reference round.
pub(super) fn reversed() -> Model {
    Model {
        user_actions: 2,
        deletes: &[],
        acts: &[Act::AddReference, Act::RemoveReference],
        ..Model::of(
            "two objects in foreground deletion, either of which owns the other",
            [(A, B), (B, A)].map(|(dependent, owner)| {
                Graph::plain(2)
                    .edge(dependent, owner)
                    .deleted(A, Foreground)
                    .deleted(B, Foreground)
            }),
        )
    }
}

fn assumptions() -> Vec<Check> {
    let restored = Model {
        deletes: &[],
        ..Model::of(PAIR, [pair().deleted(A, Background)])
    };
    let rewound = Model {
        faults: 1,
        user_actions: 2,
        deletes: &[Foreground],
        acts: &[Act::AddReference],
        ..Model::of("two objects", [Graph::plain(2)])
    };
    let again = |first, deletes| Model {
        deletes,
        ..Model::of(PAIR, [pair().deleted(A, first)])
    };
    let held = quiet(PAIR, pair().held(B).deleted(A, Foreground));
    let listable = quiet(PAIR, pair().deleted(A, Foreground));
    let unlistable = Model {
        unlistable: Some(SECRET),
        ..listable.clone()
    };
    let second_owner = |graph: Graph| {
        let graph = graph
            .edge(B, A)
            .deleted(C, Background)
            .deleted(A, Foreground);
        quiet("a dependent with two owners, of which one is gone", graph)
    };
    vec![
        weakened("uid-returns", Weakness::UidReturns, OWNED_MEANS_KEPT, restored)
            .about("An owner comes back under its old UID, as after a restore of etcd.")
            .prevented_by("Nothing: stop the collector before etcd is restored."),
        weakened("watch-goes-back", Weakness::WatchGoesBack, FOREGROUND_WAITS, rewound)
            .about("A watch shows an old state of a dependent after a new one.")
            .prevented_by("The informer never goes backwards, barring a restore of etcd."),
        weakened("policy-overridden", Weakness::PolicyOverridden, ORPHANS_SURVIVE, again(Orphan, &[Background]))
            .about("An orphan deletion is held to its promise though a user deletes the owner again, with another policy.")
            .prevented_by("Nothing: the API server obeys the last delete."),
        weakened("orphan-after-foreground", Weakness::OrphanAfterForeground, ORPHANS_SURVIVE, again(Foreground, &[Orphan]))
            .about("An orphan deletion is held to its promise though a foreground deletion had begun.")
            .prevented_by("Nothing: the dependent's delete may already be on its way."),
        weakened("finalizer-stays", Weakness::FinalizerStays, DELETION_FINISHES, held)
            .about("Another controller never removes its finalizer from a blocking dependent.")
            .prevented_by("Nothing: to wait for it is the point of a foreground deletion."),
        Check::safeguard("owners/never-listable", unlistable, DELETION_FINISHES)
            .control("with every kind listable", listable)
            .about("One kind can never be listed.")
            .prevented_by("Nothing: the delay is reported. Grant access to the kind, or have the collector ignore it."),
        Check::safeguard("owners/never-served", second_owner(Graph::plain(3).retired_edge(B, C)), DELETION_FINISHES)
            .control("with that kind served", second_owner(Graph::plain(3).edge(B, C)))
            .about("A blocking dependent has a second owner, whose kind is never served.")
            .prevented_by("Nothing: the reference is reported. That owner may exist, so the dependent cannot be deleted."),
    ]
}
