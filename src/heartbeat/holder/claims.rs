//! What callers, guards and the driver share: the machine under one lock, and who waits on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Key;
use crate::backend::Preconditions;
use crate::heartbeat::Error;
use crate::heartbeat::machine::holder::{Effect, Holder, Input, Reply, Request};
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
type Gate<P> = Monitor<Option<Result<P, Error>>>;

#[derive(Debug)]
struct State<P> {
    machine: Holder<Key, P>,
    waiting: BTreeMap<Key, Waiting<P>>,
    /// Requests that the driver has yet to pick up.
    outbox: Vec<(Key, Request)>,
    /// Requests that have had no reply, picked up or not.
    outstanding: usize,
    claims: usize,
    closed: bool,
}

#[derive(Debug)]
struct Waiting<P> {
    gate: Arc<Gate<P>>,
    callers: usize,
}

impl<P: Clone> Claims<P> {
    pub(in crate::heartbeat) fn new() -> Arc<Self> {
        Arc::new(Self(Monitor::new(State {
            machine: Holder::default(),
            waiting: BTreeMap::new(),
            outbox: Vec::new(),
            outstanding: 0,
            claims: 0,
            closed: false,
        })))
    }

    pub(in crate::heartbeat) fn claim(self: &Arc<Self>, key: Key) -> Result<Claim<P>, Error> {
        let gate = self.0.update(|state| {
            if state.closed {
                return Err(Error::ShutDown);
            }
            let waiting = state.waiting.entry(key.clone()).or_insert_with(|| Waiting {
                gate: Arc::new(Monitor::new(None)),
                callers: 0,
            });
            waiting.callers += 1;
            let gate = Arc::clone(&waiting.gate);
            state.claims += 1;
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

    pub(in crate::heartbeat) fn cached(&self, key: &Key, reference: Option<Preconditions>) {
        (self.0).update(|state| state.post(key, Input::Cached(reference)));
    }

    /// Fails those who wait for a key.
    pub(in crate::heartbeat) fn refuse(&self, key: &Key, error: Error) {
        self.0.update(|state| state.refuse(key, error));
    }

    /// Fails every acquire, now and from now on, and tells how many guards are left.
    pub(in crate::heartbeat) fn close(&self) -> usize {
        self.0.update(|state| {
            state.closed = true;
            while let Some(key) = state.waiting.keys().next().cloned() {
                state.refuse(&key, Error::ShutDown);
            }
            state.claims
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
            match effect {
                Effect::Send(request) => {
                    self.outstanding += 1;
                    next = Some(request);
                }
                Effect::Grant(payload) => drop(self.open(&key, Ok(payload))),
            }
        }
        next
    }

    fn post(&mut self, key: &Key, input: Input<P>) {
        if let Some(request) = self.feed(key, input) {
            self.outbox.push((key.clone(), request));
        }
    }

    /// Opens a key's gate, and tells how many waited at it.
    fn open(&mut self, key: &Key, result: Result<P, Error>) -> usize {
        self.waiting.remove(key).map_or(0, |waiting| {
            waiting.gate.update(|gate| *gate = Some(result));
            waiting.callers
        })
    }

    /// Releases for the callers at once, since they may not be polled again for a long time.
    fn refuse(&mut self, key: &Key, error: Error) {
        for _ in 0..self.open(key, Err(error)) {
            self.release(key);
        }
    }

    fn stop_waiting(&mut self, key: &Key) {
        if let Some(waiting) = self.waiting.get_mut(key) {
            waiting.callers -= 1;
            if waiting.callers == 0 {
                self.waiting.remove(key);
            }
        }
    }

    fn release(&mut self, key: &Key) {
        self.claims -= 1;
        self.post(key, Input::Release);
    }
}

impl<P: Clone> Claim<P> {
    pub(in crate::heartbeat) fn key(&self) -> &Key {
        &self.key
    }

    pub(in crate::heartbeat) async fn granted(&self) -> Result<P, Error> {
        self.gate.wait(|gate| gate.clone()).await
    }
}

impl<P: Clone> Drop for Claim<P> {
    fn drop(&mut self) {
        self.claims.0.update(|state| {
            match self.gate.read(|gate| gate.as_ref().map(Result::is_ok)) {
                Some(false) => return,
                Some(true) => {}
                None => state.stop_waiting(&self.key),
            }
            state.release(&self.key);
        });
    }
}
