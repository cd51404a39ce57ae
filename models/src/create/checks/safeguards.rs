//! Each safeguard and each assumption, taken away. The same world with it must be sound.

use tenure::create::{Abilities, OnMissing};

use super::{AS_ASKED, NAME, TAGS, TOKEN, chosen};
use crate::Check;
use crate::Fault::{Crash, LostReply, Rejection, Resend, Timeout};
use crate::create::spec::Act::*;
use crate::create::spec::*;
use crate::create::weaken::Weakness::{self, *};
use crate::create::world::{Birth, Rule, Setting, Start, Untag};

pub fn checks() -> impl Iterator<Item = Check> {
    [creating(), deleting(), sweeping(), living(), assumptions()]
        .into_iter()
        .flatten()
}

/// A provider with fresh caches, so that a story has only the trouble that it needs.
fn plain(abilities: Abilities) -> Setting {
    Setting::of(abilities).cache_lag(0)
}

fn check(name: &str, sound: Setting, weak: Setting, breaks: Rule, words: [&str; 2]) -> Check {
    Check::safeguard(format!("create/{name}"), weak, breaks.name)
        .about(words[0])
        .prevented_by(words[1])
        .control("with nothing taken away", sound)
}

fn weaken(
    name: &str,
    sound: Setting,
    weakness: &'static Weakness,
    breaks: Rule,
    words: [&str; 2],
) -> Check {
    check(name, sound.clone(), sound.running(weakness), breaks, words)
}

fn waive(name: &str, sound: Setting, assumption: Assume, breaks: Rule, words: [&str; 2]) -> Check {
    check(
        name,
        sound.clone(),
        sound.without(assumption),
        breaks,
        words,
    )
}

