//! An object that is to take over what its own attempt did not make: a resource that a person
//! named, one that was found after a replace, or a record that came with a restore or a copy.
//!
//! Its claim is on the object before it lists the others, and it commits only if it has not changed
//! since. So of two objects that want one resource, at least one sees the other.

use super::{Effect, Look, Next, Pass, Step, Stop};
use crate::Uid;
use crate::create::Policy;
use crate::create::machine::{
    Bound, Handover, Health, Holder, Mark, Open, Record, Sight, Stage, Stamp, Tagging,
};

impl Pass<'_> {
    pub(super) fn inherit<I: Clone + Eq, P: Clone + PartialEq>(
        self,
        mut look: Look<I, P>,
    ) -> Next<I, P> {
        let view = &mut look.view;
        if let Stage::Bound(bound) = &view.record.stage {
            view.named = Some(bound.id.clone());
        }
        match (&view.named, view.policy) {
            // It never held the resource, so its deletion says nothing about that.
            _ if view.deleting => view.release(),
            (Some(_), _) | (_, Policy::Observe) => self.unstarted(look),
            (None, _) => look.count(None),
        }
    }

    pub(super) fn inspected<I: Clone + Eq, P: Clone + PartialEq>(
        self,
        mut look: Look<I, P>,
        id: I,
        sight: Option<Sight<I>>,
    ) -> Next<I, P> {
        let view = &mut look.view;
        let was_told =
            matches!(&view.record.stage, Stage::Bound(it) if it.handover == Handover::Done);
        let is_answer = matches!(view.record.stage, Stage::Open(_)) && !view.inherited;
        let stop = match sight {
            // A person may see what the attempt made before reads do. Binding starts a grace period.
            None if is_answer && !view.abilities.tags => {
                let (tags, health) = (Tagging::None, Health::Busy);
                return look.count(Some(Sight { id, tags, health }));
            }
            None => Stop::Missing(id),
            Some(sight) => match sight.tags {
                Tagging::Foreign => Stop::Foreign(id),
                Tagging::Ours(_, Mark::Doomed) => Stop::Swept(id),
                Tagging::Ours(_, Mark::Contested) if !was_told => Stop::Swept(id),
                _ => return look.count(Some(sight)),
            },
        };
        let is_default = view.named_by_default && matches!(stop, Stop::Missing(_));
        if view.deleting {
            view.release()
        } else if view.may_create && (view.confirmed_absent || is_default) {
            view.named = None;
            view.record.stage = Stage::Closed;
            self.find(look)
        } else {
            view.halt(stop)
        }
    }

    pub(super) fn counted<I: Clone + Eq, P: Clone + PartialEq>(
        self,
        look: Look<I, P>,
        sight: Option<Sight<I>>,
        holders: &[Holder<I>],
    ) -> Next<I, P> {
        let (view, origin) = (&look.view, look.origin(sight.as_ref()));
        let id = sight.as_ref().map(|sight| &sight.id);
        // Two accounts may each have a resource of one name, but only its tags can show that.
        let has_another =
            |it: &Holder<I>| it.elsewhere && origin.is_some_and(|uid| !it.descends_from(uid));
        let others =
            || (holders.iter()).filter(|it| it.uid != view.uid && !it.passive && !has_another(it));
        let rivals = others().filter(|other| {
            let is_heir = other.namesake || origin.is_some_and(|uid| other.descends_from(uid));
            // One that has another resource does not want this one, which is then a copy.
            id.map_or(is_heir, |id| {
                other.names.contains(id) || (is_heir && !other.is_bound())
            })
        });
        // The message names the one whose claim is oldest.
        let rival = rivals.max_by_key(|other| (other.namesake, other.has_own_record()));
        if view.deleting && rival.is_some() {
            return view.release();
        }
        if let Some(other) = rival {
            return view.halt(Stop::Held(id.cloned(), other.uid.clone()));
        }
        if let Some(other) = others().find(|other| other.may_hold_any()) {
            return view.halt(Stop::Unreadable(other.uid.clone()));
        }
        match (sight, view.record.stage.clone()) {
            (Some(sight), _) => view.write(self.taken(&look, sight)),
            (None, Stage::Open(open)) => view.advance(Stage::Open(Open {
                at: self.now,
                ..open
            })),
            (None, stage) => view.advance(stage),
        }
    }

    fn taken<I, P>(self, look: &Look<I, P>, sight: Sight<I>) -> Record<I, P> {
        let record = &look.view.record;
        let handover = match sight.mark() {
            Some(Mark::Contested) => Handover::Done,
            _ => Handover::Inherited,
        };
        let stamp = sight.stamp().map(|stamp| Stamp {
            uid: stamp.uid.clone(),
            attempt: stamp.attempt.max(record.stamp.attempt),
        });
        // An author who asks for nothing new does not say how the resource was named.
        let may_be_chosen = look.params.is_none() && look.view.abilities.tags;
        Record {
            chosen: stamp.is_some() && (record.chosen || self.rules.chosen || may_be_chosen),
            stamp: stamp.unwrap_or_else(|| record.stamp.clone()),
            stage: Stage::Bound(Bound::new(sight.id, self.now, handover)),
            given_up: 0,
        }
    }
}

impl<I: Clone, P> Look<I, P> {
    pub(super) fn inspect(self, id: I) -> Next<I, P> {
        (Step::Inspecting(self, id.clone()), Effect::Read(id))
    }

    pub(super) fn count(self, sight: Option<Sight<I>>) -> Next<I, P> {
        let id = sight.as_ref().map(|sight| sight.id.clone());
        let census = Effect::Census(id, self.origin(sight.as_ref()).cloned());
        (Step::Counting(self, sight), census)
    }

    /// The UID of the object that the resource was made for.
    fn origin<'a>(&'a self, sight: Option<&'a Sight<I>>) -> Option<&'a Uid> {
        let recorded = self.view.inherited.then_some(&self.view.record.stamp);
        let stamp = sight.and_then(Sight::stamp).or(recorded);
        stamp.map(|stamp| &stamp.uid)
    }
}
