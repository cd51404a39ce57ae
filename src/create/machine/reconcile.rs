//! Creates, adopts, deletes or retains the resource of one object.
//!
//! A pass starts with [`Input::Begin`] and ends with [`Effect::Done`]. Each input yields one
//! effect, whose result is the next input. The view may be stale and the pass may be dropped at
//! any step: every decision that matters is committed by a write conditional on that view.

use std::mem;
use std::time::Duration;

use super::{Attempt, Record, Sight, Stage, Stamp, View};
use crate::Version;
use crate::backend::Preconditions;
use crate::create::{Abilities, OnMissing, Policy};
use crate::machine::{Machine, Time};

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Rules {
    pub abilities: Abilities,
    pub grace: Duration,
    pub on_missing: OnMissing,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Input<I, P> {
    /// Starts a pass, and drops any that is under way.
    Begin(View<I, P>, P),
    Written(Version),
    /// The object has changed or gone.
    Conflict,
    /// The object, read consistently.
    Current(Option<View<I, P>>),
    Created(I),
    /// This send of Create had no effect, and never will.
    Rejected,
    Found(Vec<I>),
    Seen(Sight),
    /// The provider took a Delete or an Untag. Only a read tells what came of it.
    Accepted,
    /// Any other outcome. The request may have landed, or may land later.
    Failed,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Effect<I, P> {
    /// Stores the record and the finalizer together.
    Write(Preconditions, Record<I, P>),
    /// Removes the finalizer.
    Release(Preconditions),
    Reread,
    Create(Stamp, P),
    /// Looks for an attempt's resources by their tags or name.
    Find(Stamp),
    Read(I),
    Delete(I),
    /// Deletes a resource of the attempt that lost to the recorded one.
    DeleteDuplicate(I),
    Untag(I),
    Done(Outcome<I>),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Outcome<I> {
    /// The record moved on, and another pass can go further.
    Advanced,
    Stale,
    Failed,
    Paused,
    Creating,
    Ready(I),
    Deleting,
    Finalized,
    /// Halted: nothing can tell whether the attempt created a resource.
    Unknown(Attempt),
    /// Halted: the resource is gone, and is not to be made again.
    Missing(I, Attempt),
    /// Halted: there is no external name to observe.
    Unnamed,
}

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
    Intending {
        stamp: Stamp,
        first: bool,
        params: P,
    },
    Creating {
        stamp: Stamp,
        first: bool,
        version: Version,
    },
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
            (_, Input::Begin(view, params)) => self.begin(now, view, params),

            (
                Step::Intending {
                    stamp,
                    first,
                    params,
                },
                Input::Written(version),
            ) => {
                let create = Effect::Create(stamp.clone(), params);
                (
                    Step::Creating {
                        stamp,
                        first,
                        version,
                    },
                    create,
                )
            }
            (Step::Creating { stamp, version, .. }, Input::Created(id)) => self.record(
                now,
                version,
                Reply {
                    stamp,
                    created: Some(id),
                },
            ),
            (
                Step::Creating {
                    stamp,
                    version,
                    first: true,
                },
                Input::Rejected,
            ) => self.record(
                now,
                version,
                Reply {
                    stamp,
                    created: None,
                },
            ),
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
                None => self.nothing_found(now, look),
            },
            // Delete's own answer may be a lagging "not found", or a mere promise.
            (Step::Deleting(look, id), _) => look.read(id),
            (Step::Reading(look, id), Input::Seen(sight)) => self.seen(now, look, id, sight),
            (Step::Clearing(look, id), Input::Found(ids)) => {
                match ids.into_iter().find(|other| *other != id) {
                    Some(other) => (
                        Step::Ending(look.view.waiting()),
                        Effect::DeleteDuplicate(other),
                    ),
                    None => self.destroyed(now, look, id),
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

    fn begin(&self, now: Time, view: View<I, P>, params: P) -> Next<I, P> {
        if view.deleting && !view.finalizer {
            return done(Outcome::Finalized);
        }
        if view.paused {
            return done(Outcome::Paused);
        }
        let look = |view, at: Time, params| Look {
            view,
            params,
            conclusive: now.since(at) >= self.rules.grace,
        };
        match view.record.stage.clone() {
            Stage::Closed => self.unstarted(now, view, params),
            stage if !view.finalizer => view.advance(stage),
            Stage::Open { at, .. } if self.can_find() => {
                let find = Effect::Find(view.stamp());
                (Step::Finding(look(view, at, params)), find)
            }
            Stage::Open { at, .. } => self.nothing_found(now, look(view, at, params)),
            Stage::Bound { id, at, condemned } => {
                if !view.deleting || view.policy != Policy::Manage {
                    look(view, at, params).read(id)
                } else if condemned {
                    (
                        Step::Deleting(look(view, at, params), id.clone()),
                        Effect::Delete(id),
                    )
                } else {
                    // The policy in a stale view may since have become "orphan".
                    view.advance(Stage::Bound {
                        id,
                        at,
                        condemned: true,
                    })
                }
            }
        }
    }

    fn unstarted(&self, now: Time, view: View<I, P>, params: P) -> Next<I, P> {
        match (view.named.clone(), view.policy, view.deleting) {
            (None, _, true) => view.release(),
            (None, Policy::Observe, false) => done(Outcome::Unnamed),
            (None, _, false) => self.open(now, &view, params),
            (Some(id), Policy::Observe, false) => (Step::Observing(id.clone()), Effect::Read(id)),
            (Some(id), _, _) => view.bind(now, id),
        }
    }

    /// An open attempt shows no resource, or the provider has no way to show one.
    fn nothing_found(&self, now: Time, look: Look<I, P>) -> Next<I, P> {
        let Look {
            view,
            params,
            conclusive,
        } = look;
        let (Stage::Open { sends, frozen, .. }, true) = (&view.record.stage, conclusive) else {
            return done(view.waiting());
        };
        if let Some(id) = &view.named {
            view.bind(now, id.clone())
        } else if view.confirmed_absent {
            view.advance(Stage::Closed)
        } else if view.deleting && self.can_find() {
            view.release()
        } else if view.policy != Policy::Observe && (self.rules.abilities.token || self.can_find())
        {
            // With a token alone, a replay is the only way to learn the ID, even to delete it.
            let params = frozen.clone().unwrap_or(params);
            self.send(
                now,
                &view,
                view.record.attempt,
                sends.saturating_add(1),
                params,
            )
        } else {
            done(Outcome::Unknown(view.record.attempt))
        }
    }

    fn seen(&self, now: Time, look: Look<I, P>, id: I, sight: Sight) -> Next<I, P> {
        let view = &look.view;
        match sight {
            Sight::Absent if !look.conclusive => done(view.waiting()),
            // A replay may have made another before this one was recorded.
            Sight::Absent if self.rules.abilities.tags => {
                let find = Effect::Find(view.stamp());
                (Step::Clearing(look, id), find)
            }
            Sight::Absent => self.destroyed(now, look, id),
            _ if !view.deleting => done(Outcome::Ready(id)),
            _ if view.policy == Policy::Manage => done(Outcome::Deleting),
            Sight::Tagged => (Step::Ending(Outcome::Deleting), Effect::Untag(id)),
            Sight::Untagged => view.release(),
        }
    }

    /// Nothing of the current attempt exists, or can still appear.
    fn destroyed(&self, now: Time, look: Look<I, P>, id: I) -> Next<I, P> {
        let view = look.view;
        let wanted = self.rules.on_missing == OnMissing::Recreate || view.confirmed_absent;
        if view.deleting {
            view.release()
        } else if wanted && view.policy != Policy::Observe {
            self.open(now, &view, look.params)
        } else {
            done(Outcome::Missing(id, view.record.attempt))
        }
    }

    fn open(&self, now: Time, view: &View<I, P>, params: P) -> Next<I, P> {
        let attempt = Attempt(view.record.attempt.0.saturating_add(1));
        self.send(now, view, attempt, 1, params)
    }

    /// Every send follows a write of its own, which counts it and restarts the grace period.
    fn send(
        &self,
        now: Time,
        view: &View<I, P>,
        attempt: Attempt,
        sends: u32,
        params: P,
    ) -> Next<I, P> {
        let frozen = self.rules.abilities.token.then(|| params.clone());
        let stage = Stage::Open {
            sends,
            at: now,
            frozen,
        };
        let stamp = Stamp {
            uid: view.uid.clone(),
            attempt,
        };
        let write = Effect::Write(view.unchanged(), Record { attempt, stage });
        (
            Step::Intending {
                stamp,
                first: sends == 1,
                params,
            },
            write,
        )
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

    fn can_find(&self) -> bool {
        self.rules.abilities.tags || self.rules.abilities.name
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
