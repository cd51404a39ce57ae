//! The models, incidents and safeguards, with their bounds.

use super::spec::{Key, Mark};
use super::upstream::{Keeps, ReferenceCache};
use super::weaken::{Checked, Weakness};
use super::world::Call;
use crate::{Check, Depth, NOW};

/// One arrangement of holders, collectors and trouble. Times are in ticks.
#[derive(Clone, Copy)]
pub(super) struct Heartbeat {
    pub(super) holders: Holders,
    pub(super) collectors: usize,
    /// Cilium's operator runs in place of our collector.
    pub(super) operator: Option<ReferenceCache>,
    pub(super) keys: Key,
    /// The kinds that holders publish to. The server does not serve the first `unserved` of them.
    pub(super) sources: usize,
    pub(super) unserved: usize,
    /// An object can come and go that names the shared one, and its kind is a further source.
    pub(super) has_user: bool,
    /// The marks that the objects may have at first, or `None` for no objects.
    pub(super) initial: &'static [Option<Mark>],
    pub(super) acquires: u8,
    pub(super) faults: u8,
    pub(super) timeout: u8,
    /// How far the second collector's clock is behind the first's.
    pub(super) skew: u8,
    /// The assumption on time, if there is one.
    pub(super) delays: Option<Delays>,
    /// Otherwise an answer arrives in the step that gives it.
    pub(super) slow_replies: bool,
    /// A delete waits any time for its turn.
    pub(super) rate_limited: bool,
    /// A collector may restart after any round that it has finished, at no cost in faults.
    pub(super) restarts: bool,
    pub(super) pods_die: bool,
    pub(super) references_deleted: bool,
    pub(super) objects_deleted: bool,
    pub(super) shared_name: bool,
    /// An agent's cancelled acquire keeps its count.
    pub(super) loses_releases: bool,
    pub(super) finalizers: bool,
    pub(super) obstacle: Option<Obstacle>,
    pub(super) dry_run: bool,
    /// Remember births and deletes, for the properties that need them.
    pub(super) keeps_history: bool,
    /// What becomes of our machines' requests on their way. Only `weaken.rs` sets it.
    pub(super) network: fn(Call) -> Option<Call>,
}

#[derive(Clone, Copy)]
pub(super) enum Holders {
    Ours(usize),
    Agents(usize, Keeps),
}

/// The most ticks that each of these may take.
#[derive(Clone, Copy)]
pub(super) struct Delays {
    pub(super) mark: u8,
    pub(super) cache: u8,
    pub(super) publish: u8,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Obstacle {
    /// Every write to the first object is refused.
    ObjectRefused,
    ObjectUndecodable,
    /// A holder whose reference was deleted may write none again.
    ReferencesRefused,
}

impl Heartbeat {
    pub(super) fn strangers_delete(&self) -> bool {
        self.references_deleted || self.objects_deleted
    }

    /// Keeping the order multiplies the states, and a holder asks for it only when a reference goes.
    pub(super) fn orders_versions(&self) -> bool {
        self.strangers_delete() || self.finalizers
    }

    pub(super) fn has_our_holders(&self) -> bool {
        matches!(self.holders, Holders::Ours(1..))
    }

    /// Cilium's own agent and operator together are held to "no leak" alone.
    pub(super) fn is_all_cilium(&self) -> bool {
        self.operator.is_some() && !self.has_our_holders()
    }

    /// They clear the mark of what they use, and at least one side of the protocol is ours.
    pub(super) fn has_careful_holders(&self) -> bool {
        let leave_marks = matches!(self.holders, Holders::Agents(_, Keeps::Nothing));
        self.holders.count() > 0 && !leave_marks && !self.is_all_cilium()
    }

    pub(super) fn collects(&self) -> bool {
        !self.dry_run && self.unserved < self.sources
    }

    pub(super) fn refuses_references(&self) -> bool {
        self.obstacle == Some(Obstacle::ReferencesRefused)
    }

    pub(super) fn is_obstructed(&self, key: Key) -> bool {
        key == 0 && self.obstacle.is_some() && !self.refuses_references()
    }