#[rustfmt::skip]
fn creating() -> Vec<Check> {
    vec![
        weaken("unconditional-intent", plain(TAGS).cache_lag(2), &UnconditionalIntent, NEVER_TWO, [
            "The intent is written whatever the object's version.",
            "The intent is conditional on the version that was read, so a stale replica never sends.",
        ]),
        weaken("no-grace", plain(TAGS), &NoGrace, NEVER_TWO, [
            "\"Not found\" is believed at once.",
            "\"Not found\" is believed only from a read that began after the grace period.",
        ]),
        weaken("grace-not-restarted", plain(TAGS).faults(2, &[Timeout]), &GraceNotRestarted, NEVER_TWO, [
            "A replay keeps the time of the first send.",
            "The write before every send restarts the grace period.",
        ]),
        weaken("unknown-as-rejected", plain(TOKEN).faults(1, &[LostReply]), &UnknownAsRejected, NEVER_TWO, [
            "An unknown outcome counts as a rejection.",
            "An unknown outcome keeps its attempt open, so the token stays the same.",
        ]),
        weaken("uncounted-sends", plain(TOKEN).faults(2, &[LostReply, Rejection]), &UncountedSends, NEVER_TWO, [
            "The rejection of a replay closes the attempt.",
            "Sends are counted, and one rejection closes an attempt only if that was its sole send.",
        ]),
        weaken("reply-forgotten", plain(Abilities::NONE).faults(1, &[Rejection]), &ReplyForgotten, CONVERGES, [
            "Create's answer is dropped if the write that records it fails.",
            "A replica holds the answer from one reconcile to the next, until it is recorded.",
        ]),
        weaken("thawed-params", plain(TOKEN).faults(1, &[LostReply]).people(1, &[Edit]), &ThawedParams, NEVER_TWO, [
            "A replay sends the object's current parameters with the old token.",
            "An attempt's parameters are frozen in its record.",
        ]),
        weaken("token-without-uid", plain(TOKEN).halting().people(2, &[Delete, Reuse]), &TokenWithoutUid, CONVERGES, [
            "The token derives from the object's name, and not from its UID.",
            "The token derives from the cluster, the UID and the attempt.",
        ]),
        weaken("ignores-uid", plain(TAGS).no_lag().halting().racing().people(2, &[Delete, Reuse]), &IgnoresUid, CONVERGES, [
            "A late reply is recorded on whatever object has the name.",
            "A reply belongs to one UID, and every write is conditional on it.",
        ]),
        weaken("no-second-look", plain(TAGS).no_lag().racing().people(1, &[Remove]), &NoSecondLook, NEVER_TWO, [
            "A missing resource is recreated without a look for others of its attempt.",
            "Before it recreates or finalizes, a reconcile lists the attempt's tags and deletes what lost.",
        ]),
        weaken("unconditional-winner", unbounded().no_lag().racing(), &UnconditionalWinner, RECORDED, [
            "A resource is recorded whatever the object's version.",
            "One winner is committed by a conditional write, and no other can replace it.",
        ]),
        weaken("adopts-any-attempt", plain(TAGS).swept().no_lag().faults(3, &[Resend, Rejection, Crash]), &AdoptsAnyAttempt, RECORDED, [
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
        weaken("no-finalizer", deleted(), &NoFinalizer, GONE, [
            "The intent is recorded without the finalizer.",
            "The finalizer is added by the very write that records the first intent.",
        ]),
        weaken("trusts-accepted-delete", deleted(), &TrustsAcceptedDelete, GONE, [
            "The finalizer is removed once the provider accepts the delete.",
            "The finalizer goes only when a read that began after the grace period finds nothing.",
        ]),
        weaken("trusts-delete-not-found", deleted(), &TrustsDeleteNotFound, GONE, [
            "The finalizer is removed once the delete answers \"not found\".",
            "Delete's own \"not found\" is a lagging read, and decides nothing.",
        ]),
        weaken("unsettled-attempt", deleted().faults(1, &[LostReply]), &UnsettledAttempt, GONE, [
            "A deleted object with no recorded resource is finalized at once.",
            "An open attempt is settled before the finalizer goes.",
        ]),
        weaken("unconditional-release", plain(TAGS).no_lag().racing().people(2, &[Delete, Reuse]), &UnconditionalRelease, GONE, [
            "The finalizer is removed from whatever object has the name.",
            "Every write is conditional on the UID and the version that its decision rests on.",
        ]),
        weaken("uncommitted-delete", orphaned(), &UncommittedDelete, RETAINED, [
            "A resource is deleted on the word of a cache.",
            "The decision to delete is committed by a conditional write before Delete is sent.",
        ]),
        waive("late-orphan", orphaned(), Assume::OrphanFirst, RETAINED, [
            "The policy becomes orphan after the delete was committed.",
            "Nothing can: set the policy before deleting the object.",
        ]),
    ]
}

#[rustfmt::skip]
fn sweeping() -> Vec<Check> {
    let orphaned = || plain(TAGS).swept().people(2, &[Delete, Orphan]);
    vec![
        weaken("no-untag", orphaned(), &NoUntag, RETAINED, [
            "A retained resource keeps its tags.",
            "A retained resource is untagged before the finalizer goes.",
        ]),
        waive("stripped-orphan", orphaned().people(3, &[Delete, Orphan, Strip]), Assume::Orphan, RETAINED, [
            "A person removes the finalizer of an orphaning object, whose resource was never ready.",
            "Nothing can: leave the finalizer, or remove the resource's tags first.",
        ]),
        weaken("sweep-does-not-wait", orphaned().with(|it| it.deletes_unowned = true), &SweepDoesNotWait, RETAINED, [
            "A sweep that is to delete unowned resources rereads the tags at once.",
            "The sweep waits out the lag of reads first.",
        ]),
        weaken("sweep-does-not-reread", orphaned(), &SweepDoesNotReread, RETAINED, [
            "A sweep that finds no owner trusts the tags in its listing.",
            "The sweep rereads the tags before it deletes.",
        ]),
        weaken("sweep-reads-cache", plain(TAGS).swept().no_lag().cache_lag(3).people(2, &[Delete, Reuse]), &SweepReadsCache, RECORDED, [
            "The sweep's view of the owner is older than its listing.",
            "The sweep lists first, and then reads the owner consistently.",
        ]),
        weaken("sweep-ignores-open-attempt", plain(TAGS).swept(), &SweepIgnoresOpenAttempt, RECORDED, [
            "The sweep deletes whatever is not recorded.",
            "The sweep deletes only what can never be adopted.",
        ]),
        weaken("sweeps-every-cluster", plain(TAGS).swept().with(|it| it.start = Start::InStaging), &SweepsEveryCluster, RECORDED, [
            "The sweep takes another cluster's resource for its own.",
            "Tags carry the cluster and the kind, and the sweep touches only its own.",
        ]),
    ]
}

#[rustfmt::skip]
fn living() -> Vec<Check> {
    let lost = || plain(TAGS).swept().halting().people(1, &[ForceOut]);
    let replaced = |abilities| plain(abilities).people(1, &[Replace]);
    let rejected = |abilities| replaced(abilities).faults(1, &[Rejection]);
    let squatted = || chosen().cache_lag(0).halting().people(3, &[Delete, Remove, Squat]);
    let waived = lost().with(|it| it.untag = Untag::Refused).people(2, &[ForceOut, Grant]);
    vec![
        weaken("no-handover", lost(), &NoHandover, KEPT, [
            "A resource is reported ready with its pending tag still on.",
            "A resource is ready only once a read shows that the pending tag is gone.",
        ]),
        weaken("sweep-does-not-doom", lost().without(Assume::Lag), &SweepDoesNotDoom, KEPT, [
            "The sweep believes a read that shows the pending tag.",
            "The sweep removes the attempt tag, and deletes only if a read shows that it went first.",
        ]),
        check("deletes-unowned", lost(), lost().with(|it| it.deletes_unowned = true), KEPT, [
            "The operator has asked the sweep to delete unowned resources.",
            "Leaving that off, which is the default.",
        ]),
        check("no-report", lost(), lost().with(|it| it.sweep = false), NO_SILENT_LEAK, [
            "An object is lost, and no sweep runs.",
            "The sweep, which reports every resource that no object records.",
        ]),
        waive("untag-granted-soon", waived, Assume::Untag, KEPT, [
            "A resource becomes ready with its pending tag on, its object is lost, and removing tags begins to work.",
            "The pending tag is believed for two days at most, and every reconcile tries to remove it.",
        ]),
        weaken("no-search", replaced(TAGS), &NoSearch, GOES_ON, [
            "An object with no record is taken for a new one.",
            "An object with no record first looks for a resource that was made for its UID.",
        ]),
        weaken("send-forgotten", replaced(TAGS), &SendForgotten, NEVER_TWO, [
            "A replica forgets that it has just sent a create for this object.",
            "A replica waits for its own send to show, before it takes a replaced object for a new one.",
        ]),
        waive("replaced-early", replaced(TAGS).faults(1, &[Crash]), Assume::Replace, NEVER_TWO, [
            "An object is replaced before its resource shows, and the replica that sent it crashes.",
            "Nothing can: such an object looks just like a new one. A resource that was ready is kept and reported.",
        ]),
        check("replaced-with-token", rejected(TAGS), rejected(TOKEN), GOES_ON, [
            "An object is replaced after a rejection, and the provider has only a token.",
            "A provider with tags or a name.",
        ]),
        weaken("no-census", plain(TAGS).people(1, &[Copy(Place::Second)]), &NoCensus, ONE_HOLDER, [
            "A record with another UID is resumed without a look at the other objects.",
            "An object lists the others consistently before it takes a resource over.",
        ]),
        weaken("ignores-scope", plain(TAGS).people(1, &[Twin(Place::Staging)]), &IgnoresScope, ONE_HOLDER, [
            "A resource with another cluster's tags is taken over.",
            "An object stops at the tags or the record of another scope.",
        ]),
        weaken("ignores-operation", plain(TOKEN).with(|it| it.birth = Birth::Operation).people(1, &[Delete]), &IgnoresOperation, GONE, [
            "\"Not found\" is believed while the operation that makes the resource still runs.",
            "The operation is recorded, and polled until it ends.",
        ]),
        weaken("ignores-dependent", plain(TAGS).with(|it| it.needed = true).people(1, &[Delete]), &IgnoresDependent, AS_ASKED, [
            "A resource is deleted while another slot's resource needs it.",
            "A slot waits until the finalizers of those that need it have gone.",
        ]),
        weaken("trusts-chosen-name", squatted(), &TrustsChosenName, RETAINED, [
            "Whatever has the chosen name is deleted with the object.",
            "A resource with a chosen name is deleted only after a read shows our tags on it.",
        ]),
        waive("name-taken-in-a-delete", squatted(), Assume::Name, RETAINED, [
            "A stranger takes the chosen name between our read and our delete.",
            "A provider whose delete checks the tags, or a prefix in place of a chosen name.",
        ]),
        check("misleading-refusals", plain(TOKEN).faults(3, &[LostReply, Rejection]), plain(TOKEN).faults(4, &[LostReply, Rejection]), NEVER_TWO, [
            "A token has a resource, and the provider refuses its replay three times in a row.",
            "A provider that reports passing trouble as unknown or with a time to retry, or halting when a resource is missing.",
        ]),
    ]
}

fn unbounded() -> Setting {
    plain(TAGS).swept().without(Assume::Delay).halting()
}

#[rustfmt::skip]
fn assumptions() -> Vec<Check> {
    const D: &str = "A grace period that covers D + L: a send's delay and the lag of reads together.";
    const L: &str = "A grace period that covers L, the lag of reads.";
    let late = |name, sound: Setting, breaks, about| check(name, sound.clone(), sound.without(Assume::Delay), breaks, [about, D]);
    let lagging = |name, sound: Setting, breaks, about| check(name, sound.clone(), sound.without(Assume::Lag), breaks, [about, L]);
    let deleted = |abilities| plain(abilities).people(1, &[Delete]);
    let timing_out = |setting: Setting| setting.faults(1, &[Timeout]);
    // The budget is for two reads that lag, a grace period apart.
    let misled = |setting: Setting| setting.faults(2, &[]);
    let mut unswept = timing_out(unbounded());
    unswept.sweep = false;
    let retrying = plain(TOKEN).faults(2, &[Resend, Rejection]);
    let crashing = plain(Abilities::NONE).faults(1, &[Crash]);
    vec![
        waive("token-forgotten", timing_out(deleted(TOKEN).without(Assume::Delay)), Assume::Token, GONE, [
            "The provider forgets a token when its resource is deleted.",
            "A provider that remembers it. The contract test checks that.",
        ]),
        late("token-late-send", timing_out(deleted(TOKEN.with_tags())), GONE,
            "With a token and tags, a send lands after the grace period."),
        lagging("token-long-lag", deleted(TOKEN).halting(), GONE,
            "With a token, reads lag past the grace period while the object is deleted."),
        lagging("token-long-lag-recreate", misled(plain(TOKEN)), NEVER_TWO,
            "With a token, reads lag past the grace period, and a missing resource is recreated."),
        late("name-late-send", timing_out(deleted(NAME)), GONE,
            "With a name, a send lands after the grace period."),
        lagging("name-long-lag", misled(plain(NAME)), NEVER_TWO,
            "With a name, reads lag past the grace period."),
        late("tags-late-send", timing_out(plain(TAGS)), NEVER_TWO,
            "With tags, a send lands after the grace period."),
        lagging("tags-long-lag", plain(TAGS).halting().faults(1, &[LostReply]), NEVER_TWO,
            "With tags, reads lag past the grace period."),
        lagging("replace-long-lag", plain(TAGS).halting().people(1, &[Replace]), GOES_ON,
            "An object is replaced, and reads hide its resource for longer than the grace period."),
        check("unbounded-no-sweep", timing_out(unbounded()), unswept, NO_LEAK, [
            "With no bound on time, no sweep runs.",
            "The sweep, which deletes the resource that lost.",
        ]),
        waive("hidden-while-deleted", deleted(TAGS).swept().halting().without(Assume::Lag).without(Assume::Delay), Assume::Found, NO_LEAK, [
            "With no bound on time, reads hide a resource that has lost its pending tag until its object has gone.",
            "A grace period that covers L. Otherwise the sweep reports the resource, since it may hold data.",
        ]),
        check("unbounded-recreate", unbounded().without(Assume::Lag), unbounded().without(Assume::Lag).with(|it| it.on_missing = OnMissing::Recreate).faults(3, &[]), RECORDED, [
            "With no bound on time, a resource that seems to be missing is recreated.",
            "Halting when a recorded resource is missing, which is the default.",
        ]),
        lagging("neither-long-lag", misled(plain(Abilities::NONE)), NEVER_TWO,
            "With a provider that offers nothing, reads lag past the grace period."),
        waive("neither-no-person", crashing, Assume::Person, CONVERGES, [
            "With a provider that offers nothing, nobody answers the halt.",
            "A person who does what the condition says, or a provider with a token, a name or tags.",
        ]),
        check("client-retries", retrying.clone().with(|it| it.all_errors_unknown = true), retrying, NEVER_TWO, [
            "The provider's client resends on its own, and its last rejection is believed.",
            "Turning the client's retries off, or reporting every error of Create as unknown.",
        ]),
    ]
}
