//! The holder: publish a reference, then look at the object, and only then hand out a guard.
//!
//! The order is the whole argument. A collector deletes a marked version only if a read of the
//! references, begun after it saw that version, found none. If that read missed our reference,
//! then our look at the object came later still, so we saw the mark and cleared it.

use std::collections::BTreeMap;

use crate::backend::Preconditions;
use crate::machine::{Machine, Time, Visit, Visitor};

/// One process's claims, by the key of the object. `P` is what a guard carries.
///
/// A key has at most one request outstanding, and every request must get exactly one [`Reply`].
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Holder<K, P> {
    holds: BTreeMap<K, Hold<P>>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Input<P> {
    /// A caller wants the object. Exactly one `Release` follows, with or without a grant.
    Acquire,
    /// A guard, or an unfinished acquire, was dropped.
    Release,
    /// The cache shows our reference at this version, or with `None` shows it gone.
    Cached(Option<Preconditions>),
    Reply(Reply<P>),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Effect<P> {
    Send(Request),
    /// Give a guard to every caller who waits for the key.
    Grant(P),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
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

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Reply<P> {
    /// The reference, as created or renewed.
    Reference {
        at: Preconditions,
        deleting: bool,
    },
    /// The object, as read or created.
    Object {
        at: Preconditions,
        deleting: bool,
        marked: bool,
        payload: P,
    },
    /// The reference is deleted, the mark cleared or the pause over.
    Done,
    Absent,
    /// The name is taken, or a precondition does not hold.
    Conflict,
    /// Refused or unanswered: a write may yet land.
    Failed,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Hold<P> {
    /// Guards and waiting acquires.
    claims: usize,
    step: Step<P>,
    /// The reference as we wrote it, which lets a release go ahead of the cache.
    written: Option<Preconditions>,
    /// The reference as cached, which reveals late writes and those of an earlier process.
    /// Either may be the newer, so neither replaces the other.
    cached: Option<Preconditions>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
enum Step<P> {
    /// No request is outstanding, and the reference cannot be relied on.
    Idle,
    Publishing,
    /// The reference stands; the object is being read or created.
    Looking,
    Clearing(P),
    Held(P),
    Releasing(Preconditions),
    Paused {
        published: bool,
    },
}

impl<K, P> Default for Holder<K, P> {
    fn default() -> Self {
        Self {
            holds: BTreeMap::new(),
        }
    }
}

impl<K: Clone + Ord, P: Clone> Machine for Holder<K, P> {
    type Input = (K, Input<P>);
    type Effect = (K, Effect<P>);

    fn handle(&mut self, _: Time, (key, input): Self::Input, effects: &mut Vec<Self::Effect>) {
        let hold = self.holds.entry(key.clone()).or_insert(Hold {
            claims: 0,
            step: Step::Idle,
            written: None,
            cached: None,
        });
        let effect = hold.handle(input);
        if matches!(hold.step, Step::Idle) {
            self.holds.remove(&key);
        }
        effects.extend(effect.map(|effect| (key, effect)));
    }
}

impl<P: Clone> Hold<P> {
    fn handle(&mut self, input: Input<P>) -> Option<Effect<P>> {
        match input {
            Input::Acquire => {
                self.claims += 1;
                if let Step::Held(payload) = &self.step {
                    return Some(Effect::Grant(payload.clone()));
                }
            }
            Input::Release => self.claims = self.claims.saturating_sub(1),
            Input::Cached(reference) => self.cached = reference,
            Input::Reply(reply) => return self.take_reply(reply),
        }
        match self.step {
            Step::Idle => self.begin(),
            Step::Held(_) if self.claims == 0 => self.release(),
            _ => None,
        }
    }

    fn take_reply(&mut self, reply: Reply<P>) -> Option<Effect<P>> {
        if let Reply::Reference { at, .. } = &reply {
            self.written = Some(at.clone());
        }
        match (std::mem::replace(&mut self.step, Step::Idle), reply) {
            (Step::Looking | Step::Clearing(_), Reply::Failed) => self.pause(true),
            (_, Reply::Failed) => self.pause(false),
            (Step::Releasing(tried), _) => {
                // After a conflict there is a newer version, and the cache will show it.
                self.written.take_if(|known| *known == tried);
                self.cached.take_if(|known| *known == tried);
                self.begin()
            }
            _ if self.claims == 0 => self.release(),

            // What is being deleted can vanish at any moment, so wait until it has.
            (_, Reply::Reference { deleting: true, .. }) => self.pause(false),
            (_, Reply::Object { deleting: true, .. }) => self.pause(true),

            (Step::Publishing, Reply::Conflict) => {
                self.send(Step::Publishing, Request::RenewReference)
            }
            (Step::Publishing, Reply::Absent) | (Step::Paused { published: false }, _) => {
                self.begin()
            }
            (Step::Looking, Reply::Absent) => self.send(Step::Looking, Request::CreateObject),
            (
                _,
                Reply::Object {
                    marked: true,
                    at,
                    payload,
                    ..
                },
            ) => self.send(Step::Clearing(payload), Request::ClearMark(at)),
            (_, Reply::Object { payload, .. }) | (Step::Clearing(payload), Reply::Done) => {
                self.step = Step::Held(payload.clone());
                Some(Effect::Grant(payload))
            }
            // The reference stands, and the object is unseen or has changed since.
            _ => self.send(Step::Looking, Request::ReadObject),
        }
    }

    fn begin(&mut self) -> Option<Effect<P>> {
        if self.claims == 0 {
            return self.release();
        }
        self.send(Step::Publishing, Request::CreateReference)
    }

    fn release(&mut self) -> Option<Effect<P>> {
        self.step = Step::Idle;
        let at = self.written.as_ref().or(self.cached.as_ref())?.clone();
        self.send(Step::Releasing(at.clone()), Request::DeleteReference(at))
    }

    fn pause(&mut self, published: bool) -> Option<Effect<P>> {
        self.send(Step::Paused { published }, Request::Pause)
    }

    fn send(&mut self, step: Step<P>, request: Request) -> Option<Effect<P>> {
        self.step = step;
        Some(Effect::Send(request))
    }
}

impl<K, P: Visit> Visit for Holder<K, P> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        for hold in self.holds.values_mut() {
            hold.written.visit(visitor);
            hold.cached.visit(visitor);
            match &mut hold.step {
                Step::Clearing(payload) | Step::Held(payload) => payload.visit(visitor),
                Step::Releasing(at) => at.visit(visitor),
                Step::Idle | Step::Publishing | Step::Looking | Step::Paused { .. } => {}
            }
        }
    }
}
