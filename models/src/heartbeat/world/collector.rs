//! The production collector, wired to the world as its driver wires it to a backend.
//!
//! A round follows the last at once. Its first request can wait any time, so that covers every
//! interval.

use std::time::Duration;

use tenure::Uid;
use tenure::backend::Undecodable;
use tenure::heartbeat::machine::collector::{Change, Collector, Effect, Input, Rules};
use tenure::heartbeat::machine::wire::{self, MARK};
use tenure::machine::{Machine, Time, Visit};

use super::server::{expand_object, real};
use super::{Call, Reply};
use crate::heartbeat::World;
use crate::heartbeat::checks::{Heartbeat, Obstacle};
use crate::heartbeat::spec::{Event, Key};
use crate::{NOW, TICK};

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(in crate::heartbeat) struct CollectorProcess {
    machine: Collector<Key>,
    /// It has finished a round, and heard nothing in the next.
    pub(in crate::heartbeat) may_restart: bool,
    /// If a delete waits for its turn, when the references were read.
    pub(in crate::heartbeat) waits_since: Option<Time>,
    /// For the properties alone: the deletes that it sent and has not cleaned up after, and whether
    /// each has landed.
    pub(super) deletes: Vec<(Uid, bool)>,
}

impl CollectorProcess {
    pub(super) fn new(setup: &Heartbeat) -> Self {
        Self {
            machine: Collector::new(Rules {
                timeout: TICK * setup.timeout.into(),
                sources: setup.sources + usize::from(setup.has_user),
                optional_sources: setup.unserved > 0,
                dry_run: setup.dry_run,
            }),
            may_restart: false,
            waits_since: None,
            deletes: Vec::new(),
        }
    }
}

impl Heartbeat {
    /// What a collector's own clock reads.
    pub(super) fn clock(&self, index: usize) -> Time {
        NOW - TICK * u32::from(self.skew) * index as u32
    }

    pub(super) fn start_collector(&self, world: &mut World, index: usize) {
        world.state.processes.collectors[index] = CollectorProcess::new(self);
        self.feed_collector(world, index, vec![Input::Start], NOW);
    }

    pub(super) fn give_turn(&self, world: &mut World, index: usize) {
        let read = world.state.processes.collectors[index]
            .waits_since
            .take()
            .unwrap_or(NOW);
        self.feed_collector(world, index, vec![turn(read)], read);
        self.keep_going(world, index);
    }

    pub(super) fn collector_receives(
        &self,
        world: &mut World,
        index: usize,
        call: Call,
        reply: Reply,
    ) {
        world.state.processes.collectors[index].may_restart = false;
        let listed = |(key, object): (Key, _)| {
            let mut item = Ok(expand_object(key, &object));
            if key == 0 && self.obstacle == Some(Obstacle::ObjectUndecodable) {
                item =
                    Err(Undecodable::new(real(key).clone(), object.uid, object.version, "").into());
            }
            let (_, at, condition) = wire::listed(&item, MARK);
            Input::Object(key, at, condition)
        };
        let end = [wire::list_end(Ok(()))];
        let inputs = match (call, reply) {
            (Call::Write(write, _), Reply::Written(answer)) => vec![Input::Answered(write, answer)],
            (_, Reply::Objects(objects)) => objects.into_iter().map(listed).chain(end).collect(),
            (_, Reply::References(keys)) => {
                keys.into_iter().map(Input::Reference).chain(end).collect()
            }
            (_, Reply::ListFailed(kind)) => vec![wire::list_end(Err(Some(kind)))],
            _ => unreachable!("a reply fits its request"),
        };
        let is_answer = matches!(inputs[0], Input::Answered(..));
        let reports = self.feed_collector(world, index, inputs, NOW);
        if is_answer {
            self.observe(world, Event::WriteEnds(reports));
        }
        self.keep_going(world, index);
    }

    fn keep_going(&self, world: &mut World, index: usize) {
        let is_busy = Self::is_busy(world, self.collector(index));
        let process = &mut world.state.processes.collectors[index];
        if !is_busy && process.waits_since.is_none() {
            process.may_restart = self.restarts;
            self.feed_collector(world, index, vec![Input::Start], NOW);
        }
    }

    /// Returns how many objects were reported on. The references were last read at `read`.
    fn feed_collector(
        &self,
        world: &mut World,
        index: usize,
        inputs: Vec<Input<Key>>,
        read: Time,
    ) -> usize {
        let (actor, mut effects, mut reports) = (self.collector(index), Vec::new(), 0);
        for input in inputs {
            (world.state.processes.collectors[index].machine).handle(
                self.clock(index),
                input,
                &mut effects,
            );
        }
        for effect in effects {
            let process = &mut world.state.processes.collectors[index];
            match effect {
                Effect::ListObjects => self.send(world, actor, Call::ListObjects),
                Effect::ListReferences(source) => {
                    assert!(
                        source < self.sources + usize::from(self.has_user),
                        "no such source"
                    );
                    self.send(world, actor, Call::ListReferences(source));
                }
                Effect::AwaitTurn if self.rate_limited => process.waits_since = Some(read),
                Effect::AwaitTurn => drop(self.feed_collector(world, index, vec![turn(NOW)], NOW)),
                Effect::Abort => {}
                Effect::Write(write) => {
                    let is_new = process.deletes.iter().all(|(uid, _)| *uid != write.at.uid);
                    if write.change == Change::Delete && self.keeps_history && is_new {
                        process.deletes.push((write.at.uid.clone(), false));
                    }
                    self.observe(world, Event::CollectorSends(write.change, write.key));
                    let stamp = (write.change == Change::Mark).then(|| self.clock(index));
                    self.send(world, actor, Call::Write(write, stamp));
                }
                Effect::Report(key, uid, outcome) => {
                    reports += 1;
                    self.observe(world, Event::CollectorReports(key, &uid, outcome));
                }
                Effect::CleanUp(key, uid) if self.keeps_history => {
                    process.deletes.retain(|(sent, _)| *sent != uid);
                    self.clean_up(world, index, key, &uid);
                }
                Effect::CleanUp(..) => {}
            }
        }
        reports
    }

    pub(in crate::heartbeat) fn clean_up(
        &self,
        world: &mut World,
        index: usize,
        key: Key,
        uid: &Uid,
    ) {
        world.say(self.collector(index), |_| {
            format!("cleans up after {}", self.name(key))
        });
        self.observe(world, Event::CollectorCleansUp(uid));
        world.mark("a clean-up runs");
    }
}

/// A list shows one moment, so the time that it took counts as none.
fn turn(read: Time) -> Input<Key> {
    let (age, took) = (NOW.since(read), Duration::ZERO);
    Input::Turn { age, took }
}
