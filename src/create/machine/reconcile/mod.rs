//! Creates, adopts, deletes or retains the resource of one object.
//!
//! A pass starts with [`Input::Begin`] and ends with [`Effect::Done`]. Each input yields one
//! effect, whose result is the next input. The view may be stale and the pass may be dropped at
//! any step: every decision that matters is committed by a write conditional on that view.
//!
//! This file follows a pass from input to input. `sending.rs` decides for an object that has no
//! resource yet, `taking.rs` for one that is to take a resource over, and `holding.rs` for one
//! that has its resource.

mod holding;
mod messages;
mod rules;
mod sending;
mod taking;

use std::mem;

pub use messages::{Effect, Input, Made, Outcome, Polled, Removal, Stop};
pub use rules::Rules;

use super::{Attempt, Bound, Handover, Record, Sight, Stage, Stamp, View};
use crate::Uid;
use crate::backend::Preconditions;
use crate::machine::{Time, Visit};

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Reconciler<I, P> {
    pub memory: Memory<I>,
    step: Step<I, P>,
}

/// All that outlives a pass.
#[derive(Clone, Debug, educe::Educe, Eq, Hash, PartialEq, Visit)]
#[educe(Default)]
pub struct Memory<I> {
    /// Create's answer, held until it is recorded: it may be the only trace of the resource.
    pub reply: Option<Reply<I>>,
    /// The object that this replica last sent Create for, and when. Until its resource must show,
    /// that is all that tells a replaced object from a new one.
    pub sent: Option<(Uid, Time)>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Reply<I> {
    stamp: Stamp,
    answer: Answer<I>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
enum Answer<I> {
    Made(#[visit(skip)] Made<I>),
    /// To an attempt's first send, whose intent was recorded at this time.
    Rejected(Time),
}

/// What the pass is waiting for.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
enum Step<I, P> {
    Idle,
    /// The write that announces a send.
    Intending(Sending<I, P>, #[visit(skip)] P),
    Creating(Sending<I, P>),
    /// The write of the held reply.
    Recording,
    Rereading,
    /// The resources of an object that records none.
    Finding(Look<I, P>),
    /// A resource that is to be taken over.
    Inspecting(Look<I, P>, #[visit(skip)] I),
    /// The other objects, before this resource, or else an inherited attempt, is taken over.
    Counting(Look<I, P>, Option<Sight<I>>),
    /// A request about the recorded resource.
    Holding(Look<I, P>, holding::Awaited),
    /// The object, read again before this duplicate of its resource is doomed.
    Dooming(Look<I, P>, #[visit(skip)] I),
    Observing(#[visit(skip)] I),
    /// A last request. If it succeeds, the pass has this outcome.
    Ending(Outcome<I>),
}

/// One send of Create.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
struct Sending<I, P> {
    /// The object as the intent's write found it, and then as it left it.
    unchanged: Preconditions,
    intent: Record<I, P>,
    /// What to write if the provider refuses it. A first send's rejection needs none.
    if_refused: Option<Record<I, P>>,
}

/// A look at the provider on behalf of a view.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
struct Look<I, P> {
    view: View<I, P>,
    #[visit(skip)]
    params: Option<P>,
    /// The look began after the grace period, so "not found" can be believed.
    conclusive: bool,
    /// It also began after the longer wait that a replay or a recreation needs.
    overdue: bool,
}

/// One step of a pass.
#[derive(Clone, Copy)]
struct Pass<'a> {
    rules: &'a Rules,
    now: Time,
}

type Next<I, P> = (Step<I, P>, Effect<I, P>);

impl<I: Clone + Eq, P: Clone + PartialEq> Reconciler<I, P> {
    /// A machine between passes.
    pub fn new(memory: Memory<I>) -> Self {
        let step = Step::Idle;
        Self { memory, step }
    }

    pub fn handle(&mut self, rules: &Rules, now: Time, input: Input<I, P>) -> Effect<I, P> {
        let pass = Pass { rules, now };
        (self.memory.sent).take_if(|(_, at)| now.since(*at) >= rules.settling());
        let (step, effect) = match (mem::replace(&mut self.step, Step::Idle), input) {
            (_, Input::Begin(..)) if self.memory.reply.is_some() => reread(),
            (_, Input::Begin(view, params)) => pass.begin(view, params),

            (Step::Intending(mut send, params), Input::Written(version)) => {
                send.unchanged.version = Some(version);
                self.memory.sent = send.unchanged.uid.clone().map(|uid| (uid, now));
                let create = Effect::Create(send.intent.stamp.clone(), params);
                (Step::Creating(send), create)
            }
            (Step::Creating(send), Input::Created(made)) => {
                self.record(now, send.unchanged, send.intent, Answer::Made(made))
            }
            (Step::Creating(send), input @ (Input::Rejected | Input::Throttled)) => {
                self.rejected(pass, send, input == Input::Throttled)
            }
            (Step::Recording, Input::Written(_)) => {
                self.memory.reply = None;
                done(Outcome::Advanced)
            }
            (Step::Recording, Input::Conflict) => reread(),
            (Step::Rereading, Input::Current(view)) => match (self.memory.reply.take(), view) {
                (Some(reply), Some(view)) if reply.settles(&view) => {
                    self.record(now, view.unchanged(), view.record, reply.answer)
                }
                _ => done(Outcome::Stale),
            },

            (Step::Finding(look), Input::Found(sights)) => {
                let sent = self.memory.sent.as_ref();
                let has_sent = sent.is_some_and(|(uid, _)| *uid == look.view.uid);
                pass.found(look, sights, has_sent)
            }
            (Step::Inspecting(look, id), Input::Seen(sight)) => pass.inspected(look, id, sight),
            (Step::Counting(look, sight), Input::Holders(holders)) => {
                pass.counted(look, sight, &holders)
            }
            (Step::Holding(look, awaited), input) => pass.resume(look, awaited, input),
            (Step::Dooming(look, id), Input::Current(current)) => look.doom(id, current),
            (Step::Observing(id), Input::Seen(None)) => {
                done(Outcome::Halted(Stop::Missing(id), Attempt::default()))
            }
            (Step::Observing(_), Input::Seen(Some(sight))) => done(sight.observed()),

            (Step::Ending(outcome), Input::Written(_) | Input::Accepted) => done(outcome),
            (_, Input::Conflict) => done(Outcome::Stale),
            _ => done(Outcome::Failed),
        };
        self.step = step;
        effect
    }

    fn rejected(&mut self, pass: Pass<'_>, send: Sending<I, P>, throttled: bool) -> Next<I, P> {
        let first_at = match &send.intent.stage {
            Stage::Open(open) if open.sends == 1 => Some(open.at),
            _ => None,
        };
        if first_at.is_some() {
            self.memory.sent = None;
        }
        match (send.if_refused, first_at) {
            (Some(record), _) if first_at.is_some() || !throttled => (
                Step::Ending(Outcome::Advanced),
                Effect::Write(send.unchanged, record),
            ),
            (None, Some(at)) => {
                self.record(pass.now, send.unchanged, send.intent, Answer::Rejected(at))
            }
            _ => done(Outcome::Failed),
        }
    }

    fn record(
        &mut self,
        now: Time,
        unchanged: Preconditions,
        open: Record<I, P>,
        answer: Answer<I>,
    ) -> Next<I, P> {
        let stage = match answer.clone() {
            Answer::Made(Made { id, operation }) => Stage::Bound(Bound {
                operation,
                ..Bound::new(id, now, Handover::Due)
            }),
            Answer::Rejected(_) => Stage::Closed,
        };
        let stamp = open.stamp.clone();
        self.memory.reply = Some(Reply { stamp, answer });
        let write = Effect::Write(unchanged, Record { stage, ..open });
        (Step::Recording, write)
    }
}

impl Pass<'_> {
    fn begin<I: Clone + Eq, P: Clone + PartialEq>(
        self,
        view: View<I, P>,
        params: Option<P>,
    ) -> Next<I, P> {
        if view.deleting && !view.finalizer {
            return done(Outcome::Finalized);
        }
        if view.paused {
            return done(Outcome::Paused);
        }
        if view.deleting && view.needed {
            return done(Outcome::Deleting);
        }
        let (conclusive, overdue) = self.rules.waits_over(self.now, &view, params.as_ref());
        let look = Look {
            view,
            params,
            conclusive,
            overdue,
        };
        match look.view.record.stage.clone() {
            _ if look.view.inherited => self.inherit(look),
            Stage::Closed => self.unstarted(look),
            stage if !look.view.finalizer => look.view.advance(stage),
            Stage::Open(_) => self.find(look),
            Stage::Bound(bound) => self.hold(look, bound),
        }
    }
}

impl<I> Reply<I> {
    /// Only the open attempt takes a resource, and a rejection closes it only after a sole send.
    /// A replace numbers the attempts afresh, so only its time tells one from another replica's.
    fn settles<P>(&self, view: &View<I, P>) -> bool {
        let Stage::Open(open) = &view.record.stage else {
            return false;
        };
        let is_its_own = self.stamp == view.record.stamp && !view.inherited;
        match self.answer {
            Answer::Made(_) => is_its_own,
            Answer::Rejected(at) => is_its_own && at == open.at && open.sends == 1,
        }
    }
}

impl<I> Bound<I> {
    fn new(id: I, at: Time, handover: Handover) -> Self {
        Self {
            id,
            at,
            condemned: false,
            handover,
            missed: None,
            operation: None,
        }
    }
}

impl<I, P> View<I, P> {
    fn unchanged(&self) -> Preconditions {
        Preconditions::new(self.uid.clone(), self.version.clone())
    }

    fn can_find(&self) -> bool {
        self.abilities.tags || self.abilities.name
    }

    fn waiting(&self) -> Outcome<I> {
        match self.deleting {
            true => Outcome::Deleting,
            false => Outcome::Creating,
        }
    }

    fn wait(&self) -> Next<I, P> {
        done(self.waiting())
    }

    fn halt(&self, stop: Stop<I>) -> Next<I, P> {
        done(Outcome::Halted(stop, self.record.stamp.attempt))
    }

    fn write(&self, record: Record<I, P>) -> Next<I, P> {
        let write = Effect::Write(self.unchanged(), record);
        (Step::Ending(Outcome::Advanced), write)
    }

    fn advance(&self, stage: Stage<I, P>) -> Next<I, P> {
        self.write(self.record.at(stage))
    }

    fn release(&self) -> Next<I, P> {
        let release = Effect::Release(self.unchanged());
        (Step::Ending(Outcome::Finalized), release)
    }
}

impl<I, P> Record<I, P> {
    fn at(&self, stage: Stage<I, P>) -> Self {
        Self {
            stamp: self.stamp.clone(),
            stage,
            chosen: self.chosen,
            given_up: self.given_up,
        }
    }
}

fn reread<I, P>() -> Next<I, P> {
    (Step::Rereading, Effect::Reread)
}

fn done<I, P>(outcome: Outcome<I>) -> Next<I, P> {
    (Step::Idle, Effect::Done(outcome))
}
