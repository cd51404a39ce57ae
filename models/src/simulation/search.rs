//! Plays the run with no fault, then each plan of one fault, then of two, and so on.
//!
//! Plans wait on a stack, depth first, so memory does not grow with the number of runs.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tenure::Clock;
use tenure::machine::Time;
use tracing::dispatcher::with_default;

use super::fault::{Fault, Plan, Point};
use super::findings::Findings;
use super::ledger::Ledger;
use super::logs::{self, Reconciles};
use super::run::{self, Failure, Manner, Outcome, Record, Stage};
use super::snapshot::{self, Varying};
use super::story::{count, duration};
use super::supervisor::{Pulse, Trouble, supervise};
use super::{DefaultCheck, Simulation, lock};
use crate::Report;
use crate::apiserver::Core;

/// Hash order and the wall clock can send a replay another way, so it is tried this often.
const ATTEMPTS: usize = 40;
/// Once this many plans could not be replayed, the rest get one attempt each.
const HOPELESS: usize = 5;
/// The further runs with no fault that must agree on a value before a difference in it is reported.
const WITNESSES: usize = 16;
const MOST_RANDOM_FAULTS: usize = 4;
const FICKLE: &str = "a run that had passed failed when it was played again, so the runs that \
    follow from it were not played";

/// The search cannot go on, and its findings say why.
struct Halt;

struct Search {
    simulation: Arc<Simulation>,
    findings: Arc<Mutex<Findings>>,
    started: Instant,
    shown: Option<Instant>,
}

pub(super) fn report(simulation: &Simulation) -> Report {
    let mut search = Search {
        simulation: Arc::new(simulation.clone()),
        findings: Arc::default(),
        started: Instant::now(),
        shown: None,
    };
    _ = search.search();
    if search.shown.is_some() && io::stderr().is_terminal() {
        _ = write!(io::stderr(), "\r\x1b[K");
    }
    let mut report = std::mem::take(&mut *lock(&search.findings)).into_report(simulation);
    report.seconds = search.started.elapsed().as_secs_f64();
    report
}

impl Search {
    fn search(&mut self) -> Result<(), Halt> {
        let replay = self.replay_wanted()?;
        let mut stage = self.set_stage()?;
        if let Some(plan) = &replay
            && plan.0.is_empty()
        {
            return self.replay(stage, plan.clone());
        }
        self.calibrate(&mut stage)?;
        if let Some(plan) = replay {
            self.learn_more(&mut stage)?;
            return self.replay(stage, plan);
        }
        loop {
            let result = self.explore(Arc::new(stage.clone()));
            let may_be_chance = lock(&self.findings).may_be_chance();
            if !may_be_chance || !self.learn_more(&mut stage)? {
                return result;
            }
        }
    }

    fn explore(&mut self, stage: Arc<Stage>) -> Result<(), Halt> {
        for faults in 1..=self.simulation.faults {
            // Longer stories would only bury those that there are.
            if lock(&self.findings).has_failures() {
                return Err(Halt);
            }
            if !self.exhaust(&stage, faults)? {
                break;
            }
        }
        lock(&self.findings).is_exhausted = true;
        match self.simulation.random {
            Some((seed, budget)) => self.wander(&stage, seed, budget),
            None => Ok(()),
        }
    }

    fn halt(&self, problem: impl Into<String>) -> Halt {
        lock(&self.findings).problem(problem);
        Halt
    }

    fn replay_wanted(&self) -> Result<Option<Plan>, Halt> {
        let Simulation { name, replay, .. } = &*self.simulation;
        let variable = std::env::var("TENURE_REPLAY")
            .ok()
            .filter(|text| !text.trim().is_empty());
        let Some(text) = replay.as_ref().or(variable.as_ref()) else {
            return Ok(None);
        };
        let cannot = |problem| self.halt(format!("cannot replay {text:?}: {problem}"));
        match text.trim().rsplit_once('@') {
            Some((wanted, plan)) if wanted == name.trim() => plan.parse().map(Some).map_err(cannot),
            Some(_) if replay.is_none() => Ok(None),
            _ => Err(cannot(format!("it does not begin with \"{name}@\""))),
        }
    }

