//! An object that records no resource: it looks for one, and otherwise sends Create.

use super::{Effect, Look, Next, Outcome, Pass, Sending, Step, Stop, done};
use crate::create::machine::{
    Attempt, Bound, Handover, Mark, Open, Record, Sight, Stage, Stamp, View,
};
use crate::create::{Abilities, OnMissing, Policy};

/// The record keeps no more sets of parameters for one token.
const MOST_FROZEN: usize = 4;

impl Pass<'_> {
    pub(super) fn unstarted<I: Clone + Eq, P: Clone + PartialEq>(
        self,
        look: Look<I, P>,
    ) -> Next<I, P> {
        let view = &look.view;
        match (view.named.clone(), view.policy, view.deleting) {
            (None, _, true) | (_, Policy::Observe, true) => view.release(),
            (None, Policy::Observe, false) => view.halt(Stop::Unnamed),
            (Some(id), Policy::Observe, false) => (Step::Observing(id.clone()), Effect::Read(id)),
            (Some(id), ..) => look.inspect(id),
            (None, ..) => self.find(look),
        }
    }

    pub(super) fn find<I: Clone + Eq, P: Clone + PartialEq>(self, look: Look<I, P>) -> Next<I, P> {
        let stamp = look.view.record.stamp.clone();
        match look.view.record.stage {
            _ if !look.view.can_find() => self.nothing_found(look),
            // A replaced object has lost its record, and looks just like a new one.
            Stage::Closed => (Step::Finding(look), Effect::Search(stamp)),
            _ => (Step::Finding(look), Effect::Find(stamp)),
        }
    }

    pub(super) fn found<I: Clone + Eq, P: Clone + PartialEq>(
        self,
        look: Look<I, P>,
        mut sights: Vec<Sight<I>>,
        has_sent: bool,
    ) -> Next<I, P> {
        let view = &look.view;
        let Stamp { uid, attempt } = &view.record.stamp;
        let is_open = matches!(view.record.stage, Stage::Open(_));
        let is_new = *attempt == Attempt(0) && !view.confirmed_absent;
        let is_swept = |it: &Sight<I>| matches!(it.mark(), Some(Mark::Doomed | Mark::Contested));
        let swept = sights
            .iter()
            .find(|it| is_swept(it))
            .map(|it| it.id.clone());
        let swept = swept.filter(|_| !view.deleting && !view.confirmed_absent);
        sights.retain(|sight| sight.mark().is_some() && !is_swept(sight));
        let leftover = sights.iter().find(|sight| !sight.is_for(uid));
        let leftover = leftover.map(|sight| sight.id.clone());

        let in_the_way = sights.iter().find(|it| look.is_blocked_by(it)).cloned();

        // Any other that an earlier attempt made was given up. A later one means that the record was lost.
        let rank = |it: &Sight<I>| {
            (
                it.mark() == Some(Mark::Told),
                it.stamp().map(|it| it.attempt),
            )
        };
        let is_current = |other: Attempt| other > *attempt || (is_open && other == *attempt);
        sights.retain(|it| it.is_for(uid) && it.stamp().is_some_and(|it| is_current(it.attempt)));
        let best = sights.iter().map(rank).max();
        // A lagging read can show the pending tag on a resource, and none on its later copy.
        let is_alike = |it: &Sight<I>| !is_open && best.is_some_and(|best| best.1 == rank(it).1);
        sights.retain(|sight| Some(rank(sight)) == best || is_alike(sight));

        let bind = |sight: &Sight<I>, handover| {
            view.advance(Stage::Bound(Bound::new(
                sight.id.clone(),
                self.now,
                handover,
            )))
        };
        let is_this_attempt = |sight: &Sight<I>| sight.stamp() == Some(&view.record.stamp);
        let named = sights.iter().find(|it| view.named.as_ref() == Some(&it.id));
        match (named.map_or(&sights[..], std::slice::from_ref), leftover) {
            // A lagging read may show a resource that is gone, and hide the last send's.
            ([one, ..], _) if !is_this_attempt(one) && !look.conclusive => view.wait(),
            ([_, ..], _) if self.may_yet_replay(view) => view.wait(),
            ([one, ..], _) if is_this_attempt(one) && one.mark() == Some(Mark::Pending) => {
                bind(one, Handover::Due)
            }
            ([one], _) if is_this_attempt(one) => bind(one, Handover::Inherited),
            ([one], _) => look.count(Some(one.clone())),
            ([one, other, ..], _) => view.halt(Stop::Ambiguous(one.id.clone(), other.id.clone())),
            ([], _) if in_the_way.is_some() => look.count(in_the_way),
            ([], Some(id)) if is_new => view.halt(Stop::Leftover(id)),
            ([], _) if has_sent && !is_open && !view.finalizer => done(Outcome::Stale),
            ([], _) => match swept {
                Some(id) => view.halt(Stop::Swept(id)),
                None => self.nothing_found(look),
            },
        }
    }

    /// Whether a replay has yet to time out. Binding would start the grace period too soon for it.
    fn may_yet_replay<I, P>(self, view: &View<I, P>) -> bool {
        let is_due = |open: &Open<P>| open.sends > 1 && self.now.since(open.at) < self.rules.flight;
        !view.abilities.token && matches!(&view.record.stage, Stage::Open(open) if is_due(open))
    }

    /// No resource shows, or the provider has no way to show one.
    pub(super) fn nothing_found<I: Clone + Eq, P: Clone + PartialEq>(
        self,
        look: Look<I, P>,
    ) -> Next<I, P> {
        let view = &look.view;
        let Stage::Open(open) = &view.record.stage else {
            return self.open(look);
        };
        // With a token alone, a replay is the only way to learn the ID, even to delete it.
        let can_replay = view.abilities.token || (view.can_find() && look.params.is_some());
        if !look.conclusive {
            view.wait()
        } else if let Some(id) = view.named.clone() {
            look.inspect(id)
        } else if view.confirmed_absent {
            view.advance(Stage::Closed)
        } else if view.deleting && view.can_find() {
            view.release()
        } else if !view.may_create || !can_replay {
            view.halt(Stop::Unknown)
        } else if look.overdue {
            self.replay(view, open, look.params.clone())
        } else if view.deleting {
            view.wait()
        } else {
            done(Outcome::Overdue)
        }
    }

    /// Begins the next attempt.
    pub(super) fn open<I: Clone, P: Clone>(self, look: Look<I, P>) -> Next<I, P> {
        let Look { view, params, .. } = look;
        let Some(params) = params.filter(|_| view.may_create) else {
            return view.halt(Stop::Unnamed);
        };
        let stamp = Stamp {
            uid: view.uid.clone(),
            attempt: Attempt(view.record.stamp.attempt.0.saturating_add(1)),
        };
        let open = Open {
            sends: 1,
            at: self.now,
            frozen: Vec::from_iter(view.abilities.token.then(|| params.clone())),
            refusals: 0,
        };
        let intent = Record {
            stamp,
            chosen: self.rules.chosen,
            ..view.record.at(Stage::Open(open))
        };
        // A name that outlasts rejections can be found again once the record is lost.
        let keeps_name = view.abilities == Abilities::NONE.with_name();
        let if_refused = keeps_name.then(|| view.record.at(Stage::Closed));
        send(&view, intent, if_refused, params)
    }

    fn replay<I: Clone, P: Clone + PartialEq>(
        self,
        view: &View<I, P>,
        last: &Open<P>,
        params: Option<P>,
    ) -> Next<I, P> {
        let mut frozen = last.frozen.clone();
        let added = params.clone().filter(|params| last.would_add(params));
        // The first replay asks what became of the first send. Later, a correction goes first.
        let place = if last.sends == 1 { frozen.len() } else { 0 };
        frozen.splice(place..place, added.filter(|_| view.abilities.token));
        let Some(params) = frozen.first().cloned().or(params) else {
            return view.halt(Stop::Unknown);
        };
        let enough = self.rules.refusals.saturating_mul(frozen.len() as u8);
        let tried = frozen.len().min(1);
        frozen.rotate_left(tried);
        let open = |refusals| {
            view.record.at(Stage::Open(Open {
                sends: last.sends.saturating_add(1),
                at: self.now,
                frozen: frozen.clone(),
                refusals,
            }))
        };
        // A provider that held a resource for the token would have answered with its ID.
        let refusals = last.refusals.saturating_add(1).min(enough);
        let may_move_on = view.deleting || self.rules.on_missing == OnMissing::Recreate;
        let if_refused = match refusals == enough && may_move_on {
            true => view.record.at(Stage::Closed),
            false => open(refusals),
        };
        let if_refused = view.abilities.token.then_some(if_refused);
        send(view, open(0), if_refused, params)
    }
}

