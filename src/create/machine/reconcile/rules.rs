//! What an object's record, and a look at the provider, call for.

use std::time::Duration;

use super::{Effect, Look, Next, Outcome, Sending, Step, done};
use crate::create::machine::{Attempt, Record, Sight, Stage, Stamp, View};
use crate::create::{Abilities, OnMissing, Policy};
use crate::machine::Time;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Rules {
    pub abilities: Abilities,
    pub grace: Duration,
    pub on_missing: OnMissing,
}

impl Rules {
    pub(super) fn begin<I: Clone, P: Clone>(
        &self,
        now: Time,
        view: View<I, P>,
        params: P,
    ) -> Next<I, P> {
        if view.deleting && !view.finalizer {
            return done(Outcome::Finalized);
        }
        if view.paused {
            return done(Outcome::Paused);
        }
        let look = |view, at: Time, params| Look {
            view,
            params,
            conclusive: now.since(at) >= self.grace,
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

    fn unstarted<I: Clone, P: Clone>(&self, now: Time, view: View<I, P>, params: P) -> Next<I, P> {
        match (view.named.clone(), view.policy, view.deleting) {
            (None, _, true) => view.release(),
            (None, Policy::Observe, false) => done(Outcome::Unnamed),
            (None, _, false) => self.open(now, &view, params),
            (Some(id), Policy::Observe, false) => (Step::Observing(id.clone()), Effect::Read(id)),
            (Some(id), _, _) => view.bind(now, id),
        }
    }

    /// An open attempt shows no resource, or the provider has no way to show one.
    pub(super) fn nothing_found<I: Clone, P: Clone>(
        &self,
        now: Time,
        look: Look<I, P>,
    ) -> Next<I, P> {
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
        } else if view.policy != Policy::Observe && (self.abilities.token || self.can_find()) {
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

    pub(super) fn seen<I: Clone, P: Clone>(
        &self,
        now: Time,
        look: Look<I, P>,
        id: I,
        sight: Sight,
    ) -> Next<I, P> {
        let view = &look.view;
        match sight {
            Sight::Absent if !look.conclusive => done(view.waiting()),
            // A replay may have made another before this one was recorded.
            Sight::Absent if self.abilities.tags => {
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
    pub(super) fn destroyed<I: Clone, P: Clone>(
        &self,
        now: Time,
        look: Look<I, P>,
        id: I,
    ) -> Next<I, P> {
        let view = look.view;
        let wanted = self.on_missing == OnMissing::Recreate || view.confirmed_absent;
        if view.deleting {
            view.release()
        } else if wanted && view.policy != Policy::Observe {
            self.open(now, &view, look.params)
        } else {
            done(Outcome::Missing(id, view.record.attempt))
        }
    }

    fn open<I: Clone, P: Clone>(&self, now: Time, view: &View<I, P>, params: P) -> Next<I, P> {
        let attempt = Attempt(view.record.attempt.0.saturating_add(1));
        self.send(now, view, attempt, 1, params)
    }

    /// Every send follows a write of its own, which counts it and restarts the grace period.
    fn send<I: Clone, P: Clone>(
        &self,
        now: Time,
        view: &View<I, P>,
        attempt: Attempt,
        sends: u32,
        params: P,
    ) -> Next<I, P> {
        let frozen = self.abilities.token.then(|| params.clone());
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
        let first = sends == 1;
        (Step::Intending(Sending { stamp, first }, params), write)
    }

    fn can_find(&self) -> bool {
        self.abilities.tags || self.abilities.name
    }
}