    fn set_stage(&self) -> Result<Stage, Halt> {
        let simulation = &self.simulation;
        if let Some(mistake) = simulation.mistakes.first() {
            return Err(self.halt(mistake));
        }
        if simulation.controllers().next().is_none() {
            return Err(self.halt("there is nothing to check: add a `controller`"));
        }
        let epoch = Clock::system().now().whole_seconds();
        let mut core = Core::new(epoch);
        for object in &simulation.given {
            (core.add(object, epoch)).map_err(|error| {
                self.halt(format!(
                    "an object from `given` or `crd` is refused: {error}"
                ))
            })?;
        }
        while core.housekeep(epoch).is_some() {}
        let seconds = epoch.since(Time::UNIX_EPOCH).as_secs();
        Ok(Stage {
            simulation: Arc::clone(simulation),
            ledger: Ledger::new(&simulation.ignored, seconds, core.objects()),
            core,
            epoch,
            reference: None,
            varying: Varying::new(),
        })
    }

    /// Plays twice with no fault, to learn what differs between any two runs.
    fn calibrate(&mut self, stage: &mut Stage) -> Result<(), Halt> {
        let (mut first, mut second) = self.play_twice(stage)?;
        stage.ledger.random_names = snapshot::random_names(&first.rests, &second.rests).into();
        if !stage.ledger.random_names.is_empty() {
            (first, second) = self.play_twice(stage)?;
        }
        self.learn_varying(&mut stage.varying, &first, &second)?;
        stage.reference = Some(first);
        lock(&self.findings).learn(stage);
        Ok(())
    }

    /// Two runs often agree on the order of a few items by chance, so this plays more. It tells
    /// whether a further field varies, which voids what has been found.
    fn learn_more(&mut self, stage: &mut Stage) -> Result<bool, Halt> {
        let mut calm = stage.clone();
        let first = calm.reference.take().ok_or(Halt)?;
        let calm = Arc::new(calm);
        let shared = Arc::clone(&calm);
        let play = move |pulse: &_| {
            let once = |_| run::play(&shared, &Plan::default(), &Manner::Plain, pulse);
            Vec::from_iter((0..WITNESSES).map(once))
        };
        for outcome in self.supervise(&calm, 1, play)?.into_iter().flatten() {
            if let Outcome::Passed(other, _) = outcome {
                self.learn_varying(&mut stage.varying, &first, &other)?;
            }
        }
        let has_learned = stage.varying != calm.varying;
        if has_learned {
            lock(&self.findings).learn(stage);
        }
        Ok(has_learned)
    }

    fn learn_varying(&self, known: &mut Varying, one: &Record, other: &Record) -> Result<(), Halt> {
        if !self.simulation.wants(DefaultCheck::EndsTheSame) {
            return Ok(());
        }
        snapshot::add_varying(known, &one.rests, &other.rests).map_err(|what| {
            self.halt(format!(
                "two runs with no fault differ in whether {what} exists, so no run can be replayed \
                 or compared. Does the controller keep state in a static, or decide by chance?"
            ))
        })
    }

    fn play_twice(&mut self, stage: &Stage) -> Result<(Record, Record), Halt> {
        let stage = Arc::new(stage.clone());
        let shared = Arc::clone(&stage);
        let mut outcomes = self.supervise(&stage, 1, move |pulse| {
            let (plan, reconciles) = (Plan::default(), Reconciles::default());
            let (dispatch, probing) = (reconciles.dispatch(), Manner::Probing(reconciles));
            let probe = with_default(&dispatch, || run::play(&shared, &plan, &probing, pulse));
            [run::play(&shared, &plan, &Manner::Plain, pulse), probe]
        })?;
        let outcomes = outcomes.pop().ok_or(Halt)?;
        let mut findings = lock(&self.findings);
        let real_work = DefaultCheck::FinishesItsWork.rule().name;
        match outcomes {
            [Outcome::Passed(first, _), Outcome::Passed(second, _)] => {
                findings.add_calm(2);
                return Ok((first, second));
            }
            [_, Outcome::Broke(probe)] if probe.breach.rule.name == real_work => {
                findings.add(Outcome::Broke(probe))
            }
            [Outcome::Passed(..), other] | [other, _] => findings.add(other),
        };
        Err(Halt)
    }

