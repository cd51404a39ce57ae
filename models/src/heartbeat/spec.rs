//! Heartbeat GC: processes share one object, and collectors delete it once nobody uses it.
//!
//! A **holder** is one process's agent. Asked for a key, it creates a **reference** that names the
//! object, reads the object, creates it or clears its mark if need be, and only then hands its
//! **caller** a **guard**. It reads a held object again on a timer, mends what is missing, and sets
//! the guards' `Health`: `Confirmed`, `InDoubt` if the reference cannot be written, or `Lost` if that UID
//! is gone. It deletes the reference when no caller wants the key.
//!
//! A **collector** works in rounds: it lists the objects, then each **source** (kind) of references.
//! It puts a **mark**, the time, on what no reference names. Once the mark is older than the timeout
//! it waits for its **turn** under a rate limit, deletes that version, and runs a **clean-up** hook.
//!
//! Both are the production machines. Some checks put Cilium's in their place: its **agent** reads a
//! cache and writes its reference afterwards, and its **operator** collects by what caches show.
//!
//! Each request is a step of its own, and may wait for any time. These spend one **fault** each: a
//! crash and restart; a request that is refused, that lands unanswered, or that times out and lands
//! later or never; and the steps below that say so. Caches lag, and time passes in **ticks**, for
//! free. A check's `setup` says who runs, how many faults and acquires there are, and what is on. Some
//! refuse every rewrite of a deleted reference, skew collectors' clocks, or restart a collector for
//! free. One that `keeps_history` records births and deletes.

use tenure::Uid;
use tenure::backend::server::{Server, Stored};
use tenure::heartbeat::machine::{collector::Change, holder::Request};
use tenure::heartbeat::{Health, Outcome, Reason};
use tenure::machine::{Time, Visit};

use super::checks::{Heartbeat as Setup, Obstacle};
use super::upstream;
use super::world::{Processes, Rule};
use crate::rule::Holds::{Always, AtEach, InTheEnd};
use crate::{Actor, NOW, Steps, TICK};

pub(super) type Key = u8;

/// A `Server` gives each thing a UID and a version. One that has a finalizer lingers as `deleting`.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub(super) struct State {
    pub(super) objects: Server<Key, Object>,
    /// By their holder's number, and the key that they were made for.
    pub(super) references: Server<(u8, Key), Reference>,
    /// The application code in each holder's process. A crash empties it.
    pub(super) callers: Vec<Callers>,
    /// A **user**, such as a Database that names object 0, and the UID that was acquired for it.
    pub(super) user: Option<Option<Uid>>,
    /// The machines and their caches.
    pub(super) processes: Processes,
}

/// `born` is the time of the create, kept only in the checks whose properties ask for it.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(super) struct Object { pub(super) mark: Mark, pub(super) finalizer: bool, pub(super) born: Option<Time> }

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub(super) enum Mark { None, At(Time), NotATime, FarAhead }

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub(super) struct Reference {
    pub(super) names: Option<Key>,
    /// New at each write, so that the version changes and an earlier delete cannot match it.
    #[visit(number = Nonce)]
    pub(super) nonce: u64,
    pub(super) finalizer: bool,
    pub(super) born: Option<Time>,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub(super) struct Callers {
    pub(super) waiting: smallvec::SmallVec<[Key; 4]>,
    pub(super) guards: smallvec::SmallVec<[(Key, Uid, Health); 1]>,
    /// For the properties: the keys whose reference the holder was told stands, with no bad news since. Empty where strangers delete.
    pub(super) unsuspected: smallvec::SmallVec<[Key; 4]>,
    /// Likewise: the reference that a stranger has left it without, and whether its cache has told it.
    pub(super) robbed: Option<(Uid, bool)>,
}

/// The first `usize` is a holder's or a collector's number.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Step {
    // Callers.
    Acquire(usize, Key), Cancel(usize, Key), DropGuard(usize, Key),
    // A holder, whose cache may skip some states of a reference; and a collector.
    CacheShows(usize, Key, usize), PauseEnds(usize, Key), CheckIsDue(usize), TurnComes(usize), Restart(usize),
    // Kubernetes, and people.
    PodDies(usize), OwnerTakesReference(usize, Key), FinalizeObject(Key), FinalizeReference(usize, Key),
    StrangerDeletesReference(usize, Key), StrangerDeletesObject(Key), CreateUser, DeleteUser,
    // Only in incidents and safeguards.
    Upstream(upstream::Step), Weakened(Actor),
}

