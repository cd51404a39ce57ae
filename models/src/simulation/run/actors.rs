//! Starts, runs and crashes the processes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::points::{Arrival, hash};
use super::time::{Deed, When};
use super::{Author, Manner, Run, Stop};
use crate::apiserver::Chore;
use crate::simulation::checks::{Breach, COMES_TO_REST, SCRIPT_FINISHES};
use crate::simulation::fault::Fault;
use crate::simulation::process::{Message, Process, STEP};
use crate::simulation::{DefaultCheck, Simulation, User, story};

pub(super) const USER: usize = 0;
const RESTART: Duration = Duration::from_secs(1);
/// The first and the longest wait of a kubelet for a container that exits.
const BACKOFF: (Duration, Duration) = (Duration::from_secs(10), Duration::from_mins(5));

/// The user, a replica of a controller, or a stand-in.
#[derive(Default)]
pub(super) struct Actor {
    pub(super) name: &'static str,
    /// Its place in the simulation's members. The user has none.
    pub(super) member: Option<usize>,
    pub(super) meets_faults: bool,
    pub(super) process: Option<Process>,
    starts: u32,
    exits: u32,
    /// How many of the run's points were its own.
    pub(super) points: usize,
    /// The resources that it has read at any version.
    any_version: BTreeSet<String>,
    /// The revision at which a lagging API server is serving it.
    pub(super) past: Option<u64>,
    /// For each resource, the last revision that its API server has forgotten.
    pub(super) forgotten: BTreeMap<String, u64>,
}

impl Actor {
    pub(super) fn all(simulation: &Simulation) -> Vec<Self> {
        let mut actors = vec![Self {
            name: "the user",
            ..Self::default()
        }];
        for (place, member) in simulation.members.iter().enumerate() {
            actors.extend((1..=member.replicas).map(|replica| Self {
                name: match (member.replicas, member.name) {
                    (1, name) => name,
                    (_, "the controller") => story::intern(format!("replica {replica}")),
                    (_, name) => story::intern(format!("replica {replica} of {name}")),
                },
                member: Some(place),
                meets_faults: member.meets_faults,
                ..Self::default()
            }));
        }
        actors
    }

    pub(super) fn reads_any_version_of(&mut self, resource: &str) {
        self.any_version.insert(resource.to_owned());
    }
}

pub(super) fn chore_doer(chore: Chore) -> &'static str {
    match chore {
        Chore::OwnerGc => "the garbage collector",
        Chore::Namespace => "the namespace controller",
        Chore::Definition => "the API server",
    }
}

