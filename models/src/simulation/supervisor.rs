//! Runs work on threads that can be left behind, since code under test may never return.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::task::Context;
use std::thread;
use std::time::Duration;

use futures_util::task::AtomicWaker;

use super::fault::Plan;
use super::lock;
use crate::check::panic_message;

const TICK: Duration = Duration::from_millis(100);
/// Controllers' futures are deep in a debug build. This is what a main thread gets.
const STACK: usize = 8 << 20;

/// How a worker shows that it is alive, and where it is.
#[derive(Default)]
pub(super) struct Pulse {
    beats: AtomicU64,
    turn: AtomicU64,
    plan: Mutex<Plan>,
    is_abandoned: AtomicBool,
    waker: AtomicWaker,
}

impl Pulse {
    pub(super) fn beat(&self) {
        self.beats.fetch_add(1, Relaxed);
    }

    pub(super) fn begin_run(&self, plan: &Plan) {
        lock(&self.plan).clone_from(plan);
        self.turn.store(0, Relaxed);
        self.beat();
    }

    /// Counts one more turn of a process in this run, and gives its number.
    pub(super) fn begin_turn(&self) -> u64 {
        self.beat();
        self.turn.fetch_add(1, Relaxed) + 1
    }

    pub(super) fn is_abandoned(&self, cx: &Context<'_>) -> bool {
        self.waker.register(cx.waker());
        self.was_abandoned()
    }

    pub(super) fn forget_waker(&self) {
        self.waker.take();
    }

    pub(super) fn was_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }
}

pub(super) enum Trouble {
    /// A process never gave this turn of this run back.
    Stuck(Plan, u64),
    Failed(String),
}

/// Gives what each worker returned. `tick` is called ten times a second meanwhile.
pub(super) fn supervise<T: Send + 'static>(
    workers: usize,
    patience: Duration,
    mut tick: impl FnMut(),
    work: impl Fn(&Arc<Pulse>) -> T + Send + Sync + 'static,
) -> Result<Vec<T>, Trouble> {
    let work = Arc::new(work);
    let (finish, finished) = mpsc::channel::<()>();
    let mut watched = Vec::new();
    for _ in 0..workers {
        let pulse = Arc::<Pulse>::default();
        let (work, own, finish) = (Arc::clone(&work), Arc::clone(&pulse), finish.clone());
        let worker = thread::Builder::new().stack_size(STACK).spawn(move || {
            let _finish = finish;
            // The author's own subscriber would print every run.
            tracing::dispatcher::with_default(&tracing::Dispatch::none(), || work(&own))
        });
        let worker = worker.map_err(|error| Trouble::Failed(format!("no thread: {error}")))?;
        watched.push((worker, pulse, 0, Duration::ZERO));
    }
    drop(finish);
    while finished.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        tick();
        let mut stuck = None;
        for (worker, pulse, seen, silence) in &mut watched {
            let beats = pulse.beats.load(Relaxed);
            let is_silent = std::mem::replace(seen, beats) == beats && !worker.is_finished();
            *silence = (*silence + TICK) * u32::from(is_silent);
            if *silence > patience {
                let plan = lock(&pulse.plan).clone();
                stuck = Some(Trouble::Stuck(plan, pulse.turn.load(Relaxed)));
            }
        }
        if let Some(stuck) = stuck {
            for (_, pulse, ..) in &watched {
                pulse.is_abandoned.store(true, Relaxed);
                pulse.waker.wake();
            }
            return Err(stuck);
        }
    }
    (watched.into_iter().map(|(worker, ..)| worker.join()))
        .collect::<Result<_, _>>()
        .map_err(|payload| Trouble::Failed(format!("a run panicked: {}", panic_message(&*payload))))
}
