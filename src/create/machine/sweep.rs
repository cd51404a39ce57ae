//! Judges one resource that a listing showed with this cluster's tags, and deletes it only if no
//! object can ever adopt it.
//!
//! The listing comes first. An intent is recorded before its resource exists, so an owner that is
//! read afterwards knows of the attempt.

use std::time::Duration;

use super::{Sight, Stage, Stamp, View};
use crate::create::Reason;
use crate::machine::{Machine, Time};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Input<I, P> {
    /// Starts the judgement, or resumes it after a wait.
    Begin,
    /// The object that has the owner's name, read consistently.
    Owner(Option<View<I, P>>),
    Seen(Sight),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Effect {
    ReadOwner,
    /// Begin again at this time.
    Wait(Time),
    Read,
    Delete(Reason),
    Keep(Reason),
}

/// A request that fails ends the judgement, and the resource stays.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Sweep<I, P> {
    pub(in crate::create) id: I,
    pub(in crate::create) stamp: Stamp,
    pub(in crate::create) grace: Duration,
    pub(in crate::create) ownerless_since: Option<Time>,
    params: std::marker::PhantomData<fn(P)>,
}

impl<I: Eq, P> Machine for Sweep<I, P> {
    type Input = Input<I, P>;
    type Effect = Effect;

    fn handle(&mut self, now: Time, input: Input<I, P>, effects: &mut Vec<Effect>) {
        effects.push(match input {
            Input::Begin => Effect::ReadOwner,
            // Under any UID: an object that was restored from a backup has a new one.
            Input::Owner(Some(view)) if view.names(&self.id) => Effect::Keep(Reason::Recorded),
            Input::Owner(Some(view)) if view.uid == self.stamp.uid => self.judge(&view),
            Input::Owner(_) => self.ownerless(now),
            Input::Seen(Sight::Tagged) => Effect::Delete(Reason::OwnerGone),
            Input::Seen(_) => Effect::Keep(Reason::NoLongerTagged),
        });
    }
}

impl<I, P> Sweep<I, P> {
    pub fn new(id: I, stamp: Stamp, grace: Duration) -> Self {
        Self {
            id,
            stamp,
            grace,
            ownerless_since: None,
            params: std::marker::PhantomData,
        }
    }

    fn judge(&self, owner: &View<I, P>) -> Effect {
        let open = matches!(owner.record.stage, Stage::Open { .. });
        // An attempt ahead of the record means that the record was lost or rolled back.
        let ahead = self.stamp.attempt > owner.record.attempt;
        if owner.paused {
            Effect::Keep(Reason::Paused)
        } else if ahead || (open && self.stamp.attempt == owner.record.attempt) {
            Effect::Keep(Reason::Adoptable)
        } else {
            Effect::Delete(Reason::Duplicate)
        }
    }

    /// A retained resource is untagged before its owner goes, but the listing may not show that.
    fn ownerless(&mut self, now: Time) -> Effect {
        let since = *self.ownerless_since.get_or_insert(now);
        if now.since(since) >= self.grace {
            Effect::Read
        } else {
            Effect::Wait(since + self.grace)
        }
    }
}

impl<I: Eq, P> View<I, P> {
    /// Whether the object's record or external name is this resource.
    pub fn names(&self, resource: &I) -> bool {
        match &self.record.stage {
            Stage::Bound { id, .. } => id == resource,
            _ => self.named.as_ref() == Some(resource),
        }
    }
}
