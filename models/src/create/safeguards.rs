//! Each safeguard and each assumption, taken away. The same world with it must be sound.

use tenure::create::{Abilities, OnMissing};

use super::object::Act::{Delete, Edit, Orphan, Remove, Reuse, Strip};
use super::properties::{CONVERGES, GONE, NEVER_TWO, NO_LEAK, RECORDED, RETAINED};
use super::setting::Setting;
use super::weakness::Weakness::{self, *};
use super::{NAME, TAGS, TOKEN};
use crate::Check;
use crate::Fault::{Crash, LostReply, Rejection, Resend, Timeout};

pub(super) fn checks() -> Vec<Check> {
    [creating(), deleting(), sweeping(), assumptions()]
        .into_iter()
        .flatten()
        .collect()
}

/// A provider with fresh caches, so that a story has only the trouble that it needs.
fn plain(abilities: Abilities) -> Setting {
    Setting::of(abilities).cache_lag(0)
}

fn check(
    name: &str,
    sound: Setting,
    weak: Setting,
    breaks: &'static str,
    words: [&str; 2],
) -> Check {
    Check::safeguard(format!("create/{name}"), weak, breaks)
        .about(words[0])
        .prevented_by(words[1])
        .control("with nothing taken away", sound)
}

fn weaken(
    name: &str,
    sound: Setting,
    weakness: Weakness,
    breaks: &'static str,
    words: [&str; 2],
) -> Check {
    check(name, sound.clone(), sound.weakened(weakness), breaks, words)
}

#[rustfmt::skip]
fn creating() -> Vec<Check> {
    vec![
        weaken("unconditional-intent", plain(TAGS).cache_lag(2), UnconditionalIntent, NEVER_TWO, [
            "The intent is written whatever the object's version.",
            "The intent is conditional on the version that was read, so a stale replica never sends.",
        ]),
        weaken("no-grace", plain(TAGS), NoGrace, NEVER_TWO, [
            "\"Not found\" is believed at once.",
            "\"Not found\" is believed only from a read that began after the grace period.",
        ]),
        weaken("grace-not-restarted", plain(TAGS).faults(2, &[Timeout]), GraceNotRestarted, NEVER_TWO, [
            "A replay keeps the time of the first send.",
            "The write before every send restarts the grace period.",
        ]),
        weaken("unknown-as-rejected", plain(TOKEN).faults(1, &[LostReply]), UnknownAsRejected, NEVER_TWO, [
            "An unknown outcome counts as a rejection.",
            "An unknown outcome keeps its attempt open, so the token stays the same.",
        ]),
        weaken("uncounted-sends", plain(TOKEN).faults(2, &[LostReply, Rejection]), UncountedSends, NEVER_TWO, [
            "The rejection of a replay closes the attempt.",
            "Sends are counted, and a rejection closes an attempt only if that was its sole send.",
        ]),
        weaken("reply-forgotten", plain(Abilities::NONE).person().faults(1, &[Rejection]), ReplyForgotten, CONVERGES, [
            "Create's answer is dropped if the write that records it fails.",
            "A replica holds the answer from one reconcile to the next, until it is recorded.",
        ]),
        weaken("thawed-params", plain(TOKEN).faults(1, &[LostReply]).people(1, &[Edit]), ThawedParams, CONVERGES, [
            "A replay sends the object's current parameters with the old token.",
            "An attempt's parameters are frozen in its record.",
        ]),
        weaken("token-without-uid", plain(TOKEN).on_missing(OnMissing::Halt).people(2, &[Delete, Reuse]), TokenWithoutUid, CONVERGES, [
            "The token derives from the object's name, and not from its UID.",
            "The token derives from the cluster, the UID and the attempt.",
        ]),
        weaken("ignores-uid", plain(TAGS).no_lag().on_missing(OnMissing::Halt).replicas(2).people(2, &[Delete, Reuse]), IgnoresUid, CONVERGES, [
            "A late reply is recorded on whatever object has the name.",
            "A reply belongs to one UID, and every write is conditional on it.",
        ]),
        weaken("no-second-look", plain(TAGS).no_lag().replicas(2).people(1, &[Remove]), NoSecondLook, NEVER_TWO, [
            "A missing resource is recreated without a look for others of its attempt.",
            "Before it recreates or finalizes, a reconcile lists the attempt's tags and deletes what lost.",
        ]),
        weaken("unconditional-winner", unbounded().no_lag().replicas(2), UnconditionalWinner, RECORDED, [
            "A resource is recorded whatever the object's version.",
            "One winner is committed by a conditional write, and no other can replace it.",
        ]),
        weaken("adopts-any-attempt", plain(TAGS).sweep().no_lag().faults(3, &[Resend, Rejection, Crash]), AdoptsAnyAttempt, RECORDED, [
            "A resource is adopted by its owner's UID alone.",
            "Tags carry the attempt, and only the open attempt's resources can be adopted.",
        ]),
    ]
}

