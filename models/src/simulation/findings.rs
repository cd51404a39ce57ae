//! What a search has found so far, and its report.

use std::collections::BTreeMap;

use super::checks::{COMES_TO_REST, IS_SERVED, Rule, SCRIPT_FINISHES};
use super::fault::{Fault, Plan, Point};
use super::run::{Failure, Outcome, Stage};
use super::story::{FAULT, count, duration};
use super::{DefaultCheck, Simulation};
use crate::world::{Line, Telling};
use crate::{CheckKind, PropertyKind, PropertyReport, Report, Story};

const MOST_STORIES: usize = 8;
const MOST_SYMPTOMS: usize = 256;

#[derive(Default)]
pub(super) struct Findings {
    runs: usize,
    calm_runs: usize,
    pub(super) diverged: usize,
    pub(super) is_exhausted: bool,
    pub(super) replayed: Option<Plan>,
    void: usize,
    random: usize,
    /// For each check and symptom, the shortest story and the number of runs.
    failures: BTreeMap<(&'static str, String), (Box<Failure>, usize)>,
    problems: Vec<String>,
    learned: Vec<String>,
    /// The faults in each run of this round. The random round has none.
    round: Option<usize>,
    /// How many first faults this round has begun on, and how many there are.
    firsts: (usize, usize),
}

fn rank(failure: &Failure) -> impl Ord + '_ {
    (failure.plan.0.len(), failure.lines.len(), &failure.plan)
}

impl Findings {
    /// Counts a run, and gives the faults that could be added to it.
    pub(super) fn add(&mut self, outcome: Outcome) -> Vec<(Point, Fault)> {
        self.runs += 1;
        match outcome {
            Outcome::Passed(_, offers) => return offers,
            Outcome::Void => self.void += 1,
            Outcome::Diverged => self.diverged += 1,
            Outcome::Failed(problem) => self.problem(problem),
            Outcome::Broke(failure) => {
                let is_full = self.failures.len() >= MOST_SYMPTOMS;
                let symptom = if is_full { "" } else { &failure.breach.symptom };
                let key = (failure.breach.rule.name, symptom.to_owned());
                let entry = match self.failures.remove(&key) {
                    Some((best, runs)) if rank(&best) <= rank(&failure) => (best, runs + 1),
                    Some((_, runs)) => (failure, runs + 1),
                    None => (failure, 1),
                };
                self.failures.insert(key, entry);
            }
        }
        Vec::new()
    }

    pub(super) fn add_calm(&mut self, runs: usize) {
        self.runs += runs;
        self.calm_runs += runs;
    }

    pub(super) fn add_random(&mut self, outcome: Outcome) -> Vec<(Point, Fault)> {
        self.random += 1;
        self.add(outcome)
    }

    pub(super) fn problem(&mut self, problem: impl Into<String>) {
        let problem = problem.into();
        if !self.problems.contains(&problem) && self.problems.len() < MOST_STORIES {
            self.problems.push(problem);
        }
    }

    pub(super) fn has_failures(&self) -> bool {
        !self.failures.is_empty() || !self.problems.is_empty()
    }

    pub(super) fn may_be_chance(&self) -> bool {
        (self.failures.values()).any(|(failure, _)| failure.breach.may_be_chance)
    }

    /// Starts afresh with what the runs with no fault have taught.
    pub(super) fn learn(&mut self, stage: &Stage) {
        *self = Self {
            runs: self.calm_runs,
            calm_runs: self.calm_runs,
            ..Self::default()
        };
        for start in stage.ledger.random_names.iter() {
            (self.learned).push(format!("the end of the name of {start}* is random"));
        }
        for (alias, paths) in &stage.varying {
            let paths = Vec::from_iter(paths.iter().map(String::as_str)).join(", ");
            let of = if paths.is_empty() { "" } else { " of " };
            self.learned.push(format!(
                "any value will do for {paths}{of}{alias}, which differs between runs with no fault"
            ));
        }
    }

    pub(super) fn begin(&mut self, faults: usize) {
        (self.round, self.firsts) = (Some(faults), (0, 0));
    }

    /// A plan of this many faults has been played, and had this many offers.
    pub(super) fn advance(&mut self, faults: usize, offers: usize) {
        match faults {
            0 => self.firsts.1 = offers,
            1 => self.firsts.0 += 1,
            _ => {}
        }
    }

    pub(super) fn progress(&self) -> String {
        let round = match self.round {
            None => "with no fault".to_owned(),
            Some(0) => "at random".to_owned(),
            Some(faults) => {
                let percent = 100 * self.firsts.0 / self.firsts.1.max(1);
                format!("{percent}% of those with {}", count(faults, "fault"))
            }
        };
        let broken: usize = self.failures.values().map(|(_, runs)| runs).sum();
        format!("{}, {broken} failed, {round}", count(self.runs, "run"))
    }

