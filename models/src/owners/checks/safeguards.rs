//! The production code with one safeguard or assumption taken away. Each check must fail, and must
//! hold in the same world once that is put back.

use tenure::backend::Propagation::{Background, Foreground, Orphan};

use super::graphs::*;
use super::incidents::{adopted, copied, just_created};
use crate::Check;
use crate::owners::spec::*;
use crate::owners::weaken::Weakness::{self, *};
use crate::owners::world::Kind::*;
use crate::owners::world::catch_up::{AS_GOOD, CachedCensus, Lapse};
use crate::owners::world::{A, Act, B, C, Model, Rule, Timing};

pub(super) fn checks() -> impl Iterator<Item = Check> {
    [writes(), lookups(), finalizers(), caches(), assumptions()]
        .into_iter()
        .flatten()
}

const PAIR: &str = "an owner and its dependent";

fn quiet(size: &'static str, graph: Graph) -> Model {
    Model {
        user_actions: 0,
        ..Model::of(size, [graph])
    }
}

fn safeguard(name: &str, weak: Model, breaks: Rule, sound: Model) -> Check {
    Check::safeguard(format!("owners/{name}"), weak, breaks.name)
        .control("with nothing taken away", sound)
}

fn weakened(name: &str, conduct: &'static Weakness, breaks: Rule, world: Model) -> Check {
    safeguard(
        name,
        Model {
            conduct,
            ..world.clone()
        },
        breaks,
        world,
    )
}

fn unassumed(name: &str, assumption: &'static str, breaks: Rule, world: Model) -> Check {
    let dropped = Some(assumption);
    safeguard(
        name,
        Model {
            dropped,
            ..world.clone()
        },
        breaks,
        world,
    )
}

fn busy_garbage() -> Model {
    Model {
        busy: &[B],
        ..quiet(PAIR, pair().deleted(A, Background))
    }
}

fn new_crd() -> Model {
    let graph = Graph::of(&[home(ConfigMap), home(Widget)])
        .edge(B, A)
        .later(B);
    Model {
        graphs: vec![graph],
        ..just_created()
    }
}