impl Run<'_> {
    pub(super) fn begin(&mut self) -> Result<(), Stop> {
        self.spawn(USER)?;
        self.record_entries(None)?;
        self.step(USER)?;
        for who in 1..self.actors.len() {
            self.spawn(who)?;
            self.step(who)?;
        }
        Ok(())
    }

    /// The user's process lasts as long as the run.
    pub(super) fn user(&mut self) -> &mut Process {
        (self.actors[USER].process.as_mut()).expect("the user never crashes")
    }

    fn spawn(&mut self, who: usize) -> Result<(), Stop> {
        let actor = &mut self.actors[who];
        actor.starts += 1;
        let seed = hash((who, actor.starts, matches!(self.manner, Manner::Probing(_))));
        let program = (actor.member).map(|place| self.simulation.members[place].program.clone());
        let script = self.simulation.script.clone();
        let process = Process::start(&self.host, self.now, seed, |link| async move {
            let client = link.client();
            match program {
                Some(program) => return program(client).await,
                None => script(User { client, link }).await,
            }
            String::new()
        });
        let process = process.map_err(|error| Stop::Failed(format!("no runtime: {error}")))?;
        actor.process = Some(process);
        Ok(())
    }

    /// Lets a process do all that it can at this moment.
    pub(super) fn step(&mut self, who: usize) -> Result<(), Stop> {
        self.now += STEP;
        self.pace.stepped(self.now);
        let now = self.now;
        self.turn(who, |process| {
            process.run_until(now.max(process.time + STEP));
        })
    }

    /// Runs a process, if it is up, and takes what it has for the scheduler.
    pub(super) fn turn(&mut self, who: usize, run: impl FnOnce(&mut Process)) -> Result<(), Stop> {
        let Actor { name, process, .. } = &mut self.actors[who];
        let Some(process) = process else {
            return Ok(());
        };
        let turn = self.host.pulse.begin_turn();
        if matches!(self.manner, Manner::StuckAt(stuck) if *stuck == turn) {
            return Err(stuck(name, self.simulation.patience).into());
        }
        run(process);
        if self.host.pulse.was_abandoned() {
            return Err(Stop::Void);
        }
        let (at, messages) = (process.time, process.take_messages());
        let (panic, end) = (process.take_panic(), process.end.take());
        self.record_entries(Some(Author::Actor(who)))?;
        for message in messages {
            match message {
                Message::Settle(release) => self.script.settling.push(release),
                _ => self.enqueue(who, at, message),
            }
        }
        if let Some(panic) = panic {
            self.panicked(who, panic)?;
        }
        match end {
            Some(_) if who == USER => self.script.is_over = true,
            Some(output) => self.exited(who, &output),
            None => {}
        }
        self.check_haste()
    }

    fn panicked(&mut self, who: usize, panic: String) -> Result<(), Stop> {
        let Actor {
            name, meets_faults, ..
        } = self.actors[who];
        let place = panic.split(": ").next().unwrap_or_default().to_owned();
        self.say(name, panic, false);
        let rule = match who {
            USER if self.script.is_hasty => return Err(Stop::Void),
            USER => SCRIPT_FINISHES,
            _ if meets_faults && !self.simulation.wants(DefaultCheck::DoesNotPanic) => {
                return Ok(());
            }
            _ => DefaultCheck::DoesNotPanic.rule(),
        };
        Err(Breach::of(rule).symptom(place).into())
    }

    fn exited(&mut self, who: usize, output: &str) {
        self.kill(who);
        let actor = &mut self.actors[who];
        let wait = (BACKOFF.0 * (1 << actor.exits.min(5))).min(BACKOFF.1);
        actor.exits += 1;
        let (name, is_minor) = (actor.name, actor.exits > 2);
        let what = match output {
            "" | "()" => "exits, and will be started again".to_owned(),
            _ => format!("exits with {output:.200}, and will be started again"),
        };
        self.say(name, what, is_minor);
        (self.agenda).push((When::At(self.now + wait), Deed::Revive(who)));
    }

    fn kill(&mut self, who: usize) {
        self.actors[who].process = None;
        self.actors[who].past = None;
        self.actors[who].forgotten.clear();
        self.waiting.retain(|waiting| waiting.who != who);
        self.replies.retain(|(to, ..)| *to != who);
        self.streams.retain(|stream| stream.who != who);
    }

    pub(super) fn crash(&mut self, who: usize) {
        if self.actors[who].process.is_some() {
            self.kill(who);
            (self.agenda).push((When::At(self.now + RESTART), Deed::Restart(who)));
        }
    }

    pub(super) fn revive(&mut self, who: usize) -> Result<(), Stop> {
        self.spawn(who)?;
        self.step(who)
    }

    pub(super) fn restart(&mut self, who: usize) -> Result<(), Stop> {
        let name = self.actors[who].name;
        match self.points.arrive(("restart", who), ("restart", who))? {
            Arrival::Struck(Fault::Hurry) => {
                self.strike(format!("the user goes on while {name} is down"));
                self.hurry()?;
            }
            Arrival::Struck(Fault::Rewind(_, change)) => self.rewind(who, change)?,
            Arrival::Struck(_) => return Err(Stop::Diverged),
            Arrival::Calm if self.actors[who].past.is_none() => {
                self.offer_haste(Fault::Hurry);
                self.offer_rewinds(who);
            }
            _ => {}
        }
        self.say(name, "starts again", false);
        self.revive(who)
    }

    pub(super) fn offer_rewinds(&mut self, who: usize) {
        for (change, (_, resource)) in self.history.iter().enumerate() {
            if self.actors[who].any_version.contains(resource) {
                self.points.offer(Fault::Rewind(who, change));
            }
        }
    }

    pub(super) fn rewind(&mut self, who: usize, change: usize) -> Result<(), Stop> {
        let (revision, _) = self.history.get(change).ok_or(Stop::Diverged)?;
        let revision = *revision;
        let is_it = |step: &&story::Step| {
            let after = step.change.as_ref().filter(|change| change.shows);
            after.is_some_and(|change| self.ledger.alias(change.life).group.is_some())
        };
        let step = self.steps.iter().filter(is_it).nth(change);
        let line = step.map(|step| step.line(&self.ledger).to_string());
        self.strike(format!(
            "{} will list from an API server that lags, and shows the time before {}",
            self.actors[who].name,
            line.unwrap_or_default(),
        ));
        self.actors[who].past = Some(revision - 1);
        self.put_off(RESTART + self.simulation.delay, Deed::CatchUp(who));
        Ok(())
    }
}

pub(in crate::simulation) fn stuck(name: &str, patience: Duration) -> Breach {
    let patience = story::duration(patience);
    Breach::of(COMES_TO_REST)
        .fact(format!(
            "{name} has run for {patience} of real time, and never waited"
        ))
        .advise(
            "Look for a loop with no `sleep`, or for a call that blocks. If it only computes for \
             that long, raise `.patience(..)`.",
        )
}
