//! What must be true. The first six are the protocol's promises, and speak only of what really
//! exists. The last three hold the machine to what its user asked for, and to what it reports.

use tenure::backend::server::Stored;
use tenure::create::machine::reconcile::Outcome;
use tenure::create::machine::{Record, Sight, Stage};
use tenure::create::{OnMissing, Policy};

use super::cloud::{Id, Resource};
use super::object::{Act, Object};
use super::setting::{Lag, Setting};
use super::state::{Effect, Input, State};
use crate::{Actor, Property, World};

pub(super) const NEVER_TWO: &str = "never two";
pub(super) const NO_LEAK: &str = "no leak";
pub(super) const GONE: &str = "gone means gone";
pub(super) const RECORDED: &str = "never the recorded one";
pub(super) const RETAINED: &str = "retained means kept";
pub(super) const CONVERGES: &str = "converges";
const NO_WRITE: &str = "a settled object costs no write";
const AS_ASKED: &str = "nothing is done unasked";
pub(super) const TRUTHFUL: &str = "the reported state is true";

pub(super) const KEEPS: &str = "the sweep keeps a resource";

type W = World<Setting>;

pub(super) fn of(setting: &Setting) -> Vec<Property<Setting>> {
    let can = |act| setting.acts.contains(&act);
    let finalizes = can(Act::Delete);
    let any = |test: fn(&Resource) -> bool| move |w: &W| w.state.cloud.resources.iter().any(test);

    let never_two = Property::always(NEVER_TWO, |w: &W| !has_two(&w.state))
        .stating("An object has at most one live resource")
        .witness("a resource exists", any(Resource::exists));

    let mut no_leak = Property::settles(NO_LEAK, |w: &W| !has_unrecorded(&w.state))
        .stating("In the end every live resource is recorded on a live object, or was retained")
        .witness("a resource is not recorded for a while", |w: &W| {
            has_unrecorded(&w.state)
        });

    let mut gone = Property::always(GONE, |w: &W| !outlives_finalizer(&w.state))
        .stating("Once the finalizer is removed no resource exists or appears, unless retained");
    if finalizes {
        gone = gone.witness("an object goes after its resource", |w: &W| {
            w.state.object().is_none() && w.state.cloud.resources.iter().any(|it| it.deleted)
        });
    } else {
        gone = gone.witness("the finalizer guards a resource", |w: &W| {
            live(&w.state).next().is_some() && w.state.object().is_some_and(|o| o.body.finalizer)
        });
    }

    let mut recorded = Property::always(RECORDED, |w: &W| {
        let is_live = |it: &Resource| {
            w.state
                .object()
                .is_some_and(|o| o.uid == it.stamp.uid && !o.deleting)
        };
        !w.state
            .cloud
            .resources
            .iter()
            .any(|it| it.deleted && it.recorded && is_live(it))
    })
    .stating("No live object ever records a resource that clean-up deleted")
    .witness("a resource is recorded", any(|it| it.recorded));
    if setting.sweep {
        recorded = recorded.witness_marked(KEEPS);
    }

    let mut retained = Property::never_marked(RETAINED)
        .stating("A resource that was orphaned on purpose is never deleted");
    let orphans = finalizes && (can(Act::Orphan) || can(Act::Observe));
    if setting.import {
        retained = retained.witness("a resource is not ours to delete", any(|it| it.retained));
    }
    if orphans {
        retained = retained.witness("a resource outlives its object", |w: &W| {
            let kept = |it: &Resource| it.retained && it.recorded && it.exists();
            w.state.object().is_none() && w.state.cloud.resources.iter().any(kept)
        });
    }

    let halts = setting.on_missing == OnMissing::Halt;
    let upstream = setting.upstream.is_some();
    let converges = Property::settles(CONVERGES, move |w: &W| has_converged(&w.state, halts, upstream))
        .stating("In the end a deleted object goes, and a live one has its resource, or has halted because that was removed from outside")
        .witness("an attempt is open", |w: &W| w.state.object().is_some_and(|o| o.body.is_open()));

    let no_write = Property::never_marked(NO_WRITE)
        .stating("An object whose recorded resource exists is not written to")
        .witness_marked("reports ready");
    let as_asked = Property::never_marked(AS_ASKED).stating(
        "A paused object is left alone, nothing is created for an observed or halted one, and the provider is asked only for what it offers",
    ).witness("the object has been acted on", |w: &W| w.state.object().is_some_and(|o| o.body.finalizer));
    let mut truthful = Property::never_marked(TRUTHFUL)
        .stating("What a reconcile reports agrees with what it saw, and a wait ends in the future");
    let reports = [
        (true, "reports creating"),
        (true, "reports stale"),
        (finalizes, "reports deleting"),
        (finalizes, "reports finalized"),
        (can(Act::Pause), "reports paused"),
        (
            can(Act::Remove) && (halts || setting.import),
            "reports missing",
        ),
        (setting.person, "reports an unknown outcome"),
        (setting.import, "reports nothing to observe"),
        (setting.import, "observes a resource"),
    ];
    for (_, report) in reports.into_iter().filter(|(expected, _)| *expected) {
        truthful = truthful.witness_marked(report);
    }

    // The row with no bound on time promises less. A safeguard check may aim at any property.
    let unbounded = setting.lag == Lag::Unbounded && setting.late_sends;
    let mut properties = Vec::new();
    if unbounded {
        no_leak = no_leak.witness("a duplicate exists for a while", |w: &W| has_two(&w.state));
    } else {
        properties.extend([never_two, gone]);
        // In any other world no resource is ever retained.
        properties.extend((orphans || setting.import).then_some(retained));
    }
    properties.extend([no_leak, recorded, converges, no_write, as_asked, truthful]);
    properties
}

