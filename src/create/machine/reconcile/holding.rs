//! An object that records its resource: it hands it over, watches it, and deletes or retains it.

use super::{Effect, Input, Look, Next, Outcome, Pass, Polled, Removal, Step, Stop, done};
use crate::create::machine::{Attempt, Bound, Handover, Health, Mark, Record, Sight, Stage, View};
use crate::create::{OnFailed, OnMissing, Policy};
use crate::machine::Visit;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub(super) enum Awaited {
    Poll,
    Read,
    /// A read that shows whether a chosen name is still that of our resource.
    ReadBeforeDelete,
    Delete,
    /// The other resources of an attempt whose recorded one is gone.
    Others,
    /// The removal of the pending tag.
    Untag,
    ReadAfterUntag,
    /// The author's turn, after which the handover is this.
    Announce(Handover),
}

impl Pass<'_> {
    pub(super) fn hold<I: Clone, P>(self, look: Look<I, P>, bound: Bound<I>) -> Next<I, P> {
        let (view, id) = (&look.view, bound.id.clone());
        if let Some(operation) = bound.operation {
            look.ask(Awaited::Poll, Effect::Poll(operation))
        } else if !view.destroys(&bound) {
            look.ask(Awaited::Read, Effect::Read(id))
        } else if !bound.condemned {
            // The policy in a stale view may since have become "orphan".
            view.condemn(bound)
        } else if view.record.chosen {
            look.ask(Awaited::ReadBeforeDelete, Effect::Read(id))
        } else {
            look.ask(Awaited::Delete, Effect::Delete(id))
        }
    }

    pub(super) fn resume<I: Clone + Eq, P: Clone>(
        self,
        look: Look<I, P>,
        awaited: Awaited,
        input: Input<I, P>,
    ) -> Next<I, P> {
        let view = &look.view;
        let Stage::Bound(bound) = view.record.stage.clone() else {
            return done(Outcome::Failed);
        };
        let id = bound.id.clone();
        match (awaited, input) {
            (Awaited::Poll, Input::Polled(polled)) => self.polled(view, bound, polled),
            // Delete's own answer may be a lagging "not found", or a mere promise.
            (Awaited::Delete, _) => look.ask(Awaited::Read, Effect::Read(id)),
            (Awaited::Others, Input::Found(sights)) => self.clear(look, bound, &sights),
            // The tag is tried again at the next reconcile.
            (Awaited::Untag, _) if bound.handover.is_over() => done(Outcome::Ready(id)),
            (Awaited::Untag, Input::Accepted) => {
                look.ask(Awaited::ReadAfterUntag, Effect::Read(id))
            }
            (Awaited::Untag, input) => {
                // Trouble that will pass is no reason to be ready with a tag that invites the sweep.
                let wait = match input {
                    Input::Rejected => Some(self.rules.grace),
                    Input::Throttled => None,
                    _ => self.rules.ignoring,
                };
                match (bound.handover, wait) {
                    (Handover::Refused(since), Some(wait)) if self.now.since(since) >= wait => {
                        self.announce(look, bound, Handover::Waived)
                    }
                    (Handover::Refused(_), _) | (_, None) => view.wait(),
                    _ => view.hand_over(bound, Handover::Refused(self.now)),
                }
            }
            (Awaited::Announce(handover), Input::Accepted) => view.hand_over(bound, handover),
            (_, Input::Seen(sight)) => {
                let is_ours =
                    |it: &Sight<I>| !view.record.chosen || it.is_for(&view.record.stamp.uid);
                match sight.filter(is_ours) {
                    None if !look.conclusive => view.wait(),
                    None => self.missed(look, bound),
                    Some(_) if awaited == Awaited::ReadBeforeDelete => {
                        look.ask(Awaited::Delete, Effect::Delete(id))
                    }
                    Some(_) if view.destroys(&bound) => view.wait(),
                    Some(sight) if view.deleting && sight.stamp().is_some() => {
                        view.end_with(Effect::Untag(id, Removal::Retain))
                    }
                    Some(_) if view.deleting => view.release(),
                    Some(sight) => self.seen(look, bound, sight, awaited),
                }
            }
            _ => done(Outcome::Failed),
        }
    }

    fn polled<I: Clone, P>(self, view: &View<I, P>, bound: Bound<I>, polled: Polled) -> Next<I, P> {
        let ended = Bound {
            at: self.now,
            operation: None,
            ..bound
        };
        match polled {
            Polled::Running if view.deleting => view.wait(),
            Polled::Running => done(Outcome::Busy(ended.id)),
            Polled::Failed if view.deleting => view.advance(Stage::Bound(ended)),
            Polled::Failed if self.replaces(view, &ended) => view.condemn(ended),
            Polled::Failed if !view.confirmed_absent => view.halt(Stop::Broken(ended.id)),
            Polled::Done | Polled::Failed => view.advance(Stage::Bound(ended)),
        }
    }

    /// The object lives, and its resource shows.
    fn seen<I: Clone, P: Clone>(
        self,
        look: Look<I, P>,
        bound: Bound<I>,
        sight: Sight<I>,
        awaited: Awaited,
    ) -> Next<I, P> {
        let (view, id) = (&look.view, bound.id.clone());
        let is_over = bound.handover.is_over();
        match (sight.health, sight.mark()) {
            _ if bound.missed.is_some() => view.advance(Stage::Bound(Bound {
                missed: None,
                ..bound
            })),
            (_, Some(Mark::Doomed | Mark::Contested)) if !is_over => match view.confirmed_absent {
                true => self.open(look),
                false => view.halt(Stop::Swept(id)),
            },
            (Health::Failed, Some(Mark::Pending)) if self.replaces(view, &bound) => {
                view.condemn(bound)
            }
            (Health::Ready, Some(Mark::Pending)) if awaited == Awaited::Read => {
                look.ask(Awaited::Untag, Effect::Untag(id, Removal::HandOver))
            }
            (Health::Ready, Some(Mark::Pending)) => match (bound.handover, self.rules.ignoring) {
                (Handover::Ignored(since), Some(wait)) if self.now.since(since) >= wait => {
                    self.announce(look, bound, Handover::Waived)
                }
                (Handover::Ignored(_), _) | (_, None) => view.wait(),
                _ if look.conclusive => view.hand_over(bound, Handover::Ignored(self.now)),
                _ => view.wait(),
            },
            (Health::Ready, _) if !is_over => self.announce(look, bound, Handover::Done),
            _ => done(sight.outcome(view.record.stamp.attempt)),
        }
    }

    fn announce<I: Clone, P>(
        self,
        look: Look<I, P>,
        bound: Bound<I>,
        then: Handover,
    ) -> Next<I, P> {
        match self.rules.announces {
            true => look.ask(Awaited::Announce(then), Effect::Announce(bound.id)),
            false => look.view.hand_over(bound, then),
        }
    }

    /// Only what nobody was told of is ever deleted to make way for another.
    fn replaces<I, P>(self, view: &View<I, P>, bound: &Bound<I>) -> bool {
        self.rules.on_failed == OnFailed::Replace
            && bound.handover == Handover::Due
            && view.may_create
            && view.record.given_up < self.rules.most_given_up
    }

    /// A read that began after the grace period did not show the resource.
    fn missed<I: Clone, P: Clone>(self, look: Look<I, P>, bound: Bound<I>) -> Next<I, P> {
        let view = &look.view;
        let is_meant = view.deleting || view.destroys(&bound) || view.confirmed_absent;
        if !is_meant && self.recreates(view) && !look.overdue {
            return match bound.missed {
                Some(_) => view.wait(),
                None => view.advance(Stage::Bound(Bound {
                    missed: Some(self.now),
                    ..bound
                })),
            };
        }
        // A replay may have made another. Where tags are not removed, a copy would look the same.
        if view.abilities.tags && bound.handover != Handover::Waived {
            let find = Effect::Find(view.record.stamp.clone());
            return look.ask(Awaited::Others, find);
        }
        self.gone(look, bound)
    }

    fn recreates<I, P>(self, view: &View<I, P>) -> bool {
        self.rules.on_missing == OnMissing::Recreate
            && view.may_create
            && view.record.given_up < self.rules.most_given_up
    }

    fn clear<I: Clone + Eq, P: Clone>(
        self,
        look: Look<I, P>,
        bound: Bound<I>,
        sights: &[Sight<I>],
    ) -> Next<I, P> {
        let view = &look.view;
        let stamp = &view.record.stamp;
        if (sights.iter()).any(|it| it.id == bound.id && it.is_for(&stamp.uid)) {
            return view.wait();
        }
        let is_left = |it: &&Sight<I>| match it.mark() {
            Some(Mark::Pending) => it.stamp() == Some(stamp),
            mark => mark == Some(Mark::Doomed) && it.is_for(&stamp.uid),
        };
        match sights.iter().find(is_left) {
            Some(it) if it.mark() == Some(Mark::Pending) => {
                (Step::Dooming(look, it.id.clone()), Effect::Reread)
            }
            Some(it) => view.end_with(Effect::DeleteDuplicate(it.id.clone())),
            None => self.gone(look, bound),
        }
    }

    /// Nothing of the current attempt exists, or can still appear.
    fn gone<I: Clone, P: Clone>(self, mut look: Look<I, P>, bound: Bound<I>) -> Next<I, P> {
        let view = &mut look.view;
        let is_wanted = view.confirmed_absent || view.destroys(&bound) || self.recreates(view);
        if view.deleting {
            view.release()
        } else if is_wanted && view.may_create {
            view.record.given_up = match view.confirmed_absent || bound.handover.is_over() {
                true => 0,
                false => view.record.given_up.saturating_add(1),
            };
            self.open(look)
        } else {
            view.halt(Stop::Missing(bound.id))
        }
    }
}

