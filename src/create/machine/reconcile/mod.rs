//! Creates, adopts, deletes or retains the resource of one object.
//!
//! A pass starts with [`Input::Begin`] and ends with [`Effect::Done`]. Each input yields one
//! effect, whose result is the next input. The view may be stale and the pass may be dropped at
//! any step: every decision that matters is committed by a write conditional on that view.
//!
//! This file follows a pass from input to input, and `rules.rs` chooses what a view calls for.

mod messages;
mod rules;

use std::mem;

pub use messages::{Effect, Input, Outcome};
pub use rules::Rules;

use super::{Attempt, Record, Sight, Stage, Stamp, View};
use crate::Version;
use crate::backend::Preconditions;
use crate::machine::{Machine, Time};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Reconciler<I, P> {
    pub(in crate::create) rules: Rules,
    pub(in crate::create) reply: Option<Reply<I>>,
    pub(in crate::create) step: Step<I, P>,
}

/// Create's answer, held from pass to pass until it is recorded: it may be the only trace of the
/// resource. `created` is `None` for the rejection of an attempt's first send.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Reply<I> {
    pub(in crate::create) stamp: Stamp,
    pub(in crate::create) created: Option<I>,
}

/// What the pass is waiting for.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(in crate::create) enum Step<I, P> {
    Idle,
    /// The write that announces a send.
    Intending(Sending, P),
    Creating(Sending, Version),
    /// The write of the held reply.
    Recording,
    Rereading,
    /// The resources of an open attempt.
    Finding(Look<I, P>),
    Deleting(Look<I, P>, I),
    Reading(Look<I, P>, I),
    /// The other resources of an attempt whose recorded one is gone.
    Clearing(Look<I, P>, I),
    Observing(I),
    /// A last request, after which the pass has this outcome.
    Ending(Outcome<I>),
}

/// One send of Create.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(in crate::create) struct Sending {
    pub(in crate::create) stamp: Stamp,
    /// The attempt has had no other, so a rejection can close it.
    first: bool,
}

/// A look at the provider on behalf of a view.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(in crate::create) struct Look<I, P> {
    pub(in crate::create) view: View<I, P>,
    pub(in crate::create) params: P,
    /// The look began after the grace period, so "not found" can be believed.
    pub(in crate::create) conclusive: bool,
}

type Next<I, P> = (Step<I, P>, Effect<I, P>);

impl<I: Clone + Eq, P: Clone> Machine for Reconciler<I, P> {
    type Input = Input<I, P>;
    type Effect = Effect<I, P>;

    fn handle(&mut self, now: Time, input: Input<I, P>, effects: &mut Vec<Effect<I, P>>) {
        let (step, effect) = match (mem::replace(&mut self.step, Step::Idle), input) {
            (_, Input::Begin(..)) if self.reply.is_some() => (Step::Rereading, Effect::Reread),
            (_, Input::Begin(view, params)) => self.rules.begin(now, view, params),

            (Step::Intending(send, params), Input::Written(version)) => {
                let create = Effect::Create(send.stamp.clone(), params);
                (Step::Creating(send, version), create)
            }
            (Step::Creating(send, version), Input::Created(id)) => {
                self.record(now, version, send.answered(Some(id)))
            }
            (Step::Creating(send, version), Input::Rejected) if send.first => {
                self.record(now, version, send.answered(None))
            }
            (Step::Recording, Input::Written(_)) => {
                self.reply = None;
                done(Outcome::Advanced)
            }
            (Step::Recording, Input::Conflict) => (Step::Rereading, Effect::Reread),
            (Step::Rereading, Input::Current(view)) => match (self.reply.take(), view) {
                (Some(reply), Some(view)) if reply.settles(&view) => {
                    self.record(now, view.version, reply)
                }
                _ => done(Outcome::Stale),
            },

            (Step::Finding(look), Input::Found(ids)) => match ids.into_iter().next() {
                Some(id) => look.view.bind(now, id),
                None => self.rules.nothing_found(now, look),
            },
            // Delete's own answer may be a lagging "not found", or a mere promise.
            (Step::Deleting(look, id), _) => look.read(id),
            (Step::Reading(look, id), Input::Seen(sight)) => self.rules.seen(now, look, id, sight),
            (Step::Clearing(look, id), Input::Found(ids)) => {
                match ids.into_iter().find(|other| *other != id) {
                    Some(other) => (
                        Step::Ending(look.view.waiting()),
                        Effect::DeleteDuplicate(other),
                    ),
                    None => self.rules.destroyed(now, look, id),
                }
            }
            (Step::Observing(id), Input::Seen(Sight::Absent)) => {
                done(Outcome::Missing(id, Attempt::default()))
            }
            (Step::Observing(id), Input::Seen(_)) => done(Outcome::Ready(id)),

            (Step::Ending(outcome), Input::Written(_) | Input::Accepted) => done(outcome),
            (_, Input::Conflict) => done(Outcome::Stale),
            _ => done(Outcome::Failed),
        };
        self.step = step;
        effects.push(effect);
    }
}