    /// A holder renews a lingering reference again and again, so there the lag needs a bound.
    pub(super) fn most_lag(&self) -> Option<usize> {
        (self.finalizers || self.strangers_delete()).then_some(2)
    }
}

impl Holders {
    pub(super) fn count(self) -> usize {
        let (Self::Ours(count) | Self::Agents(count, _)) = self;
        count
    }
}

/// An arrangement that differs from another in some fields.
macro_rules! with {
    ($base:expr; $($field:ident: $value:expr),*) => { Heartbeat { $($field: $value,)* ..$base } };
}

#[rustfmt::skip]
const BASE: Heartbeat = Heartbeat {
    holders: Holders::Ours(1), collectors: 1, operator: None, keys: 1, sources: 1, unserved: 0, has_user: false,
    initial: &[None, Some(Mark::None)], acquires: 1, faults: 0, timeout: 0, skew: 0, delays: None, slow_replies: false,
    rate_limited: false, restarts: false, pods_die: false, references_deleted: false, objects_deleted: false, shared_name: false,
    loses_releases: false, finalizers: false, obstacle: None, dry_run: false, keeps_history: false, network: Some,
};
/// An object that exists, one acquire and no faults.
const CALM: Heartbeat = with!(BASE; initial: &[Some(Mark::None)]);
const ALONE: Heartbeat = with!(CALM; holders: Holders::Ours(0), acquires: 0);
const TWO_OBJECTS: Heartbeat =
    with!(ALONE; keys: 2, initial: &[Some(Mark::None), Some(Mark::At(NOW))], faults: 1);
const ROBBED: Heartbeat = with!(CALM; references_deleted: true, faults: 1);
const REUSED: Heartbeat =
    with!(CALM; holders: Holders::Agents(1, Keeps::Nothing), rate_limited: true);
const CILIUM: Heartbeat = with!(CALM; holders: AGENT, operator: Some(ReferenceCache::Lags));
const AGENT: Holders = Holders::Agents(1, Keeps::PresentAndUnmarked);
const TWO: Holders = Holders::Ours(2);
const PRESENT: &str = "in use means present";
const NO_LEAK: &str = "no leak";

const fn delays(mark: u8, cache: u8, publish: u8) -> Option<Delays> {
    Some(Delays {
        mark,
        cache,
        publish,
    })
}

fn sound(setup: Heartbeat) -> Checked {
    Checked::new(setup, None)
}

pub(crate) fn checks(depth: Depth) -> Vec<Check> {
    let groups = [
        models(depth.pick(0, 1)),
        incidents(),
        safeguards(),
        assumptions(),
    ];
    groups.into_iter().flatten().collect()
}

/// `more` is one for the larger bounds, and otherwise zero.
#[rustfmt::skip]
fn models(more: u8) -> Vec<Check> {
    let table = [
        ("one-holder", with!(BASE; acquires: 2, faults: 2 + more),
            "One holder acquires, cancels and releases under a collector, with every fault."),
        ("slow-replies", with!(BASE; acquires: 2, faults: 1 + more, slow_replies: true),
            "Callers, the cache and the clock move while an answer is on its way back."),
        ("two-holders", with!(BASE; holders: TWO, acquires: 2, faults: 1 + more, sources: 2, pods_die: true),
            "Two holders share the object, through references of two kinds. One may die for good."),
        ("two-collectors", with!(BASE; collectors: 2, skew: 1, acquires: 1 + more, faults: 1),
            "Two collectors run at once, with clocks further apart than the timeout."),
        ("two-by-two", with!(BASE; holders: TWO, collectors: 2, acquires: 2, faults: more),
            "Two holders race two collectors."),
        ("finalizers", with!(BASE; acquires: 2, faults: more, finalizers: true, keeps_history: true),
            "Objects and references linger after their delete, until a finalizer is removed."),
        ("rounds", with!(BASE; acquires: 1 + more, faults: 1 + more, keeps_history: true, restarts: true,
                initial: &[Some(Mark::None), Some(Mark::NotATime), Some(Mark::FarAhead)]),
            "A collector that restarts as often as it likes mends bad marks, waits out the timeout, reports truly and cleans up."),
        ("two-keys", with!(BASE; keys: 2, acquires: 1 + more, rate_limited: true),
            "One holder and one round serve two objects, whose deletes take turns."),
        ("reference-deleted", with!(ROBBED; acquires: 2, faults: 1 + more),
            "Someone deletes a live holder's reference, as Kubernetes does when its Pod is deleted in the foreground."),
        ("reference-deleted-in-time", with!(ROBBED; faults: 2 + more, timeout: 1, delays: delays(0, 0, 0)),
            "The same, where the holder checks within the timeout: the object is never collected in use."),
        ("reference-refused", with!(ROBBED; acquires: 1 + more, obstacle: Some(Obstacle::ReferencesRefused)),
            "The same, where the reference can never be written again."),
        ("object-deleted", with!(CALM; objects_deleted: true, acquires: 2, faults: 1 + more),
            "Someone deletes an object that is held."),
        ("object-deleted-faults", with!(CALM; objects_deleted: true, faults: 2 + more, finalizers: more > 0),
            "The same, and then a request fails, such as the create."),
        ("tied-to-user", with!(CALM; holders: TWO, has_user: true, acquires: 1 + more, slow_replies: true),
            "Either of two replicas acquires the object for a user and drops the guard. The user itself then keeps it."),
        ("reused-while-waiting", with!(REUSED; acquires: 1 + more, faults: 1 + more),
            "Cilium takes a marked identity into use, and leaves the mark, while its delete waits for the rate limit."),
        ("missing-source", with!(BASE; sources: 2, unserved: 1, faults: more),
            "One of two optional sources is not served, and the other is counted."),
        ("no-source", with!(CALM; sources: 2, unserved: 2),
            "No optional source is served, which is no licence to delete."),
        ("refused-object", with!(TWO_OBJECTS; obstacle: Some(Obstacle::ObjectRefused)),
            "Every write to one object is refused, and the other is collected all the same."),
        ("undecodable-object", with!(TWO_OBJECTS; obstacle: Some(Obstacle::ObjectUndecodable)),
            "An object that cannot be decoded is left alone, and the other is collected."),
        ("dry-run", with!(BASE; dry_run: true, faults: more, initial: &[Some(Mark::None), Some(Mark::At(NOW))]),
            "A dry run says what it would delete, and writes nothing."),
        ("stock-agents", with!(BASE; holders: AGENT, acquires: 1 + more, faults: more, collectors: 2, skew: 1, timeout: 4, delays: delays(1, 1, 1)),
            "Cilium's agent takes the object from its cache, and publishes afterwards."),
        ("stock-agents-faults", with!(BASE; holders: Holders::Agents(1 + usize::from(more), Keeps::PresentAndUnmarked),
                acquires: 2, faults: 1, timeout: 1, delays: delays(0, 0, 1)),
            "Cilium's agents again, with faults, and a tick in which to publish."),
        ("lifesign-race", with!(CILIUM; acquires: 2, initial: BASE.initial),
            "The operator's round and its event handler race on the table of life signs. A stray sign grows old like any \
             other, so the race delays a delete and leaks nothing."),
    ];
    table.map(|(name, setup, about)| Check::model(format!("heartbeat/{name}"), sound(setup)).about(about)).into()
}

/// In cilium/cilium#26514 a few identities stayed for days after their pods were gone. The report
/// names no confirmed cause. `lifesign-race` and `recreate-loop` model its two hypotheses: what they
/// show is a result about these models, and not upstream's verdict.
#[rustfmt::skip]
fn incidents() -> Vec<Check> {
    let lost_release = |name, setup: Heartbeat| Check::incident(name, sound(with!(setup; loses_releases: true)), NO_LEAK)
        .prevented_by("Our holder's claim is released when the acquire's future is dropped, and a holder touches the object \
            only while a caller waits for it or has a guard.")
        .control("with no release lost", sound(setup))
        .control("with our holder", sound(with!(setup; holders: Holders::Ours(1))));
    let ours = with!(CILIUM; holders: Holders::Ours(1));
    vec![
        lost_release("heartbeat/recreate-loop", with!(CILIUM; holders: Holders::Agents(1, Keeps::Present)))
            .about("A cancelled acquire keeps its count, and the agent recreates what it holds."),
        lost_release("heartbeat/unmark-loop", with!(CILIUM; operator: None))
            .about("The same lost release, under our collector: the agent clears each mark. No collector can cure it."),
        Check::incident("heartbeat/stale-references", sound(ours), PRESENT)
            .about("The operator trusts its cache of the references (deduced from Cilium's source).")
            .prevented_by("Our collector lists the references from the server, after it has seen the mark.")
            .control("with a cache that never lags", sound(with!(ours; operator: Some(ReferenceCache::NeverLags))))
            .control("with our collector", sound(CALM)),
        Check::incident("heartbeat/restart-starvation", sound(with!(CILIUM; restarts: true)), NO_LEAK)
            .about("Life signs live in memory, and the operator keeps restarting (cilium/cilium#28339).")
            .prevented_by("Our collector keeps its progress in the mark, and runs a round at start-up.")
            .control("with no restarts", sound(CILIUM))
            .control("with our collector", sound(with!(CILIUM; restarts: true, operator: None))),
    ]
}

/// Each row: what is taken away, where, what breaks, what that means, and what prevents it.
#[rustfmt::skip]
fn safeguards() -> Vec<Check> {
    use Weakness::*;
    let (faulty, late_release) = (with!(CALM; faults: 1), with!(CALM; faults: 1, acquires: 2));
    let (pair, deleted) = (with!(CALM; holders: TWO, acquires: 2), with!(CALM; objects_deleted: true, faults: 1));
    let table = [
        ("stale-nonce", StaleNonce, late_release, PRESENT, "Publishing over an old reference changes nothing, so it keeps its version.",
            "Each publication writes a fresh nonce, so a late release conflicts."),
        ("release-by-uid", ReleaseByUid, late_release, PRESENT, "A release has no precondition on the version.",
            "A release names the version that was not wanted."),
        ("read-before-publish", ReadBeforePublish, CALM, PRESENT, "The holder reads the object before its reference stands.",
            "The holder publishes first, and reads afterwards."),
        ("cached-object", CachedObject, CALM, PRESENT, "The holder's read is served from a cache.",
            "The holder reads the object from the server."),
        ("ignored-mark", IgnoredMark, CALM, PRESENT, "The holder does not see the mark, and so leaves it.",
            "Clearing the mark changes the version, so a delete on its way conflicts."),
        ("unconditional-clear", UnconditionalClear, pair, PRESENT, "The holder clears the mark of whatever has the name by then.",
            "The mark is cleared only on the version that was read."),
        ("ignored-deletion", IgnoredDeletion, with!(CALM; finalizers: true), PRESENT, "The holder does not see that only a finalizer keeps the object.",
            "The holder waits until what is being deleted has gone."),
        ("cancel-keeps-claim", CancelKeepsClaim, CALM, NO_LEAK, "Dropping an unfinished acquire does not release.",
            "The acquire's future owns the claim, and dropping it releases."),
        ("no-stray-removal", DeafToCache, faulty, NO_LEAK, "The holder removes only the references that it remembers writing.",
            "A holder watches its references, and removes any that it does not want."),
        ("cache-alone", NoTimer, ROBBED, "held means restored", "Only its cache tells the holder that its reference is gone.",
            "A cache can miss what comes and goes, so the holder also reads the object on a timer, and starts over if it is marked."),
        ("unwatched-object", NoTimer, deleted, "guards learn", "The holder never looks at a held object again.",
            "It reads the object on a timer."),
        ("unchecked-acquire", UncheckedAcquire, with!(deleted; acquires: 2), "new guards are sound", "A key that is held gets a new guard at once.",
            "Each acquire reads the object."),
        ("own-names", OwnNames, with!(pair; collectors: 0), "one per key", "Each holder chooses the object's name for itself.",
            "The key is the object's name, so the server admits only one."),
        ("no-owner", NoOwner, with!(faulty; pods_die: true), NO_LEAK, "A holder never returns, and its references have no owner.",
            "Give the holder its Pod as the owner of its references."),
        ("delete-by-uid", DeleteByUid, CALM, PRESENT, "A delete has no precondition on the version.",
            "A delete names the marked version."),
        ("unconditional-mark", UnconditionalMark, with!(faulty; keeps_history: true), "full grace", "A mark has no precondition, so an old one can land on a new object.",
            "A mark lands only on the version that was listed."),
        ("cached-references", CachedReferences, CALM, PRESENT, "The collector's list of references is served from a cache.",
            "The collector lists the references from the server."),
        ("references-first", ReferencesFirst, with!(CALM; collectors: 2), PRESENT, "The collector reads the references before it has seen the mark.",
            "A round lists the objects first, and the references afterwards."),
        ("skipped-source", SkippedSource, with!(CALM; sources: 2), PRESENT, "The collector reads only one of two kinds of reference.",
            "A round reads every source before it writes."),
        ("untied-user", SkippedSource, with!(CALM; has_user: true), "a user keeps its object", "The collector does not read the users.",
            "Give it their kind as its last source."),
        ("failed-list-as-empty", FailedListAsEmpty, faulty, PRESENT, "A list of references that fails is taken to be empty.",
            "A round in which a list fails writes nothing."),
        ("required-source", UnservedFails, with!(CALM; sources: 2, unserved: 1), NO_LEAK, "A source that the cluster lacks fails every round.",
            "With optional sources it counts as empty."),
        ("stale-view", StaleView, REUSED, "fresh view", "A delete that has waited for its turn trusts what the round read at first.",
            "The collector reads the references again."),
        ("no-unmark", NoUnmark, CALM, "in use means unmarked", "The collector leaves the mark on an object that is referenced.",
            "It clears the mark, so the object gets the whole timeout when it is next released."),
        ("garbled-mark", BadMarkKept, with!(ALONE; initial: &[Some(Mark::NotATime)]), NO_LEAK, "A mark that is not a time is taken to be recent.",
            "Such a mark is written afresh."),
        ("future-mark", BadMarkKept, with!(ALONE; initial: &[Some(Mark::FarAhead)]), NO_LEAK, "A mark in the future is taken to be recent.",
            "Such a mark is written afresh."),
        ("late-first-round", LateFirstRound, with!(ALONE; restarts: true), NO_LEAK, "The collector waits an interval before its first round, and lives about as long.",
            "The first round runs at start-up."),
        ("one-failure-ends-round", OneFailureEndsRound, with!(TWO_OBJECTS; obstacle: Some(Obstacle::ObjectRefused)), NO_LEAK,
            "A round gets no further than its first write, which is always refused.", "Each object has its own write and its own outcome."),
        ("early-clean-up", EarlyCleanUp, with!(CALM; keeps_history: true), "clean-up follows the delete", "The clean-up runs when the delete is sent.",
            "It runs once the delete is confirmed."),
    ];
    table.map(|(name, weakness, setup, breaks, about, prevention)| {
        Check::safeguard(format!("heartbeat/{name}"), Checked::new(setup, Some(weakness)), breaks)
            .about(about).prevented_by(prevention).control("with it in place", sound(setup))
    }).into()
}

/// The sound machines, in a world that breaks one assumption.
#[rustfmt::skip]
fn assumptions() -> Vec<Check> {
    let check = |name: &str, setup| Check::safeguard(format!("heartbeat/{name}"), sound(setup), PRESENT);
    let slow = |name, what: &str, delays, skew| {
        let setup = with!(CALM; holders: AGENT, collectors: 1 + usize::from(skew), skew: skew, delays: delays);
        check(name, setup).about(format!("With Cilium's agent, {what} alone exceeds the timeout."))
            .prevented_by("A timeout above the four delays together, or our holder, which needs none.")
            .control("with a longer timeout", sound(with!(setup; timeout: 1)))
            .control("with our holder", sound(with!(setup; holders: Holders::Ours(1))))
    };
    vec![
        check("shared-name", with!(CALM; holders: TWO, shared_name: true))
            .about("Two live processes use one holder's name.").prevented_by("Name each holder after its Pod.")
            .control("with it in place", sound(with!(CALM; holders: TWO))),
        check("deleted-reference", with!(ROBBED; delays: delays(0, 0, 0)))
            .about("Someone deletes a live holder's reference, and the holder's next check comes after the timeout.")
            .prevented_by("A timeout above the check interval, the time to write the reference again, and the mark's delay.")
            .control("with a longer timeout", sound(with!(ROBBED; delays: delays(0, 0, 0), timeout: 1))),
        check("stock-agents-untimed", with!(CALM; holders: AGENT, timeout: 2))
            .about("Cilium's agent, with no assumption on time.")
            .prevented_by("Our holder publishes before it reads, and needs no such assumption.")
            .control("with our holder", sound(with!(CALM; timeout: 2))),
        slow("slow-mark", "the mark's delay", delays(1, 0, 0), 0),
        slow("clock-skew", "the skew between two collectors' clocks", delays(0, 0, 0), 1),
        slow("slow-cache", "its cache's lag", delays(0, 1, 0), 0),
        slow("slow-publish", "its delay in publishing", delays(0, 0, 1), 0),
    ]
}