impl<I, P> Look<I, P> {
    fn ask(self, awaited: Awaited, effect: Effect<I, P>) -> Next<I, P> {
        (Step::Holding(self, awaited), effect)
    }
}

impl<I: PartialEq, P: PartialEq> Look<I, P> {
    /// Once the record has gone, a replaced or restored object may use its stamp again. So the
    /// resource is a duplicate only if the record has outlasted the look that showed it.
    pub(super) fn doom(self, id: I, current: Option<View<I, P>>) -> Next<I, P> {
        match current {
            Some(it) if it.uid == self.view.uid && it.record == self.view.record && !it.paused => {
                it.end_with(Effect::Untag(id, Removal::Doom))
            }
            _ => done(Outcome::Stale),
        }
    }
}

impl<I, P> View<I, P> {
    /// Whether the resource goes with the object, or has failed and makes way for another.
    fn destroys(&self, bound: &Bound<I>) -> bool {
        match self.deleting {
            true => self.policy == Policy::Manage,
            false => bound.condemned && !bound.handover.is_over(),
        }
    }

    fn end_with(&self, request: Effect<I, P>) -> Next<I, P> {
        (Step::Ending(self.waiting()), request)
    }

    fn condemn(&self, bound: Bound<I>) -> Next<I, P> {
        self.advance(Stage::Bound(Bound {
            condemned: true,
            ..bound
        }))
    }

    fn hand_over(&self, bound: Bound<I>, handover: Handover) -> Next<I, P> {
        let record = self.record.at(Stage::Bound(Bound { handover, ..bound }));
        let given_up = if handover.is_over() {
            0
        } else {
            record.given_up
        };
        self.write(Record { given_up, ..record })
    }
}

impl<I> Sight<I> {
    /// An observer changes no tag, so it waits until the holder has handed the resource over.
    pub(super) fn observed(self) -> Outcome<I> {
        match self.mark() {
            Some(Mark::Pending) => Outcome::Busy(self.id),
            Some(Mark::Doomed | Mark::Contested) => {
                Outcome::Halted(Stop::Swept(self.id), Attempt(0))
            }
            _ => self.outcome(Attempt(0)),
        }
    }

    fn outcome(self, attempt: Attempt) -> Outcome<I> {
        match self.health {
            Health::Ready => Outcome::Ready(self.id),
            Health::Busy => Outcome::Busy(self.id),
            Health::Failed => Outcome::Halted(Stop::Broken(self.id), attempt),
        }
    }
}
