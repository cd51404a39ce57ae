//! Five ways in which Crossplane's algorithm fails. The first two were reported, and the others
//! are deduced from its source. Each world has only its own trigger, and a provider with tags.

use super::TAGS;
use super::crossplane::Release;
use super::properties::{CONVERGES, NEVER_TWO};
use super::setting::Setting;
use crate::{Check, Fault};

pub(super) fn checks() -> Vec<Check> {
    let calm = || Setting::of(TAGS).cache_lag(0).no_lag();
    let incident = |name: &str, world: Setting, release, breaks, trigger_off: Setting| {
        Check::incident(
            format!("create/{name}"),
            world.clone().running(release),
            breaks,
        )
        .control("with its trigger off", trigger_off)
        .control("with our machine", world)
    };
    let today = Release::Today;
    let rejected_then_crashed = calm().faults(2, &[Fault::Rejection, Fault::Crash]);
    vec![
        incident("stale-cache", calm().cache_lag(1), Release::V018, NEVER_TWO, calm().running(Release::V018))
            .about("provider-aws 0.18 reads a cache that lacks the external name it has just written.")
            .prevented_by("A write of the intent before Create, conditional on the version that was read."),
        incident("lagging-describe", Setting::of(TAGS).cache_lag(0), Release::PendingOnly, NEVER_TWO, calm().running(Release::PendingOnly))
            .about("With the conditional write alone, EC2 does not yet show the table that it has just made.")
            .prevented_by("A grace period, in which \"not found\" is not believed."),
        incident("lost-reply", calm().faults(1, &[Fault::LostReply]), today, NEVER_TWO, calm().running(today))
            .about("Crossplane records any error from Create as a failure, even a lost reply.")
            .prevented_by("An unknown outcome keeps its attempt open, and the resource is found by its token, name or tags."),
        incident("same-second", rejected_then_crashed.clone(), today, NEVER_TWO, rejected_then_crashed.running(Release::TodayWithDistinctTimes))
            .about("Crossplane orders its annotations by whole seconds. A failure and the next intent share one, and then it crashes.")
            .prevented_by("Attempts are numbered, and never ordered by their timestamps."),
        incident("crash-halts", calm().faults(1, &[Fault::Crash]), today, CONVERGES, calm().running(today))
            .about("After a crash that follows the intent, Crossplane waits for a person, though the provider has tags.")
            .prevented_by("The open attempt's resource is looked up by its tags, and adopted or sent again."),
    ]
}