    fn replay(&mut self, stage: Stage, plan: Plan) -> Result<(), Halt> {
        let stage = Arc::new(stage);
        let (shared, findings) = (Arc::clone(&stage), Arc::clone(&self.findings));
        lock(&findings).replayed = Some(plan.clone());
        self.supervise(&stage, 1, move |pulse| {
            let printer = logs::printer(shared.epoch);
            let attempt = |attempt| {
                eprintln!(
                    "Replaying {plan}{}",
                    if attempt > 0 { " again" } else { "" }
                );
                with_default(&printer, || {
                    run::play(&shared, &plan, &Manner::Aloud, pulse)
                })
            };
            let outcome = (0..ATTEMPTS)
                .map(attempt)
                .find(|o| !matches!(o, Outcome::Diverged));
            lock(&findings).add(outcome.unwrap_or(Outcome::Diverged));
        })?;
        Ok(())
    }

    /// Plays every plan of this many faults, and tells whether there was any.
    fn exhaust(&mut self, stage: &Arc<Stage>, faults: usize) -> Result<bool, Halt> {
        let (shared, findings) = (Arc::clone(stage), Arc::clone(&self.findings));
        let deadline =
            (self.simulation.time_limit).and_then(|limit| self.started.checked_add(limit));
        let stack = Arc::new(Stack::default());
        lock(&stack.state).plans.push(Plan::default());
        lock(&findings).begin(faults);
        let pending = Arc::clone(&stack);
        let result = self.supervise(stage, self.simulation.threads, move |pulse| {
            let mut found_any = false;
            while let Some(mut job) = pending.take() {
                if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                    pending.close();
                    return None;
                }
                let is_leaf = job.plan.0.len() == faults;
                let outcome = persist(&shared, &job.plan, &findings, pulse);
                found_any |= is_leaf;
                let mut findings = lock(&findings);
                // A shorter plan was counted in its own round.
                let offers = match outcome {
                    Outcome::Passed(_, offers) if !is_leaf => offers,
                    Outcome::Void if !is_leaf => Vec::new(),
                    outcome @ Outcome::Broke(_) if !is_leaf => {
                        findings.problem(FICKLE);
                        findings.add(outcome)
                    }
                    outcome => findings.add(outcome),
                };
                findings.advance(job.plan.0.len(), offers.len());
                if !is_leaf {
                    job.offers = offers;
                }
            }
            Some(found_any)
        });
        stack.close();
        match result?.into_iter().collect::<Option<Vec<_>>>() {
            Some(found) => Ok(found.contains(&true)),
            None => Err(self.halt(format!(
                "the search was cut short after {}, among the runs with {}",
                duration(self.simulation.time_limit.unwrap_or_default()),
                count(faults, "fault"),
            ))),
        }
    }

    /// Each walk adds one random fault after another to a plan.
    fn wander(&mut self, stage: &Arc<Stage>, seed: u64, budget: Duration) -> Result<(), Halt> {
        let (shared, findings) = (Arc::clone(stage), Arc::clone(&self.findings));
        let (started, exhausted) = (Instant::now(), self.simulation.faults);
        let seeds = Mutex::new(fastrand::Rng::with_seed(seed));
        lock(&findings).begin(0);
        self.supervise(stage, self.simulation.threads, move |pulse| {
            while started.elapsed() < budget && !lock(&findings).has_failures() {
                let (mut random, mut plan) = (lock(&seeds).fork(), Plan::default());
                let faults = exhausted.saturating_add(random.usize(1..=MOST_RANDOM_FAULTS));
                while !pulse.was_abandoned() {
                    let offers = match persist(&shared, &plan, &findings, pulse) {
                        Outcome::Passed(_, offers) if plan.0.len() <= exhausted => offers,
                        outcome => lock(&findings).add_random(outcome),
                    };
                    let left = faults - plan.0.len();
                    // The earliest of several draws, which leaves room for the faults to come.
                    let draws = (0..left.min(offers.len())).map(|_| random.usize(..offers.len()));
                    match draws.min() {
                        Some(choice) => plan = plan.and(offers[choice]),
                        None => break,
                    }
                }
            }
        })?;
        Ok(())
    }

    fn supervise<T: Send + 'static>(
        &mut self,
        stage: &Arc<Stage>,
        workers: usize,
        work: impl Fn(&Arc<Pulse>) -> T + Send + Sync + 'static,
    ) -> Result<Vec<T>, Halt> {
        let patience = self.simulation.patience;
        let (plan, turn) = match supervise(workers, patience, || self.show_progress(), work) {
            Ok(results) => return Ok(results),
            Err(Trouble::Failed(problem)) => return Err(self.halt(problem)),
            Err(Trouble::Stuck(plan, turn)) => (plan, turn),
        };
        // The stuck thread has the story, so the run is played again up to that turn.
        let (stage, again) = (Arc::clone(stage), plan.clone());
        let retell = move |pulse: &_| run::play(&stage, &again, &Manner::StuckAt(turn), pulse);
        let failure = match supervise(1, patience, || {}, retell).map(|mut all| all.pop()) {
            Ok(Some(Outcome::Broke(failure))) => failure,
            _ => Box::new(Failure {
                breach: run::stuck("a process", patience),
                plan,
                lines: Vec::new(),
            }),
        };
        lock(&self.findings).add(Outcome::Broke(failure));
        Err(Halt)
    }

    /// It writes past the test harness, which would keep it back until the end.
    fn show_progress(&mut self) {
        let (interval, start, end) = match io::stderr().is_terminal() {
            true => (Duration::from_millis(200), "\r\x1b[K", ""),
            false => (Duration::from_secs(10), "", "\n"),
        };
        let is_due = self.shown.unwrap_or(self.started).elapsed() > interval;
        if is_due && self.started.elapsed() > Duration::from_secs(2) {
            self.shown = Some(Instant::now());
            let (name, progress) = (&self.simulation.name, lock(&self.findings).progress());
            _ = write!(io::stderr(), "{start}{name}: {progress}{end}");
        }
    }
}