impl<I: Clone + Eq, P: Clone> Reconciler<I, P> {
    /// A machine between passes, with the reply that an earlier one left unrecorded.
    pub fn new(rules: Rules, reply: Option<Reply<I>>) -> Self {
        Self {
            rules,
            reply,
            step: Step::Idle,
        }
    }

    /// All that must outlive a pass.
    pub fn reply(&self) -> Option<&Reply<I>> {
        self.reply.as_ref()
    }

    fn record(&mut self, now: Time, version: Version, reply: Reply<I>) -> Next<I, P> {
        let Stamp { uid, attempt } = reply.stamp.clone();
        let stage = reply
            .created
            .clone()
            .map_or(Stage::Closed, |id| bound(now, id));
        self.reply = Some(reply);
        let unchanged = Preconditions::new(uid, version);
        (
            Step::Recording,
            Effect::Write(unchanged, Record { attempt, stage }),
        )
    }
}

impl Sending {
    fn answered<I>(self, created: Option<I>) -> Reply<I> {
        let stamp = self.stamp;
        Reply { stamp, created }
    }
}

impl<I> Reply<I> {
    /// Only the open attempt takes a resource, and a rejection closes it only after a sole send.
    fn settles<P>(&self, view: &View<I, P>) -> bool {
        let Stage::Open { sends, .. } = view.record.stage else {
            return false;
        };
        self.stamp == view.stamp() && (self.created.is_some() || sends == 1)
    }
}

impl<I: Clone, P> Look<I, P> {
    fn read(self, id: I) -> Next<I, P> {
        (Step::Reading(self, id.clone()), Effect::Read(id))
    }
}

impl<I, P> View<I, P> {
    fn stamp(&self) -> Stamp {
        Stamp {
            uid: self.uid.clone(),
            attempt: self.record.attempt,
        }
    }

    fn unchanged(&self) -> Preconditions {
        Preconditions::new(self.uid.clone(), self.version.clone())
    }

    fn waiting(&self) -> Outcome<I> {
        if self.deleting {
            Outcome::Deleting
        } else {
            Outcome::Creating
        }
    }

    fn advance(&self, stage: Stage<I, P>) -> Next<I, P> {
        let record = Record {
            attempt: self.record.attempt,
            stage,
        };
        (
            Step::Ending(Outcome::Advanced),
            Effect::Write(self.unchanged(), record),
        )
    }

    fn bind(&self, now: Time, id: I) -> Next<I, P> {
        self.advance(bound(now, id))
    }

    fn release(&self) -> Next<I, P> {
        (
            Step::Ending(Outcome::Finalized),
            Effect::Release(self.unchanged()),
        )
    }
}

fn bound<I, P>(at: Time, id: I) -> Stage<I, P> {
    Stage::Bound {
        id,
        at,
        condemned: false,
    }
}

fn done<I, P>(outcome: Outcome<I>) -> Next<I, P> {
    (Step::Idle, Effect::Done(outcome))
}