fn live(state: &State) -> impl Iterator<Item = &Resource> {
    state
        .cloud
        .resources
        .iter()
        .filter(|resource| resource.exists())
}

fn has_two(state: &State) -> bool {
    live(state).enumerate().any(|(place, first)| {
        live(state)
            .skip(place + 1)
            .any(|second| second.stamp.uid == first.stamp.uid)
    })
}

fn has_unrecorded(state: &State) -> bool {
    let owner = state.object().filter(|object| !object.deleting);
    let recorded = owner.and_then(|object| object.body.bound());
    // A pause stops the clean-up too, on purpose.
    let paused = state.object().is_some_and(|object| object.body.paused);
    !paused && live(state).any(|resource| !resource.retained && recorded != Some(resource.id))
}

fn outlives_finalizer(state: &State) -> bool {
    let holder = state
        .object()
        .filter(|object| object.body.finalizer)
        .map(|object| &object.uid);
    !state.stripped && live(state).any(|it| !it.retained && Some(&it.stamp.uid) != holder)
}

fn has_converged(state: &State, halts: bool, upstream: bool) -> bool {
    let Some(Stored { deleting, body, .. }) = state.object() else {
        return true;
    };
    let halts = halts && !body.confirmed_absent;
    let is_settled = |id| {
        let removed = |it: &Resource| it.id == id && it.removed_from_outside;
        state.cloud.live(id).is_some() || (halts && state.cloud.resources.iter().any(removed))
    };
    let recorded = if upstream {
        body.named
    } else {
        body.bound().filter(|_| body.finalizer)
    };
    body.paused
        || (!deleting && (body.policy == Policy::Observe || recorded.is_some_and(is_settled)))
}

/// Notes on each resource what its object says of it, for after the object has changed or gone.
pub(super) fn remember(state: &mut State) {
    let Some(Stored {
        uid,
        deleting,
        body,
        ..
    }) = state.server.get(&())
    else {
        return;
    };
    state.stripped &= !body.finalizer;
    for resource in state
        .cloud
        .resources
        .iter_mut()
        .filter(|it| body.bound() == Some(it.id))
    {
        resource.recorded = true;
        if resource.stamp.uid == *uid {
            resource.retained = *deleting && body.policy != Policy::Manage;
        }
    }
}