#[rustfmt::skip]
fn deleting() -> Vec<Check> {
    let deleted = || plain(TAGS).people(1, &[Delete]);
    let orphaned = || plain(TAGS).people(2, &[Delete, Orphan]);
    vec![
        weaken("no-finalizer", deleted(), NoFinalizer, GONE, [
            "The intent is recorded without the finalizer.",
            "The finalizer is added by the very write that records the first intent.",
        ]),
        weaken("trusts-accepted-delete", deleted(), TrustsAcceptedDelete, GONE, [
            "The finalizer is removed once the provider accepts the delete.",
            "The finalizer goes only when a read that began after the grace period finds nothing.",
        ]),
        weaken("trusts-delete-not-found", deleted(), TrustsDeleteNotFound, GONE, [
            "The finalizer is removed once the delete answers \"not found\".",
            "Delete's own \"not found\" is a lagging read, and decides nothing.",
        ]),
        weaken("unsettled-attempt", deleted().faults(1, &[LostReply]), UnsettledAttempt, GONE, [
            "A deleted object with no recorded resource is finalized at once.",
            "An open attempt is settled before the finalizer goes.",
        ]),
        weaken("unconditional-release", plain(TAGS).no_lag().replicas(2).people(2, &[Delete, Reuse]), UnconditionalRelease, GONE, [
            "The finalizer is removed from whatever object has the name.",
            "Every write is conditional on the UID and the version that its decision rests on.",
        ]),
        weaken("uncommitted-delete", orphaned(), UncommittedDelete, RETAINED, [
            "A resource is deleted on the word of a cache.",
            "The decision to delete is committed by a conditional write before Delete is sent.",
        ]),
        weaken("late-orphan", orphaned(), LateOrphan, RETAINED, [
            "The policy becomes orphan after the delete was committed.",
            "Nothing can: set the policy before deleting the object.",
        ]),
    ]
}

#[rustfmt::skip]
fn sweeping() -> Vec<Check> {
    let orphaned = || plain(TAGS).sweep().people(2, &[Delete, Orphan]);
    vec![
        weaken("no-untag", orphaned(), NoUntag, RETAINED, [
            "A retained resource keeps its tags.",
            "A retained resource is untagged before the finalizer goes.",
        ]),
        weaken("stripped-orphan", orphaned().people(3, &[Delete, Orphan, Strip]), StripsRetained, RETAINED, [
            "A person removes the finalizer of an orphaning object, before its resource is untagged.",
            "Nothing can: leave the finalizer, or remove the resource's tags first.",
        ]),
        weaken("sweep-does-not-wait", orphaned(), SweepDoesNotWait, RETAINED, [
            "A sweep that finds no owner rereads the tags at once.",
            "The sweep waits out the lag of reads first.",
        ]),
        weaken("sweep-does-not-reread", orphaned(), SweepDoesNotReread, RETAINED, [
            "A sweep that finds no owner trusts the tags in its listing.",
            "The sweep rereads the tags before it deletes.",
        ]),
        weaken("sweep-reads-cache", plain(TAGS).sweep().cache_lag(3), SweepReadsCache, RECORDED, [
            "The sweep's view of the owner is older than its listing.",
            "The sweep lists first, and then reads the owner consistently.",
        ]),
        weaken("sweep-ignores-open-attempt", plain(TAGS).sweep(), SweepIgnoresOpenAttempt, RECORDED, [
            "The sweep deletes whatever is not recorded.",
            "The sweep deletes only what can never be adopted.",
        ]),
        weaken("sweeps-every-cluster", orphaned(), SweepsEveryCluster, RETAINED, [
            "The sweep takes another cluster's resource for its own.",
            "Tags carry the cluster and the kind, and the sweep touches only its own.",
        ]),
    ]
}