fn cycle() -> Model {
    let graph = pair()
        .edge(A, B)
        .deleted(A, Foreground)
        .deleted(B, Foreground);
    quiet("two objects that own each other", graph)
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

#[rustfmt::skip]
fn writes() -> Vec<Check> {
    let garbage = || pair().deleted(A, Background);
    let reused = Model { user_actions: 2, deletes: &[Background], acts: &[Act::ReuseName], ..Model::of(PAIR, [garbage()]) };
    let shared = Model {
        graphs: vec![Graph::plain(4).edge(B, A).edge(B, C).deleted(A, Background)],
        size: "a dependent that has lost one of two owners, and another object",
        ..adopted()
    };
    vec![
        weakened("delete-any-version", &DeleteAnyVersion, OWNED_MEANS_KEPT, adopted())
            .about("Deletes lose their version precondition.")
            .prevented_by("Every delete is conditional on the version that it was decided on."),
        weakened("delete-by-name", &DeleteByName, OWNED_MEANS_KEPT, reused)
            .about("Deletes lose both preconditions, and a name is reused.")
            .prevented_by("Every delete is conditional on the UID and the version."),
        weakened("patch-any-version", &PatchAnyVersion, REFERENCES_STAY, shared)
            .about("Patches lose their version precondition, though they replace the whole list of references.")
            .prevented_by("Every patch is conditional on the version that it was decided on."),
        weakened("no-reread", &NoReread, NO_LEAK, busy_garbage())
            .about("Every write names the version that the watch last showed, while another controller keeps writing the object (kubernetes#114828).")
            .prevented_by("After a conflict the object is read from the server, and the write is sent again if nothing that matters has changed."),
        weakened("resend-any-version", &ResendAnyVersion, OWNED_MEANS_KEPT, Model { busy: &[B], ..adopted() })
            .about("After a conflict, and a read that shows the same references, the write is sent with no version.")
            .prevented_by("The second write is conditional too, on the version that was read."),
        weakened("no-retry", &NoRetry, NO_LEAK, Model { faults: 1, ..quiet(PAIR, garbage()) })
            .about("A turn is never retried.")
            .prevented_by("Each turn arms its own retry before it sends anything."),
    ]
}

#[rustfmt::skip]
fn lookups() -> Vec<Check> {
    let cold = |graph| Model { timing: Timing::ColdStart, ..quiet(PAIR, graph) };
    let spelled = |spelling| Graph::plain(2).spelled_edge(B, A, spelling);
    let reused = Model { deletes: &[], acts: &[Act::ReuseName], ..Model::of(PAIR, [pair().deleted(A, Background)]) };
    let custom = Model { faults: 1, ..quiet(PAIR, Graph::of(&[home(Widget), home(Secret)]).edge(B, A)) };
    vec![
        weakened("lookup-from-cache", &LookupFromCache, OWNED_MEANS_KEPT, cold(pair()))
            .about("Owners are looked up in the collector's own cache.")
            .prevented_by("An owner that the cache lacks is looked up on the server."),
        weakened("lookup-by-name", &LookupByName, NO_LEAK, reused)
            .about("Whatever has the owner's name passes for the owner.")
            .prevented_by("An object with another UID counts as absent."),
        weakened("error-as-absence", &ErrorIsAbsence, OWNED_MEANS_KEPT, Model { faults: 1, ..cold(pair()) })
            .about("A lookup that fails is read as \"not found\".")
            .prevented_by("Any answer but \"not found\" or another UID deletes nothing."),
        weakened("unserved-as-absence", &UnservedIsAbsence, OWNED_MEANS_KEPT, cold(spelled(Spelling::RetiredVersion)))
            .about("The 404 of an API version that is not served is read as the owner's.")
            .prevented_by("An owner is looked up only at a version that discovery shows."),
        weakened("exact-version", &ExactVersion, NO_LEAK, cold(spelled(Spelling::RetiredVersion).deleted(A, Background)))
            .about("An owner is looked up only at its reference's API version, which is no longer served (kubernetes#102641).")
            .prevented_by("The kind's preferred version answers for one that is not served."),
        weakened("trusted-stand-in", &TrustStandIn, OWNED_MEANS_KEPT, super::new_version(false))
            .about("Another version's \"not found\" is believed, though the owner's own version has just come.")
            .prevented_by("Such an answer counts only if a fresh discovery shows that the other version still answers."),
        weakened("exact-case", &ExactCase, NO_LEAK, cold(spelled(Spelling::LowerCaseKind).deleted(A, Background)))
            .about("A reference whose kind is in lower case is not resolved.")
            .prevented_by("A kind is known by its own spelling and in lower case, as it is to Kubernetes."),
        weakened("shared-absence", &AbsenceByUid, OWNED_MEANS_KEPT, copied())
            .about("An owner that is absent from one namespace is said to be absent from all.")
            .prevented_by("Absence is cached by all five coordinates."),
        weakened("unwatched-as-gone", &UnwatchedIsGone, OWNED_MEANS_KEPT, custom)
            .about("When a kind's watch is stopped, its objects are said to be deleted.")
            .prevented_by("A stopped watch makes the collector forget objects, and proves no absence."),
    ]
}

#[rustfmt::skip]
fn finalizers() -> Vec<Check> {
    let waiting = Model { deletes: &[Foreground], ..just_created() };
    let grandchild = Model { graphs: vec![chain().later(C)], size: "a chain of 3, whose last is yet to be created", ..waiting.clone() };
    let hidden = Model { unlistable: Some(Secret), ..quiet(PAIR, pair().deleted(A, Foreground)) };
    let old_crd = Graph::of(&[home(ConfigMap), home(Widget)]).edge(B, A).deleted(A, Orphan);
    let old_crd = Model { faults: 1, timing: Timing::ColdStart, ..quiet(PAIR, old_crd) };
    vec![
        weakened("orphan-from-cache", &CensusFromCache, ORPHANS_SURVIVE, just_created())
            .about("The dependents of an orphan deletion are read from the cache.")
            .prevented_by("The dependents are listed consistently before the finalizer goes."),
        weakened("foreground-from-cache", &CensusFromCache, FOREGROUND_WAITS, waiting)
            .about("The dependents of a foreground deletion are read from the cache.")
            .prevented_by("The dependents are listed consistently before the finalizer goes."),
        weakened("leaf-from-cache", &LeafFromCache, FOREGROUND_WAITS, grandchild)
            .about("A blocking dependent is deleted in the background if the cache shows no dependent of its own.")
            .prevented_by("It is deleted in the foreground, unless its owner's census found nothing that names it."),
        weakened("skip-unlistable", &SkipSecrets, FOREGROUND_WAITS, hidden)
            .about("A census passes over a kind that it cannot list.")
            .prevented_by("A census fails as a whole, so the finalizer stays, and that is reported."),
        weakened("stale-discovery", &StaleDiscovery, ORPHANS_SURVIVE, new_crd())
            .about("A census lists only the kinds that are already watched.")
            .prevented_by("Each census runs discovery afresh."),
        weakened("partial-discovery", &TrustDiscovery, ORPHANS_SURVIVE, old_crd)
            .about("A census lists only the kinds that its discovery shows.")
            .prevented_by("A known kind is listed until its own 404 says that it is gone."),
        weakened("core-required", &CoreRequired, DELETION_FINISHES, super::coreless(false))
            .about("A census fails if the core group cannot be described, on a server that has none.")
            .prevented_by("A 404 for the core group is no failure."),
        weakened("no-cycle-breaking", &NoCycleBreaking, DELETION_FINISHES, cycle())
            .about("No reference is ever unblocked.")
            .prevented_by("One reference of each real cycle is unblocked."),
        weakened("cycle-from-cache", &CycleFromCache, FOREGROUND_WAITS, reversed())
            .about("A cycle is broken on the word of the cache, in which one reference is old and the other new.")
            .prevented_by("A cycle is broken only if a consistent list shows every member unchanged."),
    ]
}

#[rustfmt::skip]
fn caches() -> Vec<Check> {
    let world = |lapse| CachedCensus { writes: 2, lapse };
    let lapsed = |name: &str, lapse| {
        Check::safeguard(format!("owners/{name}"), world(Some(lapse)), AS_GOOD).control("with nothing taken away", world(None))
    };
    vec![
        lapsed("stale-list-version", Lapse::StaleList)
            .about("The version that a cache must reach comes from a list that may be stale.")
            .prevented_by("It comes from a consistent list."),
        lapsed("versions-went-back", Lapse::AheadTrusted)
            .about("A cache is accepted because its version is past the list's, though the server's versions went back.")
            .prevented_by("A cache that was ahead of the list when that was asked for is not used."),
        lapsed("old-delete-version", Lapse::DisorderIgnored)
            .about("A delete comes with the object's old version, and is taken for the last change before a bookmark.")
            .prevented_by("A short watch whose versions do not rise vouches for nothing."),
        lapsed("old-bookmark", Lapse::AnyBookmark)
            .about("Any bookmark vouches for a cache, though it is older than the census.")
            .prevented_by("Only a bookmark at the list's version, or past it, counts."),
        lapsed("bookmark-skips-changes", Lapse::ChangesIgnored)
            .about("A bookmark vouches for a cache that lacks the changes before it.")
            .prevented_by("The cache must still reach the last change that came before the bookmark."),
        lapsed("unreadable-in-cache", Lapse::UnreadableIgnored)
            .about("A cache stands for a list though it could not read an object.")
            .prevented_by("The kind is then listed, and the census fails if the object still cannot be read."),
    ]
}

#[rustfmt::skip]
fn assumptions() -> Vec<Check> {
    let again = |first, deletes| Model { deletes, ..Model::of(PAIR, [pair().deleted(A, first)]) };
    let two = |graph, user_actions, deletes, acts| Model { user_actions, deletes, acts, ..Model::of("two objects", [graph]) };
    let rewound = Model { faults: 1, ..two(Graph::plain(2), 2, &[Foreground], &[Act::AddReference]) };
    let wavering = two(Graph::plain(2).deleted(A, Foreground), 3, &[Foreground, Orphan], &[Act::AddReference]);
    let listable = quiet(PAIR, pair().deleted(A, Foreground));
    let second_owner = |kind| {
        let graph = Graph::plain(3).odd_edge(B, C, |it| it.kind = kind).edge(B, A);
        quiet("a dependent with two owners, of which one is gone", graph.deleted(C, Background).deleted(A, Foreground))
    };
    vec![
        unassumed("uid-returns", UIDS_STAY_GONE, OWNED_MEANS_KEPT, again(Background, &[]))
            .about("An owner comes back under its old UID, as after a restore of etcd.")
            .prevented_by("Nothing: stop the collector before etcd is restored."),
        unassumed("watch-goes-back", WATCHES_GO_ON, FOREGROUND_WAITS, rewound)
            .about("A watch shows an old state of a dependent after a new one.")
            .prevented_by("The informer never goes backwards, barring a restore of etcd."),
        unassumed("kind-unseen", KINDS_SHOW, ORPHANS_SURVIVE, Model { faults: 1, ..new_crd() })
            .about("Discovery leaves out a kind that the collector has never seen, and that has a dependent.")
            .prevented_by("Nothing: the collector cannot list a kind that it has never heard of."),
        unassumed("policy-overridden", LAST_POLICY_WINS, ORPHANS_SURVIVE, again(Orphan, &[Background]))
            .about("An orphan deletion is held to its promise though a user deletes the owner again, with another policy.")
            .prevented_by("Nothing: the API server obeys the last delete."),
        unassumed("orphan-after-foreground", FOREGROUND_IS_FINAL, ORPHANS_SURVIVE, again(Foreground, &[Orphan]))
            .about("An orphan deletion is held to its promise though a foreground deletion had begun.")
            .prevented_by("Nothing: the dependent's delete may already be on its way."),
        unassumed("policy-returns", POLICIES_COUNT_ONCE, FOREGROUND_WAITS, wavering)
            .about("A user changes a foreground deletion to another policy and back, and expects it to wait for a dependent that came in between.")
            .prevented_by("Nothing: the owner then looks just as it did, so the first census still counts."),
        unassumed("adopted-late", LANDING_COUNTS, ORPHANS_SURVIVE, two(Graph::plain(2), 2, &[Orphan], &[Act::Adopt]))
            .about("An orphan deletion is expected to spare a child whose adoption is still on its way.")
            .prevented_by("Nothing: no write of the child can be made conditional on its owner."),
        unassumed("finalizer-stays", OTHERS_LET_GO, DELETION_FINISHES, quiet(PAIR, pair().held(B).deleted(A, Foreground)))
            .about("Another controller never removes its finalizer from a blocking dependent.")
            .prevented_by("Nothing: to wait for it is the point of a foreground deletion."),
        unassumed("never-quiet", WRITERS_PAUSE, NO_LEAK, busy_garbage())
            .about("Another controller's write comes between every read and write of the collector's.")
            .prevented_by("Nothing: the object is reported as busy. A delete without its version could take an object that has just got an owner."),
        unassumed("busy-cycle", CYCLES_REST, DELETION_FINISHES, Model { busy: &[B], ..cycle() })
            .about("Another controller keeps writing a member of a cycle of foreground deletions.")
            .prevented_by("Nothing: the member is reported as busy. Only unchanged versions prove that a cycle is real."),
        Check::safeguard("owners/never-listable", Model { unlistable: Some(Secret), ..listable.clone() }, DELETION_FINISHES.name)
            .control("with every kind listable", listable)
            .about("One kind can never be listed.")
            .prevented_by("Nothing: the delay is reported. Grant access to the kind, or have the collector ignore it."),
        Check::safeguard("owners/never-served", Model { dropped: Some(ALL_SERVED), ..second_owner(Gadget) }, DELETION_FINISHES.name)
            .control("with that kind served", second_owner(ConfigMap))
            .about("A blocking dependent has a second owner, whose kind is never served.")
            .prevented_by("Nothing: the reference is reported. That owner may exist, so the dependent cannot be deleted."),
    ]
}