impl<I: Eq, P> Look<I, P> {
    /// Whether this resource of ours has the chosen name, so that no attempt can succeed.
    fn is_blocked_by(&self, sight: &Sight<I>) -> bool {
        let view = &self.view;
        let has_the_name = match &view.chosen_id {
            Some(id) => sight.id == *id,
            // One that was handed over could as well be a copy, with somebody's data.
            None => sight.mark() == Some(Mark::Pending),
        };
        let has_word = view.named.is_some() || view.confirmed_absent || view.deleting;
        has_the_name
            && sight.is_for(&view.record.stamp.uid)
            && view.record.chosen
            && self.conclusive
            && !has_word
    }
}

impl<P: PartialEq> Open<P> {
    pub(super) fn would_add(&self, params: &P) -> bool {
        self.frozen.len() < MOST_FROZEN && !self.frozen.contains(params)
    }
}

/// Every send follows a write of its own, which counts it and restarts the grace period.
fn send<I: Clone, P: Clone>(
    view: &View<I, P>,
    intent: Record<I, P>,
    if_refused: Option<Record<I, P>>,
    params: P,
) -> Next<I, P> {
    let write = Effect::Write(view.unchanged(), intent.clone());
    let sending = Sending {
        unchanged: view.unchanged(),
        intent,
        if_refused,
    };
    (Step::Intending(sending, params), write)
}
