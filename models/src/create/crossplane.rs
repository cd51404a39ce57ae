//! The part of Crossplane's managed reconciler that creates, as it stood at three points.
//!
//! It observes the resource that the external name gives, and creates one if there is none.

use tenure::backend::Preconditions;
use tenure::backend::server::Stored;
use tenure::create::machine::{Attempt, Sight, Stamp};
use tenure::machine::{Time, Visit, Visitor};

use super::cloud::Id;
use super::object::Object;
use super::setting::Setting;
use super::state::{Call, Effect, Input};
use crate::{Actor, NOW, World};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Release {
    /// provider-aws 0.18: it writes nothing before Create.
    V018,
    /// It writes "create pending" conditionally before Create, and has no grace period.
    PendingOnly,
    /// With the grace period. Its annotations hold whole seconds.
    Today,
    /// As today, if no two annotations ever bore the same time.
    TodayWithDistinctTimes,
}

#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub(super) struct Annotations {
    pub(super) succeeded: Option<Time>,
    pub(super) failed: Option<Time>,
    /// "Pending" is later than both. The comparison is stored, since old times all look alike here.
    pub(super) pending_is_latest: bool,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Write {
    pub(super) unchanged: Preconditions,
    pub(super) note: Note,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Note {
    Pending { is_latest: bool },
    Succeeded(Id, Time),
    Failed(Time),
}

impl Write {
    pub(super) fn apply(&self, object: &mut Object) {
        let annotations = &mut object.crossplane;
        annotations.pending_is_latest = self.note == Note::Pending { is_latest: true };
        object.finalizer = true;
        match self.note {
            Note::Pending { .. } => {}
            Note::Succeeded(id, at) => (object.named, annotations.succeeded) = (Some(id), Some(at)),
            Note::Failed(at) => annotations.failed = Some(at),
        }
    }
}

/// The object as the one replica's reconcile read it.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(super) struct Crossplane(Option<Stored<Object>>);

pub(super) fn begin(
    release: Release,
    world: &mut World<Setting>,
    actor: Actor,
    object: &Stored<Object>,
) {
    if object.body.crossplane.pending_is_latest {
        return world.say(actor, |_| "halts: it cannot determine the creation result");
    }
    world.state.crossplane.0 = Some(object.clone());
    let call = match object.body.named {
        Some(id) => Call::Ours(Effect::Read(id), None),
        None => announce(release, object),
    };
    world.send(actor, call);
}

pub(super) fn resume(
    setting: &Setting,
    release: Release,
    world: &mut World<Setting>,
    actor: Actor,
    call: Call,
    input: Input,
) {
    let Some(object) = world.state.crossplane.0.take() else {
        return;
    };
    let outcome = |note| {
        Call::Annotate(Write {
            unchanged: Preconditions::uid(object.uid.clone()),
            note,
        })
    };
    let has_grace = matches!(release, Release::Today | Release::TodayWithDistinctTimes);
    let is_recent = |at: Time| has_grace && NOW.since(at) < setting.grace();
    let next = match (call, input) {
        (_, Input::Seen(Sight::Absent))
            if !object.body.crossplane.succeeded.is_some_and(is_recent) =>
        {
            announce(release, &object)
        }
        (
            Call::Annotate(Write {
                note: Note::Pending { .. },
                ..
            }),
            Input::Written(_),
        ) => create(&object),
        (
            Call::Annotate(Write {
                note: Note::Pending { .. },
                ..
            }),
            _,
        ) => return,
        (_, Input::Created(id)) => outcome(Note::Succeeded(id, NOW)),
        // Any error is recorded as a failure, even one that leaves the outcome unknown.
        (Call::Ours(Effect::Create(..), _), _) => outcome(Note::Failed(NOW)),
        // The outcome is critical, so its write is retried.
        (call @ Call::Annotate(_), Input::Failed | Input::Rejected) => call,
        _ => return,
    };
    world.state.crossplane.0 = Some(object);
    world.send(actor, next);
}

fn announce(release: Release, object: &Stored<Object>) -> Call {
    let Annotations {
        succeeded, failed, ..
    } = object.body.crossplane;
    let is_latest = release != Release::Today || succeeded.max(failed) < Some(NOW);
    match release {
        Release::V018 => create(object),
        _ => Call::Annotate(Write {
            unchanged: object.unchanged(),
            note: Note::Pending { is_latest },
        }),
    }
}

fn create(object: &Stored<Object>) -> Call {
    let stamp = Stamp {
        uid: object.uid.clone(),
        attempt: Attempt(1),
    };
    Call::Ours(Effect::Create(stamp, object.body.spec), Some(NOW))
}

impl Visit for Annotations {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.succeeded.visit(visitor);
        self.failed.visit(visitor);
    }
}

impl Visit for Write {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.unchanged.visit(visitor);
        if let Note::Succeeded(_, at) | Note::Failed(at) = &mut self.note {
            at.visit(visitor);
        }
    }
}

impl Visit for Crossplane {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.0.visit(visitor);
    }
}
