//! When each job gets its turn. It changes the timing of decisions, and never one of them.

use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;

use foldhash::HashMap;

use crate::Backoff;
use crate::machine::Time;

/// Jobs in the order of their wake-ups, each at most once, and none while its last turn lasts.
///
/// `N` is a note that lasts for as long as its job keeps asking for turns.
#[derive(Debug)]
pub(super) struct Queue<J, N> {
    entries: HashMap<J, Entry<N>>,
    ready: VecDeque<J>,
    timers: BTreeMap<Timer, J>,
    timers_set: u64,
    backoff: Backoff,
}

type Timer = (Time, u64);

#[derive(Debug)]
struct Entry<N> {
    state: State,
    retries: u32,
    /// The end of a `Retry-After`, which not even a wake-up cuts short.
    held_until: Option<Time>,
    note: N,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum State {
    Ready,
    Delayed(Timer),
    Busy(Next),
}

/// What follows a turn.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Next {
    Nothing,
    Retry,
    Turn,
}

impl<J: Clone + Eq + Hash, N: Default> Queue<J, N> {
    pub(super) fn new(backoff: Backoff) -> Self {
        Self {
            entries: HashMap::default(),
            ready: VecDeque::new(),
            timers: BTreeMap::new(),
            timers_set: 0,
            backoff,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn note(&mut self, job: &J) -> Option<&mut N> {
        self.entries.get_mut(job).map(|entry| &mut entry.note)
    }

    /// Gives the job a turn soon, and starts its backoff over.
    pub(super) fn wake(&mut self, job: J) {
        let Some(entry) = self.entries.get_mut(&job) else {
            let entry = Entry {
                state: State::Ready,
                retries: 0,
                held_until: None,
                note: N::default(),
            };
            self.entries.insert(job.clone(), entry);
            return self.ready.push_back(job);
        };
        entry.retries = 0;
        match entry.state {
            State::Ready => {}
            State::Busy(_) => entry.state = State::Busy(Next::Turn),
            State::Delayed(timer) => {
                self.timers.remove(&timer);
                self.schedule(job, None);
            }
        }
    }

    pub(super) fn wake_all(&mut self) {
        for job in std::mem::take(&mut self.timers).into_values() {
            self.wake(job);
        }
    }

    /// Calls off the retry of a job whose subject is gone.
    pub(super) fn call_off(&mut self, job: &J) {
        match self.entries.get_mut(job).map(|entry| &mut entry.state) {
            Some(State::Busy(next @ Next::Retry)) => *next = Next::Nothing,
            Some(State::Delayed(timer)) => {
                self.timers.remove(timer);
                self.entries.remove(job);
            }
            _ => {}
        }
    }

    /// Asks, during a job's turn, for another after a backoff.
    pub(super) fn retry(&mut self, job: &J) {
        if let Some(State::Busy(next)) = self.entries.get_mut(job).map(|entry| &mut entry.state) {
            *next = Next::Retry.max(*next);
        }
    }

    /// Says, during a job's turn, that the next must not come before this time.
    pub(super) fn hold(&mut self, job: &J, until: Option<Time>) {
        if let Some(entry) = self.entries.get_mut(job) {
            entry.held_until = until;
        }
    }

    /// Begins a turn, which lasts until [`Queue::done`].
    pub(super) fn pop(&mut self, now: Time) -> Option<J> {
        while let Some(timer) = self.timers.first_entry()
            && timer.key().0 <= now
        {
            let job = timer.remove();
            self.entries.get_mut(&job)?.state = State::Ready;
            self.ready.push_back(job);
        }
        let job = self.ready.pop_front()?;
        let entry = self.entries.get_mut(&job)?;
        (entry.state, entry.held_until) = (State::Busy(Next::Nothing), None);
        Some(job)
    }

    pub(super) fn done(&mut self, job: J, now: Time) {
        let Some(entry) = self.entries.get_mut(&job) else {
            return;
        };
        match entry.state {
            State::Busy(Next::Nothing) => drop(self.entries.remove(&job)),
            State::Busy(Next::Retry) => {
                entry.retries = entry.retries.saturating_add(1);
                let delay = self.backoff.delay(entry.retries);
                self.schedule(job, Some(now + delay));
            }
            State::Busy(Next::Turn) => self.schedule(job, None),
            State::Ready | State::Delayed(_) => {}
        }
    }

    fn schedule(&mut self, job: J, time: Option<Time>) {
        let Some(entry) = self.entries.get_mut(&job) else {
            return;
        };
        if let Some(time) = time.max(entry.held_until) {
            self.timers_set += 1;
            entry.state = State::Delayed((time, self.timers_set));
            self.timers.insert((time, self.timers_set), job);
        } else {
            entry.state = State::Ready;
            self.ready.push_back(job);
        }
    }

    /// When [`Queue::pop`] next has a job.
    pub(super) fn next_turn(&self) -> Option<Time> {
        let first_timer = || self.timers.first_key_value().map(|((at, _), _)| *at);
        (self.ready.front().map(|_| Time::UNIX_EPOCH)).or_else(first_timer)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const START: Time = Time::UNIX_EPOCH;

    fn queue() -> Queue<u8, ()> {
        Queue::new(Backoff::default())
    }

    #[test]
    fn a_job_that_is_woken_during_its_turn_gets_one_more_after_it() {
        let mut queue = queue();
        queue.wake(1);
        assert_eq!(queue.pop(START), Some(1));
        queue.wake(1);
        queue.wake(1);
        queue.retry(&1);
        assert_eq!(queue.pop(START), None);
        queue.done(1, START);
        assert_eq!(queue.pop(START), Some(1));
        queue.done(1, START);
        assert_eq!((queue.len(), queue.next_turn()), (0, None));
    }

    #[test]
    fn a_retry_that_is_called_off_leaves_nothing_behind() {
        let mut queue = queue();
        for job in [1, 2] {
            queue.wake(job);
            queue.pop(START);
            queue.retry(&job);
        }
        queue.call_off(&1);
        queue.done(1, START);
        queue.done(2, START);
        assert_eq!(queue.len(), 1);
        queue.call_off(&2);
        assert_eq!((queue.len(), queue.next_turn()), (0, None));
    }

    #[test]
    fn retries_back_off_until_a_wake_up() {
        let mut queue = queue();
        let mut now = START;
        queue.wake(1);
        for longest in [800, 1600, 3200].map(Duration::from_millis) {
            assert_eq!(queue.pop(now), Some(1));
            queue.retry(&1);
            queue.done(1, now);
            assert_eq!(queue.pop(now), None);
            let next = queue.next_turn().unwrap();
            assert!((longest / 2..=longest).contains(&next.since(now)));
            now = next;
        }
        queue.wake(1);
        assert_eq!(queue.pop(START), Some(1));
        assert_eq!(queue.next_turn(), None);
    }
}