/// A `fair` step is taken in the end, a `free` one need not be, and a `user` one is counted.
pub(super) fn steps(setup: &Setup, state: &State, steps: &mut Steps<Step>) {
    for (holder, callers) in state.callers.iter().enumerate() {
        let alive = !state.processes.is_dead(holder);
        if alive && setup.pods_die { steps.fault(Step::PodDies(holder)) }
        for key in 0..setup.keys {
            if alive { steps.user(Step::Acquire(holder, key)) }
            if callers.waiting.contains(&key) { steps.free(Step::Cancel(holder, key)) }
            if callers.hold(key) { steps.free(Step::DropGuard(holder, key)) }
            let Some(reference) = state.reference(holder, key) else { continue };
            if !alive { steps.fair(Step::OwnerTakesReference(holder, key)) }
            if setup.references_deleted { steps.fault(Step::StrangerDeletesReference(holder, key)) }
            if reference.deleting { steps.fair(Step::FinalizeReference(holder, key)) }
        }
    }
    for (&key, object) in state.objects.objects() {
        if setup.objects_deleted { steps.fault(Step::StrangerDeletesObject(key)) }
        if object.deleting { steps.fair(Step::FinalizeObject(key)) }
    }
    if setup.has_user && state.user.is_none() { steps.user(Step::CreateUser) }
    if state.user.is_some() { steps.free(Step::DeleteUser) }
    for (holder, it) in state.processes.holders.iter().enumerate() {
        it.cache.offer(steps, |&(_, key), skipped| Step::CacheShows(holder, key, skipped));
        for &key in &it.paused { steps.fair(Step::PauseEnds(holder, key)) }
        let has_timer = setup.strangers_delete() && state.callers[holder].want_any();
        if has_timer && it.checked != Some(NOW) { steps.fair(Step::CheckIsDue(holder)) }
    }
    for (collector, it) in state.processes.collectors.iter().enumerate() {
        if it.may_restart { steps.free(Step::Restart(collector)) }
        if it.waits_since.is_some() { steps.fair(Step::TurnComes(collector)) }
    }
}

/// Those of a check. It also prints whether answers come at once, and any bound on a cache's lag.
pub(super) fn assumptions(setup: &Setup) -> Vec<String> {
    let (ours, strangers) = (setup.has_our_holders(), setup.strangers_delete());
    let fixed = [
        (ours && !setup.shared_name, "One live process uses a holder's name"),
        (ours && !setup.references_deleted, "Nobody else deletes a live holder's references"),
        (!setup.objects_deleted, "Only collectors delete objects"),
        (!setup.finalizers, "Nothing has a finalizer"),
        (ours && !setup.pods_die, "A holder that crashes comes back"),
        (setup.pods_die, "A dead holder's references go with its Pod"),
        (ours, "An acquire that fails for good is the same as one that is cancelled"),
        (ours && !strangers, "A holder's timer does not fire; a second acquire does the same"),
        (ours && strangers && setup.delays.is_some(), "A holder checks once a tick, and its requests and pauses end within that tick"),
        (ours && !setup.orders_versions(), "A deleted reference's version has no order, as on an aggregated server"),
        (ours && setup.orders_versions(), "The references' versions are ordered, as on kube-apiserver"),
        (setup.operator.is_none(), "A list shows one moment, however many pages it has"),
        (setup.operator.is_none() && !setup.rate_limited, "A delete's turn comes at once, though it may then take any time"),
        (setup.rate_limited, "A tick is longer than a view stays fresh: the time of its lists, or 100 ms"),
    ];
    let clocks = format!("In ticks, a mark is old once its age exceeds {}, and clocks differ by {}", setup.timeout, setup.skew);
    let delays = setup.delays.map(|it| format!(
        "In ticks, a mark lands within {}, any agent's cache lags by at most {}, and its reference is written within {}",
        it.mark, it.cache, it.publish));
    fixed.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()).chain([clocks]).chain(delays).collect()
}

