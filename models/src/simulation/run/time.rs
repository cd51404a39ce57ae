//! Virtual time: what is put off, when the run is at rest, and when it never will be.

use std::time::Duration;

use super::actors::USER;
use super::points::hash;
use super::requests::Waiting;
use super::watches::StreamId;
use super::{Author, Manner, Run, Stop};
use crate::simulation::checks::{Breach, COMES_TO_REST, SCRIPT_FINISHES};
use crate::simulation::process::Process;
use crate::simulation::{DefaultCheck, story};

/// With no step for this long, the processes have done what they had to do at once.
const QUIET: Duration = Duration::from_millis(50);
/// What waits for quiet waits for no more steps than this, since a controller may spin on it.
const MOST_STEPS_PUT_OFF: u64 = 300;
/// Processes are run in turn, and one may get this far ahead of the others, as if it had paused.
const LONGEST_SLICE: Duration = Duration::from_secs(10);
/// One request that comes more often than this is a hot loop.
const HOT: (usize, Duration) = (500, Duration::from_secs(10));
/// The real pauses of a probing run: how many, and how long.
const LINGER: (usize, Duration) = (5, Duration::from_millis(40));

#[derive(Clone, Copy)]
pub(super) enum When {
    At(Duration),
    AtOrBy(Duration, u64),
    QuietOrBy(u64),
}

pub(super) enum Deed {
    /// Starts a process that crashed.
    Restart(usize),
    /// Starts a process that exited. A crash loop does not keep the run from resting.
    Revive(usize),
    CatchUp(usize),
    Serve(Waiting),
    Land(Waiting),
    Release(StreamId),
    Expire(StreamId),
    ResumeUser,
    HurryThen(Box<Deed>),
}

#[derive(Default)]
pub(super) struct Pace {
    pub(super) steps: u64,
    last_step: Duration,
    /// Since when nothing has changed, no fault has struck, and the user has done nothing.
    pub(super) calm_since: Duration,
    /// Whether the checks have seen this very state at rest.
    pub(super) is_judged: bool,
    unrest: Unrest,
    window: Duration,
    pauses: usize,
    has_lingered: bool,
    has_lingered_at_end: bool,
}

/// What has happened since the user or a fault last did anything.
#[derive(Default)]
struct Unrest {
    since: Duration,
    objects: usize,
    changes: usize,
    steps: u64,
}

impl Pace {
    pub(super) fn stepped(&mut self, now: Duration) {
        self.steps += 1;
        self.unrest.steps += 1;
        self.last_step = now;
        self.has_lingered = false;
    }

    pub(super) fn changed(&mut self, now: Duration) {
        self.unrest.changes += 1;
        self.calm_since = now;
        self.is_judged = false;
    }
}

