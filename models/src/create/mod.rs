//! Create with a grace period: one external resource for each object, and none left behind.
//!
//! # The story
//!
//! In crossplane-contrib/provider-aws#802, nameless route tables leaked and blocked their VPC's
//! deletion. One reconcile read a stale cache, saw no external name and created again. Another was
//! told by EC2 that a table it had just made did not exist. [`incidents`] replays both, and three
//! more ways in which the same algorithm fails.
//!
//! # The world
//!
//! Replicas run the production reconciler on one object, and the production sweep runs beside them.
//! A replica's cache may show an earlier version of the object. Any request may be slow, turned
//! away, unanswered, or land after its sender has crashed. The provider's reads lag and go back in
//! time, and a delete that it accepts takes effect later. People delete the object, reuse its name,
//! edit it, orphan it, and remove its resource from outside.
//!
//! # The properties
//!
//! They are in [`properties`], and speak of what really exists: never two, no leak, gone means
//! gone, never the recorded one, retained means kept, and converges.
//!
//! # The assumptions
//!
//! D bounds the time from a send's recorded intent to its landing, and L the lag of reads. Each
//! model below is one row of the table of promises, and [`safeguards`] shows what breaks without
//! each assumption.

mod cloud;
mod crossplane;
mod incidents;
mod object;
mod properties;
mod replica;
mod safeguards;
mod scenario;
mod servers;
mod setting;
mod state;
mod sweep;
mod weakness;
mod words;

use tenure::create::{Abilities, OnMissing};

use crate::{Check, Depth, Fault};
use object::Act::{
    self, Confirm, Delete, Edit, Observe, Orphan, Pause, Remove, Reuse, Strip, Unname,
};
use setting::{Lag, Setting};

const TOKEN: Abilities = Abilities::NONE.with_token();
const NAME: Abilities = Abilities::NONE.with_name();
const TAGS: Abilities = Abilities::NONE.with_tags();

pub(crate) fn checks(depth: Depth) -> Vec<Check> {
    let mut checks = models(depth == Depth::Deep);
    checks.extend(incidents::checks());
    checks.extend(safeguards::checks());
    checks
}

fn models(deep: bool) -> Vec<Check> {
    let more = u8::from(deep);
    let mut checks = Vec::new();
    let mut model = |name: &str, about: &str, setting: Setting| {
        checks.push(Check::model(format!("create/{name}"), setting).about(about));
    };

    let rows = [
        (
            "token",
            "The provider honours an idempotency token, and a send may land at any time.",
            Setting::of(TOKEN).late_sends(),
        ),
        (
            "name",
            "The caller picks the resource's name.",
            Setting::of(NAME),
        ),
        (
            "tags",
            "The provider tags at creation and lists by tag.",
            Setting::of(TAGS).sweep(),
        ),
        (
            "tags-unbounded",
            "Tags, with no bound on any delay: a duplicate is brief.",
            Setting::of(TAGS)
                .sweep()
                .late_sends()
                .long_lag()
                .on_missing(OnMissing::Halt)
                .cache_lag(0),
        ),
        (
            "neither",
            "The provider offers nothing, so an unknown outcome halts until a person has looked.",
            Setting::of(Abilities::NONE).late_sends().person(),
        ),
    ];
    // Two replicas with few faults, then one replica with more, beat one model that never ends.
    for (name, about, row) in rows {
        // With no bound on time, duplicates arise without any fault, and multiply the states.
        let fewer = u8::from(row.lag == Lag::Unbounded);
        let racing = row
            .clone()
            .replicas(2)
            .faults(1 + more - fewer, Fault::USUAL);
        model(name, about, racing.people(1, &[Delete]));
        let acts: &[Act] = match (row.abilities.token, row.lag) {
            (true, _) => &[Delete, Reuse, Remove, Orphan, Edit],
            (_, Lag::Unbounded) => &[Delete, Reuse, Remove],
            _ => &[Delete, Reuse, Remove, Orphan],
        };
        let mut alone = row.faults(2 + more - fewer, Fault::USUAL).people(2, acts);
        alone.split_grace = deep && alone.lag == Lag::Bounded;
        let about = format!("{about} One replica meets more faults, and more that people do.");
        model(&format!("{name}-alone"), &about, alone);
    }

    model(
        "token-and-tags",
        "The provider has both, as EC2 does for route tables, and answers may be slow.",
        (Setting::of(TOKEN.with_tags()).sweep().slow_answers())
            .faults(1 + more, Fault::USUAL)
            .people(2, &[Delete, Remove, Edit]),
    );
    model(
        "reused-name",
        "Two replicas race while the object is orphaned and deleted, or deleted and made again under a new UID.",
        (Setting::of(TAGS).sweep().replicas(2))
            .faults(more, Fault::USUAL)
            .people(2, &[Delete, Reuse, Orphan]),
    );
    model(
        "removed-from-outside",
        "Two replicas race while a person removes the resource at the provider.",
        (Setting::of(TAGS).sweep().replicas(2))
            .faults(more, Fault::USUAL)
            .people(1, &[Remove]),
    );
    model(
        "tags-unbounded-crashes",
        "With no bound on any delay, two replicas race and meet faults, and the object stays.",
        (Setting::of(TAGS)
            .sweep()
            .late_sends()
            .long_lag()
            .on_missing(OnMissing::Halt))
        .cache_lag(0)
        .replicas(2)
        .faults(1, Fault::USUAL),
    );
    model(
        "retrying-client",
        "Both clients resend on their own. The provider has a token, and counts every error as unknown.",
        (Setting::of(TOKEN).late_sends().all_errors_unknown())
            .faults(2 + more, &[Fault::Resend, Fault::Rejection, Fault::Crash])
            .people(1, &[Delete, Remove]),
    );
    model(
        "runbooks",
        "People pause, observe, strip the finalizer or the external name, and confirm that a missing resource is gone.",
        (Setting::of(TAGS).sweep().on_missing(OnMissing::Halt))
            .faults(1, &[Fault::Timeout])
            .people(
                2 + more,
                &[Delete, Remove, Confirm, Pause, Observe, Strip, Unname],
            ),
    );
    model(
        "import",
        "The object names a resource that exists already, to manage it or only to observe it.",
        (Setting::of(TAGS).sweep().import())
            .faults(1 + more, Fault::USUAL)
            .people(2, &[Delete, Remove, Observe]),
    );
    model(
        "restored",
        "The object comes back from a backup with a new UID, and names its resource.",
        (Setting::of(TAGS).sweep().restored())
            .faults(1 + more, Fault::USUAL)
            .people(1, &[Remove]),
    );
    model(
        "orphaned-then-reused",
        "The object is orphaned and deleted, and another takes its name while the sweep runs.",
        (Setting::of(TAGS).sweep())
            .faults(more, Fault::USUAL)
            .people(3, &[Orphan, Delete, Reuse]),
    );
    model(
        "retrying-client-tags",
        "A client that resends on its own hides a resource behind a rejection, and the sweep finds it.",
        (Setting::of(TAGS)
            .sweep()
            .late_sends()
            .long_lag()
            .on_missing(OnMissing::Halt))
        .cache_lag(0)
        .faults(2, &[Fault::Resend, Fault::Rejection]),
    );
    checks
}