#[derive(Clone, Copy)]
pub(super) enum Event<'a> {
    HolderGrants(usize, &'a Uid), HolderSends(usize, Key, &'a Request),
    CollectorSends(Change, Key), CollectorReports(Key, &'a Uid, Outcome), CollectorCleansUp(&'a Uid),
    /// A collector's write lands on this object; and it hears of one write, and reports on so many objects.
    WriteLands(Change, &'a Stored<Object>), WriteEnds(usize),
}

/// Nothing protects an object from a person, and only time protects it from the loss of a reference.
/// A careful holder clears the mark of what it uses.
fn is_protected(setup: &Setup) -> bool {
    let in_time = !setup.references_deleted || setup.delays.is_some();
    setup.has_careful_holders() && !setup.objects_deleted && in_time
}

/// Each is promised `when` the setup allows. One `collects` unless it is a dry run or no source is served. An obstructed object cannot be
/// decoded, or refuses every write.
pub(super) const RULES: [Rule; 17] = [
    Rule::new("in use means present", "While a holder has a guard, the object exists with the UID that the guard names",
        Always(|_, state| state.guards().all(|(_, _, uid, _)| state.has(uid))))
        .when(|setup| is_protected(setup) && setup.collects()),
    Rule::new("no leak", "An object that nobody wants any more is in the end gone, and stays gone; so are its references",
        InTheEnd(|setup, state| (0..setup.keys).filter(|key| !setup.is_obstructed(*key)).all(|key| {
            let wanted = state.callers.iter().any(|it| it.want(key)) || state.user.is_some();
            (wanted || state.objects.get(&key).is_none())
                && state.callers.iter().enumerate().all(|(holder, it)| it.want(key) || state.reference(holder, key).is_none())
        })))
        .when(Setup::collects),
    Rule::new("one per key", "Holders of one key share one object",
        Always(|_, state| state.guards().all(|(_, key, uid, _)| state.guards().all(|other| other.1 != key || other.2 == uid))))
        .when(is_protected),
    Rule::new("acquire finishes", "Once faults stop, a waiting acquire returns",
        InTheEnd(|_, state| state.callers.iter().all(|it| it.waiting.is_empty())))
        .when(|setup| setup.has_careful_holders() && !setup.refuses_references()),
    Rule::new("held means restored", "A held object or its reference, if someone deletes it, is made again",
        InTheEnd(|_, state| state.guards().all(|(holder, key, ..)| state.objects.get(&key).is_some() && state.reference(holder, key).is_some())))
        .when(|setup| setup.strangers_delete() && !setup.refuses_references()),
    Rule::new("guards learn", "A guard comes to know that its UID is gone, or that its reference cannot be written again",
        InTheEnd(|setup, state| state.guards().all(|(holder, key, uid, health)| match health {
            Health::Confirmed => state.has(uid) && state.reference(holder, key).is_some(),
            Health::InDoubt => setup.refuses_references(),
            lost => lost == Health::Lost && !state.has(uid),
        })))
        .when(Setup::strangers_delete),
    Rule::new("new guards are sound", "A guard is handed out only for an object that exists, and never while its reference is known to be gone",
        AtEach(|_, state, event| match event {
            Event::HolderGrants(holder, uid) => state.has(uid) && !matches!(state.callers[holder].robbed, Some((_, true))),
            _ => true,
        }))
        .when(Setup::strangers_delete),
    Rule::new("a user keeps its object", "An object that was acquired for a user, whose kind is a source, stays for as long as the user does",
        Always(|_, state| state.user.iter().flatten().all(|uid| state.has(uid))))
        .when(|setup| setup.has_user),
    Rule::new("in use means unmarked", "An object that stays in use is in the end unmarked",
        InTheEnd(|_, state| !state.guards().any(|(_, key, ..)| state.is_marked(key))))
        .when(|setup| setup.has_our_holders() && setup.collects() && !setup.refuses_references()),
    Rule::new("holders forget", "A holder whose callers want nothing in the end sends nothing and remembers nothing",
        InTheEnd(|_, state| (state.callers.iter().zip(&state.processes.holders))
            .all(|(callers, holder)| callers.want_any() || holder.machine == Default::default())))
        .when(Setup::has_our_holders),
    Rule::new("fresh view", "However long a delete waits for its turn, it is not sent if a reference has named its object since before that moment",
        AtEach(|_, state, event| match event {
            Event::CollectorSends(Change::Delete, key) => state.naming(key).all(|reference| reference.born == Some(NOW)),
            _ => true,
        }))
        .when(|setup| setup.rate_limited),
    Rule::new("full grace", "What is deleted is older than the timeout, and so is its mark",
        AtEach(|setup, _, event| {
            let Event::WriteLands(Change::Delete, Stored { body, .. }) = event else { return true };
            let is_old = |time| NOW.since(time) > TICK * setup.timeout.into();
            matches!(body.mark, Mark::At(at) if is_old(at)) && body.born.is_some_and(is_old)
        }))
        .when(|setup| setup.keeps_history),
    Rule::new("clean-up follows the delete", "A clean-up runs only for an object that is deleted",
        AtEach(|_, state, event| !matches!(event, Event::CollectorCleansUp(uid) if state.has(uid))))
        .when(|setup| setup.keeps_history),
    Rule::new("no clean-up is lost", "A collector that lives on cleans up after each of its deletes",
        InTheEnd(|_, state| state.processes.deletes_without_clean_up().all(|landed| !landed)))
        .when(|setup| setup.keeps_history && setup.faults > 0),
    Rule::new("true reports", "Each write gets one outcome, and what is reported as deleted is deleted",
        AtEach(|setup, state, event| match event {
            Event::WriteEnds(reports) => reports == 1,
            Event::CollectorReports(_, uid, Outcome::Deleted | Outcome::Gone | Outcome::Kept(Reason::Deleting)) => !state.has(uid),
            Event::CollectorReports(_, _, Outcome::WouldDelete | Outcome::Kept(Reason::WouldMark)) => setup.dry_run,
            Event::CollectorReports(key, _, Outcome::Kept(Reason::Undecodable)) => setup.obstacle == Some(Obstacle::ObjectUndecodable) && key == 0,
            _ => true,
        }))
        .when(|setup| !setup.is_all_cilium()),
    Rule::new("a dry run writes nothing", "A collector sends no write in a dry run, nor if none of its sources is served",
        AtEach(|_, _, event| !matches!(event, Event::CollectorSends(..))))
        .when(|setup| !setup.collects()),
    Rule::new("no needless request", "Nobody rewrites a good mark or a reference that it has no cause to doubt, or acts for a caller who has left",
        AtEach(|setup, State { callers, .. }, event| match event {
            Event::WriteLands(_, object) if object.deleting => false,
            Event::WriteLands(Change::Mark, object) => setup.skew > 0 || !matches!(object.body.mark, Mark::At(_)),
            Event::WriteLands(Change::Unmark, object) => object.body.mark != Mark::None,
            Event::HolderSends(holder, key, Request::DeleteReference(_)) => !callers[holder].want(key),
            Event::HolderSends(holder, key, Request::CreateReference | Request::RenewReference) if callers[holder].unsuspected.contains(&key) => false,
            Event::HolderSends(holder, key, _) => callers[holder].want(key),
            _ => true,
        }))
        .when(|setup| setup.operator.is_none() && setup.unserved < setup.sources),
];