/// Judges a write that has landed on `before`.
pub(super) fn judge_write(
    setting: &Setting,
    world: &mut W,
    before: &Stored<Object>,
    record: &Record<Id, u8>,
) {
    let old = &before.body;
    let exists = old
        .bound()
        .is_some_and(|id| world.state.cloud.live(id).is_some());
    if exists && old.finalizer && !before.deleting {
        world.mark(NO_WRITE);
    }
    let sends = matches!(record.stage, Stage::Open { .. }) && (old.finalizer || !old.is_open());
    let halted =
        old.bound().is_some() && setting.on_missing == OnMissing::Halt && !old.confirmed_absent;
    let needless =
        before.deleting && (setting.abilities.tags || setting.abilities.name || !old.is_open());
    let observed = old.policy == Policy::Observe;
    let claims = observed && old.record.stage == Stage::Closed && !old.finalizer;
    if claims || (sends && (observed || halted || needless)) {
        world.mark(AS_ASKED);
    }
}

pub(super) fn judge_sweep(world: &mut W, id: Id) {
    let uid = &world.state.cloud.resources[usize::from(id) - 1].stamp.uid;
    if world
        .state
        .object()
        .is_some_and(|object| object.uid == *uid && object.body.paused)
    {
        world.mark(AS_ASKED);
    }
}

/// Judges what the machine did about an input.
pub(super) fn judge_effect(
    setting: &Setting,
    world: &mut W,
    actor: Actor,
    input: &Input,
    effect: &Effect,
) {
    let can_find = setting.abilities.tags || setting.abilities.name;
    let outcome = match (effect, input) {
        (Effect::Done(outcome), _) => outcome,
        // A reply that is held is recorded even so.
        (Effect::Reread, _) => return,
        (Effect::Find(_), _) if !can_find => return world.mark(AS_ASKED),
        (_, Input::Begin(view, _)) if view.paused => return world.mark(AS_ASKED),
        _ => return,
    };
    let state = &world.state;
    let object = state.object();
    let failed = matches!(input, Input::Failed | Input::Rejected);
    let unclaimed =
        object.is_some_and(|object| object.body.named.is_some() && !object.body.finalizer);
    let reused = setting.acts.contains(&Act::Reuse);
    // Create's answer would be lost in a crash, so only a failure may put off its recording.
    let put_off = !failed && state.replicas[actor.index()].reply().is_some();
    let (report, is_true) = match outcome {
        Outcome::Failed => ("", failed),
        Outcome::Advanced => ("", matches!(input, Input::Written(_))),
        Outcome::Stale => (
            "reports stale",
            matches!(input, Input::Conflict | Input::Current(_)),
        ),
        Outcome::Paused => (
            "reports paused",
            matches!(input, Input::Begin(view, _) if view.paused),
        ),
        Outcome::Creating => ("reports creating", !failed),
        Outcome::Ready(_) => {
            let report = if unclaimed {
                "observes a resource"
            } else {
                "reports ready"
            };
            (
                report,
                matches!(input, Input::Seen(Sight::Tagged | Sight::Untagged)),
            )
        }
        Outcome::Deleting => (
            "reports deleting",
            reused || object.is_none_or(|it| it.deleting),
        ),
        Outcome::Finalized => ("reports finalized", reused || object.is_none()),
        Outcome::Unknown(_) => {
            let observes = setting.acts.contains(&Act::Observe);
            (
                "reports an unknown outcome",
                observes || setting.abilities == Default::default(),
            )
        }
        Outcome::Missing(id, _) => (
            "reports missing",
            setting.lag == Lag::Unbounded || state.cloud.live(*id).is_none(),
        ),
        Outcome::Unnamed => (
            "reports nothing to observe",
            matches!(input, Input::Begin(view, _) if view.named.is_none()),
        ),
    };
    world.mark(if is_true && !put_off {
        report
    } else {
        TRUTHFUL
    });
}
