//! The holder: publish a reference, then look at the object, and only then hand out a guard.
//!
//! The order is the whole argument. A collector deletes a marked version only if a read of the
//! references, begun after it saw that version, found none. If that read missed our reference,
//! then our look at the object came later still, so we saw the mark and cleared it.
//!
//! Others may delete the reference or the object. The cache usually tells of the first at once, but
//! can miss it. So the object is read again for each new guard and on a timer: if it is marked or
//! absent, the reference may be gone, and the holder starts over.

use std::collections::BTreeMap;

use educe::Educe;

use crate::Uid;
use crate::backend::Preconditions;
use crate::machine::{Machine, Time, Visit};

/// One process's claims, by the key of the object. `P` is what a guard carries.
///
/// A key has at most one request outstanding, and every request must get exactly one [`Reply`].
#[derive(Clone, Debug, Educe, Eq, Hash, PartialEq, Visit)]
#[educe(Default(bound(false)))]
pub struct Holder<K, P> {
    holds: BTreeMap<K, Hold<P>>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Input<P> {
    /// A caller wants the object. Exactly one `Release` follows, with or without a grant.
    Acquire,
    /// A guard, or an unfinished acquire, was dropped.
    Release,
    /// The timer says that it is time to look at a held object again.
    Check,
    /// The cache shows our reference at this version.
    Cached(Preconditions),
    /// The cache shows that our reference, last at this version, is gone or no longer names the object.
    Gone(Preconditions),
    Reply(Reply<P>),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Effect<P> {
    Send(Request),
    /// Confirm the key's guards that are not lost, and give one to every caller who waits.
    Grant(P),
    /// Tell the key's guards that are not lost.
    Warn(Health),
}

/// What a holder knows about the object of a [`Guard`](crate::heartbeat::Guard).
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq, Visit)]
#[non_exhaustive]
pub enum Health {
    /// The object was there, and safe from collectors, when the holder last looked.
    #[default]
    Confirmed,
    /// The holder has failed to read the object or to keep its reference in place, and keeps trying.
    /// The object may be collected if this lasts.
    InDoubt,
    /// The object with the guard's UID has been deleted. This is final: acquire the key again.
    Lost,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Request {
    CreateReference,
    /// Write a fresh nonce, so that no release sent earlier still matches the version.
    RenewReference,
    DeleteReference(Preconditions),
    /// Read from the server, never from a cache.
    ReadObject,
    CreateObject,
    ClearMark(Preconditions),
    /// Back off, and then reply `Done`.
    Pause,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Reply<P> {
    /// The reference, as created or renewed.
    Reference(Preconditions),
    /// The object, as read or created.
    Unmarked(Uid, P),
    Marked(Preconditions, P),
    /// The reference or the object waits for its finalizers, and can vanish at any moment.
    Deleting,
    /// The reference is deleted, the mark cleared or the pause over.
    Done,
    Absent,
    /// The name is taken, or a precondition does not hold.
    Conflict,
    /// Refused or unanswered: a write may yet land.
    Failed,
}

#[derive(Clone, Debug, Educe, Eq, Hash, PartialEq, Visit)]
#[educe(Default(bound(false)))]
struct Hold<P> {
    /// Guards and waiting acquires.
    claims: usize,
    #[educe(Default = Step::Idle)]
    step: Step<P>,
    /// The reference as we wrote it, which lets a release go ahead of the cache.
    written: Option<Preconditions>,
    /// The reference as cached, which reveals late writes and those of an earlier process.
    /// Either may be the newer, so neither replaces the other.
    cached: Option<Preconditions>,
    /// A reference that the cache has shown gone while a request was outstanding.
    vanished: Option<Preconditions>,
    /// The object that the guards name, unless they are lost.
    granted: Option<Uid>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
enum Step<P> {
    /// No request is outstanding, and the reference cannot be relied on.
    Idle,
    Doing(Stage),
    Paused(Stage),
    Clearing(Option<Uid>, P),
    Held,
    Releasing(Preconditions),
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
enum Stage {
    Publish,
    /// The reference has just been written; the object is read or created.
    Look,
    /// The reference was written some time ago; the object is read.
    Check,
}

impl<K: Clone + Ord, P> Machine for Holder<K, P> {
    type Input = (K, Input<P>);
    type Effect = (K, Effect<P>);

    fn handle(&mut self, _: Time, (key, input): Self::Input, effects: &mut Vec<Self::Effect>) {
        let hold = self.holds.entry(key.clone()).or_default();
        if let Input::Reply(Reply::Reference(at)) = &input {
            hold.written = Some(at.clone());
        }
        let warning = hold.warning(&input).map(Effect::Warn);
        let effect = hold.handle(input);
        if matches!(hold.step, Step::Idle) {
            self.holds.remove(&key);
        }
        effects.extend((warning.into_iter().chain(effect)).map(|effect| (key.clone(), effect)));
    }
}

impl<P> Hold<P> {
    /// What an answer means for the guards that are out.
    fn warning(&mut self, input: &Input<P>) -> Option<Health> {
        let (Input::Reply(reply), Some(granted)) = (input, &self.granted) else {
            return None;
        };
        let is_lost = match (&self.step, reply) {
            (_, Reply::Failed) | (Step::Doing(Stage::Publish), Reply::Deleting) => {
                return Some(Health::InDoubt);
            }
            (Step::Doing(Stage::Publish), _) => false,
            (_, Reply::Unmarked(uid, _)) => uid != granted,
            (_, Reply::Marked(at, _)) => at.uid != self.granted,
            (_, reply) => matches!(reply, Reply::Absent | Reply::Deleting),
        };
        let lost = self.granted.take_if(|_| is_lost).map(|_| Health::Lost);
        // Whoever deletes each reference before the object is read keeps the mark from being cleared.
        let is_outrun = self.vanished.as_ref().is_some_and(|it| self.ends_ours(it));
        lost.or(is_outrun.then_some(Health::InDoubt))
    }

    fn handle(&mut self, input: Input<P>) -> Option<Effect<P>> {
        let wants_look = matches!(input, Input::Acquire | Input::Check);
        match input {
            Input::Acquire => self.claims += 1,
            Input::Release => self.claims = self.claims.saturating_sub(1),
            Input::Check => {}
            Input::Cached(reference) => self.cached = Some(reference),
            Input::Gone(gone) => {
                self.cached = None;
                // The cache can be quicker than the answer that tells us the reference's UID.
                if self.ends_ours(&gone) || matches!(self.step, Step::Doing(Stage::Publish)) {
                    self.vanished = Some(gone);
                }
            }
            Input::Reply(reply) => return self.take_reply(reply),
        }
        self.granted.take_if(|_| self.claims == 0);
        match self.step {
            Step::Idle => self.start(Stage::Publish),
            Step::Held if self.claims == 0 => self.release(),
            // The pause keeps us from racing whoever deletes it at full speed.
            Step::Held if self.vanished.take().is_some() => self.pause(Stage::Publish),
            Step::Held if wants_look => self.start(Stage::Check),
            _ => None,
        }
    }

    fn take_reply(&mut self, reply: Reply<P>) -> Option<Effect<P>> {
        use Stage::{Check, Look, Publish};
        let vanished = self.vanished.take().is_some_and(|it| self.ends_ours(&it));
        match (std::mem::replace(&mut self.step, Step::Idle), reply) {
            (Step::Releasing(_), Reply::Failed) => self.pause(Publish),
            (Step::Releasing(tried), _) => {
                // After a conflict there is a newer version, and the cache will show it.
                self.written.take_if(|known| *known == tried);
                self.cached.take_if(|known| *known == tried);
                self.start(Publish)
            }
            _ if self.claims == 0 => self.release(),
            (Step::Paused(_), _) if vanished => self.start(Publish),
            (Step::Paused(stage), _) => self.start(stage),
            _ if vanished => self.pause(Publish),

            (Step::Doing(stage), Reply::Failed | Reply::Deleting) => self.pause(stage),
            (Step::Clearing(..), Reply::Failed) => self.pause(Look),
            (Step::Doing(Publish), Reply::Conflict) => self.send(Publish, Request::RenewReference),
            (Step::Doing(Publish), Reply::Absent)
            | (Step::Doing(Check), Reply::Absent | Reply::Marked(..)) => self.start(Publish),
            (Step::Doing(Look), Reply::Absent) => self.send(Look, Request::CreateObject),
            (_, Reply::Marked(at, payload)) => {
                self.step = Step::Clearing(at.uid.clone(), payload);
                Some(Effect::Send(Request::ClearMark(at)))
            }
            (_, Reply::Unmarked(uid, payload)) => self.grant(Some(uid), payload),
            (Step::Clearing(uid, payload), Reply::Done) => self.grant(uid, payload),
            // The reference stands, and the object is unseen or has changed since.
            _ => self.start(Look),
        }
    }

    /// Whether `gone` is the reference that we wrote, or one that a late create put in its place.
    fn ends_ours(&self, gone: &Preconditions) -> bool {
        (self.written.as_ref())
            .is_some_and(|ours| ours.uid == gone.uid || ours.version < gone.version)
    }

    fn start(&mut self, stage: Stage) -> Option<Effect<P>> {
        match stage {
            _ if self.claims == 0 => self.release(),
            Stage::Publish => self.send(stage, Request::CreateReference),
            Stage::Look | Stage::Check => self.send(stage, Request::ReadObject),
        }
    }

    fn grant(&mut self, uid: Option<Uid>, payload: P) -> Option<Effect<P>> {
        (self.step, self.granted) = (Step::Held, uid);
        Some(Effect::Grant(payload))
    }

    fn release(&mut self) -> Option<Effect<P>> {
        self.step = Step::Idle;
        let at = self.written.as_ref().or(self.cached.as_ref())?.clone();
        self.step = Step::Releasing(at.clone());
        Some(Effect::Send(Request::DeleteReference(at)))
    }

    fn pause(&mut self, before: Stage) -> Option<Effect<P>> {
        self.step = Step::Paused(before);
        Some(Effect::Send(Request::Pause))
    }

    fn send(&mut self, stage: Stage, request: Request) -> Option<Effect<P>> {
        self.step = Step::Doing(stage);
        Some(Effect::Send(request))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Version;

    /// Whether a guard is granted, if our reference is at version 5 and another goes during the look.
    fn grants_after_the_end_of(version: u64) -> bool {
        let at = |n| Preconditions::new(Uid::from_number(n), Version::from_number(n));
        let (mut holder, mut effects) = (Holder::default(), Vec::new());
        for input in [
            Input::Acquire,
            Input::Reply(Reply::Reference(at(5))),
            Input::Gone(at(version)),
            Input::Reply(Reply::Unmarked(Uid::from_number(1), ())),
        ] {
            holder.handle(Time::UNIX_EPOCH, ((), input), &mut effects);
        }
        effects.contains(&((), Effect::Grant(())))
    }

    #[test]
    fn only_the_end_of_an_earlier_reference_leaves_ours_standing() {
        assert_eq!([4, 5, 6].map(grants_after_the_end_of), [true, false, false]);
    }
}