    pub(super) fn into_report(mut self, simulation: &Simulation) -> Report {
        let mut report = Report::new(&simulation.name, CheckKind::Simulation);
        report.states = self.runs;
        report.bounds = self.bounds(simulation);
        report.assumptions = std::mem::take(&mut self.learned);
        let spared = simulation.spared.iter();
        (report.assumptions).extend(spared.map(|words| format!("no request to {words} fails")));
        if self.diverged > 0 {
            self.problem(format!(
                "{} could not be replayed: the controller took other steps than it had before. Look \
                 for state in a static, for real time or threads, and for requests in hash order",
                count(self.diverged, "run"),
            ));
        }
        report.complete = self.is_exhausted && self.problems.is_empty();
        for rule in rules(simulation) {
            let is_broken = self.failures.keys().any(|(name, _)| *name == rule.name);
            if is_broken {
                report.problems.push(format!("\"{}\" is broken", rule.name));
            }
            report.properties.push(PropertyReport {
                name: rule.name.to_owned(),
                kind: PropertyKind::Safety,
                statement: rule.statement,
                holds: (is_broken || report.complete).then_some(!is_broken),
            });
        }
        // A run that stopped at a request was not played to its end.
        report.complete &= self
            .failures
            .keys()
            .all(|(name, _)| *name != IS_SERVED.name);
        report.problems.append(&mut self.problems);
        report.ok = report.problems.is_empty() && self.failures.is_empty();
        let stories = fold(self.failures.into_values().collect())
            .into_iter()
            .take(MOST_STORIES);
        report.stories =
            (stories.map(|(failure, runs)| tell(*failure, runs, simulation))).collect();
        report
    }

    fn bounds(&self, simulation: &Simulation) -> String {
        let mut bounds = match &self.replayed {
            Some(plan) => format!("only the run {plan}"),
            None if !self.is_exhausted => format!(
                "up to {}, but it stopped after {}",
                count(simulation.faults, "fault"),
                count(self.runs, "run"),
            ),
            None => format!(
                "every placement of up to {} in the script; {}",
                count(simulation.faults, "fault"),
                count(self.runs, "run"),
            ),
        };
        if let Some((seed, _)) = simulation.random.filter(|_| self.random > 0) {
            bounds += &format!(
                ", {} of them with more, at random from seed {seed}",
                self.random
            );
        }
        if self.void > 0 {
            bounds += &format!(
                ", {} left out since the script has to wait there",
                self.void
            );
        }
        format!("{bounds}; at rest after {}", duration(simulation.horizon))
    }
}

/// Puts the shortest first, and folds into it those in which the same fault breaks the same check.
fn fold(mut failures: Vec<(Box<Failure>, usize)>) -> Vec<(Box<Failure>, usize)> {
    fn cause(failure: &Failure) -> (&str, Vec<&Line>) {
        let is_fault = |line: &&Line| matches!(line, Line::Act { who: FAULT, .. });
        let faults = failure.lines.iter().flatten().filter(is_fault);
        (failure.breach.rule.name, faults.collect())
    }
    failures.sort_by(|(left, _), (right, _)| rank(left).cmp(&rank(right)));
    let mut folded: Vec<(Box<Failure>, usize)> = Vec::new();
    for (failure, runs) in failures {
        match (folded.iter_mut()).find(|(shorter, _)| cause(shorter) == cause(&failure)) {
            Some((_, total)) => *total += runs,
            None => folded.push((failure, runs)),
        }
    }
    folded
}

fn rules(simulation: &Simulation) -> impl Iterator<Item = Rule> {
    let wanted = DefaultCheck::ALL
        .into_iter()
        .filter(|check| simulation.wants(*check));
    ([COMES_TO_REST]
        .into_iter()
        .chain(wanted.map(DefaultCheck::rule)))
    .chain([IS_SERVED, SCRIPT_FINISHES])
    .chain(simulation.checks.iter().map(|check| check.rule))
}

fn tell(failure: Failure, runs: usize, simulation: &Simulation) -> Story {
    let Failure {
        breach,
        plan,
        lines,
    } = failure;
    let mut notes = Vec::new();
    if plan.0.is_empty() {
        notes.push("This happens with no fault.".to_owned());
    }
    if runs > 1 {
        notes.push(format!(
            "This is the shortest of {runs} runs that fail in this way."
        ));
    }
    notes.extend(breach.advice);
    let replay = format!("{}@{plan}", simulation.name);
    // The test harness names each thread after its test.
    let thread = std::thread::current();
    let test = thread.name().filter(|name| *name != "main");
    notes.push(format!(
        "Replay it with the controller's logs: TENURE_REPLAY={} cargo test{}",
        quoted(&replay),
        test.map_or(String::new(), |test| format!(" {}", quoted(test))),
    ));
    let telling = Telling {
        steps: lines,
        at_last: breach.facts,
        ..Telling::default()
    };
    Story::simulated(
        breach.rule.name,
        breach.rule.statement,
        telling,
        notes,
        replay,
    )
}

/// One word of a shell's command.
fn quoted(text: &str) -> String {
    match (text.chars()).all(|c| c.is_ascii_alphanumeric() || "_-.,:/@".contains(c)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
