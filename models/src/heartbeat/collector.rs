//! The production collector, wired to the world as its driver wires it to a backend.
//!
//! A round follows the last at once. Its first request can wait any time, so that covers every
//! interval, and likewise every rate limit.

use tenure::Uid;
use tenure::backend::server::Stored;
use tenure::heartbeat::machine::collector::{
    Answer, Change, Collector, Condition, Effect, Input, Revision, Rules, Write,
};
use tenure::heartbeat::{Outcome, Reason};
use tenure::machine::{Machine, Time, Visit, Visitor};

use super::api::{Call, Key, Keys, Mark, Object, Reply};
use super::properties::{
    CLEAN_UP_FOLLOWS, CLEANED_UP, DRY_RUN, NO_NEEDLESS_REQUEST, TRUE_REPORTS, WOULD_DELETE,
};
use super::safeguards::Weakness;
use super::scenario::{self, State};
use super::setup::{Heartbeat, Obstacle};
use crate::{NOW, Steps, TICK, World};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct CollectorProcess {
    machine: Collector<Key>,
    /// It has finished a round, and heard nothing in the next.
    may_restart: bool,
    /// For the properties alone: the deletes that it sent and has not cleaned up after, and whether
    /// each has landed.
    deletes: Vec<(Uid, bool)>,
    /// For safeguard checks alone: what a list returns in place of the truth.
    pub(super) stale_references: Option<Keys>,
    /// For safeguard checks alone: since when it has put off its first round.
    asleep: Option<Time>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Step {
    Restart,
    ReferenceCacheCatchesUp,
    Wake,
}

impl CollectorProcess {
    pub(super) fn new(scenario: &Heartbeat) -> Self {
        Self {
            machine: Collector::new(Rules {
                timeout: TICK * scenario.timeout.into(),
                sources: scenario.sources,
                dry_run: scenario.dry_run,
            }),
            may_restart: false,
            deletes: Vec::new(),
            stale_references: None,
            asleep: None,
        }
    }

    pub(super) fn note_delete_landed(&mut self, uid: &Uid) {
        for (_, landed) in self.deletes.iter_mut().filter(|(sent, _)| sent == uid) {
            *landed = true;
        }
    }

    pub(super) fn owes_clean_up(&self) -> bool {
        self.deletes.iter().any(|(_, landed)| *landed)
    }
}

impl Heartbeat {
    /// What a collector's own clock reads.
    pub(super) fn clock(&self, index: usize) -> Time {
        NOW - TICK * u32::from(self.skew) * index as u32
    }

    pub(super) fn start_collector(&self, world: &mut World<Self>, index: usize) {
        let mut process = CollectorProcess::new(self);
        if self.lacks(Weakness::CachedReferences) {
            process.stale_references = Some(world.state.api.referenced());
        }
        let sleeps = self.lacks(Weakness::LateFirstRound);
        (process.asleep, process.may_restart) = (sleeps.then_some(NOW), sleeps);
        world.state.collectors[index] = process;
        if !sleeps {
            self.begin_round(world, index);
        }
    }

    pub(super) fn collector_steps(
        &self,
        world: &World<Self>,
        index: usize,
        steps: &mut Steps<scenario::Step>,
    ) {
        let process = &world.state.collectors[index];
        let step = |step| scenario::Step::Collector(index, step);
        if process.may_restart && process.asleep != Some(NOW) {
            steps.free(step(Step::Restart));
        }
        if process.asleep.is_some_and(|since| since < NOW) {
            steps.fair(step(Step::Wake));
        }
        if self.lacks(Weakness::CachedReferences) {
            steps.fair(step(Step::ReferenceCacheCatchesUp));
        }
    }

    pub(super) fn collector_takes(&self, world: &mut World<Self>, index: usize, step: Step) {
        let actor = self.collector(index);
        match step {
            Step::Restart => {
                world.say(actor, |_| "restarts");
                world.abandon(actor, |_| true);
                self.start_collector(world, index);
            }
            Step::ReferenceCacheCatchesUp => {
                world.say(actor, |_| "'s cache of the references catches up");
                world.state.collectors[index].stale_references = Some(world.state.api.referenced());
            }
            Step::Wake => {
                world.state.collectors[index].asleep = None;
                self.begin_round(world, index);
            }
        }
    }

    fn begin_round(&self, world: &mut World<Self>, index: usize) {
        if self.lacks(Weakness::ReferencesFirst) {
            world.say(
                self.collector(index),
                |_| "lists the references first, and keeps the answer",
            );
            world.state.collectors[index].stale_references = Some(world.state.api.referenced());
        }
        self.feed_collector(world, index, [Input::Start]);
    }

    pub(super) fn collector_receives(
        &self,
        world: &mut World<Self>,
        index: usize,
        call: Call,
        reply: Option<Reply>,
    ) {
        world.state.collectors[index].may_restart = false;
        match (call, reply) {
            (Call::Write(write, _), reply) => {
                let answer = match reply {
                    Some(Reply::Written(answer)) => answer,
                    _ => Answer::Failed,
                };
                if self.feed_collector(world, index, [Input::Answered(write, answer)]) != 1 {
                    world.mark(TRUE_REPORTS);
                }
            }
            (_, Some(Reply::Objects(objects))) => {
                let listed = objects
                    .into_iter()
                    .map(|(key, object)| self.listed(key, object));
                self.feed_collector(world, index, listed.chain([Input::ListEnded]));
            }
            (_, Some(Reply::References(keys))) => {
                let listed = keys.into_iter().map(Input::Reference);
                self.feed_collector(world, index, listed.chain([Input::ListEnded]));
            }
            (Call::ListReferences(_), _) if self.lacks(Weakness::FailedListAsEmpty) => {
                self.feed_collector(world, index, [Input::ListEnded]);
            }
            _ => {
                self.feed_collector(world, index, [Input::ListFailed]);
            }
        }
        let actor = self.collector(index);
        let mut flights = world.flights().iter();
        if !flights.any(|flight| flight.actor() == actor && !flight.is_abandoned()) {
            world.state.collectors[index].may_restart = self.restarts;
            self.begin_round(world, index);
        }
    }

    fn listed(&self, key: Key, object: Stored<Object>) -> Input<Key> {
        let condition = match object.body.mark {
            _ if key == 0 && self.obstacle == Some(Obstacle::Undecodable) => Condition::Undecodable,
            _ if object.deleting => Condition::Deleting,
            Mark::Garbled | Mark::Future if self.lacks(Weakness::BadMarkKept) => {
                Condition::Marked(NOW)
            }
            Mark::None => Condition::Unmarked,
            Mark::At(time) => Condition::Marked(time),
            Mark::Garbled => Condition::Garbled,
            Mark::Future => Condition::Marked(NOW + TICK * 1_000_000),
        };
        let Stored { uid, version, .. } = object;
        Input::Object(key, Revision { uid, version }, condition)
    }

    /// Returns how many objects were reported on.
    fn feed_collector(
        &self,
        world: &mut World<Self>,
        index: usize,
        inputs: impl IntoIterator<Item = Input<Key>>,
    ) -> usize {
        let (actor, mut effects, mut reported) = (self.collector(index), Vec::new(), 0);
        for input in inputs {
            (world.state.collectors[index].machine).handle(self.clock(index), input, &mut effects);
        }
        for effect in effects {
            match effect {
                Effect::ListObjects => world.send(actor, Call::ListObjects),
                Effect::ListReferences(source) => {
                    if source >= self.sources {
                        world.mark(NO_NEEDLESS_REQUEST);
                    }
                    world.send(actor, Call::ListReferences(source));
                }
                Effect::Write(write) => {
                    self.send_write(world, index, write);
                    if self.lacks(Weakness::OneFailureEndsRound) {
                        break;
                    }
                }
                Effect::Report(key, uid, outcome) => {
                    reported += 1;
                    self.check_report(world, key, &uid, outcome);
                }
                Effect::CleanUp(key, uid) => self.clean_up(world, index, key, &uid),
            }
        }
        reported
    }

    fn send_write(&self, world: &mut World<Self>, index: usize, write: Write<Key>) {
        if self.dry_run {
            world.mark(DRY_RUN);
        }
        match write.change {
            Change::Unmark if self.lacks(Weakness::NoUnmark) => return,
            Change::Delete if self.lacks(Weakness::EarlyCleanUp) => {
                self.clean_up(world, index, write.key, &write.at.uid);
            }
            Change::Delete if self.audited => {
                let deletes = &mut world.state.collectors[index].deletes;
                if deletes.iter().all(|(uid, _)| *uid != write.at.uid) {
                    deletes.push((write.at.uid.clone(), false));
                }
            }
            _ => {}
        }
        let stamp = (write.change == Change::Mark).then(|| self.clock(index));
        world.send(self.collector(index), Call::Write(write, stamp));
    }

    fn check_report(&self, world: &mut World<Self>, key: Key, uid: &Uid, outcome: Outcome) {
        let is_true = match outcome {
            Outcome::Deleted | Outcome::Gone | Outcome::Kept(Reason::Deleting) => {
                !world.state.api.has(uid)
            }
            Outcome::WouldDelete | Outcome::Kept(Reason::WouldMark) => self.dry_run,
            Outcome::Kept(Reason::Undecodable) => key == 0 && self.obstacle.is_some(),
            _ => true,
        };
        if !is_true {
            world.mark(TRUE_REPORTS);
        }
        if outcome == Outcome::WouldDelete {
            world.mark(WOULD_DELETE);
        }
    }

    fn clean_up(&self, world: &mut World<Self>, index: usize, key: Key, uid: &Uid) {
        if !self.audited {
            return;
        }
        world.say(self.collector(index), |_| {
            format!("cleans up after {}", self.name(key))
        });
        world.mark(if world.state.api.has(uid) {
            CLEAN_UP_FOLLOWS
        } else {
            CLEANED_UP
        });
        (world.state.collectors[index].deletes).retain(|(sent, _)| sent != uid);
    }

    /// Drops the deletes that somebody else's came before.
    pub(super) fn forget_settled_deletes(&self, state: &mut State) {
        for process in &mut state.collectors {
            (process.deletes).retain(|(uid, landed)| *landed || state.api.has(uid));
        }
    }
}

impl Visit for CollectorProcess {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.machine.visit(visitor);
        self.deletes.visit(visitor);
        self.asleep.visit(visitor);
    }
}