impl State {
    /// Whether an object with this UID exists, and has not been deleted.
    pub(super) fn has(&self, uid: &Uid) -> bool { self.objects.objects().values().any(|it| it.uid == *uid && !it.deleting) }
    pub(super) fn is_marked(&self, key: Key) -> bool { self.objects.get(&key).is_some_and(|it| it.body.mark != Mark::None) }
    pub(super) fn reference(&self, holder: usize, key: Key) -> Option<&Stored<Reference>> { self.references.get(&(holder as u8, key)) }

    pub(super) fn naming(&self, key: Key) -> impl Iterator<Item = &Reference> {
        self.references.objects().values().map(|it| &it.body).filter(move |it| it.names == Some(key))
    }

    /// Every guard, with its holder's number first.
    pub(super) fn guards(&self) -> impl Iterator<Item = (usize, Key, &Uid, Health)> {
        self.callers.iter().enumerate().flat_map(|(holder, it)| it.guards.iter().map(move |(key, uid, health)| (holder, *key, uid, *health)))
    }
}

impl Callers {
    pub(super) fn hold(&self, key: Key) -> bool { self.guards.iter().any(|guard| guard.0 == key) }
    pub(super) fn want(&self, key: Key) -> bool { self.hold(key) || self.waiting.contains(&key) }
    pub(super) fn want_any(&self) -> bool { !self.guards.is_empty() || !self.waiting.is_empty() }
}