fn unbounded() -> Setting {
    plain(TAGS).sweep().late_sends().on_missing(OnMissing::Halt)
}

#[rustfmt::skip]
fn assumptions() -> Vec<Check> {
    const D: &str = "A grace period that covers D + L: a send's delay and the lag of reads together.";
    const L: &str = "A grace period that covers L, the lag of reads.";
    let late = |name, sound: Setting, breaks, about| check(name, sound.clone(), sound.late_sends(), breaks, [about, D]);
    let lagging = |name, sound: Setting, breaks, about| check(name, sound.clone(), sound.long_lag(), breaks, [about, L]);
    let deleted = |abilities| plain(abilities).people(1, &[Delete]);
    let timing_out = |setting: Setting| setting.faults(1, &[Timeout]);
    // The budget is for one read that lags past the grace period.
    let misled = |setting: Setting| setting.faults(1, &[]);
    let mut unswept = timing_out(unbounded());
    unswept.sweep = false;
    let retrying = plain(TOKEN).faults(2, &[Resend, Rejection]);
    let crashing = plain(Abilities::NONE).faults(1, &[Crash]);
    vec![
        weaken("token-forgotten", timing_out(deleted(TOKEN).late_sends()), TokenForgotten, GONE, [
            "The provider forgets a token when its resource is deleted.",
            "A provider that remembers it. The contract test checks that.",
        ]),
        late("token-late-send", timing_out(deleted(TOKEN.with_tags())), GONE,
            "With a token and tags, a send lands after the grace period."),
        lagging("token-long-lag", deleted(TOKEN).on_missing(OnMissing::Halt), GONE,
            "With a token, reads lag past the grace period while the object is deleted."),
        lagging("token-long-lag-recreate", misled(plain(TOKEN)), NEVER_TWO,
            "With a token, reads lag past the grace period, and a missing resource is recreated."),
        late("name-late-send", timing_out(deleted(NAME)), GONE,
            "With a name, a send lands after the grace period."),
        lagging("name-long-lag", misled(plain(NAME)), NEVER_TWO,
            "With a name, reads lag past the grace period."),
        late("tags-late-send", timing_out(plain(TAGS)), NEVER_TWO,
            "With tags, a send lands after the grace period."),
        lagging("tags-long-lag", plain(TAGS).on_missing(OnMissing::Halt).faults(1, &[LostReply]), NEVER_TWO,
            "With tags, reads lag past the grace period."),
        check("unbounded-no-sweep", timing_out(unbounded()), unswept, NO_LEAK, [
            "With no bound on time, no sweep runs.",
            "The sweep, which deletes the resource that lost.",
        ]),
        check("unbounded-recreate", unbounded().long_lag(), misled(unbounded().long_lag().on_missing(OnMissing::Recreate)), RECORDED, [
            "With no bound on time, a resource that seems to be missing is recreated.",
            "Halting when a recorded resource is missing, which is the default.",
        ]),
        lagging("neither-long-lag", misled(plain(Abilities::NONE)), NEVER_TWO,
            "With a provider that offers nothing, reads lag past the grace period."),
        check("neither-no-person", crashing.clone().person(), crashing, CONVERGES, [
            "With a provider that offers nothing, nobody answers the halt.",
            "A person who does what the condition says, or a provider with a token, a name or tags.",
        ]),
        check("client-retries", retrying.clone().all_errors_unknown(), retrying, NEVER_TWO, [
            "The provider's client resends on its own, and its last rejection is believed.",
            "Turning the client's retries off, or reporting every error of Create as unknown.",
        ]),
    ]
}
