//! Five ways in which Crossplane's algorithm fails, and three in which our first release does. Each
//! world has only its own trigger, and a provider with tags.

use super::TAGS;
use crate::create::spec::{Act, CONVERGES, KEPT, NEVER_TWO, ONE_HOLDER, Place};
use crate::create::upstream::crossplane::Crossplane::{
    PendingOnly, Today, TodayWithDistinctTimes, V018,
};
use crate::create::upstream::first_release::FirstRelease::Everyone;
use crate::create::world::{Rule, Seam, Setting};
use crate::{Check, Fault};

#[rustfmt::skip]
pub fn checks() -> Vec<Check> {
    let calm = || Setting::of(TAGS).cache_lag(0).no_lag();
    let incident = |name: &str, world: Setting, algorithm: &'static dyn Seam, breaks: Rule, trigger_off: Setting| {
        Check::incident(format!("create/{name}"), world.clone().running(algorithm), breaks.name)
            .control("with its trigger off", trigger_off)
            .control("with our machine", world)
    };
    let rejected_then_crashed = calm().faults(2, &[Fault::Rejection, Fault::Crash]);
    // With no budget, nobody acts.
    let ours = |name, budget, acts, breaks| {
        let world = |budget| calm().swept().people(budget, acts);
        incident(name, world(budget), &Everyone, breaks, world(0).running(&Everyone))
    };
    vec![
        incident("stale-cache", calm().cache_lag(1), &V018, NEVER_TWO, calm().running(&V018))
            .about("provider-aws 0.18 reads a cache that lacks the external name it has just written.")
            .prevented_by("A write of the intent before Create, conditional on the version that was read."),
        incident("lagging-describe", Setting::of(TAGS).cache_lag(0), &PendingOnly, NEVER_TWO, calm().running(&PendingOnly))
            .about("With the conditional write alone, EC2 does not yet show the table that it has just made.")
            .prevented_by("A grace period, in which \"not found\" is not believed."),
        incident("lost-reply", calm().faults(1, &[Fault::LostReply]), &Today, NEVER_TWO, calm().running(&Today))
            .about("Crossplane records any error from Create as a failure, even a lost reply.")
            .prevented_by("An unknown outcome keeps its attempt open, and the resource is found by its token, name or tags."),
        incident("same-second", rejected_then_crashed.clone(), &Today, NEVER_TWO, rejected_then_crashed.running(&TodayWithDistinctTimes))
            .about("Crossplane orders its annotations by whole seconds. A failure and the next intent share one, and then it crashes.")
            .prevented_by("Attempts are numbered, and never ordered by their timestamps."),
        incident("crash-halts", calm().faults(1, &[Fault::Crash]), &Today, CONVERGES, calm().running(&Today))
            .about("After a crash that follows the intent, Crossplane waits for a person, though the provider has tags.")
            .prevented_by("The open attempt's resource is looked up by its tags, and adopted or sent again."),
        ours("replaced", 1, &[Act::Replace], KEPT)
            .about("In release 7f83499, a PUT drops the record, a second resource is made, and the sweep deletes the first.")
            .prevented_by("An object with no record first looks for its resource, and the sweep deletes only what was never ready."),
        ours("swept-before-restore", 2, &[Act::ForceOut, Act::Restore], KEPT)
            .about("In release 7f83499, the sweep of a rebuilt cluster runs before the objects are restored.")
            .prevented_by("The sweep deletes only what still has the pending tag, and reports the rest."),
        ours("taken-twice", 1, &[Act::Twin(Place::Second)], ONE_HOLDER)
            .about("In release 7f83499, a second object takes over the resource of a live one.")
            .prevented_by("An object lists the others consistently before it takes a resource over."),
    ]
}