impl Run<'_> {
    /// The user or a fault has given the controllers something to do.
    pub(super) fn disturb(&mut self) {
        self.pace.changed(self.now);
        self.repeats.clear();
        self.pace.unrest = Unrest {
            since: self.now,
            objects: self.ledger.len(),
            ..Unrest::default()
        };
    }

    pub(super) fn when_quiet(&self) -> When {
        When::QuietOrBy(self.pace.steps + MOST_STEPS_PUT_OFF)
    }

    pub(super) fn put_off(&mut self, delay: Duration, deed: Deed) {
        let when = When::AtOrBy(self.now + delay, self.pace.steps + MOST_STEPS_PUT_OFF);
        self.agenda.push((when, deed));
    }

    fn time_of(&self, when: When) -> Duration {
        match when {
            When::AtOrBy(_, step) | When::QuietOrBy(step) if step <= self.pace.steps => self.now,
            When::At(time) | When::AtOrBy(time, _) => time,
            When::QuietOrBy(_) => self.pace.last_step + QUIET,
        }
    }

    pub(super) fn do_what_is_due(&mut self) -> Result<bool, Stop> {
        let is_due = |(when, _): &(When, Deed)| self.time_of(*when) <= self.now;
        let Some(place) = self.agenda.iter().position(is_due) else {
            return Ok(false);
        };
        let (_, deed) = self.agenda.remove(place);
        if !matches!(deed, Deed::Revive(_)) {
            self.disturb();
            self.points.forget();
        }
        self.pace.last_step = self.now;
        match deed {
            Deed::Restart(who) => self.restart(who)?,
            Deed::Revive(who) => self.revive(who)?,
            Deed::CatchUp(who) => {
                if self.actors[who].past.take().is_some() {
                    self.say(self.actors[who].name, "'s API server catches up", false);
                }
            }
            Deed::Serve(waiting) => self.answer(waiting, true)?,
            Deed::Land(waiting) => {
                let author = Author::Late(waiting.who);
                self.perform(waiting, author, true)?;
            }
            Deed::Release(stream) => self.release(stream),
            Deed::Expire(stream) => self.expire(stream)?,
            Deed::ResumeUser => self.script.is_paused = false,
            Deed::HurryThen(deed) => {
                self.hurry()?;
                self.agenda.push((self.when_quiet(), *deed));
            }
        }
        Ok(true)
    }

    pub(super) fn user_waits(&self) -> bool {
        self.script.is_over || !self.script.settling.is_empty()
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.user_waits()
            && (self.agenda.iter()).all(|(_, deed)| matches!(deed, Deed::Revive(_)))
            && (self.pace.is_judged || self.now >= self.pace.calm_since + self.simulation.horizon)
    }

    /// Runs the processes until one has something for the scheduler, or something is due.
    pub(super) fn pass_time(&mut self) -> Result<(), Stop> {
        let horizon = self.simulation.horizon;
        let due = (self.agenda.iter().map(|(when, _)| self.time_of(*when)))
            .chain(self.streams.iter().filter_map(|stream| stream.closes_at))
            .chain(self.waiting.iter().map(|waiting| waiting.at))
            .chain([self.pace.calm_since + horizon]);
        let due = due.filter(|time| *time > self.now).min();
        let mut deadline = due.unwrap_or(self.now + horizon);
        // tokio cannot say when its next timer is, so several processes go forward in slices.
        let user_has_timers = !self.user_waits() || self.has_background_calls;
        if self.actors.len() - usize::from(!user_has_timers) > 1 {
            let slice = ((self.now - self.pace.last_step) / 4).clamp(QUIET, LONGEST_SLICE);
            deadline = deadline.min(self.now + slice);
        }
        self.run_all_until(deadline)
    }

    fn run_all_until(&mut self, mut deadline: Duration) -> Result<(), Stop> {
        for who in (1..self.actors.len()).chain([USER]) {
            self.turn(who, |process| {
                if process.time < deadline {
                    process.run_until(deadline);
                    deadline = deadline.min(process.time);
                }
            })?;
        }
        self.now = self.now.max(deadline);
        Ok(())
    }

    pub(super) fn count_repeat(&mut self, who: usize, what: &str) -> Result<(), Stop> {
        if self.now > self.pace.window + HOT.1 {
            self.pace.window = self.now;
            self.repeats.clear();
        }
        let repeats = self.repeats.entry(hash((who, what))).or_default();
        *repeats += 1;
        if *repeats <= HOT.0 + 5 * self.pace.unrest.objects {
            return Ok(());
        }
        let (name, window) = (self.actors[who].name, story::duration(HOT.1));
        let breach = Breach::of(COMES_TO_REST)
            .fact(format!(
                "{name} has sent its {what} {repeats} times within {window}"
            ))
            .advise(
                "Look for a write that always changes something, such as a time, and so triggers \
                 the next reconcile; or for a retry with no delay.",
            );
        Err(breach.into())
    }

    pub(super) fn check_pace(&self) -> Result<(), Stop> {
        let (unrest, horizon) = (&self.pace.unrest, self.simulation.horizon);
        let (lasted, longest) = (
            self.now - unrest.since,
            (horizon * 8).max(Duration::from_hours(2)),
        );
        let is_busy = unrest.steps > 200_000 + 200 * horizon.as_secs();
        if !self.user_waits() && (is_busy || lasted > longest * 12) {
            let lasted = story::duration(Duration::from_secs(lasted.as_secs()));
            let breach = Breach::of(SCRIPT_FINISHES).fact(format!(
                "the script has waited for {lasted}, and not in `settle`"
            ));
            return Err(if self.script.is_hasty {
                Stop::Void
            } else {
                breach.into()
            });
        }
        let is_endless = self.user_waits() && self.pace.calm_since > unrest.since + longest;
        if is_busy || is_endless || unrest.changes > 5_000 + 20 * unrest.objects {
            let breach = Breach::of(COMES_TO_REST)
                .fact(format!("there have been {} changes, and no end to them", unrest.changes))
                .advise("If a field is meant to change for ever, leave it out with `.ignore(kind, field)`.");
            return Err(breach.into());
        }
        Ok(())
    }

    /// In a probing run, waits in real time before virtual time leaps, and fails if that wakes a
    /// process. It tells whether any process has run.
    pub(super) fn linger(&mut self) -> Result<bool, Stop> {
        let check = DefaultCheck::FinishesItsWork;
        if !matches!(self.manner, Manner::Probing(_)) || !self.simulation.wants(check) {
            return Ok(false);
        }
        let is_end = self.script.is_over && self.is_at_rest();
        let pause = if is_end && !std::mem::replace(&mut self.pace.has_lingered_at_end, true) {
            LINGER.1 * 3
        } else if self.pace.pauses < LINGER.0 && !self.pace.has_lingered {
            self.pace.pauses += 1;
            LINGER.1
        } else {
            return Ok(false);
        };
        self.pace.has_lingered = true;
        // Timers of this very moment go first, so that only real work is left to wake anything.
        let settled = self.now + Duration::from_millis(7);
        self.run_all_until(settled)?;
        if self.now < settled || !self.waiting.is_empty() {
            return Ok(true);
        }
        std::thread::sleep(pause);
        for who in 1..self.actors.len() {
            self.turn(who, Process::run_woken)?;
            if !self.waiting.is_empty() {
                let fact = format!("{} went on because real time passed", self.actors[who].name);
                return Err(Breach::of(check.rule()).fact(fact).advise(REAL_WORK).into());
            }
        }
        Ok(true)
    }
}

pub(super) const REAL_WORK: &str = "Virtual time overtakes work on a real thread or socket, so no \
    run can be trusted. Move that work into `spawn_blocking`, or put a fake behind `Outside`.";
