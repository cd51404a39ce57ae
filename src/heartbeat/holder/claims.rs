//! What callers, guards and the driver share: the machine under one lock, and who waits on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use educe::Educe;

use crate::Key;
use crate::heartbeat::Error;
use crate::heartbeat::machine::holder::{Effect, Health, Holder, Input, Reply, Request};
use crate::machine::{Machine, Time};
use crate::sync::Monitor;

#[derive(Debug)]
pub(in crate::heartbeat) struct Claims<P>(Monitor<State<P>>);

/// One acquire, from its first poll until its guard is dropped. Dropping it releases.
#[derive(Debug)]
pub(in crate::heartbeat) struct Claim<P: Clone> {
    claims: Arc<Claims<P>>,
    key: Key,
    gate: Arc<Gate<P>>,
}

/// Opens once, for all who waited for a key at that moment. It is set only under the lock of
/// [`State`], so a claim that is being dropped sees for certain whether it still counts.
type Gate<P> = Monitor<Option<Result<(P, Pulse), Error>>>;

/// Shared by the guards that name one UID.
pub(in crate::heartbeat) type Pulse = Arc<Monitor<Health>>;

#[derive(Debug, Educe)]
#[educe(Default(bound(false)))]
struct State<P> {
    machine: Holder<Key, P>,
    held: BTreeMap<Key, Held<P>>,
    /// Requests that the driver has yet to pick up.
    outbox: Vec<(Key, Request)>,
    /// Requests that have had no reply, picked up or not.
    outstanding: usize,
    closed: bool,
}

/// The claims on one key.
#[derive(Debug, Educe)]
#[educe(Default(bound(false)))]
struct Held<P> {
    claims: usize,
    /// How many of them wait at the gate.
    waiting: usize,
    gate: Arc<Gate<P>>,
    pulse: Pulse,
}

impl<P: Clone> Claims<P> {
    pub(in crate::heartbeat) fn new() -> Arc<Self> {
        Arc::new(Self(Monitor::default()))
    }

    pub(in crate::heartbeat) fn claim(self: &Arc<Self>, key: Key) -> Result<Claim<P>, Error> {
        let gate = self.0.update(|state| {
            if state.closed {
                return Err(Error::ShutDown);
            }
            let held = state.held.entry(key.clone()).or_default();
            held.claims += 1;
            held.waiting += 1;
            let gate = Arc::clone(&held.gate);
            state.post(&key, Input::Acquire);
            Ok(gate)
        })?;
        let claims = Arc::clone(self);
        Ok(Claim { claims, key, gate })
    }

    /// Waits for requests that callers and the cache have caused. It is safe to cancel.
    pub(in crate::heartbeat) async fn requests(&self) -> Vec<(Key, Request)> {
        let take = |state: &mut State<P>| {
            (!state.outbox.is_empty()).then(|| std::mem::take(&mut state.outbox))
        };
        self.0.wait(take).await
    }

    /// Answers a key's request, and returns its next.
    pub(in crate::heartbeat) fn reply(&self, key: &Key, reply: Reply<P>) -> Option<Request> {
        self.0.update(|state| {
            state.outstanding -= 1;
            state.feed(key, Input::Reply(reply))
        })
    }

    pub(super) fn post(&self, key: &Key, input: Input<P>) {
        self.0.update(|state| state.post(key, input));
    }

    /// Has every held object looked at again.
    pub(super) fn check(&self) {
        self.0.update(|state| {
            for key in Vec::from_iter(state.held.keys().cloned()) {
                state.post(&key, Input::Check);
            }
        });
    }

    /// Tells the guards that nobody looks after them any more.
    pub(super) fn abandon(&self) {
        self.close();
        (self.0).read(|state| {
            state
                .held
                .values()
                .for_each(|it| set(&it.pulse, Health::InDoubt))
        });
    }

    /// Fails those who wait for a key.
    pub(in crate::heartbeat) fn refuse(&self, key: &Key, error: Error) {
        self.0.update(|state| state.refuse(key, error));
    }

    /// Fails every acquire, now and from now on, and tells how many guards are left.
    pub(in crate::heartbeat) fn close(&self) -> usize {
        self.0.update(|state| {
            state.closed = true;
            for key in Vec::from_iter(state.held.keys().cloned()) {
                state.refuse(&key, Error::ShutDown);
            }
            state.held.values().map(|held| held.claims).sum()
        })
    }

    /// Waits until no request is outstanding.
    pub(in crate::heartbeat) async fn settled(&self) {
        let settled = |state: &mut State<P>| (state.outstanding == 0).then_some(());
        self.0.wait(settled).await;
    }
}

impl<P: Clone> State<P> {
    fn feed(&mut self, key: &Key, input: Input<P>) -> Option<Request> {
        let mut effects = Vec::new();
        // The holder uses no clock.
        (self.machine).handle(Time::UNIX_EPOCH, (key.clone(), input), &mut effects);
        let mut next = None;
        for (key, effect) in effects {
            match (effect, self.held.get_mut(&key)) {
                (Effect::Send(request), _) => {
                    self.outstanding += 1;
                    next = Some(request);
                }
                (Effect::Grant(payload), Some(held)) => {
                    set(&held.pulse, Health::Confirmed);
                    held.open(Ok((payload, Arc::clone(&held.pulse))));
                }
                // Later guards get a pulse of their own.
                (Effect::Warn(Health::Lost), Some(held)) => {
                    set(&std::mem::take(&mut held.pulse), Health::Lost);
                }
                (Effect::Warn(health), Some(held)) => set(&held.pulse, health),
                (_, None) => {}
            }
        }
        next
    }

    fn post(&mut self, key: &Key, input: Input<P>) {
        if let Some(request) = self.feed(key, input) {
            self.outbox.push((key.clone(), request));
        }
    }

    /// Releases for the callers at once, since they may not be polled again for a long time.
    fn refuse(&mut self, key: &Key, error: Error) {
        for _ in 0..self.held.get_mut(key).map_or(0, |it| it.open(Err(error))) {
            self.release(key, false);
        }
    }

    fn release(&mut self, key: &Key, was_waiting: bool) {
        if let Some(held) = self.held.get_mut(key) {
            held.waiting -= usize::from(was_waiting);
            held.claims -= 1;
            if held.claims == 0 {
                self.held.remove(key);
            }
        }
        self.post(key, Input::Release);
    }
}

impl<P> Held<P> {
    /// Opens the gate, and tells how many waited at it.
    fn open(&mut self, result: Result<(P, Pulse), Error>) -> usize {
        std::mem::take(&mut self.gate).update(|gate| *gate = Some(result));
        std::mem::take(&mut self.waiting)
    }
}

fn set(pulse: &Pulse, health: Health) {
    pulse.update(|known| *known = health);
}

impl<P: Clone> Claim<P> {
    pub(in crate::heartbeat) fn key(&self) -> &Key {
        &self.key
    }

    pub(in crate::heartbeat) async fn granted(&self) -> Result<(P, Pulse), Error> {
        self.gate.wait(|gate| gate.clone()).await
    }
}

impl<P: Clone> Drop for Claim<P> {
    fn drop(&mut self) {
        self.claims.0.update(|state| {
            let granted = self.gate.read(|gate| gate.as_ref().map(Result::is_ok));
            if granted != Some(false) {
                state.release(&self.key, granted.is_none());
            }
        });
    }
}