fn persist(stage: &Stage, plan: &Plan, findings: &Mutex<Findings>, pulse: &Arc<Pulse>) -> Outcome {
    let attempts = if lock(findings).diverged < HOPELESS {
        ATTEMPTS
    } else {
        1
    };
    (0..attempts)
        .map(|_| run::play(stage, plan, &Manner::Plain, pulse))
        .find(|outcome| !matches!(outcome, Outcome::Diverged))
        .unwrap_or(Outcome::Diverged)
}

#[derive(Default)]
struct Stack {
    state: Mutex<StackState>,
    changed: Condvar,
}

#[derive(Default)]
struct StackState {
    plans: Vec<Plan>,
    /// How many plans are being played, and so may still add more.
    playing: usize,
    is_closed: bool,
}

/// A plan that is being played. Its offers go on the stack when it is dropped.
struct Job<'a> {
    stack: &'a Stack,
    plan: Plan,
    offers: Vec<(Point, Fault)>,
}

impl Stack {
    fn take(&self) -> Option<Job<'_>> {
        let may_grow = |s: &mut StackState| s.plans.is_empty() && s.playing > 0 && !s.is_closed;
        let waited = self.changed.wait_while(lock(&self.state), may_grow);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        let plan = state.plans.pop().filter(|_| !state.is_closed)?;
        state.playing += 1;
        Some(Job {
            stack: self,
            plan,
            offers: Vec::new(),
        })
    }

    fn close(&self) {
        lock(&self.state).is_closed = true;
        self.changed.notify_all();
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.stack.state);
        (state.plans).extend(self.offers.iter().rev().map(|offer| self.plan.and(*offer)));
        state.playing -= 1;
        self.stack.changed.notify_all();
    }
}
