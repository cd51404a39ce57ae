//! Everything that threads share goes through here, so that loom sees it.
#![allow(clippy::disallowed_types)]

use std::future::poll_fn;
use std::sync::PoisonError;
use std::task::{Poll, Waker};

#[cfg(tenure_loom)]
use loom::sync as primitives;
#[cfg(not(tenure_loom))]
use std::sync as primitives;

pub(crate) use primitives::{MutexGuard, RwLockReadGuard, RwLockWriteGuard, atomic};

/// A mutex without poisoning: one caller's panic must not fail all the others.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(primitives::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(primitives::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A reader-writer lock without poisoning.
#[derive(Debug, Default)]
pub(crate) struct RwLock<T>(primitives::RwLock<T>);

impl<T> RwLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(primitives::RwLock::new(value))
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Shared state that tasks can wait on.
///
/// A condition is tested and its waker stored under one lock, so no wake-up is lost. Every
/// update wakes every waiter: where there are many, give each a monitor of its own.
#[derive(Debug, Default)]
pub(crate) struct Monitor<T>(Mutex<Monitored<T>>);

#[derive(Debug, Default)]
struct Monitored<T> {
    value: T,
    waiters: Vec<(WaiterId, Waker)>,
    next_waiter: WaiterId,
}

type WaiterId = u64;

impl<T> Monitor<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(Monitored {
            value,
            waiters: Vec::new(),
            next_waiter: 0,
        }))
    }

    pub(crate) fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.0.lock().value)
    }

    /// Changes the state, and then wakes the waiters.
    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut inner = self.0.lock();
        let result = change(&mut inner.value);
        let waiters = std::mem::take(&mut inner.waiters);
        drop(inner);
        waiters.into_iter().for_each(|(_, waker)| waker.wake());
        result
    }

    /// Waits until `ready` gives a value. It is safe to cancel, and what `ready` changes wakes
    /// nobody.
    pub(crate) async fn wait<R>(&self, mut ready: impl FnMut(&mut T) -> Option<R>) -> R {
        let mut waiter = Waiter {
            monitor: self,
            id: None,
        };
        poll_fn(|context| {
            let mut inner = self.0.lock();
            inner.forget(waiter.id.take());
            if let Some(result) = ready(&mut inner.value) {
                return Poll::Ready(result);
            }
            let id = inner.next_waiter;
            inner.next_waiter += 1;
            inner.waiters.push((id, context.waker().clone()));
            waiter.id = Some(id);
            Poll::Pending
        })
        .await
    }
}

impl<T> Monitored<T> {
    fn forget(&mut self, waiter: Option<WaiterId>) {
        // IDs only grow, so the list is sorted.
        if let Some(waiter) = waiter
            && let Ok(index) = self.waiters.binary_search_by_key(&waiter, |(id, _)| *id)
        {
            self.waiters.remove(index);
        }
    }
}

/// Takes a cancelled wait's waker out, so that a quiet monitor does not grow.
struct Waiter<'a, T> {
    monitor: &'a Monitor<T>,
    id: Option<WaiterId>,
}

impl<T> Drop for Waiter<'_, T> {
    fn drop(&mut self) {
        if self.id.is_some() {
            self.monitor.0.lock().forget(self.id);
        }
    }
}

/// As `loom::model`, for a test that is too large without a bound on preemptions. It logs its count
/// as loom does, for `cargo verify` to read.
#[cfg(all(test, tenure_loom))]
pub(crate) fn model_within(preemptions: usize, test: fn()) {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    let count = std::sync::Arc::new(AtomicUsize::new(0));
    let (mut model, counter) = (loom::model::Builder::new(), count.clone());
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        counter.fetch_add(1, Relaxed);
        test();
    });
    println!("Completed in {} iterations", count.load(Relaxed));
}

#[cfg(all(test, not(tenure_loom)))]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_cancelled_wait_leaves_no_waker() {
        let monitor = Monitor::new(());
        assert_eq!(monitor.wait(|()| None::<()>).now_or_never(), None);
        assert!(monitor.0.lock().waiters.is_empty());
    }
}
